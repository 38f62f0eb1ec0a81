#include "lammps_host.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <numeric>
#include <thread>
#include <vector>

#include "domain.h"
#include "info.h"
#include "input.h"
#include "modify.h"
#include "universe.h"
#include "update.h"

extern "C" {
#include "setup/placement.h"
}

namespace LAMMPS_NS {

dpf_atoms atoms_of(const Atom &atom) {
  dpf_atoms atoms{};
  atoms.owned_count = atom.nlocal;
  atoms.count = atom.nlocal + atom.nghost;
  atoms.positions = flat(atom.x);
  atoms.types = atom.type;
  atoms.ids = atom.tag_enable ? atom.tag : nullptr;
  atoms.id_size = sizeof(tagint);
  return atoms;
}

const double *masses_of(const Atom &atom) {
  const bool all_set =
      atom.mass && std::all_of(atom.mass_setflag + 1, atom.mass_setflag + 1 + atom.ntypes,
                               [](int is_set) { return is_set != 0; });
  return all_set ? atom.mass : nullptr;
}

void read_box(const Domain &domain, double vectors[3][3]) {
  const bool tilted = domain.triclinic;
  const double box[3][3] = {{domain.xprd, 0, 0},
                            {tilted ? domain.xy : 0, domain.yprd, 0},
                            {tilted ? domain.xz : 0, tilted ? domain.yz : 0, domain.zprd}};
  std::memcpy(vectors, box, sizeof box);
}

// In two dimensions LAMMPS makes no ghosts along z, though that is periodic.
void read_periods(const Domain &domain, double vectors[3][3]) {
  read_box(domain, vectors);
  for (int v = 0; v < 3; v++)
    if (!domain.periodicity[v] || v >= domain.dimension) std::fill_n(vectors[v], 3, 0.0);
}

// Kokkos has chosen its GPU by now, if it uses one.
int gpu_slot(const LAMMPS &lmp) {
  const int kokkos_gpu = lmp.kokkos ? dpp_current_gpu() : -1;
  return kokkos_gpu >= 0 ? kokkos_gpu : dpp_node_rank(lmp.universe->me);
}

// 0 without that command, and where LAMMPS was compiled without OpenMP and so discards the number.
int threads_of_package_omp(const LAMMPS &lmp) {
  const bool is_set = lmp.modify->get_fix_by_id("package_omp") &&
                      Info::has_accelerator_feature("OPENMP", "api", "openmp");
  return is_set ? lmp.comm->nthreads : 0;
}

bool is_running(const LAMMPS &lmp, const char *command_pattern) {
  struct Heir : Input {
    using Input::command;  // protected in 29 Aug 2024
  };
  const char *command = lmp.input->*&Heir::command;
  return command && utils::strmatch(command, command_pattern);
}

bool move_ghosts_after_atoms(LAMMPS &lmp) {
  if (lmp.update->whichflag != 0 && !lmp.domain->box_change) return true;
  int most_ghosts = 0;
  MPI_Allreduce(&lmp.atom->nghost, &most_ghosts, 1, MPI_INT, MPI_MAX, lmp.world);
  if (most_ghosts > 0) lmp.comm->forward_comm();
  return most_ghosts > 0;
}

void fail_everywhere(LAMMPS &lmp, const std::string &cause) {
  lmp.error->all(FLERR, "dpforce: " + cause);
}

void fail_in_step(LAMMPS &lmp, const std::string &cause, bool on_every_rank) {
  const std::string message =
      "dpforce, step " + std::to_string(lmp.update->ntimestep) + ": " + cause;
  // In a partition or under -screen none, LAMMPS gives most ranks nowhere to write. And Open MPI 5
  // can drop what a rank wrote just before it aborts.
  if (lmp.universe->nprocs > 1 && (!on_every_rank || lmp.comm->me == 0)) {
    (void)fprintf(stderr, "ERROR: %s\n", message.c_str());
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
  }
  try {
    if (on_every_rank) lmp.error->all(FLERR, message);
    lmp.error->one(FLERR, message);
  } catch (...) {
    utils::flush_buffers(&lmp);  // 29 Aug 2024 aborts with the end of its log unwritten
    throw;
  }
}

void gather(const LAMMPS &lmp, const double *values, int count, double *all) {
  std::vector<int> counts(lmp.comm->nprocs), offsets(lmp.comm->nprocs);
  MPI_Gather(&count, 1, MPI_INT, counts.data(), 1, MPI_INT, 0, lmp.world);
  std::partial_sum(counts.begin(), counts.end() - 1, offsets.begin() + 1);
  MPI_Gatherv(const_cast<double *>(values), count, MPI_DOUBLE, all, counts.data(), offsets.data(),
              MPI_DOUBLE, 0, lmp.world);
}

}  // namespace LAMMPS_NS
