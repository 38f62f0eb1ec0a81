/* DPA-4's work in the edges' frames, as plain ops. The rows of W are kept there: for m = 0 the
 * degrees from 0, and for m = -1 and then m = 1 those from 1. */
#include "graph/models/dpa4_parts.h"

typedef struct {
  dpf_builder *b;
  const dpf_dpa4_program *program;
  const dpf_dpa4 *model;
  dpf_array *local; /* the features, by |m| */
} frames;

static int size_of_order(const frames *self, int order) {
  return order ? 2 * self->model->lmax : self->model->lmax + 1;
}

/* The block of a row of W and a degree, in the array for that |m|. */
static int local_block(const frames *self, int row, int degree) {
  return row ? (row - 1) * self->model->lmax + degree - 1 : degree;
}

/* ---- Into the edges' frames ---- */

/* Gives both arrays of `local` in turn. */
static dpf_array turn_sources(const frames *self, dpf_array sources) {
  const int lmax = self->model->lmax;
  dpf_bilinear_terms turned = {DPF_SCALING,
                               {sources, DPF_TO_SOURCE},
                               dpf_as_is(self->program->wigner),
                               self->model->stream_width,
                               .outputs = 3 * lmax + 1};
  for (int d = 0; d < dpf_coefficient_count(lmax); d++)
    for (int row = 0; row < (d ? DPF_WIGNER_ROWS : 1); row++)
      dpf_add_term(self->b, &turned.terms,
                   (dpf_term){local_block(self, row, dpf_degree_of(d)) + (row ? lmax + 1 : 0), d,
                              DPF_WIGNER_ROWS * d + row, 1});
  return dpf_bilinear(self->b, turned);
}

static void mix_degrees(const frames *self, dpf_array turned, dpf_array kernel, int order) {
  const dpf_dpa4_radial_mode mode = self->model->radial_mode;
  const int degrees = self->model->lmax + 1, side = degrees - order, first = order * degrees;
  dpf_bilinear_terms mixed = {mode == DPF_RADIAL_MIXES ? DPF_SCALING : DPF_BY_CHANNEL,
                              dpf_as_is(turned),
                              dpf_as_is(kernel),
                              self->model->stream_width,
                              size_of_order(self, order),
                              .residual = self->local[order]};
  for (int out = 0; out < mixed.outputs; out++) {
    const int to = out % side;
    if (mode == DPF_RADIAL_SCALES)
      dpf_add_term(self->b, &mixed.terms, (dpf_term){out, first + out, order + to, 1});
    for (int from = 0; mode != DPF_RADIAL_SCALES && from < side; from++)
      dpf_add_term(self->b, &mixed.terms,
                   (dpf_term){out, first + out - to + from, first * degrees + from * side + to, 1});
  }
  self->local[order] = dpf_bilinear(self->b, mixed);
}

/* A channel's factor commutes with the turn, so it is applied on atoms. */
void dpf_enter_frames(dpf_dpa4_program *program, const dpf_dpa4_turning *turning,
                      dpf_array local[2]) {
  dpf_builder *b = program->b;
  const frames edges = {b, program, program->model, local}, *self = &edges;
  const int width = dpf_width_of(b, turning->sources), channels = self->model->stream_width;
  for (int rank = 0; rank == 0 || rank < turning->ranks; rank++) {
    dpf_array sources = turning->sources;
    if (turning->channel_basis) {
      double *scale = dpf_filled(b, width, 0);
      for (int i = 0; i < width; i++)
        scale[i] = turning->channel_basis[rank * channels + i % channels];
      sources = dpf_product(
          b,
          (dpf_product_terms){.rows = dpf_source_rows(b), .x = dpf_as_is(sources), .scale = scale});
    }
    const dpf_array turned = turn_sources(self, sources);
    const dpf_array kernel =
        dpf_through(b, self->program->radial, turning->kernels[rank], DPF_LINEAR, 0);
    for (int order = 0; order < 2; order++) mix_degrees(self, turned, kernel, order);
  }
}

/* ---- In the edges' frames ---- */

static dpf_matrix as_real_matrix(dpf_builder *b, dpf_matrix parts) {
  const dpf_matrix whole = dpf_zero_matrix(b, 2 * parts.rows, parts.columns);
  for (int from = 0; from < 2; from++)
    for (int to = 0; to < 2; to++)
      dpf_add_matrix_to(dpf_column_part(dpf_row_part(whole, from, 2), to, 2), from > to ? -1 : 1,
                        dpf_column_part(parts, from != to, 2));
  return whole;
}

/* SiLU is its input times a sigmoid, so the scalars have a gate as every other degree does. */
static dpf_array gates_by_degree(const frames *self, dpf_matrix m0, dpf_matrix gate) {
  const int degrees = self->model->lmax + 1;
  const dpf_matrix scalars = dpf_column_part(m0, 0, degrees);
  const dpf_matrix weights = dpf_zero_matrix(self->b, m0.rows, m0.columns);
  dpf_add_matrix_to(weights, 1, scalars);
  for (int l = 1; l < degrees; l++)
    dpf_add_matrix_product(dpf_column_part(weights, l, degrees), scalars,
                           dpf_column_part(gate, l - 1, degrees - 1));
  return dpf_through(self->b, self->local[0], weights, DPF_SIGMOID, 0);
}

static void add_mixing_layer(const frames *self, const dpf_dpa4_mixing_layer *layer) {
  dpf_builder *b = self->b;
  dpf_array *x = self->local;
  const dpf_matrix weights[] = {layer->m0, as_real_matrix(b, layer->m1)};
  if (!layer->gate.values) {
    for (int m = 0; m < 2; m++) x[m] = dpf_through(b, x[m], weights[m], DPF_LINEAR, x[m]);
    return;
  }
  const dpf_array gates = gates_by_degree(self, weights[0], layer->gate);
  x[0] = dpf_times(b, dpf_through(b, x[0], weights[0], DPF_LINEAR, 0), gates, 0, x[0]);
  dpf_bilinear_terms gated = {.x = dpf_as_is(dpf_through(b, x[1], weights[1], DPF_LINEAR, 0)),
                              .y = dpf_as_is(gates),
                              .channels = self->model->stream_width,
                              .outputs = size_of_order(self, 1),
                              .residual = x[1]};
  for (int n = 0; n < gated.outputs; n++)
    dpf_add_term(b, &gated.terms, (dpf_term){n, n, 1 + n % self->model->lmax, 1});
  x[1] = dpf_bilinear(b, gated);
}

/* ---- Back to the centers ---- */

static dpf_array sum_messages(const frames *self, dpf_array weights) {
  dpf_builder *b = self->b;
  const int heads = self->model->heads, count = dpf_coefficient_count(self->model->lmax);
  const int entries = DPF_WIGNER_ROWS * count;
  dpf_bilinear_terms by_head = {DPF_SCALING, dpf_as_is(self->program->wigner), dpf_as_is(weights),
                                entries, .outputs = heads};
  for (int h = 0; h < heads; h++) dpf_add_term(b, &by_head.terms, (dpf_term){h, 0, h, 1});
  dpf_bilinear_terms sum = {DPF_SCALING, .y = dpf_as_is(dpf_bilinear(b, by_head)),
                            .channels = self->model->stream_width / heads, .outputs = count * heads,
                            .sums_by_center = true};
  for (int order = 0; order < 2; order++) {
    sum.x = dpf_as_is(self->local[order]);
    sum.terms = (dpf_terms){0};
    for (int out = order * heads; out < sum.outputs; out++) {
      const int d = out / heads, h = out % heads, l = dpf_degree_of(d);
      for (int row = order; row <= 2 * order; row++)
        dpf_add_term(b, &sum.terms,
                     (dpf_term){out, local_block(self, row, l) * heads + h,
                                h * entries + DPF_WIGNER_ROWS * d + row, 1});
    }
    sum.residual = dpf_bilinear(b, sum);
  }
  return sum.residual;
}

dpf_array dpf_mix_and_sum(dpf_dpa4_program *program, const dpf_array local[2],
                          const dpf_dpa4_mixing_layer *layers, dpf_array edge_weights) {
  const frames self = {program->b, program, program->model, (dpf_array[]){local[0], local[1]}};
  for (int k = 0; k < self.model->mixing_layer_count; k++) add_mixing_layer(&self, &layers[k]);
  return sum_messages(&self, edge_weights);
}
