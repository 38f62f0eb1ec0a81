#include "spline_fit.h"

#include <stdlib.h>
#include <string.h>

#include "spline.h"

enum {
  DEGREE = DPF_SPLINE_DEGREE,
  ORDER = DPF_SPLINE_ORDER,
  BAND = 2 * DEGREE + 1,
  FIRST_INTERVALS = 48,
  MAX_INTERVALS = 8000,
  FREE_ROUNDS = 6, /* later rounds only add knots, so that the search ends */
  MAX_ROUNDS = 40
};

/* A miss is an error over its tolerance. Knots are placed to make every miss this. */
static const double aimed_miss = 0.6;

void dpf_spline_free(dpf_spline *spline) {
  free(spline->knots);
  free(spline->coefficients);
  *spline = (dpf_spline){0};
}

static bool allocate(dpf_spline *spline, int interval_count, const dpf_spline_target *target) {
  spline->interval_count = interval_count;
  spline->knots = calloc(interval_count + BAND, sizeof(double));
  spline->coefficients = malloc((size_t)(interval_count + DEGREE) * target->width * sizeof(double));
  if (!spline->knots || !spline->coefficients) return false;
  for (int i = 0; i < ORDER; i++) spline->knots[interval_count + DEGREE + i] = (float)target->end;
  return true;
}

/* Where coefficient k is matched to the target: the mean of its inner knots. */
static double greville_point(const dpf_spline *spline, int k) {
  double sum = 0;
  for (int i = 1; i <= DEGREE; i++) sum += spline->knots[k + i];
  return sum / DEGREE;
}

static int basis_at(const dpf_spline *spline, double s, double basis[ORDER]) {
  double steps[DEGREE];
  const int interval = dpf_spline_interval(spline->knots, spline->interval_count, s);
  dpf_spline_basis(spline->knots + interval + 1, s, basis, steps);
  return interval;
}

static void subtract_scaled(double *restrict from, double factor, const double *restrict row,
                            int count) {
  for (int i = 0; i < count; i++) from[i] -= factor * row[i];
}

/* The collocation matrix is banded and totally positive, so elimination needs no pivoting.
 * band[k][DEGREE] is the diagonal. */
static void interpolate(const dpf_spline_target *target, dpf_spline *spline, double (*band)[BAND]) {
  const int count = spline->interval_count + DEGREE, width = target->width;
  double(*rows)[width] = (double(*)[width])spline->coefficients;
  for (int k = 0; k < count; k++) {
    const double s = greville_point(spline, k);
    double basis[ORDER];
    const int first = basis_at(spline, s, basis);
    memset(band[k], 0, sizeof band[k]);
    memcpy(&band[k][DEGREE + first - k], basis, sizeof basis);
    memcpy(rows[k], target->value(target->context, s), sizeof rows[k]);
    for (int pivot = first; pivot < k; pivot++) {
      double *entry = &band[k][DEGREE + pivot - k];
      const double factor = *entry / band[pivot][DEGREE];
      subtract_scaled(entry, factor, &band[pivot][DEGREE], ORDER);
      subtract_scaled(rows[k], factor, rows[pivot], width);
    }
  }
  for (int k = count - 1; k >= 0; k--) {
    for (int i = 1; i <= DEGREE && k + i < count; i++)
      subtract_scaled(rows[k], band[k][DEGREE + i], rows[k + i], width);
    for (int m = 0; m < width; m++) rows[k][m] /= band[k][DEGREE];
  }
}

/* The error peaks halfway between matched points. Fills each interval's miss; returns the worst. */
static double measure(const dpf_spline_target *target, const dpf_spline *spline, double *misses) {
  const int intervals = spline->interval_count, width = target->width;
  const double *edges = spline->knots + DEGREE;
  double worst = 0;
  memset(misses, 0, intervals * sizeof *misses);
  for (int k = 0; k + 1 < intervals + DEGREE; k++) {
    const double left = greville_point(spline, k), right = greville_point(spline, k + 1);
    const double s = (left + right) / 2, *exact = target->value(target->context, s);
    double basis[ORDER], error2 = 0, size2 = 0;
    const int first = basis_at(spline, s, basis);
    for (int m = 0; m < width; m++) {
      double error = exact[m];
      for (int i = 0; i < ORDER; i++)
        error -= basis[i] * spline->coefficients[(size_t)(first + i) * width + m];
      error2 += error * error;
      size2 += exact[m] * exact[m];
    }
    const double allowed = target->tolerance(target->context, s, right - left, sqrt(size2));
    const double miss = error2 == 0 ? 0 : sqrt(error2) / allowed;
    if (!isfinite(miss)) return INFINITY;
    worst = fmax(worst, miss);
    for (int i = dpf_spline_interval(spline->knots, intervals, left);
         i < intervals && edges[i] < right; i++)
      misses[i] = fmax(misses[i], miss);
  }
  return worst;
}

static double log_width(const dpf_spline_target *target, const double *edges, int interval) {
  return log((edges[interval + 1] + target->scale) / (edges[interval] + target->scale));
}

/* Turns each interval's miss into the number of new intervals that it needs; returns their sum. */
static double plan_shares(const dpf_spline_target *target, const dpf_spline *spline,
                          bool may_coarsen, double *shares) {
  const double *edges = spline->knots + DEGREE;
  const int count = spline->interval_count;
  /* Interpolation is ill-conditioned where the spacing changes faster than this per interval. */
  const double grading = 0.2, widest = 0.5;
  double *spacings = shares; /* wanted, in log(s + scale) */
  for (int i = 0; i < count; i++) {
    const double refinement = pow(shares[i] / aimed_miss, 1.0 / ORDER);
    const double held = fmin(fmax(refinement, may_coarsen ? 0.7 : 1), 2.5);
    spacings[i] = fmin(log_width(target, edges, i) / held, widest);
  }
  for (int i = 1; i < count; i++)
    spacings[i] = fmin(spacings[i], spacings[i - 1] + grading * log_width(target, edges, i - 1));
  for (int i = count - 2; i >= 0; i--)
    spacings[i] = fmin(spacings[i], spacings[i + 1] + grading * log_width(target, edges, i + 1));
  double total = 0;
  for (int i = 0; i < count; i++) {
    shares[i] = log_width(target, edges, i) / spacings[i];
    total += shares[i];
  }
  return total;
}

/* Spreads the new knots so that old interval i gets its share. False if two fall on one float. */
static bool place_knots(const dpf_spline_target *target, const double *edges, const double *shares,
                        int old_count, double total, dpf_spline *spline) {
  double *placed = spline->knots + DEGREE, passed = 0;
  for (int k = 1, i = 0; k < spline->interval_count; k++) {
    const double position = total * k / spline->interval_count;
    while (i + 1 < old_count && passed + shares[i] < position) passed += shares[i++];
    const double growth = exp(log_width(target, edges, i) * (position - passed) / shares[i]);
    placed[k] = (float)((edges[i] + target->scale) * growth - target->scale);
    if (!(placed[k] > placed[k - 1])) return false;
  }
  return true;
}

static dpf_status search(const dpf_spline_target *target, dpf_spline *spline, double (*band)[BAND],
                         double *shares, dpf_error *error) {
  const double whole_range[2] = {0, target->end};
  const double *edges = whole_range;
  double total = shares[0] = FIRST_INTERVALS;
  for (int round = 0; round < MAX_ROUNDS && total <= MAX_INTERVALS; round++) {
    dpf_spline previous = *spline;
    const bool allocated = allocate(spline, (int)ceil(total), target);
    const bool placed =
        allocated &&
        place_knots(target, edges, shares, round ? previous.interval_count : 1, total, spline);
    dpf_spline_free(&previous);
    if (!allocated) return DPF_OUT_OF_MEMORY(error);
    if (!placed) break;
    interpolate(target, spline, band);
    const double worst = measure(target, spline, shares);
    if (!isfinite(worst)) break;
    total = plan_shares(target, spline, round < FREE_ROUNDS, shares);
    if (worst <= 1 && total > 0.9 * spline->interval_count) return DPF_OK;
    edges = spline->knots + DEGREE;
  }
  return DPF_ERROR_UNSUPPORTED;
}

dpf_status dpf_spline_fit(const dpf_spline_target *target, dpf_spline *spline, dpf_error *error) {
  *spline = (dpf_spline){0};
  double(*band)[BAND] = malloc((MAX_INTERVALS + DEGREE) * sizeof *band);
  double *shares = calloc(MAX_INTERVALS, sizeof *shares);
  const dpf_status status =
      band && shares ? search(target, spline, band, shares, error) : DPF_OUT_OF_MEMORY(error);
  free(band);
  free(shares);
  return status;
}
