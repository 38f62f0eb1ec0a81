// DPF_PER_TRIPLET: a center and two of its slots. One warp takes a row, and four of its lanes
// a triplet. The piecewise polynomials here lack T's constant column.
#pragma once

#include "local/descriptor/seen_neighbors.cuh"

namespace dpf {

// Of `count` slots, triplet p has slot p % count and the one p / count places on, in a ring.
__host__ __device__ constexpr int triplet_count(int count) { return count * (count + 1) / 2; }

template <typename real>
struct Triplet {
  typename PolyTables<real>::Point point;
  real theta, copies;

  __device__ Triplet(const PolyTables<real> &tables, const Slots<real> &slots, int count, int p) {
    const bool present = p < triplet_count(count);
    const int j = p % count, ahead = present ? j + p / count : j;
    const int k = ahead < count ? ahead : ahead - count;
    theta = 0;
    for (int c = 1; c < 4; c++)
      theta += slots.at(kNormalised + c, j) * slots.at(kNormalised + c, k);
    const int type_j = slots.int_at(kActiveType, j), type_k = slots.int_at(kActiveType, k);
    copies = !present ? 0 : j != k && type_j == type_k ? 2 : 1;
    point = tables.locate(tables.pairs[type_j * tables.active_count + type_k], theta);
  }
};

// In each of four turns, four lanes work on the triplet that one of them has found.
template <typename T>
__device__ T in_turn(T value, int turn) {
  return __shfl_sync(kAllLanes, value, turn, 4);
}

// Triplets go to lanes so that a short last batch takes few turns.
__device__ inline int triplet_of_lane() { return lane_index() % 4 * 8 + lane_index() / 4; }

template <typename real>
__global__ void __launch_bounds__(kRowsPerBlock *kWarp)
    sum_triplets(PolyTables<real> tables, SlotRows<real> in, Interleaved<real> t) {
  await_earlier_kernels();
  const int row = blockIdx.x * kRowsPerBlock + warp_index(), block = blockIdx.y;
  const int count = in.counts[row], total = triplet_count(count);
  if (count == 0) return;
  real sums[4] = {};
  for (int first = 0; first < total; first += kWarp) {
    const Triplet<real> own(tables, in.of(row), count, first + triplet_of_lane());
    for (int turn = 0; turn < 4 && first + 8 * turn < total; turn++) {
      const Quad<real> g =
          tables.evaluate(in_turn(own.point.piece, turn), in_turn(own.point.u, turn), block);
      const real factor = in_turn(own.theta * own.copies, turn);
      for (int i = 0; i < 4; i++) sums[i] = fma(factor, g[i], sums[i]);
    }
  }
  sum_halves<4>(sums, 16);
  sum_halves<2>(sums, 8);
  sums[0] += __shfl_xor_sync(kAllLanes, sums[0], 4);
  const int column = 1 + kBlock * block + 4 * (lane_index() % 4) + lane_index() / 8;
  if (4 * column < t.row_stride) t.data[row * t.row_stride + 4 * column] = sums[0];
}

template <typename real>
__global__ void __launch_bounds__(kRowsPerBlock *kWarp)
    triplets_backward(PolyTables<real> tables, SlotRows<real> in, Interleaved<real> grad_t) {
  await_earlier_kernels();
  const int row = blockIdx.x * kRowsPerBlock + warp_index(), lane = lane_index();
  const int count = in.counts[row], total = triplet_count(count);
  const Slots<real> slots = in.of(row);
  real *grad_thetas = &slots.at(kFieldCount, 0);
  for (int block = 0; block < tables.blocks; block++) {
    Quad<real> grad_entry;
    for (int i = 0; i < 4; i++) {
      const int column = 1 + kBlock * block + 4 * (lane % 4) + i;
      grad_entry[i] = count > 0 && 4 * column < grad_t.row_stride
                          ? grad_t.data[row * grad_t.row_stride + 4 * column]
                          : 0;
    }
    for (int first = 0; first < total; first += kWarp) {
      const int p = first + triplet_of_lane();
      const Triplet<real> own(tables, slots, count, p);
      real grad_theta = 0;
      for (int turn = 0; turn < 4 && first + 8 * turn < total; turn++) {
        Quad<real> slope;
        const Quad<real> g = tables.evaluate(in_turn(own.point.piece, turn),
                                             in_turn(own.point.u, turn), block, &slope);
        const real lever = in_turn(own.theta * own.point.u_slope, turn);
        real sum = 0;
        for (int i = 0; i < 4; i++) sum += grad_entry[i] * fma(lever, slope[i], g[i]);
        sum = quad_sum(sum);
        if (lane % 4 == turn) grad_theta = sum * own.copies;
      }
      if (p < total) grad_thetas[p] = block > 0 ? grad_thetas[p] + grad_theta : grad_theta;
    }
  }
  __syncwarp();
  for (int j = lane; j < count; j += kWarp) {
    real grad_normalised[3] = {};
    for (int gap = 0; 2 * gap <= count; gap++) {
      const int after = j + gap < count ? j + gap : j + gap - count;
      const int before = j >= gap ? j - gap : j - gap + count;
      const real grad_after = gap * count + j < total ? grad_thetas[gap * count + j] : 0;
      const real grad_before = gap * count + before < total ? grad_thetas[gap * count + before] : 0;
      for (int c = 0; c < 3; c++)
        grad_normalised[c] += grad_after * slots.at(kNormalised + 1 + c, after) +
                              grad_before * slots.at(kNormalised + 1 + c, before);
    }
    for (int c = 0; c < 3; c++) slots.at(kGradNormalised + 1 + c, j) = grad_normalised[c];
  }
}

}  // namespace dpf
