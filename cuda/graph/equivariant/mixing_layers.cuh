// DPF_CONVOLUTION's layers on a tile of edges, both ways. A warp makes its group's channels of
// every row, so the gates and residuals stay within a thread. It reads its weights first to last.
#pragma once

#include "graph/equivariant/edge_tile.cuh"
#include "graph/tiles.cuh"

namespace dpf::graph {

// For each gated layer and edge, the way back needs a row for each of the features' and each gate.
__host__ __device__ constexpr int saved_rows(int lmax) { return 4 * lmax + 1; }

template <int kLmax, bool kBackward, bool kSumsOutside>
class MixingLayers {
 public:
  using Tile = EdgeTile<kLmax>;

  // `saved` has room for every warp of the grid, if there is a way back.
  __device__ MixingLayers(const Tile &tile, int count, const WeightBlocks &weights, float *saved)
      : tile_(tile),
        count_(count),
        unscale_(weights.unscale),
        next_(weights.block<float>(weights.inputs / tile.groups() * tile.group(), 0)) {
    const size_t warp = thread_in_grid() / kWarp;
    saved_ = reinterpret_cast<float4 *>(saved) + warp * (count - 1) * kSavedOfLayer + lane_index();
  }

  __device__ void forward() {
    fetch(0, kLmax);
    __syncthreads();
#pragma unroll 1
    for (int layer = 0; layer < count_; layer++) {
      const bool gated = layer + 1 < count_;
      const auto update = [&](int e, int row, const Four &sums, const Four &gate) {
        if (kBackward && gated) save(row, e, sums);
        tile_.put(e, row, sums * gate + tile_.get(e, row));
      };
      Sums even[kLmax + 1] = {};
      multiply<kLmax + 1, kLmax + 1>(0, even);
      if (gated) each_edge([&](int e) { tile_.put(e, kSpareRow, unscale_ * take(even[0], e)); });
      __syncthreads();
      Sums logits[kLmax] = {};
      if (gated) multiply<1, kLmax>(kSpareRow, logits);
      Four gates[kLmax][kOwnEdges];  // times unscale_
      each_edge([&](int e) {
        Four scalars = unscale_ / kFeatureScale * take(even[0], e), slopes;
        if (gated) scalars = silu(scalars, slopes);
        if (kBackward && gated) save(0, e, slopes);
        tile_.put(e, 0, kFeatureScale * scalars + tile_.get(e, 0));
        each_degree([&](int l) {
          Four gate = unscale_ / kFeatureScale * take(logits[l - 1], e);
          for (int i = 0; i < 4; i++) gate[i] = gated ? sigmoid(gate[i]) : 1;
          if (kBackward && gated) save(Tile::row_of(3, l), e, gate);
          update(e, l, take(even[l], e), gates[l - 1][e] = unscale_ * gate);
        });
      });
      Sums odd[2 * kLmax] = {};
      multiply<kLmax, kLmax, true>(kLmax + 1, odd);
      __syncthreads();
      each_edge([&](int e) {
#pragma unroll
        for (int n = 0; n < 2 * kLmax; n++)
          update(e, kLmax + 1 + n, take(odd[n], e), gates[n % kLmax][e]);
      });
      if (gated) saved_ += kSavedOfLayer;
    }
  }

  // The gradient stays in registers, as sums that are yet to be unscaled. The tile holds what goes
  // through the weights.
  __device__ void backward() {
    fetch(0, kLmax);
    Sums gradient[Tile::kRows];
    each_edge([&](int e) {
#pragma unroll
      for (int row = 0; row < Tile::kRows; row++) {
        const Four given = 1 / unscale_ * tile_.get(e, row);
        for (int i = 0; i < 4; i++) gradient[row].at(e, i) = given[i];
      }
    });
#pragma unroll 1
    for (int layer = count_ - 1; layer >= 0; layer--) {
      const bool gated = layer + 1 < count_;
      if (gated) {
        saved_ -= kSavedOfLayer;
        reverse_gates(gradient);
      } else {
        __syncthreads();
      }
      multiply<kLmax, kLmax, true>(kLmax + 1, gradient + kLmax + 1);
      if (gated) {
        gate_degrees(gradient);
        discard_saved();
      }
      multiply<kLmax + 1, kLmax + 1>(0, gradient);
      __syncthreads();
    }
    each_edge([&](int e) {
#pragma unroll
      for (int row = 0; row < Tile::kRows; row++)
        tile_.put(e, row, unscale_ * take(gradient[row], e));
    });
  }

 private:
  using Unit = Mma<float>;
  using Sums = SumBlock<float>;
  static constexpr int kSpareRow = Tile::kRows;
  static constexpr int kSavedOfLayer = saved_rows(kLmax) * kOwnEdges * kWarp;

  template <typename Visit>
  __device__ static void each_edge(Visit visit) {
#pragma unroll
    for (int e = 0; e < kOwnEdges; e++) visit(e);
  }
  template <typename Visit>
  __device__ static void each_degree(Visit visit) {
#pragma unroll
    for (int l = 1; l <= kLmax; l++) visit(l);
  }

  __device__ static Four take(Sums &sums, int e) {
    Four values;
    for (int i = 0; i < 4; i++) values[i] = sums.at(e, i);
    return values;
  }

  // These pass L1 by, which the weights need.
  __device__ void save(int row, int e, const Four &values) const {
    asm volatile("st.global.cg.v4.f32 [%0], {%1,%2,%3,%4};"  // Clang has no __stcg
                 :
                 : "l"(saved_ + (row * kOwnEdges + e) * kWarp), "f"(values[0]), "f"(values[1]),
                   "f"(values[2]), "f"(values[3])
                 : "memory");
  }
  __device__ Four saved(int row, int e) const {
    const float4 values = __ldcg(saved_ + (row * kOwnEdges + e) * kWarp);
    return {{values.x, values.y, values.z, values.w}};
  }

  // Otherwise L2 would keep them, and then write them to memory.
  __device__ void discard_saved() const {
#if __CUDA_ARCH__ >= 800
    constexpr int kLine = 128 / sizeof *saved_;
    for (int at = kLine * lane_index(); at < kSavedOfLayer; at += kLine * kWarp)
      asm volatile("discard.global.L2 [%0], 128;" ::"l"(saved_ - lane_index() + at) : "memory");
#endif
  }

  // Fills the tile for the scalars and |m| = 1. The other rows of m = 0 serve the gates meanwhile.
  __device__ void reverse_gates(Sums (&gradient)[Tile::kRows]) {
    each_edge([&](int e) {
      each_degree([&](int l) {
        const Four gate = saved(Tile::row_of(3, l), e), factor = unscale_ * gate;
        Four by_gate = {};
#pragma unroll
        for (int k = 0; k < 3; k++) {
          const Four gated = factor * take(gradient[Tile::row_of(k, l)], e);
          by_gate = gated * saved(Tile::row_of(k, l), e) + by_gate;
          if (k) tile_.put(e, Tile::row_of(k, l), gated);
        }
        for (int i = 0; i < 4; i++) by_gate[i] *= (unscale_ - factor[i]) / kFeatureScale;
        tile_.put(e, l, by_gate);
      });
    });
    Sums scalars[1];
    each_edge([&](int e) {
      const Four through_silu = saved(0, e) * take(gradient[0], e);
      for (int i = 0; i < 4; i++) scalars[0].at(e, i) = through_silu[i];
    });
    __syncthreads();
    multiply<kLmax, 1>(1, scalars);
    each_edge([&](int e) { tile_.put(e, 0, unscale_ * take(scalars[0], e)); });
  }

  __device__ void gate_degrees(Sums (&gradient)[Tile::kRows]) const {
    Four gates[kLmax][kOwnEdges];
    each_edge([&](int e) {
      each_degree([&](int l) { gates[l - 1][e] = saved(Tile::row_of(3, l), e); });
    });
    __syncthreads();
    each_edge([&](int e) {
      each_degree(
          [&](int l) { tile_.put(e, l, unscale_ * gates[l - 1][e] * take(gradient[l], e)); });
    });
    __syncthreads();
  }

  __device__ Unit::Left split(int row, int group) const {
    Fragment<float> values;
    for (int r = 0; r < 2; r++) {
      const Four four = tile_.get(r, row, group);
      values.row[r] = {{four[0], four[1], four[2], four[3]}};
    }
    return Unit::left(values);
  }

  __device__ static Unit::Left negated(Unit::Left left) {
    constexpr unsigned kSigns = 0x80008000;
    for (int r = 0; r < 4; r++) {
      left.high[r] ^= kSigns;
      left.low[r] ^= kSigns;
    }
    return left;
  }

  __device__ static void add(const Unit::Left &left, const Unit::Right &right, Sums &sums) {
    if (!kSumsOutside) return Unit::add_short(left, right, sums.halves);
    Sums part = {};
    Unit::add_short(left, right, part.halves);
    sums += part;
  }

  __device__ void fetch(int first, int end) {
#pragma unroll
    for (int n = first; n < end; n++) ahead_[n] = Unit::right(next_ + n * Unit::kVectors);
  }

  // The blocks after those. It pays only where saving and reading back make L2 slow.
  __device__ void prefetch(int count) const {
    constexpr int kLine = 128 / sizeof *next_;
    if (lane_index() < count * Unit::kVectors / kLine)
      asm volatile(
          "prefetch.global.L1 [%0];" ::"l"(next_ + count * Unit::kVectors + kLine * lane_index()));
  }

  // Adds kInputs rows times the next weights. If those are complex, the imaginary parts follow the
  // real ones, in the tile and in the sums. Each block is replaced as soon as it has been used, so
  // the next kLmax are always on their way.
  template <int kInputs, int kOutputs, bool kComplex = false>
  __device__ void multiply(int first_row, Sums *sums) {
    constexpr int kParts = kComplex ? 2 : 1, kAtOnce = kOutputs == 1 ? kInputs : 1;
    constexpr int kAhead = kAtOnce * kOutputs;
    fetch(kLmax, kAhead);
#pragma unroll 1
    for (int step = 0; step < kInputs * tile_.groups(); step += kAtOnce) {
      Unit::Left left[kAtOnce * kParts];
      for (int n = 0; n < kAtOnce * kParts; n++)
        left[n] =
            split(first_row + n % kParts * kInputs + step % kInputs + n / kParts, step / kInputs);
#pragma unroll
      for (int part = 0; part < kParts; part++) {
        next_ += kAhead * Unit::kVectors;
        if (kBackward) prefetch(kAhead);
#pragma unroll
        for (int n = 0; n < kAhead; n++) {
#pragma unroll
          for (int p = 0; p < kParts; p++) {
            const Unit::Left &given = left[n / kOutputs * kParts + p];
            add(p && part ? negated(given) : given, ahead_[n],
                sums[(p ^ part) * kOutputs + n % kOutputs]);
          }
          fetch(n, n + 1);
        }
      }
    }
  }

  const Tile &tile_;
  const int count_;
  const float unscale_;
  const uint4 *next_;
  Unit::Right ahead_[kLmax + 1];
  float4 *saved_;
};

}  // namespace dpf::graph
