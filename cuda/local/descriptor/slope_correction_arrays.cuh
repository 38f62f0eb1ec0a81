// A part's slope corrections on the device.
#pragma once

#include <algorithm>

#include "local/descriptor/slope_correction.cuh"
#include "runtime/runtime.cuh"
#include "tables/tables.h"

namespace dpf {

class CorrectionArrays {
 public:
  CorrectionArrays(const dpf_part_tables &tables, int pair_count, cudaStream_t stream)
      : rows_(pair_count), terms_(pair_count) {
    if (!tables.corrects_slopes) return;
    float largest = 0;
    for (int p = 0; p < pair_count; p++) {
      const dpf_slope_correction &correction = tables.pairs[p].correction;
      for (size_t i = 0; i < size_t{1} * correction.term_count * tables.width; i++)
        largest = std::max(largest, fabsf(correction.terms[i]));
    }
    const auto scale = static_cast<float>(Mma<float>::scale_for(largest));
    const int steps = divide_up(tables.width, kCorrectionStep);
    std::vector<CorrectionTable> pairs;
    for (int p = 0; p < pair_count; p++) {
      const dpf_slope_correction &correction = tables.pairs[p].correction;
      rows_[p].upload(correction.rows, correction.grid.row_count, stream);
      terms_[p].upload(pack(correction, tables.width, scale), stream);
      pairs.push_back(
          {correction.grid, rows_[p].get(), reinterpret_cast<uint4 *>(terms_[p].get())});
    }
    pairs_.upload(pairs, stream);
    on_device = {pairs_.get(), steps, 1 / (scale * kScale)};
  }

  Corrections on_device = {};

 private:
  static std::vector<__half> pack(const dpf_slope_correction &correction, int width, float scale) {
    const size_t padded_width = round_up(width, kCorrectionStep);
    std::vector<__half> packed(correction.term_count * padded_width, __float2half_rn(0));
    for (size_t term = 0; term < static_cast<size_t>(correction.term_count); term++)
      for (int m = 0; m < width; m++)
        packed[term * padded_width + m - m % kCorrectionStep + m % 4 * 8 +
               m % kCorrectionStep / 4] =
            __float2half_rn(correction.terms[term * width + m] * scale);
    return packed;
  }

  std::vector<Buffer<dpf_correction_row>> rows_;
  std::vector<Buffer<__half>> terms_;
  Buffer<CorrectionTable> pairs_;
};

}  // namespace dpf
