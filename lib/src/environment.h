/* One neighbour's row of the environment matrix, and the chain rule back through it. */
#ifndef DPF_ENVIRONMENT_H
#define DPF_ENVIRONMENT_H

#include <stdbool.h>

#include "portable.h"

/* The switch falls from 1 at `start` to 0 at `start + width`. A .pb model rounds the width to
 * float32, so that sum may differ from `radius` in the last bits. */
typedef struct {
  double radius, start, width;
} dpf_cutoff;

/* From d, the vector to a neighbour: row = (s, s d / r), where s = switch(r) / r. */
DPF_FORMULA void dpf_environment(const dpf_cutoff *cutoff, const real d[3], real row[4],
                                 real *inverse_r, real *s_slope) {
  const real r2 = d[0] * d[0] + d[1] * d[1] + d[2] * d[2];
#ifdef __CUDA_ARCH__
  const real inverse = rsqrt(r2);
#else
  const real inverse = 1 / sqrt(r2);
#endif
  const real per_width = (real)(1 / cutoff->width);
  real u = (r2 * inverse - (real)cutoff->start) * per_width;
  u = u < 0 ? 0 : u;
  u = u > 1 ? 1 : u;
  /* 1 - 10u^3 + 15u^4 - 6u^5, factored so that it keeps its digits near the cutoff. */
  const real rest = 1 - u;
  const real s = rest * rest * rest * (1 + u * (3 + 6 * u)) * inverse;
  row[0] = s;
  for (int c = 0; c < 3; c++) row[c + 1] = s * inverse * d[c];
  *inverse_r = inverse;
  *s_slope = (-30 * u * u * rest * rest * per_width - s) * inverse;
}

/* Turns a gradient by the row into the gradient by d. */
DPF_FORMULA void dpf_environment_gradient(const real d[3], real s, real inverse_r, real s_slope,
                                          const real by_row[4], real by_d[3]) {
  const real along = (by_row[1] * d[0] + by_row[2] * d[1] + by_row[3] * d[2]) * inverse_r;
  const real across = s * inverse_r;
  const real radial = (s_slope * (by_row[0] + along) - across * along) * inverse_r;
  for (int c = 0; c < 3; c++) by_d[c] = radial * d[c] + across * by_row[c + 1];
}

/* Float32 places a pair to a few parts in 1e7. Where atoms are pressed together, that alone can
 * pass the tolerance on an atom's energy or, among few atoms, on the mean. Such a centre needs
 * double. `steepness2` is the sum over its pairs of (dE / d ln r)^2, in eV^2. NaN is too steep. */
DPF_INLINE bool dpf_too_steep_for_float(float steepness2, int centre_count) {
  return !(steepness2 <= 100 * 100 && steepness2 <= 7 * 7 * (float)centre_count);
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
      dpf_environment_gradient(d, value[0], inverse_r, s_slope, unit, derivative + 3 * c);
  }
}

#endif
