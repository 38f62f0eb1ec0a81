/* The spline and slope correction of one pair of active types: the error that they may have, and
 * where knots go. */
#include <stdlib.h>
#include <string.h>

#include "formulas/spline.h"
#include "model/stored_table.h"
#include "tables/tabulation.h"

typedef struct {
  const dpf_tabulation *tabulation;
  const dpf_descriptor *part;
  const dpf_pair_table *pair;
  dpf_sensitivity sensitivity;
  double shift; /* as in dpf_spline_argument */
  const dpf_stored_table *table;
  double *bulges; /* by seam of a stored table: the height that the spline may miss, or 0 */
} pair_fit;

/* A stored table's bulge peaks at a few distances, and not at all of them as a fit's error does.
 * So it may cost this many times the budget. Following it takes several knots for each row. */
static const double bulge_allowance = 2;
/* A table in float32 seems to bulge by a fifth of its rounding, and a spline through it misses by
 * three times the rounding. */
static const double rounding_per_bulge = 16;

/* A neighbor at some distance, with the spline's argument there. */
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

/* Per unit of error in G. */
static double energy_error(const pair_fit *fit, place at) {
  const double *row = at.slot.normalised;
  return hypot(fit->sensitivity.radial * row[0], fit->sensitivity.angular * row[1]);
}

static double allowed_force_error(const pair_fit *fit, place at) {
  return fit->tabulation->budget->force * fmin(at.slot.inverse_r, 1);
}

static double budgeted_error(const pair_fit *fit, place at, double spacing, double size) {
  const dpf_error_budget *budget = fit->tabulation->budget;
  const double *scale = fit->pair->normaliser.scale, energy = energy_error(fit, at);
  const double radial = fit->sensitivity.radial, angular = fit->sensitivity.angular;
  /* The error changes sign at each knot, hence its slope. */
  const double force = energy * M_PI / spacing * fabs(at.argument_slope) +
                       hypot(radial * scale[0], angular * scale[1]) * fabs(at.slot.s_slope);
  const double allowed = fmin(allowed_force_error(fit, at) / force, budget->energy / energy);
  return fmax(allowed * fit->tabulation->factor, budget->relative * size);
}

static double allowed_rounding(const pair_fit *fit, double size) {
  return fit->table->float32 ? fit->tabulation->budget->rounding * size : 0;
}

static double tolerance(void *context, double argument, double spacing, double size) {
  const pair_fit *fit = context;
  const place at = place_of_argument(fit, argument);
  const double budgeted = budgeted_error(fit, at, spacing, size);
  if (!fit->table->coefficients) return budgeted;
  const double input = (at.slot.s - fit->tabulation->avg) / fit->tabulation->std;
  const int row = dpf_stored_table_row(fit->table, input);
  double bulge = 0;
  const int reach = fit->table->float32 ? 6 : 1; /* rounding may spare a few seams by chance */
  for (int seam = row - reach; seam <= row + 1 + reach; seam++)
    if (seam > 0 && seam < fit->table->row_count) bulge = fmax(bulge, fit->bulges[seam]);
  return budgeted + fmax(fmin(bulge, 2 * bulge_allowance * budgeted),
                         fmin(rounding_per_bulge * bulge, allowed_rounding(fit, size)));
}

/* Also notes the bulge, unless knots will follow all of it. */
static bool needs_knots(pair_fit *fit, double argument, int row, const dpf_seam *seam) {
  const dpf_tabulation *tabulation = fit->tabulation;
  const place at = place_of_argument(fit, argument);
  const double *g = embed(fit, argument), *gate = tabulation->embedder.gate;
  double size2 = 0, gain = 1, mean_gain2 = gate ? 0 : 1;
  for (int m = 0; m < tabulation->tables->width; m++) size2 += g[m] * g[m];
  for (int m = 0; gate && m < fit->part->width; m++) {
    gain = fmax(gain, fabs(1 + gate[m]));
    mean_gain2 += fmax(1, pow(1 + gate[m], 2)) / fit->part->width;
  }
  const double spacing =
      seam->step * tabulation->std * (fit->shift == 0 ? 1 : at.argument_slope / at.slot.s_slope);
  const double height = seam->bulge * gain * tabulation->factor;
  /* A bulge has one sign, so it swings by half its height. */
  const bool needed =
      height / 2 > bulge_allowance * budgeted_error(fit, at, spacing, sqrt(size2)) &&
      height > allowed_rounding(fit, sqrt(size2));
  if (fit->table->float32) fit->bulges[row] = height * sqrt(mean_gain2) / gain;
  else if (!needed) fit->bulges[row] = height;
  return needed;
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

static void spline_miss(void *context, double s, double *miss) {
  const pair_fit *fit = context;
  const double argument = fit->shift == 0 ? s : place_of_s(fit, s, 1e-9).argument;
  dpf_spline_miss(&fit->pair->spline, argument, embed(context, argument),
                  fit->tabulation->tables->width, miss);
}

/* Halved, since it bounds the RMS over a row. */
static double slope_tolerance(void *context, double s) {
  const pair_fit *fit = context;
  const place at = place_of_s(fit, s, 1e-4);
  return allowed_force_error(fit, at) / 2 * fit->tabulation->factor /
         (energy_error(fit, at) * fabs(at.slot.s_slope));
}

static dpf_status fit_slope_correction(pair_fit *fit, dpf_slope_correction *correction,
                                       dpf_error *error) {
  const dpf_stored_table *table = fit->table;
  const double avg = fit->tabulation->avg, std = fit->tabulation->std;
  const dpf_correction_target target = {
      .width = fit->tabulation->tables->width,
      .table_rows = table->row_count,
      .lower = avg + table->lower * std,
      .upper = avg + table->upper * std,
      .limit = avg + table->limit * std,
      .fine_step = table->fine_step * std,
      .coarse_step = table->coarse_step * std,
      .end = place_at(fit, 1 / fit->tabulation->budget->largest_inverse_r).slot.s,
      .context = fit,
      .miss = spline_miss,
      .tolerance = slope_tolerance};
  return dpf_slope_correction_fit(&target, correction, error);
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
  if (kinks) fit.bulges = dpf_pool_take(&scratch, table->row_count, sizeof *fit.bulges);
  if (!fit.bulges) {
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
  DPF_TRY(status);
  find_pivot(&fit, &pair->spline, pair->pivot);
  return table->float32 ? fit_slope_correction(&fit, &pair->correction, error) : DPF_OK;
}
