// DPF_RADIAL_SUM, in float32. A team of eight lanes takes an edge, and a lane four channels.

#include "graph/equivariant/edge_functions.cuh"
#include "graph/launches.cuh"

namespace dpf::graph {
namespace {

constexpr int kThreads = 128, kTeam = 8, kTeamChannels = 4 * kTeam;

class EdgeChannels {
 public:
  __device__ EdgeChannels(const dpf_bound_op &op, int edge)
      : table_(op, op.op.sizes.channels, edge), biases_(constant_of<float>(op, DPF_TYPE_TERMS)) {
    if (biases_) biases_ += dpf_active_type_key(&op, edge) * op.op.sizes.channels;
    weight = load_or<1>(data_of<float>(op.in[DPF_WEIGHT]), edge, 1.0f)[0];
  }

  __device__ Four at(int column, Four &slopes) const {
    Four values = table_.at(column, slopes), outer;
    if (!biases_) return values;
    values = silu(values + load_constant(biases_ + column), outer);
    slopes = slopes * outer;
    return values;
  }

  float weight;

 private:
  RadialTable table_;
  const float *biases_;
};

// A warp takes a center, and a team's worth of channels.
template <int kLmax>
__global__ void __launch_bounds__(kThreads) sum_radial(DPF_OP_ARGUMENT op) {
  constexpr int kCount = (kLmax + 1) * (kLmax + 1);
  const int center = thread_in_grid() / kWarp, channels = op.op.sizes.channels;
  if (center >= item_count_after_waiting(op)) return;
  const int column = min(blockIdx.y * kTeamChannels + threadIdx.x % kTeam * 4, channels - 4u);
  const dpf_span edges = edges_of(op, center);
  Four sums[kCount] = {};
#pragma unroll 2
  for (int j = lane_index() / kTeam; j < edges.count; j += kWarp / kTeam) {
    const EdgeChannels own(op, edges.first + j);
    Four unused;
    const Four values = own.weight * own.at(column, unused);
    each_harmonic<kLmax>(direction_of(op, edges.first + j), [&](int, int d, const Series &y) {
      sums[d] = y.value * values + sums[d];
    });
  }
  float *out = static_cast<float *>(op.out[0].data) + static_cast<size_t>(center) * op.out[0].width;
#pragma unroll
  for (int d = 0; d < kCount; d++) {
    for (int i = 0; i < 4; i++) sums[d][i] = sum_across(sums[d][i], kTeam, kWarp);
    if (lane_index() < kTeam) store(out + d * channels + column, sums[d]);
  }
}

template <int kLmax>
__global__ void __launch_bounds__(kThreads) sum_radial_backward(DPF_OP_ARGUMENT op) {
  constexpr int kCount = (kLmax + 1) * (kLmax + 1);
  const size_t team = thread_in_grid() / kTeam, count = item_count_after_waiting(op);
  if (team - lane_index() / kTeam >= count) return;
  const int edge = min(team, count - 1), channels = op.op.sizes.channels;
  const float *gradient =
      data_of<float>(op.in[DPF_GRADIENT]) +
      static_cast<size_t>(op.edges.maps[DPF_TO_CENTER].targets[edge]) * kCount * channels;
  const EdgeChannels own(op, edge);
  float of_values[kCount] = {}, of_slopes[kCount] = {};
#pragma unroll 1
  for (int column = threadIdx.x % kTeam * 4; column < channels; column += kTeamChannels) {
    Four slopes;
    const Four values = own.at(column, slopes);
#pragma unroll
    for (int d = 0; d < kCount; d++) {
      const Four by_sum = load_constant(gradient + d * channels + column);
      of_values[d] += dot(by_sum, values);
      of_slopes[d] += dot(by_sum, slopes);
    }
  }
  Four totals = {};
  each_harmonic<kLmax>(direction_of(op, edge), [&](int, int d, const Series &y) {
    totals = totals + Four{{of_values[d] * y.first[0], of_values[d] * y.first[1],
                            of_slopes[d] * y.value, of_values[d] * y.value}};
  });
  for (int i = 0; i < 4; i++) totals[i] = sum_across(totals[i], 1, kTeam);
  if (team < count && threadIdx.x % kTeam == 0) store_edge_gradients(op, edge, own.weight, totals);
}

}  // namespace

void enqueue_radial_sum(const Launch &on) {
  with_lmax(on.op.op.sizes.lmax, [&](auto lmax) {
    if (on.op.op.kind == DPF_RADIAL_SUM_BACKWARD)
      return on.run(sum_radial_backward<lmax.value>, divide_up(on.items() * kTeam, kThreads),
                    kThreads);
    on.run(sum_radial<lmax.value>,
           dim3(divide_up(on.items() * kWarp, kThreads),
                divide_up(on.op.op.sizes.channels, kTeamChannels)),
           kThreads);
  });
}

}  // namespace dpf::graph
