/* Vectors of rows that have any width and alignment. `left` counts the row's entries from `at` on:
 * nothing past them is touched, and their lanes load as zero. */
#ifndef DPF_CPU_SIMD_PARTIAL_H
#define DPF_CPU_SIMD_PARTIAL_H

#include "cpu/simd/vectors.h"

typedef simd loose_simd __attribute__((aligned(sizeof(real))));

ALWAYS_INLINE simd_bits first_lanes(int count) {
  simd numbers;
  UNROLL_FULLY
  for (int l = 0; l < LANES; l++) numbers[l] = (real)l;
  return (simd_bits)(numbers < (real)count);
}

ALWAYS_INLINE simd load_lanes(const real *at, int left) {
  if (left >= LANES) return *(const loose_simd *)at;
#if VECTOR_BYTES == 64
  return X86_INTRINSIC(maskz_loadu)((1u << left) - 1, at);
#elif VECTOR_BYTES == 32
  return X86_INTRINSIC(maskload)(at, (__m256i)first_lanes(left));
#else
  simd x = {0};
  UNROLL_FULLY
  for (int l = 0; l < LANES - 1; l++)
    if (l < left) x[l] = at[l];
  return x;
#endif
}

ALWAYS_INLINE void store_lanes(real *at, int left, simd x) {
  if (left >= LANES) {
    *(loose_simd *)at = x;
    return;
  }
#if VECTOR_BYTES == 64
  X86_INTRINSIC(mask_storeu)(at, (1u << left) - 1, x);
#else
  UNROLL_FULLY /* AVX2's masked store is slow on AMD's processors */
      for (int l = 0; l < LANES - 1; l++) if (l < left) at[l] = x[l];
#endif
}

#endif
