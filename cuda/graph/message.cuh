// DPF_MESSAGE and its way back. A thread block takes a center, and the layer's outputs never leave
// the chip: the way back computes them again.
//
// A center's rows form *runs* that share a row of NEAR. Its edges are one run, and its angles one
// for each first edge. In a turn, a warp takes sixteen edges, or four angles of each of eight runs.
#pragma once

#include "graph/tiles.cuh"

namespace dpf::graph {

constexpr int kMostMessageWarps = 8;

// A lane's rows in one turn. Those past the end repeat the last, and are not `live`.
template <typename real, bool kOnAngles>
struct Turn {
  static constexpr int kTiles = kOnAngles ? 2 : 1, kRows = 2 * kTiles;
  static constexpr int kMembers = kOnAngles ? kRows : kBlock;  // of a run
  static constexpr int kInputBlocks =
      (kOnAngles ? DPF_MESSAGE_MOST_ANGLE_INPUTS : DPF_MESSAGE_MOST_EDGE_INPUTS) / kBlock;
  using Unit = Multiplier<real>;

  int rows[kRows];
  bool live[kRows];
  const real *far[kRows];  // at the lane's columns
  real weights[kRows];
  typename Unit::Left x[kTiles][kInputBlocks];

  __device__ Turn(const dpf_bound_op &op, dpf_span edges, int first_row, int run,
                  int first_member) {
    const int n = edges.count, own_column = 4 * (lane_index() % 4), inputs = op.in[DPF_X].width;
    const real *weight = data_of<real>(op.in[DPF_WEIGHT]);
    for (int r = 0; r < kRows; r++) {
      const int member = first_member + (kOnAngles ? r : 8 * r + lane_index() / 4);
      live[r] = member < n && run < n;
      rows[r] = first_row + min(run, n - 1) * n + min(member, n - 1);
      const size_t far_row =
          kOnAngles ? edges.first + min(member, n - 1) : op.in[DPF_FAR].rows[rows[r]];
      far[r] = data_of<real>(op.in[DPF_FAR]) + far_row * op.in[DPF_FAR].width + own_column;
      weights[r] = live[r] && weight ? weight[rows[r]] : 0;
    }
    for (int k = 0; k < kInputBlocks; k++) {
      Piece<real, 4> pieces[kRows] = {};
      for (int r = 0; k * kBlock < inputs && r < kRows; r++)
        pieces[r] = load<4>(data_of<real>(op.in[DPF_X]) + place(r, inputs, k));
      for (int t = 0; t < kTiles; t++) x[t][k] = Unit::left(pieces[2 * t], pieces[2 * t + 1]);
    }
  }

  // Of the lane's piece in an array of the op's rows.
  __device__ size_t place(int r, int width, int block) const {
    return static_cast<size_t>(rows[r]) * width + (block * kBlock + 4 * (lane_index() % 4));
  }

  // One block of columns, before the activation.
  __device__ void find_sums(const WeightBlocks &matrix, const real *near, int block,
                            Piece<real, 4> (&z)[kRows]) const {
    const auto shared = load<4>(near + block * kBlock);
    for (int r = 0; r < kRows; r++) z[r] = load<4>(far[r] + block * kBlock);
    SumBlock<real> sums[kTiles] = {};
    for (int k = 0; k < kInputBlocks; k++) {
      const auto right = matrix.block<real>(k, block);
      for (int t = 0; t < kTiles; t++) Unit::add(x[t][k], right, sums[t]);
    }
    for (int r = 0; r < kRows; r++)
      for (int i = 0; i < 4; i++)
        z[r][i] = fma(sums[r / 2].at(r % 2, i), real{matrix.unscale}, z[r][i] + shared[i]);
  }
};

// Each lane's own sums over its runs, in shared memory: [warp][block of columns][lane].
template <typename real, bool kOnAngles>
class RunSums {
 public:
  __device__ explicit RunSums(int block_count) : block_count_(block_count) {
    all_ = dynamic_shared<Piece<real, 4>>();
    own_ = all_ + warp_index() * block_count * kWarp + lane_index();
    for (int block = 0; block < block_count; block++) own_[block * kWarp] = {};
  }

  template <int kRows>
  __device__ void add(int block, const Piece<real, 4> (&terms)[kRows]) {
    Piece<real, 4> sum = own_[block * kWarp];
    for (int r = 0; r < kRows; r++)
      for (int i = 0; i < 4; i++) sum[i] += terms[r][i];
    own_[block * kWarp] = sum;
  }

  // The whole thread block writes `run_count` rows, each times `scale` if there is one.
  __device__ void finish(const dpf_output &out, size_t first_row, int run_count,
                         const real *scale) {
    __syncthreads();
    for (int block = warp_index(); block < block_count_; block += blockDim.x / kWarp) {
      Piece<real, 4> sum = {};
      for (unsigned w = 0; w < blockDim.x / kWarp; w++) {
        const auto part = all_[(w * block_count_ + block) * kWarp + lane_index()];
        for (int i = 0; i < 4; i++) sum[i] += part[i];
      }
      const int run = lane_index() / 4, column = block * kBlock + 4 * (lane_index() % 4);
      const auto factors = load_or<4>(scale, column, real{1});
      for (int i = 0; i < 4; i++)
        sum[i] = factors[i] * (kOnAngles ? sum[i] : sum_across(sum[i], 4, kWarp));
      if (run < run_count) put(out, (first_row + run) * out.width + column, sum);
    }
    __syncthreads();
  }

 private:
  const int block_count_;
  Piece<real, 4> *all_, *own_;
};

// Calls body(edges, first row, first run, first row of NEAR, run count) for each group of runs.
template <bool kOnAngles, typename Body>
__device__ void for_each_run_group(const dpf_bound_op &op, Body body) {
  const int center = blockIdx.x;
  if (center >= item_count(op)) return;
  const dpf_span edges = edges_of(op, center);
  if constexpr (kOnAngles) {
    const int first_row = edges.count ? op.edges.maps[DPF_TO_FIRST].spans[edges.first].first : 0;
    for (int run = 0; run < edges.count; run += 8)
      body(edges, first_row, run, edges.first + run, min(8, edges.count - run));
  } else {
    body(edges, edges.first, 0, center, 1);
  }
}

// The lane's columns of its row in an array by run.
template <typename real, bool kOnAngles>
__device__ const real *run_row(const dpf_input &input, size_t first_row, int run_count) {
  const size_t row = first_row + (kOnAngles ? min(lane_index() / 4, run_count - 1) : 0);
  return data_of<real>(input) + row * input.width + 4 * (lane_index() % 4);
}

template <typename real, bool kOnAngles>
__global__ void __launch_bounds__(kMostMessageWarps *kWarp, sizeof(real) == sizeof(float) ? 2 : 1)
    pass_messages(DPF_OP_ARGUMENT op, WeightBlocks matrix, Silu<real> silu) {
  using Rows = Turn<real, kOnAngles>;
  const int updated = op.op.count / kBlock, own_column = 4 * (lane_index() % 4);
  const int summed = op.out[1].data ? matrix.outputs - updated : 0;
  const real *scale = constant_of<real>(op, DPF_SCALE), *shift = constant_of<real>(op, DPF_SHIFT);
  for_each_run_group<kOnAngles>(op, [&](dpf_span edges, int first_row, int first_run, int near_row,
                                        int run_count) {
    RunSums<real, kOnAngles> sums(summed);
    const real *near = run_row<real, kOnAngles>(op.in[DPF_NEAR], near_row, run_count);
    for (int member = warp_index() * Rows::kMembers; member < edges.count;
         member += blockDim.x / kWarp * Rows::kMembers) {
      const Rows turn(op, edges, first_row, kOnAngles ? first_run + lane_index() / 4 : 0, member);
      Piece<real, 4> z[Rows::kRows];
      real slope;
      __syncwarp();  // rows that are not live are another lane's, which may be overwritten
      for (int block = 0; op.out[0].data && block < updated; block++) {
        turn.find_sums(matrix, near, block, z);
        const auto factors = load<4>(scale + block * kBlock + own_column);
        const auto shifts = load_or<4>(shift, block * kBlock + own_column, real{0});
        for (int r = 0; r < Rows::kRows; r++) {
          for (int i = 0; i < 4; i++) z[r][i] = fma(factors[i], silu(z[r][i], slope), shifts[i]);
          if (turn.live[r]) put(op.out[0], turn.place(r, op.op.count, block), z[r]);
        }
      }
      for (int block = 0; block < summed; block++) {
        turn.find_sums(matrix, near, updated + block, z);
        for (int r = 0; r < Rows::kRows; r++)
          for (int i = 0; i < 4; i++) z[r][i] = turn.weights[r] * silu(z[r][i], slope);
        sums.add(block, z);
      }
    }
    sums.finish(op.out[1], near_row, run_count, scale + op.op.count);
  });
}

// Sums a turn's gradients over its eight runs, into the rows of its four second edges. One lane
// serves each entry for the whole center, so its additions keep their order.
template <typename real>
__device__ void sum_by_second_edge(const dpf_output &out, dpf_span edges, int first_member,
                                   int block, bool begins, const Piece<real, 4> (&gradients)[4]) {
  real values[16];
  for (int i = 0; i < 16; i++) values[i] = gradients[i / 4][i % 4];
  sum_halves<16>(values, 16);
  sum_halves<8>(values, 8);
  sum_halves<4>(values, 4);
  const int lane = lane_index(), member = first_member + lane / 8;
  if (member >= edges.count) return;
  const size_t at = static_cast<size_t>(edges.first + member) * out.width +
                    (block * kBlock + 4 * (lane % 4) + 2 * (lane / 4 % 2));
  for (int i = 0; i < 2; i++) {
    if (begins) put<1, real>(out, at + i, {values[i]});
    else atomicAdd(static_cast<real *>(out.data) + at + i, values[i]);
  }
}

template <typename real, bool kOnAngles>
__global__ void __launch_bounds__(kMostMessageWarps *kWarp, sizeof(real) == sizeof(float) ? 2 : 1)
    pass_messages_backward(DPF_OP_ARGUMENT op, WeightBlocks matrix, WeightBlocks transposed,
                           Silu<real> silu) {
  using Rows = Turn<real, kOnAngles>;
  using Unit = Multiplier<real>;
  const int updated = op.op.count / kBlock, own_column = 4 * (lane_index() % 4);
  const real *scale = constant_of<real>(op, DPF_SCALE) + own_column;
  const real *grad_update = data_of<real>(op.in[DPF_GRADIENT]);
  const bool has_sum = op.in[DPF_SECOND_GRADIENT].data;
  for_each_run_group<kOnAngles>(op, [&](dpf_span edges, int first_row, int first_run, int near_row,
                                        int run_count) {
    RunSums<real, kOnAngles> sums(op.out[DPF_NEAR].data ? matrix.outputs : 0);
    const real *near = run_row<real, kOnAngles>(op.in[DPF_NEAR], near_row, run_count);
    const real *grad_sum =
        run_row<real, kOnAngles>(op.in[DPF_SECOND_GRADIENT], near_row, run_count);
    for (int member = warp_index() * Rows::kMembers; member < edges.count;
         member += blockDim.x / kWarp * Rows::kMembers) {
      const Rows turn(op, edges, first_row, kOnAngles ? first_run + lane_index() / 4 : 0, member);
      SumBlock<real> grad_x[Rows::kTiles][Rows::kInputBlocks] = {};
      real grad_weight[Rows::kRows] = {};
      // The summed columns go first, while the others' gradients are on their way.
      for (int r = 0; grad_update && r < Rows::kRows; r++)
        if (lane_index() % 4 < updated)
          prefetch_line(grad_update + turn.place(r, op.op.count, lane_index() % 4));
      for (int block = matrix.outputs - 1; block >= 0; block--) {
        Piece<real, 4> z[Rows::kRows];
        const auto factors = load<4>(scale + block * kBlock);
        if (block >= updated) {
          auto gradient =
              load_or<4>(has_sum ? grad_sum : nullptr, (block - updated) * kBlock, real{0});
          turn.find_sums(matrix, near, block, z);
          for (int i = 0; i < 4; i++) gradient[i] *= factors[i];
          for (int r = 0; r < Rows::kRows; r++)
            for (int i = 0; i < 4; i++) {
              real slope;
              grad_weight[r] += gradient[i] * silu(z[r][i], slope);
              z[r][i] = gradient[i] * turn.weights[r] * slope;
            }
        } else {
          Piece<real, 4> gradients[Rows::kRows];
          for (int r = 0; r < Rows::kRows; r++)
            gradients[r] = load_or<4>(turn.live[r] ? grad_update : nullptr,
                                      turn.place(r, op.op.count, block), real{0});
          turn.find_sums(matrix, near, block, z);
          for (int r = 0; r < Rows::kRows; r++)
            for (int i = 0; i < 4; i++) {
              real slope;
              silu(z[r][i], slope);
              z[r][i] = gradients[r][i] * factors[i] * slope;
            }
        }
        typename Unit::Left left[Rows::kTiles];
        for (int t = 0; t < Rows::kTiles; t++) left[t] = Unit::left(z[2 * t], z[2 * t + 1]);
        for (int k = 0; k < Rows::kInputBlocks; k++) {
          const auto right = transposed.block<real>(block, k);
          for (int t = 0; t < Rows::kTiles; t++) Unit::add(left[t], right, grad_x[t][k]);
        }
        if (op.out[DPF_NEAR].data) sums.add(block, z);
        const dpf_output &grad_far = op.out[DPF_FAR];
        if (!grad_far.data) continue;
        if constexpr (kOnAngles) {
          sum_by_second_edge(grad_far, edges, member, block, first_run == 0, z);
        } else {
          for (int r = 0; r < Rows::kRows; r++)
            if (turn.live[r])
              store(static_cast<real *>(grad_far.data) + turn.place(r, grad_far.width, block),
                    z[r]);
        }
      }
      for (int r = 0; r < Rows::kRows; r++) {
        const real total = quad_sum(grad_weight[r]);
        if (!turn.live[r]) continue;
        if (lane_index() % 4 == r) dpf_store(&op.out[DPF_WEIGHT], turn.rows[r], 0, total);
        for (int k = 0; k < Rows::kInputBlocks && k * kBlock < op.out[DPF_X].width; k++) {
          Piece<real, 4> piece;
          for (int i = 0; i < 4; i++) piece[i] = grad_x[r / 2][k].at(r % 2, i) * transposed.unscale;
          put(op.out[DPF_X], turn.place(r, op.out[DPF_X].width, k), piece);
        }
      }
    }
    sums.finish(op.out[DPF_NEAR], near_row, run_count, nullptr);
  });
}

}  // namespace dpf::graph
