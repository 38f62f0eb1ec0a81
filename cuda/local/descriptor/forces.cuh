// From the gradient by the moments to forces and virials. With few rows, gridDim.y warps share
// each; otherwise one takes it.
#pragma once

#include "frame/tally.cuh"
#include "local/descriptor/moments.cuh"

namespace dpf {

// `touched` is the gradient by the eight moments that the neighbor adds to. Returns the slope by
// the spline's argument.
template <typename real>
__device__ real moment_gradient(const Quad<real> *touched, const Basis<real> &basis,
                                real (&grad_normalised)[4]) {
  Quad<real> grad_moment[DPF_SPLINE_ORDER];
  for (int i = 0; i < DPF_SPLINE_ORDER; i++) grad_moment[i] = touched[i];
  real grad_argument = 0;
  for (int c = 0; c < 4; c++) {
    real value = basis.values[0] * grad_moment[0][c], slope = 0;
    for (int i = 0; i < DPF_SPLINE_DEGREE; i++) {
      value += basis.values[i + 1] * grad_moment[i + 1][c];
      slope += basis.steps[i] * (grad_moment[i + 1][c] - grad_moment[i][c]);
    }
    grad_normalised[c] = value;
    grad_argument += basis.normalised[c] * slope;
  }
  return grad_argument;
}

template <typename real, Virial kVirial>
__global__ void __launch_bounds__(kRowsPerBlock *kWarp,
                                  sizeof(real) == sizeof(float) && kVirial == Virial::kNone ? 6 : 4)
    add_forces(const Step *step, const dpf_site *sites, MomentRows<real> in,
               OutputLayer<real> output, Sums sums) {
  __shared__ typename Tally<real, kVirial>::Shared shared;
  const int row = blockIdx.x * kRowsPerBlock + warp_index(), lane = lane_index();
  const auto [center, active_type] = in.rows[row];
  if (sums.marks) await_earlier_kernels();
  if (sums.skips(center)) return await_earlier_kernels();
  const int count = in.kept.counts[row];
  const dpf_site origin = load_site(sites, center);
  const Neighbor *neighbors = in.kept.of(row);
  const Quad<real> *grad_moments = in.moments + row * in.moment_stride;
  const int start = kWarp * blockIdx.y, stride = kWarp * gridDim.y;
  Neighbor next = count > 0 ? neighbors[min(start + lane, count - 1)] : Neighbor{};
  prefetch(output.inputs.data + row * output.inputs.row_stride, output.inputs.row_stride);
  Tally<real, kVirial> tally(step, sums, shared);
  await_earlier_kernels();

  for (int first = start; first < count; first += stride) {
    const bool present = first + lane < count;
    const Neighbor neighbor = next;
    next = neighbors[min(first + stride + lane, count - 1)];
    const Geometry<real> geometry(origin, load_site(sites, neighbor.atom), in);
    const PairTable<real> &pair = in.pairs[active_type * in.active_count + geometry.active_type];
    const Basis<real> basis(pair, neighbor.place, geometry);
    real grad_row[4], grad_d[3], force[3];
    const real grad_argument =
        moment_gradient(grad_moments + pair.first_moment + neighbor.place, basis, grad_row);
    const Quad<real> grad_pivot = grad_moments[pair.first_moment - 1], scale = pair.scale;
    for (int c = 0; c < 4; c++) grad_row[c] = (grad_row[c] + grad_pivot[c]) * scale[c];
    if (sizeof(real) == sizeof(float) && in.slope_corrections && present)
      grad_row[0] += in.slope_corrections[row * in.kept.stride + first + lane];
    dpf_environment_gradient(&in.cutoff, geometry.d, geometry.row[0], geometry.inverse_r,
                             geometry.s_slope, grad_row, grad_argument * geometry.argument_slope,
                             grad_d);
    for (int c = 0; c < 3; c++) force[c] = present ? -grad_d[c] : 0;
    tally.add_force(present ? neighbor.atom : -1, geometry.wide, geometry.d, force);
    tally.add_atom_virial(present ? neighbor.atom : -1, geometry.d, force);
  }
  const bool has_energy = output.present() && blockIdx.y == gridDim.y - 1;
  tally.finish(row, center, has_energy, has_energy ? output.energy(row, active_type) : 0);
}

}  // namespace dpf
