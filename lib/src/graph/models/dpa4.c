#include "graph/models/dpa4_parts.h"

static const double least_neighbor_count = 0.25, radial_norm_floor = 1e-7;

/* What only the start reads. */
typedef struct {
  dpf_array distance, basis, envelope, hidden; /* hidden: v times the radial net's last input */
  dpf_array condition;                         /* on atoms: from the charge and the spin */
  dpf_array gate;                              /* on edges: from the bridge */
} start;

static dpf_matrix by_active_type(dpf_builder *b, dpf_matrix table) {
  return (dpf_matrix){dpf_rows_by_active_type(b, table.values, table.columns),
                      b->active_types->active_count, table.columns, table.columns};
}

/* For each edge, the sum of a row for its center's active type and one for its neighbor's. */
static dpf_array pair_sums(dpf_builder *b, dpf_matrix of_center, dpf_matrix of_neighbor) {
  const int count = of_center.rows;
  const dpf_matrix table = dpf_zero_matrix(b, count * count, of_center.columns);
  for (int p = 0; p < table.rows; p++) {
    const dpf_matrix row = dpf_row_part(table, p, table.rows);
    dpf_add_matrix_to(row, 1, dpf_row_part(of_center, p / count, count));
    dpf_add_matrix_to(row, 1, dpf_row_part(of_neighbor, p % count, count));
  }
  return dpf_lookup(b, DPF_EDGES, DPF_BY_ACTIVE_TYPE, table.columns, table.values);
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

/* The radial net's last layer is left for those that follow to fold in. */
static void add_radial(dpf_dpa4_program *self, start *first) {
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
  first->hidden = dpf_times(b, x, 0, first->envelope, 0);

  const int channels = model->channels, hidden = layer->weights.rows, width = hidden + channels;
  const dpf_matrix vectors = by_active_type(b, model->type_vectors);
  dpf_array types = pair_sums(b, vectors, vectors);
  if (first->condition)
    types = dpf_product(b, (dpf_product_terms){.rows = DPF_EDGES,
                                               .x = {first->condition, DPF_TO_CENTER},
                                               .scale = dpf_filled(b, channels, 2),
                                               .residual = types});
  const int size = hidden % channels ? 1 : channels;
  self->radial = dpf_place(b, first->hidden, size, 0, width / size,
                           dpf_place(b, types, size, hidden / size, width / size, 0));
  self->radial_weights = dpf_zero_matrix(b, width, layer->weights.columns);
  dpf_add_matrix_to(self->radial_weights, 1, layer->weights);
  for (int n = 0; n < layer->weights.columns; n++)
    *dpf_at(self->radial_weights, hidden + n % channels, n) = 1;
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
  const dpf_array by_types =
      pair_sums(b, dpf_matrix_product(b, types, dpf_row_part(of_types, 1, 2)),
                dpf_matrix_product(b, types, dpf_row_part(of_types, 0, 2)));
  const dpf_array hidden = dpf_linear(
      b,
      (dpf_linear_terms){.x = dpf_through(b, first->basis, seed->basis_layers[0], DPF_SILU, 0),
                         .weights = dpf_matrix_product(b, seed->basis_layers[1], of_basis).values,
                         .outputs = of_basis.columns,
                         .near = dpf_as_is(by_types),
                         .activation.kind = DPF_SILU});
  const dpf_array inverse =
      dpf_apply(b, first->distance, (dpf_function_terms){.kind = DPF_INVERSE});
  dpf_bilinear_terms env_mat = {
      .x = dpf_as_is(self->wigner),
      .y = dpf_as_is(dpf_times(b, first->envelope, inverse, first->gate, 0)),
      .channels = 1,
      .outputs = dpf_coefficient_count(1)};
  for (int d = 0; d < env_mat.outputs; d++)
    dpf_add_term(b, &env_mat.terms, (dpf_term){d, DPF_WIGNER_ROWS * d, 0, 1});
  const dpf_array embedded = dpf_through(b, hidden, seed->layers[1], DPF_LINEAR, 0);
  return dpf_symmetrize(b, dpf_bilinear(b, env_mat), embedded, 0, seed->axis, 1);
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
static dpf_array sum_harmonics(const dpf_dpa4_program *self, const start *first) {
  dpf_builder *b = self->b;
  const dpf_dpa4 *model = self->model;
  dpf_matrix above_scalars = model->radial_layers[model->radial_layer_count - 1].weights;
  above_scalars.values += model->channels;
  above_scalars.columns -= model->channels;
  const dpf_array hidden =
      first->gate ? dpf_times(b, first->hidden, 0, first->gate, 0) : first->hidden;
  dpf_bilinear_terms sum = {DPF_SCALING,
                            dpf_as_is(dpf_through(b, hidden, above_scalars, DPF_LINEAR, 0)),
                            dpf_as_is(self->wigner),
                            model->channels,
                            dpf_coefficient_count(model->lmax),
                            .sums_by_center = true};
  for (int d = 1; d < sum.outputs; d++)
    dpf_add_term(b, &sum.terms, (dpf_term){d, dpf_degree_of(d) - 1, DPF_WIGNER_ROWS * d, 1});
  return dpf_bilinear(b, sum);
}

static dpf_array first_features(const dpf_dpa4_program *self, const start *first) {
  dpf_builder *b = self->b;
  const dpf_dpa4 *model = self->model;
  dpf_array scalars = dpf_lookup(b, DPF_OWNED, DPF_BY_ACTIVE_TYPE, model->channels,
                                 by_active_type(b, model->type_vectors).values);
  dpf_array rest = 0;
  if (first->condition) scalars = dpf_times(b, first->condition, 0, 0, scalars);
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

static void clamp_close_pairs(dpf_builder *b, const dpf_dpa4_bridge *bridge, start *first) {
  dpf_function_terms function = {DPF_CLAMP, 1, bridge->outer, &bridge->inner};
  first->distance = dpf_apply(b, first->distance, function);
  function.kind = DPF_LOG_SWITCH;
  const dpf_array logs =
      dpf_product(b, (dpf_product_terms){.rows = DPF_EDGES,
                                         .x = dpf_as_is(dpf_apply(b, first->distance, function)),
                                         .sum_by = DPF_TO_CENTER});
  const dpf_array gates = dpf_apply(b, logs, (dpf_function_terms){.kind = DPF_EXP});
  first->gate =
      dpf_product(b, (dpf_product_terms){.rows = DPF_EDGES,
                                         .x = {dpf_exchange_features(b, gates), DPF_TO_SOURCE}});
}

/* ---- The whole ---- */

static dpf_array begin(dpf_dpa4_program *self, const dpf_geometry_arrays *geometry) {
  dpf_builder *b = self->b;
  const dpf_dpa4 *model = self->model;
  start first = {.condition = charge_and_spin(b, model)};
  first.distance = geometry->of[DPF_DISTANCE];
  if (model->bridge.charges) clamp_close_pairs(b, &model->bridge, &first);
  first.envelope = dpf_apply(b, first.distance, model->envelope);
  const dpf_array basis = dpf_apply(b, first.distance, model->basis);
  first.basis = dpf_times(b, basis, 0, dpf_apply(b, first.distance, model->basis_envelope), 0);
  self->wigner = dpf_wigner_rows(b, geometry->of[DPF_DIRECTION], model->lmax);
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
  dpf_array change = dpf_convolve(self, block, dpf_equivariant_norm(self, x, &block->before));
  x = dpf_times(self->b, dpf_equivariant_norm(self, change, &block->after), 0, 0, x);
  for (const dpf_dpa4_ffn *ffn = block->ffns; ffn < block->ffns + self->model->ffn_count; ffn++) {
    change = dpf_grid_net(self, &ffn->net, dpf_equivariant_norm(self, x, &ffn->before), 0,
                          self->model->lmax);
    x = dpf_times(self->b, dpf_equivariant_norm(self, change, &ffn->after), 0, 0, x);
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
      x = dpf_times(b, dpf_grid_net(self, net, x, 0, lmax), 0, 0, kept);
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
