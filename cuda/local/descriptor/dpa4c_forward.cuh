// DPA4C from candidates to the sums over edges.
#pragma once

#include "local/descriptor/dpa4c_scalars_double.cuh"
#include "local/descriptor/dpa4c_scalars_mixed.cuh"

namespace dpf {

// A bitonic sort of four values a lane.
__device__ inline void sort_in_warp(Quad<unsigned> &values) {
  const auto exchange = [&](int low, int high) {
    const unsigned least = min(values[low], values[high]);
    values[high] = max(values[low], values[high]);
    values[low] = least;
  };
  exchange(0, 1), exchange(2, 3), exchange(0, 3), exchange(1, 2), exchange(0, 1), exchange(2, 3);
#pragma unroll
  for (int size = 2; size <= kWarp; size *= 2) {
#pragma unroll
    for (int gap = size / 2; gap > 0; gap /= 2) {
      const bool mirrored = gap == size / 2;
      const Quad<unsigned> own = values;
      for (int i = 0; i < 4; i++) {
        const unsigned other =
            __shfl_xor_sync(kAllLanes, own[mirrored ? 3 - i : i], mirrored ? size - 1 : gap);
        values[i] = lane_index() & gap ? max(own[i], other) : min(own[i], other);
      }
    }
    exchange(0, 2), exchange(1, 3), exchange(0, 1), exchange(2, 3);
  }
}

// The lane's four of a batch's atoms, in the order of their pieces and types. That order saves
// loads, and nothing depends on its being exact.
__device__ inline Quad<int> order_atoms(const dpf_key *keys, int count, int piece_count) {
  constexpr int kPlaceBits = 7;
  Quad<unsigned> order;
  for (int i = 0; i < 4; i++) {
    const int place = i * kWarp + lane_index();
    const dpf_key key = keys[min(place, count - 1)];
    const float s2 = (dpf_key_step(key) + 1) * static_cast<float>(1 / DPF_KEY_STEPS);
    const float s = s2 * rsqrtf(s2);
    const auto piece = static_cast<unsigned>(s * DPF_DPA4C_STRETCH(s) * piece_count);
    order[i] = place < count
                   ? (piece << DPF_KEY_TYPE_BITS | DPF_KEY_TYPE(key)) << kPlaceBits | place
                   : ~0u << kPlaceBits | (count - 1);
  }
  sort_in_warp(order);
  Quad<int> atoms;
  for (int i = 0; i < 4; i++) atoms[i] = DPF_KEY_INDEX(keys[order[i] % (1 << kPlaceBits)]);
  return atoms;
}

// Adds the totals over the warp of the first `count` values to variables[place(i)].
template <int kCount, typename real, typename Place>
__device__ void add_totals(real *values, int count, real *variables, Place place) {
  const real total = warp_sums<kCount>(values);
  const int i = lane_index() / (kWarp / kCount);
  if (lane_index() % (kWarp / kCount) == 0 && i < count) variables[place(i)] += total;
}

// One lane's terms of the moments of a few quads of channels.
template <typename real, typename Sizes>
struct EdgeSums {
  static constexpr int kQuads = Sizes::kHeldQuads;
  real scalars[4 * kQuads] = {};
  real angular[kQuads][kWarp] = {};  // [harmonic of degree 1 or 2][channel]

  __device__ void add(const Dpa4cTables<real> &in, const Batch<real, false> &batch, int e,
                      const OwnEdge<real> &edge, int first_quad) {
    real y[8];
    for (int l = 1; l <= 2; l++) dpf_harmonics(l, edge.direction, y + l * l - 1);
#pragma unroll
    for (int q = 0; q < kQuads; q++) {
      const int quad = first_quad + q;
      const int harmonics = quad < in.tensor_quads ? 8 : quad < in.vector_quads ? 3 : 0;
      Quad<real> slopes, values = edge.amplitudes(in, batch, e, quad, slopes);
#pragma unroll
      for (int i = 0; i < 4; i++) {
        if (in.narrow()) scalars[4 * q + i] = fma(edge.x, values[i], scalars[4 * q + i]);
        values[i] *= edge.x * edge.x;
#pragma unroll
        for (int h = 0; h < 8; h++)
          if (h < harmonics) angular[q][4 * h + i] = fma(values[i], y[h], angular[q][4 * h + i]);
      }
      if (quad == 0 && in.lmax > 2) add_higher(in, edge, values[0], batch.moments);
    }
  }

  __device__ void finish(const Dpa4cTables<real> &in, int first_quad, real *variables) {
    if (in.narrow())
      add_totals<4 * kQuads>(scalars, 4 * kQuads, variables,
                             [&](int i) { return DPF_FIRST_MOMENT + 4 * first_quad + i; });
#pragma unroll
    for (int q = 0; q < kQuads; q++) {
      const int quad = first_quad + q;
      const auto place = [&](int i) {
        const int h = i / 4;
        return 4 * quad + i % 4 +
               (h < 3 ? in.first_vector() + 4 * h * in.vector_quads
                      : in.first_tensor() + 4 * (h - 3) * in.tensor_quads);
      };
      if (quad < in.tensor_quads) add_totals<32>(angular[q], 32, variables, place);
      else if (quad < in.vector_quads) add_totals<16>(angular[q], 12, variables, place);
    }
  }

 private:
  // Degrees 3 and 4 have only the first channel. Their sums are not held, to spare registers.
  __device__ static void add_higher(const Dpa4cTables<real> &in, const OwnEdge<real> &edge,
                                    real weight, real *moments) {
#pragma unroll
    for (int l = 3; l <= DPF_MAX_DEGREE; l++) {
      if (l > in.lmax) break;
      real y[16] = {};
      dpf_harmonics(l, edge.direction, y);
      for (int m = 0; m <= 2 * l; m++) y[m] *= weight;
      const auto place = [&](int m) { return in.first_higher() + l * l - 9 + m; };
      if (l == 3) add_totals<8>(y, 7, moments, place);
      else add_totals<16>(y, 9, moments, place);
    }
  }
};

// Adds the first `count` of the batch's atoms to its moments. Returns whether the lane met one that
// is too close for mixed precision.
template <typename Sizes, typename real>
__device__ bool add_batch(const Dpa4cTables<real> &in, const Batch<real, false> &batch,
                          const dpf_site *sites, int center, int count) {
  constexpr int kHeld = Sizes::kHeldQuads;
  real masses[2] = {};
  bool too_close = false;
#pragma unroll 1
  for (int quad = 0; quad < in.quads_by_edge(); quad += kHeld) {
    EdgeSums<real, Sizes> sums;
#pragma unroll 1
    for (int e = lane_index(); e - lane_index() < count; e += kWarp) {
      const OwnEdge<real> edge(in, load_site(sites, center), load_site(sites, batch.places[e]),
                               e < count);
      if (quad == 0) {
        too_close |= edge.inverse_r > static_cast<real>(1 / DPF_MIXED_MIN_DISTANCE);
        const real x2 = edge.x * edge.x;
        masses[0] += x2;
        masses[1] += x2 * x2;
        edge.find_modes(in, batch, e);
      }
      if (!in.narrow() && quad + kHeld >= in.vector_quads) edge.share(batch, e);
      sums.add(in, batch, e, edge, quad);
    }
    sums.finish(in, quad, batch.moments);
  }
  add_totals<2>(masses, 2, batch.moments, [](int i) { return DPF_FIRST_DIVISOR + i; });
  return too_close;
}

template <typename real, typename Sizes>
__global__ void __launch_bounds__(kRowsPerBlock *kWarp, Sizes::kForwardResident)
    dpa4c_forward(const Row *rows, Dpa4cTables<real> tables, Dpa4cArrays<real> arrays,
                  KeySource source) {
  await_earlier_kernels();
  const Dpa4cTables<real> in = Sizes::apply(tables);
  __shared__ KeyTile tiles[kRowsPerBlock];
  const int row = blockIdx.x * kRowsPerBlock + warp_index(), lane = lane_index();
  const auto [center, active_type] = rows[row];
  const Keys keys = center < 0 ? Keys{} : gather_row(source, center, row, tiles[warp_index()]);
  const auto batch = Batch<real, false>::of_warp(in);
#pragma unroll 1
  for (int v = lane; v < in.moment_end(); v += kWarp) batch.moments[v] = 0;

  bool too_close = false;
#pragma unroll 1
  for (int first = 0; first < keys.count; first += batch.most_edges) {
    const int count = min(keys.count - first, batch.most_edges);
    const Quad<int> atoms = order_atoms(keys.keys + first, count, in.piece_count);
    int *neighbors = arrays.neighbors + static_cast<size_t>(row) * arrays.neighbor_stride + first;
    if (4 * lane < count) reinterpret_cast<Quad<int> *>(neighbors)[lane] = atoms;
    reinterpret_cast<Quad<int> *>(batch.places)[lane] = atoms;
    __syncwarp();
    too_close |= add_batch<Sizes>(in, batch, source.sites, center, count);
    __syncwarp();
    if (!in.narrow()) Scalars<real, Sizes>::add_sums(in, batch, count, active_type);
    __syncwarp();
  }
#pragma unroll 1
  for (int v = lane; v < in.moment_end(); v += kWarp)
    arrays.variables[static_cast<size_t>(row) * in.row_stride + v] = batch.moments[v];
  // The moments are normalized, so only steepness and close pairs send a center to double.
  too_close = __any_sync(kAllLanes, too_close);
  if (lane > 0) return;
  arrays.neighbor_counts[row] = keys.count;
  if (arrays.crowdings) arrays.crowdings[row] = {too_close ? INFINITY : 0, 0};
}

}  // namespace dpf
