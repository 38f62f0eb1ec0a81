#include "tables/tables.h"

#include <string.h>

#include "formulas/fp64_fallback.h"
#include "reference/descriptor.h"
#include "tables/dpa4c.h"
#include "tables/tabulation.h"

static const dpf_error_budget double_budget = {8e-10, 5e-11, 1e-13, 3e-14, 1 / DPF_MIN_DISTANCE, 0};
static const dpf_error_budget mixed_budget = {1.5e-6, 1e-7, 5e-9, 1e-9, 1 / DPF_MIXED_MIN_DISTANCE,
                                              1e-6};

/* Past this many active types, one piecewise polynomial that all share beats a spline for each
 * pair. */
enum { MOST_GATED_SPLINE_TYPES = 8 };

typedef struct {
  const dpf_model *model;
  const dpf_active_types *active_types;
  const dpf_error_budget *budget;
  dpf_pool *memory;
  dpf_sensitivity (*sensitivities)[DPF_MAX_PARTS]; /* by active type; NULL until they are needed */
  /* Of the part in hand. */
  int index;
  const dpf_descriptor *part;
  dpf_part_tables *tables;
  double *scratch, *g;
} builder;

static int pair_count(const builder *self) {
  return self->active_types->active_count * self->active_types->active_count;
}

static int center_of(const builder *self, int pair) {
  return self->active_types->model_type_of[pair / self->active_types->active_count];
}

static int type_of(const builder *self, int pair) {
  return self->active_types->model_type_of[pair % self->active_types->active_count];
}

static const dpf_type_pair *statistics_of(const builder *self, int pair) {
  return dpf_pair_of(self->model, self->part, center_of(self, pair), type_of(self, pair));
}

/* Fills `g` with a masked slot's G / divisor. */
static void mask(const builder *self, int center, int type, bool empty, double row[4], double *g) {
  if (self->part->form == DPF_TRIPLETS) return;
  g = dpf_own_columns(self->tables, g);
  dpf_masked_slot(self->model, self->part, center, type, empty, row, g, self->scratch);
  for (int m = 0; m < self->part->width; m++) g[m] /= self->part->divisor;
}

static bool set_up_pair(const builder *self, int index) {
  const dpf_descriptor *part = self->part;
  const int center = center_of(self, index), type = type_of(self, index);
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
  else mask(self, center, type, false, pair->normaliser.offset, pair->masked_g);
  if (!part->shares_slots || index % self->active_types->active_count == 0)
    mask(self, center, type, true, pair->empty_row, pair->empty_g);
  const double *gate = dpf_pair_embedder(self->model, part, center, type).gate;
  if (gate) memcpy(dpf_own_columns(self->tables, pair->gate), gate, part->width * sizeof *gate);
  return true;
}

/* The constant column, and the slots of types that are not in use. */
static void find_constants(const builder *self, int active_type) {
  const dpf_active_types *active_types = self->active_types;
  dpf_part_tables *tables = self->tables;
  double *t = tables->constants + (size_t)active_type * tables->width * 4;
  t[0] = self->part->form != DPF_ANGULAR;
  for (int type = 0, used = 0; !self->part->shares_slots && type < self->model->type_count;
       type++) {
    if (used < active_types->active_count && active_types->model_type_of[used] == type) {
      used++;
      continue;
    }
    double row[4] = {0};
    mask(self, active_types->model_type_of[active_type], type, true, row, self->g);
    for (int i = 0; i < 4 * tables->width; i++)
      t[i] += self->part->sel[type] * row[i % 4] * self->g[i / 4];
  }
  for (int i = 0; i < 4 * tables->width; i++) tables->has_constants |= t[i] != 0;
}

static dpf_tabulation tabulation_of(const builder *self, int pair, double factor) {
  return (dpf_tabulation){
      self->tables,
      self->budget,
      dpf_pair_embedder(self->model, self->part, center_of(self, pair), type_of(self, pair)),
      statistics_of(self, pair)->avg[0],
      statistics_of(self, pair)->std[0],
      factor,
      self->scratch,
      self->g};
}

static bool estimate_sensitivities(builder *self) {
  if (self->sensitivities) return true;
  self->sensitivities =
      dpf_pool_take(self->memory, self->active_types->active_count, sizeof *self->sensitivities);
  bool ok = self->sensitivities;
  for (int k = 0; ok && k < self->active_types->active_count; k++)
    ok = dpf_estimate_sensitivity(self->model, self->active_types->model_type_of[k],
                                  self->sensitivities[k]);
  return ok;
}

static dpf_status fit_splines(builder *self, dpf_error *error) {
  const dpf_descriptor *part = self->part;
  if (!estimate_sensitivities(self)) return DPF_OUT_OF_MEMORY(error);
  if (part->gates && part->smoothing.kind == DPF_BY_SWITCH)
    self->tables->argument_shift = 1 / (part->cutoff.start + part->cutoff.width);
  for (int p = 0; p < pair_count(self); p++) {
    const dpf_tabulation tabulation = tabulation_of(self, p, 1 / part->divisor);
    DPF_TRY(dpf_fit_pair_spline(
        &tabulation, self->sensitivities[p / self->active_types->active_count][self->index],
        &self->tables->pairs[p], error));
    self->tables->corrects_slopes |= self->tables->pairs[p].correction.term_count > 0;
  }
  return DPF_OK;
}

static const double *poly_value(void *tabulation, double x) {
  return dpf_tabulated(tabulation, x, 0);
}

static uint64_t poly_stretch(void *context, double x) {
  const dpf_tabulation *self = context;
  return dpf_embedding_stretch(&self->embedder, (x - self->avg) / self->std, self->scratch);
}

static dpf_status add_poly(const builder *self, dpf_tabulation tabulation, double begin, double end,
                           dpf_error *error) {
  const dpf_embedding *embedding = tabulation.embedder.embedding;
  const dpf_poly_target target = {
      .width = self->tables->width,
      .begin = begin,
      .end = end,
      .scale = fmin(tabulation.std, 1) / 2,
      .tolerance = self->budget->of_poly,
      .most_pieces = 20000 + (embedding ? embedding->table.row_count : 0),
      .context = &tabulation,
      .value = poly_value,
      .stretch = poly_stretch};
  return dpf_piecewise_poly_fit(&target, &self->tables->polys[self->tables->poly_count++], error);
}

static bool have_one_poly(const dpf_tabulation *a, const dpf_tabulation *b) {
  return a->embedder.embedding == b->embedder.embedding && a->avg == b->avg && a->std == b->std &&
         !dpf_embedding_takes_types(a->embedder.embedding);
}

static dpf_status fit_neighbor_polys(const builder *self, dpf_error *error) {
  dpf_part_tables *tables = self->tables;
  int *first_users =
      dpf_pool_take(self->memory, pair_count(self), sizeof(int)); /* by piecewise polynomial */
  if (!first_users) return DPF_OUT_OF_MEMORY(error);
  for (int p = 0; p < pair_count(self); p++) {
    if (!tables->pairs[p].seen) continue;
    const dpf_tabulation own = tabulation_of(self, p, 1);
    int poly = 0;
    for (; poly < tables->poly_count; poly++) {
      const dpf_tabulation other = tabulation_of(self, first_users[poly], 1);
      if (have_one_poly(&own, &other)) break;
    }
    tables->pairs[p].poly = poly;
    if (poly < tables->poly_count) continue;
    first_users[poly] = p;
    DPF_TRY(add_poly(self, own, 0, self->budget->largest_inverse_r, error));
  }
  return DPF_OK;
}

static dpf_status fit_triplet_polys(const builder *self, dpf_error *error) {
  dpf_part_tables *tables = self->tables;
  const int active_count = self->active_types->active_count;
  double longest = 0; /* of R[1:] */
  for (int p = 0; p < pair_count(self); p++)
    for (int c = 1; c < 4; c++)
      longest = fmax(longest, self->budget->largest_inverse_r / statistics_of(self, p)->std[c]);
  for (int p = 0; p < pair_count(self); p++) {
    const int first = p / active_count, second = p % active_count;
    if (first > second) continue;
    const int b = center_of(self, p), c = type_of(self, p);
    tables->pairs[p].poly = tables->pairs[second * active_count + first].poly = tables->poly_count;
    dpf_tabulation tabulation = tabulation_of(self, p, 1);
    tabulation.embedder = dpf_triplet_embedder(self->model, self->part, b, c);
    tabulation.avg = 0;
    tabulation.std = 1;
    DPF_TRY(add_poly(self, tabulation, -longest * longest, longest * longest, error));
    const dpf_piecewise_poly *poly = &tables->polys[tables->poly_count - 1];
    const double slots = fmax((double)self->part->sel[b] * self->part->sel[c], 1);
    for (size_t i = 0; i < (size_t)poly->piece_count * DPF_POLY_TERMS * tables->width; i++)
      poly->terms[i] /= slots;
  }
  return DPF_OK;
}

static bool suits_moments(const builder *self) {
  const dpf_descriptor *part = self->part;
  if (part->attention.layer_count > 0) return false;
  if (part->gates && self->active_types->active_count > MOST_GATED_SPLINE_TYPES) return false;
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
    tables->method = DPF_PER_TRIPLET;
    return fit_triplet_polys(self, error);
  }
  const dpf_status status = suits_moments(self) ? fit_splines(self, error) : DPF_ERROR_UNSUPPORTED;
  tables->method = status == DPF_ERROR_UNSUPPORTED ? DPF_PER_NEIGHBOR : DPF_SPLINE_MOMENTS;
  return tables->method == DPF_PER_NEIGHBOR ? fit_neighbor_polys(self, error) : status;
}

static dpf_status build_part(builder *self, dpf_error *error) {
  const dpf_descriptor *part = self->part;
  const bool angular = part->form == DPF_ANGULAR;
  const int width = part->width + !angular, active_count = self->active_types->active_count;
  *self->tables = (dpf_part_tables){
      .part = part,
      .width = width,
      .axis = angular ? part->axis : 1,
      .first_input = dpf_first_entry(self->model, self->index),
      .pairs = dpf_pool_take(self->memory, pair_count(self), sizeof(dpf_pair_table)),
      .constants = dpf_pool_take(self->memory, (size_t)active_count * width * 4, sizeof(double)),
      .polys = dpf_pool_take(self->memory, pair_count(self), sizeof(dpf_piecewise_poly))};
  self->scratch = dpf_pool_take(self->memory, dpf_embedding_scratch_size(part), sizeof(double));
  self->g = dpf_pool_take(self->memory, width, sizeof(double));
  for (int p = 0; p < pair_count(self); p++)
    if (self->memory->exhausted || !set_up_pair(self, p)) return DPF_OUT_OF_MEMORY(error);
  for (int active_type = 0; active_type < active_count; active_type++)
    find_constants(self, active_type);
  const dpf_status status = fit_part(self, error);
  if (status != DPF_ERROR_UNSUPPORTED) return status;
  return DPF_FAIL(error, status,
                  "%s: an embedding of its %s is too rough to tabulate; use `device reference`",
                  self->model->name, part->kind);
}

dpf_status dpf_tables_build(const dpf_model *model, const dpf_active_types *active_types,
                            dpf_precision precision, dpf_tables *tables, dpf_error *error) {
  builder self = {.model = model,
                  .active_types = active_types,
                  .budget = precision == DPF_PRECISION_MIXED ? &mixed_budget : &double_budget,
                  .memory = &tables->memory};
  *tables = (dpf_tables){.active_count = active_types->active_count,
                         .part_count = model->part_count,
                         .largest_inverse_r = self.budget->largest_inverse_r};
  if (model->dpa4c) return dpf_tabulate_dpa4c(model, precision, tables, error);
  for (; self.index < model->part_count; self.index++) {
    self.part = &model->parts[self.index];
    self.tables = &tables->parts[self.index];
    DPF_TRY(build_part(&self, error));
  }
  return DPF_OK;
}

void dpf_tables_free(dpf_tables *tables) {
  for (dpf_part_tables *part = tables->parts; part < tables->parts + tables->part_count; part++) {
    for (int p = 0; part->pairs && p < tables->active_count * tables->active_count; p++) {
      dpf_spline_free(&part->pairs[p].spline);
      dpf_slope_correction_free(&part->pairs[p].correction);
    }
    for (int c = 0; c < part->poly_count; c++) dpf_piecewise_poly_free(&part->polys[c]);
  }
  dpf_pool_free(&tables->memory);
  *tables = (dpf_tables){0};
}
