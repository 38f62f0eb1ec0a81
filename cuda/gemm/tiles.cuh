// Matrices with a row for each of one center's slots, and a thread block's products of them.
#pragma once

#include "gemm/gemm.cuh"
#include "gemm/operands.cuh"

namespace dpf {

// A lane's four columns of a row.
struct Place {
  int tile, block, row;
};

// [tile of 16 rows][block of 16 columns], in shared or global memory.
template <typename real>
struct Tiles {
  real *data;
  int blocks;

  // Within a block, runs of eight are shuffled so that rows and columns alike spread over all
  // banks.
  __device__ real &at(int tile, int block, int row, int column) const {
    const int run = (row % 2 * 2 + column / 8) ^ (row / 4);
    return data[(tile * blocks + block) * kBlock * kBlock + row / 2 * 32 + 8 * run + column % 8];
  }
  __device__ Quad<real> &quad(const Place &place) const {
    return quad(place.tile, place.block, place.row);
  }
  __device__ Quad<real> &quad(int tile, int block, int row) const {
    return reinterpret_cast<Quad<real> &>(at(tile, block, row, 4 * (lane_index() % 4)));
  }
  __device__ Fragment<real> load(int tile, int block) const {
    return {{quad(tile, block, lane_index() / 4), quad(tile, block, lane_index() / 4 + 8)}};
  }
  __device__ void store(int tile, int block, const Fragment<real> &values) const {
    for (int h = 0; h < 2; h++) quad(tile, block, lane_index() / 4 + 8 * h) = values.row[h];
  }
  // Lane (g, t) gets rows 4t to 4t + 3 of columns 2g and 2g + 1.
  __device__ Fragment<real> load_transposed(int tile, int block) const {
    using Two = typename Interleaved<real>::Piece;
    Fragment<real> values;
    for (int i = 0; i < 4; i++) {
      const Two two = reinterpret_cast<const Two &>(
          at(tile, block, 4 * (lane_index() % 4) + i, 2 * (lane_index() / 4)));
      for (int h = 0; h < 2; h++) values.row[h][i] = two.v[h];
    }
    return values;
  }
  __device__ void prefetch_tile(int tile) const {
    prefetch(&at(tile, 0, 0, 0), blocks * kBlock * kBlock);
  }
};

// Calls body(h, i) for each of a lane's values in a fragment.
template <typename Body>
__device__ void for_fragment(Body body) {
#pragma unroll
  for (int e = 0; e < 8; e++) body(e / 4, e % 4);
}

// A lane's four entries of a vector that is padded to whole blocks.
template <typename real>
__device__ Quad<real> quad_of(const real *vector, int block) {
  return reinterpret_cast<const Quad<real> *>(vector + kBlock * block)[lane_index() % 4];
}

// Calls use(block, fetch(block)) for each block, with many fetches under way at once.
template <typename real, typename Fetch, typename Use>
__device__ void for_blocks(int count, Fetch fetch, Use use) {
  constexpr int kBatch = 32 / sizeof(real);
#pragma unroll 1
  for (int first = 0; first < count; first += kBatch) {
    decltype(fetch(0)) fetched[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; i++) fetched[i] = fetch(min(first + i, count - 1));
#pragma unroll
    for (int i = 0; i < kBatch; i++)
      if (first + i < count) use(first + i, fetched[i]);
  }
}

// Tiles whose values are ready for the tensor cores: see Mma::encode.
template <typename real>
struct Operand : Tiles<real> {
  float scale;

  __device__ Quad<real> encoded(const Quad<real> &values) const {
    return Mma<real>::encode(scaled(values, scale));
  }
  __device__ Quad<real> decoded(const Place &place) const {
    return scaled(Mma<real>::decode(this->quad(place)), 1 / scale);
  }
};

// ---- The sides of a product. `load` starts to read a block at the present inner index. ----

template <typename real, bool kTransposed = false>
struct LeftSide {
  // Transposed, lane (g, t) holds rows 2g and 2g + 1 of the result.
  __device__ static int row(int h) {
    return kTransposed ? 2 * (lane_index() / 4) + h : lane_index() / 4 + 8 * h;
  }
  Operand<real> operand;

  __device__ Fragment<real> load(int tile) const {
    return kTransposed ? operand.load_transposed(0, tile) : operand.load(tile, 0);
  }
  __device__ void advance() {
    operand.data += kBlock * kBlock * (kTransposed ? operand.blocks : 1);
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
  __device__ static auto prepare(const typename Mma<real>::Right &loaded) { return loaded; }
};

// Sums over slots or, transposed, gives a column for each.
template <typename real, bool kTransposed = false>
struct ByOperand {
  // Reading adjacent columns at once swaps the middle two of each lane's sums.
  static constexpr bool kSwapsColumns = !kTransposed;
  Operand<real> operand;

  __device__ float unscale() const { return 1 / operand.scale; }
  __device__ Fragment<real> load(int column) const {
    if (!kTransposed) return operand.load_transposed(0, column);
    return {{operand.quad(column, 0, weight_column(lane_index(), 0)),
             operand.quad(column, 0, weight_column(lane_index(), 1))}};
  }
  __device__ void advance() {
    operand.data += kBlock * kBlock * (kTransposed ? 1 : operand.blocks);
  }
  __device__ static auto prepare(const Fragment<real> &loaded) {
    return Mma<real>::encoded_right(loaded);
  }
};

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
      Fragment<real> lefts[kTiles];
      for (int t = 0; t < kTiles; t++) lefts[t] = left.load(tile(t));
      if (kMixed) __syncwarp();  // keeps the compiler from putting loads off
      for (int t = 0; t < kTiles; t++)
        Unit::add_short(Unit::encoded_left(lefts[t]), right.prepare(loaded), sums_[t]);
      left.advance();
    };
    const auto next = [&] {
      const auto loaded = right.load(block_);
      right.advance();
      return loaded;
    };
    decltype(next()) even = next(), odd;  // the right side is read a step early
#pragma unroll 1
    for (int rest = inner_count; rest > 0; rest -= 2) {
      if (rest > 1) odd = next();
      step(even);
      if (rest == 1) break;
      if (rest > 2) even = next();
      step(odd);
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
template <typename real>
__device__ auto into(const Operand<real> &target) {
  return [=](const Place &place, const Quad<real> &result) {
    target.quad(place) = target.encoded(result);
  };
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
