// DPF_SYMMETRIZE and its way back. A thread block takes a center, and eight lanes share an edge.
#pragma once

#include "graph/op_rows.cuh"

namespace dpf::graph {

constexpr int kSymmetrizeWarps = 6, kSymmetrizeThreads = kSymmetrizeWarps * kWarp;
constexpr int kEdgeLanes = 8;

// Where a slot's columns begin in the outputs, which hold X's and then Y's.
__device__ inline int columns_before(const dpf_bound_op &op, int slot) {
  return slot == DPF_Y ? op.in[DPF_X].width : 0;
}

template <typename real>
__device__ Piece<real, 4> vector_of(const dpf_bound_op &op, size_t edge) {
  const int components = op.in[DPF_VECTOR].width;
  return load_within(data_of<real>(op.in[DPF_VECTOR]) + edge * components, 0, components);
}

// Each warp takes some columns, of all edges.
template <typename real, int kSize>
__global__ void __launch_bounds__(kSymmetrizeThreads) symmetrize(DPF_OP_ARGUMENT op) {
  const size_t center = blockIdx.x;
  if (static_cast<int>(center) >= item_count(op)) return;
  const dpf_span edges = edges_of(op, center);
  const int components = op.in[DPF_VECTOR].width, axis = op.op.count;
  real *const all_moments = static_cast<real *>(op.out[1].data) + center * op.out[1].width;
  constexpr int kColumns = kEdgeLanes * kSize;
  const int own_groups = divide_up(op.in[DPF_X].width, kColumns);
  for (int group = warp_index(); group < own_groups + divide_up(op.in[DPF_Y].width, kColumns);
       group += kSymmetrizeWarps) {
    const int slot = group < own_groups ? DPF_X : DPF_Y, width = op.in[slot].width;
    const int column =
        (slot == DPF_X ? group : group - own_groups) * kColumns + lane_index() % kEdgeLanes * kSize;
    real sums[4][kSize] = {};
#pragma unroll 4
    for (int j = lane_index() / kEdgeLanes; column < width && j < edges.count;
         j += kWarp / kEdgeLanes) {
      const auto vector = vector_of<real>(op, edges.first + j);
      const auto x = load<kSize>(dpf_row_of<real>(&op.in[slot], edges.first + j) + column);
      for (int c = 0; c < 4; c++)
        for (int i = 0; i < kSize; i++) sums[c][i] += vector[c] * x[i];
    }
    for (int c = 0; c < 4; c++) {
      Piece<real, kSize> moment;
      for (int i = 0; i < kSize; i++)
        moment[i] = static_cast<real>(op.op.factor) * sum_across(sums[c][i], kEdgeLanes, kWarp);
      if (c == lane_index() / kEdgeLanes && c < components && column < width)
        store(all_moments + components * columns_before(op, slot) + c * width + column, moment);
    }
  }
  __syncthreads();
  for (int slot = DPF_X; slot <= DPF_Y; slot++) {
    const int width = op.in[slot].width;
    const real *moments = all_moments + components * columns_before(op, slot);
    for (int entry = threadIdx.x * kSize; entry < axis * width;
         entry += kSymmetrizeThreads * kSize) {
      Piece<real, kSize> sum = {};
      for (int c = 0; c < components; c++) {
        const auto moment = load<kSize>(moments + c * width + entry % width);
        for (int i = 0; i < kSize; i++) sum[i] += moments[c * width + entry / width] * moment[i];
      }
      put(op.out[0], center * op.out[0].width + axis * columns_before(op, slot) + entry, sum);
    }
  }
}

// Leaves the gradient by the sums over edges in shared memory, laid out as M is.
template <typename real>
__device__ void find_moment_gradients(const dpf_bound_op &op, size_t center, real *gradients) {
  const int components = op.in[DPF_VECTOR].width, axis = op.op.count;
  const real factor = static_cast<real>(op.op.factor);
  for (int pass = 0; pass < 2; pass++) {
    for (int slot = DPF_X; slot <= DPF_Y; slot++) {
      const int width = op.in[slot].width, before = columns_before(op, slot);
      const real *moments = dpf_row_of<real>(&op.in[DPF_SAVED], center) + components * before;
      const real *grad_entry = dpf_row_of<real>(&op.in[DPF_GRADIENT], center) + axis * before;
      real *grad_moment = gradients + components * before;
      for (int i = threadIdx.x; pass == 0 && i < components * width; i += kSymmetrizeThreads) {
        real sum = 0;
        for (int a = 0; a < axis; a++)
          sum += moments[i - i % width + a] * grad_entry[a * width + i % width];
        grad_moment[i] = factor * sum;
      }
      for (int i = warp_index(); pass == 1 && width && i < components * axis;
           i += kSymmetrizeWarps) {
        const int c = i / axis, a = i % axis;
        real sum = 0;
        for (int m = lane_index(); m < width; m += kWarp)
          sum += grad_entry[a * width + m] * moments[c * width + m];
        sum = warp_sum(sum);
        if (lane_index() == 0) grad_moment[c * width + a] += factor * sum;
      }
    }
    __syncthreads();
  }
}

template <typename real, int kSize>
__global__ void __launch_bounds__(kSymmetrizeThreads) symmetrize_backward(DPF_OP_ARGUMENT op) {
  const size_t center = blockIdx.x;
  if (static_cast<int>(center) >= item_count(op)) return;
  const dpf_span edges = edges_of(op, center);
  const int components = op.in[DPF_VECTOR].width;
  real *const gradients = dynamic_shared<real>();
  find_moment_gradients(op, center, gradients);
  for (int first = warp_index() * (kWarp / kEdgeLanes); first < edges.count;
       first += kSymmetrizeThreads / kEdgeLanes) {
    const int j = first + lane_index() / kEdgeLanes;
    const bool live = j < edges.count;
    const size_t edge = edges.first + min(j, edges.count - 1);
    const auto vector = vector_of<real>(op, edge);
    real grad_vector[4] = {};
    for (int slot = DPF_X; live && slot <= DPF_Y; slot++) {
      const int width = op.in[slot].width;
      const real *row = dpf_row_of<real>(&op.in[slot], edge);
      const real *grad_moment = gradients + components * columns_before(op, slot);
#pragma unroll 2
      for (int column = lane_index() % kEdgeLanes * kSize; column < width;
           column += kEdgeLanes * kSize) {
        const auto x = load<kSize>(row + column);
        Piece<real, kSize> grad_x = {};
        for (int c = 0; c < 4; c++) {
          const auto gradient =
              load_or<kSize>(c < components ? grad_moment : nullptr, c * width + column, real{0});
          for (int i = 0; i < kSize; i++) {
            grad_x[i] += vector[c] * gradient[i];
            grad_vector[c] += x[i] * gradient[i];
          }
        }
        put(op.out[slot], edge * width + column, grad_x);
      }
    }
    for (int c = 0; c < 4; c++) {
      const real total = sum_across(grad_vector[c], 1, kEdgeLanes);
      if (live && c < components && c == lane_index() % kEdgeLanes)
        dpf_store(&op.out[DPF_VECTOR], edge, c, total);
    }
  }
}

}  // namespace dpf::graph
