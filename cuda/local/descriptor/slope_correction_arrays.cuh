// A part's ripples on the device.
#pragma once

#include <algorithm>

#include "local/descriptor/slope_correction.cuh"
#include "runtime/runtime.cuh"
#include "tables/tables.h"

namespace dpf {

class RippleArrays {
 public:
  RippleArrays(const dpf_part_tables &tables, int pair_count, cudaStream_t stream)
      : rows_(pair_count), terms_(pair_count) {
    if (!tables.has_ripples) return;
    float largest = 0;
    for (int p = 0; p < pair_count; p++) {
      const dpf_ripple &ripple = tables.pairs[p].ripple;
      for (size_t i = 0; i < size_t{1} * ripple.term_count * tables.width; i++)
        largest = std::max(largest, fabsf(ripple.terms[i]));
    }
    const auto scale = static_cast<float>(Mma<float>::scale_for(largest));
    const int steps = divide_up(tables.width, kRippleStep);
    std::vector<RippleTable> pairs;
    for (int p = 0; p < pair_count; p++) {
      const dpf_ripple &ripple = tables.pairs[p].ripple;
      rows_[p].upload(ripple.rows, ripple.grid.row_count, stream);
      terms_[p].upload(pack(ripple, tables.width, scale), stream);
      pairs.push_back({ripple.grid, rows_[p].get(), reinterpret_cast<uint4 *>(terms_[p].get())});
    }
    pairs_.upload(pairs, stream);
    on_device = {pairs_.get(), steps, 1 / (scale * kScale)};
  }

  Ripples on_device = {};

 private:
  static std::vector<__half> pack(const dpf_ripple &ripple, int width, float scale) {
    const size_t padded_width = round_up(width, kRippleStep);
    std::vector<__half> packed(ripple.term_count * padded_width, __float2half_rn(0));
    for (size_t term = 0; term < static_cast<size_t>(ripple.term_count); term++)
      for (int m = 0; m < width; m++)
        packed[term * padded_width + m - m % kRippleStep + m % 4 * 8 + m % kRippleStep / 4] =
            __float2half_rn(ripple.terms[term * width + m] * scale);
    return packed;
  }

  std::vector<Buffer<dpf_ripple_row>> rows_;
  std::vector<Buffer<__half>> terms_;
  Buffer<RippleTable> pairs_;
};

}  // namespace dpf
