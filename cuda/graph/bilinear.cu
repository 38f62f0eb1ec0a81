// DPF_BILINEAR. `lanes` threads, a power of two, share the channels of a row's blocks. A row's
// blocks are dealt out among `groups` of those.

#include "graph/function_rows.h"
#include "graph/launches.cuh"

namespace dpf::graph {
namespace {

constexpr int kThreads = 128;

template <typename real, int kSize, int kForm>
__global__ void __launch_bounds__(kThreads)
    bilinear(DPF_OP_ARGUMENT op, int outputs, int lanes, int groups) {
  const size_t team = thread_in_grid() >> (__ffs(lanes) - 1);
  const int target = team >> 32 ? team / groups : static_cast<unsigned>(team) / groups;
  if (target >= item_count(op)) return;
  const int lane = threadIdx.x & (lanes - 1), channels = op.op.count;
  const unsigned team_mask = (kAllLanes >> (kWarp - lanes)) << (lane_index() - lane);
  const int *starts = constant_of<int>(op, DPF_TERM_STARTS);
  const int2 *blocks = constant_of<int2>(op, DPF_TERM_BLOCKS);
  const real *factors = constant_of<real>(op, DPF_TERM_FACTORS);
  const dpf_span span = dpf_rows_summed_into(&op, target);
  const dpf_output &out = op.out[0];
  const size_t start = static_cast<size_t>(target) * out.width;
  const auto row_of = [&](int slot, int row) { return dpf_row_of<real>(&op.in[slot], row); };
  const real *const own_x = span.count == 1 ? row_of(DPF_X, span.first) : nullptr;
  const real *const own_y = span.count == 1 ? row_of(DPF_Y, span.first) : nullptr;

  for (int o = team - static_cast<size_t>(target) * groups; o < outputs; o += groups) {
    const int first = __ldg(starts + o), end = __ldg(starts + o + 1);
    if (first == end && out.residual == out.data) continue;
    real total = 0;
    for (int c = lane * kSize; c < channels; c += lanes * kSize) {
      Piece<real, kSize> sum = {};
      const auto add = [&](const real *x, const real *y, int2 block, real factor) {
        const auto left = load<kSize>(x + block.x * channels + c);
        if constexpr (kForm == DPF_SCALING) {
          factor *= y[block.y];
          for (int i = 0; i < kSize; i++) sum[i] += factor * left[i];
        } else {
          const auto right = load_or<kSize>(y, block.y * channels + c, real{1});
          for (int i = 0; i < kSize; i++) sum[i] += factor * left[i] * right[i];
        }
      };
      if (span.count == 1) {
#pragma unroll 4
        for (int t = first; t < end; t++) add(own_x, own_y, __ldg(blocks + t), __ldg(factors + t));
      } else {
        for (int t = first; t < end; t++) {
          const int2 block = __ldg(blocks + t);
          const real factor = __ldg(factors + t);
#pragma unroll 8
          for (int row = span.first; row < span.first + span.count; row++)
            add(row_of(DPF_X, row), row_of(DPF_Y, row), block, factor);
        }
      }
      if constexpr (kForm == DPF_CONTRACTING)
        for (int i = 0; i < kSize; i++) total += sum[i];
      else put(out, start + o * channels + c, sum);
    }
    if constexpr (kForm == DPF_CONTRACTING) {
      for (int gap = 1; gap < lanes; gap *= 2) total += __shfl_xor_sync(team_mask, total, gap);
      if (lane == 0) dpf_store(&out, target, o, total);
    }
  }
}

template <typename real, int kSize>
void enqueue_in_pieces(const Launch &on) {
  const int channels = on.op.op.count, form = on.op.op.variant;
  const int outputs = on.op.out[0].width / (form == DPF_CONTRACTING ? 1 : channels);
  int lanes = 1;
  while (lanes * kSize < channels && lanes < kWarp) lanes *= 2;
  // Edges are many enough to fill the card, and a thread that keeps to one finds its rows once.
  const int groups = on.op.items >= DPF_EDGES ? std::min(outputs, std::max(8 / lanes, 1)) : outputs;
  on.run(form == DPF_SCALING       ? bilinear<real, kSize, DPF_SCALING>
         : form == DPF_CONTRACTING ? bilinear<real, kSize, DPF_CONTRACTING>
                                   : bilinear<real, kSize, DPF_BY_CHANNEL>,
         divide_up(on.items() * groups * lanes, kThreads), kThreads, outputs, lanes, groups);
}

}  // namespace

template <typename real>
void enqueue_bilinear(const Launch &on) {
  if (on.op.op.count % 4) enqueue_in_pieces<real, 1>(on);
  else enqueue_in_pieces<real, 4>(on);
}

template void enqueue_bilinear<DPF_REAL>(const Launch &on);

}  // namespace dpf::graph
