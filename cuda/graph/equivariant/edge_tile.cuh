// A tile of edges in shared memory, laid out as graph/edge_tile.h says: into their frames, and out.
//
// A thread owns four channels of kOwnEdges edges, as in mma.cuh. An edge's features are rows of
// channels: for m = 0 the degrees from 0, and for m = -1 and then m = 1 those from 1.
#pragma once

#include "gemm/mma.cuh"
#include "graph/edge_tile.h"
#include "graph/equivariant/edge_functions.cuh"

namespace dpf::graph {

constexpr int kOwnEdges = 2;

// The tile holds multiples of both, so that their low FP16 parts keep their bits. Features over
// 2,000 or gradients over 8,000 overflow, and the call is then redone in double.
constexpr float kFeatureScale = 32, kGradientScale = 8;

template <int kLmax>
class EdgeTile {
 public:
  static constexpr int kRows = 3 * kLmax + 1, kCoefficients = (kLmax + 1) * (kLmax + 1);
  // Of row k of W, as graph/harmonics.h orders them.
  __host__ __device__ static constexpr int row_of(int k, int degree) { return k * kLmax + degree; }

  struct Rows {
    Four at[kRows];
  };
  struct alignas(16) Edge {
    int center, source;
    int run_end;   // past the tile's last edge with the same sum; negated if that began before
    float weight;  // which also undoes the scales
  };

  __device__ EdgeTile(const dpf_bound_op &op, const dpf_tile_row &parts, bool by_source)
      : op_(op),
        parts_(parts),
        by_source_(by_source),
        group_(warp_index() % groups()),
        own_row_(row(warp_index() / groups() * kBlock + lane_index() / 4)) {}

  __device__ int groups() const { return op_.op.sizes.channels / kBlock; }
  __device__ int group() const { return group_; }
  // The features of a thread's edges, in any group or its own.
  __device__ Four get(int e, int row, int group) const { return load<4>(features(e, row, group)); }
  __device__ Four get(int e, int row) const { return get(e, row, group_); }
  __device__ void put(int e, int row, const Four &values) const {
    store(features(e, row, group_), values);
  }

  // Past the last edge, that one is repeated.
  __device__ void open(int index) {
    index_ = index;
    const int tile_edges = op_.op.sizes.tile_edges;
    count_ = min(item_count(op_) - index * tile_edges, tile_edges);
    const int quads = (parts_.slopes - parts_.radial) / 4;
    for (int job = blockDim.x - 1 - threadIdx.x; job < tile_edges * quads; job += blockDim.x)
      fill_radial(job / quads, job % quads * 4);
    for (int e = threadIdx.x; e < tile_edges; e += blockDim.x) fill_frame(e);
    __syncthreads();
  }

  __device__ void enter_frames() const {
#pragma unroll 1
    for (int e = 0; e < kOwnEdges; e++) {
      Rows turned;
      turn(e, source_row(e), [&](int l, const Four(&rows)[5]) {
        for (int k = 0; k < (l ? 3 : 1); k++) turned.at[row_of(k, l)] = rows[k];
      });
      put_rows(e, mix<false>(own(e) + parts_.radial, turned));
    }
  }

  // Replaces the messages by the gradients by them, less their weights.
  __device__ void meet_gradients() const {
#pragma unroll 1
    for (int e = 0; e < kOwnEdges; e++) {
      const float *gradient = data_of<float>(op_.in[DPF_GRADIENT]) +
                              static_cast<size_t>(edge(e).center) * op_.in[DPF_GRADIENT].width;
      Four totals = {};
      turn(e, gradient, [&](int l, const Four(&rows)[5]) {
        add_tilts(e, l, rows, totals);
        for (int k = 0; k < (l ? 3 : 1); k++) {
          totals[3] += dot(rows[k], get(e, row_of(k, l)));
          put(e, row_of(k, l), kGradientScale * rows[k]);
        }
      });
      note(e, kGradientScale * totals, false);
    }
  }

  // The way back through enter_frames, but for the turn.
  __device__ void leave_frames() const {
#pragma unroll 1
    for (int e = 0; e < kOwnEdges; e++) {
      Rows gradient;
      for (int row = 0; row < kRows; row++) gradient.at[row] = get(e, row);
      put_rows(e, mix<true>(own(e) + parts_.radial, gradient));
      const Rows by_length = mix<true>(own(e) + parts_.slopes, gradient);
      Four totals = {};
      turn(e, source_row(e), [&](int l, const Four(&rows)[5]) {
        add_tilts(e, l, rows, totals);
        for (int k = 0; k < (l ? 3 : 1); k++) totals[2] += dot(rows[k], by_length.at[row_of(k, l)]);
      });
      note(e, totals, true);
    }
  }

  // This and the next follow a barrier.
  __device__ void store_gradients() const {
    for (int e = blockDim.x - 1 - threadIdx.x; e < count_; e += blockDim.x) {
      Four totals = {};
      for (int g = 0; g < groups(); g++) totals = totals + load<4>(row(e) + parts_.totals + 4 * g);
      totals[3] *= unscale();
      store_edge_gradients(op_, number_of(e), edge_at(e).weight, totals);
    }
  }

  // A warp takes one degree of 32 channels through the edges in turn.
  __device__ void turn_back_and_sum() const {
    const int channels = op_.op.sizes.channels, jobs = (kLmax + 1) * divide_up(channels, kWarp);
    for (int job = warp_index(); job < jobs; job += blockDim.x / kWarp) {
      const int c = job / (kLmax + 1) * kWarp + lane_index();
      if (c < channels) sum_degree<kLmax>(job % (kLmax + 1), c);
    }
  }

 private:
  __device__ float unscale() const {
    return 1 / (kFeatureScale * (by_source_ ? kGradientScale : 1));
  }
  __device__ int channel() const { return group_ * kBlock + lane_index() % 4 * 4; }
  __device__ float *own(int e) const { return own_row_ + 8 * e * parts_.end; }
  __device__ const Edge &edge(int e) const {
    return *reinterpret_cast<Edge *>(own(e) + parts_.atoms);
  }
  __device__ float *features(int e, int row, int group) const {
    return own(e) + (group * (kRows + 1) + row) * kBlock + lane_index() % 4 * 4;
  }
  __device__ float *row(int e) const { return dynamic_shared<float>() + e * parts_.end; }
  __device__ Edge &edge_at(int e) const { return *reinterpret_cast<Edge *>(row(e) + parts_.atoms); }
  __device__ int number_of(int e) const {
    const int place = index_ * op_.op.sizes.tile_edges + min(e, count_ - 1);
    return by_source_ ? op_.edges.maps[DPF_TO_SOURCE].rows[place] : place;
  }
  __device__ const float *source_row(int e) const {
    return data_of<float>(op_.in[DPF_X]) +
           static_cast<size_t>(edge(e).source) * op_.in[DPF_X].width;
  }
  __device__ void put_rows(int e, const Rows &rows) const {
    for (int row = 0; row < kRows; row++) put(e, row, rows.at[row]);
  }

  __device__ void fill_radial(int e, int column) const {
    const MixingTable table(op_, parts_.slopes - parts_.radial, number_of(e));
    Four slopes;
    store(row(e) + parts_.radial + column, kFeatureScale * table.at(column, slopes));
    store(row(e) + parts_.slopes + column, kFeatureScale * slopes);
  }

  // Besides W's three rows, each harmonic has its two second derivatives, scaled as rows 1 and 2
  // are.
  __device__ void fill_frame(int e) const {
    const int number = number_of(e), first = index_ * op_.op.sizes.tile_edges;
    const int center = op_.edges.maps[DPF_TO_CENTER].targets[number];
    const int source = op_.edges.maps[DPF_TO_SOURCE].targets[number];
    const dpf_span span =
        by_source_ ? op_.edges.maps[DPF_TO_SOURCE].spans[source] : edges_of(op_, center);
    const int run_end = min(span.first + span.count - first, count_);
    edge_at(e) = {center, source, span.first < first ? -run_end : run_end,
                  unscale() * data_of<float>(op_.in[DPF_WEIGHT])[number]};
    float *wigner = row(e) + parts_.wigner;
    each_harmonic<kLmax>(direction_of(op_, number), [&](int l, int d, const Series &y) {
      const float scale = l ? 1 / sqrtf(l * (l + 1) / 2) : 0;
      store(wigner + 4 * d, Four{{y.value, scale * y.first[1], -scale * y.first[0],
                                  by_source_ ? scale * y.second[0] : 0}});
      if (by_source_ && l > 1) wigner[4 * kCoefficients + d - 4] = scale * y.second[1];
    });
  }

  // Calls visit(degree, rows) with an atom's features times those five.
  template <typename Visit>
  __device__ void turn(int e, const float *atom, Visit visit) const {
    const float *wigner = own(e) + parts_.wigner;
    Four given[kCoefficients];
#pragma unroll
    for (int d = 0; d < kCoefficients; d++)
      given[d] = load_constant(atom + channel() + d * op_.op.sizes.channels);
    visit(0, {given[0], {}, {}, {}, {}});
#pragma unroll
    for (int l = 1; l <= kLmax; l++) {
      Four rows[5] = {};
#pragma unroll
      for (int d = l * l; d < (l + 1) * (l + 1); d++) {
        const Four w = load<4>(wigner + 4 * d);
        for (int k = 0; k < (l > 1 ? 4 : 3); k++) rows[k] = w[k] * given[d] + rows[k];
        if (l > 1) rows[4] = wigner[4 * kCoefficients + d - 4] * given[d] + rows[4];
      }
      visit(l, rows);
    }
  }

  // How the product of an edge's features with turned ones changes as the edge tilts.
  __device__ void add_tilts(int e, int l, const Four (&rows)[5], Four &totals) const {
    if (l == 0) return;
    const Four x[] = {get(e, row_of(0, l)), get(e, row_of(1, l)), get(e, row_of(2, l))};
    const float rate = sqrtf(l * (l + 1) / 2);
    totals[0] += rate * (dot(x[2], rows[0]) - dot(x[0], rows[2]));
    totals[1] += rate * (dot(x[0], rows[1]) - dot(x[1], rows[0]));
    if (l == 1) return;
    totals[0] += dot(x[1], rows[4]) - dot(x[2], rows[3]);
    totals[1] -= dot(x[1], rows[3]) + dot(x[2], rows[4]);
  }

  // Each thread of an edge gives its share of four sums over the channels.
  __device__ void note(int e, Four shares, bool adds) const {
    for (int i = 0; i < 4; i++) shares[i] = sum_across(shares[i], 1, 4);
    float *noted = own(e) + parts_.totals + 4 * group_;
    if (lane_index() % 4 == 0) store(noted, adds ? shares + load<4>(noted) : shares);
  }

  template <bool kTransposed>
  __device__ Rows mix(const float *radial, const Rows &in) const {
    const int channels = op_.op.sizes.channels, ranks = op_.op.sizes.ranks;
    Rows out = {};
    if (ranks == 0) {
#pragma unroll
      for (int l = 0; l <= kLmax; l++)
        for (int k = 0; k < (l ? 3 : 1); k++)
          out.at[row_of(k, l)] = load<4>(radial + l * channels + channel()) * in.at[row_of(k, l)];
    }
#pragma unroll 1
    for (int rank = 0; rank < ranks; rank++, radial += DPF_MIXING_ENTRIES(kLmax)) {
      const Four basis =
          load_constant(constant_of<float>(op_, DPF_CHANNEL_BASIS) + rank * channels + channel());
      Four entries[DPF_MIXING_ENTRIES(kLmax) / 4];
      for (int i = 0; i < DPF_MIXING_ENTRIES(kLmax) / 4; i++) entries[i] = load<4>(radial + 4 * i);
#pragma unroll
      for (int row = 0; row < kRows; row++) {
        const int least = row > kLmax, side = kLmax + 1 - least;
        const int to = least ? (row - 1) % kLmax : row;
        Four sum = {};
#pragma unroll
        for (int from = 0; from < side; from++) {
          const int entry =
              least * kCoefficients + (kTransposed ? to * side + from : from * side + to);
          sum = entries[entry / 4][entry % 4] * in.at[row - to + from] + sum;
        }
        out.at[row] = basis * sum + out.at[row];
      }
    }
    return out;
  }

  // A sum that an earlier tile began goes to this tile's row of DPF_TILE_SUMS.
  template <int kDegree>
  __device__ void sum_degree(int degree, int c) const {
    if constexpr (kDegree > 0)
      if (degree < kDegree) return sum_degree<kDegree - 1>(degree, c);
    const int channels = op_.op.sizes.channels,
              own = c / kBlock * (kRows + 1) * kBlock + c % kBlock;
    const dpf_output tile_sums = {op_.out[DPF_TILE_SUMS].data, nullptr, op_.out[0].width};
    for (int e = 0; e < count_;) {
      const Edge first = edge_at(e);
      float sums[2 * kDegree + 1] = {};
#pragma unroll 4
      for (; e < abs(first.run_end); e++) {
        float x[3] = {};
        for (int k = 0; k < (kDegree ? 3 : 1); k++)
          x[k] = edge_at(e).weight * row(e)[own + row_of(k, kDegree) * kBlock];
        if (kDegree == 0) sums[0] += x[0];
        for (int m = 0; kDegree && m <= 2 * kDegree; m++) {
          const Four w = load<4>(row(e) + parts_.wigner + 4 * (kDegree * kDegree + m));
          for (int k = 0; k < 3; k++) sums[m] += w[k] * x[k];
        }
      }
      const bool continues = first.run_end < 0;
      const dpf_output out = continues ? tile_sums : op_.out[0];
      const size_t start = static_cast<size_t>(continues    ? index_ - 1
                                               : by_source_ ? first.source
                                                            : first.center) *
                               out.width +
                           kDegree * kDegree * channels + c;
      for (int m = 0; m <= 2 * kDegree; m++)
        sums[m] +=
            load_or<1>(static_cast<const float *>(out.residual), start + m * channels, 0.0f)[0];
      for (int m = 0; m <= 2 * kDegree; m++)
        static_cast<float *>(out.data)[start + m * channels] = sums[m];
    }
  }

  const dpf_bound_op &op_;
  const dpf_tile_row &parts_;
  const bool by_source_;
  const int group_;
  float *const own_row_;
  int index_ = 0, count_ = 0;
};

}  // namespace dpf::graph
