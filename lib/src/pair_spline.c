/* The spline of one pair of kinds: the error that it may have, and where it needs knots. */
#include <stdlib.h>
#include <string.h>

#include "spline.h"
#include "stored_table.h"
#include "tabulation.h"

typedef struct {
  const dpf_tabulation *tabulation;
  const dpf_descriptor *part;
  const dpf_pair_table *pair;
  dpf_sensitivity sensitivity;
  double shift; /* as in dpf_spline_argument */
  const dpf_stored_table *table;
  double *ripples; /* by seam of a stored table: the height of one that is left unfitted, or 0 */
} pair_fit;

/* A stored table's ripple peaks at a few distances, and not at all of them as a fit's error does.
 * So it may cost this many times the budget. Following it takes several knots for each row. */
static const double ripple_allowance = 2;

/* A neighbour at some distance, with the spline's argument there. */
typedef struct {
  dpf_slot_geometry slot;
  double argument, argument_slope;
} place;

static place place_at(const pair_fit *fit, double r) {
  place at = {.slot = dpf_place_slot(&fit->part->cutoff, &fit->part->smoothing,
                                     &fit->pair->normaliser, (const double[3]){r, 0, 0})};
  at.argument = dpf_spline_argument(fit->shift, at.slot.s, at.slot.inverse_r, at.slot.s_slope,
                                    &at.argument_slope);
  return at;
}

static place place_of_s(const pair_fit *fit, double s, double precision) {
  const double end = fit->part->cutoff.start + fit->part->cutoff.width;
  double near = 0, far = end;
  place at;
  do {
    const double r = (near + far) / 2;
    at = place_at(fit, r);
    *(at.slot.s > s ? &near : &far) = r;
  } while (far - near > precision * fmin(far, end - near) + 1e-12);
  return at;
}

static place place_of_argument(const pair_fit *fit, double argument) {
  if (fit->shift == 0) return place_of_s(fit, argument, 1e-4);
  return place_at(fit, 1 / (argument + fit->shift));
}

static const double *embed(void *context, double argument) {
  const pair_fit *fit = context;
  if (!fit->pair->seen) return fit->pair->masked_g;
  if (fit->shift != 0) {
    const dpf_slot_geometry slot = place_of_argument(fit, argument).slot;
    return dpf_tabulated(fit->tabulation, slot.s, slot.weight);
  }
  /* Here w either is not used, or depends on s alone. */
  double slope;
  return dpf_tabulated(
      fit->tabulation, argument,
      dpf_smoothing_weight(&fit->part->smoothing, &fit->part->cutoff, argument, 1, 0, &slope));
}

static double budgeted_error(const pair_fit *fit, place at, double spacing, double size) {
  const dpf_error_budget *budget = fit->tabulation->budget;
  const double *scale = fit->pair->normaliser.scale, *row = at.slot.normalised;
  const double radial = fit->sensitivity.radial, angular = fit->sensitivity.angular;
  /* Per unit of error in G. The error changes sign at each knot, hence its slope. */
  const double energy = hypot(radial * row[0], angular * row[1]);
  const double force = energy * M_PI / spacing * fabs(at.argument_slope) +
                       hypot(radial * scale[0], angular * scale[1]) * fabs(at.slot.s_slope);
  const double allowed =
      fmin(budget->force * fmin(at.slot.inverse_r, 1) / force, budget->energy / energy);
  return fmax(allowed * fit->tabulation->factor, budget->relative * size);
}

static double tolerance(void *context, double argument, double spacing, double size) {
  const pair_fit *fit = context;
  const place at = place_of_argument(fit, argument);
  const double budgeted = budgeted_error(fit, at, spacing, size);
  if (!fit->table->coefficients) return budgeted;
  const double input = (at.slot.s - fit->tabulation->avg) / fit->tabulation->std;
  const int row = dpf_stored_table_row(fit->table, input);
  double ripple = 0;
  for (int seam = row - 1; seam <= row + 2; seam++)
    if (seam > 0 && seam < fit->table->row_count) ripple = fmax(ripple, fit->ripples[seam]);
  return budgeted + fmin(ripple, 2 * ripple_allowance * budgeted);
}

/* Otherwise notes the seam's ripple. */
static bool needs_knots(pair_fit *fit, double argument, int row, const dpf_seam *seam) {
  const dpf_tabulation *tabulation = fit->tabulation;
  const place at = place_of_argument(fit, argument);
  const double *g = embed(fit, argument), *gate = tabulation->embedder.gate;
  double size2 = 0, gain = 1;
  for (int m = 0; m < tabulation->tables->width; m++) size2 += g[m] * g[m];
  for (int m = 0; gate && m < fit->part->width; m++) gain = fmax(gain, fabs(1 + gate[m]));
  const double spacing =
      seam->step * tabulation->std * (fit->shift == 0 ? 1 : at.argument_slope / at.slot.s_slope);
  const double height = seam->ripple * gain * tabulation->factor;
  /* A ripple has one sign, so it swings by half its height. */
  if (height / 2 > ripple_allowance * budgeted_error(fit, at, spacing, sqrt(size2))) return true;
  fit->ripples[row] = height;
  return false;
}

/* Lists a stored table's two ends, and the seams that a smooth spline would miss by too much. */
static int find_seams(pair_fit *fit, const dpf_stored_table *table, dpf_kink *kinks) {
  int count = 0;
  for (int row = 0; row <= table->row_count; row++) {
    const bool is_end = row == 0 || row == table->row_count;
    const dpf_seam seam = is_end ? (dpf_seam){.input = row == 0 ? table->floor : table->limit}
                                 : dpf_stored_table_seam(table, row);
    const double s = seam.input * fit->tabulation->std + fit->tabulation->avg;
    if (s <= 0) continue;
    const double argument = (float)(fit->shift == 0 ? s : place_of_s(fit, s, 0).argument);
    /* An end has a smooth slope, but not about the float32 that stands for it. */
    if (is_end || needs_knots(fit, argument, row, &seam))
      kinks[count++] = (dpf_kink){argument, is_end ? 0 : 2};
  }
  return count;
}

static int compare_kinks(const void *a, const void *b) {
  const dpf_kink *left = a, *right = b;
  return left->s != right->s ? (left->s < right->s ? -1 : 1) : left->smoothness - right->smoothness;
}

static int find_kinks(pair_fit *fit, const dpf_stored_table *table, double end, dpf_kink *kinks) {
  int count = table->coefficients ? find_seams(fit, table, kinks) : 0, kept = 0;
  const dpf_smoothing *smoothing = &fit->part->smoothing;
  /* Where w reaches 1. */
  if (fit->shift != 0)
    kinks[count++] = (dpf_kink){(float)(1 / fit->part->cutoff.start - fit->shift), 2};
  else if (fit->part->gates && smoothing->kind == DPF_RECOVERED_W)
    kinks[count++] = (dpf_kink){(float)(1 / smoothing->start), 2};
  qsort(kinks, count, sizeof *kinks, compare_kinks);
  for (int k = 0; k < count; k++)
    if (kinks[k].s > (kept > 0 ? kinks[kept - 1].s : 0) && kinks[k].s < (float)end)
      kinks[kept++] = kinks[k];
  return kept;
}

/* A mean of the coefficients that leans to where rounding costs the most force: close knots, a
 * large R and a steep argument. Pairs under 0.8 A are left out, since their forces are large
 * anyway.
 */
static void find_pivot(const pair_fit *fit, const dpf_spline *spline, double *pivot) {
  const int width = fit->tabulation->tables->width;
  double total = 0;
  for (int k = 1; k < spline->interval_count + DPF_SPLINE_DEGREE; k++) {
    const double *knots = spline->knots + k;
    const place at = place_of_argument(fit, (knots[0] + knots[DPF_SPLINE_DEGREE]) / 2);
    if (at.slot.inverse_r > 1 / 0.8) break;
    const double weight = pow(hypot(at.slot.normalised[0], at.slot.normalised[1]) *
                                  at.argument_slope / (knots[DPF_SPLINE_DEGREE] - knots[0]),
                              4);
    for (int m = 0; m < width; m++) pivot[m] += weight * spline->coefficients[k * width + m];
    total += weight;
  }
  for (int m = 0; total > 0 && m < width; m++) pivot[m] /= total;
}

dpf_status dpf_fit_pair_spline(const dpf_tabulation *tabulation, dpf_sensitivity sensitivity,
                               dpf_pair_table *pair, dpf_error *error) {
  const dpf_part_tables *tables = tabulation->tables;
  const double end = tabulation->budget->largest_inverse_r;
  pair_fit fit = {tabulation, tables->part, pair, sensitivity, .shift = tables->argument_shift};
  if (!pair->seen || !tabulation->embedder.embedding)
    return dpf_spline_constant(embed(&fit, 0), tables->width, end, &pair->spline, error);

  const dpf_stored_table *table = fit.table = &tabulation->embedder.embedding->table;
  dpf_pool scratch = {0};
  dpf_kink *kinks = dpf_pool_take(&scratch, (size_t)table->row_count + 2, sizeof *kinks);
  if (kinks) fit.ripples = dpf_pool_take(&scratch, table->row_count, sizeof *fit.ripples);
  if (!fit.ripples) {
    dpf_pool_free(&scratch);
    return DPF_OUT_OF_MEMORY(error);
  }
  const dpf_spline_target target = {.width = tables->width,
                                    .end = end,
                                    .scale = 0.05,
                                    .kink_count = find_kinks(&fit, table, end, kinks),
                                    .kinks = kinks,
                                    .context = &fit,
                                    .value = embed,
                                    .tolerance = tolerance};
  const dpf_status status = dpf_spline_fit(&target, &pair->spline, error);
  dpf_pool_free(&scratch);
  if (status == DPF_OK) find_pivot(&fit, &pair->spline, pair->pivot);
  return status;
}
