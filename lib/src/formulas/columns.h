/* The search for neighbor candidates, as the CPU and the GPU both do it.
 *
 * Space is cut into columns along x, as wide as the search reaches. Atoms are sorted by column,
 * then by x, so a center's candidates lie in nine runs that bisection finds. There is no grid to
 * size: vacuum costs nothing, and columns that share a number only add distance tests. */
#ifndef DPF_FORMULAS_COLUMNS_H
#define DPF_FORMULAS_COLUMNS_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#include "formulas/keys.h"

enum { DPF_COLUMN_BITS = 12, DPF_COLUMN_X_BITS = 24, DPF_COLUMN_RUNS = 9 };

/* Positions must be finite and within DPF_MAX_COORDINATE. */
DPF_INLINE uint64_t dpf_column_key_at(double x, double column_y, double column_z) {
  const float narrow = (float)x;
  uint32_t bits;
  memcpy(&bits, &narrow, sizeof bits);
  bits = bits >> 31 ? ~bits : bits | 0x80000000U; /* now ordered as the floats are */
  const uint64_t mask = (1U << DPF_COLUMN_BITS) - 1;
  const uint64_t column = ((uint64_t)(int64_t)column_z & mask) << DPF_COLUMN_BITS |
                          ((uint64_t)(int64_t)column_y & mask);
  return column << DPF_COLUMN_X_BITS | bits >> (32 - DPF_COLUMN_X_BITS);
}

DPF_INLINE uint64_t dpf_column_key(const double x[3], double reach) {
  return dpf_column_key_at(x[0], floor(x[1] / reach), floor(x[2] / reach));
}

/* Where run `run` of a center at x begins (side 0) or ends (side 1) in the sorted keys. */
DPF_INLINE int dpf_column_run_bound(const uint64_t *keys, int count, const double x[3],
                                    double reach, int run, int side) {
  const int step[2] = {run % 3 - 1, run / 3 - 1};
  double column[2], chord2 = 1;
  for (int c = 0; c < 2; c++) {
    const double scaled = x[c + 1] / reach, own = floor(scaled);
    const double gap = step[c] == 0 ? 0 : step[c] < 0 ? scaled - own : own + 1 - scaled;
    column[c] = own + step[c];
    chord2 -= gap * gap;
  }
  if (chord2 < 0) return 0;
  const double end = x[0] + (2 * side - 1) * reach * sqrt(chord2);
  const uint64_t bound = dpf_column_key_at(end, column[0], column[1]) + (uint64_t)side;
  return dpf_count_below(keys, count, bound);
}

#endif
