// A thread block's products of one center's Tiles.
#pragma once

#include "gemm/tile_operands.cuh"

namespace dpf {

// ---- The sides of a product. `load` starts to read a block at the present inner index. ----

template <typename Operand, bool kTransposed = false>
struct LeftSide {
  __device__ static int row(int h) {
    return kTransposed && Operand::kReadsPairs ? 2 * (lane_index() / 4) + h
                                               : lane_index() / 4 + 8 * h;
  }
  Operand operand;

  template <typename Lefts, typename TileOf>
  __device__ void load(Lefts &lefts, TileOf tile_of) const {
    operand.template load_lefts<kTransposed>(lefts, tile_of);
  }
  __device__ void advance() {
    operand.plain.data += kBlock * kBlock * (kTransposed ? operand.plain.blocks : 1);
  }
};

template <typename real>
struct ByWeights {
  static constexpr bool kSwapsColumns = false;
  Matrix matrix;

  __device__ float unscale() const { return matrix.unscale; }
  __device__ auto load(int column) const {
    __builtin_assume(__isGlobal(matrix.blocks));
    return Mma<real>::right(matrix.blocks + column * Mma<real>::kVectors);
  }
  __device__ void advance() { matrix.blocks += matrix.capacity.y * Mma<real>::kVectors; }
};

// Sums over slots or, transposed, gives a column for each.
template <typename real, bool kTransposed = false>
struct ByOperand {
  static constexpr bool kSwapsColumns = !kTransposed && WideOperand<real>::kReadsPairs;
  WideOperand<real> operand;

  __device__ float unscale() const { return 1 / operand.scale; }
  __device__ auto load(int column) const {
    return operand.template right<kTransposed>(kTransposed ? column : 0, kTransposed ? 0 : column);
  }
  __device__ void advance() {
    operand.plain.data += kBlock * kBlock * (kTransposed ? 1 : operand.plain.blocks);
  }
};

template <typename real>
using WideLeft = LeftSide<WideOperand<real>>;
template <typename real, bool kTransposed = false>
using SquareLeft = LeftSide<SquareOperand<real>, kTransposed>;

// A warp's share of a product: one block in each of a few tiles. All products that it sums must
// have the same kinds of side, and the same scales.
template <typename real>
class Share {
 public:
  static constexpr bool kMixed = sizeof(real) == sizeof(float);
  static constexpr int kTiles = kMixed ? 3 : 2;

  __device__ Share(int first_tile, int end_tile, int block)
      : first_tile_(first_tile), tile_count_(end_tile - first_tile), block_(block) {}

  // Adds left times right.
  template <typename Left, typename Right>
  __device__ void add(Left left, Right right, int inner_count) {
    using Unit = Mma<real>;
    unscale_ = right.unscale() / left.operand.scale;
    const auto step = [&](const auto &loaded) {
      typename Unit::Left lefts[kTiles];
      left.load(lefts, [&](int t) { return tile(t); });
      for (int t = 0; t < kTiles; t++) Unit::add_short(lefts[t], loaded, sums_[t]);
      left.advance();
    };
    const auto next = [&] {
      const auto loaded = right.load(block_);
      right.advance();
      return loaded;
    };
    if constexpr (kMixed) {
      // Reads the right side a step early, which double has no registers for.
      decltype(next()) even = next(), odd;
#pragma unroll 1
      for (int rest = inner_count; rest > 0; rest -= 2) {
        if (rest > 1) odd = next();
        step(even);
        if (rest == 1) break;
        if (rest > 2) even = next();
        step(odd);
      }
    } else {
#pragma unroll 1
      for (int inner = 0; inner < inner_count; inner++) step(next());
    }
  }

  // Calls use(place, sums + fetch(place)) for each of a lane's quads, and clears the sums.
  template <typename Left, typename Right, typename Fetch, typename Use>
  __device__ void drain(Fetch fetch, Use use) {
    Quad<real> results[kTiles][2];
    for_places<Left>([&](int t, int h, const Place &place) {
      results[t][h] = fetch(place);
      for (int i = 0; i < 4; i++) {
        real &sum =
            Right::kSwapsColumns ? sums_[t][i % 2][2 * h + i / 2] : sums_[t][i / 2][2 * h + i % 2];
        results[t][h][i] += kMixed ? sum * unscale_ : sum;
        sum = 0;
      }
    });
    for_places<Left>([&](int t, int h, const Place &place) {
      if (t < tile_count_) use(place, results[t][h]);
    });
  }

  // Multiplies, and calls use(place, result).
  template <typename Left, typename Right, typename Use>
  __device__ void multiply(const Left &left, const Right &right, int inner_count, Use use) {
    add(left, right, inner_count);
    // Adding -0 is no operation at all.
    drain<Left, Right>([](const Place &) { return Quad<real>{{-0.0f, -0.0f, -0.0f, -0.0f}}; }, use);
  }

 private:
  __device__ int tile(int t) const { return first_tile_ + min(t, tile_count_ - 1); }
  template <typename Left, typename Body>
  __device__ void for_places(Body body) const {
#pragma unroll
    for (int i = 0; i < 2 * kTiles; i++)
      body(i / 2, i % 2, Place{tile(i / 2), block_, Left::row(i % 2)});
  }

  const int first_tile_, tile_count_, block_;
  float unscale_ = 1;
  real sums_[kTiles][2][4] = {};
};

// Uses of a result: storing it plain, or as an operand.
template <typename real>
__device__ auto into(const Tiles<real> &target) {
  return [=](const Place &place, const Quad<real> &result) { target.quad(place) = result; };
}
template <typename real, Columns kColumns>
__device__ auto into(const Operand<real, kColumns> &target) {
  return [=](const Place &place, const Quad<real> &result) { target.store(place, result); };
}

// Deals a result of so many tiles and blocks out to the warps, and waits for them all.
template <typename real, typename Body>
__device__ void for_shares(int tile_count, int block_count, Body body) {
  const int groups = divide_up(tile_count, Share<real>::kTiles);
#pragma unroll 1
  for (int task = warp_index(); task < groups * block_count; task += blockDim.x / kWarp) {
    const int group = task / block_count;
    Share<real> share(group * tile_count / groups, (group + 1) * tile_count / groups,
                      task % block_count);
    body(share);
  }
  __syncthreads();
}

// Gives each slot four lanes, as body(tile, row), and waits for them all.
template <typename Body>
__device__ void for_slots(int tile_count, Body body) {
#pragma unroll 1
  for (int slot = threadIdx.x / 4; slot < kBlock * tile_count; slot += blockDim.x / 4)
    body(slot / kBlock, slot % kBlock);
  __syncthreads();
}

}  // namespace dpf
