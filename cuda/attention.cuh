// One attention layer (see model.h) in four kernels, each with a warp for each tile of slots.
//
// Queries, keys and values are stored as projected, beside the factors that make them units. Only
// scores are stored of the attention, which is formed from them wherever it is an operand.
#pragma once

#include "features.cuh"
#include "model.h"

namespace dpf {

enum Role { kQuery, kKey, kValue, kMixed };

// See operands.cuh: attention and gradients are small.
constexpr float kSmallScale = 1024;

#ifndef DPF_ATTENTION_WARPS
#define DPF_ATTENTION_WARPS 12
#endif
constexpr int kAttentionBlocks = DPF_ATTENTION_WARPS / kTileWarps;  // on an SM

template <typename real>
struct AttentionLayer {
  int index;
  bool normalise, by_angle, skip_self;
  int softmax_slots;
  real scale, length_floor, variance_floor;
  Matrix project, project_back, output, output_back;
  const real *project_bias, *output_bias;
  Norm<real> before, after;
};

__device__ inline float exponential(float x) { return __expf(x); }
__device__ inline double exponential(double x) { return exp(x); }

// What attention between two slots needs of each.
template <typename real>
struct Party {
  int slot;
  real weight, direction[3];
  real log_sum, by_mean;  // of its softmax, if it is the one that attends
};

// Slot i attends to slot j.
template <typename real>
struct Attention {
  real weights, logit, angle;
  bool counts, angled;

  __device__ Attention(const AttentionLayer<real> &layer, int count, const Party<real> &i,
                       const Party<real> &j, real score)
      : weights(i.weight * j.weight),
        logit(fma(score, weights, DPF_LOGIT_SHIFT * (weights - 1))),
        counts(j.slot < count) {
    const bool skipped = layer.skip_self && i.slot == j.slot;
    angled = layer.by_angle && !skipped;
    real cosine = 0;
    for (int c = 0; c < 3; c++) cosine += i.direction[c] * j.direction[c];
    angle = angled ? cosine : !skipped;
  }
  __device__ real softmax(const Party<real> &i) const {
    return counts ? exponential(logit - i.log_sum) : 0;
  }
  __device__ real factor() const { return weights * angle; }
};

// One slot's sums over the others on the way back.
template <typename real>
struct PartyGradient {
  real by_weight = 0, by_direction[3] = {};
  real along = 0;  // of its query or key

  // Returns the gradient by the score. `other` is whichever of the two this is not.
  __device__ real add(const Attention<real> &attention, const Party<real> &i,
                      const Party<real> &other, real score, real by_attention, bool wanted) {
    const real softmax = attention.softmax(i);
    const real by_logit = softmax * fma(by_attention, attention.factor(), -i.by_mean);
    const real by_score = by_logit * attention.weights, by_factor = by_attention * softmax;
    if (!wanted) return by_score;
    by_weight +=
        (by_factor * attention.angle + by_logit * (score + DPF_LOGIT_SHIFT)) * other.weight;
    const real by_cosine = attention.angled ? by_factor * attention.weights : 0;
    for (int c = 0; c < 3; c++) by_direction[c] += by_cosine * other.direction[c];
    along += by_score * score;
    return by_score;
  }
  __device__ void store(const SlotTile<real> &own, int h) const {
    own.add_to(kByWeight, h, by_weight);
    for (int c = 0; c < 3; c++) own.add_to(kByDirection + c, h, by_direction[c]);
  }
};

// A tile's view of a layer.
template <typename real>
struct LayerTile : SlotTile<real> {
  const AttentionLayer<real> &layer;

  __device__ int field(int which) const { return StageLayout::field(layer.index, which); }
  __device__ Tiles<real> vectors(int role) const { return vectors_in(layer.index, role); }
  // The gradient by a role's vectors. kMixed, on the way out, is the attended values themselves.
  __device__ Tiles<real> spare(int role) const {
    return vectors_in(this->layout.layer_count, role);
  }
  __device__ Tiles<real> scores() const { return scores_in(layer.index); }
  __device__ Tiles<real> by_attention() const { return scores_in(this->layout.layer_count); }

  __device__ Party<real> party(int h) const {
    return {this->slot(h),
            this->at(kWeight, h),
            {this->at(kDirection, h), this->at(kDirection + 1, h), this->at(kDirection + 2, h)},
            0,
            0};
  }
  struct Parties {
    Party<real> of[4];
  };
  __device__ Parties parties(int other, bool attending = false) const {
    Quad<real> fields[6] = {};
    for (int f = 0; f < 4; f++) fields[f] = this->across(kWeight + f, other);
    if (attending) {
      fields[4] = this->across(field(kLogSum), other);
      fields[5] = this->across(this->layout.by_softmax_mean(), other);
    }
    Parties all;
    for (int i = 0; i < 4; i++)
      all.of[i] = {kBlock * other + 4 * (lane_index() % 4) + i,
                   fields[0][i],
                   {fields[1][i], fields[2][i], fields[3][i]},
                   fields[4][i],
                   fields[5][i]};
    return all;
  }

  // Multiplies by a role's vectors, summing over slots, and stores the gradient by another's from
  // before they were made units. `along(h)` is called once the first panel has been formed.
  template <typename Load, typename Form, typename Along>
  __device__ void find_vector_gradient(int role, const ByTiles<real> &right, Load load, Form form,
                                       Along along) const {
    real factors[2], corrections[2];
    for (int h = 0; h < 2; h++) factors[h] = this->at(field(kUnitFactors + role), h);
    multiply_tile<real>(
        this->tile_count(), this->layout.hidden_blocks, load, form, kSmallScale, right,
        [&](int block) { return vectors(role).load(this->tile, block); },
        [&](int block, Fragment<real> sum, const Fragment<real> &raw) {
          for (int h = 0; block == 0 && h < 2; h++)
            corrections[h] = layer.normalise ? dpf_unit_correction(quad_sum(along(h)), factors[h],
                                                                   layer.length_floor)
                                             : 0;
          for_fragment([&](int h, int i) {
            sum.row[h][i] =
                (sum.row[h][i] - raw.row[h][i] * factors[h] * corrections[h]) * factors[h];
          });
          spare(role).store(this->tile, block, sum);
        });
  }

  // Multiplies this tile of `left` by `right`.
  template <typename Right, typename Fetch, typename Finish>
  __device__ void multiply(const Tiles<real> &left, float scale, const Right &right,
                           int block_count, Fetch fetch, Finish finish) const {
    multiply_tile<real>(
        left.blocks, block_count, [&](int inner) { return left.load(this->tile, inner); },
        [](int, const Fragment<real> &loaded, bool) { return loaded; }, scale, right, fetch,
        finish);
  }

 private:
  __device__ Tiles<real> vectors_in(int index, int role) const {
    return {this->slots.data + this->layout.vectors(index, role), this->layout.hidden_blocks};
  }
  __device__ Tiles<real> scores_in(int index) const {
    return {this->slots.data + this->layout.scores(index), this->tile_count()};
  }
};

#define DPF_ATTENTION_KERNEL(name)                                       \
  template <typename real>                                               \
  __global__ void __launch_bounds__(kTileWarps *kWarp, kAttentionBlocks) \
      name(SlotRows<real> in, StageLayout layout, AttentionLayer<real> layer)

// From the features to queries, keys and values.
DPF_ATTENTION_KERNEL(project) {
  const LayerTile<real> own = {own_tile(in, layout), layer};
  if (own.is_empty()) return;
  const StoredFeatures<real> x(layer.before, own);
  x.prefetch();
#pragma unroll 1
  for (int role = kQuery; role <= kValue; role++) {
    const int first = role * layout.hidden_blocks;
    real lengths2[2] = {};
    multiply_tile<real>(
        layout.width_blocks, layout.hidden_blocks, [&](int inner) { return x.fetch(inner); },
        [&](int, const auto &loaded, bool) { return x.form(loaded); }, kScale,
        ByWeights<real>{layer.project, first},
        [&](int block) { return quad_of(layer.project_bias, first + block); },
        [&](int block, Fragment<real> sum, const Quad<real> &bias) {
          for_fragment([&](int h, int i) {
            sum.row[h][i] += bias[i];
            lengths2[h] += sum.row[h][i] * sum.row[h][i];
          });
          own.vectors(role).store(own.tile, block, sum);
        });
    for (int h = 0; h < 2; h++)
      own.set(own.field(kUnitFactors + role), h,
              layer.normalise ? dpf_unit_factor(quad_sum(lengths2[h]), layer.length_floor) : 1);
  }
}

// A softmax's largest logit so far, and its sum relative to that.
template <typename real>
struct RunningSum {
  real largest = -1e30f, sum = 0;

  __device__ void raise_to(real logit) {
    const real raised = fmax(largest, logit);
    sum *= exponential(largest - raised);
    largest = raised;
  }
  __device__ real log_sum(int fillers) {
    real all = fmax(largest, __shfl_xor_sync(kAllLanes, largest, 1));
    all = fmax(all, __shfl_xor_sync(kAllLanes, all, 2));
    raise_to(fillers > 0 ? fmax(all, real{-DPF_LOGIT_SHIFT}) : all);
    const real filled = fillers > 0 ? fillers * exponential(-DPF_LOGIT_SHIFT - largest) : 0;
    return largest + log(quad_sum(sum) + filled);
  }
};

template <typename real>
__device__ void find_scores(const LayerTile<real> &own, Party<real> (&parties)[2]) {
  RunningSum<real> sums[2];
  real factors[2];
  for (int h = 0; h < 2; h++)
    factors[h] = own.layer.scale * own.at(own.field(kUnitFactors + kQuery), h);
  own.multiply(
      own.vectors(kQuery), kScale, ByTransposedTiles<real>{{own.vectors(kKey), kScale}},
      own.tile_count(),
      [&](int other) { return own.across(own.field(kUnitFactors + kKey), other); },
      [&](int other, Fragment<real> scores, const Quad<real> &key_factors) {
        const auto others = own.parties(other);
        for (int h = 0; h < 2; h++) {
          real logits[4], largest = sums[h].largest;
          for (int i = 0; i < 4; i++) {
            scores.row[h][i] *= factors[h] * key_factors[i];
            const Attention<real> attention(own.layer, own.count, parties[h], others.of[i],
                                            scores.row[h][i]);
            logits[i] = attention.counts ? attention.logit : -2e30f;
            largest = fmax(largest, logits[i]);
          }
          sums[h].raise_to(largest);
          for (int i = 0; i < 4; i++) sums[h].sum += exponential(logits[i] - largest);
        }
        own.scores().store(own.tile, other, scores);
      });
  for (int h = 0; h < 2; h++) {
    parties[h].log_sum = sums[h].log_sum(own.layer.softmax_slots - own.count);
    own.set(own.field(kLogSum), h, parties[h].log_sum);
  }
}

template <typename real>
__device__ void mix_values(const LayerTile<real> &own, const Party<real> (&parties)[2]) {
  multiply_tile<real>(
      own.tile_count(), own.layout.hidden_blocks,
      [&](int other) { return own.scores().load(own.tile, other); },
      [&](int other, Fragment<real> values, bool) {
        const auto others = own.parties(other);
        const Quad<real> factors = own.across(own.field(kUnitFactors + kValue), other);
        for_fragment([&](int h, int i) {
          const Attention<real> attention(own.layer, own.count, parties[h], others.of[i],
                                          values.row[h][i]);
          values.row[h][i] = attention.softmax(parties[h]) * attention.factor() * factors[i];
        });
        return values;
      },
      kSmallScale, ByTiles<real>{own.vectors(kValue), kScale}, [](int) { return 0; },
      [&](int block, const Fragment<real> &sum, int) {
        own.spare(kMixed).store(own.tile, block, sum);
      });
}

// From queries, keys and values to the next stage.
DPF_ATTENTION_KERNEL(attend) {
  const LayerTile<real> own = {own_tile(in, layout), layer};
  if (own.is_empty()) return;
  for (int role = kQuery; role <= kValue; role++) own.vectors(role).prefetch_tile(own.tile);
  Party<real> parties[2] = {own.party(0), own.party(1)};
  find_scores(own, parties);
  own.features(layer.index).prefetch_tile(own.tile);
  mix_values(own, parties);

  const StoredFeatures<real> x(layer.before, own);
  real sums[2] = {}, squares[2] = {};
  own.multiply(
      own.spare(kMixed), kSmallScale, ByWeights<real>{layer.output, 0}, layout.width_blocks,
      [&](int block) {
        Fragment<real> start = x.load(block);
        const Quad<real> bias = quad_of(layer.output_bias, block);
        for_fragment([&](int h, int i) { start.row[h][i] += bias[i]; });
        return start;
      },
      [&](int block, Fragment<real> sum, const Fragment<real> &start) {
        for_fragment([&](int h, int i) {
          sums[h] += sum.row[h][i] += start.row[h][i];
          squares[h] += sum.row[h][i] * sum.row[h][i];
        });
        own.features(layer.index + 1).store(own.tile, block, sum);
      });
  for (int h = 0; h < 2; h++) {
    const real mean = quad_sum(sums[h]) / layout.width;
    const real variance = fma(-mean, mean, quad_sum(squares[h]) / layout.width);
    own.set(StageLayout::field(layer.index + 1, kMean), h, mean);
    own.set(StageLayout::field(layer.index + 1, kInverseDeviation), h,
            1 / sqrt(variance + layer.variance_floor));
  }
}

template <typename real>
struct TwoFragments {
  Fragment<real> first, second;
};

// Leaves the gradient by the next stage in place of the half-finished one.
template <typename real>
__device__ void find_mixed_gradient(const LayerTile<real> &own) {
  StoredFeatures<real> next(own.layer.after, own);
  next.resume_back();
  const Tiles<real> raw = own.features(own.layer.index + 1);
  multiply_tile<real>(
      own.layout.width_blocks, own.layout.hidden_blocks,
      [&](int inner) {
        return TwoFragments<real>{own.gradient().load(own.tile, inner), raw.load(own.tile, inner)};
      },
      [&](int inner, const TwoFragments<real> &loaded, bool first_panel) {
        if (!first_panel) return loaded.first;
        const Fragment<real> gradient = next.gradient(loaded.first, loaded.second);
        own.gradient().store(own.tile, inner, gradient);
        return gradient;
      },
      kSmallScale, ByWeights<real>{own.layer.output_back, 0}, [](int) { return 0; },
      [&](int block, const Fragment<real> &sum, int) {
        own.spare(kMixed).store(own.tile, block, sum);
      });
}

template <typename real>
__device__ void find_attention_gradient(const LayerTile<real> &own, Party<real> (&parties)[2]) {
  real means[2] = {};
  own.multiply(
      own.spare(kMixed), kSmallScale, ByTransposedTiles<real>{{own.vectors(kValue), kScale}},
      own.tile_count(), [&](int other) { return own.scores().load(own.tile, other); },
      [&](int other, Fragment<real> sum, const Fragment<real> &scores) {
        const auto others = own.parties(other);
        const Quad<real> factors = own.across(own.field(kUnitFactors + kValue), other);
        for_fragment([&](int h, int i) {
          const Attention<real> attention(own.layer, own.count, parties[h], others.of[i],
                                          scores.row[h][i]);
          sum.row[h][i] *= factors[i];
          means[h] += sum.row[h][i] * attention.softmax(parties[h]) * attention.factor();
        });
        own.by_attention().store(own.tile, other, sum);
      });
  for (int h = 0; h < 2; h++) {
    parties[h].by_mean = quad_sum(means[h]);
    own.set(own.layout.by_softmax_mean(), h, parties[h].by_mean);
  }
}

// The way back for a tile as the slots that attend: to the gradient by its queries.
DPF_ATTENTION_KERNEL(attend_back) {
  const LayerTile<real> own = {own_tile(in, layout), layer};
  if (own.is_empty()) return;
  own.gradient().prefetch_tile(own.tile);
  own.features(layer.index + 1).prefetch_tile(own.tile);
  own.vectors(kValue).prefetch_tile(own.tile);
  own.scores().prefetch_tile(own.tile);
  find_mixed_gradient(own);
  for (int role = kQuery; role <= kKey; role++) own.vectors(role).prefetch_tile(own.tile);
  Party<real> parties[2] = {own.party(0), own.party(1)};
  for (int h = 0; h < 2; h++) parties[h].log_sum = own.at(own.field(kLogSum), h);
  find_attention_gradient(own, parties);

  PartyGradient<real> by[2];
  own.find_vector_gradient(
      kQuery, {own.vectors(kKey), kScale},
      [&](int other) {
        return TwoFragments<real>{own.scores().load(own.tile, other),
                                  own.by_attention().load(own.tile, other)};
      },
      [&](int other, const TwoFragments<real> &loaded, bool first_panel) {
        const auto others = own.parties(other);
        const Quad<real> factors = own.across(own.field(kUnitFactors + kKey), other);
        Fragment<real> by_dots;
        for_fragment([&](int h, int i) {
          const real score = loaded.first.row[h][i];
          const Attention<real> attention(layer, own.count, parties[h], others.of[i], score);
          by_dots.row[h][i] = layer.scale * factors[i] *
                              by[h].add(attention, parties[h], others.of[i], score,
                                        loaded.second.row[h][i], first_panel);
        });
        return by_dots;
      },
      [&](int h) { return by[h].along; });
  for (int h = 0; h < 2; h++) by[h].store(own, h);
}

// The way back for a tile as the slots attended to: to the gradient by its keys and values, and
// from all three to the gradient by its features.
DPF_ATTENTION_KERNEL(project_back) {
  const LayerTile<real> own = {own_tile(in, layout), layer};
  if (own.is_empty()) return;
  own.scores().prefetch_tile(own.tile);
  own.by_attention().prefetch_tile(own.tile);
  own.spare(kMixed).prefetch_tile(own.tile);
  own.vectors(kValue).prefetch_tile(own.tile);
  const Party<real> parties[2] = {own.party(0), own.party(1)};
  const auto load = [&](int other) {
    return TwoFragments<real>{own.scores().load_transposed(other, own.tile),
                              own.by_attention().load_transposed(other, own.tile)};
  };
  real value_along[2] = {};
  for (int role = kQuery; role <= kKey; role++) own.vectors(role).prefetch_tile(own.tile);
  own.find_vector_gradient(
      kValue, {own.spare(kMixed), kSmallScale}, load,
      [&](int other, const TwoFragments<real> &loaded, bool first_panel) {
        const auto others = own.parties(other, true);
        Fragment<real> values;
        for_fragment([&](int h, int i) {
          const Attention<real> attention(layer, own.count, others.of[i], parties[h],
                                          loaded.first.row[h][i]);
          values.row[h][i] = attention.softmax(others.of[i]) * attention.factor();
          if (first_panel) value_along[h] += values.row[h][i] * loaded.second.row[h][i];
        });
        return values;
      },
      [&](int h) { return value_along[h]; });

  own.spare(kQuery).prefetch_tile(own.tile);
  own.gradient().prefetch_tile(own.tile);
  own.features(layer.index).prefetch_tile(own.tile);
  PartyGradient<real> by[2];
  own.find_vector_gradient(
      kKey, {own.vectors(kQuery), kScale}, load,
      [&](int other, const TwoFragments<real> &loaded, bool first_panel) {
        const auto others = own.parties(other, true);
        const Quad<real> factors = own.across(own.field(kUnitFactors + kQuery), other);
        Fragment<real> by_dots;
        for_fragment([&](int h, int i) {
          const real score = loaded.first.row[h][i];
          const Attention<real> attention(layer, own.count, others.of[i], parties[h], score);
          by_dots.row[h][i] = layer.scale * factors[i] *
                              by[h].add(attention, others.of[i], others.of[i], score,
                                        loaded.second.row[h][i], first_panel);
        });
        return by_dots;
      },
      [&](int h) { return by[h].along; });
  for (int h = 0; h < 2; h++) by[h].store(own, h);

  StoredFeatures<real> x(layer.before, own);
  struct Fetched {
    typename StoredFeatures<real>::Loaded features;
    Fragment<real> residual;
  };
  const int hidden_blocks = layout.hidden_blocks;
  multiply_tile<real>(
      3 * hidden_blocks, layout.width_blocks,
      [&](int inner) {
        const int role = (inner >= hidden_blocks) + (inner >= 2 * hidden_blocks);
        return own.spare(role).load(own.tile, inner - role * hidden_blocks);
      },
      [](int, const Fragment<real> &loaded, bool) { return loaded; }, kSmallScale,
      ByWeights<real>{layer.project_back, 0},
      [&](int block) {
        return Fetched{x.fetch(block), own.gradient().load(own.tile, block)};
      },
      [&](int block, Fragment<real> sum, const Fetched &fetched) {
        for_fragment([&](int h, int i) { sum.row[h][i] += fetched.residual.row[h][i]; });
        x.pass_back(block, sum, fetched.features);
      });
  x.finish_back();
}

#undef DPF_ATTENTION_KERNEL

}  // namespace dpf
