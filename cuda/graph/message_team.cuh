// How DPF_MESSAGE's kernels share out their work. A thread block stays on its multiprocessor with
// the weights in shared memory, and its warps form teams that take one center after another.
//
// A center's rows form *runs* that share a row of NEAR. Its edges are one run, and its angles one
// for each first edge. In a *turn*, a warp takes sixteen edges, or two angles of each of eight
// runs.
#pragma once

#include <cuda_pipeline_primitives.h>

#include "graph/tiles.cuh"

namespace dpf::graph {

struct MessagePlan {
  WeightBlocks matrix, transposed;  // the second has no blocks on the way forward
  int team_warps;
  int shared_vectors;  // of both matrices; 0 if they stay in global memory
  unsigned *tickets;   // drawn so far; 0 between launches
};

// With kSummedBlocks, the widths are fixed, X is as wide as it may be, and the weights are in
// shared memory, which saves most of the arithmetic on addresses.
template <typename Real, bool kAngles, int kWarpCount, int kUpdatedBlocks = 0,
          int kSummedBlocks = 0>
struct MessageShape {
  using real = Real;
  static constexpr bool kOnAngles = kAngles, kFixed = kSummedBlocks > 0;
  static constexpr int kWarps = kWarpCount, kUnroll = kFixed ? 2 : 1,
                       kCopyUnroll = kFixed ? kUpdatedBlocks + kSummedBlocks : 1;
  static constexpr int kRows = 2;  // of a lane
  static constexpr int kRuns = kOnAngles ? 8 : 1, kMembers = kOnAngles ? kRows : kBlock;
  static constexpr int kInputBlocks =
      (kOnAngles ? DPF_MESSAGE_MOST_ANGLE_INPUTS : DPF_MESSAGE_MOST_EDGE_INPUTS) / kBlock;

  // A warp's shared memory, in pieces for each block of columns: its lanes' sums, the runs' rows of
  // NEAR and of the gradient by the sum, and a turn's rows of FAR if the lanes have them in common.
  static constexpr int kSums = 0, kNear = kWarp, kGradient = kNear + 4 * kRuns;
  static constexpr int kFar = kGradient + 4 * kRuns, kPieces = kFar + (kOnAngles ? 4 * kRows : 0);

  __host__ __device__ static int inputs(const dpf_bound_op &op) {
    return kFixed ? kInputBlocks * kBlock : op.in[DPF_X].width;
  }
  __host__ __device__ static int updated(const dpf_bound_op &op) {
    return kFixed ? kUpdatedBlocks : op.op.count / kBlock;
  }
  __host__ __device__ static int blocks(const dpf_bound_op &op) {
    return kFixed ? kUpdatedBlocks + kSummedBlocks : op.in[DPF_NEAR].width / kBlock;
  }
};

struct RunGroup {
  dpf_span edges;
  int first_row;  // of the center
  int first_run, run_count;
  size_t near_row;  // of the first run
};

template <typename Shape>
class Team {
  using real = typename Shape::real;

 public:
  // The whole thread block calls this. It points the plan at the weights' copies.
  __device__ Team(const dpf_bound_op &op, MessagePlan &plan)
      : op_(op), warps_(plan.team_warps), rank_(warp_index() % warps_), tickets_(plan.tickets) {
    uint4 *copies = dynamic_shared<uint4>();
    memory_ = reinterpret_cast<Piece<real, 4> *>(copies + plan.shared_vectors) +
              warp_index() * blocks() * Shape::kPieces;
    plan.matrix.outputs = blocks();
    if (Shape::kFixed || plan.shared_vectors) {
      const int first_count = Shape::kInputBlocks * blocks() * Mma<real>::kVectors;
      copy_async(copies, plan.matrix.blocks, first_count);
      copy_async(copies + first_count, plan.transposed.blocks, plan.shared_vectors - first_count);
      __pipeline_commit();
      __pipeline_wait_prior(0);
      plan.matrix.blocks = copies;
      plan.transposed.blocks = copies + first_count;
    }
    __syncthreads();
  }

  // On angles, `sums_by_edge` is cleared first, if there is one.
  template <typename Body>
  __device__ void for_each_run_group(real *sums_by_edge, Body body) const {
    const int center_count = item_count(op_);
    const int teams = blockDim.x / kWarp / warps_;
    // The first centers are dealt out, so that a few spread over all the multiprocessors.
    for (int center = warp_index() / warps_ * gridDim.x + blockIdx.x; center < center_count;
         center = teams * gridDim.x + next_ticket(center_count)) {
      const dpf_span edges = edges_of(op_, center);
      if constexpr (Shape::kOnAngles) {
        const int first_row =
            edges.count ? op_.edges.maps[DPF_TO_FIRST].spans[edges.first].first : 0;
        const size_t width = blocks() * kBlock;
        for (size_t i = 4 * (rank_ * kWarp + lane_index()); sums_by_edge && i < edges.count * width;
             i += 4 * warps_ * kWarp)
          store<4>(sums_by_edge + edges.first * width + i, {});
        synchronise();
        for (int run = 0; run < edges.count; run += Shape::kRuns)
          body(RunGroup{edges, first_row, run, min(Shape::kRuns, edges.count - run),
                        static_cast<size_t>(edges.first + run)});
      } else {
        synchronise();
        body(RunGroup{edges, edges.first, 0, 1, static_cast<size_t>(center)});
      }
    }
  }

  __device__ int first_member() const { return rank_ * Shape::kMembers; }
  __device__ int member_step() const { return warps_ * Shape::kMembers; }
  __device__ Piece<real, 4> *memory(int block) const { return memory_ + block * Shape::kPieces; }
  // The lane's place among the pieces of the runs' rows.
  __device__ static int run_slot() { return lane_index() % (4 * Shape::kRuns); }

  // Starts to copy `count` rows to shared memory, as the blocks from `first_block` on. Up to
  // kRowCount, the last is repeated.
  template <int kRowCount>
  __device__ void stage(int place, int slot, size_t first_row, int count,
                        int first_block = 0) const {
    constexpr int kSlots = 4 * kRowCount, kStep = kWarp / kSlots;
    const int own = lane_index() % kSlots, first = lane_index() / kSlots,
              end = blocks() - first_block;
    const real *row = data_of<real>(op_.in[slot]) +
                      (first_row + min(own / 4, count - 1)) * (end * kBlock) + first * kBlock +
                      4 * (own % 4);
    Piece<real, 4> *copy = memory(first_block + first) + place + own;
#pragma unroll Shape::kCopyUnroll
    for (int block = 0; block < end; block += kStep)
      for (unsigned bytes = 0; first + block < end && bytes < sizeof *copy; bytes += 16)
        __pipeline_memcpy_async(reinterpret_cast<char *>(copy + block * Shape::kPieces) + bytes,
                                reinterpret_cast<const char *>(row + block * kBlock) + bytes, 16);
  }
  __device__ static void await_copies() {
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncwarp();
  }

  __device__ void clear_sums() const {
#pragma unroll Shape::kCopyUnroll
    for (int block = 0; block < blocks(); block++) memory(block)[Shape::kSums + lane_index()] = {};
  }

  __device__ void add_to_sums(int block, const Piece<real, 4> (&terms)[Shape::kRows]) const {
    Piece<real, 4> &kept = memory(block)[Shape::kSums + lane_index()], sum = kept;
    for (int r = 0; r < Shape::kRows; r++)
      for (int i = 0; i < 4; i++) sum[i] += terms[r][i];
    kept = sum;
  }

  // Writes the runs' sums of the blocks from `first_block` on, times `factor` and any `scale`.
  __device__ void store_sums(const dpf_output &out, const RunGroup &group, int first_block,
                             const real *scale, real factor) const {
    await_copies();  // of a warp that has had no turn
    synchronise();
    const int slot = run_slot(), run = slot / 4, step = kWarp / (4 * Shape::kRuns);
    const Piece<real, 4> *team = memory_ - rank_ * blocks() * Shape::kPieces + Shape::kSums + slot;
#pragma unroll 1
    for (int block = first_block + rank_ * step + lane_index() / (4 * Shape::kRuns);
         out.data && block < blocks() && run < group.run_count; block += warps_ * step) {
      const int column = block * kBlock + 4 * (slot % 4);
      Piece<real, 4> sum = {};
#pragma unroll 1
      for (int w = 0; w < warps_; w++)
        for (int lane = 0; lane < kWarp; lane += 4 * Shape::kRuns) {
          const auto part = team[(w * blocks() + block) * Shape::kPieces + lane];
          for (int i = 0; i < 4; i++) sum[i] += part[i];
        }
      const auto factors = load_or<4>(scale, column, real{1});
      for (int i = 0; i < 4; i++) sum[i] *= factor * factors[i];
      put(out, (group.near_row + run) * out.width + (column - first_block * kBlock), sum);
    }
    synchronise();
  }

 private:
  __device__ static void copy_async(uint4 *to, const uint4 *from, int count) {
#pragma unroll 4
    for (int v = threadIdx.x; v < count; v += blockDim.x)
      __pipeline_memcpy_async(to + v, from + v, sizeof *to);
  }

  __device__ int blocks() const { return Shape::blocks(op_); }

  __device__ void synchronise() const {
    if (warps_ == 1) __syncwarp();
    else
      asm volatile("bar.sync %0, %1;" ::"r"(1 + warp_index() / warps_), "r"(warps_ * kWarp)
                   : "memory");
  }

  // One is drawn after each center, and the last resets the count. The team must synchronise again
  // before the next call.
  __device__ int next_ticket(int center_count) const {
    __shared__ int drawn[kWarp];
    int &ticket = drawn[warp_index() - rank_];
    if (rank_ == 0 && lane_index() == 0) ticket = atomicInc(tickets_, center_count - 1);
    synchronise();
    return ticket;
  }

  const dpf_bound_op &op_;
  const int warps_, rank_;
  unsigned *const tickets_;
  Piece<real, 4> *memory_;
};

}  // namespace dpf::graph
