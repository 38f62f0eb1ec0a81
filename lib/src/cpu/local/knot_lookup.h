/* Cells on the number line, by which a table guides a search to its place. They are even in the
 * bits of the float x + GUIDE_OFFSET, so about even in its logarithm. Few hold more than one knot.
 */
#ifndef DPF_CPU_LOCAL_KNOT_LOOKUP_H
#define DPF_CPU_LOCAL_KNOT_LOOKUP_H

#include <string.h>

#include "cpu/simd/vectors.h"

#define GUIDE_OFFSET 0x1p-12F
enum { GUIDE_SHIFT = 15 };

/* For x >= 0. */
static inline int guide_cell(real x) {
  const float shifted[2] = {GUIDE_OFFSET, (float)x + GUIDE_OFFSET};
  int32_t bits[2];
  memcpy(bits, shifted, sizeof bits);
  return (bits[1] - bits[0]) >> GUIDE_SHIFT;
}

static inline int signed_guide_cell(double x) { return guide_cell((real)fabs(x)) ^ -(x < 0); }

#endif
