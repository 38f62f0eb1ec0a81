// The ops of graph/function_rows.h.

#include "graph/function_rows.h"
#include "graph/launches.cuh"

namespace dpf::graph {
namespace {

constexpr int kThreads = 128;

template <typename real, dpf_op_kind kKind>
__global__ void __launch_bounds__(kThreads) few_numbers(DPF_OP_ARGUMENT op, int lanes) {
  const size_t item = thread_in_grid() >> (__ffs(lanes) - 1);
  const int lane = threadIdx.x & (lanes - 1);
  if (item >= static_cast<size_t>(item_count_after_waiting(op))) return;
  if constexpr (kKind == DPF_FUNCTION) dpf_function_row<real>(&op, item, lane, lanes);
  if constexpr (kKind == DPF_FRAME) dpf_frame_row<real>(&op, item);
  if constexpr (kKind == DPF_FRAME_BACKWARD) dpf_frame_backward_row<real>(&op, item);
  if constexpr (kKind == DPF_SOFTMAX) dpf_softmax_rows<real>(&op, item, lane, lanes);
}

}  // namespace

template <typename real>
void enqueue_function(const Launch &on) {
  const auto run = [&](auto kernel, int lanes) {
    on.run(kernel, divide_up(on.items() * lanes, kThreads), kThreads, lanes);
  };
  switch (on.op.op.kind) {
    case DPF_FUNCTION:
      return run(few_numbers<real, DPF_FUNCTION>, on.op.out[0].width > 1 ? 8 : 1);
    case DPF_FRAME:
      return run(few_numbers<real, DPF_FRAME>, 1);
    case DPF_FRAME_BACKWARD:
      return run(few_numbers<real, DPF_FRAME_BACKWARD>, 1);
    default:
      return run(few_numbers<real, DPF_SOFTMAX>, kWarp);
  }
}

template void enqueue_function<DPF_REAL>(const Launch &on);

}  // namespace dpf::graph
