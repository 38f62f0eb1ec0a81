// The communication with ghosts that the C code uses; see host.h.
#include <algorithm>
#include <numeric>

#include "atom.h"
#include "comm.h"
#include "lammps_host.h"
#include "pair_dpforce.h"

using namespace LAMMPS_NS;

static PairDPForce &pair_of(void *context) { return *static_cast<PairDPForce *>(context); }

dpp_host PairDPForce::make_host() {
  dpp_host host = host_of(this);
  host.fold_ghosts = [](void *context, const dpp_atom_blocks *blocks) {
    PairDPForce &pair = pair_of(context);
    pair.folding = blocks;
    pair.comm->reverse_comm(&pair);
    pair.folding = nullptr;
  };
  host.copy_to_ghosts = [](void *context, const dpp_columns *columns) {
    PairDPForce &pair = pair_of(context);
    pair.passing = *columns;
    pair.comm->forward_comm(&pair);
  };
  host.add_to_owners = [](void *context, const dpp_columns *columns) {
    PairDPForce &pair = pair_of(context);
    pair.passing = *columns;
    pair.comm->reverse_comm(&pair);
  };
  return host;
}

// A hybrid style reads these only once, straight after settings().
void PairDPForce::size_messages() {
  const bool passes_messages = style.committee.passes_messages;
  comm_forward = !passes_messages ? 0 : comm->nprocs == 1 ? 1 : DPP_MESSAGE_WIDTH;
  comm_reverse = comm_reverse_off = std::max({9, 3 * style.committee.count, comm_forward});
}

// On one rank. Each index travels to the atom's images, so this needs neither IDs nor an atom map.
void PairDPForce::find_owners() {
  ghost_owners.resize(atom->nlocal + atom->nghost);
  std::iota(ghost_owners.begin(), ghost_owners.end(), 0);
  const dpp_columns indices = {ghost_owners.data(), sizeof(int), 0, sizeof(int), false};
  style.host.copy_to_ghosts(this, &indices);
}

int PairDPForce::pack_forward_comm(int count, int *owners, double *message, int, int *) {
  return dpp_pack_owner_rows(&passing, owners, count, message);
}

void PairDPForce::unpack_forward_comm(int count, int first, double *message) {
  dpp_set_ghost_rows(&passing, first, count, message);
}

int PairDPForce::pack_reverse_comm(int count, int first, double *message) {
  return folding ? dpp_pack_ghosts(folding, first, count, message)
                 : dpp_pack_ghost_rows(&passing, first, count, message);
}

void PairDPForce::unpack_reverse_comm(int count, int *owners, double *message) {
  if (folding) dpp_add_to_owners(folding, owners, count, message);
  else dpp_add_to_owner_rows(&passing, owners, count, message);
}
