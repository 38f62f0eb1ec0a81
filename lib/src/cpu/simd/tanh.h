/* tanh and exp of a vector, to a few units in the last place. */
#ifndef DPF_CPU_SIMD_TANH_H
#define DPF_CPU_SIMD_TANH_H

#include "cpu/simd/vectors.h"

#ifdef DPF_SINGLE
enum { MANTISSA_BITS = 23, EXPONENT_BIAS = 127, EXPM1_TERMS = 7, EXP_LIMIT = 80 };
#else
enum { MANTISSA_BITS = 52, EXPONENT_BIAS = 1023, EXPM1_TERMS = 13, EXP_LIMIT = 700 };
#endif

/* For |x| up to EXP_LIMIT, exp(x) is power (1 + the result), where power is 2^n. */
ALWAYS_INLINE simd split_exp(simd x, simd *power) {
  /* Adding this rounds to an integer, and leaves the biased exponent in the lowest bits. */
  const real shifter = (real)((real_bits)3 << (MANTISSA_BITS - 1)) + EXPONENT_BIAS;
  const simd shifted = x * (real)M_LOG2E + shifter;
  *power = (simd)((simd_bits)shifted << MANTISSA_BITS);
  /* One word of ln(2) will do: its error grows with n, but tanh's slope and a decay fall as 2^-|n|.
   */
  const simd rest = x - (shifted - shifter) * (real)M_LN2;
  double taylor[EXPM1_TERMS + 1] = {1};
  UNROLL_FULLY
  for (int term = 1; term <= EXPM1_TERMS; term++) taylor[term] = taylor[term - 1] / term;
  simd series = broadcast((real)taylor[EXPM1_TERMS]);
  UNROLL_FULLY
  for (int term = EXPM1_TERMS - 1; term >= 2; term--) series = series * rest + (real)taylor[term];
  return series * rest * rest + rest;
}

/* exp(x) for |x| up to EXP_LIMIT, and beyond that no nearer to 1. NaN stays NaN. The limit is wide
 * since close atoms make huge factors, which multiply the tails of a logistic function. */
ALWAYS_INLINE simd simd_exp(simd x) {
#if VECTOR_BYTES == 64 && defined(DPF_SINGLE)
  /* The minimax polynomial of 2^fraction, within 9e-8. */
  static const real terms[] = {
      1, 0.693151312f, 0.24016445f, 0.0557999132f, 0.00901703042f, 0.00186712998f};
  const simd exponent = simd_min(broadcast(EXP_LIMIT * (real)M_LOG2E), x * (real)M_LOG2E);
  const simd fraction = _mm512_reduce_ps(exponent, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
  simd series = broadcast(terms[5]);
  UNROLL_FULLY
  for (int term = 4; term >= 0; term--) series = series * fraction + terms[term];
  return _mm512_scalef_ps(series, exponent);
#else
  simd power;
  const simd excess =
      split_exp(simd_min(broadcast(EXP_LIMIT), simd_max(broadcast(-EXP_LIMIT), x)), &power);
  return power * excess + power;
#endif
}

/* exp(x) for x <= 0, or 4e-18 if that is more. NaN stays NaN. */
ALWAYS_INLINE simd simd_decay(simd x) {
  simd power;
  const simd excess = split_exp(simd_max(broadcast(-40), x), &power);
  return power * excess + power;
}

/* NaN stays NaN. `rest` takes 1 - |tanh|. */
ALWAYS_INLINE simd simd_tanh(simd x, simd *rest) {
  const simd saturated = broadcast(20);
  const simd_bits sign = (simd_bits)x & (simd_bits)broadcast(-(real)0);
  const simd_bits size = (simd_bits)x ^ sign;
  const simd_bits past = (simd_bits)((simd)size > saturated);
  simd power;
  const simd excess = split_exp(2 * (simd)((past & (simd_bits)saturated) | (~past & size)), &power);
  const simd grown = power * excess + (power - 1);
  *rest = (simd)(~past & (simd_bits)(2 / (grown + 2)));
  return (simd)((simd_bits)(grown / (grown + 2)) | sign);
}

#endif
