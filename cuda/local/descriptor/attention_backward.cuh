// The way back through the layers of attention.cuh.
#pragma once

#include "local/descriptor/attention.cuh"

namespace dpf {

// Takes a slot's gradient back through a norm, in place and into buffer 2.
template <typename real>
__device__ void norm_backward(const Center<real> &center, const Norm<real> &norm, int tile,
                              int row) {
  struct Fetched {
    Quad<real> standardised, gradient;
  };
  const Standardiser<real> standardise = center.standardiser(norm, kBlock * tile + row);
  const auto fetch = [&](int block) {
    Fetched fetched = {standardise(center.features(norm.stage).quad(tile, block, row)),
                       center.gradient().quad(tile, block, row)};
    const Quad<real> scale = quad_of(norm.scale, block);
    for (int i = 0; i < 4; i++) fetched.gradient[i] *= scale[i];
    return fetched;
  };
  real mean = 0, along = 0;
  for_blocks<real>(center.blocks, fetch, [&](int, const Fetched &fetched) {
    for (int i = 0; i < 4; i++) {
      mean += fetched.gradient[i];
      along += fetched.gradient[i] * fetched.standardised[i];
    }
  });
  mean = quad_sum(mean) / center.layout.width;
  along = quad_sum(along) / center.layout.width;
  for_blocks<real>(center.blocks, fetch, [&](int block, Fetched fetched) {
    for (int i = 0; i < 4; i++)
      fetched.gradient[i] =
          (fetched.gradient[i] - mean - along * fetched.standardised[i]) * standardise.factor;
    into(center.gradient())({tile, block, row}, fetched.gradient);
    into(center.wide(2, kSmallScale))({tile, block, row}, fetched.gradient);
  });
}

// One slot's sums over the others, but for what passes through the logits.
template <typename real>
struct TokenGradient {
  real grad_weight = 0, grad_direction[3] = {};

  __device__ void add(const TokenPair<real> &pair, const Token<real> &other, real grad_factor) {
    grad_weight += grad_factor * pair.angle * other.weight;
    const real grad_cosine = pair.angled ? grad_factor * pair.weights : 0;
    for (int c = 0; c < 3; c++) grad_direction[c] += grad_cosine * other.direction[c];
  }
  __device__ void store(const Center<real> &center, int slot) const {
    for (int f = 0; f < 4; f++) {
      const real sum = quad_sum(f == 0 ? grad_weight : grad_direction[f - 1]);
      if (lane_index() % 4 == 0) center.at(kGradWeight + f, slot) += sum;
    }
  }
};

// `along` is the sum over the four lanes of the gradient by a unit vector, times that vector.
template <typename real>
__device__ void set_grad_gram(const Center<real> &center, int layer, int role, int slot,
                              real along) {
  const real factor = center.at(StageLayout::field(layer, kUnitFactors + role), slot);
  center.set(
      center.layout.spare_field(kGradGrams + role), slot,
      -dpf_unit_correction(quad_sum(along), factor, center.options.length_floor) * factor * factor);
}

// For a slot as the one that attends. Buffer 3 holds the gradient by what take_softmax made. Copies
// the scores to buffer 2.
template <typename real>
__device__ void attender_backward(const Center<real> &center, int layer, int tile, int row) {
  const Token<real> own = center.token(kBlock * tile + row);
  const real log_sum = center.at(StageLayout::field(layer, kLogSum), own.slot);
  const Tiles<real> copy = center.square(2, 1), grad_attention = center.square(3, 1);
  for_blocks<real>(
      center.tiles, [&](int other) { return center.scores(layer).quad(tile, other, row); },
      [&](int other, const Quad<real> &scores) { copy.quad(tile, other, row) = scores; });

  // The gradient by a logit is softmax (grad_softmax - mean). One pass sums the two terms apart.
  TokenGradient<real> own_grad;
  real mean = 0, along = 0, along_per_mean = 0, grad_weight_per_mean = 0;
#pragma unroll 2
  for (int other = 0; other < center.tiles; other++) {
    const Quad<real> scores = copy.quad(tile, other, row);
    const Quad<real> grad_products = grad_attention.quad(tile, other, row);
    const Quad<real> factors =
        center.across(StageLayout::field(layer, kUnitFactors + kValue), other);
    center.for_tokens(other, [&](int i, const Token<real> &token) {
      const TokenPair<real> pair(center.options, own, token);
      const real softmax =
          token.slot < center.count ? exponential(pair.logit(scores[i]) - log_sum) : 0;
      const real grad_factor = grad_products[i] * factors[i] * softmax,
                 term = grad_factor * pair.factor();
      const real grad_weight = (scores[i] + DPF_LOGIT_SHIFT) * token.weight;
      own_grad.add(pair, token, grad_factor);
      mean += term;
      own_grad.grad_weight += term * grad_weight;
      grad_weight_per_mean += softmax * grad_weight;
      along += term * (pair.weights * scores[i]);
      along_per_mean += softmax * (pair.weights * scores[i]);
    });
  }
  mean = quad_sum(mean);
  center.set(center.layout.spare_field(kGradSoftmaxMean), own.slot, mean);
  own_grad.grad_weight -= mean * grad_weight_per_mean;
  own_grad.store(center, own.slot);
  set_grad_gram(center, layer, kQuery, own.slot, along - mean * along_per_mean);
}

// For a slot as the one attended to. Leaves in buffer 2 what take_softmax made, and in buffer 3 the
// gradient by what it took.
template <typename real>
__device__ void attended_backward(const Center<real> &center, int layer,
                                  const OperandScales &scales, int tile, int column) {
  const Token<real> own = center.token(kBlock * tile + column);
  const int units = StageLayout::field(layer, kUnitFactors);
  const real key_factor = center.options.scale * center.at(units + kKey, own.slot);
  const real value_factor = center.at(units + kValue, own.slot);
  const Operand<real> attention = center.square(2, scales.attention),
                      grad_dots = center.square(3, scales.grad_dots);
  const int first_row = 4 * (lane_index() % 4);
  TokenGradient<real> own_grad;
  real key_along = 0, value_along = 0;
#pragma unroll 1
  for (int other = 0; other < center.tiles; other++) {
    const Quad<real> log_sums = center.across(StageLayout::field(layer, kLogSum), other);
    const Quad<real> means = center.across(center.layout.spare_field(kGradSoftmaxMean), other);
    const Quad<real> query_factors = center.across(units + kQuery, other);
    Quad<real> first, second;
    center.for_tokens(other, [&](int i, const Token<real> &token) {
      const TokenPair<real> pair(center.options, own, token);
      const real score = attention.at(other, tile, first_row + i, column);
      const real softmax =
          own.slot < center.count ? exponential(pair.logit(score) - log_sums[i]) : 0;
      const real grad_factor =
          grad_dots.at(other, tile, first_row + i, column) * value_factor * softmax;
      const real term = grad_factor * pair.factor(), grad_logit = fma(-softmax, means[i], term);
      own_grad.add(pair, token, grad_factor);
      own_grad.grad_weight += grad_logit * (score + DPF_LOGIT_SHIFT) * token.weight;
      key_along += grad_logit * pair.weights * score;
      value_along += term;
      first[i] = softmax * pair.factor() * value_factor;
      second[i] = grad_logit * pair.weights * key_factor * query_factors[i];
    });
    first = attention.encoded(first);
    second = grad_dots.encoded(second);
    for (int i = 0; i < 4; i++) {
      attention.at(other, tile, first_row + i, column) = first[i];
      grad_dots.at(other, tile, first_row + i, column) = second[i];
    }
  }
  own_grad.store(center, own.slot);
  set_grad_gram(center, layer, kKey, own.slot, key_along);
  set_grad_gram(center, layer, kValue, own.slot, value_along);
}

// Adds what comes through the attention's two operands, once attended_backward has left them.
template <typename real>
__device__ void operands_backward(const Center<real> &center, const AttentionLayer<real> &layer) {
  using Transposed = LeftSide<real, true>;
  const OperandScales &scales = layer.scales;
  const int tiles = center.tiles, blocks = center.blocks;
  for_shares<real>(tiles, blocks, [&](Share<real> &share) {
    share.add(Transposed{center.square(2, scales.attention)},
              ByOperand<real>{center.wide(1, scales.grad_mixed)}, tiles);
    share.template drain<Transposed, ByOperand<real>>(
        [&](const Place &place) { return center.gradient().quad(place); }, into(center.gradient()));
  });
  const int l = layer.before.stage;
  const bool normalise = center.options.normalise;
  for (int role = 0; normalise && role < kRoleCount; role++)
    center.prefetch(center.times_gram(l, role));
  for_shares<real>(tiles, blocks, [&](Share<real> &share) {
    const Operand<real> grad_dots = center.square(3, scales.grad_dots);
    const ByOperand<real> x = {center.x()};
    share.multiply(LeftSide<real>{grad_dots}, x, tiles, into(center.wide(1, scales.grad_dots)));
    share.multiply(Transposed{grad_dots}, x, tiles, into(center.wide(2, scales.grad_dots)));
  });
  for_shares<real>(tiles, blocks, [&](Share<real> &share) {
    share.add(LeftSide<real>{center.wide(1, scales.grad_dots)}, ByWeights<real>{layer.key_query},
              blocks);
    share.add(LeftSide<real>{center.wide(2, scales.grad_dots)}, ByWeights<real>{layer.query_key},
              blocks);
    share.template drain<LeftSide<real>, ByWeights<real>>(
        [&](const Place &place) {
          Quad<real> start = center.gradient().quad(place);
          for (int role = 0; role < kRoleCount; role++) {
            const Quad<real> term =
                normalise ? center.times_gram(l, role).quad(place) : Quad<real>{};
            const real factor = center.at(center.layout.spare_field(kGradGrams + role),
                                          kBlock * place.tile + place.row);
            for (int i = 0; i < 4; i++) start[i] = fma(normalise ? factor : 0, term[i], start[i]);
          }
          return start;
        },
        into(center.gradient()));
  });
}

// From the gradient by the next stage, after its norm, to the gradient by the layer's own.
template <typename real, bool kOnChip>
__global__ void __launch_bounds__(kMostAttentionWarps<real> *kWarp)
    attend_backward(SlotRows<real> in, StageLayout layout, AttentionOptions<real> options,
                    const __grid_constant__ AttentionLayer<real> layer) {
  await_earlier_kernels();
  extern __shared__ uint4 shared[];
  const Center<real> center(in, layout, options, reinterpret_cast<real *>(shared), kOnChip);
  if (!center.is_for_this_kernel()) return;
  const int tiles = center.tiles, blocks = center.blocks, l = layer.before.stage;
  center.fetch_fields(kWeight, kU);
  center.fetch_fields(StageLayout::field(l, kUnitFactors), StageLayout::field(l + 1, 0));
  center.fetch_fields(kGradWeight, kGradS);
  for_slots(tiles, [&](int tile, int row) {
    center.load_x(layer.before, tile, row);
    norm_backward(center, layer.after, tile, row);
  });
  center.prefetch(center.scores(l));
  const Operand<real> grad_mixed = center.wide(1, layer.scales.grad_mixed);
  for_shares<real>(tiles, blocks, [&](Share<real> &share) {
    share.multiply(LeftSide<real>{center.wide(2, kSmallScale)},
                   ByWeights<real>{layer.value_output_backward}, blocks, into(grad_mixed));
  });
  for_shares<real>(tiles, tiles, [&](Share<real> &share) {
    share.multiply(LeftSide<real>{grad_mixed}, ByOperand<real, true>{center.x()}, blocks,
                   into(Tiles<real>(center.square(3, 1))));
  });
  for_slots(tiles, [&](int tile, int row) { attender_backward(center, l, tile, row); });
  for_slots(tiles, [&](int tile, int column) {
    attended_backward(center, l, layer.scales, tile, column);
  });
  for (const int stage : {l, l + 1, layout.layer_count + 1}) center.prefetch_next(in, stage);
  operands_backward(center, layer);
  center.store_fields(kGradWeight, kGradS);
}

}  // namespace dpf
