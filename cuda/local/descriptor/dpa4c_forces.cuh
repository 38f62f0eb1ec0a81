// DPA4C from the gradient by the sums over edges to forces, virials and the energy.
#pragma once

#include "local/descriptor/dpa4c_scalars_double.cuh"
#include "local/descriptor/dpa4c_scalars_mixed.cuh"

namespace dpf {

// An edge's terms of the moments, without the envelope, times the gradients by those.
template <typename real>
struct EdgeTerms {
  real scalar = 0, scalar_slope = 0;  // only where the channels are few
  real angular = 0, angular_slope = 0, grad_direction[3] = {};

  template <typename Sizes>
  __device__ EdgeTerms(Sizes, const Dpa4cTables<real> &in, const Batch<real, true> &batch,
                       const OwnEdge<real> &edge) {
    const real *gradients = batch.moments;
    const auto quad_at = [&](int first, int quad) {
      return reinterpret_cast<const Quad<real> *>(gradients + first)[quad];
    };
    real y[8], grad_y[8] = {};
    for (int l = 1; l <= 2; l++) dpf_harmonics(l, edge.direction, y + l * l - 1);
#pragma unroll Sizes::kHeldQuads
    for (int quad = 0; quad < in.quads_by_edge(); quad++) {
      Quad<real> slopes;
      const Quad<real> values = edge.amplitudes(in, batch, lane_index(), quad, slopes);
      if (in.narrow()) {
        const Quad<real> gradient = quad_at(DPF_FIRST_MOMENT, quad);
        scalar = dot(gradient, values, scalar);
        scalar_slope = dot(gradient, slopes, scalar_slope);
      }
#pragma unroll
      for (int h = 0; h < 8; h++) {
        if (quad >= (h < 3 ? in.vector_quads : in.tensor_quads)) break;
        const Quad<real> gradient =
            h < 3 ? quad_at(in.first_vector(), h * in.vector_quads + quad)
                  : quad_at(in.first_tensor(), (h - 3) * in.tensor_quads + quad);
        grad_y[h] = dot(gradient, values, grad_y[h]);
        angular_slope = fma(dot(gradient, slopes), y[h], angular_slope);
      }
#pragma unroll
      for (int l = 3; l <= DPF_MAX_DEGREE; l++)
        if (quad == 0 && l <= in.lmax)
          add_higher(l, edge.direction, values[0], slopes[0],
                     gradients + in.first_higher() + (l * l - 9));
    }
    for (int h = 0; h < 8; h++) angular = fma(grad_y[h], y[h], angular);
    for (int l = 1; l <= 2; l++)
      dpf_harmonics_backward(l, edge.direction, grad_y + l * l - 1, grad_direction);
  }

 private:
  __device__ void add_higher(int l, const real *direction, real value, real slope,
                             const real *gradients) {
    real y[2 * DPF_MAX_DEGREE + 1], grad_y[2 * DPF_MAX_DEGREE + 1], sum = 0;
    dpf_harmonics(l, direction, y);
#pragma unroll
    for (int m = 0; m <= 2 * l; m++) {
      sum = fma(gradients[m], y[m], sum);
      grad_y[m] = gradients[m] * value;
    }
    angular = fma(sum, value, angular);
    angular_slope = fma(sum, slope, angular_slope);
    dpf_harmonics_backward(l, direction, grad_y, grad_direction);
  }
};

template <typename real, Virial kVirial, typename Sizes>
__global__ void __launch_bounds__(kRowsPerBlock *kWarp, kVirial == Virial::kNone
                                                            ? Sizes::kLeanForcesResident
                                                            : Sizes::kForcesResident)
    dpa4c_forces(const Row *rows, Dpa4cTables<real> tables, Dpa4cArrays<real> arrays,
                 const Step *step, const dpf_site *sites, Sums sums) {
  await_earlier_kernels();
  const Dpa4cTables<real> in = Sizes::apply(tables);
  __shared__ typename Tally<real, kVirial>::Shared shared;
  const int row = blockIdx.x * kRowsPerBlock + warp_index(), lane = lane_index();
  const auto [center, active_type] = rows[row];
  if (sums.skips(center)) return;
  const int neighbor_count = arrays.neighbor_counts[row];
  const int *neighbors = arrays.neighbors + static_cast<size_t>(row) * arrays.neighbor_stride;
  const auto fetch = [&](int first) {
    return first < neighbor_count ? neighbors[min(first + lane, neighbor_count - 1)] : 0;
  };
  int next_atom = fetch(0);
  const double energy = arrays.energies[row];
  const auto batch = Batch<real, true>::of_warp(in);
  real *gradients = batch.moments;
  for (int v = lane; v < round_up(in.moment_end(), kWarp); v += kWarp)
    if (v < in.moment_end())
      gradients[v] = arrays.variables[static_cast<size_t>(row) * in.row_stride + v];
  __syncwarp();
  Scalars<real, Sizes> scalars;

  Tally<real, kVirial> tally(step, sums, shared);
  for (int first = 0; first < neighbor_count; first += kWarp) {
    const int atom = next_atom;
    next_atom = fetch(first + kWarp);
    const bool present = first + lane < neighbor_count;
    const OwnEdge<real> edge(in, load_site(sites, center), load_site(sites, atom), present);
    edge.find_modes(in, batch, lane);
    const EdgeTerms<real> terms(Sizes{}, in, batch, edge);
    const real x = edge.x, x2 = x * x, across = x2 * edge.inverse_r;
    real grad_r =
        x2 * edge.u_per_r * terms.angular_slope +
        2 * x * edge.x_slope *
            (terms.angular + gradients[DPF_FIRST_DIVISOR] + 2 * x2 * gradients[DPF_SECOND_DIVISOR]);
    for (int c = 0; c < 3; c++) grad_r -= across * terms.grad_direction[c] * edge.direction[c];
    if (in.narrow()) grad_r += x * edge.u_per_r * terms.scalar_slope + edge.x_slope * terms.scalar;
    else grad_r += scalars.find_grad_r(in, batch, active_type, edge);
    real force[3];
    for (int c = 0; c < 3; c++)
      force[c] = present ? -grad_r * edge.direction[c] - across * terms.grad_direction[c] : 0;
    tally.add_force(present ? atom : -1, edge.wide, edge.d, force);
    tally.add_atom_virial(present ? atom : -1, edge.d, force);
  }
  tally.finish(row, center, true, energy);
}

}  // namespace dpf
