// A model's fitting nets on the device.
#pragma once

#include "formulas/activation.h"
#include "frame/tally.cuh"
#include "gemm/weights.cuh"
#include "runtime/sums.cuh"

namespace dpf {

// The first layer's bias for each row, with the terms of fparam and aparam. One warp takes a row.
// `weights` is [active type][1 + parameters][out.row_stride], with the plain bias first.
template <typename real>
__global__ void add_parameters(const Row *rows, const double *weights, const double *fparam,
                               int fparam_count, const double *aparam, int aparam_count,
                               Dense<real> out) {
  await_earlier_kernels();
  const int row = blockIdx.x * kRowsPerBlock + warp_index(), width = out.row_stride;
  const auto [atom, active_type] = rows[row];
  if (active_type < 0) return;
  for (int n = lane_index(); n < width; n += kWarp) {
    const double *weight = weights + active_type * (1 + fparam_count + aparam_count) * width + n;
    double sum = *weight;
    for (int p = 0; p < fparam_count; p++) sum += fparam[p] * *(weight += width);
    for (int p = 0; atom >= 0 && p < aparam_count; p++)
      sum += aparam[static_cast<size_t>(atom) * aparam_count + p] * *(weight += width);
    out.data[row * width + n] =
        static_cast<real>(isfinite(sum) ? sum : NAN);  // tanh hides infinity
  }
}

// From the gradient by the first layer's sums, and the same weights. `shares` may be NULL.
template <typename real>
__global__ void find_fparam_gradients(const Step *step, const Row *rows, const double *weights,
                                      int parameter_count, Dense<real> gradient, const real *shares,
                                      Sums sums) {
  await_earlier_kernels();
  const int row = blockIdx.x * kRowsPerBlock + warp_index(), width = gradient.row_stride;
  const int fparam_count = step->by_owned[kFparamGradients].width;
  const auto [atom, active_type] = rows[row];
  for (int p = 0; atom >= 0 && p < fparam_count; p++) {
    const double *own = weights + (active_type * (1 + parameter_count) + 1 + p) * width;
    double sum = 0;
    for (int n = lane_index(); n < width; n += kWarp)
      sum += own[n] * gradient.data[row * width + n];
    sum = warp_sum(sum) * (shares ? shares[row] : 1);
    if (lane_index() == 0)
      sums.fparam_gradients[static_cast<size_t>(atom) * fparam_count + p] = sum;
  }
}

// Finishes a layer whose activation is not tanh. A warp takes a block of a tile.
template <typename real>
__global__ void activate(const Row *rows, dpf_activation activation, Activate<real> layer) {
  await_earlier_kernels();
  const int tile = blockIdx.x, block = blockIdx.y * kRowsPerBlock + warp_index();
  const int active_type = rows[kBlock * tile].active_type;
  if (active_type < 0 || kBlock * block >= layer.act_slope.row_stride) return;
  layer.bias = layer.act_slope;
  const auto fetched = layer.fetch(active_type, tile, block);
  layer.finish_with(tile, block, fetched.bias, fetched,
                    [&](real x, real &slope) { return dpf_activate(&activation, x, &slope); });
}

// One warp takes a row.
template <typename real>
__global__ void store_energies(const Row *rows, OutputLayer<real> output, double *energies) {
  await_earlier_kernels();
  const int row = blockIdx.x * kRowsPerBlock + warp_index();
  if (rows[row].atom < 0) return;
  const double energy = output.energy(row, rows[row].active_type);
  if (lane_index() == 0) energies[row] = energy;
}

template <typename real>
struct Fitting {
  // The first layer's weights from one part of the descriptor.
  struct Inlet {
    DescriptorBlocks blocks;
    Weights<real> weights;
  };
  struct Layer {
    int padded_width;
    bool residual;
    dpf_activation activation;
    Weights<real> weights;  // in the first, only for DPA4C
    // The last layer's act_slope_factor also holds the output weights, which starts the way back.
    VectorsByType<real> bias, idt, act_slope_factor;
  };

  Fitting(const dpf_model &model, const dpf_active_types &active_types, const dpf_tables &tables,
          cudaStream_t stream)
      : inlets(model.part_count),
        layers(model.fittings[0].layer_count - 1),
        model_(model),
        active_types_(active_types),
        tables_(tables),
        stream_(stream) {
    const int last = static_cast<int>(layers.size()) - 1, active_count = active_types.active_count;
    for (int p = 0; p < model.part_count; p++) pack_inlet(p);
    for (int l = 0; l <= last; l++) pack_layer(l, l == last && !model.tensor.form);
    const int width = layer(0, last).outputs, padded_width = layers[last].padded_width;
    const auto weight = [&](int active_type, int n) {
      return layer(active_type, last + 1).weights[n];
    };
    const auto bias = [&](int active_type, int) { return layer(active_type, last + 1).bias[0]; };
    output_weights.pack(active_count, width, padded_width, weight, stream);
    output_gradient.pack(active_count, width, padded_width, weight, stream);
    output_biases.pack(active_count, 1, 1, bias, stream);
    if (model.fparam_count + model.aparam_count > 0) pack_parameter_weights();
  }

  int active_count() const { return active_types_.active_count; }

  // These two are 0 past the edges.
  double inlet_weight(int active_type, int part, int m, int a, int n) const {
    const dpf_part_tables &tables = tables_.parts[part];
    const dpf_layer &first = layer(active_type, 0);
    if (n >= first.outputs || m >= tables.width || a >= tables.axis) return 0;
    return dpf_folded_weight(&first, &tables, m, a, n);
  }
  double weight(int active_type, int l, int input, int n) const {
    const dpf_layer &own = layer(active_type, l);
    return n < own.outputs && input < input_count(l) ? own.weights[input * own.outputs + n] : 0;
  }

  std::vector<Inlet> inlets;
  std::vector<Layer> layers;  // the hidden ones
  VectorsByType<double> output_weights, output_biases;
  VectorsByType<real> output_gradient;
  VectorsByType<double> parameter_weights;  // as add_parameters reads them, if there are any

 private:
  const dpf_layer &layer(int active_type, int l) const {
    return model_.fittings[active_types_.model_type_of[active_type]].layers[l];
  }

  int input_count(int l) const { return l == 0 ? model_.dpa4c_entry_count : layer(0, l).inputs; }

  void pack_inlet(int part) {
    const dpf_part_tables &tables = tables_.parts[part];
    Inlet &inlet = inlets[part];
    inlet.blocks = {divide_up(tables.width, 4), divide_up(tables.axis, 4)};
    std::vector<int2> entries;  // m and a, for each slot of the descriptor's blocks
    for (int quad = 0; quad < inlet.blocks.axis_quads; quad++)
      for (int m = 4 * quad; m < 4 * inlet.blocks.width_quads; m++)
        for (int a = 4 * quad; a < 4 * quad + 4; a++) entries.push_back({m, a});
    const int width = layer(0, 0).outputs;
    const auto weight = [&](int active_type, int input, int n, bool) {
      return inlet_weight(active_type, part, entries[input].x, entries[input].y, n);
    };
    const int2 size = {inlet.blocks.count(), divide_up(width, kBlock)};
    inlet.weights.pack(std::vector<int2>(active_types_.active_count, size), weight, stream_);
  }

  void pack_layer(int l, bool last) {
    const int active_count = active_types_.active_count;
    const int width = layer(0, l).outputs, padded_width = round_up(width, kBlock);
    Layer &packed = layers[l];
    packed.padded_width = padded_width;
    packed.residual = layer(0, l).residual;
    packed.activation = layer(0, l).activation;

    const auto entry = [&](int active_type, int input, int n, bool) {
      return weight(active_type, l, input, n);
    };
    const int2 size = {divide_up(input_count(l), kBlock), padded_width / kBlock};
    if (l > 0 || model_.dpa4c)
      packed.weights.pack(std::vector<int2>(active_count, size), entry, stream_);

    const auto bias = [&](int active_type, int n) { return layer(active_type, l).bias[n]; };
    const auto idt = [&](int active_type, int n) {
      return layer(active_type, l).idt ? layer(active_type, l).idt[n] : 1;
    };
    const auto act_slope_factor = [&](int active_type, int n) {
      return idt(active_type, n) * (last ? layer(active_type, l + 1).weights[n] : 1);
    };
    packed.bias.pack(active_count, width, padded_width, bias, stream_);
    packed.idt.pack(active_count, width, padded_width, idt, stream_);
    packed.act_slope_factor.pack(active_count, width, padded_width, act_slope_factor, stream_);
  }

  void pack_parameter_weights() {
    const int count = model_.fparam_count + model_.aparam_count, stride = layers[0].padded_width;
    const auto weight = [&](int active_type, int i) -> double {
      const dpf_layer &first = layer(active_type, 0);
      const int p = i / stride - 1, n = i % stride;
      if (n >= first.outputs) return 0;
      return p < 0 ? first.bias[n] : first.weights[(first.inputs - count + p) * first.outputs + n];
    };
    const int size = (1 + count) * stride;
    parameter_weights.pack(active_types_.active_count, size, size, weight, stream_);
  }

  const dpf_model &model_;
  const dpf_active_types &active_types_;
  const dpf_tables &tables_;
  const cudaStream_t stream_;
};

}  // namespace dpf
