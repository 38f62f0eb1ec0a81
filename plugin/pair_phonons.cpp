// dynamical_matrix and third_order leave out the force constants that they take to be zero: those
// between a displaced atom and the atoms of a rank that does not have it as a ghost. third_order
// also displaces no two atoms that lack a common neighbor.
#include <algorithm>
#include <utility>

#include "atom.h"
#include "comm.h"
#include "lammps_host.h"
#include "neighbor.h"
#include "pair_dpforce.h"

using namespace LAMMPS_NS;

static bool finds_force_constants(const LAMMPS &lmp) {
  return is_running(lmp, "^dynamical_matrix") || is_running(lmp, "^third_order");
}

// An atom's force depends on its neighbors' neighbors, so ghosts must reach that far.
void PairDPForce::widen_ghosts_for_phonons() {
  restore_ghost_cutoff();
  if (comm->nprocs == 1 || !finds_force_constants(*lmp)) return;
  users_ghost_cutoff = comm->cutghostuser;
  comm->cutghostuser = std::max(comm->cutghostuser, 2 * cutoff + neighbor->skin);
}

// A hybrid's second instance has kept the first one's cutoff, not the user's.
void PairDPForce::restore_ghost_cutoff() {
  if (users_ghost_cutoff < 0) return;
  comm->cutghostuser = std::min(comm->cutghostuser, std::exchange(users_ghost_cutoff, -1));
}

static bool has_every_atom(Atom &atom) {
  for (tagint id = 1; id <= atom.natoms; id++)
    if (atom.map(id) < 0) return false;
  return true;
}

// Passed messages have no such range.
void PairDPForce::refuse_cut_off_phonons() {
  if (!style.committee.info.passes_messages || !finds_force_constants(*lmp)) return;
  if (is_running(*lmp, "^third_order"))
    fail_everywhere(
        "third_order leaves out atoms that have no common neighbor, which is wrong for a model "
        "that passes messages");
  double lacks_atoms = atom->nlocal > 0 && !has_every_atom(*atom);
  style.host.max(this, &lacks_atoms, 1);
  if (lacks_atoms != 0)
    fail_everywhere(
        "dynamical_matrix leaves out atoms that are not among a rank's ghosts, which is wrong for "
        "a model that passes messages; run it on one rank");
}
