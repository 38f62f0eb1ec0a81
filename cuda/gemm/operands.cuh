// The Sources and Sinks of the GEMM: how each stage of the model reads and writes its rows.
#pragma once

#include "formulas/spline.h"
#include "gemm/mma.cuh"

namespace dpf {

// [row][column], or with row_stride 0, one row for each active type. Columns are padded to whole
// blocks.
template <typename real>
struct Dense {
  static constexpr int kAtomsPerTile = kBlock;
  real *data;
  int row_stride, type_stride;

  __device__ Quad<real> &quad(int active_type, int tile, int block, int h) const {
    const int row = kBlock * tile + 8 * h + lane_index() / 4;
    const int offset = row * row_stride + active_type * type_stride + kBlock * block;
    return reinterpret_cast<Quad<real> *>(data + offset)[lane_index() % 4];
  }
  __device__ Fragment<real> load(int active_type, int tile, int block) const {
    return {{quad(active_type, tile, block, 0), quad(active_type, tile, block, 1)}};
  }
  __device__ Fragment<real> load_if_present(int active_type, int tile, int block) const {
    return data ? load(active_type, tile, block) : Fragment<real>{};
  }
  __device__ void store(int tile, int block, const Fragment<real> &values) const {
    for (int h = 0; h < 2; h++) quad(0, tile, block, h) = values.row[h];
  }

  // A lane's fragment as the pieces that are copied to shared memory.
  struct alignas(16) Piece {
    real v[16 / sizeof(real)];
  };
  static constexpr int kPerQuad = sizeof(Quad<real>) / sizeof(Piece);
  static constexpr bool kSharesSectors = kPerQuad > 1;
  __device__ static int copier(int thread) { return thread; }
  __device__ const Piece *first_piece(int tile) const {
    return reinterpret_cast<const Piece *>(&quad(0, tile, 0, 0));
  }
  __device__ const Piece *piece(const Piece *first, int tile, int block, int p) const {
    return first + (2 * (2 * tile + p / kPerQuad) * row_stride + 4 * block) * kPerQuad +
           p % kPerQuad;
  }
  __device__ static Fragment<real> assemble(const Piece *pieces) {
    constexpr int kCount = 4 / kPerQuad;
    Fragment<real> values;
    for (int i = 0; i < 8; i++) values.row[i / 4][i % 4] = pieces[i / kCount].v[i % kCount];
    return values;
  }
};

// Within a block, a lane's value i is column 4i + t here, so that lanes read adjacent memory.
__host__ __device__ constexpr int interleaved_column(int slot) {
  return slot - slot % kBlock + slot % 4 * 4 + slot % kBlock / 4;
}

// [atom][column][4]: moments and T, whose four components are four rows of a GEMM.
template <typename real>
struct Interleaved {
  static constexpr int kAtomsPerTile = kBlock / 4;
  struct alignas(2 * sizeof(real)) Piece {
    real v[2];
  };
  static constexpr bool kSharesSectors = sizeof(Piece) < 16;  // such copies must pass through L1
  real *data;
  int row_stride, type_stride;

  // Copies are fastest with lanes in the order of memory, so a lane's piece is copied by another.
  __device__ static int copier(int thread) {
    return (thread & ~7) + 2 * (thread % 4) + thread / 4 % 2;
  }
  __device__ Piece *first_piece(int tile, int active_type = 0, int lane = lane_index()) const {
    const int atom = kAtomsPerTile * tile + lane / 8;
    return reinterpret_cast<Piece *>(data + atom * row_stride + active_type * type_stride) +
           lane % 8;
  }
  template <typename Pointer>
  __device__ Pointer piece(Pointer first, int tile, int block, int i) const {
    return first + 2 * tile * row_stride + 2 * kBlock * block + 8 * i;
  }
  __device__ static Fragment<real> assemble(const Piece *pieces) {
    Fragment<real> values;
    for (int i = 0; i < 8; i++) values.row[i % 2][i / 2] = pieces[i / 2].v[i % 2];
    return values;
  }
  __device__ Fragment<real> load(int active_type, int tile, int block) const {
    Piece pieces[4];
    for (int i = 0; i < 4; i++)
      pieces[i] = *piece(first_piece(tile, active_type, copier(lane_index())), 0, block, i);
    return assemble(pieces);
  }
  __device__ void store(int tile, int block, const Fragment<real> &values) const {
    for (int i = 0; i < 4; i++)
      *piece(first_piece(tile, 0, copier(lane_index())), 0, block,
             i) = {{values.row[0][i], values.row[1][i]}};
  }
};

// ---- Sources. A Former makes each block of the left operand from one stored block. ----
//
// In mixed precision, fragments are multiplied by `scale`. Values up to 65504 / scale then fit in
// FP16, and keep their bits down to 3e-8 / scale.

// Moments grow with `sel`; all else is of order 1 or less.
constexpr float kMomentScale = 4, kScale = 64;

template <typename real>
__device__ Quad<real> scaled(Quad<real> quad, float scale) {
  for (int i = 0; i < 4 && sizeof(real) == sizeof(float); i++) quad[i] *= scale;
  return quad;
}

template <typename real, template <typename> class Layout_>
struct Stored {
  using Layout = Layout_<real>;
  Layout values;
  float scale;

  __device__ static int stored_block(int block) { return block; }

  template <int kTiles>
  struct Former {
    const float scale;

    __device__ Former(const Stored &source, int) : scale(source.scale) {}
    __device__ void move_to(int) {}
    __device__ Fragment<real> form(int, const Fragment<real> &stored) const {
      return {{scaled(stored.row[0], scale), scaled(stored.row[1], scale)}};
    }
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
  __device__ int width_quad(int block) const {
#pragma unroll 1
    for (int skipped = 1; block >= width_quads; skipped++) block -= width_quads - skipped;
    return block;
  }
};

// From two columns of T. The radial term is by far the largest, so it is added last.
template <typename real>
__device__ real descriptor_entry(const Quad<real> &column, const Quad<real> &axis_column) {
  real sum = column[3] * axis_column[3];
  for (int c = 2; c >= 0; c--) sum = fma(column[c], axis_column[c], sum);
  return sum;
}

// Forms the descriptor from T as it is needed. A stored block is four columns m of T.
template <typename real>
struct Descriptor {
  using Layout = Dense<real>;
  Layout values;
  DescriptorBlocks blocks;
  float scale;

  __device__ int stored_block(int block) const { return blocks.width_quad(block); }

  template <int kTiles>
  struct Former {
    const Descriptor &source;
    const int first_tile;
    int axis_quad = -1, next_axis_block = 0;
    Quad<real> axis[2 * kTiles][4];

    __device__ Former(const Descriptor &from, int tile) : source(from), first_tile(tile) {}
    __device__ void move_to(int block) {
      if (block < next_axis_block) return;
      while (block >= next_axis_block) next_axis_block = source.blocks.first(++axis_quad + 1);
      for (int row = 0; row < 2 * kTiles; row++) {
        const Quad<real> *own = &source.values.quad(0, first_tile + row / 2, axis_quad, row % 2);
        for (int a = 0; a < 4; a++) axis[row][a] = scaled(own[a - lane_index() % 4], source.scale);
      }
    }
    __device__ Fragment<real> form(int tile, const Fragment<real> &own) const {
      Fragment<real> entries;
      for (int h = 0; h < 2; h++)
        for (int a = 0; a < 4; a++)
          entries.row[h][a] = descriptor_entry(own.row[h], axis[2 * tile + h][a]);
      return entries;
    }
  };
};

// ---- Sinks. ----

template <typename real>
struct AddConstant {
  using Fetched = Fragment<real>;
  Interleaved<real> constant, out;  // the constant may be absent

  __device__ Fetched fetch(int active_type, int tile, int block) const {
    return constant.data ? constant.load(active_type, tile, block) : Fetched{};
  }
  __device__ void finish(int tile, int block, Fragment<real> sum, const Fetched &added) const {
    for (int h = 0; h < 2; h++)
      for (int i = 0; i < 4; i++) sum.row[h][i] += added.row[h][i];
    out.store(tile, block, sum);
  }
};

__device__ inline float fast_tanh(float x) { return tanhf(x); }

// tanh to 3e-16, absolutely, in half the instructions of the library's. NaN stays NaN.
__device__ inline double fast_tanh(double x) {
  const double held = fabs(x) > 20 ? copysign(20.0, x) : x;
  return 1 - 2 * dpf_reciprocal(exp(2 * held) + 1);
}

template <typename real>
__device__ real tanh_with_slope(real x, real &slope) {
  const real value = fast_tanh(x);
  slope = fma(-value, value, real{1});
  return value;
}

// A hidden layer. `act_slope` is the slope of its output by its pre-activation. Without `is_tanh`,
// the pre-activation is left in `act_slope`, for another GEMM or for the kernel `activate`.
template <typename real>
struct Activate {
  struct Fetched {
    Fragment<real> bias, residual;
    Quad<real> idt, act_slope_factor;
  };
  Dense<real> bias, idt, act_slope_factor, residual, out, act_slope;
  bool is_tanh;
  float *squares;  // NULL, or [row][quad]: takes the pre-activations' sums of squares

  __device__ Fetched fetch(int active_type, int tile, int block) const {
    return {bias.load(active_type, tile, block), residual.load_if_present(active_type, tile, block),
            idt.quad(active_type, 0, block, 0), act_slope_factor.quad(active_type, 0, block, 0)};
  }
  __device__ void finish(int tile, int block, Fragment<real> sum, const Fetched &fetched) const {
    for (int h = 0; h < 2; h++)
      for (int i = 0; i < 4; i++) sum.row[h][i] += fetched.bias.row[h][i];
    if constexpr (sizeof(real) == sizeof(float))
      if (squares) store_squares(tile, block, sum);
    if (!is_tanh) return act_slope.store(tile, block, sum);
    finish_with(tile, block, sum, fetched,
                [](real x, real &slope) { return tanh_with_slope(x, slope); });
  }
  __device__ void store_squares(int tile, int block, const Fragment<real> &sums) const {
    for (int h = 0; h < 2; h++) {
      real sum = 0;
      for (int i = 0; i < 4; i++) sum += sums.row[h][i] * sums.row[h][i];
      const int row = kBlock * tile + 8 * h + lane_index() / 4;
      squares[row * (act_slope.row_stride / 4) + kBlock / 4 * block + lane_index() % 4] = sum;
    }
  }
  template <typename Function>
  __device__ void finish_with(int tile, int block, const Fragment<real> &sums,
                              const Fetched &fetched, Function function) const {
    Fragment<real> values, act_slopes;
    for (int h = 0; h < 2; h++)
      for (int i = 0; i < 4; i++) {
        real slope;
        const real value = function(sums.row[h][i], slope);
        values.row[h][i] = fma(value, fetched.idt[i], fetched.residual.row[h][i]);
        act_slopes.row[h][i] = slope * fetched.act_slope_factor[i];
      }
    out.store(tile, block, values);
    act_slope.store(tile, block, act_slopes);
  }
};

// The gradient by a layer's output is the sum plus `residual`. It goes to `out`, and multiplies
// `act_slope` in place, which gives the gradient by the pre-activation. Each of these may be
// absent.
template <typename real>
struct PassBackward {
  struct Fetched {
    Fragment<real> residual, act_slope;
  };
  Dense<real> residual, out, act_slope;

  __device__ Fetched fetch(int active_type, int tile, int block) const {
    return {residual.load_if_present(active_type, tile, block),
            act_slope.load_if_present(active_type, tile, block)};
  }
  __device__ void finish(int tile, int block, Fragment<real> sum, Fetched fetched) const {
    for (int h = 0; h < 2; h++)
      for (int i = 0; i < 4; i++) {
        sum.row[h][i] += fetched.residual.row[h][i];
        fetched.act_slope.row[h][i] *= sum.row[h][i];
      }
    if (out.data) out.store(tile, block, sum);
    if (act_slope.data) act_slope.store(tile, block, fetched.act_slope);
  }
};

}  // namespace dpf
