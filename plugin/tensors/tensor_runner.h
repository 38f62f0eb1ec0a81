// What compute deeptensor/atom and fix dplr share: a tensor model, run on LAMMPS's atoms.
#ifndef DPP_TENSORS_TENSOR_RUNNER_H
#define DPP_TENSORS_TENSOR_RUNNER_H

#include <string>
#include <vector>

#include "pair_dpforce.h"

extern "C" {
#include "tensors/tensor_model.h"
}

namespace LAMMPS_NS {

// The instances of our pair style, in a hybrid style or alone.
std::vector<const dpp_style *> pair_styles_of(LAMMPS &lmp);

class TensorRunner : protected Pointers {
 public:
  TensorRunner(LAMMPS *lammps, const char *style);
  ~TensorRunner() override { dpp_tensor_model_free(&model); }
  LAMMPS *lammps() const { return lmp; }

  void load(const char *path) { require(dpp_tensor_model_load(&model, path, &failure)); }
  // Before each run. The deck's `elements`, if any, win over those of the pair style.
  void start(const std::vector<const dpp_style *> &pairs, const std::vector<std::string> &elements);
  // Before each evaluation. Returns whether the atoms are new.
  bool follow_atoms();
  void evaluate(double *tensors);

  // These report `failure`, where all ranks know it, and where only this one may.
  void require(bool ok, const std::string &advice = "") const;
  void require_here(bool ok) const;
  [[noreturn]] void fail(const std::string &cause) const;

  dpp_tensor_model model{};
  dpf_error failure{};

 private:
  dpp_tensor_call call{};
  bigint last_build = -1, build_count = -1;
  int known_capacity = 0;  // of LAMMPS's arrays

  bool find_elements(const std::vector<const dpp_style *> &pairs,
                     const std::vector<std::string> &elements, dpp_words *names);
  void widen_ghosts();
  void unlock_freed_arrays();
  void refuse_unnamed_types() const;
};

}  // namespace LAMMPS_NS

#endif
