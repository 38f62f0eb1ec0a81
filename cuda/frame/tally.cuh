// Adds one center's forces, virial and energy to the sums. A warp works on it together.
#pragma once

#include "formulas/env_mat.h"
#include "gemm/operands.cuh"
#include "runtime/rows.cuh"
#include "runtime/sums.cuh"

namespace dpf {

// Sums a power of two of values over the warp, in about as many shuffles. The lane gets the total
// of number lane / (kWarp / kCount).
template <int kCount, int kGap = kWarp / 2, typename T>
__device__ T warp_sums(T *values) {
  if constexpr (kCount > 1) sum_halves<kCount>(values, kGap);
  else values[0] += __shfl_xor_sync(kAllLanes, values[0], kGap);
  if constexpr (kGap > 1) return warp_sums<divide_up(kCount, 2), kGap / 2>(values);
  else return values[0];
}

// From the last hidden layer to the energy.
template <typename real>
struct OutputLayer {
  Dense<real> inputs;
  const double *weights;             // [active type][inputs.row_stride]
  const double *biases;              // [active type]
  const double *energies = nullptr;  // by row, if an earlier kernel has applied the layer

  // If not, another kernel adds the energy.
  __device__ bool present() const { return inputs.data || energies; }
  __device__ double energy(int row, int active_type) const {
    if (energies) return energies[row];
    const int width = inputs.row_stride;
    double sum = 0;
#pragma unroll 4
    for (int n = lane_index(); n < width; n += kWarp)
      sum += inputs.data[row * width + n] * weights[active_type * width + n];
    return warp_sum(sum) + biases[active_type];
  }
};

// With Virial::kPerAtom, atoms' virials are summed if `sums` has an array for them.
template <typename real, Virial kVirial>
class Tally {
 public:
  using Shared = Fixed[kRowsPerBlock][(kVirial == Virial::kPerAtom ? 9 : 3) * kWarp];

  __device__ Tally(const Step *step, const Sums &sums, Shared &shared)
      : step_(step),
        sums_(sums),
        shared_(shared[warp_index()]),
        per_unit_(static_cast<real>(step->fixed_per_unit)) {}

  // Each lane has a pair, or an atom of -1 and no force. `d` is `wide` in the working precision.
  __device__ void add_force(int atom, const double (&wide)[3], const real (&d)[3],
                            const real (&force)[3]) {
    Fixed terms[3];
    for (int c = 0; c < 3; c++) {
      terms[c] = to_fixed(force[c]);
      on_center_[c] -= terms[c];
    }
    const real grad_log_r = d[0] * force[0] + d[1] * force[1] + d[2] * force[2];
    steepness2_ += grad_log_r * grad_log_r;
    if (sums_.dry_run) return;
    scatter<3, Sums::kForceStride>(terms, atom, sums_.forces);
    if constexpr (kVirial != Virial::kNone)
      for (int i = 0; i < 9; i++) virial_[i] += wide[i / 3] * force[i % 3];
  }

  __device__ void add_atom_virial(int atom, const real (&d)[3], const real (&force)[3]) {
    if constexpr (kVirial == Virial::kPerAtom) {
      if (!sums_.atom_virials) return;
      Fixed products[9];
      for (int i = 0; i < 9; i++) products[i] = to_fixed(d[i / 3] * force[i % 3]);
      if (!sums_.dry_run) scatter<9, 9>(products, atom, sums_.atom_virials);
    }
  }

  // One warp gives each center's energy.
  __device__ void finish(int row, int center, bool has_energy = false, double energy = 0) {
    fits_ &= fabs(energy) < 1e8;
    if constexpr (sizeof(real) == sizeof(float))
      fits_ &= !dpf_needs_double(warp_sum(steepness2_), sums_.crowdings[row],
                                 step_->centers_in_frame(center));
    if (!fits_) give_up_on(center, *step_, sums_.dry_run ? sums_.marks : nullptr);
    if (sums_.dry_run) return;

    const int lane = lane_index();
    const Fixed own = warp_sums<4>(on_center_);
    if (lane % 8 == 0 && lane / 8 < 3)
      atomicAdd(sums_.forces + static_cast<size_t>(center) * Sums::kForceStride + lane / 8, own);
    if (has_energy && lane == 0) sums_.atom_energies[center] = energy;
    double totals[16] = {};
    if constexpr (kVirial != Virial::kNone) {
      for (int i = 0; i < 9; i++) totals[1 + i] = virial_[i];
      totals[0] = warp_sums<16>(totals);
    }
    if (lane % 2 == 0 && lane / 2 < (kVirial == Virial::kNone ? 1 : kTotalCount))
      step_->tallies->copies[row % kWarp][lane / 2].add(lane == 0 ? energy : totals[0]);
  }

 private:
  __device__ Fixed to_fixed(real term) {
    const real scaled = term * per_unit_;
    fits_ &= fabs(scaled) < static_cast<real>(kLargestFixed);
    return static_cast<Fixed>(llrint(scaled));
  }

  // Adds each lane's kWidth terms to its atom's row of `sums`. Passing them through shared memory
  // puts one atom's terms in one request.
  template <int kWidth, int kStride>
  __device__ void scatter(const Fixed (&terms)[kWidth], int atom, Fixed *sums) const {
    __syncwarp();
    for (int i = 0; i < kWidth; i++) shared_[kWidth * lane_index() + i] = terms[i];
    __syncwarp();
    for (int i = 0; i < kWidth; i++) {
      const int place = i * kWarp + lane_index();
      const int target = __shfl_sync(kAllLanes, atom, place / kWidth);
      if (target >= 0)
        atomicAdd(sums + static_cast<size_t>(target) * kStride + place % kWidth, shared_[place]);
    }
  }

  const Step *const step_;
  const Sums &sums_;
  Fixed *const shared_;
  const real per_unit_;
  bool fits_ = true;  // no term is too large, or not a number
  Fixed on_center_[4] = {};
  double virial_[9] = {};
  real steepness2_ = 0;
};

}  // namespace dpf
