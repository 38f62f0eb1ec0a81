// compute deeptensor/atom: each atom's dipole or polarizability.
#include <algorithm>

#include "atom.h"
#include "comm.h"
#include "compute.h"
#include "domain.h"
#include "lammps_host.h"
#include "memory.h"
#include "neighbor.h"
#include "tensor_styles.h"
#include "tensors/tensor_runner.h"
#include "update.h"

using namespace LAMMPS_NS;

namespace {

class ComputeDeepTensor : public Compute {
 public:
  ComputeDeepTensor(LAMMPS *lammps, int count, char **arguments)
      : Compute(lammps, count, arguments), runner(lammps, "compute deeptensor/atom") {
    if (count < 4) runner.fail("the model file is missing");
    runner.load(arguments[3]);
    elements.assign(arguments + 4, arguments + count);
    peratom_flag = comm_forward = 1;
    size_peratom_cols = runner.model.info.tensor_size;
    if (size_peratom_cols == 0)
      runner.fail(std::string(arguments[3]) + " gives energies, not dipoles or polarizabilities");
  }
  ~ComputeDeepTensor() override { release(); }

  void init() override { runner.start(pair_styles_of(*lmp), elements); }

  void compute_peratom() override {
    invoked_peratom = update->ntimestep;
    update_ghosts();
    runner.follow_atoms();
    if (atom->nmax > capacity) grow();
    runner.evaluate(flat(array_atom));
    for (int i = 0; igroup != 0 && i < atom->nlocal; i++)
      if (!(atom->mask[i] & groupbit)) std::fill_n(array_atom[i], size_peratom_cols, 0.0);
  }

  int pack_forward_comm(int count, int *atoms, double *buffer, int, int *) override {
    for (int k = 0; k < count; k++) buffer[k] = atom->type[atoms[k]];
    return count;
  }

  void unpack_forward_comm(int count, int first, double *buffer) override {
    for (int k = 0; k < count; k++) atom->type[first + k] = static_cast<int>(buffer[k]);
    ghosts_end = std::max(ghosts_end, first + count);
  }

  double memory_usage() override { return 1.0 * capacity * size_peratom_cols * sizeof(double); }

 private:
  TensorRunner runner;
  std::vector<std::string> elements;
  int capacity = 0, ghosts_end = 0;

  // Returns false if the ghosts are from before a delete_atoms, which keeps them if there is no
  // map.
  bool send_types_to_ghosts() {
    ghosts_end = atom->nlocal;
    comm->forward_comm(this);
    double are_stale = ghosts_end != atom->nlocal + atom->nghost;
    runner.model.host.max(&runner, &are_stale, 1);
    return are_stale == 0;
  }

  // If LAMMPS checks on every step, a run leaves none so far from its place at the last build, and
  // the next starts with a new one.
  bool has_moved_past_half_skin() {
    struct Heir : Neighbor {
      using Neighbor::maxhold;
    };
    if (!neighbor->dist_check || neighbor->every > 1 || neighbor->delay > 1 || neighbor->build_once)
      return false;
    double has_new_atoms = atom->nlocal > neighbor->*&Heir::maxhold;
    runner.model.host.max(&runner, &has_new_atoms, 1);
    return has_new_atoms != 0 || neighbor->check_distance();
  }

  // Atoms cannot change ranks or be wrapped under a dump. Positions are those of Comm::borders.
  bool has_strayed() const {
    const bool tilted = domain->triclinic;
    const double half_skin = neighbor->skin / 2 / comm->get_comm_cutoff();  // in ghost cutoffs
    for (int c = 0; c < 3; c++) {
      if (!domain->periodicity[c] && comm->nprocs == 1) continue;
      const double margin = half_skin * comm->cutghost[c];
      const double low = (tilted ? domain->sublo_lamda : domain->sublo)[c] - margin;
      const double high = (tilted ? domain->subhi_lamda : domain->subhi)[c] + margin;
      for (int i = 0; i < atom->nlocal; i++)
        if (atom->x[i][c] < low || atom->x[i][c] > high) return true;
    }
    return false;
  }

  // Between runs, set may have moved atoms or changed types, and displace_atoms and the like drop
  // the ghosts.
  void update_ghosts() {
    const bool has_ghosts = move_ghosts_after_atoms(*lmp);
    if (update->whichflag != 0) return;
    if (has_ghosts && send_types_to_ghosts() && !has_moved_past_half_skin()) return;
    atom->nghost = 0;
    if (domain->triclinic) domain->x2lamda(atom->nlocal);
    comm->setup();
    double strayed = has_strayed();
    comm->borders();
    if (domain->triclinic) domain->lamda2x(atom->nlocal + atom->nghost);
    runner.model.host.max(&runner, &strayed, 1);
    if (strayed != 0)
      runner.fail("an atom has left the box or its rank's part of it; use run 0 first");
  }

  void release() {
    dpp_tensor_model_offer(&runner.model, {});
    memory->destroy(array_atom);
  }

  void grow() {
    release();
    capacity = atom->nmax;
    memory->create(array_atom, capacity, size_peratom_cols, "deeptensor/atom:tensors");
    dpp_tensor_model_offer(&runner.model,
                           {flat(array_atom), sizeof(double) * capacity * size_peratom_cols});
  }
};

}  // namespace

Compute *LAMMPS_NS::create_compute_deeptensor(LAMMPS *lmp, int count, char **arguments) {
  return new ComputeDeepTensor(lmp, count, arguments);
}
