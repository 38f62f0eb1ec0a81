// From the gradient by the descriptor to the gradient by T.
#pragma once

#include "gemm/operands.cuh"
#include "local/crowding.cuh"
#include "runtime/rows.cuh"

namespace dpf {

// One warp for each row. A lane takes one quad of the axis, and every eighth m. The gradient is
// multiplied by the row's share, if there are `shares`. In mixed precision it also measures
// crowding, since T and its gradient are at hand.
template <typename real>
__global__ void descriptor_gradient(const Row *rows, Interleaved<real> t, DescriptorBlocks blocks,
                                    Dense<real> by_entries, const real *shares,
                                    Interleaved<real> by_t, CrowdingGauge gauge) {
  const int row = blockIdx.x * (blockDim.x / kWarp) + warp_index(), lane = lane_index();
  const auto [centre, kind] = rows[row];
  if (kind < 0) return;
  const real *in = t.data + row * t.row_stride;
  const auto *columns = reinterpret_cast<const Quad<real> *>(in);
  const auto *quads =
      reinterpret_cast<const Quad<real> *>(by_entries.data + row * by_entries.row_stride);
  real *out = by_t.data + row * by_t.row_stride;
  const int padded_width = by_t.row_stride / 4;
  const real share = shares ? shares[row] : 1;
  prefetch(columns, padded_width);
  prefetch(quads, by_entries.row_stride / 4);
  const bool measures = sizeof(real) == sizeof(float) && centre >= 0;
  const CrowdingGauge::Fetched fetched = measures ? gauge.fetch(row) : CrowdingGauge::Fetched{};
  real by_log_t2 = 0;

  for (int first_quad = 0; first_quad < blocks.axis_quads; first_quad += 4) {
    const int quad = first_quad + lane % 4;
    const bool in_axis = quad < blocks.axis_quads;
    const bool last_round = first_quad + 4 >= blocks.axis_quads;
    const Quad<real> *by_entry = quads + 4 * (blocks.first(quad) - quad);  // by m
    Quad<real> axis[4];
    for (int a = 0; a < 4; a++) axis[a] = columns[in_axis ? 4 * quad + a : 0];
    real by_axis[16] = {};

    constexpr int kInFlight = 2;
    for (int first = lane / 4; first < padded_width; first += 8 * kInFlight) {
      Quad<real> gradient[kInFlight], own[kInFlight];
      real finished[kInFlight];  // the lane's entry of T, if nothing will add to its gradient later
      for (int i = 0, m = first; i < kInFlight; i++, m += 8) {
        const bool formed = in_axis && m >= 4 * quad && m < 4 * blocks.width_quads;
        gradient[i] = formed ? by_entry[m] : Quad<real>{};
        own[i] = columns[m];
        finished[i] = last_round && m >= 4 * blocks.axis_quads ? in[4 * m + lane % 4] : 0;
      }
      for (int i = 0, m = first; i < kInFlight; i++, m += 8) {
        real by_own[4] = {};
        for (int a = 0; a < 4; a++)
          for (int c = 0; c < 4; c++) {
            by_own[c] += gradient[i][a] * axis[a][c];
            by_axis[4 * a + c] += gradient[i][a] * own[i][c];
          }
        sum_halves<4>(by_own, 2);
        sum_halves<2>(by_own, 1);
        real &sum = out[4 * m + lane % 4];
        sum = fma(by_own[0], share, first_quad == 0 ? 0 : sum);
        by_log_t2 += (finished[i] * sum) * (finished[i] * sum);
      }
    }

    sum_halves<16>(by_axis, 16);
    sum_halves<8>(by_axis, 8);
    sum_halves<4>(by_axis, 4);
    __syncwarp();
    for (int i = 0; in_axis && i < 2; i++) {
      const int entry = 16 * quad + 2 * (lane / 4) + i;
      const real value = in[entry], sum = out[entry] += by_axis[i] * share;
      by_log_t2 += (value * sum) * (value * sum);
    }
    __syncwarp();
  }
  if (measures) gauge.store(row, fetched, by_log_t2);
}

}  // namespace dpf
