/* DPA-4's norms and nets on atoms. */
#include "graph/models/dpa4_parts.h"

enum { TENSOR_BLOCK = 16 }; /* layers by degree and grids take channels in multiples of this */

dpf_array dpf_rms_norm(dpf_builder *b, dpf_array x, const double *scale, double floor) {
  return scale ? dpf_layer_norm(b, x, (dpf_norm_terms){.variance_floor = floor, .scale = scale})
               : x;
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

static dpf_array gate_blocks(dpf_builder *b, dpf_array x, dpf_array gates) {
  const int channels = dpf_width_of(b, gates);
  dpf_bilinear_terms gated = {.x = dpf_as_is(x),
                              .y = dpf_as_is(gates),
                              .channels = channels,
                              .outputs = dpf_width_of(b, x) / channels};
  for (int n = 0; n < gated.outputs; n++) dpf_add_term(b, &gated.terms, (dpf_term){n, n, 0, 1});
  return dpf_bilinear(b, gated);
}

/* x may have fewer degrees than the weights. */
dpf_array dpf_mix_channels(dpf_dpa4_program *self, dpf_array x, dpf_matrix by_degree,
                           dpf_array residual) {
  dpf_builder *b = self->b;
  const int degrees = self->model->lmax + 1, inputs = by_degree.rows / degrees;
  const int count = dpf_width_of(b, x) / inputs;
  if (b->program->options.shared_bytes && inputs % TENSOR_BLOCK == 0) {
    const dpf_matrix dense = dpf_zero_matrix(b, by_degree.rows, by_degree.columns);
    dpf_add_matrix_to(dense, 1, by_degree);
    return dpf_linear(b, (dpf_linear_terms){x, dense.values, dense.columns, count, degrees,
                                            .residual = residual});
  }
  for (int l = 0; l * l < count; l++) {
    const dpf_array mixed = dpf_through(b, dpf_slice(b, x, inputs, l * l, 2 * l + 1),
                                        dpf_row_part(by_degree, l, degrees), DPF_LINEAR, 0);
    residual = dpf_place(b, mixed, by_degree.columns, l * l, count, residual);
  }
  return residual;
}

dpf_array dpf_equivariant_norm(dpf_dpa4_program *self, dpf_array x, const dpf_dpa4_norm *norm,
                               dpf_array residual) {
  dpf_builder *b = self->b;
  if (!norm->scale.values) return residual ? dpf_times(b, x, 0, 0, residual) : x;
  const int channels = self->model->channels, width = dpf_width_of(b, x);
  double *weights = dpf_filled(b, width, 1.0 / channels / (self->model->lmax + 1));
  double *scale = dpf_filled(b, width, 0), *shift = dpf_filled(b, width, 0);
  for (int i = 0; i < width; i++) {
    const int l = dpf_degree_of(i / channels);
    weights[i] /= 2 * l + 1;
    scale[i] = *dpf_at(norm->scale, l, i % channels);
    if (l == 0) shift[i] = norm->bias[i];
  }
  return dpf_layer_norm(b, x,
                        (dpf_norm_terms){channels, weights, norm->floor, scale, shift, residual});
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
  dpf_bilinear_terms *whole = &self->grid_products[frames];
  if (!whole->outputs)
    *whole = dpf_grid_product_terms(b, own_lmax, frames, frames > 1 ? 1 : 1 / sqrt(own_lmax + 1.0));
  dpf_bilinear_terms product = *whole;
  product.x = dpf_as_is(left);
  product.y = dpf_as_is(right);
  product.channels = dpf_width_of(b, left) / whole->outputs;
  product.outputs = frames * dpf_coefficient_count(lmax);
  while (product.terms.items[product.terms.count - 1].out >= product.outputs) product.terms.count--;
  if (!b->program->options.shared_bytes || product.channels % TENSOR_BLOCK || lmax < own_lmax ||
      lmax > DPF_MOST_FUSED_DEGREE)
    product.to_grid.values = NULL;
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

/* A grid net's s and t: an input's scalars, times any weights. */
typedef struct {
  dpf_array scalars[2];
  dpf_matrix weights[2];
} scalar_pair;

/* f((s, t) weights) */
static dpf_array through_pair(dpf_builder *b, const scalar_pair *pair, dpf_matrix weights,
                              dpf_activation_kind f) {
  const dpf_matrix halves[] = {dpf_row_part(weights, 0, 2), dpf_row_part(weights, 1, 2)};
  const bool is_spread = pair->weights->values;
  const dpf_matrix first = dpf_zero_matrix(b, dpf_width_of(b, pair->scalars[0]), weights.columns);
  for (int i = 0; is_spread && i < 2; i++)
    dpf_add_matrix_product(first, pair->weights[i], halves[i]);
  if (is_spread) return dpf_through(b, pair->scalars[0], first, f, 0);
  dpf_add_matrix_to(first, 1, halves[0]);
  const dpf_array second = dpf_through(b, pair->scalars[1], halves[1], DPF_LINEAR, 0);
  return dpf_linear(b, (dpf_linear_terms){pair->scalars[0], first.values, first.columns,
                                          .near = dpf_as_is(second), .activation.kind = f});
}

/* Adds SiLU(s) t to the first block of x. */
static dpf_array add_gated_scalars(dpf_builder *b, const scalar_pair *pair, dpf_array x) {
  dpf_array s = pair->scalars[0], t = pair->scalars[1];
  if (pair->weights->values) {
    s = dpf_through(b, s, pair->weights[0], DPF_SILU, 0);
    t = dpf_through(b, t, pair->weights[1], DPF_LINEAR, 0);
  } else {
    s = dpf_linear(
        b, (dpf_linear_terms){
               .near = dpf_as_is(s), .outputs = dpf_width_of(b, s), .activation.kind = DPF_SILU});
  }
  dpf_bilinear_terms sum = {
      .x = dpf_as_is(s), .y = dpf_as_is(t), .channels = dpf_width_of(b, s), .residual = x};
  sum.outputs = dpf_width_of(b, x) / sum.channels;
  dpf_add_term(b, &sum.terms, (dpf_term){0, 0, 0, 1});
  return dpf_bilinear(b, sum);
}

dpf_array dpf_grid_net(dpf_dpa4_program *self, const dpf_dpa4_grid_net *net, dpf_array left,
                       dpf_array right, dpf_array residual) {
  dpf_builder *b = self->b;
  const int lmax =
      dpf_degree_of(dpf_width_of(b, residual ? residual : left) / net->contract.columns - 1);
  const int frames = net->frames, hidden = net->gate.columns, degrees = self->model->lmax + 1;
  const dpf_array inputs[] = {left, right ? right : left};
  const dpf_matrix spreads[] = {net->left, net->right};
  const dpf_matrix projections[] = {net->left_projection, net->right_projection};
  dpf_array factors[2];
  scalar_pair pair = {0};
  for (int i = 0; i < 2; i++) {
    factors[i] =
        dpf_mix_channels(self, inputs[i], projected(b, net, spreads[i], projections[i]), 0);
    const dpf_matrix to_scalars = dpf_column_part(dpf_row_part(spreads[i], 0, degrees), 0, frames);
    pair.scalars[i] =
        i && !right ? pair.scalars[0] : dpf_slice(b, inputs[i], to_scalars.rows, 0, 1);
    if (!right) pair.weights[i] = to_scalars;
  }
  dpf_array x = grid_product(self, frames, factors[0], factors[1], lmax);
  if (net->router.columns > 1)
    x = join_branches(b, x, dpf_row_softmax(b, through_pair(b, &pair, net->router, DPF_LINEAR)),
                      hidden);
  if (net->out_projection.values) x = dpf_through(b, x, net->out_projection, DPF_LINEAR, 0);
  x = gate_blocks(b, x, through_pair(b, &pair, net->gate, DPF_SIGMOID));
  x = add_gated_scalars(b, &pair, x);
  return dpf_mix_channels(self, x, net->contract, residual);
}
