// Attention layers (see model.h). A thread block takes a center, and keeps its matrices in shared
// memory as far as they fit.
//
// Queries, keys and values are never formed, since they would not. With x the features and a 1
// after them, and Q, K, V and O the weights, q[i] . k[j] is x[i] (Q K') x[j], the squared length of
// q is x (Q Q') x, and the output is (a x) (V O). So x is the only matrix that all slots share.
#pragma once

#include "local/descriptor/attention_center.cuh"

namespace dpf {

// Buffer 1 becomes x (Q K'). Buffer 3 takes each block's part of the squared lengths.
template <typename real>
__device__ void project(const Center<real> &center, const AttentionLayer<real> &layer) {
  const LeftSide<real> x = {center.x()};
  real *parts = center.wide(3, 1).data;
  for_shares<real>(center.tiles, center.blocks, [&](Share<real> &share) {
    share.multiply(x, ByWeights<real>{layer.query_key}, center.blocks,
                   into(center.wide(1, layer.scales.query_key)));
#pragma unroll 1
    for (int role = 0; center.options.normalise && role < kRoleCount; role++)
      share.multiply(
          x, ByWeights<real>{layer.grams[role]}, center.blocks,
          [&](const Place &place, const Quad<real> &sums) {
            center.times_gram(layer.before.stage, role).quad(place) = sums;
            const Quad<real> own = x.operand.decoded(place);
            real part = 0;
            for (int i = 0; i < 4; i++) part = fma(sums[i], own[i], part);
            part = quad_sum(part);
            if (lane_index() % 4 == 0)
              parts[((place.block * kRoleCount + role) * center.tiles + place.tile) * kBlock +
                    place.row] = part;
          });
  });
  const int slots = kBlock * center.tiles;
  for (int i = blockDim.x - 1 - threadIdx.x; i < kRoleCount * slots; i += blockDim.x) {
    real length2 = 0;
    for (int block = 0; center.options.normalise && block < center.blocks; block++)
      length2 += parts[block * kRoleCount * slots + i];
    center.at(StageLayout::field(layer.before.stage, kUnitFactors + i / slots), i % slots) =
        center.options.normalise ? dpf_unit_factor(length2, center.options.length_floor) : 1;
  }
}

// In `matrix`, turns a slot's products of query and keys into its attention, times each value's
// unit factor. Keeps the scores for the way back.
template <typename real>
__device__ void take_softmax(const Center<real> &center, int layer, const Operand<real> &matrix,
                             int tile, int row) {
  const AttentionOptions<real> &options = center.options;
  const Token<real> own = center.token(kBlock * tile + row);
  const int units = StageLayout::field(layer, kUnitFactors);
  const real query_factor = options.scale * center.at(units + kQuery, own.slot);
  const int fillers = options.softmax_slots - center.count;
  const real absent = -1e30f;

  real largest = fillers > 0 ? -DPF_LOGIT_SHIFT : absent;
#pragma unroll 2
  for (int other = 0; other < center.tiles; other++) {
    Quad<real> scores = matrix.quad(tile, other, row), logits;
    const Quad<real> key_factors = center.across(units + kKey, other);
    center.for_tokens(other, [&](int i, const Token<real> &token) {
      scores[i] *= query_factor * key_factors[i];
      logits[i] = token.slot < center.count ? TokenPair<real>(options, own, token).logit(scores[i])
                                            : absent;
      largest = fmax(largest, logits[i]);
    });
    center.scores(layer).quad(tile, other, row) = scores;
    matrix.quad(tile, other, row) = logits;
  }
  for (int gap = 1; gap < 4; gap *= 2)
    largest = fmax(largest, __shfl_xor_sync(kAllLanes, largest, gap));

  real sum = 0;
#pragma unroll 2
  for (int other = 0; other < center.tiles; other++) {
    const Quad<real> logits = matrix.quad(tile, other, row);
    for (int i = 0; i < 4; i++) sum += exponential(logits[i] - largest);
  }
  sum = quad_sum(sum) + (fillers > 0 ? fillers * exponential(-DPF_LOGIT_SHIFT - largest) : 0);
  const real log_sum = largest + log(sum);
  center.set(StageLayout::field(layer, kLogSum), own.slot, log_sum);

  DPF_UNROLL_TWICE
  for (int other = 0; other < center.tiles; other++) {
    Quad<real> values = matrix.quad(tile, other, row);
    const Quad<real> value_factors = center.across(units + kValue, other);
    center.for_tokens(other, [&](int i, const Token<real> &token) {
      values[i] = exponential(values[i] - log_sum) * TokenPair<real>(options, own, token).factor() *
                  value_factors[i];
    });
    matrix.quad(tile, other, row) = matrix.encoded(values);
  }
}

template <typename real>
__device__ void find_norm(const Center<real> &center, int stage, int tile, int row) {
  real sum = 0, squares = 0;
  for_blocks<real>(
      center.blocks, [&](int block) { return center.features(stage).quad(tile, block, row); },
      [&](int, const Quad<real> &raw) {
        for (int i = 0; i < 4; i++) {
          sum += raw[i];
          squares = fma(raw[i], raw[i], squares);
        }
      });
  const real mean = quad_sum(sum) / center.layout.width;
  const real variance = fma(-mean, mean, quad_sum(squares) / center.layout.width);
  const int slot = kBlock * tile + row;
  center.set(StageLayout::field(stage, kMean), slot, mean);
  center.set(StageLayout::field(stage, kInverseDeviation), slot,
             1 / sqrt(variance + center.options.variance_floor));
}

// From a layer's stage to the next.
template <typename real, bool kOnChip>
__global__ void __launch_bounds__(kMostAttentionWarps<real> *kWarp)
    attend(SlotRows<real> in, StageLayout layout, AttentionOptions<real> options,
           const __grid_constant__ AttentionLayer<real> layer) {
  await_earlier_kernels();
  extern __shared__ uint4 shared[];
  const Center<real> center(in, layout, options, reinterpret_cast<real *>(shared), kOnChip);
  if (!center.is_for_this_kernel()) return;
  const int tiles = center.tiles, blocks = center.blocks, l = layer.before.stage;
  center.fetch_fields(kWeight, kU);
  for_slots(tiles, [&](int tile, int row) { center.load_x(layer.before, tile, row); });
  project(center, layer);
  for_shares<real>(tiles, tiles, [&](Share<real> &share) {
    share.multiply(LeftSide<real>{center.wide(1, layer.scales.query_key)},
                   ByOperand<real, true>{center.x()}, blocks,
                   into(Tiles<real>(center.square(2, 1))));
  });
  center.prefetch_next(in, l);
  const Operand<real> attention = center.square(2, layer.scales.attention);
  for_slots(tiles, [&](int tile, int row) { take_softmax(center, l, attention, tile, row); });
  const Operand<real> mixed = center.wide(1, layer.scales.attention);
  for_shares<real>(tiles, blocks, [&](Share<real> &share) {
    share.multiply(LeftSide<real>{attention}, ByOperand<real>{center.x()}, tiles, into(mixed));
  });
  for_shares<real>(tiles, blocks, [&](Share<real> &share) {
    share.add(LeftSide<real>{mixed}, ByWeights<real>{layer.value_output}, blocks);
    share.template drain<LeftSide<real>, ByWeights<real>>(
        [&](const Place &place) {
          Quad<real> start = center.x().decoded(place);
          const Quad<real> bias = quad_of(layer.output_bias, place.block);
          for (int i = 0; i < 4; i++) start[i] += bias[i];
          return start;
        },
        into(center.features(l + 1)));
  });
  for_slots(tiles, [&](int tile, int row) { find_norm(center, l + 1, tile, row); });
  center.store_fields(StageLayout::field(l, kUnitFactors), StageLayout::field(l + 1, kUnitFactors));
}

}  // namespace dpf
