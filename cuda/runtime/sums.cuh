// Where kernels add up per-atom results. Between calls these hold zeros.
#pragma once

#include "formulas/fp64_fallback.h"
#include "runtime/step.cuh"

namespace dpf {

struct Sums {
  static constexpr int kForceStride = 4;    // one 32-byte sector an atom
  Fixed *forces;                            // [count][kForceStride]
  double *atom_energies;                    // [owned_count]
  Fixed *atom_virials;                      // [count][9], once a call has asked for them
  double *atom_tensors, *fparam_gradients;  // by owned atom, likewise
  // With marks for the fallback to double, kernels run twice: first as a `dry_run` that adds
  // nothing and only sets marks, then without the marked centers.
  int *marks = nullptr;
  bool dry_run = false;
  const dpf_crowding *crowdings = nullptr;  // by row of a chunk, for the nets' forces in mixed

  __device__ bool skips(int center) const {
    return center < 0 || (marks && !dry_run && marks[center]);
  }
};

enum class Virial { kNone, kTotal, kPerAtom };

}  // namespace dpf
