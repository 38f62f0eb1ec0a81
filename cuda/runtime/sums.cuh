// Where kernels add up per-atom results. Between calls these hold zeros.
#pragma once

#include "formulas/fp64_fallback.h"
#include "runtime/step.cuh"

namespace dpf {

struct Sums {
  static constexpr int kForceStride = 4;  // one 32-byte sector an atom
  Fixed *forces;                          // [count][kForceStride]
  double *atom_energies;                  // [owned_count]
  Fixed *atom_virials;                    // [count][9], once a call has asked for them
  // With marks for deferring, kernels run twice: first as a `trial` that adds nothing and only sets
  // marks, then without the marked centres.
  int *marks = nullptr;
  bool trial = false;
  const dpf_crowding *crowdings = nullptr;  // by row of a chunk, for the nets' forces in mixed

  __device__ bool skips(int centre) const {
    return centre < 0 || (marks && !trial && marks[centre]);
  }
};

enum class Virial { kNone, kTotal, kPerAtom };

}  // namespace dpf
