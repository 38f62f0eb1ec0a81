// LAMMPS's neighbor list, which is built only when it is the source of candidates.
#include <algorithm>
#include <array>
#include <iterator>

#include "atom.h"
#include "force.h"
#include "modify.h"
#include "neigh_list.h"
#include "neighbor.h"
#include "pair_dpforce.h"
#include "timer.h"

using namespace LAMMPS_NS;

// LAMMPS dates occasional lists and stencils by the step. After the bins change within one step, as
// with replicate between two runs, computes and commands would keep the old stencil and miss
// neighbors. Other pair styles hide that, because those lists derive from their perpetual one.
static void outdate_lists(Neighbor &neighbor) {
  const bigint build_date = neighbor.lastcall, bins_date = neighbor.last_setup_bins;
  neighbor.reset_timestep(build_date);
  neighbor.lastcall = build_date;
  neighbor.last_setup_bins = bins_date;
}

// The same within a run, where a minimizer may change the bins several times in a step.
static void distrust_stencils(Neighbor &neighbor) { neighbor.last_setup_bins = MAXBIGINT; }

void PairDPForce::request_list() {
  outdate_lists(*neighbor);
  prepare_balancing();
  // A hybrid style would trim an occasional list to the bare cutoff, with no skin.
  trim_flag = 0;
  int flags = NeighConst::REQ_FULL | NeighConst::REQ_OCCASIONAL;
  // Newton means nothing to a full list, but LAMMPS derives none from a list with the other
  // setting. So ours is not taken from another style's, which lacks the bonded pairs.
  if (atom->molecular != Atom::ATOMIC)
    flags |= force->newton_pair ? NeighConst::REQ_NEWTON_OFF : NeighConst::REQ_NEWTON_ON;
  neighbor->add_request(this, flags);
}

void PairDPForce::init_list(int id, NeighList *new_list) {
  Pair::init_list(id, new_list);
  list_is_built = false;
  list->requestor_type = NeighList::NONE;  // withheld until a run; LAMMPS sets the ID after this
  if (force->pair == this) count_for_balancing();
}

// lammps_find_pair_neighlist then finds no list, rather than an empty one.
void PairDPForce::withhold_list() {
  list_is_built = false;
  list->requestor_type = NeighList::PAIR;
  list->id = -1;
  list->inum = 0;
  count_for_balancing();
}

static bool is_or_derives_from_perpetual(const NeighList *list) {
  return list && (!list->occasional || is_or_derives_from_perpetual(list->listcopy) ||
                  is_or_derives_from_perpetual(list->listskip));
}

bool PairDPForce::list_lacks_bonded_pairs() const {
  const int *flags = neighbor->special_flag;
  return atom->molecular != Atom::ATOMIC && !(flags[1] && flags[2] && flags[3]) &&
         is_or_derives_from_perpetual(list);
}

static void build_with_bonded_pairs(Neighbor &neighbor, NeighList *list) {
  std::array<int, 3> flags = {1, 1, 1};  // as under special_bonds lj/coul 1 1 1
  std::swap_ranges(flags.begin(), flags.end(), neighbor.special_flag + 1);
  neighbor.build_one(list);
  std::copy(flags.begin(), flags.end(), neighbor.special_flag + 1);
}

void PairDPForce::build_list() {
  // The build belongs under Neigh in the timing table. With `timer sync` a stamp is a barrier,
  // which a rank with the other source would never reach.
  const bool timed = !timer->has_sync();
  if (timed) timer->stamp(Timer::PAIR);
  build_with_bonded_pairs(*neighbor, list);
  if (timed) timer->stamp(Timer::NEIGH);
  list_is_built = true;
  list->id = 0;
}

void PairDPForce::read_list() {
  if (list_lacks_bonded_pairs())
    fail_in_step(
        "LAMMPS derives the model's neighbor list from another style's, which lacks the bonded "
        "pairs; use special_bonds with weights that are not 0, such as 1e-20",
        false);
  rows = {list->inum, list->ilist, list->numneigh, list->firstneigh, ~NEIGHMASK};
  if (!required_groups) return;
  centers.clear();
  std::copy_if(list->ilist, list->ilist + list->inum, std::back_inserter(centers),
               [&](int i) { return (atom->mask[i] & required_groups) == required_groups; });
  rows.centre_count = static_cast<int>(centers.size());
  rows.centres = centers.data();
}

// This cannot be done in init_style, because fix gcmc adds its exclusion later.
void PairDPForce::choose_neighbor_source() {
  const bool leaves_out = neighbor->exclude || neighbor->includegroup || list->listskip;
  const dpp_list_facts facts = {
      leaves_out && balancing_has_weights && !modify->get_fix_by_style("^balance").empty(),
      !modify->get_fix_by_style("^UPDATE_SPECIAL_BONDS").empty(), excludes_dynamic_group()};
  neighbor_source = dpp_choose_neighbor_source(facts, style.keywords.neighbors,
                                               dpf_engine_describe(style.engine, 0).device);
  if (neighbor_source.description == logged_source) return;
  logged_source = neighbor_source.description;
  style.host.log(this, (std::string("neighbors: ") + logged_source).c_str());
}

// Returns whether LAMMPS has reneighbored.
bool PairDPForce::update_neighbors() {
  if (neighbor->ago != 0 && neighbor->lastcall == last_build && !first_of_run) return false;
  last_build = neighbor->lastcall;
  // Kokkos keeps an occasional list through a second reneighboring in one step, as under fix gcmc.
  if (lmp->kokkos) outdate_lists(*neighbor);
  distrust_stencils(*neighbor);
  // rerun, dynamical_matrix and third_order do not call setup().
  if (list->requestor_type == NeighList::NONE) withhold_list();
  if (first_of_run) choose_neighbor_source();
  // A copy of another style's list costs nothing.
  if (neighbor_source.lammps_list || list->copy) build_list();
  if (neighbor_source.lammps_list) read_list();
  return true;
}
