/* The activation of a block of sums. It has a loop to itself: its steps wait on each other, so a
 * processor overlaps the more vectors, the fewer other instructions lie between them. */
#ifndef DPF_CPU_GRAPH_ACTIVATE_BLOCK_H
#define DPF_CPU_GRAPH_ACTIVATE_BLOCK_H

#include "cpu/simd/activate.h"

ALWAYS_INLINE void activate_each(dpf_activation activation, simd *sums, size_t count,
                                 simd *slopes) {
  simd unused;
  if (slopes)
    for (size_t v = 0; v < count; v++) sums[v] = simd_activate(&activation, sums[v], &slopes[v]);
  else
    for (size_t v = 0; v < count; v++) sums[v] = simd_activate(&activation, sums[v], &unused);
}

static bool reaches(const simd *sums, size_t count, real threshold) {
  enum { CHAINS = 4 };
  simd tops[CHAINS] = {0};
  size_t v = 0;
  for (; v + CHAINS <= count; v += CHAINS)
    for (int c = 0; c < CHAINS; c++) tops[c] = simd_max(sums[v + c], tops[c]);
  for (; v < count; v++) tops[0] = simd_max(sums[v], tops[0]);
  for (int c = 1; c < CHAINS; c++) tops[0] = simd_max(tops[c], tops[0]);
  return largest_lane(tops[0]) >= threshold;
}

/* Turns the sums into values. `slopes` may be NULL. */
static void activate_block(dpf_activation activation, simd *sums, size_t count, simd *slopes) {
  if (activation.kind == DPF_SILUT && !reaches(sums, count, (real)activation.threshold))
    activation.kind = DPF_SILU; /* the same bits, for less */
  FOR_ITS_KIND(activate_each, activation, sums, count, slopes)
}

#endif
