// PTX's ldmatrix, also from global memory and on Volta. A warp loads four 8 x 8 matrices of FP16,
// and lane (g, t) gets columns 2t and 2t + 1 of row g of each.
#pragma once

#include "gemm/mma.cuh"

namespace dpf {

// Word i changes places with word i ^ mask.
__device__ inline uint4 permuted(uint4 words, int mask) {
  if (mask & 1) words = {words.y, words.x, words.w, words.z};
  return mask & 2 ? uint4{words.z, words.w, words.x, words.y} : words;
}

__device__ inline unsigned transposed_matrix(unsigned word) {
#if DPF_MMA_ARCH >= 750
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(word));
  return word;
#else
  const int g = lane_index() / 4, first = lane_index() % 4 * 8 + g / 2;
  return __byte_perm(__shfl_sync(kAllLanes, word, first), __shfl_sync(kAllLanes, word, first + 4),
                     g % 2 ? 0x7632 : 0x5410);
#endif
}

// Lane 8m + r brings row r of matrix m.
template <bool kTransposed>
__device__ uint4 deal_rows_out(uint4 row) {
  const int g = lane_index() / 4, t = lane_index() % 4;
  row = permuted(row, lane_index() / 8);
  const auto from = [&](unsigned word, int i) {
    return __shfl_sync(kAllLanes, word, 8 * (t ^ i) + g);
  };
  const uint4 own = permuted({from(row.x, 0), from(row.y, 1), from(row.z, 2), from(row.w, 3)}, t);
  if (!kTransposed) return own;
  return {transposed_matrix(own.x), transposed_matrix(own.y), transposed_matrix(own.z),
          transposed_matrix(own.w)};
}

// `row_of(n, matrix, row)` is where 16 bytes of words[n] lie, in the same kind of memory as
// `array`.
template <bool kTransposed, int kCount, typename RowOf>
__device__ void load_matrices(uint4 (&words)[kCount], [[maybe_unused]] const void *array,
                              RowOf row_of) {
  const auto own_row = [&](int n) { return row_of(n, lane_index() / 8, lane_index() % 8); };
#if DPF_MMA_ARCH >= 750
  if (__isShared(array)) {
#pragma unroll
    for (int n = 0; n < kCount; n++) {
      const unsigned address = __cvta_generic_to_shared(own_row(n));
      if constexpr (kTransposed)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                     : "=r"(words[n].x), "=r"(words[n].y), "=r"(words[n].z), "=r"(words[n].w)
                     : "r"(address)
                     : "memory");
      else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                     : "=r"(words[n].x), "=r"(words[n].y), "=r"(words[n].z), "=r"(words[n].w)
                     : "r"(address)
                     : "memory");
    }
    return;
  }
#endif
#pragma unroll
  for (int n = 0; n < kCount; n++) words[n] = *reinterpret_cast<const uint4 *>(own_row(n));
#pragma unroll
  for (int n = 0; n < kCount; n++) words[n] = deal_rows_out<kTransposed>(words[n]);
}

}  // namespace dpf
