// The route by slots: each slot's features G from its curve, their sum into T, and the way back.
// Attention layers come between these steps. Features then pass through memory, in "stages": stage
// 0 holds G, and stage l + 1 what layer l's norm takes.
#pragma once

#include "slots.cuh"
#include "tiles.cuh"

namespace dpf {

// Further fields, for each stage. The last five belong to the layer that follows it.
enum StageField {
  kMean,
  kInverseDeviation,
  kByMean,   // the mean over a slot's features of the gradient by the standardised ones
  kByAlong,  // and of that times them
  kUnitFactors,
  kLogSum = kUnitFactors + 3,
  kStageFieldCount
};

// Where a centre's arrays lie, in numbers from the start of its fields.
struct StageLayout {
  int room, layer_count, width, width_blocks, hidden_blocks;

  __host__ __device__ static int field(int stage, int which) {
    return kFieldCount + stage * kStageFieldCount + which;
  }
  __host__ __device__ int by_softmax_mean() const { return field(layer_count + 1, 0); }
  // Stage layer_count + 1 is the gradient by the stage in hand.
  __host__ __device__ size_t features(int stage) const {
    return size_t{1} * room * (by_softmax_mean() + 1 + stage * kBlock * width_blocks);
  }
  // Queries, keys and values. Layer layer_count has the gradients by them, then a fourth matrix.
  __host__ __device__ size_t vectors(int layer, int role) const {
    return features(layer_count + 2) +
           size_t{1} * room * (3 * layer + role) * kBlock * hidden_blocks;
  }
  // Layer layer_count has the gradient by the attention.
  __host__ __device__ size_t scores(int layer) const {
    return vectors(layer_count, 4) + size_t{1} * layer * room * room;
  }
  __host__ __device__ size_t size() const { return scores(layer_count + 1); }
};

// Sixteen slots of one centre, as a warp holds them: a lane has two, `slot(0)` and `slot(1)`.
template <typename real>
struct SlotTile {
  Slots<real> slots;
  const StageLayout &layout;
  int row, count, tile;

  __device__ int tile_count() const { return divide_up(count, kBlock); }
  __device__ bool is_empty() const { return kBlock * tile >= count; }
  __device__ int slot(int h) const { return kBlock * tile + 8 * h + lane_index() / 4; }
  __device__ real &at(int field, int h) const { return slots.at(field, slot(h)); }
  // A lane's four slots of another tile.
  __device__ Quad<real> across(int field, int other) const {
    return quad_of(&slots.at(field, 0), other);
  }
  // Of a sum whose terms four lanes hold.
  __device__ void add_to(int field, int h, real terms) const {
    const real sum = quad_sum(terms);
    if (lane_index() % 4 == 0) at(field, h) += sum;
  }
  __device__ void set(int field, int h, real value) const {
    if (lane_index() % 4 == 0) at(field, h) = value;
  }
  __device__ Tiles<real> features(int stage) const {
    return {slots.data + layout.features(stage), layout.width_blocks};
  }
  __device__ Tiles<real> gradient() const { return features(layout.layer_count + 1); }
};

#ifndef DPF_TILE_WARPS
#define DPF_TILE_WARPS 3
#endif
// Kernels with a warp for each tile have a row for each blockIdx.y.
constexpr int kTileWarps = DPF_TILE_WARPS;

template <typename real>
__device__ SlotTile<real> own_tile(const SlotRows<real> &in, const StageLayout &layout) {
  const int row = blockIdx.y;
  return {in.of(row), layout, row, in.counts[row],
          static_cast<int>(blockIdx.x) * kTileWarps + warp_index()};
}

// Gives G.
template <typename real>
class CurveFeatures {
 public:
  __device__ CurveFeatures(const CurveTables<real> &tables, const SlotTile<real> &own, int kind)
      : tables_(tables) {
    for (int h = 0; h < 2; h++) {
      pieces_[h] = own.slots.int_at(kPiece, own.slot(h));
      gates_[h] =
          tables.pairs[kind * tables.kind_count + own.slots.int_at(kKind, own.slot(h))].gate;
      u_[h] = own.at(kU, h);
      weights_[h] = own.at(kWeight, h);
    }
  }

  __device__ Fragment<real> load(int block) const {
    Fragment<real> g;
    for (int h = 0; h < 2; h++) {
      const Quad<real> plain = tables_.evaluate(pieces_[h], u_[h], block);
      const Quad<real> gate = quad_of(gates_[h], block);
      for (int i = 0; i < 4; i++) g.row[h][i] = fma(gate[i] * weights_[h], plain[i], plain[i]);
    }
    return g;
  }

  // As `load`, and takes in the gradient by that block.
  __device__ Fragment<real> pass_back(int block, const Fragment<real> &by_g) {
    Fragment<real> g;
    for (int h = 0; h < 2; h++) {
      Quad<real> slope;
      const Quad<real> plain = tables_.evaluate(pieces_[h], u_[h], block, &slope);
      const Quad<real> gate = quad_of(gates_[h], block);
      for (int i = 0; i < 4; i++) {
        const real factor = fma(gate[i], weights_[h], real{1});
        g.row[h][i] = plain[i] * factor;
        by_u_[h] += by_g.row[h][i] * factor * slope[i];
        by_weight_[h] += by_g.row[h][i] * gate[i] * plain[i];
      }
    }
    return g;
  }

  __device__ void finish_back(const SlotTile<real> &own) const {
    for (int h = 0; h < 2; h++) {
      own.add_to(kByS, h, by_u_[h] * own.at(kUSlope, h));
      own.add_to(kByWeight, h, by_weight_[h]);
    }
  }

 private:
  const CurveTables<real> &tables_;
  int pieces_[2];
  const real *gates_[2];
  real u_[2], weights_[2], by_u_[2] = {}, by_weight_[2] = {};
};

// A stage's layer norm. Stage 0 has one that changes nothing.
template <typename real>
struct Norm {
  int stage;
  const real *scale, *shift;  // zero in padding
};

// Gives a stage's features, after their norm.
template <typename real>
class StoredFeatures {
 public:
  struct Loaded {
    Fragment<real> raw;
    Quad<real> scale, shift;
  };

  __device__ StoredFeatures(const Norm<real> &norm, const SlotTile<real> &own)
      : norm_(norm), own_(own), stored_(own.features(norm.stage)) {
    for (int h = 0; h < 2; h++) {
      means_[h] = norm.stage > 0 ? own.at(StageLayout::field(norm.stage, kMean), h) : 0;
      factors_[h] =
          norm.stage > 0 ? own.at(StageLayout::field(norm.stage, kInverseDeviation), h) : 1;
    }
  }

  __device__ void prefetch() const { stored_.prefetch_tile(own_.tile); }
  __device__ Loaded fetch(int block) const {
    return {stored_.load(own_.tile, block), quad_of(norm_.scale, block),
            quad_of(norm_.shift, block)};
  }
  __device__ real standardised(const Loaded &loaded, int h, int i) const {
    return (loaded.raw.row[h][i] - means_[h]) * factors_[h];
  }
  __device__ Fragment<real> form(const Loaded &loaded) const {
    Fragment<real> x;
    for_fragment([&](int h, int i) {
      x.row[h][i] = fma(standardised(loaded, h, i), loaded.scale[i], loaded.shift[i]);
    });
    return x;
  }
  __device__ Fragment<real> load(int block) const { return form(fetch(block)); }

  // The way back through the norm has two halves. The first takes the gradient by the features.
  __device__ void pass_back(int block, Fragment<real> by_x, const Loaded &loaded) {
    for_fragment([&](int h, int i) {
      by_x.row[h][i] *= loaded.scale[i];
      by_mean_[h] += by_x.row[h][i];
      by_along_[h] += by_x.row[h][i] * standardised(loaded, h, i);
    });
    own_.gradient().store(own_.tile, block, by_x);
  }
  __device__ void finish_back() const {
    for (int h = 0; h < 2; h++) {
      own_.set(StageLayout::field(norm_.stage, kByMean), h,
               quad_sum(by_mean_[h]) / own_.layout.width);
      own_.set(StageLayout::field(norm_.stage, kByAlong), h,
               quad_sum(by_along_[h]) / own_.layout.width);
    }
  }

  // The second, in a later kernel, turns what that stored into the gradient by the stage.
  __device__ void resume_back() {
    for (int h = 0; h < 2; h++) {
      by_mean_[h] = own_.at(StageLayout::field(norm_.stage, kByMean), h);
      by_along_[h] = own_.at(StageLayout::field(norm_.stage, kByAlong), h);
    }
  }
  __device__ Fragment<real> gradient(Fragment<real> stored, const Fragment<real> &raw) const {
    for_fragment([&](int h, int i) {
      const real along = (raw.row[h][i] - means_[h]) * factors_[h] * by_along_[h];
      stored.row[h][i] = (stored.row[h][i] - by_mean_[h] - along) * factors_[h];
    });
    return stored;
  }

 private:
  const Norm<real> &norm_;
  const SlotTile<real> &own_;
  const Tiles<real> stored_;
  real means_[2], factors_[2], by_mean_[2] = {}, by_along_[2] = {};
};

// Stores G as stage 0. A warp for each tile.
template <typename real>
__global__ void __launch_bounds__(kTileWarps *kWarp)
    store_features(CurveTables<real> tables, SlotRows<real> in, StageLayout layout) {
  const SlotTile<real> own = own_tile(in, layout);
  if (own.is_empty()) return;
  const CurveFeatures<real> g(tables, own, in.rows[own.row].kind);
  for (int block = 0; block < tables.blocks; block++)
    own.features(0).store(own.tile, block, g.load(block));
}

// From the gradient by stage 0 to the slots'. A warp for each tile.
template <typename real>
__global__ void __launch_bounds__(kTileWarps *kWarp)
    store_features_back(CurveTables<real> tables, SlotRows<real> in, StageLayout layout) {
  const SlotTile<real> own = own_tile(in, layout);
  if (own.is_empty()) return;
  own.gradient().prefetch_tile(own.tile);
  CurveFeatures<real> g(tables, own, in.rows[own.row].kind);
  for (int block = 0; block < tables.blocks; block++)
    g.pass_back(block, own.gradient().load(own.tile, block));
  g.finish_back(own);
}

// Adds the slots' terms to T, from the last stage or else from the curves. A warp for each row and
// each block of T.
template <typename real, bool kAttends>
__global__ void __launch_bounds__(kRowsPerBlock *kWarp)
    sum_features(CurveTables<real> tables, SlotRows<real> in, StageLayout layout, Norm<real> last,
                 Interleaved<real> t) {
  const int row = blockIdx.x * kRowsPerBlock + warp_index(), block = blockIdx.y;
  SlotTile<real> own = {in.of(row), layout, row, in.counts[row], 0};
  if (own.is_empty()) return;
  real sums[16] = {};
  for (; !own.is_empty(); own.tile++) {
    Fragment<real> x;
    if constexpr (kAttends) x = StoredFeatures<real>(last, own).load(block);
    else x = CurveFeatures<real>(tables, own, in.rows[row].kind).load(block);
    for (int h = 0; h < 2; h++)
      for (int c = 0; c < 4; c++) {
        const real normalised = own.at(kNormalised + c, h);
        for (int i = 0; i < 4; i++) sums[4 * i + c] = fma(x.row[h][i], normalised, sums[4 * i + c]);
      }
  }
  sum_halves<16>(sums, 16);
  sum_halves<8>(sums, 8);
  sum_halves<4>(sums, 4);
  real *out = t.data + row * t.row_stride + 4 * (kBlock * block + 4 * (lane_index() % 4));
  for (int e = 0; e < 2; e++) out[2 * (lane_index() / 4) + e] += sums[e] * tables.per_divisor;
}

// A warp for each tile.
template <typename real, bool kAttends>
__global__ void __launch_bounds__(kTileWarps *kWarp)
    sum_features_back(CurveTables<real> tables, SlotRows<real> in, StageLayout layout,
                      Norm<real> last, Interleaved<real> by_t) {
  const SlotTile<real> own = own_tile(in, layout);
  if (own.is_empty()) return;
  auto features = [&] {
    if constexpr (kAttends) return StoredFeatures<real>(last, own);
    else return CurveFeatures<real>(tables, own, in.rows[own.row].kind);
  }();
  if constexpr (kAttends) features.prefetch();
  const auto *columns = reinterpret_cast<const Quad<real> *>(by_t.data + own.row * by_t.row_stride);
  real normalised[2][4], by_normalised[2][4] = {};
  for_fragment(
      [&](int h, int c) { normalised[h][c] = own.at(kNormalised + c, h) * tables.per_divisor; });
  for (int block = 0; block < tables.blocks; block++) {
    Quad<real> by_columns[4];
    for (int i = 0; i < 4; i++)
      by_columns[i] = columns[kBlock * block + 4 * (lane_index() % 4) + i];
    Fragment<real> x, by_x = {};
    for_fragment([&](int h, int i) {
      for (int c = 0; c < 4; c++) by_x.row[h][i] += by_columns[i][c] * normalised[h][c];
    });
    if constexpr (kAttends) {
      const auto loaded = features.fetch(block);
      x = features.form(loaded);
      features.pass_back(block, by_x, loaded);
    } else {
      x = features.pass_back(block, by_x);
    }
    for_fragment([&](int h, int i) {
      for (int c = 0; c < 4; c++) by_normalised[h][c] += by_columns[i][c] * x.row[h][i];
    });
  }
  if constexpr (kAttends) features.finish_back();
  else features.finish_back(own);
  for_fragment([&](int h, int c) {
    own.add_to(kByNormalised + c, h, by_normalised[h][c] * tables.per_divisor);
  });
}

}  // namespace dpf
