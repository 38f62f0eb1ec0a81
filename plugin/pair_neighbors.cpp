// LAMMPS's neighbor list, which is built only when the route needs it.
#include <algorithm>
#include <iterator>
#include <utility>

#include "atom.h"
#include "neigh_list.h"
#include "neighbor.h"
#include "pair_dpforce.h"
#include "timer.h"

using namespace LAMMPS_NS;

void PairDPForce::request_list() {
  // A hybrid style would trim an occasional list to the bare cutoff, with no skin.
  trim_flag = 0;
  neighbor->add_request(this, NeighConst::REQ_FULL | NeighConst::REQ_OCCASIONAL);
}

bool PairDPForce::removes_bonded_pairs() const {
  const int *flags = neighbor->special_flag;
  if (atom->molecular == Atom::ATOMIC || (flags[1] && flags[2] && flags[3])) return false;
  if (atom->nbonds > 0) return true;
  // Special neighbors outlive their bonds after delete_bonds.
  return atom->nspecial && std::any_of(atom->nspecial, atom->nspecial + atom->nlocal,
                                       [](const int *counts) { return counts[2] > 0; });
}

// LAMMPS dates an occasional list's stencil by the step. After the bins change within one step, as
// with change_box between two runs, it would keep the old stencil and miss neighbors.
static void build_with_new_stencils(Neighbor &neighbor, NeighList *list) {
  const bigint bins_date = std::exchange(neighbor.last_setup_bins, MAXBIGINT);
  neighbor.build_one(list);
  neighbor.last_setup_bins = bins_date;
}

void PairDPForce::read_list() {
  // The build belongs under Neigh in the timing table. With `timer sync` a stamp is a barrier,
  // which a rank on the other route would never reach.
  const bool timed = !timer->has_sync();
  if (timed) timer->stamp(Timer::PAIR);
  build_with_new_stencils(*neighbor, list);
  if (timed) timer->stamp(Timer::NEIGH);
  rows = {list->inum, list->ilist, list->numneigh, list->firstneigh, ~NEIGHMASK};
  if (neighbor->nex_group == 0) return;
  // Monte Carlo fixes try a deletion by taking the atom out of the group `all`. As a centre with
  // no neighbors it would keep the energy of a lone atom, which can be thousands of eV.
  constexpr int group_all = 1;
  centres.clear();
  std::copy_if(list->ilist, list->ilist + list->inum, std::back_inserter(centres),
               [this](int i) { return atom->mask[i] & group_all; });
  rows.centre_count = static_cast<int>(centres.size());
  rows.centres = centres.data();
}

// Returns whether LAMMPS has reneighbored. The route cannot be chosen in init_style, because
// fix gcmc adds its exclusion later.
bool PairDPForce::update_neighbors() {
  if (neighbor->ago != 0 && neighbor->lastcall == last_build && !first_of_run) return false;
  last_build = neighbor->lastcall;

  const dpp_list_facts facts = {neighbor->exclude != 0, neighbor->includegroup != 0,
                                list->listskip != nullptr, removes_bonded_pairs()};
  route = dpp_choose_route(facts, style.keywords.neighbors,
                           dpf_engine_describe(style.engine, 0).device);
  // Later calls come amid the thermo table.
  if (first_of_run && route.description != logged_route) {
    logged_route = route.description;
    style.host.log(this, (std::string("neighbors: ") + logged_route).c_str());
  }
  if (route.lammps_list) read_list();
  return true;
}
