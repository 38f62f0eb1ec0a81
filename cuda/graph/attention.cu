// Chooses the kernels of DPF_ATTENTION.
#include "graph/attention_tiles.cuh"
#include "graph/launches.cuh"

namespace dpf::graph {
namespace {

template <typename real, int kWidth, bool kExact>
void enqueue_with_rows(const Launch &on) {
  const bool forward = on.op.op.kind == DPF_ATTENTION;
  const size_t records = forward ? 0 : on.op.in[DPF_Y].width / on.op.in[DPF_X].width;
  const size_t edge_bytes = sizeof(EdgeFactors<real>) + records * sizeof(QueryRecord<real>);
  on.run_by_centers(forward ? self_attention<real, kWidth, kExact>
                            : self_attention_backward<real, kWidth, kExact>,
                    kAttentionThreads, on.most_edges() * edge_bytes);
}

}  // namespace

template <typename real>
void enqueue_attention(const Launch &on) {
  const int width = on.op.in[DPF_X].width;
  [[maybe_unused]] const bool has_movmatrix = 10 * on.card.major + on.card.minor >= 75;
  if constexpr (sizeof(real) == sizeof(float))
    if (width == kTiledWidth && on.op.set.sel <= kMostTiledEdges && has_movmatrix)
      return on.run(
          on.op.op.kind == DPF_ATTENTION ? tiled_attention<real> : tiled_attention_backward<real>,
          on.items(), kAttentionThreads);
  if (width == kTiledWidth) enqueue_with_rows<real, kTiledWidth, true>(on);
  else enqueue_with_rows<real, DPF_ATTENTION_MOST_WIDTH, false>(on);
}

template void enqueue_attention<DPF_REAL>(const Launch &on);

}  // namespace dpf::graph
