// Decks that rest on LAMMPS's ghosts. A batch of partitions makes its own images from the box, and
// leaves no force on ghosts.
#include "comm.h"
#include "force.h"
#include "modify.h"
#include "pair_dpforce.h"

using namespace LAMMPS_NS;

// With weights by atom, it has no virial but that of the forces on atoms and ghosts. Which weights
// it has is private.
static bool is_scaled_hybrid(const Force &force) {
  return utils::strmatch(force.pair_style, "^hybrid/scaled");
}

// Any other hybrid style can add up its sub-styles' virials. It reads this only after settings().
void PairDPForce::prepare_batches() {
  if (dpp_style_may_batch(&style) && !is_scaled_hybrid(*force)) no_virial_fdotr_compute = 1;
}

// As under comm_modify group.
static bool leaves_images_out(const Comm &comm) {
  struct Heir : Comm {
    using Comm::bordergroup;
  };
  return comm.*&Heir::bordergroup != 0;
}

// The fix and the compute strain atoms and ghosts, but not the box.
bool PairDPForce::deck_needs_ghosts() const {
  return is_scaled_hybrid(*force) || leaves_images_out(*comm) ||
         !modify->get_fix_by_style("^numdiff/virial").empty() ||
         !modify->get_compute_by_style("^born/matrix").empty();
}
