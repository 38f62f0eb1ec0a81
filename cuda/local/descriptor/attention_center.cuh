// What the attention kernels share: a layer's weights, and one center's slots and buffers.
#pragma once

#include "local/descriptor/per_neighbor.cuh"
#include "model/model.h"

namespace dpf {

enum Role { kQuery, kKey, kValue, kRoleCount };

// See operands.cuh: attention and gradients are small, and their products smaller.
constexpr float kSmallScale = 1 << 8, kTinyScale = 1 << 11;
// Double needs more registers, to read a product's right side a step early.
template <typename real>
constexpr int kMostAttentionWarps = sizeof(real) == sizeof(float) ? 16 : 12;

// The scales of the operands whose sizes follow a layer's weights. Training leaves those at any
// size, above all where queries, keys and values are normalised.
struct OperandScales {
  float query_key;  // x (Q K')
  float attention;  // with the values' unit factors; also its product with x
  float grad_mixed;
  float grad_dots;  // by x (Q K') x; also its products with x
};

template <typename real>
struct AttentionLayer {
  Matrix query_key, key_query, grams[kRoleCount], value_output, value_output_backward;
  const real *output_bias;  // and then -1, which takes the 1 off again
  OperandScales scales;
  Norm<real> before, after;
};

template <typename real>
struct AttentionOptions {
  bool normalise, by_angle, skip_self;
  int softmax_slots;
  real scale, length_floor, variance_floor;
  int shared_size;  // in numbers
  int most_tiles_on_chip, resident_blocks;
};

__device__ inline float exponential(float x) { return __expf(x); }
__device__ inline double exponential(double x) { return exp(x); }

// What attention between two slots needs of each.
template <typename real>
struct Token {
  int slot;
  real weight, direction[3];
};

// Between two slots, whichever attends to the other.
template <typename real>
struct TokenPair {
  real weights, angle;
  bool angled;

  __device__ TokenPair(const AttentionOptions<real> &options, const Token<real> &a,
                       const Token<real> &b)
      : weights(a.weight * b.weight) {
    const bool skipped = options.skip_self && a.slot == b.slot;
    angled = options.by_angle && !skipped;
    real cosine = 0;
    for (int c = 0; c < 3; c++) cosine += a.direction[c] * b.direction[c];
    angle = angled ? cosine : !skipped;
  }
  // Less the shift, which would cost digits.
  __device__ real logit(real score) const {
    return fma(score, weights, DPF_LOGIT_SHIFT * (weights - 1));
  }
  __device__ real factor() const { return weights * angle; }
};

// One center, as its thread block sees it.
template <typename real>
class Center {
 public:
  __device__ Center(const SlotRows<real> &in, const StageLayout &stages,
                    const AttentionOptions<real> &layers, real *shared, bool on_chip)
      : layout(stages),
        options(layers),
        count(in.counts[blockIdx.x]),
        tiles(divide_up(count, kBlock)),
        blocks(stages.width_blocks),
        home_(in.of(blockIdx.x)),
        shared_(shared),
        on_chip_(on_chip) {
    const int field_size = layout.field_count() * kBlock * tiles;
    fields_are_shared_ = on_chip || field_size <= options.shared_size;
    fields_ = fields_are_shared_ ? Slots<real>{shared, kBlock * tiles} : home_;
    first_buffer_ = fields_are_shared_ ? field_size : 0;
  }

  // Code that knows all its buffers to be in shared memory is faster, so it is a kernel of its own.
  __device__ bool is_for_this_kernel() const {
    return count > 0 && on_chip_ == (tiles <= options.most_tiles_on_chip);
  }

  // For fields from `first` to before `end`. A barrier must come between these and other uses.
  __device__ void fetch_fields(int first, int end) const {
    copy_fields(fields_, home_, first, end);
  }
  __device__ void store_fields(int first, int end) const {
    copy_fields(home_, fields_, first, end);
  }
  __device__ real &at(int field, int slot) const { return fields_.at(field, slot); }
  // A lane's four slots of a tile.
  __device__ Quad<real> across(int field, int tile) const { return quad_of(&at(field, 0), tile); }
  // For the four lanes of a slot.
  __device__ void set(int field, int slot, real value) const {
    if (lane_index() % 4 == 0) at(field, slot) = value;
  }

  __device__ Token<real> token(int slot) const {
    return {slot,
            at(kWeight, slot),
            {at(kDirection, slot), at(kDirection + 1, slot), at(kDirection + 2, slot)}};
  }
  // Calls body(i, token) for a lane's four slots of a tile.
  template <typename Body>
  __device__ void for_tokens(int tile, Body body) const {
    Quad<real> fields[4];
    for (int f = 0; f < 4; f++) fields[f] = across(kWeight + f, tile);
#pragma unroll
    for (int i = 0; i < 4; i++)
      body(i, Token<real>{kBlock * tile + 4 * (lane_index() % 4) + i,
                          fields[0][i],
                          {fields[1][i], fields[2][i], fields[3][i]}});
  }

  __device__ Tiles<real> features(int stage) const {
    return {home_.data + layout.features(stage), blocks};
  }
  __device__ Tiles<real> gradient() const { return features(layout.layer_count + 1); }
  // x times a role's Gram matrix: half the gradient of its squared length.
  __device__ Tiles<real> times_gram(int layer, int role) const {
    return features(layout.gram_stage(layer, role));
  }
  __device__ Tiles<real> scores(int layer) const {
    return {home_.data + layout.scores(layer), tiles};
  }
  __device__ void prefetch(const Tiles<real> &matrix) const {
    for (int tile = warp_index(); tile < tiles; tile += blockDim.x / kWarp)
      matrix.prefetch_tile(tile);
  }

  // For the center that a thread block is likely to take when this one is done.
  __device__ void prefetch_next(const SlotRows<real> &in, int stage) const {
    const unsigned row = blockIdx.x + options.resident_blocks;
    if (row < gridDim.x) prefetch({in.of(row).data + layout.features(stage), blocks});
  }

  // With a column for each feature, or for each slot.
  __device__ Operand<real> wide(int index, float scale) const {
    return {{buffer(index), blocks}, scale};
  }
  __device__ Operand<real> square(int index, float scale) const {
    return {{buffer(index), tiles}, scale};
  }
  __device__ Operand<real> x() const { return wide(0, kScale); }

  // Fills a slot's row of x from a stage.
  __device__ void load_x(const Norm<real> &norm, int tile, int row) const {
    const Standardiser<real> standardise(norm, home_, kBlock * tile + row);
    for_blocks<real>(
        blocks,
        [&](int block) {
          return norm.finish(standardise(features(norm.stage).quad(tile, block, row)), block);
        },
        [&](int block, const Quad<real> &values) {
          into(x())({tile, block, row}, values);
        });
  }
  __device__ Standardiser<real> standardiser(const Norm<real> &norm, int slot) const {
    return {norm, home_, slot};
  }

  const StageLayout &layout;
  const AttentionOptions<real> &options;
  const int count, tiles, blocks;

 private:
  __device__ real *buffer(int index) const {
    const int size = layout.buffer_size(tiles), start = first_buffer_ + index * size;
    return on_chip_ || start + size <= options.shared_size ? shared_ + start
                                                           : home_.data + layout.buffer(index);
  }
  __device__ void copy_fields(const Slots<real> &to, const Slots<real> &from, int first,
                              int end) const {
    for (int field = first + warp_index(); fields_are_shared_ && field < end;
         field += blockDim.x / kWarp)
      for (int slot = 4 * lane_index(); slot < kBlock * tiles; slot += 4 * kWarp)
        reinterpret_cast<Quad<real> &>(to.at(field, slot)) =
            reinterpret_cast<const Quad<real> &>(from.at(field, slot));
  }

  const Slots<real> home_;
  real *const shared_;
  const bool on_chip_;
  Slots<real> fields_;
  bool fields_are_shared_;
  int first_buffer_;
};

}  // namespace dpf
