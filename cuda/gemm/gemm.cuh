// The one matrix product: rows of atoms times their active type's weights.
//
// A Source makes the left operand in registers, and a Sink finishes the result there, so the
// descriptor is never stored and activations take no pass of their own. Both operands stream
// through a ring in shared memory.
#pragma once

#include "gemm/block_mask.cuh"
#include "runtime/rows.cuh"

namespace dpf {

// Packed as [active type][inner block][column block], each padded to the largest.
struct Matrix {
  const uint4 *blocks;
  int2 capacity;      // inner and column blocks
  const int2 *sizes;  // [active type], or NULL if every matrix fills the capacity
  float unscale;

  // Copies run past a matrix's edges rather than test for them, so this many blocks follow it.
  static size_t spare_blocks(int2 capacity) { return size_t{8} * capacity.y + 8; }
};

// A thread block is kRowWarps x kInnerWarps warps. Each holds kTiles x kColumns blocks of sums.
// A stage of the ring has a row of weights for each inner warp, then every warp's left blocks.
template <int kRowWarps_, int kInnerWarps_, int kTiles_, int kColumns_, int kResident_>
struct Shape {
  static constexpr int kRowWarps = kRowWarps_, kInnerWarps = kInnerWarps_, kTiles = kTiles_;
  static constexpr int kColumns = kColumns_, kResident = kResident_;
  static constexpr int kThreads = kRowWarps * kInnerWarps * kWarp;
  static constexpr int kStageBlocks = kInnerWarps * (kColumns + kRowWarps * kTiles);
};

// Before Ampere, copies are not asynchronous, and a block has as little as 64 kB.
template <typename real>
__host__ __device__ constexpr int stage_count(int architecture) {
  return architecture < 800 ? 2 : sizeof(real) == sizeof(float) ? 4 : 3;
}

// `shared` is an address in shared memory's own space. What is not `present` becomes zeros.
template <bool kKeepInL1, typename Piece>
__device__ void start_copy(unsigned shared, const Piece *global, bool present = true) {
#if DPF_MMA_ARCH >= 800
  const int size = present ? sizeof(Piece) : 0;
  if constexpr (kKeepInL1)
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(shared), "l"(global),
                 "n"(sizeof(Piece)), "r"(size));
  else
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared), "l"(global),
                 "r"(size));
#else
  *static_cast<Piece *>(__cvta_shared_to_generic(shared)) = present ? *global : Piece{};
#endif
}

__device__ inline void end_copy_group() {
#if DPF_MMA_ARCH >= 800
  asm volatile("cp.async.commit_group;");
#endif
}

template <int kGroupsLeft>
__device__ void await_own_copies() {
#if DPF_MMA_ARCH >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kGroupsLeft) : "memory");
#endif
}

template <int kGroupsLeft>
__device__ void await_copies() {
  await_own_copies<kGroupsLeft>();
  __syncthreads();
}

// Copies a thread block's operands into the ring, some stages ahead of their use. Loads into
// registers could not be far enough ahead to hide the wait for memory.
template <typename real, typename Shape, typename Source, typename InnerBlocks,
          typename ColumnBlocks>
class Ring {
  using Piece = typename Source::Layout::Piece;
  static constexpr int kThreads = Shape::kThreads, kInner = Shape::kInnerWarps;
  static constexpr int kRowVectors = Shape::kColumns * Mma<real>::kVectors;
  static constexpr int kWeightVectors = kInner * kRowVectors;
  static constexpr int kStageVectors = Shape::kStageBlocks * Mma<real>::kVectors;
  static constexpr int kPieces = sizeof(Fragment<real>) / sizeof(Piece);
  static constexpr int kCopies = divide_up(kWeightVectors, kThreads);  // of weights, by each thread
  static constexpr int kStages = stage_count<real>(DPF_MMA_ARCH);
  static_assert(kInner == 1 || kThreads % kRowVectors == 0 || kRowVectors % kThreads == 0);

 public:
  // The panel starts at number `first_column` of `columns`. `weights` is its first block, if no
  // column is skipped.
  __device__ Ring(uint4 *memory, const uint4 *weights, int row_stride, const ColumnBlocks &columns,
                  int first_column, const Source &source, const InnerBlocks &inner, int first_tile)
      : memory_(memory),
        source_(source),
        inner_(inner),
        weights_(weights + threadIdx.x / kRowVectors * row_stride + threadIdx.x % kRowVectors),
        left_(source.values.first_piece(first_tile)),
        row_stride_(row_stride),
        first_tile_(first_tile) {
#pragma unroll
    for (int copy = 0; ColumnBlocks::kSkips && copy < kCopies; copy++) {
      const int n =
          first_column + (copy * kThreads + threadIdx.x) % kRowVectors / Mma<real>::kVectors;
      skipped_[copy] = (columns.block(n) - n) * Mma<real>::kVectors;
    }
    await_earlier_kernels();
    for (int stage = 0; stage < kStages - 1; stage++) start(stage);
  }

  __device__ static int inner_warp() { return kInner == 1 ? 0 : warp_index() / Shape::kRowWarps; }

  // Waits for the next stage, and starts to refill the one before it.
  __device__ void advance() {
    await_copies<kStages - 2>();
    start(stage_);
    stage_ = stage_ == kStages - 1 ? 0 : stage_ + 1;
  }
  __device__ const uint4 *weights() const {
    return memory_ + stage_ * kStageVectors + inner_warp() * kRowVectors;
  }
  __device__ Fragment<real> left(int tile) const {
    Piece pieces[kPieces];
    for (int p = 0; p < kPieces; p++)
      pieces[p] =
          left_pieces(stage_, Source::Layout::copier(threadIdx.x))[(tile * kPieces + p) * kThreads];
    return Source::Layout::assemble(pieces);
  }

 private:
  __device__ Piece *left_pieces(int stage, int thread) const {
    return reinterpret_cast<Piece *>(memory_ + stage * kStageVectors + kWeightVectors) + thread;
  }

  __device__ void start(int stage) {
    if (first_inner_ < inner_.count) {
      const unsigned target =
          __cvta_generic_to_shared(memory_ + stage * kStageVectors + threadIdx.x);
      const uint4 *row = weights_;
      if constexpr (InnerBlocks::kSkips)
        row += (inner_.block(first_inner_) - first_inner_) * row_stride_;
#pragma unroll
      for (int v = 0; v < kWeightVectors; v += kThreads) {
        const uint4 *from = row + v / kRowVectors * row_stride_ + v % kRowVectors;
        if constexpr (ColumnBlocks::kSkips) from += skipped_[v / kThreads];
        if (v + kThreads <= kWeightVectors || v + threadIdx.x < kWeightVectors)
          start_copy<false>(target + v * sizeof(uint4), from);
      }
      const unsigned own = __cvta_generic_to_shared(left_pieces(stage, threadIdx.x));
      const int block =
          source_.stored_block(inner_.block(min(first_inner_ + inner_warp(), inner_.count - 1)));
#pragma unroll
      for (int t = 0; t < Shape::kTiles; t++) {
        const bool present = inner_.has(first_tile_ + t, block);
#pragma unroll
        for (int p = 0; p < kPieces; p++)
          start_copy<Source::Layout::kSharesSectors>(
              own + (t * kPieces + p) * kThreads * sizeof(Piece),
              source_.values.piece(left_, t, block, p), present);
      }
    }
    end_copy_group();
    weights_ += kInner * row_stride_;
    first_inner_ += kInner;
  }

  uint4 *const memory_;
  const Source &source_;
  const InnerBlocks &inner_;
  const uint4 *weights_;
  const Piece *const left_;
  const int row_stride_, first_tile_;
  int skipped_[kCopies];  // vectors of the columns that are left out before each copy's
  int first_inner_ = 0, stage_ = kStages - 1;
};

// Adds up the sums of warps that share rows. The first of them gets the total.
template <typename Shape, typename real>
__device__ void gather_inner_warps(real (&sums)[Shape::kTiles][Shape::kColumns][2][4],
                                   real *shared) {
  constexpr int kCount = Shape::kTiles * Shape::kColumns * 8, kTeam = Shape::kRowWarps * kWarp;
  real *flat = &sums[0][0][0][0];
  await_copies<0>();
#pragma unroll
  for (int i = 0; i < kCount; i++) shared[i * Shape::kThreads + threadIdx.x] = flat[i];
  __syncthreads();
  if (threadIdx.x >= kTeam) return;
#pragma unroll
  for (int i = 0; i < kCount; i++)
    for (int w = 1; w < Shape::kInnerWarps; w++)
      flat[i] += shared[i * Shape::kThreads + w * kTeam + threadIdx.x];
}

// Sinks fetch what they need for several blocks before they finish any, to overlap the waits.
template <typename Shape, typename real, typename Sink, typename ColumnBlocks>
__device__ void drain(const Sink &sink, const ColumnBlocks &blocks,
                      const real (&sums)[Shape::kColumns][2][4], real unscale, int active_type,
                      int tile, int first_column, int columns) {
  constexpr int kMost = 256 / sizeof(typename Sink::Fetched);  // 64 registers
  constexpr int kGroup = Shape::kColumns < kMost ? Shape::kColumns : kMost;
#pragma unroll
  for (int first = 0; first < Shape::kColumns; first += kGroup) {
    typename Sink::Fetched fetched[kGroup];
#pragma unroll
    for (int j = 0; j < kGroup; j++)
      fetched[j] =
          sink.fetch(active_type, tile, blocks.block(first_column + min(first + j, columns - 1)));
#pragma unroll
    for (int j = 0; j < kGroup; j++) {
      if (first + j >= Shape::kColumns || first + j >= columns) continue;
      Fragment<real> result;
      for (int h = 0; h < 2; h++)
        for (int i = 0; i < 4; i++) {
          result.row[h][i] = sums[first + j][i / 2][2 * h + i % 2];
          if (sizeof(real) == sizeof(float)) result.row[h][i] *= unscale;
        }
      const int block = blocks.block(first_column + first + j);
      if (blocks.has(tile, block)) sink.finish(tile, block, result, fetched[j]);
    }
  }
}

// Makes `columns` blocks of the result, from number `first_column` of `outers` on.
template <typename real, typename Shape, typename Source, typename Sink, typename InnerBlocks,
          typename ColumnBlocks>
__device__ void multiply_panel(const Source &source, const Matrix &matrix, const Sink &sink,
                               int active_type, const InnerBlocks &inners,
                               const ColumnBlocks &outers, int first_column, int columns) {
  using Unit = Mma<real>;
  constexpr int kTiles = Shape::kTiles, kColumns = Shape::kColumns, kInner = Shape::kInnerWarps;
  extern __shared__ uint4 shared[];
  const int block_tile = blockIdx.y * Shape::kRowWarps * kTiles;
  const int first_tile = block_tile + warp_index() % Shape::kRowWarps * kTiles;

  const size_t first_block =
      static_cast<size_t>(active_type) * matrix.capacity.x * matrix.capacity.y + first_column;
  Ring<real, Shape, Source, InnerBlocks, ColumnBlocks> ring(
      shared, matrix.blocks + first_block * Unit::kVectors, matrix.capacity.y * Unit::kVectors,
      outers, first_column, source, inners, first_tile);
  typename Source::template Former<kTiles> former(source, first_tile);
  real sums[kTiles][kColumns][2][4] = {};
  for (int first_inner = 0; first_inner < inners.count; first_inner += kInner) {
    const int inner = first_inner + ring.inner_warp();
    if (kInner == 1 || inner < inners.count) former.move_to(inner);
    ring.advance();
    if (kInner > 1 && inner >= inners.count) continue;
    typename Unit::Left left[kTiles];
#pragma unroll
    for (int t = 0; t < kTiles; t++) left[t] = Unit::left(former.form(t, ring.left(t)));
#pragma unroll
    for (int j = 0; j < kColumns; j++) {
      // Branches stall the tensor cores, and only a tiny matrix has narrower panels than this.
      if (j > 0 && j == kColumns - 1 && j >= columns) continue;
      Unit::add(left, Unit::right(ring.weights() + j * Unit::kVectors), sums, j);
    }
  }

  if constexpr (kInner > 1) {
    static_assert(kTiles * kColumns * Shape::kThreads / kWarp <= 2 * Shape::kStageBlocks);
    gather_inner_warps<Shape>(sums, reinterpret_cast<real *>(shared));
    if (ring.inner_warp() > 0) return;
  }
#pragma unroll
  for (int t = 0; t < kTiles; t++)
    drain<Shape, real>(sink, outers, sums[t], matrix.unscale / source.scale, active_type,
                       first_tile + t, first_column, columns);
}

// blockIdx.x picks a panel of columns, and blockIdx.y the rows. Only the device knows how many
// panels a sparse Sink has, so there a thread block may take several.
template <typename real, typename Shape, typename Source, typename Sink>
__global__ void __launch_bounds__(Shape::kThreads, Shape::kResident)
    gemm(Source source, Matrix matrix, Sink sink, const Row *rows) {
  constexpr int kAtoms = Shape::kRowWarps * Shape::kTiles * Source::Layout::kAtomsPerTile;
  const int first_row = blockIdx.y * kAtoms, active_type = rows[first_row].active_type;
  if (active_type < 0) return await_earlier_kernels();
  if constexpr (kIsSparse<Source>) await_earlier_kernels();  // for its masks
  const int2 size = matrix.sizes ? matrix.sizes[active_type] : matrix.capacity;
  // Skipping would change which warp sums what, and a row's bits must not depend on other rows.
  const auto inners = blocks_of<kAtoms, Shape::kInnerWarps == 1>(source, first_row, size.x);
  const auto outers = blocks_of<kAtoms, true>(sink, first_row, size.y);
  const int panels = divide_up(outers.count, Shape::kColumns);
  for (int panel = blockIdx.x; panel < panels; panel += gridDim.x) {
    const int first_column = panel * outers.count / panels;
    multiply_panel<real, Shape>(source, matrix, sink, active_type, inners, outers, first_column,
                                (panel + 1) * outers.count / panels - first_column);
    if constexpr (!kIsSparse<Sink>) return;
    else __syncthreads();
  }
  await_earlier_kernels();
}

}  // namespace dpf
