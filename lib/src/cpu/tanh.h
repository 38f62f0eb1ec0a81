/* tanh of a vector, to a few units in the last place. */
#ifndef DPF_CPU_TANH_H
#define DPF_CPU_TANH_H

#include <stdint.h>

#include "vectors.h"

#ifdef DPF_SINGLE
typedef uint32_t real_bits;
enum { MANTISSA_BITS = 23, EXPONENT_BIAS = 127, EXPM1_TERMS = 7 };
#else
typedef uint64_t real_bits;
enum { MANTISSA_BITS = 52, EXPONENT_BIAS = 1023, EXPM1_TERMS = 13 };
#endif
typedef real_bits simd_bits __attribute__((vector_size(VECTOR_BYTES)));

/* exp(x) - 1 for x from 0 to 40, as 2^n (exp(rest) - 1) + 2^n - 1 with |rest| <= ln(2) / 2. */
ALWAYS_INLINE simd simd_expm1(simd x) {
  /* Adding this rounds to an integer, and leaves the biased exponent in the lowest bits. */
  const real shifter = (real)((real_bits)3 << (MANTISSA_BITS - 1)) + EXPONENT_BIAS;
  const simd shifted = x * (real)M_LOG2E + shifter;
  const simd power = (simd)((simd_bits)shifted << MANTISSA_BITS);
  /* One word of ln(2) will do: its error grows with n, but tanh's slope falls as 2^-n. */
  const simd rest = x - (shifted - shifter) * (real)M_LN2;
  double taylor[EXPM1_TERMS + 1] = {1};
  DPF_UNROLL
  for (int term = 1; term <= EXPM1_TERMS; term++) taylor[term] = taylor[term - 1] / term;
  simd series = broadcast((real)taylor[EXPM1_TERMS]);
  DPF_UNROLL
  for (int term = EXPM1_TERMS - 1; term >= 2; term--) series = series * rest + (real)taylor[term];
  return power * (series * rest * rest + rest) + (power - 1);
}

/* NaN stays NaN. */
ALWAYS_INLINE simd simd_tanh(simd x) {
  const simd saturated = broadcast(20);
  const simd_bits sign = (simd_bits)x & (simd_bits)broadcast(-(real)0);
  const simd_bits size = (simd_bits)x ^ sign;
  const simd_bits past = (simd_bits)((simd)size > saturated);
  const simd grown = simd_expm1(2 * (simd)((past & (simd_bits)saturated) | (~past & size)));
  return (simd)((simd_bits)(grown / (grown + 2)) | sign);
}

#endif
