// What all of the plugin's styles take from the LAMMPS instance that they run in.
#ifndef DPP_LAMMPS_HOST_H
#define DPP_LAMMPS_HOST_H

#include <string>

#include "atom.h"
#include "comm.h"
#include "error.h"
#include "lammps.h"
#include "universe.h"

extern "C" {
#include "support/host.h"
}

namespace LAMMPS_NS {

inline double *flat(double **array) { return array ? array[0] : nullptr; }
dpf_atoms atoms_of(const Atom &atom);
const double *masses_of(const Atom &atom);                  // by type, or null unless all are set
void read_box(const Domain &domain, double vectors[3][3]);  // a row each
void read_periods(const Domain &domain, double vectors[3][3]);  // as in dpf_cell

int gpu_slot(const LAMMPS &lmp);
int threads_of_package_omp(const LAMMPS &lmp);
bool is_running(const LAMMPS &lmp, const char *command_pattern);

// For a compute: fix deform moves owned atoms after a step's forces, and set does between runs.
// Returns false if a command has dropped the ghosts.
bool move_ghosts_after_atoms(LAMMPS &lmp);

[[noreturn]] void fail_everywhere(LAMMPS &lmp, const std::string &cause);
[[noreturn]] void fail_in_step(LAMMPS &lmp, const std::string &cause, bool on_every_rank);

void gather(const LAMMPS &lmp, const double *values, int count, double *all);

template <typename Owner>
LAMMPS &lammps_of(void *owner) {
  return *static_cast<Owner *>(owner)->lammps();
}

// A host with all but the calls that concern ghosts. Its context is `owner`.
template <typename Owner>
dpp_host host_of(Owner *owner) {
  dpp_host host{};
  host.context = owner;
  host.rank = owner->lammps()->comm->me;
  host.rank_count = owner->lammps()->comm->nprocs;
  host.partition_count = owner->lammps()->universe->nworlds;
  host.log = [](void *context, const char *text) {
    LAMMPS &lmp = lammps_of<Owner>(context);
    if (lmp.comm->me == 0) utils::logmesg(&lmp, std::string("dpforce ") + text + "\n");
  };
  host.warn = [](void *context, const char *text) {
    LAMMPS &lmp = lammps_of<Owner>(context);
    if (lmp.comm->me == 0) lmp.error->warning(FLERR, std::string("dpforce: ") + text);
  };
  host.sum = [](void *context, double *values, int count) {
    MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_DOUBLE, MPI_SUM,
                  lammps_of<Owner>(context).world);
  };
  host.max = [](void *context, double *values, int count) {
    MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_DOUBLE, MPI_MAX,
                  lammps_of<Owner>(context).world);
  };
  host.broadcast = [](void *context, void *bytes, int size, int root) {
    MPI_Bcast(bytes, size, MPI_BYTE, root, lammps_of<Owner>(context).world);
  };
  host.gather = [](void *context, const double *values, int count, double *all) {
    gather(lammps_of<Owner>(context), values, count, all);
  };
  return host;
}

}  // namespace LAMMPS_NS

#endif
