// A warp's rows in one turn of DPF_MESSAGE, and the layer's sums for them.
#pragma once

#include "graph/message_team.cuh"

namespace dpf::graph {

// Rows past the end repeat the last, and are not `live`.
template <typename Shape>
class Turn {
 public:
  using real = typename Shape::real;
  static constexpr bool kOnAngles = Shape::kOnAngles;
  static constexpr int kRows = Shape::kRows, kInputBlocks = Shape::kInputBlocks;
  using Pieces = Piece<real, 4>[kRows];

  bool live[kRows];
  real weights[kRows];

  // The blocks of columns must then be taken in order, from `first_block` on.
  __device__ Turn(const dpf_bound_op &op, const Team<Shape> &team, const RunGroup &group,
                  int first_member, int first_block)
      : op_(op), team_(team) {
    const int inputs = Shape::inputs(op);
    const real *weight = data_of<real>(op.in[DPF_WEIGHT]);
    __syncwarp();
    if constexpr (kOnAngles)
      team.template stage<kRows>(Shape::kFar, DPF_FAR, group.edges.first + first_member,
                                 group.edges.count - first_member);
    Pieces pieces[kInputBlocks];
    for (int r = 0; r < kRows; r++) {
      rows_[r] = row_of(group, group.first_run, first_member, r);
      live[r] = is_live(group, first_member, r);
      if constexpr (!kOnAngles)
        far_[r] = opaque(data_of<real>(op.in[DPF_FAR]) +
                         static_cast<size_t>(op.in[DPF_FAR].rows[rows_[r]]) *
                             (Shape::blocks(op) * kBlock) +
                         own_column());
      weights[r] = live[r] && weight ? weight[rows_[r]] : 0;
      // A narrower X is repeated, and meets weights that are 0.
      for (int k = 0; k < kInputBlocks; k++)
        pieces[k][r] = load<4>(data_of<real>(op.in[DPF_X]) + place(r, inputs) +
                               min(k * kBlock, inputs - kBlock));
    }
    prefetch_next(group, first_member);
    if constexpr (!kOnAngles) fetch_far(first_block);
    for (int k = 0; k < kInputBlocks; k++) x_[k] = left(pieces[k]);
    team.await_copies();
  }

  __device__ static int own_column() { return 4 * (lane_index() % 4); }
  // Of the lane's first piece in an array of the op's rows.
  __device__ size_t place(int r, int width) const {
    return static_cast<size_t>(static_cast<unsigned>(rows_[r])) * width + own_column();
  }

  // One block of columns, before the activation.
  __device__ void find_sums(const WeightBlocks &matrix, int block, Pieces &z) {
    const Piece<real, 4> *memory = team_.memory(block),
                         near = memory[Shape::kNear + team_.run_slot()];
    for (int r = 0; r < kRows; r++) {
      z[r] =
          kOnAngles ? memory[Shape::kFar + 4 * member_of(0, r) + lane_index() % 4] : next_far_[r];
      for (int i = 0; i < 4; i++) z[r][i] += near[i];
    }
    if (!kOnAngles && block + 1 < Shape::blocks(op_)) fetch_far(block + 1);
    SumBlock<real> sums = {};
    for (int k = 0; k < kInputBlocks; k++)
      Mma<real>::add_short(x_[k], Mma<real>::right(matrix.block<real>(k, block)), sums.halves);
    for (int r = 0; r < kRows; r++)
      for (int i = 0; i < 4; i++) z[r][i] = fma(sums.at(r, i), real{matrix.unscale}, z[r][i]);
  }

 protected:
  __device__ static typename Mma<real>::Left left(const Pieces &pieces) {
    Fragment<real> fragment;
    for (int i = 0; i < 8; i++) fragment.row[i / 4][i % 4] = pieces[i / 4][i % 4];
    return Mma<real>::left(fragment);
  }

  // Runs take their angles in different orders, so that lanes can swap rows to sum them by member.
  __device__ static int member_of(int first_member, int r) {
    return first_member +
           (kOnAngles ? r ^ lane_index() / (kWarp / kRows) : 8 * r + lane_index() / 4);
  }
  __device__ static bool is_live(const RunGroup &group, int first_member, int r) {
    return member_of(first_member, r) < group.edges.count &&
           (!kOnAngles || lane_index() / 4 < group.run_count);
  }
  __device__ static int row_of(const RunGroup &group, int first_run, int first_member, int r) {
    const int n = group.edges.count, run = kOnAngles ? min(first_run + lane_index() / 4, n - 1) : 0;
    return group.first_row + run * n + min(member_of(first_member, r), n - 1);
  }

  const dpf_bound_op &op_;
  const Team<Shape> &team_;

 private:
  __device__ void fetch_far(int block) {
    for (int r = 0; r < kRows; r++) next_far_[r] = load<4>(far_[r] + block * kBlock);
  }

  // The four lanes of a row each take one line of the next turn's.
  __device__ void prefetch_next(const RunGroup &group, int first_member) const {
    const bool wraps = first_member + team_.member_step() >= group.edges.count;
    if (wraps && (!kOnAngles || group.first_run + Shape::kRuns >= group.edges.count)) return;
    const int lane = lane_index() % 4, inputs = Shape::inputs(op_);
    const size_t row =
        row_of(group, group.first_run + (wraps ? Shape::kRuns : 0),
               wraps ? team_.first_member() : first_member + team_.member_step(), lane % kRows);
    const size_t at = row * inputs + lane / kRows * (inputs / 2);
    prefetch_line(data_of<real>(op_.in[DPF_X]) + at);
    if (op_.in[DPF_GRADIENT].data) prefetch_line(data_of<real>(op_.in[DPF_GRADIENT]) + at);
    if (op_.in[DPF_WEIGHT].data) prefetch_line(data_of<real>(op_.in[DPF_WEIGHT]) + row);
  }

  int rows_[kRows];
  typename Mma<real>::Left x_[kInputBlocks];
  const real *far_[kRows];  // these two on edges alone
  Pieces next_far_;
};

}  // namespace dpf::graph
