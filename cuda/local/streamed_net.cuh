// For many centers on Hopper: from T through a fitting net with tanh, and back to the gradient by
// T, in one kernel. A thread block takes 128 rows, and all the weights stream past them.
#pragma once

#include "local/crowding.cuh"
#include "local/fitting.cuh"
#include "runtime/chunk.cuh"

namespace dpf {

constexpr int kStreamedRows = 128;

template <typename real>
class StreamedNet {
 public:
  struct Arrays {
    Interleaved<real> t, grad_t;
    Dense<real> first_bias;
    double *energies;  // by row
    CrowdingGauge gauge;
    real *kept;  // kept_per_row() for each row
  };

  virtual ~StreamedNet() = default;
  virtual int kept_per_row() const = 0;
  virtual void enqueue(const Chunk &chunk, const Arrays &arrays) const = 0;
};

// NULL if the card or the net does not suit it. `fitting` must outlive it.
template <typename real>
std::unique_ptr<StreamedNet<real>> make_streamed_net(const Device &device,
                                                     const Fitting<real> &fitting);

}  // namespace dpf
