// DPF_TURNED_SCALARS, in float32. A warp takes a source, and a lane one of the edges that lead
// there.

#include "graph/equivariant/edge_functions.cuh"
#include "graph/launches.cuh"

namespace dpf::graph {
namespace {

constexpr int kWarps = 2, kRanks = DPF_TURNED_SCALARS_MOST_RANKS;

template <int kLmax>
class TurnedEdge {
 public:
  static constexpr int kCount = (kLmax + 1) * (kLmax + 1), kQuads = divide_up(kLmax + 1, 4);

  // Four channels of the edge.
  struct Channels {
    Four source[kCount], factors[kLmax + 1];
    Four scalars, slopes;  // by the length
  };

  __device__ TurnedEdge(const dpf_bound_op &op, int edge) : op_(op) {
    const int ranks = op.op.sizes.ranks;
    const MixingTable table(op, 4 * kQuads * ranks, edge);
    for (int q = 0; q < kRanks * kQuads; q++)
      if (q < ranks * kQuads) mixing_[q] = table.at(4 * q, slopes_[q]);
    each_harmonic<kLmax>(direction_of(op, edge),
                         [&](int, int d, const Series &y) { harmonics[d] = y.value; });
  }

  __device__ Channels at(const float *source, int column) const {
    const int channels = op_.op.sizes.channels;
    Four basis[kRanks];
    for (int rank = 0; rank < kRanks; rank++)
      basis[rank] = load_constant(constant_of<float>(op_, DPF_CHANNEL_BASIS) +
                                  min(rank, op_.op.sizes.ranks - 1) * channels + column);
    Channels own = {};
#pragma unroll
    for (int l = 0; l <= kLmax; l++) {
      Four turned = {}, slope = {};
#pragma unroll
      for (int d = l * l; d < (l + 1) * (l + 1); d++) {
        own.source[d] = load_constant(source + d * channels + column);
        turned = harmonics[d] * own.source[d] + turned;
      }
      for (int rank = 0; rank < kRanks; rank++) {
        own.factors[l] = mixing_[rank * kQuads + l / 4][l % 4] * basis[rank] + own.factors[l];
        slope = slopes_[rank * kQuads + l / 4][l % 4] * basis[rank] + slope;
      }
      own.scalars = own.factors[l] * turned + own.scalars;
      own.slopes = slope * turned + own.slopes;
    }
    return own;
  }

  float harmonics[kCount];

 private:
  const dpf_bound_op &op_;
  Four mixing_[kRanks * kQuads] = {}, slopes_[kRanks * kQuads] = {};
};

__device__ inline Four weights_at(const dpf_bound_op &op, int column) {
  return load_constant(constant_of<float>(op, DPF_LAYER_WEIGHTS) + column);
}

// Calls visit(the source's place in an array, edge, whether the lane has one).
template <typename Visit>
__device__ void each_edge_of_source(const dpf_bound_op &op, Visit visit) {
  const int source = thread_in_grid() / kWarp;
  if (source >= op.frame.counts[DPF_SOURCES]) return;
  const dpf_map &map = op.edges.maps[DPF_TO_SOURCE];
  const dpf_span span = map.spans[source];
  const size_t start = static_cast<size_t>(source) * op.in[DPF_X].width;
  if (op.op.kind == DPF_TURNED_SCALARS_BACKWARD)
    for (int c = 4 * lane_index(); c < op.in[DPF_X].width; c += 4 * kWarp)
      put(op.out[DPF_X], start + c, Four{});
#pragma unroll 1
  for (int j = lane_index(); j < round_up(span.count, kWarp); j += kWarp)
    visit(start, map.rows[span.first + min(j, span.count - 1)], j < span.count);
}

template <int kLmax>
__global__ void __launch_bounds__(kWarps *kWarp) turn_scalars(DPF_OP_ARGUMENT op) {
  await_earlier_kernels();
  each_edge_of_source(op, [&](size_t start, int edge, bool exists) {
    const TurnedEdge<kLmax> own(op, edge);
    float product = 0, squares = 0;
#pragma unroll 1
    for (int column = 0; column < op.op.sizes.channels; column += 4) {
      const Four scalars = own.at(data_of<float>(op.in[DPF_X]) + start, column).scalars;
      product += dot(scalars, weights_at(op, column));
      squares += dot(scalars, scalars);
    }
    if (!exists) return;
    dpf_store(&op.out[0], edge, 0, product);
    dpf_store(&op.out[1], edge, 0, squares / op.op.sizes.channels);
  });
}

// For the sum over a warp's edges, its lanes take channels instead. Odd lengths keep banks apart.
template <int kLmax>
struct SourceSums {
  static constexpr int kCount = (kLmax + 1) * (kLmax + 1);
  Four harmonics[kWarp][divide_up(kCount, 4) | 1];
  Four by_turned[kWarp][(kLmax + 1) * kBlock / 4 + 1];  // [degree][a block of channels]

  __device__ void add_to(float *gradient, int channels) const {
    const int c = lane_index() % kBlock, first = lane_index() / kBlock * kBlock;
    float sums[kCount] = {};
#pragma unroll 2
    for (int e = first; e < first + kBlock; e++) {
      Four given[divide_up(kCount, 4)];
      for (int q = 0; q < divide_up(kCount, 4); q++) given[q] = load<4>(harmonics[e][q].v);
#pragma unroll
      for (int l = 0; l <= kLmax; l++)
#pragma unroll
        for (int d = l * l; d < (l + 1) * (l + 1); d++)
          sums[d] += given[d / 4][d % 4] * by_turned[e][(l * kBlock + c) / 4][c % 4];
    }
    for (int d = 0; d < kCount; d++) sums[d] = sum_across(sums[d], kBlock, kWarp);
    if (first) return;
    for (int d = 0; d < kCount; d++) sums[d] += gradient[d * channels + c];
    for (int d = 0; d < kCount; d++) gradient[d * channels + c] = sums[d];
  }
};

template <int kLmax>
__global__ void __launch_bounds__(kWarps *kWarp) turn_scalars_backward(DPF_OP_ARGUMENT op) {
  await_earlier_kernels();
  constexpr int kCount = (kLmax + 1) * (kLmax + 1);
  __shared__ SourceSums<kLmax> of_warps[kWarps];
  SourceSums<kLmax> &sums = of_warps[warp_index()];
  const int channels = op.op.sizes.channels;
  each_edge_of_source(op, [&](size_t start, int edge, bool exists) {
    const TurnedEdge<kLmax> own(op, edge);
    const auto by_output = [&](int slot) {
      return exists ? load_or<1>(data_of<float>(op.in[slot]), edge, 0.0f)[0] : 0;
    };
    const float by_product = by_output(DPF_GRADIENT),
                by_squares = by_output(DPF_SECOND_GRADIENT) / channels;
    for (int d = 0; d < kCount; d++) sums.harmonics[lane_index()][d / 4][d % 4] = own.harmonics[d];
    float by_harmonics[kCount] = {};
    Four totals = {};
#pragma unroll 1
    for (int column = 0; column < channels; column += 4) {
      const auto four = own.at(data_of<float>(op.in[DPF_X]) + start, column);
      const Four by_scalars = by_product * weights_at(op, column) + 2 * by_squares * four.scalars;
      totals[2] += dot(by_scalars, four.slopes);
#pragma unroll
      for (int l = 0; l <= kLmax; l++) {
        const Four by_turned = four.factors[l] * by_scalars;
        store(sums.by_turned[lane_index()][(l * kBlock + column % kBlock) / 4].v, by_turned);
#pragma unroll
        for (int d = l * l; d < (l + 1) * (l + 1); d++)
          by_harmonics[d] += dot(by_turned, four.source[d]);
      }
      if ((column + 4) % kBlock || !op.out[DPF_X].data) continue;
      __syncwarp();
      sums.add_to(static_cast<float *>(op.out[DPF_X].data) + start + column / kBlock * kBlock,
                  channels);
      __syncwarp();
    }
    each_harmonic<kLmax>(direction_of(op, edge), [&](int, int d, const Series &y) {
      for (int a = 0; a < 2; a++) totals[a] += y.first[a] * by_harmonics[d];
    });
    if (exists) store_edge_gradients(op, edge, 1, totals);
  });
}

}  // namespace

void enqueue_turned_scalars(const Launch &on) {
  const size_t sources = std::max(on.capacities.rows[DPF_SOURCES], 1);
  with_lmax(on.op.op.sizes.lmax, [&](auto lmax) {
    on.run(on.op.op.kind == DPF_TURNED_SCALARS ? turn_scalars<lmax.value>
                                               : turn_scalars_backward<lmax.value>,
           divide_up(sources, kWarps), kWarps * kWarp);
  });
}

}  // namespace dpf::graph
