// The log and the communication that the C code uses; see host.h.
#include <algorithm>
#include <numeric>

#include "atom.h"
#include "comm.h"
#include "error.h"
#include "pair_dpforce.h"

using namespace LAMMPS_NS;

static PairDPForce &pair_of(void *context) { return *static_cast<PairDPForce *>(context); }

static void reduce(MPI_Comm ranks, MPI_Op operation, double *values, int count) {
  MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_DOUBLE, operation, ranks);
}

static void gather(MPI_Comm ranks, int rank_count, const double *values, int count, double *all) {
  std::vector<int> counts(rank_count), offsets(rank_count);
  MPI_Gather(&count, 1, MPI_INT, counts.data(), 1, MPI_INT, 0, ranks);
  std::partial_sum(counts.begin(), counts.end() - 1, offsets.begin() + 1);
  MPI_Gatherv(const_cast<double *>(values), count, MPI_DOUBLE, all, counts.data(), offsets.data(),
              MPI_DOUBLE, 0, ranks);
}

dpp_host PairDPForce::make_host() {
  dpp_host host{};
  host.context = this;
  host.rank = comm->me;
  host.rank_count = comm->nprocs;
  host.log = [](void *context, const char *text) {
    PairDPForce &pair = pair_of(context);
    if (pair.comm->me == 0) utils::logmesg(pair.lmp, std::string("dpforce ") + text + "\n");
  };
  host.warn = [](void *context, const char *text) {
    PairDPForce &pair = pair_of(context);
    if (pair.comm->me == 0) pair.error->warning(FLERR, std::string("dpforce: ") + text);
  };
  host.sum = [](void *context, double *values, int count) {
    reduce(pair_of(context).world, MPI_SUM, values, count);
  };
  host.max = [](void *context, double *values, int count) {
    reduce(pair_of(context).world, MPI_MAX, values, count);
  };
  host.broadcast = [](void *context, void *bytes, int size, int root) {
    MPI_Bcast(bytes, size, MPI_BYTE, root, pair_of(context).world);
  };
  host.gather = [](void *context, const double *values, int count, double *all) {
    PairDPForce &pair = pair_of(context);
    gather(pair.world, pair.comm->nprocs, values, count, all);
  };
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
