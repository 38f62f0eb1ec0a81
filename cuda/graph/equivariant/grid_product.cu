// A DPF_BILINEAR that has a grid, in float32 on tensor cores. A warp takes a block of one atom's
// channels as its rows, and the grid never leaves its registers.

#include "graph/equivariant/edge_functions.cuh"
#include "graph/launches.cuh"

namespace dpf::graph {
namespace {

constexpr int kThreads = 128;
using Unit = Multiplier<float>;

// Calls visit(block of coefficients, part of the grid) where their matrix is not zero.
template <int kLmax, typename Visit>
__device__ void each_coupling(Visit visit) {
#pragma unroll
  for (int k = 0; k < DPF_GRID_INPUTS(kLmax) / kBlock; k++) {
    const bool turns = k >= DPF_GRID_STILL_INPUTS(kLmax) / kBlock;
#pragma unroll
    for (int part = turns; part <= 2 * turns; part++) visit(k, part);
  }
}

// Rows g and g + 8 of a block are the channels 2 g and 2 g + 1.
template <int kLmax>
__global__ void __launch_bounds__(kThreads)
    multiply_on_grid(DPF_OP_ARGUMENT op, WeightBlocks of_x, WeightBlocks of_y,
                     WeightBlocks to_output) {
  constexpr int kBlocks = DPF_GRID_INPUTS(kLmax) / kBlock;
  const int channels = op.op.count, groups = channels / kBlock;
  const int job = thread_in_grid() / kWarp, atom = job / groups;
  if (atom >= item_count_after_waiting(op)) return;
  const size_t start =
      static_cast<size_t>(atom) * op.out[0].width + job % groups * kBlock + lane_index() / 4 * 2;
  const auto coefficient = [](int k, int i) {
    return dpf_grid_input(k * kBlock + lane_index() % 4 * 4 + i, kLmax);
  };
  const auto split = [](auto value) {
    Piece<float, 4> rows[2];
    for (int i = 0; i < 8; i++) rows[i / 4][i % 4] = value(i / 4, i % 4);
    return Unit::left(rows[0], rows[1]);
  };
  Unit::Left factors[2][kBlocks];
#pragma unroll
  for (int n = 0; n < 2 * kBlocks; n++) {
    float2 pairs[4];
    for (int i = 0; i < 4; i++)
      pairs[i] = *reinterpret_cast<const float2 *>(data_of<float>(op.in[n % 2]) + start +
                                                   max(coefficient(n / 2, i), 0) * channels);
    factors[n % 2][n / 2] = split([&](int r, int i) { return r ? pairs[i].y : pairs[i].x; });
  }
  SumBlock<float> sums[kBlocks] = {};
  const float unscale = of_x.unscale * of_y.unscale;
#pragma unroll 1
  for (int points = 0; points < of_x.outputs; points += 3) {
    SumBlock<float> x[3] = {}, y[3] = {};
    each_coupling<kLmax>([&](int k, int part) {
      Unit::add(factors[0][k], Mma<float>::right(of_x.block<float>(k, points + part)), x[part]);
      Unit::add(factors[1][k], Mma<float>::right(of_y.block<float>(k, points + part)), y[part]);
    });
    Unit::Left product[3];
#pragma unroll
    for (int part = 0; part < 3; part++)
      product[part] = split([&](int r, int i) {
        const auto term = [&](int a, int b) { return x[a].at(r, i) * y[b].at(r, i); };
        return unscale *
               (part ? term(0, part) + term(part, 0) : term(0, 0) + term(1, 1) + term(2, 2));
      });
    SumBlock<float> parts[kBlocks] = {};  // tensor cores round sums toward zero
    each_coupling<kLmax>([&](int k, int part) {
      Unit::add(product[part], Mma<float>::right(to_output.block<float>(points + part, k)),
                parts[k]);
    });
    for (int k = 0; k < kBlocks; k++) sums[k] += parts[k];
  }
  const float *residual = static_cast<const float *>(op.out[0].residual);
  const auto finish = [&](int block, float first, float second) {
    const size_t at = start + block * channels;
    const float2 pair = residual ? *reinterpret_cast<const float2 *>(residual + at) : float2{};
    *reinterpret_cast<float2 *>(static_cast<float *>(op.out[0].data) + at) = {
        pair.x + first * to_output.unscale, pair.y + second * to_output.unscale};
  };
#pragma unroll
  for (int n = 0; n < 4 * kBlocks; n++)
    if (coefficient(n / 4, n % 4) >= 0)
      finish(coefficient(n / 4, n % 4), sums[n / 4].at(0, n % 4), sums[n / 4].at(1, n % 4));
  if (lane_index() % 4 < 2) finish(1 + lane_index() % 4, 0, 0);  // degree 0 has only row 0
}

}  // namespace

void enqueue_grid_product(const Launch &on) {
  const int channels = on.op.op.count;
  with_lmax(dpf_degree_of(on.op.out[0].width / channels / 3 - 1), [&](auto lmax) {
    on.run(multiply_on_grid<lmax.value>,
           divide_up(on.items() * channels / kBlock * kWarp, kThreads), kThreads,
           on.matrix(DPF_GRID_OF_X), on.matrix(DPF_GRID_OF_Y), on.matrix(DPF_GRID_TO_OUTPUT));
  });
}

}  // namespace dpf::graph
