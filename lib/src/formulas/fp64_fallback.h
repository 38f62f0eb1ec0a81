/* When mixed precision hands over to double: the one rule of the CPU and the GPU.
 *
 * A center is handed over if it is too close, too steep or too crowded. If many are, so is the
 * whole call, and the calls that follow. NaN, which is also what an overflow of FP16 leaves, is
 * over every limit. */
#ifndef DPF_FORMULAS_FP64_FALLBACK_H
#define DPF_FORMULAS_FP64_FALLBACK_H

#include <stdbool.h>

#include "base/portable.h"

/* ---- Centers ---- */

/* A. With a closer neighbor, float32 misses its tolerances whatever a table holds, so the tables of
 * mixed precision end here. */
#define DPF_MIXED_MIN_DISTANCE 0.65

/* What a center's pass through the fitting net tells of float32's errors. */
typedef struct {
  float mean_sum2; /* the mean of the first layer's sums squared, before the activation */
  float response2; /* eV^2: over the parts, the number of neighbors times the sum of (T dE/dT)^2 */
} dpf_crowding;

/* eV. Float32 places a neighbor to a few parts in 1e7, and the energy is off by that times the
 * steepness. The first limit keeps an atom's energy within its tolerance. The second, times the
 * root of the number of centers, does so for the mean of a few. */
#define DPF_MIXED_MAX_STEEPNESS 100.0F
#define DPF_MIXED_MAX_MEAN_STEEPNESS 7.0F

/* eV. Under compression T grows, and the first fitting layer's sums grow as its square. The neurons
 * that still respond are then small differences of large terms. Their slopes, and so the forces,
 * take on the rounding of those terms. So this limits the size of the sums, times how much the
 * energy responds to T and to distances. Trained models stay under 140 in their own liquids and hot
 * crystals; the first of them reach half a tolerance at about 350. */
#define DPF_MIXED_MAX_CROWDING 200.0F

/* The RMS of those sums, however little the energy responds. A neuron that is nearly saturated has
 * a slope that is all rounding, and the sum's own large slope multiplies it. Trained models stay
 * under 10. */
#define DPF_MIXED_MAX_FIRST_SUM 50.0F

/* `steepness2`, in eV^2, is the sum of (dE / d ln r)^2 over the center's neighbors or, where
 * several warps share them, over one warp's. */
DPF_INLINE bool dpf_needs_double(float steepness2, dpf_crowding crowding, int center_count) {
  const float crowding2 = crowding.mean_sum2 * (crowding.response2 + steepness2);
  return !(steepness2 <= DPF_MIXED_MAX_STEEPNESS * DPF_MIXED_MAX_STEEPNESS &&
           steepness2 <=
               DPF_MIXED_MAX_MEAN_STEEPNESS * DPF_MIXED_MAX_MEAN_STEEPNESS * (float)center_count &&
           crowding2 <= DPF_MIXED_MAX_CROWDING * DPF_MIXED_MAX_CROWDING &&
           crowding.mean_sum2 <= DPF_MIXED_MAX_FIRST_SUM * DPF_MIXED_MAX_FIRST_SUM);
}

/* ---- Calls ---- */

enum {
  /* A mixed pass takes up to two thirds of the time of one in double. It still pays if one center
   * in this many is done twice. */
  DPF_CENTERS_PER_FALLBACK = 8,
  /* After a call that needed double throughout, this many skip the mixed pass. The number doubles
   * each time that the next one fails too, so that failed passes soon cost next to nothing. */
  DPF_FIRST_FP64_CALLS = 50,
  DPF_MOST_FP64_CALLS = 3200
};

DPF_INLINE bool dpf_too_many_fallbacks(int fallback_count, int center_count) {
  return fallback_count > center_count / DPF_CENTERS_PER_FALLBACK;
}

/* Of one model. It starts as zeros. */
typedef struct {
  int length, calls_left;
} dpf_fp64_streak;

/* Asked once for each call. */
DPF_INLINE bool dpf_skips_mixed_pass(dpf_fp64_streak *streak) {
  if (streak->calls_left == 0) return false;
  streak->calls_left--;
  return true;
}

DPF_INLINE void dpf_note_mixed_pass(dpf_fp64_streak *streak, bool all_fell_back) {
  if (!all_fell_back) streak->length = 0;
  else if (streak->length == 0) streak->length = DPF_FIRST_FP64_CALLS;
  else if (streak->length < DPF_MOST_FP64_CALLS) streak->length *= 2;
  streak->calls_left = streak->length;
}

#endif
