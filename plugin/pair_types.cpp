// When to look for new atom types, and which of them a hybrid's other sub-styles act on.
#include "atom.h"
#include "force.h"
#include "neigh_list.h"
#include "neighbor.h"
#include "pair_dpforce.h"
#include "tensor_styles.h"

using namespace LAMMPS_NS;

// A hybrid style's map is private, but each sub-style's list skips the types that are not its own.
// The lists of this style's instances skip none that pair_coeff merely left out.
bool PairDPForce::is_provided_for(int type) const {
  if (skips_type(type)) return true;  // the deck has taken it from this style
  if (is_site_type(*lmp, type)) return true;
  for (int k = 0; k < neighbor->nlist; k++) {
    const NeighList *other = neighbor->lists[k];
    auto *pair = static_cast<Pair *>(other->requestor);
    if (!force->pair_match_ptr(pair) || (other->iskip && other->iskip[type])) continue;
    // An instance's list does not pass for a pair style's while it is withheld.
    const auto *instance = dynamic_cast<PairDPForce *>(pair);
    if (instance ? other == instance->list && type <= instance->style.type_map.given_count
                 : other->requestor_type == NeighList::PAIR)
      return true;
  }
  return false;
}

// Fixes that add atoms or change their types make LAMMPS reneighbor, or ask for a trial's energy
// within a step. Commands do so between runs, which may skip their setup. Every rank sees each of
// these alike, and other steps pay nothing.
void PairDPForce::meet_types(bool atoms_may_be_new) {
  if (first_of_run || between_runs)
    for (int t = 1; t <= atom->ntypes; t++) style.census.forbidden[t] = !is_provided_for(t);
  if (atoms_may_be_new || between_runs)
    require(dpp_style_meet_types(&style, atom->type, atom->nlocal, &failure));
  between_runs = false;
}
