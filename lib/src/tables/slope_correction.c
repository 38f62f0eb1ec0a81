#include "tables/slope_correction.h"

#include <stdlib.h>
#include <string.h>

#include "tables/piecewise_poly.h"

enum { NODES = DPF_CURVE_TERMS, TERMS = DPF_RIPPLE_TERMS };

/* Leaving this share of a ripple costs a tenth of what float32's own rounding does. */
static const double negligible_share = 1e-3;
/* Rows that use up every term are the few on a net's sharpest features. */
static const double rough_row_allowance = 16;

void dpf_ripple_free(dpf_ripple *ripple) {
  free(ripple->rows);
  free(ripple->terms);
  *ripple = (dpf_ripple){0};
}

/* The shapes at the nodes, made orthonormal: shape[k] = sum over j <= k of parts[k][j] unit[j]. */
typedef struct {
  double units[TERMS][NODES], parts[TERMS][TERMS];
} shapes;

static shapes orthonormal_shapes(void) {
  shapes self = {0};
  for (int k = 0; k < TERMS; k++) {
    double *unit = self.units[k], *parts = self.parts[k];
    for (int n = 0; n < NODES; n++) unit[n] = dpf_ripple_shape(k, (float)dpf_curve_nodes[n]);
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
static void sample_slopes(const dpf_ripple_target *target, const dpf_ripple_row *row,
                          double *scratch, double *slopes) {
  const size_t width = target->width;
  for (int n = 0; n < NODES; n++)
    target->miss(target->context, row->middle + dpf_curve_nodes[n] / row->per_half_width,
                 scratch + n * width);
  dpf_interpolate(dpf_curve_nodes, scratch, target->width);
  memset(slopes, 0, NODES * width * sizeof *slopes);
  for (int n = 0; n < NODES; n++) {
    double factor = row->per_half_width;
    for (int power = 1; power < NODES; power++, factor *= dpf_curve_nodes[n])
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
static bool place_row(const dpf_ripple_target *target, int fine_count, int index,
                      dpf_ripple_row *row) {
  const bool fine = index < fine_count;
  const double step = fine ? target->fine_step : target->coarse_step;
  const double start =
      fine ? target->lower + index * step : target->upper + (index - fine_count) * step;
  const double begin = fmax(start, 0);
  const double end = fmin(fmin(start + step, fine ? target->upper : target->limit), target->end);
  if (!(end - begin > 0.01 * step)) return false;
  *row = (dpf_ripple_row){(float)((begin + end) / 2), (float)(2 / (end - begin)), 0, 0};
  return true;
}

static dpf_status fit_rows(const dpf_ripple_target *target, double *scratch, dpf_ripple *ripple) {
  const shapes basis = orthonormal_shapes();
  const size_t width = target->width;
  double *slopes = scratch + NODES * width;
  for (int index = 0; index < ripple->grid.row_count; index++) {
    dpf_ripple_row *row = &ripple->rows[index];
    if (!place_row(target, ripple->grid.fine_count, index, row)) continue;
    sample_slopes(target, row, scratch, slopes);
    row->first_term = ripple->term_count;
    row->term_count =
        peel_terms(&basis, slopes, width, target->tolerance(target->context, row->middle), scratch);
    if (row->term_count < 0) return DPF_ERROR_UNSUPPORTED;
    store_terms(&basis, scratch, row->term_count, width, ripple->terms + row->first_term * width);
    ripple->term_count += row->term_count;
  }
  return DPF_OK;
}

static int steps_over(const dpf_ripple_target *target, double length, double step) {
  return (int)fmin(fmax(ceil(length / step), 0), target->table_rows);
}

dpf_status dpf_ripple_fit(const dpf_ripple_target *target, dpf_ripple *ripple, dpf_error *error) {
  const double end = fmin(target->end, target->limit);
  const int fine_count =
      steps_over(target, fmin(target->upper, end) - target->lower, target->fine_step);
  const int row_count = fine_count + steps_over(target, end - target->upper, target->coarse_step);
  const size_t width = target->width, room = (size_t)row_count + 1;
  *ripple = (dpf_ripple){
      .grid = {(float)target->lower, (float)target->upper, (float)(1 / target->fine_step),
               (float)(1 / target->coarse_step), fine_count, row_count},
      .rows = calloc(room, sizeof *ripple->rows),
      .terms = malloc(room * TERMS * width * sizeof *ripple->terms)};
  double *scratch = malloc(2 * width * sizeof(double[NODES]));
  const dpf_status status = ripple->rows && ripple->terms && scratch
                                ? fit_rows(target, scratch, ripple)
                                : DPF_OUT_OF_MEMORY(error);
  free(scratch);
  return status;
}
