/* DPA-4's norms and nets on atoms. */
#include "graph/models/dpa4_parts.h"

/* 1 / sqrt(floor + the mean over degrees of the mean square of each). */
static dpf_array per_root_mean_square(dpf_builder *b, dpf_array x, int lmax, double floor) {
  const int count = dpf_coefficient_count(lmax), channels = dpf_width_of(b, x) / count;
  dpf_bilinear_terms squares = {DPF_CONTRACTING, dpf_as_is(x), dpf_as_is(x), channels,
                                .outputs = 1};
  for (int d = 0; d < count; d++)
    dpf_add_term(b, &squares.terms,
                 (dpf_term){0, d, d, 1.0 / channels / (lmax + 1) / (2 * dpf_degree_of(d) + 1)});
  return dpf_apply(b, dpf_bilinear(b, squares),
                   (dpf_function_terms){DPF_INVERSE_ROOT, .factor = floor});
}

dpf_array dpf_rms_norm(dpf_builder *b, dpf_array x, const double *scale, double floor) {
  if (!scale) return x;
  return dpf_product(b, (dpf_product_terms){.rows = dpf_shape_of(b, x).rows,
                                            .x = dpf_as_is(x),
                                            .weight = per_root_mean_square(b, x, 0, floor),
                                            .scale = scale});
}

/* As 1 / the sum of exp(another logit - its own), so that only differences can overflow. */
dpf_array dpf_row_softmax(dpf_builder *b, dpf_array logits) {
  const int count = dpf_width_of(b, logits), pairs = count * count;
  dpf_bilinear_terms gaps = {.x = dpf_as_is(logits), .channels = 1, .outputs = pairs};
  dpf_bilinear_terms sums = {.channels = 1, .outputs = count};
  for (int p = 0; p < pairs; p++) {
    dpf_add_term(b, &gaps.terms, (dpf_term){p, p % count, 0, 1});
    dpf_add_term(b, &gaps.terms, (dpf_term){p, p / count, 0, -1});
    dpf_add_term(b, &sums.terms, (dpf_term){p / count, p, 0, 1});
  }
  sums.x = dpf_as_is(dpf_apply(b, dpf_bilinear(b, gaps), (dpf_function_terms){.kind = DPF_EXP}));
  return dpf_apply(b, dpf_bilinear(b, sums), (dpf_function_terms){.kind = DPF_INVERSE});
}

dpf_array dpf_gate_blocks(dpf_builder *b, dpf_bilinear_form form, dpf_array x, dpf_array y,
                          int channels) {
  const int gates = dpf_width_of(b, y) / (form == DPF_SCALING ? 1 : channels);
  dpf_bilinear_terms gated = {form, dpf_as_is(x), dpf_as_is(y), channels,
                              .outputs = dpf_width_of(b, x) / channels};
  for (int n = 0; n < gated.outputs; n++)
    dpf_add_term(b, &gated.terms, (dpf_term){n, n, n % gates, 1});
  return dpf_bilinear(b, gated);
}

/* x may have fewer degrees than the weights. */
dpf_array dpf_mix_channels(dpf_dpa4_program *self, dpf_array x, dpf_matrix by_degree,
                           dpf_array residual) {
  dpf_builder *b = self->b;
  const int degrees = self->model->lmax + 1, inputs = by_degree.rows / degrees;
  const int count = dpf_width_of(b, x) / inputs;
  for (int l = 0; l * l < count; l++) {
    const dpf_array mixed = dpf_through(b, dpf_slice(b, x, inputs, l * l, 2 * l + 1),
                                        dpf_row_part(by_degree, l, degrees), DPF_LINEAR, 0);
    residual = dpf_place(b, mixed, by_degree.columns, l * l, count, residual);
  }
  return residual;
}

dpf_array dpf_equivariant_norm(dpf_dpa4_program *self, dpf_array x, const dpf_dpa4_norm *norm) {
  if (!norm->scale.values) return x;
  dpf_builder *b = self->b;
  const int channels = self->model->channels, width = dpf_width_of(b, x);
  const dpf_matrix averaging = dpf_zero_matrix(b, width, 1);
  const dpf_matrix biases = dpf_zero_matrix(b, b->active_types->active_count, width);
  double *on_scalars = dpf_filled(b, width, 0), *scales = dpf_filled(b, width, 0);
  for (int i = 0; i < width; i++)
    scales[i] = *dpf_at(norm->scale, dpf_degree_of(i / channels), i % channels);
  for (int c = 0; c < channels; c++) {
    averaging.values[c] = 1.0 / channels;
    on_scalars[c] = -1;
    for (int k = 0; k < biases.rows; k++) *dpf_at(biases, k, c) = norm->bias[c];
  }
  const dpf_array centered =
      dpf_product(b, (dpf_product_terms){.rows = DPF_OWNED,
                                         .weight = dpf_through(b, x, averaging, DPF_LINEAR, 0),
                                         .scale = on_scalars,
                                         .width = width,
                                         .residual = x});
  const dpf_array weight = per_root_mean_square(b, centered, self->model->lmax, norm->floor);
  const dpf_array bias = dpf_lookup(b, DPF_OWNED, DPF_BY_ACTIVE_TYPE, width, biases.values);
  return dpf_product(b, (dpf_product_terms){.rows = DPF_OWNED,
                                            .x = dpf_as_is(centered),
                                            .weight = weight,
                                            .scale = scales,
                                            .residual = bias});
}

/* ---- Grid nets ---- */

/* The weights that spread an input, with its projection folded in. */
static dpf_matrix projected(dpf_builder *b, const dpf_dpa4_grid_net *net, dpf_matrix own,
                            dpf_matrix projection) {
  if (!projection.values) return own;
  const int frames = net->frames, inputs = projection.rows * frames / own.columns;
  const dpf_matrix folded = dpf_zero_matrix(b, own.rows, frames * projection.columns);
  for (int k = 0; k < frames; k++)
    for (int i = 0; i < inputs; i++) {
      const dpf_matrix spread = inputs == 1 ? own : i == 0 ? net->left : net->right;
      dpf_add_matrix_product(dpf_column_part(folded, k, frames), dpf_column_part(spread, k, frames),
                             dpf_row_part(projection, i, inputs));
    }
  return folded;
}

static dpf_array grid_product(dpf_dpa4_program *self, int frames, dpf_array left, dpf_array right,
                              int lmax) {
  dpf_builder *b = self->b;
  const int own_lmax = self->model->lmax;
  dpf_terms *all = &self->grid_terms[frames];
  if (!all->count) {
    *all = dpf_grid_product_terms(b, own_lmax, frames);
    for (int t = 0; frames == 1 && t < all->count; t++)
      all->items[t].factor /= sqrt(own_lmax + 1.0);
  }
  dpf_bilinear_terms product = {
      .x = dpf_as_is(left),
      .y = dpf_as_is(right),
      .channels = dpf_width_of(b, left) / frames / dpf_coefficient_count(own_lmax),
      .outputs = frames * dpf_coefficient_count(lmax),
      .terms = *all};
  while (all->items[product.terms.count - 1].out >= product.outputs) product.terms.count--;
  return dpf_bilinear(b, product);
}

static dpf_array join_branches(dpf_builder *b, dpf_array x, dpf_array weights, int channels) {
  const int branches = dpf_width_of(b, weights), blocks = dpf_width_of(b, x) / channels;
  dpf_bilinear_terms sum = {DPF_SCALING, dpf_as_is(x), dpf_as_is(weights), channels,
                            .outputs = blocks / branches};
  for (int n = 0; n < blocks; n++)
    dpf_add_term(b, &sum.terms, (dpf_term){n / branches, n, n % branches, 1});
  return dpf_bilinear(b, sum);
}

dpf_array dpf_grid_net(dpf_dpa4_program *self, const dpf_dpa4_grid_net *net, dpf_array left,
                       dpf_array right, int lmax) {
  dpf_builder *b = self->b;
  const int frames = net->frames, hidden = net->gate.columns, degrees = self->model->lmax + 1;
  const dpf_array inputs[] = {left, right ? right : left};
  const dpf_matrix spreads[] = {net->left, net->right};
  const dpf_matrix projections[] = {net->left_projection, net->right_projection};
  dpf_array factors[2], scalars[2], pair = 0;
  for (int i = 0; i < 2; i++) {
    factors[i] =
        dpf_mix_channels(self, inputs[i], projected(b, net, spreads[i], projections[i]), 0);
    const dpf_matrix to_scalars = dpf_column_part(dpf_row_part(spreads[i], 0, degrees), 0, frames);
    scalars[i] = dpf_slice(b, inputs[i], to_scalars.rows, 0, 1);
    if (!right) scalars[i] = dpf_through(b, scalars[i], to_scalars, DPF_LINEAR, 0);
    pair = dpf_place(b, scalars[i], hidden, i, 2, pair);
  }
  dpf_array x = grid_product(self, frames, factors[0], factors[1], lmax);
  if (net->router.columns > 1)
    x = join_branches(b, x, dpf_row_softmax(b, dpf_through(b, pair, net->router, DPF_LINEAR, 0)),
                      hidden);
  if (net->out_projection.values) x = dpf_through(b, x, net->out_projection, DPF_LINEAR, 0);
  const dpf_array gates = dpf_through(b, pair, net->gate, DPF_SIGMOID, 0);
  const dpf_array activated = dpf_linear(
      b, (dpf_linear_terms){
             .near = dpf_as_is(scalars[0]), .outputs = hidden, .activation.kind = DPF_SILU});
  const dpf_array added = dpf_times(b, activated, scalars[1], 0, 0);
  x = dpf_gate_blocks(b, DPF_BY_CHANNEL, x, gates, hidden);
  x = dpf_place(b, added, hidden, 0, dpf_width_of(b, x) / hidden, x);
  return dpf_mix_channels(self, x, net->contract, 0);
}
