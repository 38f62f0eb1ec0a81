// From the gradient by the descriptor to the gradient by T.
#pragma once

#include "gemm/operands.cuh"
#include "local/crowding.cuh"
#include "runtime/rows.cuh"

namespace dpf {

// One warp for each row. A lane takes one quad of the axis, and every eighth m. The gradient is
// multiplied by the row's share, if there are `shares`. In mixed precision it also measures
// crowding, since T and its gradient are at hand. A lane reads for kInFlight m at once.
template <typename real, int kInFlight>
__global__ void descriptor_gradient(const Row *rows, Interleaved<real> t, DescriptorBlocks blocks,
                                    Dense<real> grad_entries, const real *shares,
                                    Interleaved<real> grad_t, CrowdingGauge gauge) {
  const int row = blockIdx.x * (blockDim.x / kWarp) + warp_index(), lane = lane_index();
  const auto [center, active_type] = rows[row];
  await_earlier_kernels();
  if (active_type < 0) return;
  const real *in = t.data + row * t.row_stride;
  const auto *columns = reinterpret_cast<const Quad<real> *>(in);
  const auto *quads =
      reinterpret_cast<const Quad<real> *>(grad_entries.data + row * grad_entries.row_stride);
  real *out = grad_t.data + row * grad_t.row_stride;
  const int padded_width = grad_t.row_stride / 4;
  const real share = shares ? shares[row] : 1;
  prefetch(columns, padded_width);
  prefetch(quads, grad_entries.row_stride / 4);
  const bool measures = sizeof(real) == sizeof(float) && center >= 0;
  const CrowdingGauge::Fetched fetched = gauge.fetch(row, measures);
  real grad_log_t2 = 0;

  for (int first_quad = 0; first_quad < blocks.axis_quads; first_quad += 4) {
    const int quad = first_quad + lane % 4;
    const bool in_axis = quad < blocks.axis_quads;
    const bool last_round = first_quad + 4 >= blocks.axis_quads;
    const Quad<real> *grad_entry = quads + 4 * (blocks.first(quad) - quad);  // by m
    Quad<real> axis[4];
    for (int a = 0; a < 4; a++) axis[a] = columns[in_axis ? 4 * quad + a : 0];
    real grad_axis[16] = {};

    for (int first = lane / 4; first < padded_width; first += 8 * kInFlight) {
      Quad<real> gradient[kInFlight], own[kInFlight];
      real finished[kInFlight];  // the lane's entry of T, if nothing will add to its gradient later
      for (int i = 0, m = first; i < kInFlight; i++, m += 8) {
        const bool formed = in_axis && m >= 4 * quad && m < 4 * blocks.width_quads;
        gradient[i] = formed ? grad_entry[m] : Quad<real>{};
        own[i] = columns[min(m, padded_width - 1)];
        finished[i] =
            last_round && m >= 4 * blocks.axis_quads && m < padded_width ? in[4 * m + lane % 4] : 0;
      }
#pragma unroll
      for (int i = 0; i < kInFlight; i++) {
        const int m = first + 8 * i;
        if (i >= 2 && m >= padded_width) break;
        real grad_own[4] = {};
        for (int a = 0; a < 4; a++)
          for (int c = 0; c < 4; c++) {
            grad_own[c] += gradient[i][a] * axis[a][c];
            grad_axis[4 * a + c] += gradient[i][a] * own[i][c];
          }
        sum_halves<4>(grad_own, 2);
        sum_halves<2>(grad_own, 1);
        real &sum = out[4 * m + lane % 4];
        sum = fma(grad_own[0], share, first_quad == 0 ? 0 : sum);
        grad_log_t2 += (finished[i] * sum) * (finished[i] * sum);
      }
    }

    sum_halves<16>(grad_axis, 16);
    sum_halves<8>(grad_axis, 8);
    sum_halves<4>(grad_axis, 4);
    __syncwarp();
    for (int i = 0; in_axis && i < 2; i++) {
      const int entry = 16 * quad + 2 * (lane / 4) + i;
      const real value = in[entry], sum = out[entry] += grad_axis[i] * share;
      grad_log_t2 += (value * sum) * (value * sum);
    }
    __syncwarp();
  }
  if (measures) gauge.store(row, true, fetched, grad_log_t2);
}

}  // namespace dpf
