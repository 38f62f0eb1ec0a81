// DPF_LINEAR_LAYER.
#pragma once

#include "graph/tiles.cuh"

namespace dpf::graph {

constexpr int kLinearWarps = 4;

template <typename real>
__device__ __noinline__ real activate_rarely(const dpf_activation *activation, real x,
                                             real *slope) {
  return dpf_activate(activation, x, slope);
}

template <typename real>
__device__ void activate_piece(const dpf_bound_op &op, const Silu<real> &silu, Piece<real, 4> &z,
                               Piece<real, 4> &slopes) {
  const dpf_activation_kind kind = op.op.activation.kind;
  if (kind == DPF_LINEAR) {
    for (int i = 0; i < 4; i++) slopes[i] = 1;
  } else if (sizeof(real) == sizeof(float) && (kind == DPF_SILU || kind == DPF_SILUT)) {
    for (int i = 0; i < 4; i++) z[i] = silu(z[i], slopes[i]);
  } else if (sizeof(real) == sizeof(float) && kind == DPF_TANH) {
    for (int i = 0; i < 4; i++) {
      z[i] = tanh(z[i]);
      slopes[i] = fma(-z[i], z[i], real{1});
    }
  } else {
    for (int i = 0; i < 4; i++) {
      real slope;
      z[i] = activate_rarely(&op.op.activation, z[i], &slope);
      slopes[i] = slope;
    }
  }
}

template <typename real>
__device__ void finish_layer(const dpf_bound_op &op, const Silu<real> &silu, size_t row, int column,
                             int width, Piece<real, 4> z) {
  const auto bias = load_within(constant_of<real>(op, DPF_BIAS), column, width);
  const auto near = load_within(dpf_row_of<real>(&op.in[DPF_NEAR], row), column, width);
  const auto far = load_within(dpf_row_of<real>(&op.in[DPF_FAR], row), column, width);
  const auto shift = load_within(constant_of<real>(op, DPF_SHIFT), column, width);
  const auto scale = load_or<4>(constant_of<real>(op, DPF_SCALE), column, real{1});
  for (int i = 0; i < 4; i++) z[i] += bias[i] + near[i] + far[i];
  Piece<real, 4> slopes;
  activate_piece(op, silu, z, slopes);
  for (int i = 0; i < 4; i++) {
    z[i] = fma(scale[i], z[i], shift[i]);
    slopes[i] *= scale[i];
  }
  put_within(op.out[0], row, column, z);
  put_within(op.out[1], row, column, slopes);
}

// A warp takes kSide x kSide blocks of the output. With kSplit, as for few rows, a thread block's
// warps share those, and each takes some of the inputs.
template <typename real, int kSide, bool kSplit>
__global__ void __launch_bounds__(kLinearWarps *kWarp)
    linear_layer(DPF_OP_ARGUMENT op, WeightBlocks weights, Silu<real> silu, int width) {
  using Unit = Multiplier<real>;
  const int row_count = item_count(op), groups = divide_up(width, kSide * kBlock);
  const unsigned job = kSplit ? blockIdx.x : blockIdx.x * kLinearWarps + warp_index();
  const int first_row = job / groups * kSide * kBlock + lane_index() / 4;
  const int first_block = job % groups * kSide, own_column = 4 * (lane_index() % 4);
  if (first_row - lane_index() / 4 >= row_count) return;

  const int inputs = op.in[DPF_X].width;
  const real *x = data_of<real>(op.in[DPF_X]), *y = data_of<real>(op.in[DPF_Y]);
  size_t starts[2 * kSide];
  for (int r = 0; r < 2 * kSide; r++)
    starts[r] = static_cast<size_t>(min(first_row + 8 * r, row_count - 1)) * inputs;
  SumBlock<real> sums[kSide][kSide] = {};
#pragma unroll(kSplit ? 4 : 2)
  for (int k = kSplit ? warp_index() : 0; k < weights.inputs; k += kSplit ? kLinearWarps : 1) {
    Piece<real, 4> rows[2 * kSide];
    for (int r = 0; r < 2 * kSide; r++)
      rows[r] = load_within(x + starts[r], k * kBlock + own_column, inputs);
    for (int r = 0; y && r < 2 * kSide; r++) {
      const auto factors = load_within(y + starts[r], k * kBlock + own_column, inputs);
      for (int i = 0; i < 4; i++) rows[r][i] *= factors[i];
    }
    typename Unit::Left left[kSide];
    for (int t = 0; t < kSide; t++) left[t] = Unit::left(rows[2 * t], rows[2 * t + 1]);
    for (int c = 0; c < kSide; c++) {
      if (c > 0 && first_block + c >= weights.outputs) break;
      const auto right = weights.block<real>(k, first_block + c);
      // Tensor cores round sums toward zero, so a long row is summed outside them.
      for (int t = 0; t < kSide; t++) {
        SumBlock<real> part = {};
        Unit::add(left[t], right, part);
        for (int i = 0; i < 8; i++) sums[t][c].at(i / 4, i % 4) += part.at(i / 4, i % 4);
      }
    }
  }
  if constexpr (kSplit) {
    __shared__ real shares[kLinearWarps][8][kWarp];
    for (int i = 0; i < 8; i++) shares[warp_index()][i][lane_index()] = sums[0][0].at(i / 4, i % 4);
    __syncthreads();
    const int half = warp_index(), row = first_row + 8 * half;
    if (half >= 2 || row >= row_count) return;
    Piece<real, 4> z = {};
    for (int i = 0; i < 4; i++)
      for (int w = 0; w < kLinearWarps; w++)
        z[i] += shares[w][4 * half + i][lane_index()] * weights.unscale;
    finish_layer(op, silu, row, first_block * kBlock + own_column, width, z);
  } else {
#pragma unroll
    for (int piece = 0; piece < 2 * kSide * kSide; piece++) {
      const int r = piece / kSide, c = piece % kSide;
      const int row = first_row + 8 * r, column = (first_block + c) * kBlock + own_column;
      Piece<real, 4> z;
      for (int i = 0; i < 4; i++) z[i] = sums[r / 2][c].at(r % 2, i) * weights.unscale;
      if (row < row_count && column < width) finish_layer(op, silu, row, column, width, z);
    }
  }
}

}  // namespace dpf::graph
