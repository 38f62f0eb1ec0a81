/* Fits a B-spline to a vector function of s, choosing the knots from the measured error. */
#ifndef DPF_SPLINE_FIT_H
#define DPF_SPLINE_FIT_H

#include "error.h"

typedef struct {
  int interval_count;
  double *knots;        /* [interval_count + 15], as in spline.h; exact in float32 */
  double *coefficients; /* [interval_count + 7][width] */
} dpf_spline;

typedef struct {
  int width;
  double end;   /* the spline covers s from 0 to here */
  double scale; /* the first knots are spaced evenly in log(s + scale) */
  void *context;
  const double *(*value)(void *context, double s); /* [width], valid until the next call */
  /* The error (2-norm) allowed at s, where knots are `spacing` apart and the value's norm is
   * `size`. */
  double (*tolerance)(void *context, double s, double spacing, double size);
} dpf_spline_target;

/* DPF_ERROR_UNSUPPORTED, with no message, if no spline of a workable size is within tolerance.
 * Free the spline whatever the status. */
dpf_status dpf_spline_fit(const dpf_spline_target *target, dpf_spline *spline, dpf_error *error);
void dpf_spline_free(dpf_spline *spline);

#endif
