// The one matrix product: rows of atoms times their kind's weights.
//
// A Source makes the left operand in registers, and a Sink finishes the result there, so the
// descriptor is never stored and activations take no pass of their own. Weights stream through
// shared memory. No shape needs more than the 48 kB that every card gives without asking.
#pragma once

#include "mma.cuh"
#include "rows.cuh"

namespace dpf {

// Packed as [kind][inner block][column block], with room for the largest kind's.
struct Matrix {
  const uint4 *blocks;
  int2 room;          // inner and column blocks
  const int2 *sizes;  // [kind], or NULL if every kind fills the room
  float unscale;
};

// A thread block is kRowWarps x kInnerWarps warps. Each holds kTiles x kColumns blocks of sums.
template <int kRowWarps_, int kInnerWarps_, int kTiles_, int kColumns_, int kResident_>
struct Shape {
  static constexpr int kRowWarps = kRowWarps_, kInnerWarps = kInnerWarps_, kTiles = kTiles_;
  static constexpr int kColumns = kColumns_, kResident = kResident_;
  static constexpr int kThreads = kRowWarps * kInnerWarps * kWarp;
};

__device__ inline void start_copy(uint4 *shared, const uint4 *global) {
#if DPF_MMA_ARCH >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(
                   static_cast<unsigned>(__cvta_generic_to_shared(shared))),
               "l"(global));
#else
  *shared = *global;
#endif
}

__device__ inline void end_copy_group() {
#if DPF_MMA_ARCH >= 800
  asm volatile("cp.async.commit_group;");
#endif
}

template <int kGroupsLeft>
__device__ void await_copies() {
#if DPF_MMA_ARCH >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kGroupsLeft) : "memory");
#endif
  __syncthreads();
}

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
template <typename Shape, typename real, typename Sink>
__device__ void drain(const Sink &sink, const real (&sums)[Shape::kColumns][2][4], real unscale,
                      int kind, int tile, int first_column, int columns) {
  constexpr int kMost = 16 / sizeof(real);
  constexpr int kGroup = Shape::kColumns < kMost ? Shape::kColumns : kMost;
#pragma unroll
  for (int first = 0; first < Shape::kColumns; first += kGroup) {
    typename Sink::Fetched fetched[kGroup];
#pragma unroll
    for (int j = 0; j < kGroup; j++)
      fetched[j] = sink.fetch(kind, tile, first_column + min(first + j, columns - 1));
#pragma unroll
    for (int j = 0; j < kGroup; j++) {
      if (first + j >= Shape::kColumns || first + j >= columns) continue;
      Fragment<real> result;
      for (int h = 0; h < 2; h++)
        for (int i = 0; i < 4; i++) {
          result.row[h][i] = sums[first + j][i / 2][2 * h + i % 2];
          if (sizeof(real) == sizeof(float)) result.row[h][i] *= unscale;
        }
      sink.finish(kind, tile, first_column + first + j, result, fetched[j]);
    }
  }
}

// blockIdx.x picks a panel of columns, and blockIdx.y the rows.
template <typename real, typename Shape, typename Source, typename Sink>
__global__ void __launch_bounds__(Shape::kThreads, Shape::kResident)
    product(Source source, Matrix matrix, Sink sink, const Row *rows) {
  using Unit = Mma<real>;
  constexpr int kTiles = Shape::kTiles, kColumns = Shape::kColumns, kInner = Shape::kInnerWarps;
  constexpr int kStageVectors = kInner * kColumns * Unit::kVectors;
  constexpr int kStages = sizeof(real) == sizeof(float) ? 4 : 3;
  static_assert(kStageVectors % Shape::kThreads == 0);
  __shared__ uint4 stages[kStages][kStageVectors];

  const int block_tile = blockIdx.y * Shape::kRowWarps * kTiles;
  const int kind = rows[block_tile * Source::kAtomsPerTile].kind;
  if (kind < 0) return;
  const int2 size = matrix.sizes ? matrix.sizes[kind] : matrix.room;
  const int panels = (size.y + kColumns - 1) / kColumns, panel = blockIdx.x;
  if (panel >= panels) return;
  const int first_column = panel * size.y / panels;
  const int columns = (panel + 1) * size.y / panels - first_column;
  const int first_tile = block_tile + warp_index() % Shape::kRowWarps * kTiles;
  const int inner_warp = kInner == 1 ? 0 : warp_index() / Shape::kRowWarps;

  const uint4 *weights =
      matrix.blocks +
      (static_cast<size_t>(kind) * matrix.room.x * matrix.room.y + first_column) * Unit::kVectors;
  const auto start_stage = [&](int first_inner, uint4 *stage) {
    constexpr int kRowVectors = kColumns * Unit::kVectors;
#pragma unroll
    for (int first = 0; first < kStageVectors; first += Shape::kThreads) {
      const int v = first + threadIdx.x;
      const int inner = first_inner + (kInner == 1 ? 0 : v / kRowVectors);
      const int within = kInner == 1 ? v : v % kRowVectors;
      if (inner < size.x && within < columns * Unit::kVectors)
        start_copy(stage + v, weights + inner * matrix.room.y * Unit::kVectors + within);
    }
    end_copy_group();
  };
  for (int s = 0; s < kStages - 1; s++) start_stage(s * kInner, stages[s]);

  typename Source::template Reader<kTiles> reader(source, first_tile);
  reader.fetch(min(inner_warp, size.x - 1));
  real sums[kTiles][kColumns][2][4] = {};
  for (int first_inner = 0, s = 0; first_inner < size.x; first_inner += kInner) {
    const int inner = first_inner + inner_warp;
    typename Unit::Left left[kTiles];
#pragma unroll
    for (int t = 0; t < kTiles; t++) left[t] = Unit::left(reader.fragment(t));
    if (inner + kInner < size.x) reader.fetch(inner + kInner);
    await_copies<kStages - 2>();
    start_stage(first_inner + (kStages - 1) * kInner, stages[s == 0 ? kStages - 1 : s - 1]);
    const uint4 *blocks = stages[s] + inner_warp * kColumns * Unit::kVectors;
    s = s == kStages - 1 ? 0 : s + 1;
    if (kInner > 1 && inner >= size.x) continue;
#pragma unroll
    for (int j = 0; j < kColumns; j++) {
      // Branches stall the tensor cores, and only a tiny matrix has narrower panels than this.
      if (j > 0 && j == kColumns - 1 && j >= columns) continue;
#pragma unroll
      for (int half = 0; half < 2; half++) {
        const typename Unit::Right right = Unit::right(blocks + j * Unit::kVectors, half);
#pragma unroll
        for (int t = 0; t < kTiles; t++) Unit::add(left[t], right, sums[t][j][half]);
      }
    }
  }

  if constexpr (kInner > 1) {
    static_assert(sizeof sums * Shape::kThreads <= sizeof stages);
    gather_inner_warps<Shape>(sums, reinterpret_cast<real *>(stages));
    if (inner_warp > 0) return;
  }
#pragma unroll
  for (int t = 0; t < kTiles; t++)
    drain<Shape, real>(sink, sums[t], matrix.unscale, kind, first_tile + t, first_column, columns);
}

}  // namespace dpf
