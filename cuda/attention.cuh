// Attention layers (see model.h). A thread block takes a centre, and keeps its matrices in shared
// memory as far as they fit.
//
// Queries, keys and values are never formed, since they would not. With x the features and a 1
// after them, and Q, K, V and O the weights, q[i] . k[j] is x[i] (Q K') x[j], the squared length of
// q is x (Q Q') x, and the output is (a x) (V O). So x is the only matrix that all slots share.
#pragma once

#include "features.cuh"
#include "model.h"

namespace dpf {

enum Role { kQuery, kKey, kValue, kRoleCount };

// See operands.cuh: attention and gradients are small, and their products smaller.
constexpr float kSmallScale = 1 << 8, kTinyScale = 1 << 11;
constexpr int kMostAttentionWarps = 16;

template <typename real>
struct AttentionLayer {
  Matrix query_key, key_query, grams[kRoleCount], value_output, value_output_back;
  const real *output_bias;  // and then -1, which takes the 1 off again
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
struct Party {
  int slot;
  real weight, direction[3];
};

// Between two slots, whichever attends to the other.
template <typename real>
struct Bond {
  real weights, angle;
  bool angled;

  __device__ Bond(const AttentionOptions<real> &options, const Party<real> &a, const Party<real> &b)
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

// One centre, as its thread block sees it.
template <typename real>
class Centre {
 public:
  __device__ Centre(const SlotRows<real> &in, const StageLayout &stages,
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

  __device__ Party<real> party(int slot) const {
    return {slot,
            at(kWeight, slot),
            {at(kDirection, slot), at(kDirection + 1, slot), at(kDirection + 2, slot)}};
  }
  // Calls body(i, party) for a lane's four slots of a tile.
  template <typename Body>
  __device__ void for_parties(int tile, Body body) const {
    Quad<real> fields[4];
    for (int f = 0; f < 4; f++) fields[f] = across(kWeight + f, tile);
#pragma unroll
    for (int i = 0; i < 4; i++)
      body(i, Party<real>{kBlock * tile + 4 * (lane_index() % 4) + i,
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

  // For the centre that a thread block is likely to take when this one is done.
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

// Buffer 1 becomes x (Q K'). Buffer 3 takes each block's part of the squared lengths.
template <typename real>
__device__ void project(const Centre<real> &centre, const AttentionLayer<real> &layer) {
  const LeftSide<real> x = {centre.x()};
  real *parts = centre.wide(3, 1).data;
  for_shares<real>(centre.tiles, centre.blocks, [&](Share<real> &share) {
    share.multiply(x, ByWeights<real>{layer.query_key}, centre.blocks,
                   into(centre.wide(1, kScale)));
#pragma unroll 1
    for (int role = 0; centre.options.normalise && role < kRoleCount; role++)
      share.multiply(
          x, ByWeights<real>{layer.grams[role]}, centre.blocks,
          [&](const Place &place, const Quad<real> &sums) {
            centre.times_gram(layer.before.stage, role).quad(place) = sums;
            const Quad<real> own = x.operand.decoded(place);
            real part = 0;
            for (int i = 0; i < 4; i++) part = fma(sums[i], own[i], part);
            part = quad_sum(part);
            if (lane_index() % 4 == 0)
              parts[((place.block * kRoleCount + role) * centre.tiles + place.tile) * kBlock +
                    place.row] = part;
          });
  });
  const int slots = kBlock * centre.tiles;
  for (int i = blockDim.x - 1 - threadIdx.x; i < kRoleCount * slots; i += blockDim.x) {
    real length2 = 0;
    for (int block = 0; centre.options.normalise && block < centre.blocks; block++)
      length2 += parts[block * kRoleCount * slots + i];
    centre.at(StageLayout::field(layer.before.stage, kUnitFactors + i / slots), i % slots) =
        centre.options.normalise ? dpf_unit_factor(length2, centre.options.length_floor) : 1;
  }
}

// In buffer 2, turns a slot's products of query and keys into its attention, times each value's
// unit factor. Keeps the scores for the way back.
template <typename real>
__device__ void take_softmax(const Centre<real> &centre, int layer, int tile, int row) {
  const AttentionOptions<real> &options = centre.options;
  const Operand<real> matrix = centre.square(2, kSmallScale);
  const Party<real> own = centre.party(kBlock * tile + row);
  const int units = StageLayout::field(layer, kUnitFactors);
  const real query_factor = options.scale * centre.at(units + kQuery, own.slot);
  const int fillers = options.softmax_slots - centre.count;
  const real absent = -1e30f;

  real largest = fillers > 0 ? -DPF_LOGIT_SHIFT : absent;
#pragma unroll 2
  for (int other = 0; other < centre.tiles; other++) {
    Quad<real> scores = matrix.quad(tile, other, row), logits;
    const Quad<real> key_factors = centre.across(units + kKey, other);
    centre.for_parties(other, [&](int i, const Party<real> &party) {
      scores[i] *= query_factor * key_factors[i];
      logits[i] =
          party.slot < centre.count ? Bond<real>(options, own, party).logit(scores[i]) : absent;
      largest = fmax(largest, logits[i]);
    });
    centre.scores(layer).quad(tile, other, row) = scores;
    matrix.quad(tile, other, row) = logits;
  }
  for (int gap = 1; gap < 4; gap *= 2)
    largest = fmax(largest, __shfl_xor_sync(kAllLanes, largest, gap));

  real sum = 0;
#pragma unroll 2
  for (int other = 0; other < centre.tiles; other++) {
    const Quad<real> logits = matrix.quad(tile, other, row);
    for (int i = 0; i < 4; i++) sum += exponential(logits[i] - largest);
  }
  sum = quad_sum(sum) + (fillers > 0 ? fillers * exponential(-DPF_LOGIT_SHIFT - largest) : 0);
  const real log_sum = largest + log(sum);
  centre.set(StageLayout::field(layer, kLogSum), own.slot, log_sum);

#pragma unroll 2
  for (int other = 0; other < centre.tiles; other++) {
    Quad<real> values = matrix.quad(tile, other, row);
    const Quad<real> value_factors = centre.across(units + kValue, other);
    centre.for_parties(other, [&](int i, const Party<real> &party) {
      values[i] = exponential(values[i] - log_sum) * Bond<real>(options, own, party).factor() *
                  value_factors[i];
    });
    matrix.quad(tile, other, row) = matrix.encoded(values);
  }
}

template <typename real>
__device__ void find_norm(const Centre<real> &centre, int stage, int tile, int row) {
  real sum = 0, squares = 0;
  for_blocks<real>(
      centre.blocks, [&](int block) { return centre.features(stage).quad(tile, block, row); },
      [&](int, const Quad<real> &raw) {
        for (int i = 0; i < 4; i++) {
          sum += raw[i];
          squares = fma(raw[i], raw[i], squares);
        }
      });
  const real mean = quad_sum(sum) / centre.layout.width;
  const real variance = fma(-mean, mean, quad_sum(squares) / centre.layout.width);
  const int slot = kBlock * tile + row;
  centre.set(StageLayout::field(stage, kMean), slot, mean);
  centre.set(StageLayout::field(stage, kInverseDeviation), slot,
             1 / sqrt(variance + centre.options.variance_floor));
}

// From a layer's stage to the next.
template <typename real, bool kOnChip>
__global__ void __launch_bounds__(kMostAttentionWarps *kWarp)
    attend(SlotRows<real> in, StageLayout layout, AttentionOptions<real> options,
           const __grid_constant__ AttentionLayer<real> layer) {
  extern __shared__ uint4 shared[];
  const Centre<real> centre(in, layout, options, reinterpret_cast<real *>(shared), kOnChip);
  if (!centre.is_for_this_kernel()) return;
  const int tiles = centre.tiles, blocks = centre.blocks, l = layer.before.stage;
  centre.fetch_fields(kWeight, kU);
  for_slots(tiles, [&](int tile, int row) { centre.load_x(layer.before, tile, row); });
  project(centre, layer);
  for_shares<real>(tiles, tiles, [&](Share<real> &share) {
    share.multiply(LeftSide<real>{centre.wide(1, kScale)}, ByOperand<real, true>{centre.x()},
                   blocks, into(Tiles<real>(centre.square(2, 1))));
  });
  centre.prefetch_next(in, l);
  for_slots(tiles, [&](int tile, int row) { take_softmax(centre, l, tile, row); });
  const Operand<real> mixed = centre.wide(1, kSmallScale);
  for_shares<real>(tiles, blocks, [&](Share<real> &share) {
    share.multiply(LeftSide<real>{centre.square(2, kSmallScale)}, ByOperand<real>{centre.x()},
                   tiles, into(mixed));
  });
  for_shares<real>(tiles, blocks, [&](Share<real> &share) {
    share.add(LeftSide<real>{mixed}, ByWeights<real>{layer.value_output}, blocks);
    share.template drain<LeftSide<real>, ByWeights<real>>(
        [&](const Place &place) {
          Quad<real> start = centre.x().decoded(place);
          const Quad<real> bias = quad_of(layer.output_bias, place.block);
          for (int i = 0; i < 4; i++) start[i] += bias[i];
          return start;
        },
        into(centre.features(l + 1)));
  });
  for_slots(tiles, [&](int tile, int row) { find_norm(centre, l + 1, tile, row); });
  centre.store_fields(StageLayout::field(l, kUnitFactors), StageLayout::field(l + 1, kUnitFactors));
}

}  // namespace dpf
