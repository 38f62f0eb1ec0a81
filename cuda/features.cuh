// The route by slots: each slot's features G from its curve, their sum into T, and the way back.
// Attention layers come between these steps. Features then pass through memory, in "stages": stage
// 0 holds G, and stage l + 1 what layer l's norm takes.
#pragma once

#include "slots.cuh"
#include "tiles.cuh"

namespace dpf {

// Further fields, for each stage. The last four belong to the layer that follows it.
enum StageField {
  kMean,
  kInverseDeviation,
  kUnitFactors,
  kLogSum = kUnitFactors + 3,
  kStageFields
};
// And for the layer in hand on the way back.
enum SpareField { kBySoftmaxMean, kByGrams, kSpareFields = kByGrams + 3 };

// Where a centre's arrays lie, in numbers from the start of its fields.
struct StageLayout {
  int room, layer_count, width;
  int width_blocks;  // with room for one more feature

  __host__ __device__ static int field(int stage, int which) {
    return kFieldCount + stage * kStageFields + which;
  }
  __host__ __device__ int spare_field(int which) const { return field(layer_count + 1, which); }
  __host__ __device__ int field_count() const { return spare_field(kSpareFields); }
  // Stage layer_count + 1 is the gradient by the stage in hand.
  __host__ __device__ size_t features(int stage) const {
    return size_t{1} * room * (field_count() + stage * kBlock * width_blocks);
  }
  // A layer's three products with Gram matrices follow that.
  __host__ __device__ int gram_stage(int layer, int role) const {
    return layer_count + 2 + 3 * layer + role;
  }
  __host__ __device__ size_t scores(int layer) const {
    return features(gram_stage(layer_count, 0)) + size_t{1} * layer * room * room;
  }
  // Attention's buffers, where shared memory has no room for them. The first holds x.
  static constexpr int kBuffers = 4;
  __host__ __device__ size_t size_on_chip(int tiles) const {
    return size_t{kBlock} * tiles * field_count() + size_t{kBuffers} * buffer_size(tiles);
  }
  __host__ __device__ int buffer_size(int tiles) const {
    return kBlock * kBlock * tiles * (tiles > width_blocks ? tiles : width_blocks);
  }
  __host__ __device__ size_t buffer(int index) const {
    return scores(layer_count) + size_t{1} * index * buffer_size(room / kBlock);
  }
};

constexpr int kTurns = 4;

// Sixteen slots of one centre, as a warp holds them. Eight lanes take a slot and two blocks of its
// features, which is a whole line of the cache, and a lane has four slots in turn.
template <typename real>
struct SlotTile {
  Slots<real> slots;
  const StageLayout &layout;
  int row, count, tile;

  __device__ static int block_in(int pair) { return 2 * pair + lane_index() / 4 % 2; }
  __device__ bool is_empty() const { return kBlock * tile >= count; }
  __device__ Place place(int turn, int block) const {
    return {tile, block, 4 * turn + lane_index() / 8};
  }
  __device__ int slot(int turn) const { return kBlock * tile + place(turn, 0).row; }
  __device__ real &at(int field, int turn) const { return slots.at(field, slot(turn)); }
  // Adds the eight lanes' terms to each turn's slot.
  __device__ void add_to(int field, real (&terms)[kTurns]) const {
    sum_halves<4>(terms, 4);
    sum_halves<2>(terms, 2);
    const real sum = terms[0] + __shfl_xor_sync(kAllLanes, terms[0], 1);
    if (lane_index() % 2 == 0) at(field, lane_index() % 8 / 2) += sum;
  }
  __device__ Tiles<real> features(int stage) const {
    return {slots.data + layout.features(stage), layout.width_blocks};
  }
  __device__ Tiles<real> gradient() const { return features(layout.layer_count + 1); }
};

// Kernels with a warp for each tile have a row for each blockIdx.y.
constexpr int kTileWarps = 3;

template <typename real>
__device__ SlotTile<real> own_tile(const SlotRows<real> &in, const StageLayout &layout) {
  const int row = blockIdx.y;
  return {in.of(row), layout, row, in.counts[row],
          static_cast<int>(blockIdx.x) * kTileWarps + warp_index()};
}

// Gives G. Blocks past its last must be left out.
template <typename real>
class CurveFeatures {
 public:
  __device__ CurveFeatures(const CurveTables<real> &tables, const SlotTile<real> &own, int kind)
      : tables_(tables), gates_(tables.gates + kind * tables.kind_count * tables.stride) {
    for (int turn = 0; turn < kTurns; turn++) {
      pieces_[turn] = own.slots.int_at(kPiece, own.slot(turn));
      kinds_[turn] = own.slots.int_at(kKind, own.slot(turn));
      u_[turn] = own.at(kU, turn);
      weights_[turn] = own.at(kWeight, turn);
    }
  }

  __device__ Quad<real> load(int turn, int block) const {
    Quad<real> g = tables_.evaluate(pieces_[turn], u_[turn], block);
    const Quad<real> gate = quad_of(gates_ + kinds_[turn] * tables_.stride, block);
    for (int i = 0; i < 4; i++) g[i] = fma(gate[i] * weights_[turn], g[i], g[i]);
    return g;
  }

  // As `load`, and takes in the gradient by those features.
  __device__ Quad<real> pass_back(int turn, int block, const Quad<real> &by_g) {
    Quad<real> slope, g = tables_.evaluate(pieces_[turn], u_[turn], block, &slope);
    const Quad<real> gate = quad_of(gates_ + kinds_[turn] * tables_.stride, block);
    for (int i = 0; i < 4; i++) {
      const real factor = fma(gate[i], weights_[turn], real{1});
      by_s_[turn] += by_g[i] * factor * slope[i];
      by_weight_[turn] += by_g[i] * gate[i] * g[i];
      g[i] *= factor;
    }
    return g;
  }

  __device__ void finish_back(const SlotTile<real> &own) {
    for (int turn = 0; turn < kTurns; turn++) by_s_[turn] *= own.at(kUSlope, turn);
    own.add_to(kByS, by_s_);
    own.add_to(kByWeight, by_weight_);
  }

 private:
  const CurveTables<real> &tables_;
  const real *const gates_;
  int pieces_[kTurns], kinds_[kTurns];
  real u_[kTurns], weights_[kTurns], by_s_[kTurns] = {}, by_weight_[kTurns] = {};
};

// A stage's layer norm. Stage 0 has one that changes nothing.
template <typename real>
struct Norm {
  int stage;
  const real *scale, *shift;  // in padding 0, but that the shift gives the 1 after the features

  __device__ Quad<real> finish(Quad<real> standardised, int block) const {
    const Quad<real> scales = quad_of(scale, block), shifts = quad_of(shift, block);
    for (int i = 0; i < 4; i++) standardised[i] = fma(standardised[i], scales[i], shifts[i]);
    return standardised;
  }
};

// The first half of a norm, for one slot.
template <typename real>
struct Standardiser {
  real mean = 0, factor = 1;

  __device__ Standardiser(const Norm<real> &norm, const Slots<real> &slots, int slot) {
    if (norm.stage == 0) return;
    mean = slots.at(StageLayout::field(norm.stage, kMean), slot);
    factor = slots.at(StageLayout::field(norm.stage, kInverseDeviation), slot);
  }
  __device__ Quad<real> operator()(Quad<real> raw) const {
    for (int i = 0; i < 4; i++) raw[i] = (raw[i] - mean) * factor;
    return raw;
  }
};

// A stage's features, after their norm.
template <typename real>
__device__ Quad<real> load_stage(const SlotTile<real> &own, const Norm<real> &norm, int turn,
                                 int block) {
  const Standardiser<real> standardise(norm, own.slots, own.slot(turn));
  return norm.finish(standardise(own.features(norm.stage).quad(own.place(turn, block))), block);
}

// Stores G as stage 0. A warp for each tile.
template <typename real>
__global__ void __launch_bounds__(kTileWarps *kWarp)
    store_features(CurveTables<real> tables, SlotRows<real> in, StageLayout layout) {
  const SlotTile<real> own = own_tile(in, layout);
  if (own.is_empty()) return;
  const CurveFeatures<real> g(tables, own, in.rows[own.row].kind);
  for (int block = own.block_in(0); block < layout.width_blocks; block += 2) {
    Quad<real> values[kTurns] = {};
    if (block < tables.blocks)
      for (int turn = 0; turn < kTurns; turn++) values[turn] = g.load(turn, block);
    for (int turn = 0; turn < kTurns; turn++)
      own.features(0).quad(own.place(turn, block)) = values[turn];
  }
}

// From the gradient by stage 0 to the slots'. A warp for each tile.
template <typename real>
__global__ void __launch_bounds__(kTileWarps *kWarp)
    store_features_back(CurveTables<real> tables, SlotRows<real> in, StageLayout layout) {
  const SlotTile<real> own = own_tile(in, layout);
  if (own.is_empty()) return;
  own.gradient().prefetch_tile(own.tile);
  CurveFeatures<real> g(tables, own, in.rows[own.row].kind);
  for (int block = own.block_in(0); block < tables.blocks; block += 2)
    for (int turn = 0; turn < kTurns; turn++)
      g.pass_back(turn, block, own.gradient().quad(own.place(turn, block)));
  g.finish_back(own);
}

// Adds the slots' terms to T, from the last stage or else from the curves. A warp for each row and
// each two blocks of T.
template <typename real, bool kAttends>
__global__ void __launch_bounds__(kRowsPerBlock *kWarp)
    sum_features(CurveTables<real> tables, SlotRows<real> in, StageLayout layout, Norm<real> last,
                 Interleaved<real> t) {
  const int row = blockIdx.x * kRowsPerBlock + warp_index();
  SlotTile<real> own = {in.of(row), layout, row, in.counts[row], 0};
  if (own.is_empty()) return;
  const int block = own.block_in(blockIdx.y);
  real sums[16] = {};
  for (; block < tables.blocks && !own.is_empty(); own.tile++) {
    const CurveFeatures<real> g(tables, own, in.rows[row].kind);
    for (int turn = 0; turn < kTurns; turn++) {
      const Quad<real> x = kAttends ? load_stage(own, last, turn, block) : g.load(turn, block);
      for (int c = 0; c < 4; c++) {
        const real normalised = own.at(kNormalised + c, turn);
        for (int i = 0; i < 4; i++) sums[4 * i + c] = fma(x[i], normalised, sums[4 * i + c]);
      }
    }
  }
  sum_halves<16>(sums, 16);
  sum_halves<8>(sums, 8);
  const int column = kBlock * block + 4 * (lane_index() % 4) + lane_index() / 8;
  for (int c = 0; block < tables.blocks && c < 4; c++)
    t.data[row * t.row_stride + 4 * column + c] += sums[c] * tables.per_divisor;
}

// A warp for each tile.
template <typename real, bool kAttends>
__global__ void __launch_bounds__(kTileWarps *kWarp)
    sum_features_back(CurveTables<real> tables, SlotRows<real> in, StageLayout layout,
                      Norm<real> last, Interleaved<real> by_t) {
  const SlotTile<real> own = own_tile(in, layout);
  if (own.is_empty()) return;
  if constexpr (kAttends) own.features(last.stage).prefetch_tile(own.tile);
  CurveFeatures<real> g(tables, own, in.rows[own.row].kind);
  const auto *columns = reinterpret_cast<const Quad<real> *>(by_t.data + own.row * by_t.row_stride);
  real normalised[4][kTurns], by_normalised[4][kTurns] = {};
  for (int c = 0; c < 4; c++)
    for (int turn = 0; turn < kTurns; turn++) normalised[c][turn] = own.at(kNormalised + c, turn);
  for (int block = own.block_in(0); block < (kAttends ? layout.width_blocks : tables.blocks);
       block += 2) {
    Quad<real> by_columns[4] = {}, by_x[kTurns] = {};
    for (int i = 0; i < 4; i++) {
      if (block < tables.blocks)
        by_columns[i] = columns[kBlock * block + 4 * (lane_index() % 4) + i];
      for (int c = 0; c < 4; c++) by_columns[i][c] *= tables.per_divisor;
    }
    for (int turn = 0; turn < kTurns; turn++) {
      for (int i = 0; i < 4; i++)
        for (int c = 0; c < 4; c++) by_x[turn][i] += by_columns[i][c] * normalised[c][turn];
      const Quad<real> x =
          kAttends ? load_stage(own, last, turn, block) : g.pass_back(turn, block, by_x[turn]);
      for (int i = 0; i < 4; i++)
        for (int c = 0; c < 4; c++) by_normalised[c][turn] += by_columns[i][c] * x[i];
    }
    for (int turn = 0; kAttends && turn < kTurns; turn++)
      own.gradient().quad(own.place(turn, block)) = by_x[turn];
  }
  if constexpr (!kAttends) g.finish_back(own);
  for (int c = 0; c < 4; c++) own.add_to(kByNormalised + c, by_normalised[c]);
}

}  // namespace dpf
