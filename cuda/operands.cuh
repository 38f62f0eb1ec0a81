// The Sources and Sinks of the product: how each stage of the model reads and writes its rows.
#pragma once

#include "mma.cuh"
#include "spline.h"

namespace dpf {

// [row][column], or with row_stride 0, one row for each kind. Columns are padded to whole blocks.
template <typename real>
struct Dense {
  static constexpr int kAtomsPerTile = kBlock;
  real *data;
  int row_stride, kind_stride;

  __device__ Quad<real> &quad(int kind, int tile, int block, int h) const {
    const int row = kBlock * tile + 8 * h + lane_index() / 4;
    const int offset = row * row_stride + kind * kind_stride + kBlock * block;
    return reinterpret_cast<Quad<real> *>(data + offset)[lane_index() % 4];
  }
  __device__ Fragment<real> load(int kind, int tile, int block) const {
    return {{quad(kind, tile, block, 0), quad(kind, tile, block, 1)}};
  }
  __device__ Fragment<real> load_if_present(int kind, int tile, int block) const {
    return data ? load(kind, tile, block) : Fragment<real>{};
  }
  __device__ void store(int tile, int block, const Fragment<real> &values) const {
    for (int h = 0; h < 2; h++) quad(0, tile, block, h) = values.row[h];
  }
};

// Within a block, a lane's value i is column 4i + t here, so that lanes read adjacent memory.
__host__ __device__ constexpr int interleaved_column(int slot) {
  return slot - slot % kBlock + slot % 4 * 4 + slot % kBlock / 4;
}

// [atom][column][4]: moments and T, whose four components are four rows of a product.
template <typename real>
struct Interleaved {
  static constexpr int kAtomsPerTile = kBlock / 4;
  struct alignas(2 * sizeof(real)) Pair {
    real v[2];
  };
  real *data;
  int row_stride, kind_stride;

  __device__ Pair &pair(int kind, int tile, int block, int i) const {
    const int lane = lane_index(), atom = kAtomsPerTile * tile + lane / 8;
    const int offset = atom * row_stride + kind * kind_stride + 4 * kBlock * block;
    return reinterpret_cast<Pair *>(data + offset)[8 * i + 2 * (lane % 4) + lane / 4 % 2];
  }
  __device__ Fragment<real> load(int kind, int tile, int block) const {
    Fragment<real> values;
    for (int i = 0; i < 4; i++) {
      const Pair loaded = pair(kind, tile, block, i);
      for (int h = 0; h < 2; h++) values.row[h][i] = loaded.v[h];
    }
    return values;
  }
  __device__ void store(int tile, int block, const Fragment<real> &values) const {
    for (int i = 0; i < 4; i++) pair(0, tile, block, i) = {{values.row[0][i], values.row[1][i]}};
  }
};

// ---- Sources. A Reader fetches one block ahead of the fragment in use. ----

template <typename real, template <typename> class Layout>
struct Stored {
  static constexpr int kAtomsPerTile = Layout<real>::kAtomsPerTile;
  Layout<real> values;

  template <int kTiles>
  struct Reader {
    const Stored &source;
    const int first_tile;
    Fragment<real> fetched[kTiles];

    __device__ Reader(const Stored &from, int tile) : source(from), first_tile(tile) {}
    __device__ void fetch(int block) {
      for (int t = 0; t < kTiles; t++) fetched[t] = source.values.load(0, first_tile + t, block);
    }
    __device__ Fragment<real> fragment(int t) const { return fetched[t]; }
  };
};

// The descriptor in blocks of 4 x 4 entries [m][a], with entry [m % 4][a % 4] in slot 4m + a.
// Blocks run through m for each quad of a, and start at the diagonal: see dpf_folded_weight.
struct DescriptorBlocks {
  int width_quads, axis_quads;

  __host__ __device__ int first(int axis_quad) const {
    return axis_quad * width_quads - axis_quad * (axis_quad - 1) / 2;
  }
  __host__ __device__ int count() const { return first(axis_quads); }
  __host__ __device__ int width_quad(int block, int axis_quad) const {
    return block - first(axis_quad) + axis_quad;
  }
};

// Forms the descriptor from T as it is needed.
template <typename real>
struct Descriptor {
  static constexpr int kAtomsPerTile = kBlock;
  Interleaved<real> t;
  DescriptorBlocks blocks;

  template <int kTiles>
  struct Reader {
    const Descriptor &source;
    const Quad<real> *const first_row;
    int axis_quad = -1, next_axis_block = 0;
    Quad<real> axis[2 * kTiles][4], own[2 * kTiles];

    __device__ Reader(const Descriptor &from, int tile)
        : source(from),
          first_row(reinterpret_cast<const Quad<real> *>(
              from.t.data + (kBlock * tile + lane_index() / 4) * from.t.row_stride)) {}
    __device__ Quad<real> column(int row, int m) const {
      return first_row[2 * row * source.t.row_stride + m];
    }
    __device__ void fetch(int block) {
      if (block >= next_axis_block) {
        while (block >= next_axis_block) next_axis_block = source.blocks.first(++axis_quad + 1);
        for (int row = 0; row < 2 * kTiles; row++)
          for (int a = 0; a < 4; a++) axis[row][a] = column(row, 4 * axis_quad + a);
      }
      const int m = 4 * (block - next_axis_block + source.blocks.width_quads) + lane_index() % 4;
      for (int row = 0; row < 2 * kTiles; row++) own[row] = column(row, m);
    }
    __device__ Fragment<real> fragment(int tile) const {
      Fragment<real> entries;
      for (int h = 0, row = 2 * tile; h < 2; h++, row++)
        for (int a = 0; a < 4; a++) {
          // The radial term is by far the largest, so it is added last.
          real sum = own[row][3] * axis[row][a][3];
          for (int c = 2; c >= 0; c--) sum = fma(own[row][c], axis[row][a][c], sum);
          entries.row[h][a] = sum;
        }
      return entries;
    }
  };
};

// ---- Sinks. ----

template <typename real>
struct AddConstant {
  using Fetched = Fragment<real>;
  Interleaved<real> constant, out;  // the constant may be absent

  __device__ Fetched fetch(int kind, int tile, int block) const {
    return constant.data ? constant.load(kind, tile, block) : Fetched{};
  }
  __device__ void finish(int, int tile, int block, Fragment<real> sum, const Fetched &added) const {
    for (int h = 0; h < 2; h++)
      for (int i = 0; i < 4; i++) sum.row[h][i] += added.row[h][i];
    out.store(tile, block, sum);
  }
};

__device__ inline float squash(float x) { return tanhf(x); }

// tanh to 3e-16, absolutely, in half the instructions of the library's. NaN stays NaN.
__device__ inline double squash(double x) {
  const double held = fabs(x) > 20 ? copysign(20.0, x) : x;
  return 1 - 2 * dpf_reciprocal(exp(2 * held) + 1);
}

// A hidden layer. The gain is the slope of its output by its pre-activation.
template <typename real>
struct Activate {
  struct Fetched {
    Fragment<real> bias, residual;
  };
  Dense<real> bias, idt, gain_factor, residual, out, gain;

  __device__ Fetched fetch(int kind, int tile, int block) const {
    return {bias.load(kind, tile, block), residual.load_if_present(kind, tile, block)};
  }
  __device__ void finish(int kind, int tile, int block, const Fragment<real> &sum,
                         const Fetched &fetched) const {
    const Quad<real> scale = idt.quad(kind, 0, block, 0);
    const Quad<real> factor = gain_factor.quad(kind, 0, block, 0);
    Fragment<real> values, gains;
    for (int h = 0; h < 2; h++)
      for (int i = 0; i < 4; i++) {
        const real value = squash(sum.row[h][i] + fetched.bias.row[h][i]);
        values.row[h][i] = fma(value, scale[i], fetched.residual.row[h][i]);
        gains.row[h][i] = fma(-value, value, real{1}) * factor[i];
      }
    out.store(tile, block, values);
    gain.store(tile, block, gains);
  }
};

// The gradient by a layer's output is the sum plus `residual`. It goes to `out`, and multiplies
// `gain` in place, which gives the gradient by the pre-activation. Each of these may be absent.
template <typename real>
struct PassBack {
  struct Fetched {
    Fragment<real> residual, gain;
  };
  Dense<real> residual, out, gain;

  __device__ Fetched fetch(int kind, int tile, int block) const {
    return {residual.load_if_present(kind, tile, block), gain.load_if_present(kind, tile, block)};
  }
  __device__ void finish(int, int tile, int block, Fragment<real> sum, Fetched fetched) const {
    for (int h = 0; h < 2; h++)
      for (int i = 0; i < 4; i++) {
        sum.row[h][i] += fetched.residual.row[h][i];
        fetched.gain.row[h][i] *= sum.row[h][i];
      }
    if (out.data) out.store(tile, block, sum);
    if (gain.data) gain.store(tile, block, fetched.gain);
  }
};

}  // namespace dpf
