/* DPA-4's work on edges. In an edge's frame the rows of W are kept: for m = 0 the degrees from 0,
 * and for m = -1 and then m = 1 those from 1. */
#include "graph/models/dpa4_parts.h"

typedef struct {
  dpf_builder *b;
  dpf_dpa4_program *program;
  const dpf_dpa4 *model;
  const dpf_dpa4_block *block;
  int index;
  dpf_matrix radial_weights; /* of all streams; its columns are [degree][stream][channel] */
  dpf_array own, sources;    /* features */
  dpf_array local[2];        /* in the edges' frames, by |m| */
} stream;

static dpf_matrix own_columns(const stream *self, dpf_matrix m) {
  return dpf_column_part(m, self->index, self->model->streams);
}

/* Of a vector that is [stream][channel], or NULL. */
static const double *own_channels(const stream *self, const double *values) {
  return values ? values + self->index * self->model->stream_width : NULL;
}

static dpf_array linear(const stream *self, dpf_array x, dpf_matrix weights) {
  return dpf_through(self->b, x, weights, DPF_LINEAR, 0);
}

static dpf_array normed_scalars(const stream *self, dpf_array x, const double *scale) {
  return dpf_rms_norm(self->b, dpf_slice(self->b, x, self->model->stream_width, 0, 1),
                      own_channels(self, scale), self->model->eps);
}

static int size_of_order(const stream *self, int order) {
  return order ? 2 * self->model->lmax : self->model->lmax + 1;
}

/* The block of a row of W and a degree, in the array for that |m|. */
static int local_block(const stream *self, int row, int degree) {
  return row ? (row - 1) * self->model->lmax + degree - 1 : degree;
}

/* ---- Into the edges' frames ---- */

/* Gives both arrays of `local` in turn. */
static dpf_array turn_sources(const stream *self, dpf_array sources) {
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

/* The columns for one rank, or for this stream's channels, of what mixes the degrees. */
static dpf_array mixing_kernel(const stream *self, int rank, int ranks) {
  const dpf_dpa4 *model = self->model;
  dpf_matrix all = self->radial_weights;
  if (model->radial_mode != DPF_RADIAL_SCALES)
    all = dpf_matrix_product(self->b, all, self->block->degree_mixer);
  const bool by_rank = model->radial_mode == DPF_RADIAL_MIXES;
  const int parts = by_rank ? ranks : model->streams, width = by_rank ? 1 : model->stream_width;
  const int count = all.columns / parts / width;
  const dpf_matrix own = dpf_zero_matrix(self->b, all.rows, count * width);
  for (int n = 0; n < count; n++)
    dpf_add_matrix_to(
        dpf_column_part(own, n, count), 1,
        dpf_column_part(all, n * parts + (by_rank ? rank : self->index), count * parts));
  return linear(self, self->program->radial, own);
}

static void mix_degrees(stream *self, dpf_array turned, dpf_array kernel, int order) {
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
static void enter_frames(stream *self) {
  dpf_builder *b = self->b;
  const dpf_matrix basis = self->block->channel_basis;
  const int ranks = basis.values ? basis.rows : 1, width = dpf_width_of(b, self->own);
  for (int rank = 0; rank < ranks; rank++) {
    dpf_array sources = self->sources;
    if (basis.values) {
      double *scale = dpf_filled(b, width, 0);
      for (int i = 0; i < width; i++)
        scale[i] = *dpf_at(own_columns(self, basis), rank, i % self->model->stream_width);
      sources = dpf_product(
          b,
          (dpf_product_terms){.rows = dpf_source_rows(b), .x = dpf_as_is(sources), .scale = scale});
    }
    const dpf_array turned = turn_sources(self, sources), kernel = mixing_kernel(self, rank, ranks);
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
static dpf_array gates_by_degree(const stream *self, dpf_matrix m0, dpf_matrix gate) {
  const int degrees = self->model->lmax + 1;
  const dpf_matrix scalars = dpf_column_part(m0, 0, degrees);
  const dpf_matrix weights = dpf_zero_matrix(self->b, m0.rows, m0.columns);
  dpf_add_matrix_to(weights, 1, scalars);
  for (int l = 1; l < degrees; l++)
    dpf_add_matrix_product(dpf_column_part(weights, l, degrees), scalars,
                           dpf_column_part(gate, l - 1, degrees - 1));
  return dpf_through(self->b, self->local[0], weights, DPF_SIGMOID, 0);
}

static void add_mixing_layer(stream *self, const dpf_dpa4_mixing_layer *layer) {
  dpf_builder *b = self->b;
  dpf_array *x = self->local;
  const dpf_matrix weights[] = {own_columns(self, layer->m0),
                                as_real_matrix(b, own_columns(self, layer->m1))};
  if (!layer->gate.values) {
    for (int m = 0; m < 2; m++) x[m] = dpf_through(b, x[m], weights[m], DPF_LINEAR, x[m]);
    return;
  }
  const dpf_array gates = gates_by_degree(self, weights[0], own_columns(self, layer->gate));
  x[0] = dpf_times(b, linear(self, x[0], weights[0]), gates, 0, x[0]);
  dpf_bilinear_terms gated = {.x = dpf_as_is(linear(self, x[1], weights[1])),
                              .y = dpf_as_is(gates),
                              .channels = self->model->stream_width,
                              .outputs = size_of_order(self, 1),
                              .residual = x[1]};
  for (int n = 0; n < gated.outputs; n++)
    dpf_add_term(b, &gated.terms, (dpf_term){n, n, 1 + n % self->model->lmax, 1});
  x[1] = dpf_bilinear(b, gated);
}

/* ---- Back to the centers ---- */

/* [head] */
static dpf_array attention(const stream *self) {
  dpf_builder *b = self->b;
  const dpf_dpa4_block *block = self->block;
  const int heads = self->model->heads, channels = self->model->stream_width / heads;
  const dpf_matrix scalar_weights =
      own_columns(self, dpf_column_part(self->radial_weights, 0, self->model->lmax + 1));
  dpf_bilinear_terms logits = {DPF_CONTRACTING, .channels = channels, .outputs = heads};
  const dpf_array own = normed_scalars(self, self->own, block->query_scale);
  const dpf_array sources =
      self->sources == self->own ? own : normed_scalars(self, self->sources, block->query_scale);
  logits.x = (dpf_operand){linear(self, own, own_columns(self, block->query)), DPF_TO_CENTER};
  logits.y = (dpf_operand){linear(self, sources, own_columns(self, block->key)), DPF_TO_SOURCE};
  logits.residual = linear(self, self->program->radial,
                           dpf_matrix_product(b, scalar_weights, own_columns(self, block->logit)));
  for (int h = 0; h < heads; h++)
    dpf_add_term(b, &logits.terms, (dpf_term){h, h, h, 1 / sqrt((double)channels)});
  return dpf_softmax(b, dpf_bilinear(b, logits), self->program->edge_weights,
                     block->empty_weights + self->index * heads);
}

/* A softmax over the streams, smoothed toward equal shares. */
static dpf_array times_share(const stream *self, dpf_array weights, dpf_array shares) {
  static const double smoothing = 0.02;
  dpf_builder *b = self->b;
  const int heads = self->model->heads;
  dpf_product_terms part = {DPF_EDGES, dpf_as_is(weights),
                            .scale = dpf_filled(b, heads, smoothing / self->model->streams)};
  part.residual = dpf_product(b, part);
  part.weight = dpf_slice(b, shares, 1, self->index, 1);
  part.scale = dpf_filled(b, heads, 1 - smoothing);
  return dpf_product(b, part);
}

/* Each degree is scaled up for the orders that it has lost. */
static dpf_array sum_messages(const stream *self, dpf_array weights) {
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
        dpf_add_term(
            b, &sum.terms,
            (dpf_term){out, local_block(self, row, l) * heads + h,
                       h * entries + DPF_WIGNER_ROWS * d + row, l ? sqrt((2 * l + 1) / 3.0) : 1});
    }
    sum.residual = dpf_bilinear(b, sum);
  }
  return sum.residual;
}

static dpf_array finish_on_atoms(const stream *self, dpf_array sum) {
  dpf_builder *b = self->b;
  const dpf_dpa4_block *block = self->block;
  const int channels = self->model->stream_width;
  const dpf_array gates = dpf_through(b, normed_scalars(self, self->own, block->gate_scale),
                                      own_columns(self, block->head_gate), DPF_SIGMOID, 0);
  sum = dpf_gate_blocks(b, DPF_SCALING, sum, gates, channels / self->model->heads);
  dpf_dpa4_grid_net net = block->message_node;
  if (!net.frames) return sum;
  const double *scale = own_channels(self, block->message_node_scale);
  net.gate = own_columns(self, net.gate);
  net.contract = dpf_zero_matrix(b, net.contract.rows, channels);
  for (int i = 0; i < net.contract.rows * channels; i++)
    net.contract.values[i] = block->message_node.contract.values[i] * scale[i % channels];
  return dpf_times(b, dpf_grid_net(self->program, &net, sum, self->own, self->model->lmax), 0, 0,
                   sum);
}

/* This stream's rows of each degree. */
static dpf_matrix own_output_weights(const stream *self) {
  const dpf_dpa4 *model = self->model;
  const int degrees = model->lmax + 1;
  const dpf_matrix own = dpf_zero_matrix(self->b, degrees * model->stream_width, model->channels);
  for (int l = 0; l < degrees; l++)
    dpf_add_matrix_to(dpf_row_part(own, l, degrees), 1,
                      dpf_row_part(self->block->post_focus_mix, l * model->streams + self->index,
                                   degrees * model->streams));
  return own;
}

static dpf_matrix block_radial_weights(const dpf_dpa4_program *self, dpf_matrix projection) {
  const dpf_matrix given = self->radial_weights;
  if (!projection.values) return given;
  const int degrees = self->model->lmax + 1;
  const dpf_matrix weights = dpf_zero_matrix(self->b, given.rows, degrees * projection.columns);
  for (int l = 0; l < degrees; l++)
    dpf_add_matrix_product(dpf_column_part(weights, l, degrees), dpf_column_part(given, l, degrees),
                           projection);
  return weights;
}

dpf_array dpf_convolve(dpf_dpa4_program *self, const dpf_dpa4_block *block, dpf_array x) {
  dpf_builder *b = self->b;
  const dpf_dpa4 *model = self->model;
  const int count = model->streams;
  const dpf_matrix radial_weights = block_radial_weights(self, block->radial_projection);
  stream *streams = dpf_take(b, count, sizeof *streams);
  dpf_array logits = 0, mixed = 0;
  for (int f = 0; f < count; f++) {
    stream *s = &streams[f];
    *s = (stream){b, self, model, block, f, .radial_weights = radial_weights};
    s->own = dpf_mix_channels(self, x, own_columns(s, block->pre_focus_mix), 0);
    s->sources = dpf_exchange_features(b, s->own);
  }
  for (stream *s = streams; s < streams + count; s++) {
    enter_frames(s);
    if (count == 1) break;
    const dpf_array logit = linear(s, normed_scalars(s, s->local[0], block->compete_scale),
                                   own_columns(s, block->compete));
    logits = dpf_place(b, logit, 1, s->index, count, logits);
  }
  const dpf_array shares = logits ? dpf_row_softmax(b, logits) : 0;
  for (stream *s = streams; s < streams + count; s++) {
    for (int k = 0; k < model->mixing_layer_count; k++) add_mixing_layer(s, &block->layers[k]);
    const dpf_array weights = attention(s);
    const dpf_array sum = sum_messages(s, shares ? times_share(s, weights, shares) : weights);
    mixed = dpf_mix_channels(self, finish_on_atoms(s, sum), own_output_weights(s), mixed);
  }
  return mixed;
}
