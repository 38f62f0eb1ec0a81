#include "graph/models/dpa3.h"

#include <string.h>

#include "graph/message.h"

enum { NEAR_EDGES = DPF_EDGES + 1, ANGLES = DPF_ANGLES + 1 };

typedef struct {
  dpf_builder *b;
  const dpf_dpa3 *model;
  const dpf_repflow_layer *layer;
  dpf_geometry_arrays edges;
  dpf_array angle_weights;
  dpf_array n, n_of_sources, e, a;
} repflows;

static const double *from_row(const dpf_layer *layer, int row) {
  return layer->weights + (size_t)row * layer->outputs;
}

static const double *bias_of(dpf_builder *b, const dpf_layer *layer) {
  return layer->bias ? layer->bias : dpf_filled(b, layer->outputs, 0);
}

static dpf_linear_terms activated(const repflows *self, dpf_array x, const dpf_layer *layer) {
  return (dpf_linear_terms){.x = x,
                            .weights = layer->weights,
                            .outputs = layer->outputs,
                            .bias = layer->bias,
                            .activation = self->model->activation};
}

static dpf_array add_layer(const repflows *self, dpf_array to, const double *scale, dpf_array x,
                           const dpf_layer *layer) {
  dpf_linear_terms terms = activated(self, x, layer);
  terms.scale = scale;
  terms.residual = to;
  return dpf_linear(self->b, terms);
}

static dpf_array type_vectors(const repflows *self, int rows) {
  dpf_builder *b = self->b;
  const dpf_dpa3 *model = self->model;
  const int width = model->n_dim;
  const dpf_array own = dpf_lookup(b, rows, DPF_BY_ACTIVE_TYPE, width,
                                   dpf_rows_by_active_type(b, model->type_vectors, width));
  if (!model->charge_vectors) return own;
  const dpf_linear_terms of_spin = {
      .x = dpf_lookup(b, rows, DPF_BY_SPIN, width, model->spin_vectors),
      .weights = from_row(&model->mix, width),
      .outputs = width};
  dpf_linear_terms mixed = activated(
      self, dpf_lookup(b, rows, DPF_BY_CHARGE, width, model->charge_vectors), &model->mix);
  mixed.near = dpf_as_is(dpf_linear(b, of_spin));
  mixed.residual = own;
  return dpf_linear(b, mixed);
}

static dpf_array first_nodes(const repflows *self, int rows) {
  return dpf_linear(self->b, (dpf_linear_terms){.near = dpf_as_is(type_vectors(self, rows)),
                                                .outputs = self->model->n_dim,
                                                .activation = self->model->activation});
}

static void start_edges(repflows *self) {
  const dpf_dpa3 *model = self->model;
  self->edges = dpf_geometry(self->b, 0);
  const dpf_array input = self->edges.of[model->edge_init_use_dist ? DPF_DISTANCE : DPF_ENV_RADIAL];
  dpf_linear_terms terms = activated(self, input, &model->edge_embedding);
  if (model->edge_init_use_dist) terms.activation.kind = DPF_LINEAR;
  self->e = dpf_linear(self->b, terms);
}

static void start_angles(repflows *self) {
  dpf_builder *b = self->b;
  const dpf_layer *embedding = &self->model->angle_embedding;
  const dpf_geometry_arrays near = dpf_geometry(b, 1);
  self->angle_weights = dpf_pair_dots(b, near.of[DPF_SWITCH]);
  self->a = dpf_product(
      b, (dpf_product_terms){.rows = ANGLES,
                             .weight = dpf_pair_dots(b, near.of[DPF_DIRECTION]),
                             .scale = dpf_scaled(b, embedding->weights, embedding->outputs,
                                                 (1 - 1e-6) / sqrt(M_PI)),
                             .width = embedding->outputs});
}

/* Rows of a layer's weights, as they act on the array before its compression. */
static const double *uncompressed(dpf_builder *b, const dpf_layer *compress, const dpf_layer *layer,
                                  int first_row) {
  const size_t outputs = layer->outputs, kept = compress->outputs;
  const double *rows = from_row(layer, first_row);
  double *weights = dpf_take(b, compress->inputs * outputs, sizeof *weights);
  if (!compress->weights) return memcpy(weights, rows, kept * outputs * sizeof *weights);
  for (size_t i = 0; i < (size_t)compress->inputs; i++)
    for (size_t k = 0; k < kept; k++)
      for (size_t n = 0; n < outputs; n++)
        weights[i * outputs + n] += compress->weights[i * kept + k] * rows[k * outputs + n];
  return weights;
}

static dpf_message_half angle_half(const repflows *self, const dpf_layer *layer,
                                   const double *scale) {
  dpf_builder *b = self->b;
  const dpf_layer *nodes = &self->layer->compress_n, *edges = &self->layer->compress_e;
  const int a_dim = dpf_width_of(b, self->a), edge_row = a_dim + nodes->outputs;
  return (dpf_message_half){.outputs = layer->outputs,
                            .on_x = layer->weights,
                            .on_center = uncompressed(b, nodes, layer, a_dim),
                            .on_far = uncompressed(b, edges, layer, edge_row),
                            .on_near = uncompressed(b, edges, layer, edge_row + edges->outputs),
                            .bias = bias_of(b, layer),
                            .scale = scale};
}

/* Returns m if `sums`. */
static dpf_array pass_along_angles(repflows *self, dpf_array near_e, bool updates, bool sums) {
  const dpf_repflow_layer *layer = self->layer;
  dpf_message_terms terms = {.x = self->a,
                             .near = near_e,
                             .far = near_e,
                             .center = self->n,
                             .activation = self->model->activation,
                             .weight = self->angle_weights};
  if (updates) terms.update = angle_half(self, &layer->angle_self, layer->a_residual);
  if (sums)
    terms.sum = angle_half(
        self, &layer->edge_angle_1,
        dpf_filled(self->b, layer->edge_angle_1.outputs, 1 / sqrt(self->model->angle_divisor)));
  const dpf_messages messages = dpf_pass_messages(self->b, &terms);
  if (updates) self->a = messages.updated;
  return messages.sum;
}

static dpf_message_half edge_half(const repflows *self, const dpf_layer *layer,
                                  const double *scale) {
  const int n_dim = self->model->n_dim;
  return (dpf_message_half){.outputs = layer->outputs,
                            .on_near = layer->weights,
                            .on_far = from_row(layer, n_dim),
                            .on_x = from_row(layer, 2 * n_dim),
                            .bias = bias_of(self->b, layer),
                            .scale = scale};
}

/* Returns `nodes` plus their messages, if there are `nodes`. */
static dpf_array pass_along_edges(repflows *self, bool updates, const double *shift,
                                  dpf_array nodes) {
  const dpf_repflow_layer *layer = self->layer;
  dpf_message_terms terms = {.x = self->e,
                             .near = self->n,
                             .far = self->n_of_sources,
                             .activation = self->model->activation,
                             .shift = shift,
                             .weight = self->edges.of[DPF_SWITCH],
                             .residual = nodes};
  if (updates) terms.update = edge_half(self, &layer->edge_self, layer->e_residuals[0]);
  if (nodes)
    terms.sum = edge_half(self, &layer->node_edge,
                          dpf_scaled(self->b, layer->n_residuals[2], self->model->n_dim,
                                     1 / self->model->edge_divisor));
  const dpf_messages messages = dpf_pass_messages(self->b, &terms);
  if (updates) self->e = messages.updated;
  return messages.sum;
}

static dpf_array nodes_before_messages(const repflows *self) {
  const dpf_repflow_layer *layer = self->layer;
  const dpf_array entries =
      dpf_symmetrize(self->b, self->edges.of[DPF_SWITCHED_VECTOR], self->e, self->n_of_sources,
                     self->model->axis, 1 / sqrt(3 * self->model->edge_divisor));
  const dpf_array own = add_layer(self, self->n, layer->n_residuals[0], self->n, &layer->node_self);
  return add_layer(self, own, layer->n_residuals[1], entries, &layer->node_sym);
}

static dpf_array near_edges_of(dpf_builder *b, dpf_array e) {
  return dpf_product(b, (dpf_product_terms){.rows = NEAR_EDGES, .x = {e, DPF_TO_WIDEST}});
}

static dpf_array add_to_near_edges(dpf_builder *b, dpf_array e, dpf_array change) {
  return dpf_product(
      b, (dpf_product_terms){
             .rows = NEAR_EDGES, .x = dpf_as_is(change), .sum_by = DPF_TO_WIDEST, .residual = e});
}

/* Most edges have no angles, and so gain this constant. NULL if they gain something else. */
static const double *gain_without_angles(const repflows *self) {
  const dpf_layer *layer = &self->layer->edge_angle_2;
  if (!self->model->update_angle || !self->model->smooth_edge_update) return NULL;
  double *gain = dpf_scaled(self->b, self->layer->e_residuals[1], layer->outputs, 1), slope;
  for (int n = 0; n < layer->outputs; n++)
    gain[n] *= dpf_activate(&self->model->activation, layer->bias ? layer->bias[n] : 0, &slope);
  return gain;
}

/* `e` already has the `gain`, if there is one. `seen` is e as the angles saw it. */
static void add_angles_to_edges(repflows *self, dpf_array m, const double *gain, dpf_array seen,
                                dpf_array near_e) {
  dpf_builder *b = self->b;
  const int width = dpf_width_of(b, m);
  dpf_linear_terms terms = activated(self, m, &self->layer->edge_angle_2);
  terms.scale = self->layer->e_residuals[1];
  if (gain) {
    terms.shift = dpf_scaled(b, gain, width, -1);
    self->e = add_to_near_edges(b, self->e, dpf_linear(b, terms));
    return;
  }
  const dpf_product_terms excess = {
      .rows = NEAR_EDGES, .x = dpf_as_is(near_e), .scale = dpf_filled(b, width, -1), .residual = m};
  terms.x = add_to_near_edges(b, seen, dpf_product(b, excess));
  terms.residual = self->e;
  self->e = dpf_linear(b, terms);
}

/* Only n is read after the last layer, so its e and the a before that are left as they are. */
static void update_side_by_side(repflows *self, int layers_left) {
  const dpf_array nodes = nodes_before_messages(self), seen = self->e;
  if (layers_left == 0 || !self->model->update_angle) {
    self->n = pass_along_edges(self, layers_left > 0, NULL, nodes);
    return;
  }
  const dpf_array near_e = near_edges_of(self->b, seen);
  const dpf_array m = pass_along_angles(self, near_e, layers_left > 1, true);
  const double *gain = gain_without_angles(self);
  self->n = pass_along_edges(self, true, gain, nodes);
  add_angles_to_edges(self, m, gain, seen, near_e);
}

static void update_in_turn(repflows *self) {
  pass_along_edges(self, true, NULL, 0);
  const dpf_array seen = self->e, near_e = near_edges_of(self->b, seen);
  pass_along_angles(self, near_e, true, false);
  const dpf_array m = pass_along_angles(self, near_e, false, true);
  const double *gain = gain_without_angles(self);
  if (gain)
    self->e = dpf_linear(self->b, (dpf_linear_terms){.near = dpf_as_is(seen),
                                                     .outputs = dpf_width_of(self->b, seen),
                                                     .shift = gain});
  add_angles_to_edges(self, m, gain, seen, near_e);
  self->n = pass_along_edges(self, false, NULL, nodes_before_messages(self));
}

int dpf_dpa3_forward(dpf_builder *b, const void *dpa3) {
  const dpf_dpa3 *model = dpa3;
  repflows self = {.b = b, .model = model};
  self.n = self.n_of_sources = first_nodes(&self, DPF_OWNED);
  if (dpf_source_rows(b) != DPF_OWNED) self.n_of_sources = first_nodes(&self, DPF_SOURCES);
  start_edges(&self);
  if (model->update_angle) start_angles(&self);
  for (int l = 0; l < model->layer_count; l++) {
    b->layer++;
    self.layer = &model->layers[l];
    if (l > 0) self.n_of_sources = dpf_exchange_features(b, self.n);
    if (model->sequential_update && model->update_angle) update_in_turn(&self);
    else update_side_by_side(&self, model->layer_count - 1 - l);
  }
  return model->concat_output_tebd ? dpf_concatenate(b, self.n, type_vectors(&self, DPF_OWNED))
                                   : self.n;
}
