/* The reference back end: the model's formulas as model.h states them, one atom at a time, in
 * float64 and with no splines. The other back ends are tested against it. */
#include "descriptor.h"
#include "embedding.h"
#include "neighbours.h"
#include "net.h"
#include "tally.h"

typedef struct {
  dpf_backend base;
  const dpf_setup *setup;
  dpf_scene scene;
  dpf_neighbours neighbours;
  dpf_buffer work;
} reference;

/* One centre's evaluation. */
typedef struct {
  const dpf_model *model;
  const dpf_kinds *kinds;
  const dpf_scene *scene;
  const dpf_neighbours *neighbours;
  int index, type;
  double *t, *by_t; /* [width][4]: T and dE/dT */
  double *by_g;     /* [width] */
  double *inputs;   /* of the fitting net */
  double *scratch;  /* for any of the model's nets */
} centre;

/* One slot of the environment matrix. */
typedef struct {
  const dpf_type_pair *pair;
  const dpf_embedding *embedding;
  double d[3], row[4], inverse_r, s_slope; /* all zero in an empty slot */
  double normalised[4];                    /* R */
  const double *g;                         /* [width]; lies in the centre's scratch */
} slot;

enum { NO_NEIGHBOUR = -1 };

static slot embed(const centre *self, int type, int neighbour) {
  const dpf_descriptor *descriptor = &self->model->descriptor;
  slot s = {.pair = &descriptor->pairs[self->type * self->model->type_count + type]};
  if (neighbour != NO_NEIGHBOUR) {
    dpf_separation(&self->scene->sites[self->index], &self->scene->sites[neighbour], s.d);
    dpf_environment(&descriptor->cutoff, s.d, s.row, &s.inverse_r, &s.s_slope);
  }
  for (int c = 0; c < 4; c++) s.normalised[c] = (s.row[c] - s.pair->avg[c]) / s.pair->std[c];
  s.embedding = &descriptor->embeddings[s.pair->embedding];
  s.g = dpf_embedding_forward(s.embedding, s.normalised[0], self->scratch);
  return s;
}

static void add_slots(centre *self, int type, int neighbour, int copies) {
  const int width = self->model->descriptor.width;
  const double weight = (double)copies / self->model->descriptor.divisor;
  const slot s = embed(self, type, neighbour);
  for (int c = 0; c < 4; c++)
    for (int m = 0; m < width; m++) self->t[4 * m + c] += weight * s.normalised[c] * s.g[m];
}

static void sum_slots(centre *self) {
  const dpf_descriptor *descriptor = &self->model->descriptor;
  int filled[DPF_MAX_TYPES] = {0};
  memset(self->t, 0, 4 * (size_t)descriptor->width * sizeof *self->t);
  for (int k = 0; k < self->kinds->kind_count; k++) {
    const int type = self->kinds->type_of_kind[k];
    filled[type] = self->neighbours->of_type[k].count;
    for (int n = 0; n < filled[type]; n++)
      add_slots(self, type, DPF_KEY_INDEX(self->neighbours->of_type[k].keys[n]), 1);
  }
  for (int type = 0; type < self->model->type_count; type++)
    add_slots(self, type, NO_NEIGHBOUR, descriptor->sel[type] - filled[type]);
}

/* From T to the energy, and back to dE/dT. */
static double fit(centre *self, const dpf_frame *frame) {
  const dpf_model *model = self->model;
  dpf_describe(&model->descriptor, self->t, self->inputs);
  double *input = self->inputs + model->descriptor.width * model->descriptor.axis;
  for (int p = 0; p < model->fparam_count; p++) *input++ = frame->fparam[p];
  for (int p = 0; p < model->aparam_count; p++)
    *input++ = frame->aparam[(size_t)self->index * model->aparam_count + p];

  const dpf_net *net = &model->fittings[self->type];
  const double energy = *dpf_net_forward(net, self->inputs, self->scratch), one = 1;
  const double *by_inputs = dpf_net_backward(net, &one, self->scratch);
  dpf_describe_gradient(&model->descriptor, self->t, by_inputs, self->by_t);
  return energy;
}

static void tally_neighbour(const centre *self, int type, int neighbour, dpf_centre_sums *sums,
                            dpf_result *result) {
  const dpf_descriptor *descriptor = &self->model->descriptor;
  const slot s = embed(self, type, neighbour);
  double by_row[4] = {0}, by_d[3];
  for (int m = 0; m < descriptor->width; m++) {
    self->by_g[m] = 0;
    for (int c = 0; c < 4; c++) {
      by_row[c] += self->by_t[4 * m + c] * s.g[m];
      self->by_g[m] += self->by_t[4 * m + c] * s.normalised[c];
    }
  }
  by_row[0] += dpf_embedding_backward(s.embedding, self->by_g, self->scratch);
  for (int c = 0; c < 4; c++) by_row[c] /= s.pair->std[c] * descriptor->divisor;
  dpf_environment_gradient(s.d, s.row[0], s.inverse_r, s.s_slope, by_row, by_d);
  dpf_tally_pair(result, sums, neighbour, s.d, by_d);
}

/* False if the energy or a force is not finite. */
static bool evaluate_centre(centre *self, const dpf_frame *frame, dpf_result *result) {
  sum_slots(self);
  const double energy = fit(self, frame);
  dpf_centre_sums sums = {0};
  for (int k = 0; k < self->kinds->kind_count; k++)
    for (int n = 0; n < self->neighbours->of_type[k].count; n++)
      tally_neighbour(self, self->kinds->type_of_kind[k],
                      DPF_KEY_INDEX(self->neighbours->of_type[k].keys[n]), &sums, result);
  return dpf_tally_centre(result, &sums, self->index, energy);
}

static dpf_status lay_out_work(dpf_buffer *work, centre *arrays, dpf_error *error) {
  const dpf_model *model = arrays->model;
  const size_t width = (size_t)model->descriptor.width, t_size = 4 * width;
  const size_t input_size = (size_t)model->fittings[0].layers[0].inputs;
  const size_t size = 2 * t_size + width + input_size + dpf_model_scratch_size(model);
  DPF_TRY(dpf_reserve(work, size, sizeof(double), error));
  arrays->t = work->data;
  arrays->by_t = arrays->t + t_size;
  arrays->by_g = arrays->by_t + t_size;
  arrays->inputs = arrays->by_g + width;
  arrays->scratch = arrays->inputs + input_size;
  return DPF_OK;
}

static dpf_status evaluate(dpf_backend *base, int model, const dpf_frame *frame, dpf_result *result,
                           dpf_error *error) {
  reference *self = (reference *)base;
  const dpf_scene *scene = &self->scene;
  centre current = {.model = self->setup->models[model],
                    .kinds = &self->setup->kinds,
                    .scene = scene,
                    .neighbours = &self->neighbours};
  const dpf_selection selection = dpf_selection_by_kind(current.model, current.kinds);
  DPF_TRY(lay_out_work(&self->work, &current, error));
  DPF_TRY(dpf_scene_from_frame(&self->scene, self->setup, frame, result, error));
  dpf_tally_begin(result, &frame->atoms);
  for (int c = 0; c < scene->list.centre_count; c++) {
    current.index = scene->list.centres[c];
    const int kind = scene->sites[current.index].type;
    if (kind < 0) continue;
    current.type = current.kinds->type_of_kind[kind];
    DPF_TRY(dpf_select_neighbours(scene, &selection, current.index, &self->neighbours, error));
    dpf_note_overflow(&self->neighbours, current.kinds, result->sel_needed);
    if (!evaluate_centre(&current, frame, result))
      return dpf_scene_fault(scene, DPF_FAULT_FORCE, current.index, error);
  }
  return DPF_OK;
}

static void destroy(dpf_backend *base) {
  reference *self = (reference *)base;
  dpf_scene_free(&self->scene);
  free(self->neighbours.buffer.data);
  free(self->work.data);
  free(self);
}

dpf_status dpf_reference_create(const dpf_setup *setup, dpf_backend **backend, dpf_error *error) {
  reference *self = calloc(1, sizeof *self);
  if (!self) return DPF_OUT_OF_MEMORY(error);
  self->base = (dpf_backend){.evaluate = evaluate, .destroy = destroy, .hardware = "CPU"};
  self->setup = setup;
  *backend = &self->base;
  return DPF_OK;
}
