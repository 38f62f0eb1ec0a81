/* Fits a B-spline to a vector function of s, choosing the knots from the measured error. */
#ifndef DPF_TABLES_SPLINE_FIT_H
#define DPF_TABLES_SPLINE_FIT_H

#include "base/error.h"

typedef struct {
  int interval_count;
  double *knots; /* [interval_count + 15], as in spline.h; exact in float32. Repeated knots bound
                    empty intervals. */
  double *coefficients; /* [interval_count + 7][width] */
} dpf_spline;

/* A place where the function is less smooth than the spline. It gets a repeated knot. */
typedef struct {
  double s;       /* exact in float32 */
  int smoothness; /* how many derivatives the spline keeps continuous there; at most 5 */
} dpf_kink;

typedef struct {
  int width;
  double end;   /* the spline covers s from 0 to here */
  double scale; /* the first knots are spaced evenly in log(s + scale) */
  int kink_count;
  const dpf_kink *kinks; /* in rising order, between 0 and `end` */
  void *context;
  const double *(*value)(void *context, double s); /* [width], valid until the next call */
  /* The error (2-norm) allowed at s, where knots are `spacing` apart and the value's norm is
   * `size`. */
  double (*tolerance)(void *context, double s, double spacing, double size);
} dpf_spline_target;

/* DPF_ERROR_UNSUPPORTED, with no message, if no spline of a workable size is within tolerance.
 * Free the spline whatever the status. */
dpf_status dpf_spline_fit(const dpf_spline_target *target, dpf_spline *spline, dpf_error *error);
/* A spline that is `value`, which is [width], from 0 to `end`. */
dpf_status dpf_spline_constant(const double *value, int width, double end, dpf_spline *spline,
                               dpf_error *error);
/* Fills `miss` with `exact` less the spline at s. Both are [width]. */
void dpf_spline_miss(const dpf_spline *spline, double s, const double *exact, int width,
                     double *miss);
void dpf_spline_free(dpf_spline *spline);

#endif
