// What tables/slope_correction.h adds to each neighbor's slope. A part in a thousand of
// that is close enough, so one product in FP16 does. Only mixed precision has slope corrections.
#pragma once

#include "gemm/operands.cuh"
#include "local/descriptor/moments.cuh"
#include "tables/slope_correction.h"

namespace dpf {

// Of one pair of active types.
struct alignas(16) CorrectionTable {
  dpf_correction_grid grid;
  const dpf_correction_row *rows;
  const uint4 *terms;  // [term][step][lane % 4]
};

// A step is 32 columns of a term. A lane holds eight, and value i of them is column 4i + lane % 4.
constexpr int kCorrectionStep = 2 * kBlock;

struct Corrections {
  const CorrectionTable *pairs;  // [active type of center][of neighbor]
  int steps;                     // in a term
  float unscale;
};

// A neighbor whose row of the table has terms.
struct Corrected {
  Quad<float> normalised;
  const uint4 *terms;
  float t;  // as in dpf_correction_shape
  int term_count, neighbor;
};

// Some steps of one center's gradient by T, as the right operands of products.
class CorrectionMma {
 public:
  static constexpr int kSteps = 4;

  __device__ CorrectionMma(const float *grad_t, int size, int first_step, int steps)
      : first_step_(first_step), steps_(steps) {
    const int own = 4 * (kCorrectionStep * first_step + lane_index() % 4) + lane_index() / 4 % 4;
    for (int pair = 0; pair < 4 * kSteps; pair++) {
      const int i = own + 32 * pair;
      const __half2 both = i < size ? __floats2half2_rn(grad_t[i] * kScale, grad_t[i + 16] * kScale)
                                    : __floats2half2_rn(0, 0);
      right_[pair / 2][pair % 2] = Mma<float>::bits(both);
    }
  }

  // Adds to the slopes of the first sixteen in a list, or of all.
  __device__ void add_tile(const Corrected *list, int count, float unscale, float *slopes) const {
    const Corrected *own[2];
    const uint4 *vectors[2];
    int counts[2];
    for (int h = 0; h < 2; h++) {
      const int place = 8 * h + lane_index() / 4;
      own[h] = list + min(place, count - 1);
      vectors[h] = own[h]->terms + 4 * first_step_ + lane_index() % 4;
      counts[h] = place < count ? own[h]->term_count : 0;
    }
    float sums[4] = {};
    for (int term = 0; __any_sync(kAllLanes, term < max(counts[0], counts[1])); term++) {
      uint4 left[kSteps][2];
      for (int step = 0; step < kSteps; step++)
        for (int h = 0; h < 2; h++)
          left[step][h] = term < counts[h] && first_step_ + step < steps_
                              ? __ldg(vectors[h] + 4 * (term * steps_ + step))
                              : uint4{};
      float product[4] = {};
      for (int step = 0; step < kSteps; step++) {
        const uint4 upper = left[step][0], lower = left[step][1];
        Mma<float>::add_halves({upper.x, lower.x, upper.y, lower.y}, right_[2 * step], product);
        Mma<float>::add_halves({upper.z, lower.z, upper.w, lower.w}, right_[2 * step + 1], product);
      }
      for (int i = 0; i < 4; i++) sums[i] += dpf_correction_shape(term, own[i / 2]->t) * product[i];
    }
    for (int h = 0; h < 2; h++) {
      const float *normalised = &own[h]->normalised[2 * (lane_index() % 2)];
      float slope = normalised[0] * sums[2 * h] + normalised[1] * sums[2 * h + 1];
      slope += __shfl_xor_sync(kAllLanes, slope, 1);
      if (counts[h] == 0 || lane_index() % 4 > 0) continue;
      float &sum = slopes[own[h]->neighbor];
      sum = fma(slope, unscale, first_step_ > 0 ? sum : 0);
    }
  }

 private:
  const int first_step_, steps_;
  unsigned right_[2 * kSteps][2];
};

// Fills `in.slope_corrections`. A warp takes a row.
template <typename real>
__global__ void __launch_bounds__(kRowsPerBlock *kWarp, 6)
    find_slope_corrections(const dpf_site *sites, MomentRows<real> in, Corrections corrections,
                           Interleaved<real> grad_t) {
  await_earlier_kernels();
  constexpr int kInFlight = 3;
  __shared__ Corrected lists[kRowsPerBlock][kInFlight * kWarp];
  const int row = blockIdx.x * kRowsPerBlock + warp_index(), lane = lane_index();
  const auto [center, active_type] = in.rows[row];
  if (center < 0) return;
  const int count = in.kept.counts[row];
  const dpf_site origin = load_site(sites, center);
  const real *own_grad_t = grad_t.data + row * grad_t.row_stride;
  prefetch(own_grad_t, grad_t.row_stride);
  real *slopes = in.slope_corrections + row * in.kept.stride;
  Corrected *list = lists[warp_index()];
  for (int first = 0; first < count; first += kInFlight * kWarp) {
    dpf_site others[kInFlight];
    for (int i = 0; i < kInFlight; i++)
      others[i] = load_site(sites, in.kept.of(row)[min(first + i * kWarp + lane, count - 1)].atom);
    Corrected found[kInFlight];
    for (int i = 0; i < kInFlight; i++) {
      const Geometry<real> geometry(origin, others[i], in);
      const int pair = active_type * in.active_count + geometry.active_type;
      const CorrectionTable table = corrections.pairs[pair];
      const dpf_correction_row at = dpf_correction_row_at(&table.grid, table.rows, geometry.row[0]);
      found[i] = {in.pairs[pair].normalise(geometry.row),
                  table.terms + 4 * at.first_term * corrections.steps,
                  (geometry.row[0] - at.middle) * at.per_half_width, at.term_count,
                  first + i * kWarp + lane};
    }
    int listed = 0;
    __syncwarp();
    for (const Corrected &own : found) {
      const bool present = own.neighbor < count, corrected = present && own.term_count > 0;
      const unsigned lanes = __ballot_sync(kAllLanes, corrected);
      if (corrected) list[listed + __popc(lanes & ((1u << lane) - 1))] = own;
      else if (present) slopes[own.neighbor] = 0;
      listed += __popc(lanes);
    }
    __syncwarp();
    for (int step = 0; listed > 0 && step < corrections.steps; step += CorrectionMma::kSteps) {
      const CorrectionMma product(own_grad_t, grad_t.row_stride, step, corrections.steps);
      for (int tile = 0; tile < listed; tile += kBlock)
        product.add_tile(list + tile, listed - tile, corrections.unscale, slopes);
    }
  }
}

}  // namespace dpf
