#include "pair_dpforce.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "atom.h"
#include "citation.h"
#include "citeme.h"
#include "comm.h"
#include "error.h"
#include "force.h"
#include "lammps_host.h"
#include "memory.h"
#include "neighbor.h"
#include "tensor_styles.h"
#include "update.h"

using namespace LAMMPS_NS;

PairDPForce::PairDPForce(LAMMPS *lammps, bool as_deepmd) : Pair(lammps), named_deepmd(as_deepmd) {
  check_layout();
  single_enable = 0;
  manybody_flag = 1;
  centroidstressflag = CENTROID_AVAIL;
  ewaldflag = pppmflag = 1;
  style.host = make_host();
  if (lmp->citeme) lmp->citeme->add(DPP_CITATION);
}

PairDPForce::~PairDPForce() {
  dpp_style_free(&style);
  if (!allocated) return;
  memory->destroy(setflag);
  memory->destroy(cutsq);
  memory->destroy(scale);
}

// Updates of one release can move Pair's members, and LAMMPS's C interface does not tell updates
// apart. LAMMPS's constructor has just set these members, which lie all over the class.
void PairDPForce::check_layout() {
  if (restartinfo == 1 && reinitflag == 1 && compute_flag == 1 && ncoultablebits == 12 &&
      tabinner == std::sqrt(2.0))
    return;
  fail_everywhere("the plugin was compiled for another update of LAMMPS " LAMMPS_RELEASE
                  ". Build it again, with this LAMMPS's own headers.");
}

void PairDPForce::require(bool ok) {
  if (ok) return;
  const char *way_back =
      "\nThis pair_style deepmd is dpforce's. To leave the name to DeePMD-kit, set "
      "DPFORCE_CLAIM_DEEPMD=0 in the environment.";
  fail_everywhere(std::string(failure.message) + (named_deepmd ? way_back : ""));
}

void PairDPForce::fail_everywhere(const std::string &cause) {
  LAMMPS_NS::fail_everywhere(*lmp, cause);
}

void PairDPForce::fail_in_step(const std::string &cause, bool on_every_rank) {
  LAMMPS_NS::fail_in_step(*lmp, cause, on_every_rank);
}

void PairDPForce::read_units() {
  require(dpp_units_of(update->unit_style, force->boltz, force->angstrom, &style.units, &failure));
  cutoff = style.committee.info.rcut * style.units.length;
}

void PairDPForce::settings(int count, char **arguments) {
  // A hybrid style makes its sub-styles anew, so there only the step shows an earlier run.
  const bool continues_hybrid = force->pair != this && update->ntimestep > 0;
  const dpp_file_mode file_mode = restarted          ? DPP_FILE_RESTART
                                  : continues_hybrid ? DPP_FILE_CONTINUE
                                                     : DPP_FILE_REPLACE;
  require(dpp_style_configure(&style, arguments, count, file_mode, &failure));
  prepare_batches();
  logged_source = nullptr;
  ghost_owners.clear();
  size_messages();
}

void PairDPForce::start() {
  read_units();
  require(dpp_style_start(&style, atom->ntypes, gpu_slot(*lmp), threads_of_package_omp(*lmp),
                          &failure));
}

void PairDPForce::coeff(int count, char **arguments) {
  const int n = atom->ntypes;
  if (count < 2) fail_everywhere("pair_coeff must begin with * *");
  for (int k = 0; k < 2; k++) {
    int low = 0, high = 0;
    utils::bounds(FLERR, arguments[k], 1, n, low, high, error);
    if (low != 1 || high != n)
      fail_everywhere(std::string("pair_coeff must span all atom types with * *, not ") +
                      arguments[0] + " " + arguments[1]);
  }
  require(dpp_style_name_elements(&style, arguments + 2, count - 2, &failure));
  start();

  if (!allocated) {
    memory->create(setflag, n + 1, n + 1, "pair:setflag");
    memory->create(cutsq, n + 1, n + 1, "pair:cutsq");
    memory->create(scale, n + 1, n + 1, "pair:scale");
    allocated = 1;
  }
  std::fill_n(setflag[0], (n + 1) * (n + 1), 1);
  std::fill_n(cutsq[0], (n + 1) * (n + 1), 0.0);
  std::fill_n(scale[0], (n + 1) * (n + 1), 1.0);
}

void PairDPForce::init_style() {
  if (atom->sp_flag) fail_everywhere("atom styles with spins are not supported");
  if (dpp_style_writes_deviation(&style) && style.keywords.atomic && !atom->tag_enable)
    fail_everywhere("the keyword atomic needs atom IDs");
  start();
  dpp_style_prepare_run(&style, masses_of(*atom));
  request_list();
  widen_ghosts_for_phonons();
  first_of_run = true;
}

double PairDPForce::init_one(int i, int j) {
  scale[j][i] = scale[i][j];
  return cutoff;
}

// The per-atom tallies are overwritten, so LAMMPS need not zero them unless they must grow.
void PairDPForce::prepare_tallies(int eflag, int vflag) {
  const bool must_grow = ((eflag & ENERGY_ATOM) && atom->nmax > maxeatom) ||
                         ((vflag & VIRIAL_ATOM) && atom->nmax > maxvatom) ||
                         ((vflag & VIRIAL_CENTROID) && atom->nmax > maxcvatom);
  ev_init(eflag, vflag, must_grow);
}

// Not in init_style, which write_data also calls, perhaps before the fix is defined.
void PairDPForce::refuse_half_of_dplr() {
  if (style.committee.info.long_range && !has_fix_dplr(*lmp))
    fail_everywhere(std::string(style.keywords.arguments.words[0]) +
                    " is a DPLR model, of which the pair style gives only the short-range part; it "
                    "needs fix dplr and kspace_style pppm/dplr");
}

void PairDPForce::compute(int eflag, int vflag) {
  if (!style.engine || !list)
    fail_everywhere("a run after pair_style cannot skip its setup with pre no");
  prepare_tallies(eflag, vflag);
  if (first_of_run) {
    restore_ghost_cutoff();
    refuse_wrong_computes();
    refuse_cut_off_phonons();
    refuse_half_of_dplr();
    needs_ghosts = deck_needs_ghosts();
    read_exclusions();
  }
  const bool reneighbored = update_neighbors();  // before any compute builds a list
  count_if_balancing_is_next(reneighbored);
  const bool same_step = std::exchange(last_step, update->ntimestep) == update->ntimestep;
  meet_types(reneighbored || same_step);
  if (reneighbored && style.committee.passes_messages && comm->nprocs == 1) find_owners();
  if (first_of_run) set_up_temperatures();
  read_fparam();
  read_aparam();

  dpp_force_call call{};
  call.step = update->ntimestep;
  call.reneighbored = reneighbored;
  call.just_built = neighbor->ago == 0;
  call.atoms = atoms_of(*atom);
  call.atoms.list = neighbor_source.lammps_list ? &rows : nullptr;
  call.owners = ghost_owners.empty() ? nullptr : ghost_owners.data();
  call.allocations[0] = {flat(atom->x), 3 * sizeof(double) * atom->nmax};
  call.allocations[1] = {flat(atom->f), 3 * sizeof(double) * atom->nmax};
  call.allocations[2] = {eatom, sizeof(double) * maxeatom};
  call.allocations[3] = {flat(cvatom), 9 * sizeof(double) * maxcvatom};
  call.first_of_run = first_of_run;
  call.skin_unchecked = !neighbor->dist_check || neighbor->build_once;
  call.needs_ghosts = needs_ghosts;
  call.newton = force->newton_pair;
  call.skin = neighbor->skin;
  call.scale = scale[1][1];
  read_periods(*domain, call.vectors);
  call.fparam = fparam.empty() ? nullptr : fparam.data();
  call.aparam = aparam.data();
  call.forces = flat(atom->f);
  call.want_virial = vflag_global || vflag_fdotr;
  call.atom_energies = eflag_atom ? eatom : nullptr;
  call.atom_virials = vflag_atom ? flat(vatom) : nullptr;
  call.centroid_virials = cvflag_atom ? flat(cvatom) : nullptr;
  recognize_trial(call, same_step);
  if (!neighbor_source.lammps_list) apply_exclusions(call);
  first_of_run = false;
  if (!dpp_compute(&style, &call, &failure)) fail_in_step(failure.message, call.failed_everywhere);
  if (call.first_of_run) style.stage_times = {};  // as in LAMMPS's loop time, set-up does not count

  if (eflag_global) eng_vdwl = call.energy;
  if (call.want_virial) std::copy_n(call.virial, 6, virial);
  last_call = call;
  builds_by_last_call = neighbor->ncalls;
}

double PairDPForce::slope_by_fparam(double value) {
  double outdated = first_of_run || builds_by_last_call != neighbor->ncalls ||
                    last_call.atoms.owned_count != atom->nlocal ||
                    last_call.atoms.count != atom->nlocal + atom->nghost ||
                    last_call.atoms.positions != flat(atom->x);
  style.host.max(this, &outdated, 1);
  if (outdated != 0)
    fail_everywhere(
        "compute deepmd/fparam/dedn needs the neighbors of a force call, and the atoms have "
        "changed since the last. Use it after a step's forces, or after run 0.");
  dpp_force_call call = last_call;
  call.reneighbored = call.just_built = false;
  call.fparam = &value;
  call.scale = scale[1][1];
  double slope = 0;
  if (!dpp_slope_by_fparam(&style, &call, &slope, &failure))
    fail_in_step(failure.message, call.failed_everywhere);
  return slope;
}

void PairDPForce::finish() {
  between_runs = true;
  dpp_style_finish_run(&style, update->ntimestep);
}

void *PairDPForce::extract(const char *name, int &dimension) {
  const bool is_scale = strcmp(name, "scale") == 0;
  if (!is_scale && strcmp(name, "cut_coul") != 0) return nullptr;
  dimension = is_scale ? 2 : 0;
  return is_scale ? static_cast<void *>(scale) : &cutoff;
}
