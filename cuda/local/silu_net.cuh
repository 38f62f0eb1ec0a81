// A fitting net with SiLU and no parameters, as DPA4C has, there and back in one kernel.
#pragma once

#include "gemm/gemm.cuh"
#include "gemm/operands.cuh"
#include "model/model.h"
#include "runtime/chunk.cuh"

namespace dpf {

template <typename real>
struct SiluNet {
  static constexpr int kMostLayers = 8;

  struct Layer {
    Matrix forward, backward;
    Dense<real> bias, idt, act_slope_factor;  // as in Activate
    real *act_slopes;                         // room for each row's, in all but the last layer
    bool residual;
  };

  int layer_count;  // the hidden ones
  Layer layers[kMostLayers];
  const double *output_weights, *output_biases;  // as in OutputLayer
  Dense<real> output_gradient;
  Dense<real> inputs;  // afterwards, the gradient by them
  double *energies;    // [row]
};

// False for another activation, and for a net that is too large for a thread block.
template <typename real>
bool suits_silu_net(const Device &device, const dpf_net &net, int input_count);

template <typename real>
void enqueue_silu_net(const Device &device, const Chunk &chunk, const SiluNet<real> &net);

}  // namespace dpf
