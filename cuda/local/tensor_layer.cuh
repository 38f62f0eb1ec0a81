// A tensor model's last layer, in place of the energy's. Such a model runs only in double.
#pragma once

#include "gemm/gemm_launch.cuh"
#include "local/descriptor/embedding_method.cuh"
#include "model/net.h"

namespace dpf {

template <typename real>
struct TensorArrays {
  Row *rows;  // the chunk's, with unselected types as padding
  Dense<real> outputs, energies;
  double *q, *grad_q;  // [row][M][3]
};

// Where Q lies in the parts' T, or its gradient in theirs.
template <typename real>
struct Directions {
  int part_count, rows, widths[DPF_MAX_PARTS];
  Interleaved<real> parts[DPF_MAX_PARTS];

  // A warp calls visit(entry of T, its place in a chunk's Q) for one row.
  template <typename Visit>
  __device__ void each(int row, Visit visit) const {
    size_t first = static_cast<size_t>(row) * 3 * rows;
    for (int p = 0; p < part_count; first += 3 * widths[p++])
      for (int n = lane_index(); n < 3 * widths[p]; n += kWarp)
        visit(parts[p].data[row * parts[p].row_stride + n / 3 * 4 + 1 + n % 3], first + n);
  }
};

template <typename real>
__global__ void select_rows(const Row *rows, const real *selected, Row *out) {
  await_earlier_kernels();
  const int row = blockIdx.x * blockDim.x + threadIdx.x, active_type = rows[row].active_type;
  out[row] = active_type >= 0 && selected[active_type] != 0 ? rows[row] : Row{-1, -1};
}

// One warp takes a row. `biases` and `shifts` are by active type.
template <typename real>
__global__ void form_tensors(const Step *step, dpf_tensor_form form, Directions<real> t,
                             TensorArrays<real> arrays, const double *biases, const double *shifts,
                             const double *weights, Sums sums) {
  await_earlier_kernels();
  const int row = blockIdx.x * kRowsPerBlock + warp_index(), width = arrays.outputs.row_stride;
  const auto [center, active_type] = arrays.rows[row];
  if (center < 0) return;
  double *outputs = reinterpret_cast<double *>(arrays.outputs.data + row * width);
  for (int n = lane_index(); n < width; n += kWarp) outputs[n] += biases[active_type * width + n];
  t.each(row, [&](real entry, size_t place) { arrays.q[place] = entry; });
  __syncwarp();
  const size_t size = dpf_tensor_size(form), first = static_cast<size_t>(row) * 3 * t.rows;
  const dpf_tensor_terms terms = {form,
                                  t.rows,
                                  arrays.q + first,
                                  outputs,
                                  1,
                                  weights ? weights + center * size : nullptr,
                                  arrays.grad_q + first};
  double tensor[DPF_MOST_TENSOR_SIZE] = {}, total = 0;
  dpf_add_tensor_rows(&terms, lane_index(), kWarp, tensor);
  for (size_t i = 0; i < size; i++)
    total += tensor[i] = warp_sum(tensor[i]) + shifts[active_type * size + i];
  if (lane_index() < kBlock)
    arrays.energies.data[row * kBlock + lane_index()] =
        lane_index() ? 0 : dpf_tensor_energy(&terms, tensor);
  if (lane_index() > 0) return;
  if (!isfinite(total)) give_up_on(center, *step, nullptr);
  for (size_t i = 0; step->by_owned[kTensors].width && i < size; i++)
    sums.atom_tensors[center * size + i] = tensor[i];
}

template <typename real>
__global__ void add_gradient_by_q(const Row *rows, const double *grad_q, Directions<real> grad_t) {
  await_earlier_kernels();
  const int row = blockIdx.x * kRowsPerBlock + warp_index();
  if (rows[row].atom >= 0)
    grad_t.each(row, [&](real &entry, size_t place) { entry += grad_q[place]; });
}

template <typename real>
class TensorLayer {
 public:
  TensorLayer(const Device &device, const dpf_model &model, const dpf_active_types &active_types)
      : device_(device), model_(model) {
    const int count = active_types.active_count, size = dpf_tensor_size(model.tensor.form);
    const int *types = active_types.model_type_of;
    const auto last = [&](int active_type) {
      return dpf_last_layer(&model.fittings[types[active_type]]);
    };
    const int inputs = last(0)->inputs, outputs = last(0)->outputs;
    const cudaStream_t stream = device.stream();
    padded_width = round_up(outputs, kBlock);
    for (int p = 0; p < model.part_count; p++) rows += model.parts[p].width;
    weights_.pack(
        std::vector<int2>(count, {divide_up(inputs, kBlock), padded_width / kBlock}),
        [&](int active_type, int input, int n, bool) {
          return input < inputs && n < outputs ? last(active_type)->weights[input * outputs + n]
                                               : 0;
        },
        stream);
    biases_.pack(
        count, outputs, padded_width, [&](int k, int n) { return last(k)->bias[n]; }, stream);
    shifts_.pack(
        count, size, size, [&](int k, int i) { return model.tensor.shifts[types[k] * size + i]; },
        stream);
    selected_.pack(
        count, 1, 1, [&](int k, int) { return model.tensor.selected[types[k]]; }, stream);
    units_.pack(
        count, 1, kBlock, [](int, int) { return 1; }, stream);
    zeros_.pack(
        count, 1, 1, [](int, int) { return 0; }, stream);
  }

  Chunk select(Chunk chunk, const TensorArrays<real> &arrays) const {
    launch(select_rows<real>, chunk.row_count / chunk.tile_rows, chunk.tile_rows, chunk.stream,
           chunk.rows, selected_.get(), arrays.rows);
    chunk.rows = arrays.rows;
    return chunk;
  }

  void forward(const Chunk &chunk, const TensorArrays<real> &arrays,
               const std::vector<PartArrays<real>> &parts, const Dense<real> &hidden) const {
    multiply<real>(device_, chunk, "tensors", Stored<real, Dense>{hidden, kScale},
                   weights_.forward.matrix, PassBackward<real>{{}, arrays.outputs, {}});
    launch_by_rows(chunk, "tensors", 1, form_tensors<real>, chunk.step, model_.tensor.form,
                   directions(parts, &PartArrays<real>::t), arrays, biases_.get(), shifts_.get(),
                   chunk.tensor_weights, chunk.sums);
  }

  // Leaves the gradient by the last hidden layer's outputs in their place.
  void backward(const Chunk &chunk, const TensorArrays<real> &arrays, const Dense<real> &hidden,
                const Dense<real> &act_slopes) const {
    multiply<real>(device_, chunk, "tensors", Stored<real, Dense>{arrays.outputs, kScale},
                   weights_.backward.matrix, PassBackward<real>{{}, hidden, act_slopes});
  }

  // Once every part's grad_t has the descriptor's share.
  void add_to_grad_t(const Chunk &chunk, const TensorArrays<real> &arrays,
                     const std::vector<PartArrays<real>> &parts) const {
    launch_by_rows(chunk, "tensors", 1, add_gradient_by_q<real>, chunk.rows, arrays.grad_q,
                   directions(parts, &PartArrays<real>::grad_t));
  }

  OutputLayer<real> output_layer(const TensorArrays<real> &arrays) const {
    return {arrays.energies, units_.get(), zeros_.get()};
  }

  int rows = 0, padded_width;  // M, and that of the outputs

 private:
  Directions<real> directions(const std::vector<PartArrays<real>> &parts,
                              Interleaved<real> PartArrays<real>::*array) const {
    Directions<real> all = {model_.part_count, rows, {}, {}};
    for (int p = 0; p < model_.part_count; p++) {
      all.widths[p] = model_.parts[p].width;
      all.parts[p] = parts[p].*array;
    }
    return all;
  }

  const Device &device_;
  const dpf_model &model_;
  Weights<real> weights_;
  VectorsByType<double> biases_, shifts_, units_, zeros_;
  VectorsByType<real> selected_;
};

}  // namespace dpf
