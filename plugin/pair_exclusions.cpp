// What LAMMPS would leave out of its list, for when dpforce finds the neighbors. Pairs become the
// library's exclusions. An atom that is left out whole gets type 0, which is no element.
#include <algorithm>

#include "atom.h"
#include "group.h"
#include "neigh_list.h"
#include "neighbor.h"
#include "pair_dpforce.h"

using namespace LAMMPS_NS;

bool PairDPForce::skips_type(int type) const { return list->iskip && list->iskip[type]; }

void PairDPForce::read_type_pairs() {
  const size_t size = atom->ntypes + 1;
  type_pairs.reset();
  const auto exclude = [&](int a, int b) {
    if (!type_pairs) type_pairs = std::make_unique<bool[]>(size * size);
    type_pairs[a * size + b] = type_pairs[b * size + a] = true;
  };
  for (int k = 0; k < neighbor->nex_type; k++)
    exclude(neighbor->ex1_type[k], neighbor->ex2_type[k]);
  for (int a = 1; list->ijskip && a <= atom->ntypes; a++)
    for (int b = 1; b <= atom->ntypes; b++)
      if (list->ijskip[a][b] && !skips_type(a) && !skips_type(b)) exclude(a, b);
}

void PairDPForce::read_group_rules() {
  const int *bits = group->bitmask;
  group_rules.clear();
  for (int k = 0; k < neighbor->nex_group; k++)
    group_rules.push_back(
        {bits[neighbor->ex1_group[k]], bits[neighbor->ex2_group[k]], DPF_ANY_MOLECULES});
  for (int k = 0; k < neighbor->nex_mol; k++)
    group_rules.push_back({bits[neighbor->ex_mol_group[k]], bits[neighbor->ex_mol_group[k]],
                           neighbor->ex_mol_intra[k] ? DPF_IN_MOLECULE : DPF_BETWEEN_MOLECULES});
}

// Only once for each setup: LAMMPS's lists, too, ignore neigh_modify before a run with `pre no`.
void PairDPForce::read_exclusions() {
  read_type_pairs();
  read_group_rules();
  rules_need_molecules = neighbor->nex_mol > 0;
  // Monte Carlo fixes try a deletion by taking the atom out of the group `all`. As a center with no
  // neighbors it would keep the energy of a lone atom, which can be thousands of eV.
  required_groups = (neighbor->nex_group > 0 ? group->bitmask[0] : 0) |
                    (neighbor->includegroup ? group->bitmask[neighbor->includegroup] : 0);
}

bool PairDPForce::excludes_dynamic_group() const {
  const auto any_dynamic = [&](const int *groups, int count) {
    return std::any_of(groups, groups + count, [&](int g) { return group->dynamic[g]; });
  };
  return any_dynamic(neighbor->ex1_group, neighbor->nex_group) ||
         any_dynamic(neighbor->ex2_group, neighbor->nex_group) ||
         any_dynamic(neighbor->ex_mol_group, neighbor->nex_mol);
}

bool PairDPForce::leaves_atoms_out() const {
  for (int type = 1; type <= atom->ntypes; type++)
    if (skips_type(type)) return true;
  int shared = required_groups;
  for (int i = 0; required_groups && i < atom->nlocal + atom->nghost; i++) shared &= atom->mask[i];
  return shared != required_groups;
}

// Types may change with no reneighboring, so this runs in each call.
const int *PairDPForce::hide_atoms() {
  visible_types.resize(atom->nlocal + atom->nghost);
  std::transform(atom->type, atom->type + visible_types.size(), atom->mask, visible_types.begin(),
                 [&](int type, int mask) {
                   return (mask & required_groups) != required_groups || skips_type(type) ? 0
                                                                                          : type;
                 });
  return visible_types.data();
}

void PairDPForce::apply_exclusions(dpp_force_call &call) {
  if (call.reneighbored) hides_atoms = leaves_atoms_out();
  if (hides_atoms) call.atoms.types = hide_atoms();
  if (!type_pairs && group_rules.empty()) return;
  exclusions.type_pairs = type_pairs.get();
  exclusions.rule_count = static_cast<int>(group_rules.size());
  exclusions.rules = group_rules.data();
  exclusions.groups = group_rules.empty() ? nullptr : atom->mask;
  exclusions.molecules = rules_need_molecules ? atom->molecule : nullptr;
  call.exclusions = &exclusions;
}
