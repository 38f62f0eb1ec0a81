// compute deeptensor/atom: each atom's dipole or polarizability.
#include <algorithm>

#include "atom.h"
#include "compute.h"
#include "lammps_host.h"
#include "memory.h"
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
    peratom_flag = 1;
    size_peratom_cols = runner.model.info.tensor_size;
    if (size_peratom_cols == 0)
      runner.fail(std::string(arguments[3]) + " gives energies, not dipoles or polarizabilities");
  }
  ~ComputeDeepTensor() override { release(); }

  void init() override { runner.start(pair_styles_of(*lmp), elements); }

  void compute_peratom() override {
    invoked_peratom = update->ntimestep;
    runner.follow_atoms();
    if (atom->nmax > capacity) grow();
    runner.evaluate(flat(array_atom));
    for (int i = 0; igroup != 0 && i < atom->nlocal; i++)
      if (!(atom->mask[i] & groupbit)) std::fill_n(array_atom[i], size_peratom_cols, 0.0);
  }

  double memory_usage() override { return 1.0 * capacity * size_peratom_cols * sizeof(double); }

 private:
  TensorRunner runner;
  std::vector<std::string> elements;
  int capacity = 0;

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
