// DPF_CONVOLUTION, in float32. A thread block keeps a tile of edges on chip from the turn into
// their frames to their sums. On the way back it first works its way forward again.

#include "graph/equivariant/mixing_layers.cuh"
#include "graph/launches.cuh"

namespace dpf::graph {
namespace {

constexpr int kJoinThreads = 128;

template <int kLmax, bool kBackward, bool kSumsOutside>
__global__ void __launch_bounds__(DPF_TILE_WARPS(kLmax) * kWarp, 1)
    convolve(DPF_OP_ARGUMENT op, dpf_tile_row parts, WeightBlocks weights, float *saved) {
  EdgeTile<kLmax> tile(op, parts, kBackward);
  const int tiles = divide_up(item_count_after_waiting(op), op.op.sizes.tile_edges);
  for (int index = blockIdx.x; index < tiles; index += gridDim.x) {
    tile.open(index);
    tile.enter_frames();
    MixingLayers<kLmax, kBackward, kSumsOutside> layers(tile, op.op.sizes.layers, weights, saved);
    layers.forward();
    if constexpr (kBackward) {
      tile.meet_gradients();
      layers.backward();
      tile.leave_frames();
    }
    __syncthreads();
    if (kBackward) tile.store_gradients();
    if (op.out[0].data) tile.turn_back_and_sum();
    __syncthreads();
  }
}

// Adds the parts of an atom's sum that later tiles made.
__global__ void __launch_bounds__(kJoinThreads) join_tiles(DPF_OP_ARGUMENT op, dpf_map_kind map) {
  const dpf_output &out = op.out[0];
  const size_t at = 4 * thread_in_grid(), atom = at / out.width;
  if (atom >= static_cast<size_t>(op.frame.counts[map == DPF_TO_CENTER ? DPF_OWNED : DPF_SOURCES]))
    return await_earlier_kernels();
  const dpf_span span = op.edges.maps[map].spans[atom];
  await_earlier_kernels();
  const int edges = op.op.sizes.tile_edges;
  if (span.count == 0) return put(out, at, Four{});
  float *data = static_cast<float *>(out.data) + at;
  Four sum = load<4>(data);
  for (int tile = span.first / edges; tile < (span.first + span.count - 1) / edges; tile++)
    sum = sum + load<4>(static_cast<const float *>(op.out[DPF_TILE_SUMS].data) +
                        static_cast<size_t>(tile) * out.width + (at - atom * out.width));
  store(data, sum);
}

template <int kLmax, bool kBackward>
auto kernel_for(const dpf_fused_sizes &sizes) {
  constexpr bool kIsAlwaysLarge = kLmax > 3;
  return sizes.sums_outside ? convolve<kLmax, kBackward, true>
                            : convolve<kLmax, kBackward, kIsAlwaysLarge>;
}

int threads_for(const dpf_fused_sizes &sizes) {
  return sizes.tile_edges / kBlock * (sizes.channels / kBlock) * kWarp;
}

size_t most_blocks(const dpf_fused_sizes &sizes, const cudaDeviceProp &card) {
  const int by_warps = DPF_TILE_WARPS(sizes.lmax) * kWarp / threads_for(sizes);
  const int by_memory =
      card.sharedMemPerBlockOptin / (sizes.tile_edges * dpf_tile_row_of(sizes).end * sizeof(float));
  return static_cast<size_t>(card.multiProcessorCount) * std::min(by_warps, by_memory);
}

}  // namespace

size_t convolution_scratch(const dpf_op &op, const cudaDeviceProp &card) {
  if (op.kind != DPF_CONVOLUTION_BACKWARD) return 0;
  const dpf_fused_sizes &sizes = op.sizes;
  return most_blocks(sizes, card) * sizes.tile_edges * (sizes.layers - 1) * saved_rows(sizes.lmax) *
         sizes.channels;
}

void enqueue_convolution(const Launch &on, float *scratch) {
  const dpf_op &op = on.op.op;
  const bool backward = op.kind == DPF_CONVOLUTION_BACKWARD;
  const dpf_tile_row parts = dpf_tile_row_of(op.sizes);
  const size_t blocks =
      std::min(divide_up(on.items(), op.sizes.tile_edges), most_blocks(op.sizes, on.card));
  with_lmax(op.sizes.lmax, [&](auto lmax) {
    launch_with_shared(
        backward ? kernel_for<lmax.value, true>(op.sizes) : kernel_for<lmax.value, false>(op.sizes),
        blocks, threads_for(op.sizes), op.sizes.tile_edges * parts.end * sizeof(float),
        on.card.sharedMemPerBlockOptin, on.stream, on.op, parts, on.matrix(DPF_LAYER_WEIGHTS),
        scratch);
  });
  if (!on.op.out[0].data) return;
  const size_t atoms = std::max(on.capacities.rows[backward ? DPF_SOURCES : DPF_OWNED], 1);
  on.run(join_tiles, divide_up(atoms * on.op.out[0].width / 4, kJoinThreads), kJoinThreads,
         backward ? DPF_TO_SOURCE : DPF_TO_CENTER);
}

}  // namespace dpf::graph
