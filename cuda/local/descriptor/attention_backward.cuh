// The way back through the layers of attention.cuh.
#pragma once

#include "local/descriptor/attention.cuh"

namespace dpf {

// Takes a slot's gradient back through a norm, in place and into buffer 2.
template <typename real>
__device__ void norm_back(const Centre<real> &centre, const Norm<real> &norm, int tile, int row) {
  struct Fetched {
    Quad<real> standardised, gradient;
  };
  const Standardiser<real> standardise = centre.standardiser(norm, kBlock * tile + row);
  const auto fetch = [&](int block) {
    Fetched fetched = {standardise(centre.features(norm.stage).quad(tile, block, row)),
                       centre.gradient().quad(tile, block, row)};
    const Quad<real> scale = quad_of(norm.scale, block);
    for (int i = 0; i < 4; i++) fetched.gradient[i] *= scale[i];
    return fetched;
  };
  real mean = 0, along = 0;
  for_blocks<real>(centre.blocks, fetch, [&](int, const Fetched &fetched) {
    for (int i = 0; i < 4; i++) {
      mean += fetched.gradient[i];
      along += fetched.gradient[i] * fetched.standardised[i];
    }
  });
  mean = quad_sum(mean) / centre.layout.width;
  along = quad_sum(along) / centre.layout.width;
  for_blocks<real>(centre.blocks, fetch, [&](int block, Fetched fetched) {
    for (int i = 0; i < 4; i++)
      fetched.gradient[i] =
          (fetched.gradient[i] - mean - along * fetched.standardised[i]) * standardise.factor;
    into(centre.gradient())({tile, block, row}, fetched.gradient);
    into(centre.wide(2, kSmallScale))({tile, block, row}, fetched.gradient);
  });
}

// One slot's sums over the others, but for what passes through the logits.
template <typename real>
struct PartyGradient {
  real by_weight = 0, by_direction[3] = {};

  __device__ void add(const Bond<real> &bond, const Party<real> &other, real by_factor) {
    by_weight += by_factor * bond.angle * other.weight;
    const real by_cosine = bond.angled ? by_factor * bond.weights : 0;
    for (int c = 0; c < 3; c++) by_direction[c] += by_cosine * other.direction[c];
  }
  __device__ void store(const Centre<real> &centre, int slot) const {
    for (int f = 0; f < 4; f++) {
      const real sum = quad_sum(f == 0 ? by_weight : by_direction[f - 1]);
      if (lane_index() % 4 == 0) centre.at(kByWeight + f, slot) += sum;
    }
  }
};

// `along` is the sum over the four lanes of the gradient by a unit vector, times that vector.
template <typename real>
__device__ void set_by_gram(const Centre<real> &centre, int layer, int role, int slot, real along) {
  const real factor = centre.at(StageLayout::field(layer, kUnitFactors + role), slot);
  centre.set(
      centre.layout.spare_field(kByGrams + role), slot,
      -dpf_unit_correction(quad_sum(along), factor, centre.options.length_floor) * factor * factor);
}

// For a slot as the one that attends. Buffer 3 holds the gradient by what take_softmax made. Copies
// the scores to buffer 2.
template <typename real>
__device__ void attender_back(const Centre<real> &centre, int layer, int tile, int row) {
  const Party<real> own = centre.party(kBlock * tile + row);
  const real log_sum = centre.at(StageLayout::field(layer, kLogSum), own.slot);
  const Tiles<real> copy = centre.square(2, 1), by_attention = centre.square(3, 1);
  for_blocks<real>(
      centre.tiles, [&](int other) { return centre.scores(layer).quad(tile, other, row); },
      [&](int other, const Quad<real> &scores) { copy.quad(tile, other, row) = scores; });

  // The gradient by a logit is softmax (by_softmax - mean). One pass sums the two terms apart.
  PartyGradient<real> by;
  real mean = 0, along = 0, along_per_mean = 0, by_weight_per_mean = 0;
#pragma unroll 2
  for (int other = 0; other < centre.tiles; other++) {
    const Quad<real> scores = copy.quad(tile, other, row);
    const Quad<real> by_products = by_attention.quad(tile, other, row);
    const Quad<real> factors =
        centre.across(StageLayout::field(layer, kUnitFactors + kValue), other);
    centre.for_parties(other, [&](int i, const Party<real> &party) {
      const Bond<real> bond(centre.options, own, party);
      const real softmax =
          party.slot < centre.count ? exponential(bond.logit(scores[i]) - log_sum) : 0;
      const real by_factor = by_products[i] * factors[i] * softmax,
                 term = by_factor * bond.factor();
      const real by_weight = (scores[i] + DPF_LOGIT_SHIFT) * party.weight;
      by.add(bond, party, by_factor);
      mean += term;
      by.by_weight += term * by_weight;
      by_weight_per_mean += softmax * by_weight;
      along += term * (bond.weights * scores[i]);
      along_per_mean += softmax * (bond.weights * scores[i]);
    });
  }
  mean = quad_sum(mean);
  centre.set(centre.layout.spare_field(kBySoftmaxMean), own.slot, mean);
  by.by_weight -= mean * by_weight_per_mean;
  by.store(centre, own.slot);
  set_by_gram(centre, layer, kQuery, own.slot, along - mean * along_per_mean);
}

// For a slot as the one attended to. Leaves in buffer 2 what take_softmax made, and in buffer 3 the
// gradient by what it took.
template <typename real>
__device__ void attended_back(const Centre<real> &centre, int layer, int tile, int column) {
  const Party<real> own = centre.party(kBlock * tile + column);
  const int units = StageLayout::field(layer, kUnitFactors);
  const real key_factor = centre.options.scale * centre.at(units + kKey, own.slot);
  const real value_factor = centre.at(units + kValue, own.slot);
  const Operand<real> attention = centre.square(2, kSmallScale),
                      by_dots = centre.square(3, kTinyScale);
  const int first_row = 4 * (lane_index() % 4);
  PartyGradient<real> by;
  real key_along = 0, value_along = 0;
#pragma unroll 1
  for (int other = 0; other < centre.tiles; other++) {
    const Quad<real> log_sums = centre.across(StageLayout::field(layer, kLogSum), other);
    const Quad<real> means = centre.across(centre.layout.spare_field(kBySoftmaxMean), other);
    const Quad<real> query_factors = centre.across(units + kQuery, other);
    Quad<real> first, second;
    centre.for_parties(other, [&](int i, const Party<real> &party) {
      const Bond<real> bond(centre.options, own, party);
      const real score = attention.at(other, tile, first_row + i, column);
      const real softmax =
          own.slot < centre.count ? exponential(bond.logit(score) - log_sums[i]) : 0;
      const real by_factor =
          by_dots.at(other, tile, first_row + i, column) * value_factor * softmax;
      const real term = by_factor * bond.factor(), by_logit = fma(-softmax, means[i], term);
      by.add(bond, party, by_factor);
      by.by_weight += by_logit * (score + DPF_LOGIT_SHIFT) * party.weight;
      key_along += by_logit * bond.weights * score;
      value_along += term;
      first[i] = softmax * bond.factor() * value_factor;
      second[i] = by_logit * bond.weights * key_factor * query_factors[i];
    });
    first = attention.encoded(first);
    second = by_dots.encoded(second);
    for (int i = 0; i < 4; i++) {
      attention.at(other, tile, first_row + i, column) = first[i];
      by_dots.at(other, tile, first_row + i, column) = second[i];
    }
  }
  by.store(centre, own.slot);
  set_by_gram(centre, layer, kKey, own.slot, key_along);
  set_by_gram(centre, layer, kValue, own.slot, value_along);
}

// Adds what comes through the attention's two operands, once attended_back has left them.
template <typename real>
__device__ void operands_back(const Centre<real> &centre, const AttentionLayer<real> &layer) {
  using Transposed = LeftSide<real, true>;
  const int tiles = centre.tiles, blocks = centre.blocks;
  for_shares<real>(tiles, blocks, [&](Share<real> &share) {
    share.add(Transposed{centre.square(2, kSmallScale)},
              ByOperand<real>{centre.wide(1, kSmallScale)}, tiles);
    share.template drain<Transposed, ByOperand<real>>(
        [&](const Place &place) { return centre.gradient().quad(place); }, into(centre.gradient()));
  });
  const int l = layer.before.stage;
  const bool normalise = centre.options.normalise;
  for (int role = 0; normalise && role < kRoleCount; role++)
    centre.prefetch(centre.times_gram(l, role));
  for_shares<real>(tiles, blocks, [&](Share<real> &share) {
    const Operand<real> by_dots = centre.square(3, kTinyScale);
    const ByOperand<real> x = {centre.x()};
    share.multiply(LeftSide<real>{by_dots}, x, tiles, into(centre.wide(1, kTinyScale)));
    share.multiply(Transposed{by_dots}, x, tiles, into(centre.wide(2, kTinyScale)));
  });
  for_shares<real>(tiles, blocks, [&](Share<real> &share) {
    share.add(LeftSide<real>{centre.wide(1, kTinyScale)}, ByWeights<real>{layer.key_query}, blocks);
    share.add(LeftSide<real>{centre.wide(2, kTinyScale)}, ByWeights<real>{layer.query_key}, blocks);
    share.template drain<LeftSide<real>, ByWeights<real>>(
        [&](const Place &place) {
          Quad<real> start = centre.gradient().quad(place);
          for (int role = 0; role < kRoleCount; role++) {
            const Quad<real> term =
                normalise ? centre.times_gram(l, role).quad(place) : Quad<real>{};
            const real factor = centre.at(centre.layout.spare_field(kByGrams + role),
                                          kBlock * place.tile + place.row);
            for (int i = 0; i < 4; i++) start[i] = fma(normalise ? factor : 0, term[i], start[i]);
          }
          return start;
        },
        into(centre.gradient()));
  });
}

// From the gradient by the next stage, after its norm, to the gradient by the layer's own.
template <typename real, bool kOnChip>
__global__ void __launch_bounds__(kMostAttentionWarps *kWarp)
    attend_back(SlotRows<real> in, StageLayout layout, AttentionOptions<real> options,
                const __grid_constant__ AttentionLayer<real> layer) {
  extern __shared__ uint4 shared[];
  const Centre<real> centre(in, layout, options, reinterpret_cast<real *>(shared), kOnChip);
  if (!centre.is_for_this_kernel()) return;
  const int tiles = centre.tiles, blocks = centre.blocks, l = layer.before.stage;
  centre.fetch_fields(kWeight, kU);
  centre.fetch_fields(StageLayout::field(l, kUnitFactors), StageLayout::field(l + 1, 0));
  centre.fetch_fields(kByWeight, kByS);
  for_slots(tiles, [&](int tile, int row) {
    centre.load_x(layer.before, tile, row);
    norm_back(centre, layer.after, tile, row);
  });
  centre.prefetch(centre.scores(l));
  const Operand<real> by_mixed = centre.wide(1, kSmallScale);
  for_shares<real>(tiles, blocks, [&](Share<real> &share) {
    share.multiply(LeftSide<real>{centre.wide(2, kSmallScale)},
                   ByWeights<real>{layer.value_output_back}, blocks, into(by_mixed));
  });
  for_shares<real>(tiles, tiles, [&](Share<real> &share) {
    share.multiply(LeftSide<real>{by_mixed}, ByOperand<real, true>{centre.x()}, blocks,
                   into(Tiles<real>(centre.square(3, 1))));
  });
  for_slots(tiles, [&](int tile, int row) { attender_back(centre, l, tile, row); });
  for_slots(tiles, [&](int tile, int column) { attended_back(centre, l, tile, column); });
  for (const int stage : {l, l + 1, layout.layer_count + 1}) centre.prefetch_next(in, stage);
  operands_back(centre, layer);
  centre.store_fields(kByWeight, kByS);
}

}  // namespace dpf
