/* The functions of one number that DPF_FUNCTION applies, with the op's `factor` and `count`. */
#ifndef DPF_GRAPH_FUNCTIONS_H
#define DPF_GRAPH_FUNCTIONS_H

#include <stdbool.h>

#include "base/polynomials.h"

typedef enum {
  DPF_EXP,
  DPF_INVERSE,      /* 1 / (x + factor) */
  DPF_INVERSE_ROOT, /* 1 / sqrt(x + factor) */
  /* With t = x / factor, up to 1: (1 - t)^4 times the first `count` terms of 1 / (1 - t)^4 */
  DPF_ENVELOPE,
  DPF_SCREENED_COULOMB, /* ZBL's screening function, over x */
  /* These have `count` outputs, each with a parameter p. */
  DPF_BESSEL,   /* sin(p x) / x */
  DPF_GAUSSIAN, /* exp(factor (x - p)^2) */
  /* These go smoothly from p, below which they are flat, to `factor`. */
  DPF_CLAMP,      /* from p to x */
  DPF_LOG_SWITCH, /* the log of a step from 0 to 1; for that of 0, a number whose exp is 0 */
  DPF_TABULATED   /* `count` even pieces, `factor` to a unit of x, whose terms are the parameters */
} dpf_function;

enum { DPF_FRAME_WIDTH = 10 };

typedef struct {
  double value, slope;
} dpf_sloped;

DPF_INLINE dpf_sloped dpf_envelope(double x, double cutoff, int count) {
  const double rest = x < cutoff ? 1 - x / cutoff : 0, t = 1 - rest, cube = rest * rest * rest;
  double sum = 0, sum_slope = 0;
  for (int k = count - 1; k >= 0; k--) {
    sum_slope = sum_slope * t + sum;
    sum = sum * t + (k + 1) * (k + 2) * (k + 3) / 6.0;
  }
  const dpf_sloped y = {cube * rest * sum, cube * (rest * sum_slope - 4 * sum) / cutoff};
  return y;
}

/* With DeePMD-kit's coefficients. */
DPF_INLINE dpf_sloped dpf_screened_coulomb(double x) {
  const double weights[] = {0.18175, 0.50986, 0.28022, 0.028171};
  const double rates[] = {3.1998, 0.94229, 0.4029, 0.20162};
  dpf_sloped y = {0, 0};
  for (int k = 0; k < 4; k++) {
    const double term = weights[k] * exp(-rates[k] * x) / x;
    y.value += term;
    y.slope -= term * (rates[k] + 1 / x);
  }
  return y;
}

DPF_INLINE dpf_sloped dpf_bridge(bool clamps, double x, double inner, double outer) {
  const double span = outer - inner, t = fmin(fmax((x - inner) / span, 0.0), 1.0), cube = t * t * t;
  const double step = cube * t * (35 + t * (-84 + t * (70 - 20 * t)));
  dpf_sloped y = {-1e4, 0};
  if (clamps) {
    y.value = x >= outer ? x : inner + span * cube * t * (20 + t * (-45 + t * (36 - 10 * t)));
    y.slope = cube * (80 + t * (-225 + t * (216 - 70 * t)));
  } else if (step > 0) {
    y.value = log(step);
    y.slope = 140 * cube * (1 - t) * (1 - t) * (1 - t) / (span * step);
  }
  return y;
}

/* Returns the piece that x lies in, and sets u. */
DPF_FORMULA int dpf_even_piece_at(real x, real pieces_per_unit, int count, real *u) {
  const int whole = (int)(x * pieces_per_unit), piece = whole < count ? whole : count - 1;
  *u = fma(x, 2 * pieces_per_unit, (real)(-2 * piece - 1));
  return piece;
}

DPF_INLINE dpf_sloped dpf_function_at(int kind, double x, double factor, int count, double p) {
  dpf_sloped y;
  switch (kind) {
    case DPF_EXP:
      y.value = y.slope = exp(x);
      return y;
    case DPF_INVERSE:
      y.value = 1 / (x + factor);
      y.slope = -y.value * y.value;
      return y;
    case DPF_INVERSE_ROOT:
      y.value = 1 / sqrt(x + factor);
      y.slope = -y.value * y.value * y.value / 2;
      return y;
    case DPF_ENVELOPE:
      return dpf_envelope(x, factor, count);
    case DPF_SCREENED_COULOMB:
      return dpf_screened_coulomb(x);
    case DPF_CLAMP:
    case DPF_LOG_SWITCH:
      return dpf_bridge(kind == DPF_CLAMP, x, p, factor);
    case DPF_BESSEL:
      y.value = sin(p * x) / x;
      y.slope = (p * cos(p * x) - y.value) / x;
      return y;
    default:
      y.value = exp(factor * (x - p) * (x - p));
      y.slope = 2 * factor * (x - p) * y.value;
      return y;
  }
}

#endif
