// Where kernels add up per-atom results. Between calls these hold zeros.
#pragma once

#include "step.cuh"

namespace dpf {

struct Sums {
  static constexpr int kForceStride = 4;  // one 32-byte sector an atom
  Fixed *forces;                          // [count][kForceStride]
  double *atom_energies;                  // [owned_count]
  Fixed *atom_virials;                    // [count][9], once a call has asked for them
};

enum class Virial { kNone, kTotal, kPerAtom };

}  // namespace dpf
