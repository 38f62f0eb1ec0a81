// DPA4C from the gradient by the fitting net's inputs to forces, virials and the energy.
#pragma once

#include <cuda_pipeline_primitives.h>

#include "local/descriptor/dpa4c_edges.cuh"

namespace dpf {

// Leaves the gradients by the sums over edges at the start of `gradients`. The variables follow
// the gradients.
template <typename real>
__device__ void read_out_backward(const Dpa4cTables<real> &in, const Dpa4cArrays<real> &arrays,
                                  int row, real *gradients) {
  const int lane = lane_index();
  real *variables = gradients + in.variable_count;
  const real *grad_entries =
      arrays.entries.data + static_cast<size_t>(row) * arrays.entries.row_stride;
  const real *saved = arrays.variables + static_cast<size_t>(row) * in.first_entry;
#pragma unroll 1
  for (int v = lane; v < in.variable_count; v += kWarp)
    __pipeline_memcpy_async(v < in.first_entry ? variables + v : gradients + v,
                            v < in.first_entry ? saved + v : grad_entries + (v - in.first_entry),
                            sizeof(real));
  __pipeline_commit();
  __pipeline_wait_prior(0);
  in.readout.run(gradients);
  const int bounds[] = {DPF_FIRST_MOMENT, DPF_FIRST_MOMENT + 4 * in.quads, in.moment_end};
  for (int k = 0; k < 2; k++) {
    const real inverse = 1 / variables[DPF_FIRST_DIVISOR + k];
    real through_moments = 0;
    for (int v = bounds[k] + lane; v < bounds[k + 1]; v += kWarp)
      through_moments += (gradients[v] *= inverse) * variables[v];
    through_moments = warp_sum(through_moments);
    real &own = gradients[DPF_FIRST_DIVISOR + k];
    if (lane == 0) own = (own - through_moments) * inverse / 2;
  }
  __syncwarp();
}

// An edge's terms of the angular moments, without x^2, times the gradients by those.
template <typename real>
struct AngularTerms {
  real value = 0, slope = 0, grad_direction[3] = {};

  __device__ AngularTerms(const Dpa4cTables<real> &in, const RoundArrays<real> &round,
                          const real *direction, const real *gradients) {
    const Quad<real> *amplitudes = round.amplitudes + lane_index() * in.vector_quads;
    const Quad<real> *slopes = round.slopes + lane_index() * in.vector_quads;
#pragma unroll
    for (int l = 1; l <= DPF_MAX_DEGREE; l++) {
      if (l > in.lmax) break;
      const int quads = l == 1 ? in.vector_quads : l == 2 ? in.tensor_quads : 1;
      const int width = l <= 2 ? 4 : 1;
      real y[2 * DPF_MAX_DEGREE + 1], grad_y[2 * DPF_MAX_DEGREE + 1] = {};
      dpf_harmonics(l, direction, y);
      for (int q = 0; q < quads; q++) {
        const Quad<real> own = amplitudes[q], own_slopes = slopes[q];
#pragma unroll
        for (int m = 0; m <= 2 * l; m++) {
          const Quad<real> gradient =
              l <= 2 ? reinterpret_cast<const Quad<real> *>(gradients)[m * quads + q]
                     : Quad<real>{{gradients[m]}};
          real sum = 0;
          for (int i = 0; i < width; i++) {
            grad_y[m] = fma(gradient[i], own[i], grad_y[m]);
            sum = fma(gradient[i], own_slopes[i], sum);
          }
          slope = fma(sum, y[m], slope);
        }
      }
#pragma unroll
      for (int m = 0; m <= 2 * l; m++) value = fma(grad_y[m], y[m], value);
      dpf_harmonics_backward(l, direction, grad_y, grad_direction);
      gradients += (2 * l + 1) * quads * width;
    }
  }
};

template <typename real, Virial kVirial, typename Sizes>
__global__ void __launch_bounds__(kRowsPerBlock *kWarp,
                                  sizeof(real) == sizeof(double)                   ? 2
                                  : kVirial == Virial::kNone && !Sizes::kHeldModes ? 5
                                                                                   : 4)
    dpa4c_forces(const Row *rows, const Step *step, const dpf_site *sites, Dpa4cTables<real> tables,
                 Dpa4cArrays<real> arrays, OutputLayer<real> output, Sums sums) {
  const Dpa4cTables<real> in = Sizes::apply(tables);
  __shared__ typename Tally<real, kVirial>::Shared shared;
  const int row = blockIdx.x * kRowsPerBlock + warp_index(), lane = lane_index();
  const auto [center, active_type] = rows[row];
  if (sums.skips(center)) return;
  const int neighbor_count = arrays.kept.counts[row];
  const Neighbor *neighbors = arrays.kept.of(row);
  prefetch(neighbors, neighbor_count);
  prefetch(output.inputs.data + row * output.inputs.row_stride, output.inputs.row_stride);
  real *gradients = warp_shared(in);
  read_out_backward(in, arrays, row, gradients);
  const RoundArrays<real> round(gradients, in, true);
  const Quad<real> grad_scalars =
      reinterpret_cast<const Quad<real> *>(gradients)[1 + (lane & (in.quads - 1))];
  const real u_per_r = 2 * in.piece_count * in.per_rcut;

  Tally<real, kVirial> tally(step, sums, shared);
  for (int first = 0; first < neighbor_count; first += kWarp) {
    const int count = min(neighbor_count - first, kWarp), own = min(lane, count - 1);
    const int atom = neighbors[first + own].atom;
    const bool present = lane < count;
    const EdgeGeometry<real> geometry(in, load_site(sites, center), load_site(sites, atom),
                                      present);
    __syncwarp();
    for_each_amplitude<true, Sizes::kHeldModes>(
        in, round, active_type, geometry.edge, count,
        [&](int e, const Edge<real> &edge, int quad, const Quad<real> &values,
            const Quad<real> &slopes) {
          real value = 0, slope = 0;
          for (int i = 0; i < 4; i++) {
            value = fma(grad_scalars[i], values[i], value);
            slope = fma(grad_scalars[i], slopes[i], slope);
          }
          round.rest[e * (in.quads + 1) + quad] = edge.x * u_per_r * slope + edge.x_slope * value;
        });
    real force[3] = {};
    if (present) {
      const AngularTerms<real> angular(in, round, geometry.direction,
                                       gradients + DPF_FIRST_MOMENT + 4 * in.quads);
      const real x = geometry.edge.x, x2 = x * x, across = x2 * geometry.inverse_r;
      real grad_r =
          x2 * u_per_r * angular.slope + 2 * x * geometry.edge.x_slope *
                                             (angular.value + gradients[DPF_FIRST_DIVISOR] +
                                              2 * x2 * gradients[DPF_SECOND_DIVISOR]);
#pragma unroll 4
      for (int quad = 0; quad < in.quads; quad++)
        grad_r += round.rest[lane * (in.quads + 1) + quad];
      for (int c = 0; c < 3; c++)
        grad_r -= across * angular.grad_direction[c] * geometry.direction[c];
      for (int c = 0; c < 3; c++)
        force[c] = -grad_r * geometry.direction[c] - across * angular.grad_direction[c];
    }
    tally.add_force(present ? atom : -1, geometry.wide, geometry.d, force);
    tally.add_atom_virial(present ? atom : -1, geometry.d, force);
  }
  tally.finish(row, center, true, output.energy(row, active_type));
}

}  // namespace dpf
