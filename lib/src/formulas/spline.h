/* The B-spline basis in which tables hold an embedding G(s), and one neighbor's use of it. */
#ifndef DPF_FORMULAS_SPLINE_H
#define DPF_FORMULAS_SPLINE_H

#include <stdbool.h>

#include "base/portable.h"

/* Basis functions k to k + 7 are the ones alive on interval k. */
enum { DPF_SPLINE_DEGREE = 7, DPF_SPLINE_ORDER = DPF_SPLINE_DEGREE + 1 };

/* What a spline is a function of, and its slope by r. That is s where `shift` is 0. A G that holds
 * the switch itself is not smooth in s, so there it is 1 / r - shift, which is 0 at the cutoff. */
DPF_FORMULA real dpf_spline_argument(real shift, real s, real inverse_r, real s_slope,
                                     real *slope) {
  const bool inside = inverse_r > shift;
  *slope = shift == 0 ? s_slope : inside ? -inverse_r * inverse_r : 0;
  return shift == 0 ? s : inside ? inverse_r - shift : 0;
}

/* Interval k runs from knots[k + 7] to knots[k + 8]; the first and last knots stand eight times. */
DPF_FORMULA int dpf_spline_interval(const real *knots, int interval_count, real s) {
  int first = 0;
  for (int rest = interval_count; rest > 1;) {
    const int half = rest / 2;
    if (s >= knots[DPF_SPLINE_DEGREE + first + half]) first += half;
    rest -= half;
  }
  return first;
}

/* 1 / x for a normal x, to about an ulp, without the GPU's slow path for special cases. */
DPF_FORMULA real dpf_reciprocal(real x) {
#ifdef __CUDA_ARCH__
  real guess;
  if constexpr (sizeof(real) == sizeof(float)) {
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(guess) : "f"(x));
    return guess;
  } else {
    asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(guess) : "d"(x));
    const real miss = fma(-x, guess, 1.0);
    return fma(guess, fma(miss, miss, miss), guess);
  }
#else
  return 1 / x;
#endif
}

/* The Cox-de Boor recursion. `near` is the 14 knots from knots[interval + 1] on. For coefficients
 * c, the spline's value is sum basis[i] c[i] and its slope is sum steps[i] (c[i + 1] - c[i]). */
DPF_FORMULA void dpf_spline_basis(const real *near, real s, real basis[DPF_SPLINE_ORDER],
                                  real steps[DPF_SPLINE_DEGREE]) {
  real below[DPF_SPLINE_DEGREE], above[DPF_SPLINE_DEGREE];
  DPF_UNROLL
  for (int i = 0; i < DPF_SPLINE_DEGREE; i++) {
    below[i] = s - near[DPF_SPLINE_DEGREE - 1 - i];
    above[i] = near[DPF_SPLINE_DEGREE + i] - s;
  }
  basis[0] = 1;
  DPF_UNROLL
  for (int degree = 1; degree <= DPF_SPLINE_DEGREE; degree++) {
    real carried = 0;
    DPF_UNROLL
    for (int i = 0; i < degree; i++) {
      const real share = basis[i] * dpf_reciprocal(above[i] + below[degree - 1 - i]);
      basis[i] = carried + above[i] * share;
      carried = below[degree - 1 - i] * share;
      if (degree == DPF_SPLINE_DEGREE) steps[i] = DPF_SPLINE_DEGREE * share;
    }
    basis[degree] = carried;
  }
}

#endif
