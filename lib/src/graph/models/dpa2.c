#include "graph/models/dpa2.h"

#include <string.h>

#include "graph/embedding.h"
#include "model/net.h"

/* A net's output for each pair of active types, from its inputs after the first `skipped`. */
static const double *outputs_by_pair(dpf_builder *b, const dpf_dpa2 *model, int rows,
                                     const dpf_net *net, int skipped) {
  const int active_count = b->active_types->active_count, outputs = dpf_last_layer(net)->outputs;
  const size_t size = model->tebd_dim;
  const double *vectors = dpf_rows_by_active_type(b, model->type_vectors, model->tebd_dim);
  double *table = dpf_take(b, (size_t)active_count * active_count * outputs, sizeof *table);
  double *input = dpf_take(b, skipped + 2 * size, sizeof *input);
  double *scratch = dpf_take(b, dpf_net_scratch_size(net), sizeof *scratch);
  for (int pair = 0; pair < active_count * active_count; pair++) {
    const int active_types[] = {pair / active_count, pair % active_count},
              leader = rows < DPF_ANGLES;
    memcpy(input + skipped, vectors + active_types[leader] * size, size * sizeof *input);
    memcpy(input + skipped + size, vectors + active_types[!leader] * size, size * sizeof *input);
    memcpy(table + (size_t)pair * outputs, dpf_net_forward(net, input, scratch),
           outputs * sizeof *table);
  }
  return table;
}

static dpf_array by_pair(dpf_builder *b, const dpf_dpa2 *model, int rows, const dpf_net *net) {
  return dpf_lookup(b, rows, DPF_BY_ACTIVE_TYPE, dpf_last_layer(net)->outputs,
                    outputs_by_pair(b, model, rows, net, 0));
}

/* A layer's bias for each pair, with the share of any type vectors that follow its first input. */
static const double *biases_by_pair(dpf_builder *b, const dpf_dpa2 *model, int rows,
                                    const dpf_layer *layer) {
  dpf_layer sums = {layer->inputs, layer->outputs, layer->weights, layer->bias, NULL, {0}, false};
  return outputs_by_pair(b, model, rows, &(dpf_net){1, &sums}, 1);
}

/* The sums of a layer whose inputs are x and then type vectors. */
static dpf_linear_terms sums_with_types(dpf_builder *b, const dpf_dpa2 *model, dpf_array x,
                                        const dpf_layer *layer) {
  const int rows = dpf_shape_of(b, x).rows;
  const dpf_array of_types = dpf_lookup(b, rows, DPF_BY_ACTIVE_TYPE, layer->outputs,
                                        biases_by_pair(b, model, rows, layer));
  return (dpf_linear_terms){
      .x = x, .weights = layer->weights, .outputs = layer->outputs, .near = dpf_as_is(of_types)};
}

static dpf_array layer_with_types(dpf_builder *b, const dpf_dpa2 *model, dpf_array x,
                                  const dpf_layer *layer) {
  dpf_linear_terms terms = sums_with_types(b, model, x, layer);
  terms.activation = layer->activation;
  terms.scale = layer->idt;
  if (layer->residual) {
    const size_t inputs = layer->inputs, outputs = layer->outputs;
    dpf_layer copy = *layer;
    copy.weights = dpf_take(b, inputs * outputs, sizeof *copy.weights);
    copy.bias = dpf_filled(b, layer->outputs, 0);
    for (size_t n = 0; n < outputs; n++) copy.weights[n % inputs * outputs + n] = 1;
    terms.residual = dpf_linear(b, sums_with_types(b, model, x, &copy));
  }
  return dpf_linear(b, terms);
}

static dpf_array run_net(dpf_builder *b, const dpf_dpa2 *model,
                         const dpf_typed_embedding *embedding, dpf_array x) {
  const int rows = dpf_shape_of(b, x).rows;
  const dpf_layer *first = embedding->net.layers;
  dpf_array g = rows < DPF_ANGLES ? dpf_fused_embedding(b, x, &embedding->net,
                                                        biases_by_pair(b, model, rows, first))
                                  : 0;
  if (g) return g;
  g = embedding->gate.layers ? dpf_net_layer(b, x, first, dpf_as_is(0), dpf_as_is(0))
                             : layer_with_types(b, model, x, first);
  for (int l = 1; l < embedding->net.layer_count; l++)
    g = dpf_net_layer(b, g, &embedding->net.layers[l], dpf_as_is(0), dpf_as_is(0));
  return g;
}

static dpf_array embed(dpf_builder *b, const dpf_dpa2 *model, const dpf_typed_embedding *embedding,
                       dpf_array x, dpf_array w) {
  const int rows = dpf_shape_of(b, x).rows;
  const dpf_array g = run_net(b, model, embedding, x);
  if (!embedding->gate.layers) return g;
  return dpf_product(b,
                     (dpf_product_terms){.rows = rows,
                                         .x = dpf_as_is(g),
                                         .y = dpf_as_is(by_pair(b, model, rows, &embedding->gate)),
                                         .weight = w,
                                         .residual = g});
}

/* Through its rows of g1_transform, which take the entries by column and then by axis. */
static dpf_array repinit_term(dpf_builder *b, const dpf_dpa2 *model) {
  const int set = model->repinit.edge_set;
  const dpf_geometry_arrays edges = dpf_geometry(b, set);
  const dpf_array g =
      embed(b, model, &model->repinit, edges.of[DPF_ENV_RADIAL], edges.of[DPF_SWITCH]);
  const size_t width = dpf_width_of(b, g), axis = model->repinit_axis,
               outputs = model->g1_transform.outputs;
  double *weights = dpf_take(b, axis * width * outputs, sizeof *weights);
  for (size_t entry = 0; entry < axis * width; entry++)
    memcpy(weights + entry * outputs,
           model->g1_transform.weights + (entry % width * axis + entry / width) * outputs,
           outputs * sizeof *weights);
  const dpf_array entries = dpf_symmetrize(b, edges.of[DPF_ENV_MAT], g, 0, model->repinit_axis,
                                           1 / model->repinit.divisor);
  return dpf_linear(b,
                    (dpf_linear_terms){.x = entries, .weights = weights, .outputs = (int)outputs});
}

static dpf_array three_body_by_edge(dpf_builder *b, const dpf_dpa2 *model) {
  const dpf_typed_embedding *block = &model->three_body;
  const int angles = DPF_ANGLES + block->edge_set;
  const dpf_geometry_arrays edges = dpf_geometry(b, block->edge_set);
  const dpf_array vectors = edges.of[DPF_ENV_VECTOR];
  const dpf_array fused =
      block->gate.layers
          ? 0
          : dpf_fused_three_body(b, vectors, &block->net,
                                 biases_by_pair(b, model, angles, block->net.layers));
  if (fused) return fused;
  const dpf_array theta = dpf_pair_dots(b, vectors);
  const dpf_array g = embed(b, model, block, theta, dpf_pair_dots(b, edges.of[DPF_SWITCH]));
  return dpf_product(
      b, (dpf_product_terms){
             .rows = angles, .x = dpf_as_is(g), .weight = theta, .sum_by = DPF_TO_FIRST});
}

static dpf_array three_body_term(dpf_builder *b, const dpf_dpa2 *model) {
  const dpf_layer *transform = &model->g1_transform;
  const dpf_array by_edge = three_body_by_edge(b, model);
  const int set = model->three_body.edge_set, width = dpf_width_of(b, by_edge);
  const dpf_product_terms mean = {.rows = DPF_EDGES + set,
                                  .x = dpf_as_is(by_edge),
                                  .scale = dpf_filled(b, width, 1 / model->three_body.divisor),
                                  .sum_by = DPF_TO_CENTER};
  return dpf_linear(
      b, (dpf_linear_terms){.x = dpf_product(b, mean),
                            .weights = transform->weights +
                                       (size_t)(transform->inputs - width) * transform->outputs,
                            .outputs = transform->outputs});
}

static dpf_array type_vectors(dpf_builder *b, const dpf_dpa2 *model) {
  return dpf_lookup(b, DPF_OWNED, DPF_BY_ACTIVE_TYPE, model->tebd_dim,
                    dpf_rows_by_active_type(b, model->type_vectors, model->tebd_dim));
}

static dpf_array first_g1(dpf_builder *b, const dpf_dpa2 *model) {
  dpf_linear_terms sum = {.weights = model->tebd_transform.weights,
                          .outputs = model->g1_transform.outputs,
                          .activation = model->activation};
  sum.near = dpf_as_is(repinit_term(b, model));
  if (model->three_body.net.layers) sum.far = dpf_as_is(three_body_term(b, model));
  if (sum.weights) sum.x = type_vectors(b, model);
  return dpf_linear(b, sum);
}

static dpf_array add_layer(dpf_builder *b, const dpf_dpa2 *model, dpf_array to, const double *scale,
                           dpf_array x, const dpf_layer *layer) {
  return dpf_linear(b, (dpf_linear_terms){.x = x,
                                          .weights = layer->weights,
                                          .outputs = layer->outputs,
                                          .bias = layer->bias,
                                          .activation = model->activation,
                                          .scale = scale,
                                          .residual = to});
}

static dpf_array next_g1(dpf_builder *b, const dpf_dpa2 *model, const dpf_repformer_layer *layer,
                         const dpf_geometry_arrays *edges, dpf_array g1, dpf_array g2) {
  const int width = dpf_width_of(b, g1);
  const dpf_array of_sources = dpf_exchange_features(b, g1);
  const dpf_array entries = dpf_symmetrize(b, edges->of[DPF_SWITCHED_VECTOR], g2, of_sources,
                                           model->axis, 1 / sqrt(3 * model->symmetrize_divisor));
  const dpf_array filters = dpf_linear(
      b, (dpf_linear_terms){.x = g2, .weights = layer->proj_g1g2.weights, .outputs = width});
  const dpf_product_terms convolution = {
      .rows = DPF_EDGES + model->edge_set,
      .x = dpf_as_is(filters),
      .y = {of_sources, DPF_TO_SOURCE},
      .weight = edges->of[DPF_SWITCH],
      .scale = dpf_scaled(b, layer->g1_residuals[1], width, 1 / model->convolution_divisor),
      .sum_by = DPF_TO_CENTER,
      .residual = add_layer(b, model, g1, layer->g1_residuals[0], g1, &layer->g1_self)};
  return add_layer(b, model, dpf_product(b, convolution), layer->g1_residuals[2], entries,
                   &layer->linear_1);
}

/* Queries take the keys' weights, so that g2 itself serves as every head's keys. */
static const double *query_weights(dpf_builder *b, const dpf_layer *map_qk, size_t heads) {
  const size_t width = map_qk->inputs, stride = map_qk->outputs, hidden = stride / (2 * heads);
  double *weights = dpf_take(b, width * heads * width, sizeof *weights), *next = weights;
  for (size_t i = 0; i < width; i++)
    for (size_t head = 0; head < heads; head++)
      for (size_t j = 0; j < width; j++, next++)
        for (size_t at = head; at < stride; at += 2 * heads)
          *next += map_qk->weights[i * stride + at] * map_qk->weights[j * stride + at + heads] /
                   sqrt((double)hidden);
  return weights;
}

/* Likewise the output takes the values' weights, and attention's factor of 1 / sqrt(3). */
static const double *output_weights(dpf_builder *b, const dpf_repformer_layer *layer,
                                    size_t heads) {
  const size_t width = layer->map_v.inputs, stride = layer->map_v.outputs;
  double *weights = dpf_take(b, heads * width * width, sizeof *weights), *next = weights;
  for (size_t head = 0; head < heads; head++)
    for (size_t i = 0; i < width; i++)
      for (size_t j = 0; j < width; j++, next++)
        for (size_t at = head; at < stride; at += heads)
          *next += layer->map_v.weights[i * stride + at] * layer->head_map.weights[at * width + j] /
                   sqrt(3.0);
  return weights;
}

static const double *times(dpf_builder *b, const double *values, const double *factors, int count) {
  double *products = dpf_scaled(b, values, count, 1);
  for (int i = 0; i < count; i++) products[i] *= factors[i];
  return products;
}

static dpf_array next_g2(dpf_builder *b, const dpf_dpa2 *model, const dpf_repformer_layer *layer,
                         const dpf_geometry_arrays *edges, dpf_array g2) {
  const int width = dpf_width_of(b, g2), heads = model->heads;
  if (heads == 0) return add_layer(b, model, g2, layer->g2_residuals[0], g2, &layer->linear_2);
  const dpf_array queries =
      dpf_linear(b, (dpf_linear_terms){.x = g2,
                                       .weights = query_weights(b, &layer->map_qk, heads),
                                       .outputs = heads * width});
  const dpf_array attended = dpf_self_attention(b, g2, queries, edges->of[DPF_ENV_VECTOR],
                                                edges->of[DPF_SWITCH], model->attention_has_gate);
  const dpf_array output =
      dpf_linear(b, (dpf_linear_terms){.x = attended,
                                       .weights = output_weights(b, layer, heads),
                                       .outputs = width,
                                       .bias = layer->head_map.bias});
  const double *residual = layer->g2_residuals[1];
  return dpf_layer_norm(b, output,
                        (dpf_norm_terms){.centered = width,
                                         .variance_floor = model->variance_floor,
                                         .scale = times(b, layer->norm_scale, residual, width),
                                         .shift = times(b, layer->norm_shift, residual, width),
                                         .residual = add_layer(b, model, g2, layer->g2_residuals[0],
                                                               g2, &layer->linear_2)});
}

int dpf_dpa2_forward(dpf_builder *b, const void *dpa2) {
  const dpf_dpa2 *model = dpa2;
  dpf_array g1 = first_g1(b, model);
  const dpf_geometry_arrays edges = dpf_geometry(b, model->edge_set);
  dpf_array g2 = add_layer(b, model, 0, NULL, edges.of[DPF_ENV_RADIAL], &model->g2_embedding);
  for (int l = 0; l < model->layer_count; l++) {
    b->layer++;
    g1 = next_g1(b, model, &model->layers[l], &edges, g1, g2);
    if (l + 1 < model->layer_count) g2 = next_g2(b, model, &model->layers[l], &edges, g2);
  }
  return g1;
}
