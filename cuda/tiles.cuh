// Matrices with a row for each of one centre's slots, and a warp's products of them.
#pragma once

#include "operands.cuh"
#include "product.cuh"

namespace dpf {

// [tile of 16 rows][block of 16 columns]. A block's rows are interleaved, so that each way of
// reading it takes whole lines of the cache.
template <typename real>
struct Tiles {
  real *data;
  int blocks;

  __device__ real *row(int tile, int block, int r) const {
    return data + ((tile * blocks + block) * kBlock + interleaved_column(r)) * kBlock;
  }
  __device__ Quad<real> &quad(int tile, int block, int r) const {
    return reinterpret_cast<Quad<real> *>(row(tile, block, r))[lane_index() % 4];
  }
  __device__ Fragment<real> load(int tile, int block) const {
    return {{quad(tile, block, lane_index() / 4), quad(tile, block, lane_index() / 4 + 8)}};
  }
  __device__ void store(int tile, int block, const Fragment<real> &values) const {
    for (int h = 0; h < 2; h++) quad(tile, block, lane_index() / 4 + 8 * h) = values.row[h];
  }
  __device__ Fragment<real> load_transposed(int tile, int block) const {
    Fragment<real> values;
    for (int h = 0; h < 2; h++)
      for (int i = 0; i < 4; i++)
        values.row[h][i] = row(tile, block, 4 * (lane_index() % 4) + i)[lane_index() / 4 + 8 * h];
    return values;
  }
  __device__ void prefetch_tile(int tile) const {
    prefetch(row(tile, 0, 0), blocks * kBlock * kBlock);
  }
};

// Calls body(h, i) for each of a lane's values in a fragment.
template <typename Body>
__device__ void for_fragment(Body body) {
#pragma unroll
  for (int e = 0; e < 8; e++) body(e / 4, e % 4);
}

template <typename real>
__device__ Fragment<real> scaled(const Fragment<real> &values, float scale) {
  return {{scaled(values.row[0], scale), scaled(values.row[1], scale)}};
}

// A lane's four entries of a vector that is padded to whole blocks.
template <typename real>
__device__ Quad<real> quad_of(const real *vector, int block) {
  return reinterpret_cast<const Quad<real> *>(vector + kBlock * block)[lane_index() % 4];
}

// ---- Right operands. `load` only starts reads; `prepare` needs their results. ----

template <typename real>
struct ByWeights {
  static constexpr bool kSwapsColumns = false;
  const Matrix &matrix;
  int first_column;

  __device__ float unscale() const { return matrix.unscale; }
  __device__ auto load(int inner, int column) const {
    const int block = inner * matrix.room.y + first_column + column;
    return Mma<real>::right(matrix.blocks + block * Mma<real>::kVectors);
  }
  __device__ static auto prepare(const typename Mma<real>::Right &loaded) { return loaded; }
};

// Sums over slots.
template <typename real>
struct ByTiles {
  // Reading adjacent columns at once swaps the middle two of each lane's sums.
  static constexpr bool kSwapsColumns = true;
  Tiles<real> tiles;
  float scale;

  __device__ float unscale() const { return 1 / scale; }
  __device__ Fragment<real> load(int inner, int column) const {
    using Two = typename Interleaved<real>::Piece;
    Fragment<real> values;
    for (int i = 0; i < 4; i++) {
      const real *row = tiles.row(inner, column, 4 * (lane_index() % 4) + i);
      const Two two = reinterpret_cast<const Two *>(row)[lane_index() / 4];
      for (int half = 0; half < 2; half++) values.row[half][i] = two.v[half];
    }
    return values;
  }
  __device__ auto prepare(const Fragment<real> &loaded) const {
    return Mma<real>::right(scaled(loaded, scale));
  }
};

// Sums over columns, and gives a column for each slot.
template <typename real>
struct ByTransposedTiles : ByTiles<real> {
  static constexpr bool kSwapsColumns = false;

  __device__ Fragment<real> load(int inner, int column) const {
    return {{this->tiles.quad(column, inner, weight_column(lane_index(), 0)),
             this->tiles.quad(column, inner, weight_column(lane_index(), 1))}};
  }
};

#ifndef DPF_PANEL
#define DPF_PANEL 8
#endif
#ifndef DPF_GROUP
#define DPF_GROUP 4
#endif

// One tile of a product, a panel of blocks at a time.
//   load(inner)                      starts reading what a left block is made from
//   form(inner, loaded, first_panel) makes it, to be multiplied by `scale`
//   fetch(block)                     starts reading what finishing a block needs
//   finish(block, sums, fetched)
template <typename real, typename Load, typename Form, typename Right, typename Fetch,
          typename Finish>
__device__ void multiply_tile(int inner_count, int block_count, Load load, Form form, float scale,
                              const Right &right, Fetch fetch, Finish finish) {
  using Unit = Mma<real>;
  constexpr int kPanel = DPF_PANEL * sizeof(float) / sizeof(real);
  constexpr int kGroup = DPF_GROUP * sizeof(float) / sizeof(real);
  const real unscale = right.unscale() / scale;
#pragma unroll 1
  for (int first = 0; first < block_count; first += kPanel) {
    const int blocks = min(kPanel, block_count - first);
    real sums[1][kPanel][2][4] = {};
    auto next = load(0);
#pragma unroll 1
    for (int inner = 0; inner < inner_count; inner++) {
      typename Unit::Left left[1];
#pragma unroll
      for (int group = 0; group < kPanel; group += kGroup) {
        if (group > 0 && group >= blocks) break;
        decltype(right.load(0, 0)) loaded[kGroup];
#pragma unroll
        for (int j = 0; j < kGroup; j++)
          loaded[j] = right.load(inner, first + min(group + j, blocks - 1));
        if (group == 0) {
          left[0] = Unit::left(scaled(form(inner, next, first == 0), scale));
          if (inner + 1 < inner_count) next = load(inner + 1);
        }
#pragma unroll
        for (int j = 0; j < kGroup; j++) {
          if (j > 0 && j % 2 == 0 && group + j >= blocks) break;
          Unit::add(left, right.prepare(loaded[j]), sums, group + j);
        }
      }
    }
#pragma unroll
    for (int group = 0; group < kPanel; group += 2) {
      if (group >= blocks) break;
      const decltype(fetch(0)) fetched[2] = {fetch(first + group),
                                             fetch(first + min(group + 1, blocks - 1))};
#pragma unroll
      for (int j = group; j < group + 2; j++) {
        if (j >= blocks) break;
        Fragment<real> result;
        for_fragment([&](int h, int i) {
          const int half = Right::kSwapsColumns ? i % 2 : i / 2;
          result.row[h][i] = sums[0][j][half][2 * h + (Right::kSwapsColumns ? i / 2 : i % 2)];
          if (sizeof(real) == sizeof(float)) result.row[h][i] *= unscale;
        });
        finish(first + j, result, fetched[j - group]);
      }
    }
  }
}

}  // namespace dpf
