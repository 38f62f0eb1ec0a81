// From the gradient by the descriptor to the gradient by T.
#pragma once

#include "operands.cuh"
#include "rows.cuh"

namespace dpf {

// One warp for each row. A lane takes one quad of the axis, and every eighth m. The gradient is
// multiplied by the row's share, if there are `shares`.
template <typename real>
__global__ void descriptor_gradient(const Row *rows, Interleaved<real> t, DescriptorBlocks blocks,
                                    Dense<real> by_entries, const real *shares,
                                    Interleaved<real> by_t) {
  const int row = blockIdx.x * (blockDim.x / kWarp) + warp_index(), lane = lane_index();
  if (rows[row].kind < 0) return;
  const auto *columns = reinterpret_cast<const Quad<real> *>(t.data + row * t.row_stride);
  const auto *quads =
      reinterpret_cast<const Quad<real> *>(by_entries.data + row * by_entries.row_stride);
  real *out = by_t.data + row * by_t.row_stride;
  const int padded_width = by_t.row_stride / 4;
  const real share = shares ? shares[row] : 1;
  prefetch(columns, padded_width);
  prefetch(quads, by_entries.row_stride / 4);

  for (int first_quad = 0; first_quad < blocks.axis_quads; first_quad += 4) {
    const int quad = first_quad + lane % 4;
    const bool in_axis = quad < blocks.axis_quads;
    const Quad<real> *by_entry = quads + 4 * (blocks.first(quad) - quad);  // by m
    Quad<real> axis[4];
    for (int a = 0; a < 4; a++) axis[a] = columns[in_axis ? 4 * quad + a : 0];
    real by_axis[16] = {};

    constexpr int kInFlight = 2;
    for (int first = lane / 4; first < padded_width; first += 8 * kInFlight) {
      Quad<real> gradient[kInFlight], own[kInFlight];
      for (int i = 0, m = first; i < kInFlight; i++, m += 8) {
        const bool formed = in_axis && m >= 4 * quad && m < 4 * blocks.width_quads;
        gradient[i] = formed ? by_entry[m] : Quad<real>{};
        own[i] = columns[m];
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
      }
    }

    sum_halves<16>(by_axis, 16);
    sum_halves<8>(by_axis, 8);
    sum_halves<4>(by_axis, 4);
    __syncwarp();
    for (int i = 0; in_axis && i < 2; i++)
      out[16 * quad + 2 * (lane / 4) + i] += by_axis[i] * share;
    __syncwarp();
  }
}

}  // namespace dpf
