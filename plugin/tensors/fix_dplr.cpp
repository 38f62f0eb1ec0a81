// fix dplr: it places the Wannier sites before the forces, and afterwards pulls the sites' forces
// back to the atoms. That is done before LAMMPS folds the ghosts' forces, which then serves it too.
#include <algorithm>

#include "atom.h"
#include "comm.h"
#include "domain.h"
#include "fix.h"
#include "force.h"
#include "group.h"
#include "input.h"
#include "kspace.h"
#include "lammps_host.h"
#include "modify.h"
#include "tensor_styles.h"
#include "tensors/tensor_runner.h"
#include "update.h"
#include "variable.h"

extern "C" {
#include "tensors/dplr_checks.h"
}

using namespace LAMMPS_NS;
using namespace FixConst;

namespace {

// Frees itself even if the fix's constructor throws.
struct Keywords : dpp_dplr_keywords {
  Keywords() : dpp_dplr_keywords{} {}
  Keywords(const Keywords &) = delete;
  Keywords &operator=(const Keywords &) = delete;
  ~Keywords() { dpp_dplr_keywords_clear(this); }
};

class FixDPLR : public Fix {
 public:
  FixDPLR(LAMMPS *lammps, int count, char **arguments);
  ~FixDPLR() override { dpp_sites_free(&sites); }

  int setmask() override {
    return PRE_EXCHANGE | PRE_FORCE | PRE_REVERSE | MIN_PRE_EXCHANGE | MIN_PRE_FORCE |
           MIN_PRE_REVERSE | POST_RUN;
  }
  void init() override;
  void pre_exchange() override;
  void pre_force(int) override;
  void pre_reverse(int eflag, int vflag) override;
  void post_run() override;
  // write_data and write_restart call this too, and must leave the sites where they are.
  void setup_pre_exchange() override {
    if (update->whichflag != 0) pre_exchange();
  }
  void setup_pre_force(int vflag) override { pre_force(vflag); }
  void setup_pre_reverse(int eflag, int vflag) override { pre_reverse(eflag, vflag); }
  void min_pre_exchange() override { pre_exchange(); }
  void min_pre_force(int vflag) override { pre_force(vflag); }
  void min_pre_reverse(int eflag, int vflag) override { pre_reverse(eflag, vflag); }

  double compute_scalar() override { return field_total(0); }
  double compute_vector(int component) override { return field_total(1 + component); }
  bigint dof(int group_index) override;

  Keywords keywords;
  double gewald = 0;  // the model's, in the deck's units

 private:
  TensorRunner runner;
  dpp_sites sites{};
  std::vector<dpp_dplr_file> files;  // the fix's own first
  std::vector<double> dipoles, weights;
  double field_sums[4] = {};  // this rank's energy in the field, and force from it
  bool has_stopped_sites = false;

  void check_deck();
  void refuse_finite_differences();
  void check_kspace();
  int field_variable(int component);
  dpp_bonded_atoms bonded_atoms();
  bool link_sites();
  void fold_ghost_forces();
  void apply_field(double sums[3][3]);
  double field_total(int entry);
};

FixDPLR::FixDPLR(LAMMPS *lammps, int count, char **arguments)
    : Fix(lammps, count, arguments), runner(lammps, "fix dplr") {
  if (atom->molecular != Atom::MOLECULAR || !atom->q_flag)
    runner.fail("it needs an atom style with charges and bonds, such as full");
  runner.require(dpp_dplr_keywords_parse(&keywords, arguments + 3, count - 3, atom->ntypes,
                                         atom->nbondtypes, &runner.failure));
  runner.load(keywords.model);
  const dpf_long_range *long_range = runner.model.file.info.long_range;
  if (!long_range)
    runner.fail(std::string(keywords.model) +
                " is not a DPLR model, which holds both an energy model and a dipole model");
  gewald = long_range->ewald_beta / runner.model.units.length;
  sites.keywords = &keywords;
  scalar_flag = extscalar = vector_flag = extvector = global_freq = 1;
  size_vector = 3;
  energy_global_flag = energy_peratom_flag = virial_global_flag = thermo_virial = dof_flag = 1;
}

void FixDPLR::check_deck() {
  if (modify->get_fix_by_style("^dplr$").size() > 1) runner.fail("there can be only one");
  if (!force->newton) runner.fail("it needs newton on");
  if (update->whichflag == 1 && !utils::strmatch(update->integrate_style, "^verlet$"))
    runner.fail(std::string("it needs run_style verlet, not ") + update->integrate_style);
  if (!modify->get_fix_by_style("^efield").empty())
    runner.fail("the force of fix efield on a site would reach no atom; use the keyword efield");
  if (update->whichflag == 2 && keywords.has_field && !thermo_energy)
    runner.fail(std::string("a minimization must see the field's energy; use fix_modify ") + id +
                " energy yes");
  for (int c = 0; c < 3; c++)
    if (keywords.field[c].variable) field_variable(c);
}

// Those that would miss a part of the long-range response.
void FixDPLR::refuse_finite_differences() {
  if (is_running(*lmp, "^third_order"))
    runner.fail("third_order leaves out atoms that have no common neighbor, which charges do feel");
  if (comm->nprocs > 1 && is_running(*lmp, "^dynamical_matrix"))
    runner.fail("dynamical_matrix leaves out atoms past a rank's ghosts; run it on one rank");
  if (!modify->get_fix_by_style("^numdiff").empty())
    runner.fail("fix numdiff and numdiff/virial would move atoms without their sites");
  if (!modify->get_compute_by_style("^born/matrix").empty())
    runner.fail("compute born/matrix would strain the cell without placing the sites");
}

void FixDPLR::check_kspace() {
  if (!force->kspace) {
    runner.model.host.warn(&runner, "fix dplr has no kspace_style, so the long-range energy is 0");
    return;
  }
  const std::string kspace = force->kspace_style;
  if (kspace != "pppm/dplr" && kspace != "pppm" && kspace != "ewald")
    runner.fail("it needs kspace_style pppm/dplr, not " + kspace);
  for (const dpp_dplr_file &file : files)
    runner.require(dpp_dplr_check_gewald(&file, force->kspace->g_ewald * runner.model.units.length,
                                         &runner.failure));
}

void FixDPLR::init() {
  check_deck();
  refuse_finite_differences();
  std::vector<const dpp_style *> pairs = pair_styles_of(*lmp);
  if (keywords.pair_index > static_cast<int>(pairs.size()))
    runner.fail("pair_deepmd_index is " + std::to_string(keywords.pair_index) + ", but there are " +
                std::to_string(pairs.size()) + " instances of pair_style deepmd");
  if (keywords.pair_index > 0) pairs = {pairs[keywords.pair_index - 1]};
  runner.start(pairs, {});
  files = {{keywords.model, runner.model.file.info.long_range, &runner.model.type_map}};
  for (const dpp_style *pair : pairs)
    if (const dpf_long_range *long_range = pair->committee.info.long_range)
      files.push_back({pair->keywords.arguments.words[0], long_range, &pair->type_map});
  check_kspace();
}

dpp_bonded_atoms FixDPLR::bonded_atoms() {
  dpp_bonded_atoms atoms{};
  atoms.count = atom->nlocal;
  atoms.positions = atom->x;
  atoms.velocities = atom->v;
  atoms.forces = atom->f;
  atoms.charges = atom->q;
  atoms.types = atom->type;
  atoms.ids = atom->tag;
  atoms.images = atom->image;
  atoms.id_size = sizeof(tagint);
  atoms.image_size = sizeof(imageint);
  atoms.special_counts = atom->nspecial;
  atoms.special_ids = reinterpret_cast<const void *const *>(atom->special);
  atoms.bond_counts = atom->num_bond;
  atoms.bond_types = atom->bond_type;
  atoms.context = atom;
  atoms.find = [](void *context, int64_t wanted) {
    return static_cast<Atom *>(context)->map(static_cast<tagint>(wanted));
  };
  return atoms;
}

void FixDPLR::pre_exchange() {
  const dpp_bonded_atoms atoms = bonded_atoms();
  runner.require(dpp_sites_send_to_owners(&sites, &atoms, &runner.model.host, &runner.failure));
}

bool FixDPLR::link_sites() {
  const dpp_bonded_atoms atoms = bonded_atoms();
  dpf_error *failure = &runner.failure;
  return dpp_dplr_check_types(files.data(), &keywords, runner.model.census.present, failure) &&
         dpp_sites_link(&sites, &atoms, failure) &&
         std::all_of(files.begin(), files.end(), [&](const dpp_dplr_file &file) {
           return dpp_dplr_check_charges(&file, &sites, &atoms, force->qelectron, failure);
         });
}

void FixDPLR::pre_force(int) {
  if (runner.follow_atoms()) {
    runner.require(dpp_all_ok(&runner.model.host, link_sites(), &runner.failure));
    dipoles.resize(3 * static_cast<size_t>(atom->nlocal));
    weights.resize(dipoles.size() + 1);
  }
  runner.evaluate(dipoles.data());
  const dpp_bonded_atoms atoms = bonded_atoms();
  dpp_sites_place(&sites, &atoms, dipoles.data());
  has_stopped_sites = true;
  comm->forward_comm();  // other styles and computes may look at the sites' ghosts
}

int FixDPLR::field_variable(int component) {
  const char *name = keywords.field[component].variable;
  const int variable = input->variable->find(name);
  if (variable < 0 || !input->variable->equalstyle(variable))
    runner.fail(std::string("efield needs an equal-style variable named ") + name);
  return variable;
}

// As in fix efield, the energy and the virial are those of unwrapped positions.
void FixDPLR::apply_field(double sums[3][3]) {
  double field[3];
  modify->clearstep_compute();
  for (int c = 0; c < 3; c++)
    field[c] = force->qe2f * (keywords.field[c].variable
                                  ? input->variable->compute_equal(field_variable(c))
                                  : keywords.field[c].value);
  modify->addstep_compute(update->ntimestep + 1);
  std::fill_n(field_sums, 4, 0.0);
  for (int i = 0; i < atom->nlocal; i++) {
    double position[3], energy = 0;
    domain->unmap(atom->x[i], atom->image[i], position);
    for (int b = 0; b < 3; b++) {
      const double pull = atom->q[i] * field[b];
      atom->f[i][b] += pull;
      field_sums[1 + b] += pull;
      energy -= pull * position[b];
      for (int a = 0; a < 3; a++) sums[a][b] += position[a] * pull;
    }
    field_sums[0] += energy;
    if (eflag_atom) eatom[i] = energy;
  }
}

// Other styles may have left some of a site's force on its ghosts.
void FixDPLR::fold_ghost_forces() {
  comm->reverse_comm();
  if (atom->nghost > 0) std::fill_n(atom->f[atom->nlocal], 3 * size_t(atom->nghost), 0.0);
}

void FixDPLR::pre_reverse(int eflag, int vflag) {
  if (vflag & (VIRIAL_ATOM | VIRIAL_CENTROID) && thermo_virial)
    runner.fail("the long-range part has no per-atom virial");
  ev_init(eflag, vflag);
  if (!dynamic_cast<PairDPForce *>(force->pair)) fold_ghost_forces();
  double direct[3][3] = {}, pulled[3][3] = {};
  if (keywords.has_field) apply_field(direct);
  const dpp_bonded_atoms atoms = bonded_atoms();
  dpp_sites_hand_over_forces(&sites, &atoms, dipoles.data(), 1 / runner.model.units.force,
                             weights.data(), direct);
  runner.require_here(dpp_tensor_model_pull_back(&runner.model, weights.data(), flat(atom->f),
                                                 vflag_global ? pulled : nullptr, &runner.failure));
  // In a field the sum is not symmetric. These components are the ones that LAMMPS's tilts strain.
  constexpr int components[6][2] = {{0, 0}, {1, 1}, {2, 2}, {1, 0}, {2, 0}, {2, 1}};
  for (int c = 0; vflag_global && c < 6; c++) {
    const int a = components[c][0], b = components[c][1];
    virial[c] = direct[a][b] + pulled[a][b];
  }
}

void FixDPLR::post_run() {
  dpp_tensor_model &model = runner.model;
  dpp_warnings_summarise(&model.warnings, &model.info, update->ntimestep, &model.host);
}

double FixDPLR::field_total(int entry) {
  double total = field_sums[entry];
  runner.model.host.sum(&runner, &total, 1);
  return total;
}

// `velocity all create` gives sites their share of the kinetic energy, until the next forces.
bigint FixDPLR::dof(int group_index) {
  if (is_running(*lmp, "^velocity$") && utils::strmatch(input->arg[1], "^create$")) {
    has_stopped_sites = false;
    return 0;
  }
  double count = 0;
  for (int i = 0; i < atom->nlocal; i++) {
    const double *v = atom->v[i];
    count += keywords.is_site_type[atom->type[i]] &&
             (atom->mask[i] & group->bitmask[group_index]) &&
             (has_stopped_sites || (v[0] == 0 && v[1] == 0 && v[2] == 0));
  }
  runner.model.host.sum(&runner, &count, 1);
  return 3 * static_cast<bigint>(count);
}

const FixDPLR *fix_dplr_of(LAMMPS &lmp) {
  for (const Fix *fix : lmp.modify->get_fix_list())
    if (const auto *found = dynamic_cast<const FixDPLR *>(fix)) return found;
  return nullptr;
}

}  // namespace

Fix *LAMMPS_NS::create_fix_dplr(LAMMPS *lmp, int count, char **arguments) {
  return new FixDPLR(lmp, count, arguments);
}

bool LAMMPS_NS::is_site_type(LAMMPS &lmp, int type) {
  const FixDPLR *fix = fix_dplr_of(lmp);
  return fix && fix->keywords.is_site_type[type];
}

double LAMMPS_NS::gewald_of_fix_dplr(LAMMPS &lmp) {
  const FixDPLR *fix = fix_dplr_of(lmp);
  return fix ? fix->gewald : 0;
}

bool LAMMPS_NS::has_fix_dplr(LAMMPS &lmp) { return fix_dplr_of(lmp); }
