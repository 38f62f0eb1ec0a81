// Tiles whose values are ready for the tensor cores, as either side of a product.
#pragma once

#include "gemm/load_matrices.cuh"
#include "gemm/tiles.cuh"

namespace dpf {

// What an operand's columns stand for. Its rows are always slots.
enum class Columns { kFeatures, kSlots };

// An operand may replace plain Tiles in their own memory, a row or eight columns at a time.
template <typename real, Columns kColumns>
struct Operand;

template <Columns kColumns>
struct Operand<double, kColumns> {
  Tiles<double> plain;
  float scale;  // not applied

  // Transposed, lane (g, t) holds rows 2g and 2g + 1 of the result. On the right and as it is, the
  // middle two of each lane's sums change places.
  static constexpr bool kReadsPairs = true;

  __device__ void store(const Place &place, const Quad<double> &values) const {
    plain.quad(place) = values;
  }
  __device__ void store_column(const Place &first, int column, const Quad<double> &values) const {
    for (int i = 0; i < 4; i++)
      plain.at(first.tile, first.block, first.row + i, column) = values[i];
  }
  __device__ Quad<double> get(const Place &place) const { return plain.quad(place); }

  // The first block of each tile_of(i) or, transposed, that block of the first tile.
  template <bool kTransposed, int kCount, typename TileOf>
  __device__ void load_lefts(Fragment<double> (&lefts)[kCount], TileOf tile_of) const {
    for (int i = 0; i < kCount; i++)
      lefts[i] = kTransposed ? load_transposed(0, tile_of(i)) : plain.load(tile_of(i), 0);
  }
  template <bool kTransposed>
  __device__ Fragment<double> right(int tile, int block) const {
    if (!kTransposed) return load_transposed(tile, block);
    return {{plain.quad(tile, block, weight_column(lane_index(), 0)),
             plain.quad(tile, block, weight_column(lane_index(), 1))}};
  }

 private:
  // Lane (g, t) gets rows 4t to 4t + 3 of columns 2g and 2g + 1.
  __device__ Fragment<double> load_transposed(int tile, int block) const {
    Fragment<double> values;
    for (int i = 0; i < 4; i++) {
      const double2 two = reinterpret_cast<const double2 &>(
          plain.at(tile, block, 4 * (lane_index() % 4) + i, 2 * (lane_index() / 4)));
      values.row[0][i] = two.x;
      values.row[1][i] = two.y;
    }
    return values;
  }
};

// Each run of eight floats becomes eight high parts and eight low parts, which are rows of the
// 8 x 8 matrices that ldmatrix reads. Slots keep their order. Of features, a row's first run has
// those that are 0 and 1 modulo 4, as the tensor cores order a lane's values.
template <Columns kColumns>
struct Operand<float, kColumns> {
  using Unit = Mma<float>;
  Tiles<float> plain;
  float scale;

  static constexpr bool kReadsPairs = false;

  __device__ void store(const Place &place, const Quad<float> &values) const {
    const Unit::Left split = Unit::left({{scaled(values, scale), {}}});
    const int t = lane_index() % 4;
    if (kColumns == Columns::kSlots) __syncwarp();
    for (int low = 0; low < 2; low++) {
      const unsigned *words = low ? split.low : split.high;
      if (kColumns == Columns::kSlots)
        reinterpret_cast<uint2 *>(part(place, t / 2, low))[t % 2] = {words[0], words[2]};
      else
        for (int run = 0; run < 2; run++) part(place, run, low)[t] = words[2 * run];
    }
  }
  __device__ void store_column(const Place &first, int column, const Quad<float> &values) const {
    static_assert(kColumns == Columns::kSlots);
    const Unit::Left split = Unit::left({{scaled(values, scale), {}}});
    __syncwarp();
    for (int i = 0; i < 8; i++) {
      const unsigned word = (i < 4 ? split.high : split.low)[i & 2];
      const Place place = {first.tile, first.block, first.row + i % 4};
      reinterpret_cast<uint16_t *>(part(place, column / 8, i / 4))[column % 8] = word >> i % 2 * 16;
    }
  }
  __device__ Quad<float> get(const Place &place) const {
    static_assert(kColumns == Columns::kFeatures);
    Unit::Left split = {};
    for (int run = 0; run < 2; run++) {
      split.high[2 * run] = part(place, run, 0)[lane_index() % 4];
      split.low[2 * run] = part(place, run, 1)[lane_index() % 4];
    }
    return Unit::values_of(split, scale).row[0];
  }

  template <bool kTransposed, int kCount, typename TileOf>
  __device__ void load_lefts(Unit::Left (&lefts)[kCount], TileOf tile_of) const {
    uint4 words[2 * kCount];
    load_matrices<kTransposed>(words, plain.data, [&](int n, int matrix, int row) {
      const int tile = tile_of(n / 2);
      return kTransposed ? part({0, tile, matrix / 2 * 8 + row}, matrix % 2, n % 2)
                         : part({tile, 0, matrix % 2 * 8 + row}, matrix / 2, n % 2);
    });
    for (int i = 0; i < kCount; i++) {
      memcpy(lefts[i].high, &words[2 * i], sizeof(uint4));
      memcpy(lefts[i].low, &words[2 * i + 1], sizeof(uint4));
    }
  }
  template <bool kTransposed>
  __device__ Unit::Right right(int tile, int block) const {
    Unit::Right both;
    load_matrices<!kTransposed>(both.half, plain.data, [&](int half, int matrix, int row) {
      return kTransposed ? part({tile, block, weight_column(4 * row, half)}, matrix % 2, matrix / 2)
                         : part({tile, block, matrix % 2 * 8 + row}, half, matrix / 2);
    });
    return both;
  }

 private:
  // The parts change places in some rows, so that any matrix spreads over all banks.
  __device__ unsigned *part(const Place &place, int run, int low) const {
    const int second = (low ^ place.row / 2 ^ place.row / 8) % 2;
    return reinterpret_cast<unsigned *>(
        &plain.at(place.tile, place.block, place.row, 8 * run + 4 * second));
  }
};

template <typename real>
using WideOperand = Operand<real, Columns::kFeatures>;
template <typename real>
using SquareOperand = Operand<real, Columns::kSlots>;

}  // namespace dpf
