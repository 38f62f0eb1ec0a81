/* A GEMM on half a vector of centers: x0 x0 x1 x1 and so on, times two rows' weights in turn.
 * It pays only with AVX-512, where a batch's last vector is often mostly empty. */
#ifndef DPF_CPU_SIMD_GEMM_TAIL_H
#define DPF_CPU_SIMD_GEMM_TAIL_H

#include "cpu/simd/vectors.h"

/* The number of half vectors that a GEMM works on. */
static inline int halves_for(int lanes) {
  return VECTOR_BYTES == 64 ? divide_up(lanes, LANES / 2) : 2 * divide_up(lanes, LANES);
}

ALWAYS_INLINE simd each_twice(simd x) {
  simd doubled;
  UNROLL_FULLY
  for (int l = 0; l < LANES; l++) doubled[l] = x[l / 2];
  return doubled;
}

ALWAYS_INLINE simd alternate(const real pair[2]) {
#if defined(__AVX512F__) && defined(DPF_SINGLE)
  return (simd)_mm512_broadcastq_epi64(_mm_loadl_epi64((const __m128i *)pair));
#elif defined(__AVX512F__)
  return _mm512_broadcast_f64x2(_mm_loadu_pd(pair));
#else
  simd both;
  for (int l = 0; l < LANES; l++) both[l] = pair[l % 2];
  return both;
#endif
}

/* Both halves of the result are the same, so the unused lanes hold finite numbers too. */
ALWAYS_INLINE simd every_second(simd x, int first) {
  simd picked;
  UNROLL_FULLY
  for (int l = 0; l < LANES; l++) picked[l] = x[(2 * l + first) % LANES];
  return picked;
}

#endif
