#include "tables/slope_correction.h"

#include <stdlib.h>
#include <string.h>

#include "tables/piecewise_poly.h"

enum { NODES = DPF_POLY_TERMS, TERMS = DPF_CORRECTION_TERMS };

/* Leaving this share of a slope correction costs a tenth of what float32's own rounding does. */
static const double negligible_share = 1e-3;
/* Rows that use up every term are the few on a net's sharpest features. */
static const double rough_row_allowance = 16;

void dpf_slope_correction_free(dpf_slope_correction *correction) {
  free(correction->rows);
  free(correction->terms);
  *correction = (dpf_slope_correction){0};
}

/* The shapes at the nodes, made orthonormal: shape[k] = sum over j <= k of parts[k][j] unit[j]. */
typedef struct {
  double units[TERMS][NODES], parts[TERMS][TERMS];
} shapes;

static shapes orthonormal_shapes(void) {
  shapes self = {0};
  for (int k = 0; k < TERMS; k++) {
    double *unit = self.units[k], *parts = self.parts[k];
    for (int n = 0; n < NODES; n++) unit[n] = dpf_correction_shape(k, (float)dpf_poly_nodes[n]);
    for (int j = 0; j < k; j++) {
      for (int n = 0; n < NODES; n++) parts[j] += unit[n] * self.units[j][n];
      for (int n = 0; n < NODES; n++) unit[n] -= parts[j] * self.units[j][n];
    }
    for (int n = 0; n < NODES; n++) parts[k] = hypot(parts[k], unit[n]);
    for (int n = 0; n < NODES; n++) unit[n] /= parts[k];
  }
  return self;
}

/* Fills `slopes`, [node][width], and spoils `scratch`, which is as large. */
static void sample_slopes(const dpf_correction_target *target, const dpf_correction_row *row,
                          double *scratch, double *slopes) {
  const size_t width = target->width;
  for (int n = 0; n < NODES; n++)
    target->miss(target->context, row->middle + dpf_poly_nodes[n] / row->per_half_width,
                 scratch + n * width);
  dpf_interpolate(dpf_poly_nodes, scratch, target->width);
  memset(slopes, 0, NODES * width * sizeof *slopes);
  for (int n = 0; n < NODES; n++) {
    double factor = row->per_half_width;
    for (int power = 1; power < NODES; power++, factor *= dpf_poly_nodes[n])
      for (size_t m = 0; m < width; m++)
        slopes[n * width + m] += power * factor * scratch[power * width + m];
  }
}

/* Takes terms off `slopes` until the rest is small. Returns how many, or -1 if it never is. */
static int peel_terms(const shapes *basis, double *slopes, size_t width, double tolerance,
                      double *terms) {
  for (int count = 0;; count++) {
    double rest2 = 0;
    for (size_t v = 0; v < NODES * width; v++) rest2 += slopes[v] * slopes[v] / NODES;
    if (sqrt(rest2) <= tolerance) return count;
    if (count == TERMS) return sqrt(rest2) <= rough_row_allowance * tolerance ? count : -1;
    if (count == 0) tolerance = fmax(tolerance, negligible_share * sqrt(rest2));
    const double *unit = basis->units[count];
    double *term = memset(terms + count * width, 0, width * sizeof *terms);
    for (int n = 0; n < NODES; n++)
      for (size_t m = 0; m < width; m++) term[m] += unit[n] * slopes[n * width + m];
    for (int n = 0; n < NODES; n++)
      for (size_t m = 0; m < width; m++) slopes[n * width + m] -= unit[n] * term[m];
  }
}

/* From the terms of the units to those of the shapes. */
static void store_terms(const shapes *basis, double *terms, int count, size_t width, float *out) {
  for (int k = count - 1; k >= 0; k--)
    for (size_t m = 0; m < width; m++) {
      const double term = terms[k * width + m] / basis->parts[k][k];
      for (int j = 0; j < k; j++) terms[j * width + m] -= basis->parts[k][j] * term;
      out[k * width + m] = (float)term;
    }
}

/* Only the part of it that s can reach. False if that is a sliver or less. */
static bool place_row(const dpf_correction_target *target, int fine_count, int index,
                      dpf_correction_row *row) {
  const bool fine = index < fine_count;
  const double step = fine ? target->fine_step : target->coarse_step;
  const double start =
      fine ? target->lower + index * step : target->upper + (index - fine_count) * step;
  const double begin = fmax(start, 0);
  const double end = fmin(fmin(start + step, fine ? target->upper : target->limit), target->end);
  if (!(end - begin > 0.01 * step)) return false;
  *row = (dpf_correction_row){(float)((begin + end) / 2), (float)(2 / (end - begin)), 0, 0};
  return true;
}

static dpf_status fit_rows(const dpf_correction_target *target, double *scratch,
                           dpf_slope_correction *correction) {
  const shapes basis = orthonormal_shapes();
  const size_t width = target->width;
  double *slopes = scratch + NODES * width;
  for (int index = 0; index < correction->grid.row_count; index++) {
    dpf_correction_row *row = &correction->rows[index];
    if (!place_row(target, correction->grid.fine_count, index, row)) continue;
    sample_slopes(target, row, scratch, slopes);
    row->first_term = correction->term_count;
    row->term_count =
        peel_terms(&basis, slopes, width, target->tolerance(target->context, row->middle), scratch);
    if (row->term_count < 0) return DPF_ERROR_UNSUPPORTED;
    store_terms(&basis, scratch, row->term_count, width,
                correction->terms + row->first_term * width);
    correction->term_count += row->term_count;
  }
  return DPF_OK;
}

static int steps_over(const dpf_correction_target *target, double length, double step) {
  return (int)fmin(fmax(ceil(length / step), 0), target->table_rows);
}

dpf_status dpf_slope_correction_fit(const dpf_correction_target *target,
                                    dpf_slope_correction *correction, dpf_error *error) {
  const double end = fmin(target->end, target->limit);
  const int fine_count =
      steps_over(target, fmin(target->upper, end) - target->lower, target->fine_step);
  const int row_count = fine_count + steps_over(target, end - target->upper, target->coarse_step);
  const size_t width = target->width, capacity = (size_t)row_count + 1;
  *correction = (dpf_slope_correction){
      .grid = {(float)target->lower, (float)target->upper, (float)(1 / target->fine_step),
               (float)(1 / target->coarse_step), fine_count, row_count},
      .rows = calloc(capacity, sizeof *correction->rows),
      .terms = malloc(capacity * TERMS * width * sizeof *correction->terms)};
  double *scratch = malloc(2 * width * sizeof(double[NODES]));
  const dpf_status status = correction->rows && correction->terms && scratch
                                ? fit_rows(target, scratch, correction)
                                : DPF_OUT_OF_MEMORY(error);
  free(scratch);
  return status;
}
