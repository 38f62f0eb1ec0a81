#include "tables.h"

#include <stdlib.h>
#include <string.h>

#include "descriptor.h"
#include "embedding.h"
#include "net.h"
#include "spline.h"
#include "stored_table.h"

/* What one neighbour's table error may cost. With some 200 terms in each force, the sums stay
 * several times below the tolerances in docs/accuracy.md. */
typedef struct {
  double force;    /* eV/A, at 1 A or less; it falls as 1 / r, since far neighbours are many */
  double energy;   /* eV */
  double relative; /* of |G|: the floor at close range, where forces are huge */
  double largest_s;
} error_budget;

static const error_budget double_budget = {8e-10, 5e-11, 1e-13, 1 / DPF_MIN_DISTANCE};
/* Closer than about 0.65 A, float32 misses its tolerances whatever the table holds. */
static const error_budget mixed_budget = {1.5e-6, 1e-7, 5e-9, 1 / 0.65};

/* One pair of types, as the spline fit sees it. */
typedef struct {
  const dpf_descriptor *descriptor;
  const dpf_type_pair *pair;
  const error_budget *budget;
  double sensitivity[2]; /* RMS of dE/dT / divisor, in T's radial row and in its angular rows */
  double *scratch;       /* for any net of the model */
} pair_fit;

static const dpf_embedding *embedding_of(const pair_fit *fit) {
  return &fit->descriptor->embeddings[fit->pair->embedding];
}

static const double *embed(void *context, double s) {
  const pair_fit *fit = context;
  const double input = (s - fit->pair->avg[0]) / fit->pair->std[0];
  return dpf_embedding_forward(embedding_of(fit), input, fit->scratch);
}

static double distance_at(const dpf_cutoff *cutoff, double s, double *s_slope) {
  double near = 0, far = cutoff->radius, r = 0;
  while (far - near > 1e-4 * fmin(far, cutoff->radius - near) + 1e-12) {
    r = (near + far) / 2;
    double row[4], inverse_r;
    dpf_environment(cutoff, (const double[3]){r, 0, 0}, row, &inverse_r, s_slope);
    *(row[0] > s ? &near : &far) = r;
  }
  return r;
}

static double tolerance(void *context, double s, double spacing, double size) {
  const pair_fit *fit = context;
  const double radial = fit->sensitivity[0] / fit->pair->std[0];
  const double angular = fit->sensitivity[1] / fit->pair->std[1];
  double s_slope = 0;
  const double r = distance_at(&fit->descriptor->cutoff, s, &s_slope);
  /* Per unit of error in G. The error changes sign at each knot, hence its slope. */
  const double energy = hypot(radial * (s - fit->pair->avg[0]), angular * s);
  const double force = (energy * M_PI / spacing + hypot(radial, angular)) * fabs(s_slope);
  const double allowed =
      fmin(fit->budget->force / fmax(r, 1) / force, fit->budget->energy / energy);
  return fmax(allowed, fit->budget->relative * size);
}

static bool needs_knots(pair_fit *fit, double s, const dpf_seam *seam) {
  const double *g = embed(fit, s);
  double size2 = 0;
  for (int m = 0; m < fit->descriptor->width; m++) size2 += g[m] * g[m];
  /* A ripple has one sign, so it swings by half its height. */
  return seam->ripple / 2 > tolerance(fit, s, seam->step * fit->pair->std[0], sqrt(size2));
}

/* Lists a stored table's two ends, and the seams that a smooth spline would miss by too much. */
static int find_kinks(pair_fit *fit, const dpf_stored_table *table, dpf_kink *kinks) {
  int count = 0;
  for (int row = 0; row <= table->row_count; row++) {
    const bool is_end = row == 0 || row == table->row_count;
    const dpf_seam seam = is_end ? (dpf_seam){.input = row == 0 ? table->lower : table->limit}
                                 : dpf_stored_table_seam(table, row);
    const double s = (float)(seam.input * fit->pair->std[0] + fit->pair->avg[0]);
    if (!(s > (count > 0 ? kinks[count - 1].s : 0) && s < (float)fit->budget->largest_s)) continue;
    /* An end has a smooth slope, but not about the float32 that stands for it. */
    if (is_end || needs_knots(fit, s, &seam)) kinks[count++] = (dpf_kink){s, is_end ? 0 : 2};
  }
  return count;
}

static dpf_status fit_spline(pair_fit *fit, dpf_spline *spline, dpf_error *error) {
  const dpf_stored_table *table = &embedding_of(fit)->table;
  dpf_kink *kinks = malloc(((size_t)table->row_count + 1) * sizeof *kinks);
  if (!kinks) return DPF_OUT_OF_MEMORY(error);
  const dpf_spline_target target = {
      .width = fit->descriptor->width,
      .end = fit->budget->largest_s,
      .scale = 0.05,
      .kink_count = table->coefficients ? find_kinks(fit, table, kinks) : 0,
      .kinks = kinks,
      .context = fit,
      .value = embed,
      .tolerance = tolerance};
  const dpf_status status = dpf_spline_fit(&target, spline, error);
  free(kinks);
  return status;
}

/* Adds `count` slots that hold this row to T, which is [width][4]. */
static void add_slots(pair_fit *fit, const double row[4], int count, double *t) {
  const double *g = embed(fit, row[0]);
  for (int c = 0; c < 4; c++) {
    const double weight =
        (row[c] - fit->pair->avg[c]) / fit->pair->std[c] * count / fit->descriptor->divisor;
    for (int m = 0; m < fit->descriptor->width; m++) t[4 * m + c] += weight * g[m];
  }
}

static const double empty_row[4] = {0, 0, 0, 0};

/* A made-up neighbourhood that fills a fraction of each `sel`, from a low-discrepancy sequence. */
static void probe(pair_fit *fit, const dpf_model *model, int centre, double fraction, double *t) {
  const dpf_descriptor *descriptor = &model->descriptor;
  const double irrational[3] = {0.8191725134, 0.6710436067, 0.5497004779};
  const double closest_cubed = 0.3 * 0.3 * 0.3;
  const int most_distinct = 1 + 48 / model->type_count; /* more are copies, which cost nothing */
  memset(t, 0, 4 * descriptor->width * sizeof *t);
  for (int type = 0, drawn = (int)(1000 * fraction); type < model->type_count; type++) {
    fit->pair = &descriptor->pairs[centre * model->type_count + type];
    int left = (int)(fraction * descriptor->sel[type] + 0.5);
    add_slots(fit, empty_row, descriptor->sel[type] - left, t);
    for (int distinct = most_distinct; left > 0; distinct--, drawn++) {
      double u[3], row[4], inverse_r, s_slope;
      for (int c = 0; c < 3; c++) u[c] = fmod(0.5 + drawn * irrational[c], 1);
      const double r = descriptor->cutoff.radius * cbrt(closest_cubed + (1 - closest_cubed) * u[0]);
      const double z = 2 * u[1] - 1, ring = r * sqrt(1 - z * z), angle = 2 * M_PI * u[2];
      const double d[3] = {ring * cos(angle), ring * sin(angle), r * z};
      dpf_environment(&descriptor->cutoff, d, row, &inverse_r, &s_slope);
      const int copies = (left + distinct - 1) / distinct;
      add_slots(fit, row, copies, t);
      left -= copies;
    }
  }
}

/* How strongly the energy answers to an error in T. Tables may not depend on a frame, so this is
 * averaged over made-up neighbourhoods. `work` holds T, its gradient, and zeroed fitting inputs. */
static void estimate_sensitivity(pair_fit *fit, const dpf_model *model, int centre, double *work) {
  enum { PROBES = 8 };
  const dpf_descriptor *descriptor = &model->descriptor;
  const int size = 4 * descriptor->width;
  double *t = work, *by_t = work + size, *inputs = by_t + size, sums[2] = {0, 0};
  for (int p = 1; p <= PROBES; p++) {
    probe(fit, model, centre, (double)(p * p) / (PROBES * PROBES), t);
    dpf_describe(descriptor, t, inputs);
    dpf_net_forward(&model->fittings[centre], inputs, fit->scratch);
    const double *by_inputs =
        dpf_net_backward(&model->fittings[centre], &(double){1}, fit->scratch);
    dpf_describe_gradient(descriptor, t, by_inputs, by_t);
    for (int i = 0; i < size; i++) sums[i % 4 > 0] += by_t[i] * by_t[i];
  }
  /* Should every probe saturate the fitting net, real atoms still may not. */
  const double least = 0.01;
  for (int part = 0; part < 2; part++) {
    const double rms = sqrt(sums[part] / (PROBES * descriptor->width * (part ? 3 : 1)));
    fit->sensitivity[part] = fmax(rms, least) / descriptor->divisor;
  }
}

/* A mean of the coefficients that leans to where rounding costs the most force: close knots, a
 * large R and a steep s. Pairs under 0.8 A are left out, since their forces are large anyway. */
static void find_pivot(const pair_fit *fit, const dpf_spline *spline, double *pivot) {
  const int width = fit->descriptor->width;
  double total = 0;
  for (int k = 1; k < spline->interval_count + DPF_SPLINE_DEGREE; k++) {
    const double *knots = spline->knots + k, s = (knots[0] + knots[DPF_SPLINE_DEGREE]) / 2;
    double s_slope = 0;
    if (distance_at(&fit->descriptor->cutoff, s, &s_slope) < 0.8) break;
    const double weight =
        pow(hypot(s - fit->pair->avg[0], s) * s_slope / (knots[DPF_SPLINE_DEGREE] - knots[0]), 4);
    for (int m = 0; m < width; m++) pivot[m] += weight * spline->coefficients[k * width + m];
    total += weight;
  }
  for (int m = 0; total > 0 && m < width; m++) pivot[m] /= total;
}

static dpf_status build_centre(pair_fit *fit, const dpf_model *model, const dpf_kinds *kinds,
                               int kind, dpf_tables *tables, dpf_error *error) {
  const dpf_descriptor *descriptor = &model->descriptor;
  const int centre = kinds->type_of_kind[kind], width = descriptor->width;
  for (int type = 0, other = 0; type < model->type_count; type++) {
    fit->pair = &descriptor->pairs[centre * model->type_count + type];
    if (other == kinds->kind_count || kinds->type_of_kind[other] != type) {
      add_slots(fit, empty_row, descriptor->sel[type], tables->constants + kind * width * 4);
      continue;
    }
    const int pair = kind * kinds->kind_count + other++;
    dpf_spline *spline = &tables->splines[pair];
    /* Its rounding noise moves forces by 1e-4 eV/A, and no spline of a workable size follows it. */
    if (embedding_of(fit)->table.float32)
      return DPF_FAIL(
          error, DPF_ERROR_UNSUPPORTED,
          "%s: a compressed table in float32 is too rough to refit; give the model that "
          "`dp compress` started from, or use `device reference`",
          model->name);
    const dpf_status status = fit_spline(fit, spline, error);
    if (status == DPF_ERROR_UNSUPPORTED)
      return DPF_FAIL(error, status,
                      "%s: the %s of types %d and %d is too rough to tabulate; use "
                      "`device reference`",
                      model->name,
                      embedding_of(fit)->table.coefficients ? "compressed table" : "embedding net",
                      centre, type);
    DPF_TRY(status);
    for (int i = 0; i < (spline->interval_count + DPF_SPLINE_DEGREE) * width; i++)
      spline->coefficients[i] /= descriptor->divisor;
    find_pivot(fit, spline, tables->pivots + (size_t)pair * width);
  }
  return DPF_OK;
}

dpf_status dpf_tables_build(const dpf_model *model, const dpf_kinds *kinds, dpf_precision precision,
                            dpf_tables *tables, dpf_error *error) {
  const dpf_descriptor *descriptor = &model->descriptor;
  const size_t count = kinds->kind_count, t_size = 4 * (size_t)descriptor->width;
  pair_fit fit = {.descriptor = descriptor,
                  .budget = precision == DPF_PRECISION_MIXED ? &mixed_budget : &double_budget,
                  .scratch = malloc(dpf_model_scratch_size(model) * sizeof(double))};
  *tables = (dpf_tables){.kind_count = kinds->kind_count,
                         .largest_s = fit.budget->largest_s,
                         .splines = calloc(count * count + 1, sizeof *tables->splines),
                         .pivots = calloc(count * count * descriptor->width + 1, sizeof(double)),
                         .constants = calloc(count * t_size + 1, sizeof *tables->constants)};
  double *work = calloc(2 * t_size + model->fittings[0].layers[0].inputs, sizeof *work);
  dpf_status status = DPF_OK;
  if (!fit.scratch || !work || !tables->splines || !tables->pivots || !tables->constants)
    status = DPF_OUT_OF_MEMORY(error);
  for (int kind = 0; status == DPF_OK && kind < kinds->kind_count; kind++) {
    estimate_sensitivity(&fit, model, kinds->type_of_kind[kind], work);
    status = build_centre(&fit, model, kinds, kind, tables, error);
  }
  free(work);
  free(fit.scratch);
  return status;
}

void dpf_tables_free(dpf_tables *tables) {
  for (int i = 0; tables->splines && i < tables->kind_count * tables->kind_count; i++)
    dpf_spline_free(&tables->splines[i]);
  free(tables->splines);
  free(tables->pivots);
  free(tables->constants);
  *tables = (dpf_tables){0};
}
