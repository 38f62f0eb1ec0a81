/* The slope correction of a table stored in float32: what its slope by s has beyond its spline's.
 *
 * Rounding moves the ends of each row by a part in 1e7. That is nothing to G in mixed precision,
 * but over so short a row it tilts G's slope by a part in 1e4, which forces show. So T comes from
 * the spline alone, and the way back adds the correction. A row holds as many terms as matter
 * there: a few for close neighbors, and none for most. */
#ifndef DPF_TABLES_SLOPE_CORRECTION_H
#define DPF_TABLES_SLOPE_CORRECTION_H

#include "base/error.h"

DPF_BEGIN_C

enum { DPF_CORRECTION_TERMS = 6 };

/* In s. Rows are fine from `lower`, and coarse from `upper`. */
typedef struct {
  float lower, upper, per_fine_step, per_coarse_step;
  int fine_count, row_count;
} dpf_correction_grid;

typedef struct {
  float middle, per_half_width;
  int first_term, term_count;
} dpf_correction_row;

/* All zeros is no correction. */
typedef struct {
  dpf_correction_grid grid;
  dpf_correction_row *rows;
  int term_count;
  float *terms; /* [term][width] */
} dpf_slope_correction;

/* Outside the table, the row has no terms. */
DPF_INLINE dpf_correction_row dpf_correction_row_at(const dpf_correction_grid *grid,
                                                    const dpf_correction_row *rows, float s) {
  const dpf_correction_row none = {0, 0, 0, 0};
  const float place = s < grid->upper
                          ? (s - grid->lower) * grid->per_fine_step
                          : (s - grid->upper) * grid->per_coarse_step + (float)grid->fine_count;
  return place >= 0 && place < (float)grid->row_count ? rows[(int)place] : none;
}

/* The correction is the sum of a row's terms times these, where t runs from -1 to 1 over the row.
 * The largest come first: from the rounding of its ends, of its higher powers, and the spline's
 * own. */
DPF_INLINE float dpf_correction_shape(int term, float t) {
  const float bump = (1 - t * t) * (1 - t * t), u = (1 + t) / 2;
  if (term < 3) return term == 0 ? bump : term == 1 ? 1 : u * u * u;
  return term == 3 ? t * bump : term == 4 ? t : t * t;
}

typedef struct {
  int width, table_rows;
  double lower, upper, limit, fine_step, coarse_step; /* the table's, in s */
  double end;                                         /* s runs from 0 to here */
  void *context;
  /* Fills `miss`, [width], with G less the spline. */
  void (*miss)(void *context, double s, double *miss);
  /* The error (2-norm) allowed in the slope. */
  double (*tolerance)(void *context, double s);
} dpf_correction_target;

/* DPF_ERROR_UNSUPPORTED, with no message, if some row needs more terms than there are. Free the
 * correction whatever the status. */
dpf_status dpf_slope_correction_fit(const dpf_correction_target *target,
                                    dpf_slope_correction *correction, dpf_error *error);
void dpf_slope_correction_free(dpf_slope_correction *correction);

DPF_END_C

#endif
