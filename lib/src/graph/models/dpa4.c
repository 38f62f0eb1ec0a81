#include "graph/models/dpa4_parts.h"

static const double least_neighbor_count = 0.25, radial_norm_floor = 1e-7;

/* What only the start reads. */
typedef struct {
  dpf_array basis, envelope;
  dpf_array gate; /* on edges: from the bridge */
} start;

static dpf_matrix by_active_type(dpf_builder *b, dpf_matrix table) {
  return (dpf_matrix){dpf_rows_by_active_type(b, table.values, table.columns),
                      b->active_types->active_count, table.columns, table.columns};
}

/* For each pair of active types, the sum of the center's row and the neighbor's. */
static const double *pair_sums(dpf_builder *b, dpf_matrix of_center, dpf_matrix of_neighbor) {
  const int count = of_center.rows;
  const dpf_matrix table = dpf_zero_matrix(b, count * count, of_center.columns);
  for (int p = 0; p < table.rows; p++) {
    const dpf_matrix row = dpf_row_part(table, p, table.rows);
    dpf_add_matrix_to(row, 1, dpf_row_part(of_center, p / count, count));
    dpf_add_matrix_to(row, 1, dpf_row_part(of_neighbor, p % count, count));
  }
  return table.values;
}

/* For each edge: both atoms' rows by active type, and any row of the center's. */
static dpf_array pair_terms(dpf_builder *b, dpf_matrix of_type, dpf_array of_center) {
  const dpf_array types =
      dpf_lookup(b, DPF_EDGES, DPF_BY_ACTIVE_TYPE, of_type.columns, pair_sums(b, of_type, of_type));
  if (!of_center) return types;
  return dpf_product(b,
                     (dpf_product_terms){DPF_EDGES, {of_center, DPF_TO_CENTER}, .residual = types});
}

static dpf_array charge_and_spin(dpf_builder *b, const dpf_dpa4 *model) {
  if (!model->charge_vectors.values) return 0;
  const dpf_matrix tables[] = {model->charge_vectors, model->spin_vectors};
  dpf_operand terms[2];
  for (int i = 0; i < 2; i++) {
    const dpf_matrix mixed =
        dpf_matrix_product(b, tables[i], dpf_row_part(model->charge_spin_mix, i, 2));
    terms[i] = dpf_as_is(
        dpf_lookup(b, DPF_OWNED, i ? DPF_BY_SPIN : DPF_BY_CHARGE, model->channels, mixed.values));
  }
  return dpf_linear(b, (dpf_linear_terms){.outputs = model->channels,
                                          .bias = model->charge_spin_bias,
                                          .near = terms[0],
                                          .far = terms[1],
                                          .activation.kind = DPF_SILU});
}

/* It is in both atoms' type vectors. */
static dpf_array twice_the_condition(const dpf_dpa4_program *self) {
  if (!self->condition) return 0;
  return dpf_product(self->b,
                     (dpf_product_terms){DPF_OWNED, dpf_as_is(self->condition),
                                         .scale = dpf_filled(self->b, self->model->channels, 2)});
}

/* The radial net's last layer is left for those that follow to fold in. */
static void add_radial(dpf_dpa4_program *self, const start *first) {
  dpf_builder *b = self->b;
  const dpf_dpa4 *model = self->model;
  dpf_array x = first->basis;
  const dpf_dpa4_radial_layer *layer = model->radial_layers;
  for (; layer < model->radial_layers + model->radial_layer_count - 1; layer++) {
    x = dpf_through(b, x, layer->weights, layer->norm_scale ? DPF_LINEAR : DPF_SILU, 0);
    if (!layer->norm_scale) continue;
    x = dpf_rms_norm(b, x, layer->norm_scale, radial_norm_floor);
    x = dpf_linear(b, (dpf_linear_terms){.outputs = layer->weights.columns,
                                         .near = dpf_as_is(x),
                                         .activation.kind = DPF_SILU});
  }
  self->hidden = dpf_times(b, x, 0, first->envelope, 0);

  const int channels = model->channels, hidden = layer->weights.rows, width = hidden + channels;
  const dpf_array types =
      pair_terms(b, by_active_type(b, model->type_vectors), twice_the_condition(self));
  const int size = hidden % channels ? 1 : channels;
  self->radial = dpf_place(b, self->hidden, size, 0, width / size,
                           dpf_place(b, types, size, hidden / size, width / size, 0));
  self->radial_weights = dpf_zero_matrix(b, width, layer->weights.columns);
  dpf_add_matrix_to(self->radial_weights, 1, layer->weights);
  for (int n = 0; n < layer->weights.columns; n++)
    *dpf_at(self->radial_weights, hidden + n % channels, n) = 1;
}

dpf_dpa4_radial dpf_split_radial(const dpf_dpa4_program *self, dpf_matrix weights) {
  dpf_builder *b = self->b;
  dpf_matrix of_hidden = weights, of_vectors = weights;
  of_hidden.rows = dpf_width_of(b, self->hidden);
  of_vectors.values = dpf_at(weights, of_hidden.rows, 0);
  of_vectors.rows -= of_hidden.rows;
  dpf_dpa4_radial parts = {
      .of_distance = dpf_through(b, self->hidden, of_hidden, DPF_LINEAR, 0),
      .of_type = dpf_matrix_product(b, by_active_type(b, self->model->type_vectors), of_vectors)};
  if (self->condition)
    parts.of_center = dpf_through(b, twice_the_condition(self), of_vectors, DPF_LINEAR, 0);
  return parts;
}

dpf_array dpf_radial_product(const dpf_dpa4_program *self, dpf_matrix weights) {
  dpf_builder *b = self->b;
  if (!b->program->options.shared_bytes)
    return dpf_through(b, self->radial, weights, DPF_LINEAR, 0);
  const dpf_dpa4_radial parts = dpf_split_radial(self, weights);
  return dpf_tabulated(b, self->distance, parts.of_distance,
                       pair_terms(b, parts.of_type, parts.of_center));
}

static dpf_radial_sum_terms sum_of(const dpf_dpa4_program *self, dpf_array x, int lmax,
                                   dpf_array weight) {
  return (dpf_radial_sum_terms){lmax, self->distance,  self->direction, self->wigner,
                                x,    .weight = weight};
}

/* Its entries are [axis][width], and lack the factor n^2. */
static dpf_array describe_environment(const dpf_dpa4_program *self, const start *first) {
  dpf_builder *b = self->b;
  const dpf_dpa4_env_seed *seed = &self->model->env_seed;
  const dpf_matrix types = by_active_type(b, seed->type_vectors);
  dpf_matrix of_basis = seed->layers[0], of_types = of_basis;
  of_basis.rows = seed->basis_layers[1].columns;
  of_types.values = dpf_at(of_types, of_basis.rows, 0);
  of_types.rows -= of_basis.rows;
  const dpf_array hidden =
      dpf_through(b, dpf_through(b, first->basis, seed->basis_layers[0], DPF_SILU, 0),
                  dpf_matrix_product(b, seed->basis_layers[1], of_basis), DPF_LINEAR, 0);
  const dpf_array inverse = dpf_apply(b, self->distance, (dpf_function_terms){.kind = DPF_INVERSE});
  dpf_radial_sum_terms sum =
      sum_of(self, hidden, 1, dpf_times(b, first->envelope, inverse, first->gate, 0));
  sum.pair_biases = pair_sums(b, dpf_matrix_product(b, types, dpf_row_part(of_types, 1, 2)),
                              dpf_matrix_product(b, types, dpf_row_part(of_types, 0, 2)));
  const dpf_operand moments =
      dpf_as_is(dpf_through(b, dpf_radial_sum(b, sum), seed->layers[1], DPF_LINEAR, 0));
  dpf_bilinear_terms entries = {DPF_SCALING, moments, moments, seed->layers[1].columns,
                                .outputs = seed->axis};
  for (int a = 0; a < seed->axis; a++)
    for (int d = 0; d < dpf_coefficient_count(1); d++)
      dpf_add_term(b, &entries.terms, (dpf_term){a, d, d * entries.channels + a, 1});
  return dpf_bilinear(b, entries);
}

static dpf_array scale_and_shift(const dpf_dpa4_program *self, dpf_array types, dpf_array entries) {
  dpf_builder *b = self->b;
  const dpf_dpa4_env_seed *seed = &self->model->env_seed;
  const int channels = self->model->channels, count = seed->output.rows, width = count / seed->axis;
  const dpf_matrix output = dpf_zero_matrix(b, count, 2 * channels);
  for (int n = 0; n < count; n++)
    dpf_add_matrix_to(dpf_row_part(output, n, count), 1,
                      dpf_row_part(seed->output, n % width * seed->axis + n / width, count));
  dpf_array terms[2];
  for (int i = 0; i < 2; i++) {
    dpf_array logits = dpf_through(b, entries, dpf_column_part(output, i, 2), DPF_LINEAR, 0);
    logits = dpf_rms_norm(b, logits, seed->norm_scales[i], self->model->eps);
    terms[i] =
        dpf_linear(b, (dpf_linear_terms){.outputs = channels,
                                         .near = dpf_as_is(logits),
                                         .activation.kind = DPF_TANH,
                                         .scale = dpf_filled(b, channels, seed->strengths[i]),
                                         .residual = i ? types : 0});
  }
  return dpf_times(b, terms[0], types, 0, terms[1]);
}

/* Without the factor n. Its scalars are zero. */
static dpf_array sum_harmonics(dpf_dpa4_program *self, const start *first) {
  dpf_builder *b = self->b;
  const dpf_dpa4 *model = self->model;
  const int degrees = model->lmax + 1;
  const dpf_matrix last = model->radial_layers[model->radial_layer_count - 1].weights;
  const dpf_matrix by_degree = dpf_zero_matrix(b, degrees * last.rows, model->channels);
  for (int l = 1; l < degrees; l++)
    dpf_add_matrix_to(dpf_row_part(by_degree, l, degrees), 1, dpf_column_part(last, l, degrees));
  const dpf_array sums = dpf_radial_sum(b, sum_of(self, self->hidden, model->lmax, first->gate));
  return dpf_mix_channels(self, sums, by_degree, 0);
}

static dpf_array first_features(dpf_dpa4_program *self, const start *first) {
  dpf_builder *b = self->b;
  const dpf_dpa4 *model = self->model;
  dpf_array scalars = dpf_lookup(b, DPF_OWNED, DPF_BY_ACTIVE_TYPE, model->channels,
                                 by_active_type(b, model->type_vectors).values);
  dpf_array rest = 0;
  if (self->condition) scalars = dpf_times(b, self->condition, 0, 0, scalars);
  if (model->env_seed.axis) {
    const dpf_array count = dpf_product(b, (dpf_product_terms){.rows = DPF_EDGES,
                                                               .x = dpf_as_is(first->envelope),
                                                               .y = dpf_as_is(first->envelope),
                                                               .sum_by = DPF_TO_CENTER});
    const dpf_array n =
        dpf_apply(b, count, (dpf_function_terms){DPF_INVERSE_ROOT, .factor = least_neighbor_count});
    const dpf_array entries = describe_environment(self, first);
    scalars = scale_and_shift(self, scalars, dpf_times(b, entries, 0, dpf_times(b, n, n, 0, 0), 0));
    rest = dpf_times(b, sum_harmonics(self, first), 0, n, 0);
  }
  return dpf_place(b, scalars, model->channels, 0, dpf_coefficient_count(model->lmax), rest);
}

/* ---- The bridge to ZBL ---- */

/* A sum by center would give the same gates, but not DeePMD-kit's per-atom virials. */
static void clamp_close_pairs(dpf_dpa4_program *self, start *first) {
  dpf_builder *b = self->b;
  const dpf_dpa4_bridge *bridge = &self->model->bridge;
  dpf_function_terms function = {DPF_CLAMP, 1, bridge->outer, &bridge->inner};
  self->distance = dpf_apply(b, self->distance, function);
  function.kind = DPF_LOG_SWITCH;
  const dpf_array logs =
      dpf_product(b, (dpf_product_terms){.rows = DPF_EDGES,
                                         .x = dpf_as_is(dpf_apply(b, self->distance, function)),
                                         .sum_by = DPF_TO_SOURCE});
  const dpf_array gates =
      dpf_apply(b, dpf_sum_onto_owners(b, logs), (dpf_function_terms){.kind = DPF_EXP});
  first->gate =
      dpf_product(b, (dpf_product_terms){.rows = DPF_EDGES,
                                         .x = {dpf_exchange_features(b, gates), DPF_TO_SOURCE}});
}

/* ---- The whole ---- */

static dpf_array begin(dpf_dpa4_program *self, const dpf_geometry_arrays *geometry) {
  dpf_builder *b = self->b;
  const dpf_dpa4 *model = self->model;
  start first = {0};
  self->condition = charge_and_spin(b, model);
  self->direction = geometry->of[DPF_DIRECTION];
  self->distance = geometry->of[DPF_DISTANCE];
  if (model->bridge.charges) clamp_close_pairs(self, &first);
  first.envelope = dpf_apply(b, self->distance, model->envelope);
  const dpf_array basis = dpf_apply(b, self->distance, model->basis);
  first.basis = dpf_times(b, basis, 0, dpf_apply(b, self->distance, model->basis_envelope), 0);
  self->wigner = dpf_wigner_rows(b, self->direction, model->lmax);
  dpf_bilinear_terms squares = {.x = dpf_as_is(first.envelope),
                                .y = dpf_as_is(first.envelope),
                                .channels = 1,
                                .outputs = model->heads};
  for (int h = 0; h < model->heads; h++) dpf_add_term(b, &squares.terms, (dpf_term){h, 0, 0, 1});
  if (first.gate) squares.y = dpf_as_is(dpf_times(b, first.envelope, first.gate, 0, 0));
  self->edge_weights = dpf_bilinear(b, squares);
  add_radial(self, &first);
  return first_features(self, &first);
}

static dpf_array add_block(dpf_dpa4_program *self, const dpf_dpa4_block *block, dpf_array x) {
  dpf_array change = dpf_convolve(self, block, dpf_equivariant_norm(self, x, &block->before, 0));
  x = dpf_equivariant_norm(self, change, &block->after, x);
  for (const dpf_dpa4_ffn *ffn = block->ffns; ffn < block->ffns + self->model->ffn_count; ffn++) {
    const dpf_array normed = dpf_equivariant_norm(self, x, &ffn->before, 0);
    const bool norms_after = ffn->after.scale.values;
    change = dpf_grid_net(self, &ffn->net, normed, 0, norms_after ? 0 : x);
    x = norms_after ? dpf_equivariant_norm(self, change, &ffn->after, x) : change;
  }
  return x;
}

static dpf_array read_out(dpf_dpa4_program *self, dpf_array x) {
  dpf_builder *b = self->b;
  const dpf_dpa4 *model = self->model;
  for (int r = 0; r < model->readout_count; r++) {
    const dpf_dpa4_grid_net *net = &model->readouts[r];
    const int lmax = net->frames && r < model->readout_count - 1 ? model->lmax : 0;
    const dpf_array kept = dpf_slice(b, x, model->channels, 0, dpf_coefficient_count(lmax));
    if (net->frames) {
      x = dpf_grid_net(self, net, x, 0, kept);
    } else {
      const dpf_array value = dpf_through(b, kept, net->left, DPF_LINEAR, 0);
      const dpf_array gate = dpf_through(b, kept, net->right, DPF_SILU, 0);
      x = dpf_through(b, dpf_times(b, value, gate, 0, 0), net->contract, DPF_LINEAR, kept);
    }
  }
  return x;
}

int dpf_dpa4_forward(dpf_builder *b, const void *weights) {
  const dpf_dpa4 *model = weights;
  dpf_dpa4_program self = {.b = b, .model = model};
  b->program->recomputes_atoms = b->program->options.shared_bytes;
  b->program->halves_virials = model->halves_virials;
  const dpf_geometry_arrays geometry = dpf_geometry(b, 0);
  const dpf_array repelled = dpf_repulsion(b, &model->bridge, geometry.of[DPF_DISTANCE]);
  dpf_array x = begin(&self, &geometry);
  for (int n = 0; n < model->block_count; n++) {
    b->layer++;
    x = add_block(&self, &model->blocks[n], x);
  }
  return dpf_dpa4_entries(b, model, read_out(&self, x), repelled);
}
