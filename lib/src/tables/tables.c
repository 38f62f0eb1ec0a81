#include "tables/tables.h"

#include <string.h>

#include "formulas/fp64_fallback.h"
#include "reference/descriptor.h"
#include "tables/tabulation.h"

static const dpf_error_budget double_budget = {8e-10, 5e-11, 1e-13, 3e-14, 1 / DPF_MIN_DISTANCE, 0};
static const dpf_error_budget mixed_budget = {1.5e-6, 1e-7, 5e-9, 1e-9, 1 / DPF_MIXED_MIN_DISTANCE,
                                              1e-6};

/* Past this many kinds, one curve that all share beats a spline for each pair. */
enum { MOST_GATED_SPLINE_KINDS = 8 };

typedef struct {
  const dpf_model *model;
  const dpf_kinds *kinds;
  const dpf_error_budget *budget;
  dpf_pool *memory;
  dpf_sensitivity (*sensitivities)[DPF_MAX_PARTS]; /* by kind; NULL until they are needed */
  /* Of the part in hand. */
  int index;
  const dpf_descriptor *part;
  dpf_part_tables *tables;
  double *scratch, *g;
} builder;

static int pair_count(const builder *self) {
  return self->kinds->kind_count * self->kinds->kind_count;
}

static int centre_of(const builder *self, int pair) {
  return self->kinds->type_of_kind[pair / self->kinds->kind_count];
}

static int type_of(const builder *self, int pair) {
  return self->kinds->type_of_kind[pair % self->kinds->kind_count];
}

static const dpf_type_pair *statistics_of(const builder *self, int pair) {
  return dpf_pair_of(self->model, self->part, centre_of(self, pair), type_of(self, pair));
}

/* Fills `g` with a masked slot's G / divisor. */
static void mask(const builder *self, int centre, int type, bool empty, double row[4], double *g) {
  if (self->part->form == DPF_TRIPLETS) return;
  g = dpf_own_columns(self->tables, g);
  dpf_masked_slot(self->model, self->part, centre, type, empty, row, g, self->scratch);
  for (int m = 0; m < self->part->width; m++) g[m] /= self->part->divisor;
}

static bool set_up_pair(const builder *self, int index) {
  const dpf_descriptor *part = self->part;
  const int centre = centre_of(self, index), type = type_of(self, index);
  const size_t width = self->tables->width;
  double *vectors = dpf_pool_take(self->memory, 4 * width, sizeof(double));
  if (!vectors) return false;
  dpf_pair_table *pair = &self->tables->pairs[index];
  *pair = (dpf_pair_table){.seen = statistics_of(self, index)->exclusion == DPF_SEEN,
                           .slots = part->sel[type],
                           .masked_g = vectors,
                           .empty_g = vectors + width,
                           .pivot = vectors + 2 * width,
                           .gate = vectors + 3 * width};
  if (pair->seen) pair->normaliser = dpf_normaliser_of(part, statistics_of(self, index));
  else mask(self, centre, type, false, pair->normaliser.offset, pair->masked_g);
  if (!part->shares_slots || index % self->kinds->kind_count == 0)
    mask(self, centre, type, true, pair->empty_row, pair->empty_g);
  const double *gate = dpf_pair_embedder(self->model, part, centre, type).gate;
  if (gate) memcpy(dpf_own_columns(self->tables, pair->gate), gate, part->width * sizeof *gate);
  return true;
}

/* The constant column, and the slots of types that are not in use. */
static void find_constants(const builder *self, int kind) {
  const dpf_kinds *kinds = self->kinds;
  dpf_part_tables *tables = self->tables;
  double *t = tables->constants + (size_t)kind * tables->width * 4;
  t[0] = self->part->form != DPF_ANGULAR;
  for (int type = 0, used = 0; !self->part->shares_slots && type < self->model->type_count;
       type++) {
    if (used < kinds->kind_count && kinds->type_of_kind[used] == type) {
      used++;
      continue;
    }
    double row[4] = {0};
    mask(self, kinds->type_of_kind[kind], type, true, row, self->g);
    for (int i = 0; i < 4 * tables->width; i++)
      t[i] += self->part->sel[type] * row[i % 4] * self->g[i / 4];
  }
  for (int i = 0; i < 4 * tables->width; i++) tables->has_constants |= t[i] != 0;
}

static dpf_tabulation tabulation_of(const builder *self, int pair, double factor) {
  return (dpf_tabulation){
      self->tables,
      self->budget,
      dpf_pair_embedder(self->model, self->part, centre_of(self, pair), type_of(self, pair)),
      statistics_of(self, pair)->avg[0],
      statistics_of(self, pair)->std[0],
      factor,
      self->scratch,
      self->g};
}

static bool estimate_sensitivities(builder *self) {
  if (self->sensitivities) return true;
  self->sensitivities =
      dpf_pool_take(self->memory, self->kinds->kind_count, sizeof *self->sensitivities);
  bool ok = self->sensitivities;
  for (int k = 0; ok && k < self->kinds->kind_count; k++)
    ok =
        dpf_estimate_sensitivity(self->model, self->kinds->type_of_kind[k], self->sensitivities[k]);
  return ok;
}

static dpf_status fit_splines(builder *self, dpf_error *error) {
  const dpf_descriptor *part = self->part;
  if (!estimate_sensitivities(self)) return DPF_OUT_OF_MEMORY(error);
  if (part->gates && part->smoothing.kind == DPF_BY_SWITCH)
    self->tables->argument_shift = 1 / (part->cutoff.start + part->cutoff.width);
  for (int p = 0; p < pair_count(self); p++) {
    const dpf_tabulation tabulation = tabulation_of(self, p, 1 / part->divisor);
    DPF_TRY(dpf_fit_pair_spline(&tabulation,
                                self->sensitivities[p / self->kinds->kind_count][self->index],
                                &self->tables->pairs[p], error));
    self->tables->has_ripples |= self->tables->pairs[p].ripple.term_count > 0;
  }
  return DPF_OK;
}

static const double *curve_value(void *tabulation, double x) {
  return dpf_tabulated(tabulation, x, 0);
}

static uint64_t curve_stretch(void *context, double x) {
  const dpf_tabulation *self = context;
  return dpf_embedding_stretch(&self->embedder, (x - self->avg) / self->std, self->scratch);
}

static dpf_status add_curve(const builder *self, dpf_tabulation tabulation, double begin,
                            double end, dpf_error *error) {
  const dpf_embedding *embedding = tabulation.embedder.embedding;
  const dpf_curve_target target = {
      .width = self->tables->width,
      .begin = begin,
      .end = end,
      .scale = fmin(tabulation.std, 1) / 2,
      .tolerance = self->budget->of_curve,
      .most_pieces = 20000 + (embedding ? embedding->table.row_count : 0),
      .context = &tabulation,
      .value = curve_value,
      .stretch = curve_stretch};
  return dpf_curve_fit(&target, &self->tables->curves[self->tables->curve_count++], error);
}

static bool have_one_curve(const dpf_tabulation *a, const dpf_tabulation *b) {
  return a->embedder.embedding == b->embedder.embedding && a->avg == b->avg && a->std == b->std &&
         !dpf_embedding_takes_types(a->embedder.embedding);
}

static dpf_status fit_slot_curves(const builder *self, dpf_error *error) {
  dpf_part_tables *tables = self->tables;
  int *first_users = dpf_pool_take(self->memory, pair_count(self), sizeof(int)); /* by curve */
  if (!first_users) return DPF_OUT_OF_MEMORY(error);
  for (int p = 0; p < pair_count(self); p++) {
    if (!tables->pairs[p].seen) continue;
    const dpf_tabulation own = tabulation_of(self, p, 1);
    int curve = 0;
    for (; curve < tables->curve_count; curve++) {
      const dpf_tabulation other = tabulation_of(self, first_users[curve], 1);
      if (have_one_curve(&own, &other)) break;
    }
    tables->pairs[p].curve = curve;
    if (curve < tables->curve_count) continue;
    first_users[curve] = p;
    DPF_TRY(add_curve(self, own, 0, self->budget->largest_inverse_r, error));
  }
  return DPF_OK;
}

static dpf_status fit_triplet_curves(const builder *self, dpf_error *error) {
  dpf_part_tables *tables = self->tables;
  const int kind_count = self->kinds->kind_count;
  double longest = 0; /* of R[1:] */
  for (int p = 0; p < pair_count(self); p++)
    for (int c = 1; c < 4; c++)
      longest = fmax(longest, self->budget->largest_inverse_r / statistics_of(self, p)->std[c]);
  for (int p = 0; p < pair_count(self); p++) {
    const int first = p / kind_count, second = p % kind_count;
    if (first > second) continue;
    const int b = centre_of(self, p), c = type_of(self, p);
    tables->pairs[p].curve = tables->pairs[second * kind_count + first].curve = tables->curve_count;
    dpf_tabulation tabulation = tabulation_of(self, p, 1);
    tabulation.embedder = dpf_triplet_embedder(self->model, self->part, b, c);
    tabulation.avg = 0;
    tabulation.std = 1;
    DPF_TRY(add_curve(self, tabulation, -longest * longest, longest * longest, error));
    const dpf_curve *curve = &tables->curves[tables->curve_count - 1];
    const double slots = fmax((double)self->part->sel[b] * self->part->sel[c], 1);
    for (size_t i = 0; i < (size_t)curve->piece_count * DPF_CURVE_TERMS * tables->width; i++)
      curve->terms[i] /= slots;
  }
  return DPF_OK;
}

static bool suits_moments(const builder *self) {
  const dpf_descriptor *part = self->part;
  if (part->attention.layer_count > 0) return false;
  if (part->gates && self->kinds->kind_count > MOST_GATED_SPLINE_KINDS) return false;
  for (int e = 0; e < part->embedding_count; e++) {
    const dpf_embedding *embedding = &part->embeddings[e];
    if (embedding->table.float32 ? self->budget->rounding == 0 : dpf_embedding_has_kinks(embedding))
      return false;
  }
  return true;
}

static dpf_status fit_part(builder *self, dpf_error *error) {
  dpf_part_tables *tables = self->tables;
  if (self->part->form == DPF_TRIPLETS) {
    tables->route = DPF_BY_TRIPLETS;
    return fit_triplet_curves(self, error);
  }
  const dpf_status status = suits_moments(self) ? fit_splines(self, error) : DPF_ERROR_UNSUPPORTED;
  tables->route = status == DPF_ERROR_UNSUPPORTED ? DPF_BY_SLOTS : DPF_BY_MOMENTS;
  return tables->route == DPF_BY_SLOTS ? fit_slot_curves(self, error) : status;
}

static dpf_status build_part(builder *self, dpf_error *error) {
  const dpf_descriptor *part = self->part;
  const bool angular = part->form == DPF_ANGULAR;
  const int width = part->width + !angular, kind_count = self->kinds->kind_count;
  *self->tables = (dpf_part_tables){
      .part = part,
      .width = width,
      .axis = angular ? part->axis : 1,
      .first_input = dpf_first_entry(self->model, self->index),
      .pairs = dpf_pool_take(self->memory, pair_count(self), sizeof(dpf_pair_table)),
      .constants = dpf_pool_take(self->memory, (size_t)kind_count * width * 4, sizeof(double)),
      .curves = dpf_pool_take(self->memory, pair_count(self), sizeof(dpf_curve))};
  self->scratch = dpf_pool_take(self->memory, dpf_embedding_scratch_size(part), sizeof(double));
  self->g = dpf_pool_take(self->memory, width, sizeof(double));
  for (int p = 0; p < pair_count(self); p++)
    if (self->memory->exhausted || !set_up_pair(self, p)) return DPF_OUT_OF_MEMORY(error);
  for (int kind = 0; kind < kind_count; kind++) find_constants(self, kind);
  const dpf_status status = fit_part(self, error);
  if (status != DPF_ERROR_UNSUPPORTED) return status;
  return DPF_FAIL(error, status,
                  "%s: an embedding of its %s is too rough to tabulate; use `device reference`",
                  self->model->name, part->kind);
}

dpf_status dpf_tables_build(const dpf_model *model, const dpf_kinds *kinds, dpf_precision precision,
                            dpf_tables *tables, dpf_error *error) {
  builder self = {.model = model,
                  .kinds = kinds,
                  .budget = precision == DPF_PRECISION_MIXED ? &mixed_budget : &double_budget,
                  .memory = &tables->memory};
  *tables = (dpf_tables){.kind_count = kinds->kind_count,
                         .part_count = model->part_count,
                         .largest_inverse_r = self.budget->largest_inverse_r};
  for (; self.index < model->part_count; self.index++) {
    self.part = &model->parts[self.index];
    self.tables = &tables->parts[self.index];
    DPF_TRY(build_part(&self, error));
  }
  return DPF_OK;
}

void dpf_tables_free(dpf_tables *tables) {
  for (dpf_part_tables *part = tables->parts; part < tables->parts + tables->part_count; part++) {
    for (int p = 0; part->pairs && p < tables->kind_count * tables->kind_count; p++) {
      dpf_spline_free(&part->pairs[p].spline);
      dpf_ripple_free(&part->pairs[p].ripple);
    }
    for (int c = 0; c < part->curve_count; c++) dpf_curve_free(&part->curves[c]);
  }
  dpf_pool_free(&tables->memory);
  *tables = (dpf_tables){0};
}
