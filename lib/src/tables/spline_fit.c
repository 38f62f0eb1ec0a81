#include "tables/spline_fit.h"

#include <stdlib.h>
#include <string.h>

#include "formulas/spline.h"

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

/* The distinct knots. */
typedef struct {
  int count; /* of intervals */
  double edges[MAX_INTERVALS + 1];
  int repeats[MAX_INTERVALS + 1]; /* over 1 at kinks and at the two ends, which never move */
  double shares[MAX_INTERVALS];   /* each interval's miss, and then how many are to replace it */
} mesh;

/* With the empty ones between repeated knots. */
static int spline_interval_count(const mesh *grid) {
  int count = 1;
  for (int i = 1; i < grid->count; i++) count += grid->repeats[i];
  return count;
}

static bool allocate(dpf_spline *spline, const mesh *grid, int width) {
  dpf_spline_free(spline);
  spline->interval_count = spline_interval_count(grid);
  spline->knots = calloc(spline->interval_count + BAND, sizeof(double));
  spline->coefficients = malloc((size_t)(spline->interval_count + DEGREE) * width * sizeof(double));
  if (!spline->knots || !spline->coefficients) return false;
  for (int i = 0, k = 0; i <= grid->count; i++)
    for (int copy = 0; copy < grid->repeats[i]; copy++) spline->knots[k++] = grid->edges[i];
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

void dpf_spline_miss(const dpf_spline *spline, double s, const double *exact, int width,
                     double *miss) {
  double basis[ORDER];
  const size_t first = basis_at(spline, s, basis);
  memcpy(miss, exact, width * sizeof *miss);
  for (int i = 0; i < ORDER; i++)
    subtract_scaled(miss, basis[i], spline->coefficients + (first + i) * width, width);
}

/* The error peaks halfway between matched points. Fills each interval's miss; returns the worst. */
static double measure(const dpf_spline_target *target, const dpf_spline *spline, mesh *grid) {
  const int intervals = spline->interval_count, width = target->width;
  double worst = 0, *misses = grid->shares;
  for (int i = 0; i < grid->count; i++) misses[i] = 0;
  for (int k = 0, passed = 0; k + 1 < intervals + DEGREE; k++) {
    const double left = greville_point(spline, k), right = greville_point(spline, k + 1);
    const double s = (left + right) / 2, *exact = target->value(target->context, s);
    double errors[width], error2 = 0, size2 = 0;
    dpf_spline_miss(spline, s, exact, width, errors);
    for (int m = 0; m < width; m++) {
      error2 += errors[m] * errors[m];
      size2 += exact[m] * exact[m];
    }
    const double allowed = target->tolerance(target->context, s, right - left, sqrt(size2));
    const double miss = error2 == 0 ? 0 : sqrt(error2) / allowed;
    if (!isfinite(miss)) return INFINITY;
    worst = fmax(worst, miss);
    while (passed + 1 < grid->count && grid->edges[passed + 1] <= left) passed++;
    for (int i = passed; i < grid->count && grid->edges[i] < right; i++)
      misses[i] = fmax(misses[i], miss);
  }
  return worst;
}

static double log_width(const dpf_spline_target *target, const double *edges, int interval) {
  return log((edges[interval + 1] + target->scale) / (edges[interval] + target->scale));
}

/* Turns each interval's miss into the number of new intervals that it needs. */
static void plan_shares(const dpf_spline_target *target, mesh *grid, bool may_coarsen) {
  const double *edges = grid->edges;
  double *shares = grid->shares;
  const int count = grid->count;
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
  for (int i = 0; i < count; i++) shares[i] = log_width(target, edges, i) / spacings[i];
}

/* Splits the old intervals from `first` to `last` - 1 anew, so that each gets its share. False if
 * there are too many, or if two knots fall on one float. */
static bool place_stretch(const dpf_spline_target *target, const mesh *old, int first, int last,
                          mesh *fresh) {
  const double *edges = old->edges, *shares = old->shares;
  double total = 0, passed = 0;
  for (int i = first; i < last; i++) total += shares[i];
  if (!(total > 0 && total <= MAX_INTERVALS - fresh->count)) return false;
  const int count = (int)ceil(total);
  for (int k = 1, i = first; k <= count; k++) {
    double edge = edges[last];
    if (k < count) {
      const double position = total * k / count;
      while (i + 1 < last && passed + shares[i] < position) passed += shares[i++];
      const double growth = exp(log_width(target, edges, i) * (position - passed) / shares[i]);
      edge = (edges[i] + target->scale) * growth - target->scale;
    }
    const int placed = ++fresh->count;
    fresh->edges[placed] = (float)edge;
    fresh->repeats[placed] = k < count ? 1 : old->repeats[last];
    if (!(fresh->edges[placed] > fresh->edges[placed - 1])) return false;
  }
  return true;
}

static bool place_knots(const dpf_spline_target *target, const mesh *old, mesh *fresh) {
  fresh->count = 0;
  fresh->edges[0] = 0;
  fresh->repeats[0] = ORDER;
  for (int first = 0, last = 1; last <= old->count; last++) {
    if (old->repeats[last] == 1) continue;
    if (!place_stretch(target, old, first, last, fresh)) return false;
    first = last;
  }
  return spline_interval_count(fresh) <= MAX_INTERVALS;
}

/* A zeroed mesh becomes one interval between each two kinks. */
static void begin_mesh(const dpf_spline_target *target, mesh *grid) {
  const double whole_width = log_width(target, (const double[2]){0, target->end}, 0);
  grid->count = target->kink_count + 1;
  for (int i = 0; i < grid->count; i++) {
    const bool is_kink = i < target->kink_count;
    grid->edges[i + 1] = is_kink ? target->kinks[i].s : target->end;
    grid->repeats[i + 1] = is_kink ? DEGREE - target->kinks[i].smoothness : ORDER;
    grid->shares[i] = FIRST_INTERVALS * (log_width(target, grid->edges, i) / whole_width);
  }
}

typedef struct {
  mesh meshes[2]; /* one round's and the next's */
  double band[MAX_INTERVALS + DEGREE][BAND];
} workspace;

static dpf_status search(const dpf_spline_target *target, dpf_spline *spline, workspace *work,
                         dpf_error *error) {
  if (target->kink_count >= MAX_INTERVALS) return DPF_ERROR_UNSUPPORTED;
  begin_mesh(target, &work->meshes[1]);
  bool placed = place_knots(target, &work->meshes[1], &work->meshes[0]);
  for (int round = 0; placed && round < MAX_ROUNDS; round++) {
    mesh *grid = &work->meshes[round % 2], *next = &work->meshes[1 - round % 2];
    if (!allocate(spline, grid, target->width)) return DPF_OUT_OF_MEMORY(error);
    interpolate(target, spline, work->band);
    const double worst = measure(target, spline, grid);
    if (!isfinite(worst)) break;
    plan_shares(target, grid, round < FREE_ROUNDS);
    placed = place_knots(target, grid, next);
    if (worst <= 1 && (!placed || next->count > 0.9 * grid->count)) return DPF_OK;
  }
  return DPF_ERROR_UNSUPPORTED;
}

dpf_status dpf_spline_fit(const dpf_spline_target *target, dpf_spline *spline, dpf_error *error) {
  *spline = (dpf_spline){0};
  workspace *work = calloc(1, sizeof *work);
  const dpf_status status = work ? search(target, spline, work, error) : DPF_OUT_OF_MEMORY(error);
  free(work);
  return status;
}

dpf_status dpf_spline_constant(const double *value, int width, double end, dpf_spline *spline,
                               dpf_error *error) {
  *spline = (dpf_spline){1, calloc(1 + BAND, sizeof(double)),
                         malloc((size_t)ORDER * width * sizeof(double))};
  if (!spline->knots || !spline->coefficients) return DPF_OUT_OF_MEMORY(error);
  for (int k = 0; k < ORDER; k++) {
    spline->knots[ORDER + k] = (float)end;
    memcpy(spline->coefficients + (size_t)k * width, value, width * sizeof *value);
  }
  return DPF_OK;
}
