/* Cells on the number line, from which a search for a knot starts. They are even in the
 * bits of the float x + LOOKUP_OFFSET, so about even in its logarithm. Few hold more than one knot.
 */
#ifndef DPF_CPU_LOCAL_KNOT_LOOKUP_H
#define DPF_CPU_LOCAL_KNOT_LOOKUP_H

#include <string.h>

#include "cpu/simd/vectors.h"

#define LOOKUP_OFFSET 0x1p-12F
enum { LOOKUP_SHIFT = 15 };

/* For x >= 0. */
static inline int lookup_cell(real x) {
  const float shifted[2] = {LOOKUP_OFFSET, (float)x + LOOKUP_OFFSET};
  int32_t bits[2];
  memcpy(bits, shifted, sizeof bits);
  return (bits[1] - bits[0]) >> LOOKUP_SHIFT;
}

static inline int signed_lookup_cell(double x) { return lookup_cell((real)fabs(x)) ^ -(x < 0); }

#endif
