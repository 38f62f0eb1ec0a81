// DPF_PER_NEIGHBOR: each slot's features G from its piecewise polynomial, their sum into T, and the
// way back. Attention layers come between these steps. Features then pass through memory, in
// "stages": stage 0 holds G, and stage l + 1 what layer l's norm takes.
#pragma once

#include "gemm/tiles.cuh"
#include "local/descriptor/seen_neighbors.cuh"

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
enum SpareField { kGradSoftmaxMean, kGradGrams, kSpareFields = kGradGrams + 3 };

// Where a center's arrays lie, in numbers from the start of its fields.
struct StageLayout {
  int capacity, layer_count, width;
  int width_blocks;  // with room for one more feature

  __host__ __device__ static int field(int stage, int which) {
    return kFieldCount + stage * kStageFields + which;
  }
  __host__ __device__ int spare_field(int which) const { return field(layer_count + 1, which); }
  __host__ __device__ int field_count() const { return spare_field(kSpareFields); }
  // Stage layer_count + 1 is the gradient by the stage in hand.
  __host__ __device__ size_t features(int stage) const {
    return size_t{1} * capacity * (field_count() + stage * kBlock * width_blocks);
  }
  // A layer's three products with Gram matrices follow that.
  __host__ __device__ int gram_stage(int layer, int role) const {
    return layer_count + 2 + 3 * layer + role;
  }
  __host__ __device__ size_t scores(int layer) const {
    return features(gram_stage(layer_count, 0)) + size_t{1} * layer * capacity * capacity;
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
    return scores(layer_count) + size_t{1} * index * buffer_size(capacity / kBlock);
  }
};

// Sixteen slots of one center, as a warp holds them: a lane has two, `slot(0)` and `slot(1)`.
template <typename real>
struct SlotTile {
  Slots<real> slots;
  const StageLayout &layout;
  int row, count, tile;

  __device__ bool is_empty() const { return kBlock * tile >= count; }
  __device__ int slot(int h) const { return kBlock * tile + 8 * h + lane_index() / 4; }
  __device__ real &at(int field, int h) const { return slots.at(field, slot(h)); }
  // Of a sum whose terms four lanes hold.
  __device__ void add_to(int field, int h, real terms) const {
    const real sum = quad_sum(terms);
    if (lane_index() % 4 == 0) at(field, h) += sum;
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

// Gives G.
template <typename real>
class PolyFeatures {
 public:
  __device__ PolyFeatures(const PolyTables<real> &tables, const SlotTile<real> &own,
                          int active_type)
      : tables_(tables) {
    for (int h = 0; h < 2; h++) {
      pieces_[h] = own.slots.int_at(kPiece, own.slot(h));
      gates_[h] =
          tables
              .pairs[active_type * tables.active_count + own.slots.int_at(kActiveType, own.slot(h))]
              .gate;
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
  __device__ Fragment<real> pass_backward(int block, const Fragment<real> &grad_g) {
    Fragment<real> g;
    for (int h = 0; h < 2; h++) {
      Quad<real> slope;
      const Quad<real> plain = tables_.evaluate(pieces_[h], u_[h], block, &slope);
      const Quad<real> gate = quad_of(gates_[h], block);
      for (int i = 0; i < 4; i++) {
        const real factor = fma(gate[i], weights_[h], real{1});
        g.row[h][i] = plain[i] * factor;
        grad_u_[h] += grad_g.row[h][i] * factor * slope[i];
        grad_weight_[h] += grad_g.row[h][i] * gate[i] * plain[i];
      }
    }
    return g;
  }

  __device__ void finish_backward(const SlotTile<real> &own) const {
    for (int h = 0; h < 2; h++) {
      own.add_to(kGradS, h, grad_u_[h] * own.at(kUSlope, h));
      own.add_to(kGradWeight, h, grad_weight_[h]);
    }
  }

 private:
  const PolyTables<real> &tables_;
  int pieces_[2];
  const real *gates_[2];
  real u_[2], weights_[2], grad_u_[2] = {}, grad_weight_[2] = {};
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

// A block of a stage's features, after their norm.
template <typename real>
__device__ Fragment<real> load_stage(const SlotTile<real> &own, const Norm<real> &norm, int block) {
  Fragment<real> x = own.features(norm.stage).load(own.tile, block);
  for (int h = 0; h < 2; h++)
    x.row[h] = norm.finish(Standardiser<real>(norm, own.slots, own.slot(h))(x.row[h]), block);
  return x;
}

// Stores G as stage 0. A warp for each tile.
template <typename real>
__global__ void __launch_bounds__(kTileWarps *kWarp)
    store_features(PolyTables<real> tables, SlotRows<real> in, StageLayout layout) {
  await_earlier_kernels();
  const SlotTile<real> own = own_tile(in, layout);
  if (own.is_empty()) return;
  const PolyFeatures<real> g(tables, own, in.rows[own.row].active_type);
  for (int block = 0; block < layout.width_blocks; block++)
    own.features(0).store(own.tile, block,
                          block < tables.blocks ? g.load(block) : Fragment<real>{});
}

// From the gradient by stage 0 to the slots'. A warp for each tile.
template <typename real>
__global__ void __launch_bounds__(kTileWarps *kWarp)
    store_features_backward(PolyTables<real> tables, SlotRows<real> in, StageLayout layout) {
  await_earlier_kernels();
  const SlotTile<real> own = own_tile(in, layout);
  if (own.is_empty()) return;
  own.gradient().prefetch_tile(own.tile);
  PolyFeatures<real> g(tables, own, in.rows[own.row].active_type);
  for (int block = 0; block < tables.blocks; block++)
    g.pass_backward(block, own.gradient().load(own.tile, block));
  g.finish_backward(own);
}

// Adds the slots' terms to T, from the last stage or else from the piecewise polynomials. A warp
// for each row and each block of T.
template <typename real, bool kAttends>
__global__ void __launch_bounds__(kRowsPerBlock *kWarp)
    sum_features(PolyTables<real> tables, SlotRows<real> in, StageLayout layout, Norm<real> last,
                 Interleaved<real> t) {
  await_earlier_kernels();
  const int row = blockIdx.x * kRowsPerBlock + warp_index(), block = blockIdx.y;
  SlotTile<real> own = {in.of(row), layout, row, in.counts[row], 0};
  if (own.is_empty()) return;
  real sums[16] = {};
  for (; !own.is_empty(); own.tile++) {
    Fragment<real> x;
    if constexpr (kAttends) x = load_stage(own, last, block);
    else x = PolyFeatures<real>(tables, own, in.rows[row].active_type).load(block);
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
    sum_features_backward(PolyTables<real> tables, SlotRows<real> in, StageLayout layout,
                          Norm<real> last, Interleaved<real> grad_t) {
  await_earlier_kernels();
  const SlotTile<real> own = own_tile(in, layout);
  if (own.is_empty()) return;
  PolyFeatures<real> g(tables, own, in.rows[own.row].active_type);
  if constexpr (kAttends) {
    own.features(last.stage).prefetch_tile(own.tile);
    own.gradient().store(own.tile, layout.width_blocks - 1, {});
  }
  const auto *columns =
      reinterpret_cast<const Quad<real> *>(grad_t.data + own.row * grad_t.row_stride);
  real normalised[2][4], grad_normalised[2][4] = {};
  for_fragment(
      [&](int h, int c) { normalised[h][c] = own.at(kNormalised + c, h) * tables.per_divisor; });
  for (int block = 0; block < tables.blocks; block++) {
    Quad<real> grad_columns[4];
    for (int i = 0; i < 4; i++)
      grad_columns[i] = columns[kBlock * block + 4 * (lane_index() % 4) + i];
    Fragment<real> x, grad_x = {};
    for_fragment([&](int h, int i) {
      for (int c = 0; c < 4; c++) grad_x.row[h][i] += grad_columns[i][c] * normalised[h][c];
    });
    if constexpr (kAttends) {
      x = load_stage(own, last, block);
      own.gradient().store(own.tile, block, grad_x);
    } else {
      x = g.pass_backward(block, grad_x);
    }
    for_fragment([&](int h, int i) {
      for (int c = 0; c < 4; c++) grad_normalised[h][c] += grad_columns[i][c] * x.row[h][i];
    });
  }
  if constexpr (!kAttends) g.finish_backward(own);
  for_fragment([&](int h, int c) {
    own.add_to(kGradNormalised + c, h, grad_normalised[h][c] * tables.per_divisor);
  });
}

}  // namespace dpf
