// The last hidden layers of a fitting net, or all of them, there and back in one kernel.
#pragma once

#include "gemm/gemm.cuh"
#include "gemm/operands.cuh"
#include "model/model.h"
#include "runtime/chunk.cuh"

namespace dpf {

template <typename real>
struct NetOnChip {
  static constexpr int kMostLayers = 8;

  struct Layer {
    Matrix forward, backward;
    Dense<real> bias, idt, act_slope_factor;  // as in Activate
    real *act_slopes;                         // room for each row's, in all but the last layer
    bool residual;
  };

  dpf_activation_kind activation;
  int layer_count;
  Layer layers[kMostLayers];
  const double *output_weights, *output_biases;  // as in OutputLayer
  Dense<real> output_gradient;
  Dense<real> inputs;
  // Takes the gradient by the inputs. If they come from a layer, it holds that one's slopes, which
  // multiply the gradient.
  Dense<real> gradient;
  double *energies;  // [row]
};

// For the layers from `first_layer` on. They must all have tanh or all SiLU, and fit a thread
// block.
template <typename real>
bool suits_net_on_chip(const Device &device, const dpf_net &net, int first_layer, int input_count);

template <typename real>
void enqueue_net_on_chip(const Device &device, const Chunk &chunk, const NetOnChip<real> &net);

}  // namespace dpf
