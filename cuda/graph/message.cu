// DPF_MESSAGE and its way back. The layer's outputs never leave the chip: the way back computes
// them again.

#include "graph/launches.cuh"
#include "graph/message_turn.cuh"

namespace dpf::graph {
namespace {

template <typename Shape>
__global__ void __launch_bounds__(Shape::kWarps *kWarp, 1)
    pass_messages(DPF_OP_ARGUMENT op, MessagePlan plan, Silu<typename Shape::real> activation) {
  await_earlier_kernels();
  using real = typename Shape::real;
  using Rows = Turn<Shape>;
  const Team<Shape> team(op, plan);
  const Silu<real> silu = activation.held();
  const int updated = Shape::updated(op), inputs = Shape::inputs(op);
  const real *scale = constant_of<real>(op, DPF_SCALE), *shift = constant_of<real>(op, DPF_SHIFT);
  team.for_each_run_group(nullptr, [&](const RunGroup &group) {
    team.template stage<Shape::kRuns>(Shape::kNear, DPF_NEAR, group.near_row, group.run_count);
    team.clear_sums();
    for (int member = team.first_member(); member < group.edges.count;
         member += team.member_step()) {
      Rows turn(op, team, group, member, op.out[0].data ? 0 : updated);
      typename Rows::Pieces z, before;
      real slope;
      if (op.out[0].data) {
#pragma unroll Shape::kUnroll
        for (int block = 0; block < updated; block++) {
          const int column = block * kBlock;
          const auto factors = load<4>(scale + column + Rows::own_column());
          const auto shifts = load_or<4>(shift, column + Rows::own_column(), real{0});
          for (int r = 0; r < Shape::kRows; r++)
            before[r] = load<4>(data_of<real>(op.in[DPF_X]) + turn.place(r, inputs) + column);
          turn.find_sums(plan.matrix, block, z);
          for (int r = 0; r < Shape::kRows; r++)
            for (int i = 0; i < 4; i++)
              z[r][i] = before[r][i] + fma(factors[i], silu(z[r][i], slope), shifts[i]);
          for (int r = 0; r < Shape::kRows; r++)
            store_if(turn.live[r],
                     static_cast<real *>(op.out[0].data) + turn.place(r, inputs) + column, z[r]);
        }
      }
      if (!op.out[1].data) continue;
#pragma unroll Shape::kUnroll
      for (int block = updated; block < Shape::blocks(op); block++) {
        turn.find_sums(plan.matrix, block, z);
        for (int r = 0; r < Shape::kRows; r++)
          for (int i = 0; i < 4; i++) z[r][i] = turn.weights[r] * silu(z[r][i], slope);
        team.add_to_sums(block, z);
      }
    }
    team.store_sums(op.out[1], group, updated, scale, 1);
  });
}

// States are of order 1, which suits FP16's two parts. Gradients are small, so they are scaled up.
constexpr int kGradientScale = 256;

template <typename Shape>
class BackwardTurn : public Turn<Shape> {
  using Rows = Turn<Shape>;
  using real = typename Shape::real;
  using Rows::op_;
  using Rows::team_;
  static constexpr int kRows = Shape::kRows, kInputBlocks = Shape::kInputBlocks;
  static constexpr real kUnscale = real{1} / kGradientScale;

 public:
  __device__ BackwardTurn(const dpf_bound_op &op, const Team<Shape> &team, const RunGroup &group,
                          int first_member)
      : Rows(op, team, group, first_member, 0) {
    const int lane = lane_index(), own = lane % 4;
    const bool has_weight = own < kRows && Rows::is_live(group, first_member, own);
    weight_row_ = has_weight ? Rows::row_of(group, group.first_run, first_member, own) : -1;
    if constexpr (Shape::kOnAngles) {
      const size_t edge =
          group.edges.first + min(Rows::member_of(first_member, 0), group.edges.count - 1);
      second_edge_ =
          opaque(static_cast<real *>(op.out[DPF_FAR].data) + edge * (Shape::blocks(op) * kBlock) +
                 Rows::own_column() + lane / 4 % 4);
    }
  }

  __device__ void reverse_update(const MessagePlan &plan, const Silu<real> &silu, int block) {
    typename Rows::Pieces z, gradients;
    const real *grad_update = data_of<real>(op_.in[DPF_GRADIENT]);
    const auto factors = scaled_up(block);
    for (int r = 0; r < kRows; r++)
      gradients[r] = load_if(this->live[r] && (Shape::kFixed || grad_update),
                             grad_update + this->place(r, Shape::inputs(op_)) + block * kBlock);
    this->find_sums(plan.matrix, block, z);
    for (int r = 0; r < kRows; r++)
      for (int i = 0; i < 4; i++) {
        real slope;
        silu(z[r][i], slope);
        z[r][i] = gradients[r][i] * (factors[i] * slope);
      }
    pass_backward(plan, block, z);
  }

  __device__ void reverse_sum(const MessagePlan &plan, const Silu<real> &silu, int block) {
    typename Rows::Pieces z;
    Piece<real, 4> gradient = {};
    if (Shape::kFixed || op_.in[DPF_SECOND_GRADIENT].data)
      gradient = team_.memory(block)[Shape::kGradient + team_.run_slot()];
    const auto factors = scaled_up(block);
    this->find_sums(plan.matrix, block, z);
    for (int i = 0; i < 4; i++) gradient[i] *= factors[i];
    for (int r = 0; r < kRows; r++)
      for (int i = 0; i < 4; i++) {
        real slope;
        grad_weight_[r] += gradient[i] * silu(z[r][i], slope);
        z[r][i] = gradient[i] * this->weights[r] * slope;
      }
    pass_backward(plan, block, z);
  }

  __device__ void finish(const MessagePlan &plan) {
    const dpf_output &out = op_.out[DPF_X];
    const int inputs = Shape::inputs(op_);
    typename Rows::Pieces pieces[kInputBlocks];
    for (int r = 0; r < kRows; r++)
      for (int k = 0; k < kInputBlocks; k++)
        pieces[k][r] =
            load_if(this->live[r] && k * kBlock < inputs && out.residual,
                    static_cast<const real *>(out.residual) + this->place(r, inputs) + k * kBlock);
    store_weight_gradient();
    for (int r = 0; r < kRows; r++)
      for (int k = 0; k < kInputBlocks; k++) {
        for (int i = 0; i < 4; i++)
          pieces[k][r][i] += grad_x_[k].at(r, i) * (plan.transposed.unscale * kUnscale);
        store_if(this->live[r] && k * kBlock < inputs && out.data,
                 static_cast<real *>(out.data) + this->place(r, inputs) + k * kBlock, pieces[k][r]);
      }
  }

 private:
  __device__ Piece<real, 4> scaled_up(int block) const {
    auto factors = load<4>(constant_of<real>(op_, DPF_SCALE) + block * kBlock + Rows::own_column());
    for (int i = 0; i < 4; i++) factors[i] *= kGradientScale;
    return factors;
  }

  // An atomic addition needs no wait.
  __device__ void store_weight_gradient() {
    for (real &sum : grad_weight_) sum = sum_across(sum, 2, 4);
    sum_halves<2>(grad_weight_, 1);
    const dpf_output &out = op_.out[DPF_WEIGHT];
    if (weight_row_ < 0 || !out.data) return;
    if (out.residual != out.data) dpf_store(&out, weight_row_, 0, grad_weight_[0] * kUnscale);
    else atomicAdd(static_cast<real *>(out.data) + weight_row_, grad_weight_[0] * kUnscale);
  }

  // One lane makes all the additions to an entry, but for zeros, so they keep their order.
  __device__ void add_to_second_edges(int block, typename Rows::Pieces &z) const {
    for (int i = 0; i < 4; i++) z[0][i] += __shfl_xor_sync(kAllLanes, z[1][i], 16);
    sum_halves<4>(z[0].v, 8);
    sum_halves<2>(z[0].v, 4);
    if (Shape::kFixed || op_.out[DPF_FAR].data)
      atomicAdd(second_edge_ + block * kBlock, z[0][0] * kUnscale);
  }

  // `z` holds the gradients by one block of columns.
  __device__ void pass_backward(const MessagePlan &plan, int block, typename Rows::Pieces &z) {
    const auto left = Rows::left(z);
    const uint4 *blocks = plan.transposed.blocks + block * (kInputBlocks * Mma<real>::kVectors);
    for (int k = 0; k < kInputBlocks; k++)
      Mma<real>::add_short(left, Mma<real>::right(blocks + k * Mma<real>::kVectors),
                           grad_x_[k].halves);
    team_.add_to_sums(block, z);
    if constexpr (Shape::kOnAngles) {
      add_to_second_edges(block, z);
    } else {
      real *far = static_cast<real *>(op_.out[DPF_FAR].data);
      for (int r = 0; r < kRows; r++) {
        for (int i = 0; i < 4; i++) z[r][i] *= kUnscale;
        store_if(far && this->live[r],
                 far + this->place(r, Shape::blocks(op_) * kBlock) + block * kBlock, z[r]);
      }
    }
  }

  SumBlock<real> grad_x_[kInputBlocks] = {};
  real grad_weight_[kRows] = {};
  int weight_row_;     // whose gradient this lane stores, or -1
  real *second_edge_;  // on angles: the lane's column of the gradient by FAR
};

// A fixed shape has both gradients, and on angles that by FAR.
template <typename Shape>
__global__ void __launch_bounds__(Shape::kWarps *kWarp, 1)
    pass_messages_backward(DPF_OP_ARGUMENT op, MessagePlan plan,
                           Silu<typename Shape::real> activation) {
  await_earlier_kernels();
  using real = typename Shape::real;
  const Team<Shape> team(op, plan);
  const Silu<real> silu = activation.held();
  const int updated = Shape::updated(op);
  team.for_each_run_group(static_cast<real *>(op.out[DPF_FAR].data), [&](const RunGroup &group) {
    team.template stage<Shape::kRuns>(Shape::kNear, DPF_NEAR, group.near_row, group.run_count);
    if (op.in[DPF_SECOND_GRADIENT].data)
      team.template stage<Shape::kRuns>(Shape::kGradient, DPF_SECOND_GRADIENT, group.near_row,
                                        group.run_count, updated);
    team.clear_sums();
    for (int member = team.first_member(); member < group.edges.count;
         member += team.member_step()) {
      BackwardTurn<Shape> turn(op, team, group, member);
#pragma unroll Shape::kUnroll
      for (int block = 0; block < updated; block++) turn.reverse_update(plan, silu, block);
#pragma unroll Shape::kUnroll
      for (int block = updated; block < Shape::blocks(op); block++)
        turn.reverse_sum(plan, silu, block);
      turn.finish(plan);
    }
    team.store_sums(op.out[DPF_NEAR], group, 0, nullptr, real{1} / kGradientScale);
  });
}

template <typename Shape, bool kBackward>
auto kernel_for() {
  if constexpr (kBackward) return pass_messages_backward<Shape>;
  else return pass_messages<Shape>;
}

template <typename Shape>
bool has_shape(const dpf_bound_op &op) {
  const bool has_gradients = op.in[DPF_SECOND_GRADIENT].data &&
                             (op.op.count == 0 || op.in[DPF_GRADIENT].data) &&
                             (op.out[DPF_FAR].data || !Shape::kOnAngles);
  return (op.op.kind == DPF_MESSAGE || has_gradients) && Shape::inputs(op) == op.in[DPF_X].width &&
         Shape::updated(op) * kBlock == op.op.count &&
         Shape::blocks(op) * kBlock == op.in[DPF_NEAR].width;
}

// False if a fixed shape does not fit. Where centers are few, more warps share each.
template <typename Shape, bool kBackward>
bool enqueue_as(const Launch &on) {
  using real = typename Shape::real;
  MessagePlan plan = {on.matrix(DPF_WEIGHTS), on.matrix(DPF_TRANSPOSED_WEIGHTS), 0, 0, on.counter};
  const size_t most_bytes = on.card.sharedMemPerBlockOptin - 1024;
  const size_t warp_bytes = plan.matrix.outputs * Shape::kPieces * sizeof(Piece<real, 4>);
  const int most_warps = std::min<size_t>(Shape::kWarps, most_bytes / warp_bytes);
  const int centers = divide_up(on.items(), on.multiprocessors());  // of a thread block
  plan.team_warps =
      most_warps /
      std::min(centers, centers < 8 * most_warps ? divide_up(most_warps, 2) : most_warps);
  const int warps = most_warps - most_warps % plan.team_warps;
  const int vectors =
      (kBackward ? 2 : 1) * Shape::kInputBlocks * plan.matrix.outputs * Mma<real>::kVectors;
  if (warps * warp_bytes + vectors * sizeof(uint4) <= most_bytes) plan.shared_vectors = vectors;
  if (Shape::kFixed && !(plan.shared_vectors && has_shape<Shape>(on.op))) return false;
  launch_with_shared(kernel_for<Shape, kBackward>(), std::min(on.items(), on.multiprocessors()),
                     warps * kWarp, warps * warp_bytes + plan.shared_vectors * sizeof(uint4),
                     most_bytes, on.stream, on.op, plan, Silu<real>(on.op.op.activation));
  return true;
}

// The fixed shapes are those of DPA-3's usual widths, in a layer and in the last that has the op.
template <typename real, bool kOnAngles, bool kBackward>
void enqueue_any(const Launch &on) {
  constexpr bool kMixed = sizeof(real) == sizeof(float);
  constexpr int kWarps = !kMixed ? 8 : kBackward && !kOnAngles ? 12 : 16;
  [[maybe_unused]] constexpr int kUpdated = kOnAngles ? 2 : 4;
  if constexpr (kMixed)
    if (enqueue_as<MessageShape<real, kOnAngles, kWarps, kUpdated, 2 * kUpdated>, kBackward>(on) ||
        enqueue_as<MessageShape<real, kOnAngles, kWarps, 0, 2 * kUpdated>, kBackward>(on))
      return;
  enqueue_as<MessageShape<real, kOnAngles, kWarps>, kBackward>(on);
}

}  // namespace

template <typename real>
void enqueue_message(const Launch &on) {
  const bool on_angles = on.op.op.rows >= DPF_ANGLES;
  if (on.op.op.kind == DPF_MESSAGE)
    (on_angles ? enqueue_any<real, true, false> : enqueue_any<real, false, false>)(on);
  else (on_angles ? enqueue_any<real, true, true> : enqueue_any<real, false, true>)(on);
}

template void enqueue_message<DPF_REAL>(const Launch &on);

}  // namespace dpf::graph
