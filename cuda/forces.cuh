// From the gradient by the moments to forces and virials, and from the last hidden layer to the
// energy. With few rows, gridDim.y warps share each; otherwise one takes it.
#pragma once

#include "moments.cuh"
#include "operands.cuh"
#include "sums.cuh"

namespace dpf {

template <typename real>
struct OutputLayer {
  Dense<real> inputs;
  const double *weights;  // [kind][inputs.row_stride]
  const double *biases;   // [kind]
};

// Adds each lane's kWidth terms to its atom's row of `sums`. Passing them through shared memory
// puts one atom's terms in one request.
template <int kWidth, int kStride>
__device__ void scatter(const Fixed (&terms)[kWidth], int atom, Fixed *sums, Fixed *shared) {
  __syncwarp();
  for (int i = 0; i < kWidth; i++) shared[kWidth * lane_index() + i] = terms[i];
  __syncwarp();
  for (int i = 0; i < kWidth; i++) {
    const int place = i * kWarp + lane_index();
    const int target = __shfl_sync(kAllLanes, atom, place / kWidth);
    if (target >= 0)
      atomicAdd(sums + static_cast<size_t>(target) * kStride + place % kWidth, shared[place]);
  }
}

// Clears `fits` if the term is too large, or not a number.
template <typename real>
__device__ Fixed to_fixed(real term, bool &fits) {
  fits &= fabs(term) < static_cast<real>(kLargestTerm);
  return static_cast<Fixed>(llrint(term * static_cast<real>(kFixedPerUnit)));
}

template <typename real>
__device__ double atom_energy(const OutputLayer<real> &output, int row, int kind) {
  const int width = output.inputs.row_stride;
  double sum = 0;
#pragma unroll 4
  for (int n = lane_index(); n < width; n += kWarp)
    sum += output.inputs.data[row * width + n] * output.weights[kind * width + n];
  return warp_sum(sum) + output.biases[kind];
}

template <typename real, Virial kVirial>
__global__ void __launch_bounds__(kRowsPerBlock *kWarp,
                                  sizeof(real) == sizeof(float) && kVirial == Virial::kNone ? 6 : 4)
    add_forces(const Step *step, const dpf_site *sites, MomentRows<real> in,
               OutputLayer<real> output, Sums sums) {
  __shared__ Fixed shared[kRowsPerBlock][(kVirial == Virial::kPerAtom ? 9 : 3) * kWarp];
  const int row = blockIdx.x * kRowsPerBlock + warp_index(), lane = lane_index();
  const auto [centre, kind] = in.rows[row];
  if (centre < 0) return;
  const int count = in.neighbor_counts[row];
  const dpf_site origin = load_site(sites, centre);
  const Neighbor *neighbors = in.neighbors + row * in.neighbor_stride;
  const Quad<real> *by_moments = in.moments + row * in.moment_stride;
  const int start = kWarp * blockIdx.y, stride = kWarp * gridDim.y;
  Neighbor next = count > 0 ? neighbors[min(start + lane, count - 1)] : Neighbor{};
  prefetch(output.inputs.data + row * output.inputs.row_stride, output.inputs.row_stride);
  bool fits = true;
  Fixed on_centre[3] = {};
  double virial[6] = {};
  real steepness2 = 0;

  for (int first = start; first < count; first += stride) {
    const bool present = first + lane < count;
    const Neighbor neighbor = next;
    next = neighbors[min(first + stride + lane, count - 1)];
    const Geometry<real> geometry(origin, load_site(sites, neighbor.atom), in.cutoff);
    const PairTable<real> &pair = in.pairs[kind * in.kind_count + geometry.kind];
    const Basis<real> basis(pair, neighbor.interval, geometry.row);
    const Quad<real> *touched = by_moments + pair.first_moment + neighbor.interval;
    real by_moment[DPF_SPLINE_ORDER][4], by_row[4], by_d[3];
    for (int i = 0; i < DPF_SPLINE_ORDER; i++) {
      const Quad<real> loaded = touched[i];
      for (int c = 0; c < 4; c++) by_moment[i][c] = loaded[c];
    }
    const Quad<real> inverse_std = pair.inverse_std;
    dpf_moment_gradient(by_moment, basis.values, basis.steps, basis.normalised, inverse_std.v,
                        by_row);
    const Quad<real> by_pivot = by_moments[pair.first_moment - 1];
    for (int c = 0; c < 4; c++) by_row[c] += by_pivot[c] * inverse_std[c];
    dpf_environment_gradient(geometry.d, geometry.row[0], geometry.inverse_r, geometry.s_slope,
                             by_row, by_d);

    real force[3];
    Fixed terms[3];
    for (int c = 0; c < 3; c++) {
      force[c] = present ? -by_d[c] : 0;
      terms[c] = to_fixed(force[c], fits);
      on_centre[c] -= terms[c];
    }
    const real by_log_r =
        geometry.d[0] * force[0] + geometry.d[1] * force[1] + geometry.d[2] * force[2];
    steepness2 += by_log_r * by_log_r;
    const int target = present ? neighbor.atom : -1;
    scatter<3, Sums::kForceStride>(terms, target, sums.forces, shared[warp_index()]);
    if constexpr (kVirial != Virial::kNone) {
      for (int c = 0; c < 3; c++) virial[c] += geometry.wide[c] * force[c];
      for (int c = 0; c < 3; c++) virial[3 + c] += geometry.wide[c / 2] * force[1 + (c > 0)];
    }
    if constexpr (kVirial == Virial::kPerAtom) {
      Fixed products[9];
      for (int i = 0; i < 9; i++) products[i] = to_fixed(geometry.d[i / 3] * force[i % 3], fits);
      scatter<9, 9>(products, target, sums.atom_virials, shared[warp_index()]);
    }
  }

  Fixed own = 0;
  for (int c = 0; c < 3; c++) {
    const Fixed sum = warp_sum(on_centre[c]);
    if (lane == c) own = sum;
  }
  if (lane < 3)
    atomicAdd(sums.forces + static_cast<size_t>(centre) * Sums::kForceStride + lane, own);
  const bool has_energy = blockIdx.y == gridDim.y - 1;
  const double energy = has_energy ? atom_energy(output, row, kind) : 0;
  fits &= fabs(energy) < 1e8;
  if (has_energy && lane == 0) sums.atom_energies[centre] = energy;
  double total = energy;
  if constexpr (kVirial != Virial::kNone)
    for (int i = 0; i < 6; i++) {
      const double sum = warp_sum(virial[i]);
      if (lane == 1 + i) total = sum;
    }
  if (lane < (kVirial == Virial::kNone ? 1 : kTotalCount))
    step->tallies->copies[row % kWarp][lane].add(total);
  if constexpr (sizeof(real) == sizeof(float))
    fits &= !dpf_too_steep_for_float(warp_sum(steepness2), step->list.centre_count);
  if (!fits) step->tallies->report.blame(DPF_FAULT_FORCE, centre);
}

}  // namespace dpf
