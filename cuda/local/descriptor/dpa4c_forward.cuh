// DPA4C from candidates to the fitting net's inputs.
#pragma once

#include "local/descriptor/dpa4c_edges.cuh"

namespace dpf {

template <typename real>
__device__ void store_harmonics(const Dpa4cTables<real> &in, const EdgeGeometry<real> &geometry,
                                real *harmonics) {
  const real x2 = geometry.edge.x * geometry.edge.x;
#pragma unroll
  for (int l = 1; l <= DPF_MAX_DEGREE; l++) {
    if (l > in.lmax) break;
    real y[2 * DPF_MAX_DEGREE + 1];
    dpf_harmonics(l, geometry.direction, y);
#pragma unroll
    for (int m = 0; m <= 2 * l; m++)
      harmonics[(l * l - 1 + m) * RoundArrays<real>::kHarmonicStride + lane_index()] = x2 * y[m];
  }
}

template <typename real>
__device__ void add_angular_moments(const Dpa4cTables<real> &in, const RoundArrays<real> &round,
                                    int count, real *variables) {
  const int shift = in.moment_quad_count <= 8 ? 3 : in.moment_quad_count <= 16 ? 4 : 5;
  const int lanes_per_edge = 1 << shift, side_by_side = kWarp >> shift;
  const int first_edge = lane_index() >> shift;
  for (int first = 0; first < in.moment_quad_count; first += kWarp) {
    const int index = first + (lane_index() & (lanes_per_edge - 1));
    const MomentQuad own = in.moment_quads[min(index, in.moment_quad_count - 1)];
    const real *harmonic = round.rest + own.harmonic * round.kHarmonicStride;
    Quad<real> sums = {};
#pragma unroll 4
    for (int e = first_edge; e < count; e += side_by_side) {
      const Quad<real> amplitudes = round.amplitudes[e * in.vector_quads + own.quad];
      for (int i = 0; i < 4; i++) sums[i] = fma(amplitudes[i], harmonic[e], sums[i]);
    }
    for (int gap = lanes_per_edge; gap < kWarp; gap *= 2)
      for (int i = 0; i < 4; i++) sums[i] += __shfl_xor_sync(kAllLanes, sums[i], gap);
    for (int i = 0; i < 4; i++)
      if (first_edge == 0 && index < in.moment_quad_count && i < own.count)
        variables[own.first_variable + i] += sums[i];
  }
  __syncwarp();
}

// `scalars` and `masses` are the lane's shares of the sums of degree 0, and of x^2 and x^4.
template <typename real>
__device__ void divide_moments(const Dpa4cTables<real> &in, Quad<real> scalars,
                               const real (&masses)[2], real *variables) {
  const int lane = lane_index();
  real divisors[2];
  for (int k = 0; k < 2; k++) divisors[k] = sqrt(warp_sum(masses[k]) + real{DPF_DIVISOR_FLOOR});
  const real inverses[] = {1 / divisors[0], 1 / divisors[1]};
  for (int gap = in.quads; gap < kWarp; gap *= 2)
    for (int i = 0; i < 4; i++) scalars[i] += __shfl_xor_sync(kAllLanes, scalars[i], gap);
  for (int i = 0; i < 4; i++) scalars[i] *= inverses[0];
  auto *quads = reinterpret_cast<Quad<real> *>(variables);
  if (lane == 0) quads[0] = {{1, divisors[0], divisors[1], 0}};
  if (lane < in.quads) quads[1 + lane] = scalars;
  for (int v = DPF_FIRST_MOMENT + 4 * in.quads + lane; v < in.moment_end; v += kWarp)
    variables[v] *= inverses[1];
}

template <typename real, typename Sizes>
__global__ void __launch_bounds__(kRowsPerBlock *kWarp, sizeof(real) == sizeof(double) ? 3
                                                        : Sizes::kHeldModes            ? 5
                                                                                       : 6)
    dpa4c_forward(const Row *rows, KeySource source, Dpa4cTables<real> tables,
                  Dpa4cArrays<real> arrays) {
  const Dpa4cTables<real> in = Sizes::apply(tables);
  __shared__ KeyTile tiles[kRowsPerBlock];
  const int row = blockIdx.x * kRowsPerBlock + warp_index(), lane = lane_index();
  const auto [center, active_type] = rows[row];
  real *entries = arrays.entries.data + static_cast<size_t>(row) * arrays.entries.row_stride;
  if (center < 0) {
    for (int e = lane; e < arrays.entries.row_stride; e += kWarp) entries[e] = 0;
    return;
  }
  const Keys keys = format_row(source, center, row, tiles[warp_index()]);
  real *variables = warp_shared(in);
  const RoundArrays<real> round(variables, in, false);
  for (int v = lane; v < in.moment_end; v += kWarp) variables[v] = 0;

  Quad<real> scalars = {};
  real masses[2] = {};
  bool too_close = false;
  for (int first = 0; first < keys.count; first += kWarp) {
    const int count = min(keys.count - first, kWarp);
    const int atom = DPF_KEY_INDEX(keys.keys[first + min(lane, count - 1)]);
    if (lane < count) arrays.kept.of(row)[first + lane] = {atom, 0};
    const EdgeGeometry<real> geometry(in, load_site(source.sites, center),
                                      load_site(source.sites, atom), lane < count);
    too_close |= geometry.inverse_r > static_cast<real>(1 / DPF_MIXED_MIN_DISTANCE);
    const real x2 = geometry.edge.x * geometry.edge.x;
    masses[0] += x2;
    masses[1] += x2 * x2;
    store_harmonics(in, geometry, round.rest);
    for_each_amplitude<false, Sizes::kHeldModes>(
        in, round, active_type, geometry.edge, count,
        [&](int, const Edge<real> &edge, int, const Quad<real> &values, const Quad<real> &) {
          for (int i = 0; i < 4; i++) scalars[i] = fma(edge.x, values[i], scalars[i]);
        });
    add_angular_moments(in, round, count, variables);
  }
  __syncwarp();
  divide_moments(in, scalars, masses, variables);
  in.readout.run(variables);

  for (int v = lane; v < in.first_entry; v += kWarp)
    arrays.variables[static_cast<size_t>(row) * in.first_entry + v] = variables[v];
  const int count = in.variable_count - in.first_entry;
  for (int e = lane; e < arrays.entries.row_stride; e += kWarp)
    entries[e] = e < count                   ? variables[in.first_entry + e]
                 : e < count + in.tail_count ? in.tails[active_type * in.tail_count + e - count]
                                             : 0;
  // The moments are normalized, so only steepness and close pairs send a center to double.
  too_close = __any_sync(kAllLanes, too_close);
  if (lane > 0) return;
  arrays.kept.counts[row] = keys.count;
  if (arrays.crowdings) arrays.crowdings[row] = {too_close ? INFINITY : 0, 0};
}

}  // namespace dpf
