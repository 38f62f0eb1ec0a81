// A program's constants on the device, and the kernels of its ops, in one precision.
#pragma once

#include "graph/bound_op.h"
#include "runtime/runtime.cuh"

namespace dpf::graph {

// Launches are sized by these, and kernels read the counts on the device.
struct Capacities {
  int rows[DPF_ROW_KINDS];
  int center_edges;
};

class Kernels {
 public:
  virtual ~Kernels() = default;
  // For dpf_binding.
  virtual const void *const *constants() const = 0;
  // Any op but an exchange. `index` is its place in the sequence.
  virtual void enqueue(int index, const dpf_bound_op &op, const Capacities &capacities,
                       cudaStream_t stream) const = 0;
};

template <typename real>
std::unique_ptr<Kernels> make_kernels(const Device &device, const dpf_program &program);

}  // namespace dpf::graph
