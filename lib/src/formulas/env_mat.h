/* One neighbor's row of the environment matrix, and the chain rule back through it. */
#ifndef DPF_FORMULAS_ENV_MAT_H
#define DPF_FORMULAS_ENV_MAT_H

#include <stdbool.h>

#include "base/portable.h"

/* Neighbors are sought out to `radius`. The switch falls from 1 at `start` to 0 at `start +
 * width`. A .pb model rounds the width to float32, so that sum may differ from `radius` in the last
 * bits. */
typedef struct {
  double radius, start, width;
  double protection; /* A: added to r wherever it divides */
} dpf_cutoff;

/* 1 - 10u^3 + 15u^4 - 6u^5, factored so that it keeps its digits near the end. */
DPF_FORMULA real dpf_switch(real r, real start, real per_width, real *slope) {
  real u = (r - start) * per_width;
  u = u < 0 ? 0 : u;
  u = u > 1 ? 1 : u;
  const real rest = 1 - u;
  *slope = -30 * u * u * rest * rest * per_width;
  return rest * rest * rest * (1 + u * (3 + 6 * u));
}

/* 1 / (r + protection) */
DPF_FORMULA real dpf_protected(const dpf_cutoff *cutoff, real inverse_r) {
  if (cutoff->protection == 0) return inverse_r;
  return inverse_r / (1 + (real)cutoff->protection * inverse_r);
}

/* From d, the vector to a neighbor: row = (s, s d / r), where s = switch(r) / r. */
DPF_FORMULA void dpf_environment(const dpf_cutoff *cutoff, const real d[3], real row[4],
                                 real *inverse_r, real *s_slope) {
  const real r2 = d[0] * d[0] + d[1] * d[1] + d[2] * d[2];
#ifdef __CUDA_ARCH__
  *inverse_r = rsqrt(r2);
#else
  *inverse_r = 1 / sqrt(r2);
#endif
  const real inverse = dpf_protected(cutoff, *inverse_r);
  real slope;
  const real s =
      dpf_switch(r2 * *inverse_r, (real)cutoff->start, (real)(1 / cutoff->width), &slope) * inverse;
  row[0] = s;
  for (int c = 0; c < 3; c++) row[c + 1] = s * inverse * d[c];
  *s_slope = (slope - s) * inverse;
}

/* Turns a gradient by the row, and a further slope by r, into the gradient by d. */
DPF_FORMULA void dpf_environment_gradient(const dpf_cutoff *cutoff, const real d[3], real s,
                                          real inverse_r, real s_slope, const real grad_row[4],
                                          real grad_r, real grad_d[3]) {
  const real inverse = dpf_protected(cutoff, inverse_r);
  const real along = (grad_row[1] * d[0] + grad_row[2] * d[1] + grad_row[3] * d[2]) * inverse;
  const real across = s * inverse;
  const real radial = (s_slope * (grad_row[0] + along) - across * along + grad_r) * inverse_r;
  for (int c = 0; c < 3; c++) grad_d[c] = radial * d[c] + across * grad_row[c + 1];
}

/* The weight w that fades a neighbor's gate and attention out at the cutoff. */
typedef enum {
  DPF_ABRUPT,     /* w = 1, also in a masked slot; otherwise w is 0 there */
  DPF_BY_SWITCH,  /* w = switch(r) */
  DPF_RECOVERED_W /* w = 1 - (1 - start s)^3, at most 1 */
} dpf_smoothing_kind;

typedef struct {
  dpf_smoothing_kind kind;
  double start;
} dpf_smoothing;

/* Returns w, and its slope by r. */
DPF_FORMULA real dpf_smoothing_weight(const dpf_smoothing *smoothing, const dpf_cutoff *cutoff,
                                      real s, real inverse_r, real s_slope, real *slope) {
  if (smoothing->kind == DPF_BY_SWITCH) {
    const real r = 1 / dpf_protected(cutoff, inverse_r);
    *slope = s_slope * r + s;
    return s * r;
  }
  const real start = (real)smoothing->start;
  const real rest = smoothing->kind == DPF_ABRUPT || start * s > 1 ? 0 : 1 - start * s;
  *slope = 3 * rest * rest * start * s_slope;
  return 1 - rest * rest * rest;
}

/* The row and its derivative by d, as the formatter returns them. Either may be NULL. */
DPF_FORMULA void dpf_environment_slot(const dpf_cutoff *cutoff, const real d[3], real *row,
                                      real *derivative) {
  real value[4], inverse_r, s_slope;
  dpf_environment(cutoff, d, value, &inverse_r, &s_slope);
  for (int c = 0; c < 4; c++) {
    const real unit[4] = {(real)(c == 0), (real)(c == 1), (real)(c == 2), (real)(c == 3)};
    if (row) row[c] = value[c];
    if (derivative)
      dpf_environment_gradient(cutoff, d, value[0], inverse_r, s_slope, unit, (real)0,
                               derivative + 3 * c);
  }
}

#endif
