/* DPA-4's convolution: its streams, their attention, and their shares of the weights. */
#include "graph/models/dpa4_parts.h"

typedef struct {
  dpf_builder *b;
  dpf_dpa4_program *program;
  const dpf_dpa4 *model;
  const dpf_dpa4_block *block;
  int index;
  dpf_matrix radial_weights; /* of all streams; its columns are [degree][stream][channel] */
  dpf_array own, sources;    /* features */
  dpf_array normed;          /* the own scalars, at a mean square of 1 */
  dpf_array queries, keys;   /* of the attention */
  dpf_dpa4_turning turning;
  dpf_array sum;      /* of the messages */
  dpf_array local[2]; /* in the edges' frames, by |m|, if they are not fused */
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

static dpf_array normed_scalars(const stream *self, dpf_array x) {
  return dpf_layer_norm(self->b, dpf_slice(self->b, x, self->model->stream_width, 0, 1),
                        (dpf_norm_terms){.variance_floor = self->model->eps});
}

/* This stream's columns times a factor, with any scale of the norm before them folded in. */
static dpf_matrix after_norm(const stream *self, const double *scale, dpf_matrix weights,
                             double factor) {
  const dpf_matrix given = own_columns(self, weights);
  const dpf_matrix folded = dpf_zero_matrix(self->b, given.rows, given.columns);
  for (int c = 0; c < given.rows; c++)
    dpf_add_matrix_to(dpf_row_part(folded, c, given.rows),
                      factor * (scale ? own_channels(self, scale)[c] : 1),
                      dpf_row_part(given, c, given.rows));
  return folded;
}

/* ---- On edges ---- */

/* The columns for one rank, or for this stream's channels, of what mixes the degrees. */
static dpf_matrix mixing_kernel(const stream *self, int rank, int ranks) {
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
  return own;
}

static dpf_dpa4_turning turning_of(const stream *self) {
  const dpf_matrix basis = self->block->channel_basis;
  const int count = basis.values ? basis.rows : 1, channels = self->model->stream_width;
  dpf_matrix *kernels = dpf_take(self->b, count, sizeof *kernels);
  double *factors = dpf_filled(self->b, count * channels, 1);
  for (int rank = 0; rank < count; rank++) kernels[rank] = mixing_kernel(self, rank, count);
  for (int i = 0; basis.values && i < count * channels; i++)
    factors[i] = *dpf_at(own_columns(self, basis), i / channels, i % channels);
  const int ranks = self->model->radial_mode == DPF_RADIAL_MIXES ? count : 0;
  return (dpf_dpa4_turning){self->sources, ranks, kernels, basis.values ? factors : NULL};
}

/* What the stream competes with the others by. */
static dpf_array competing_logit(stream *self) {
  dpf_builder *b = self->b;
  const double *scale = self->block->compete_scale;
  const dpf_matrix column = after_norm(self, scale, self->block->compete, 1);
  const dpf_op fused = dpf_turned_scalars(self->program, &self->turning, column.values);
  if (!fused.out[0]) {
    dpf_enter_frames(self->program, &self->turning, self->local);
    const dpf_array scalars = scale ? normed_scalars(self, self->local[0])
                                    : dpf_slice(b, self->local[0], column.rows, 0, 1);
    return linear(self, scalars, column);
  }
  if (!scale) return fused.out[0];
  const dpf_function_terms per_root = {DPF_INVERSE_ROOT, .factor = self->model->eps};
  return dpf_times(b, fused.out[0], dpf_apply(b, fused.out[1], per_root), 0, 0);
}

static const dpf_dpa4_mixing_layer *own_layers(const stream *self) {
  dpf_dpa4_mixing_layer *layers =
      dpf_take(self->b, self->model->mixing_layer_count, sizeof *layers);
  for (int k = 0; k < self->model->mixing_layer_count; k++) {
    const dpf_dpa4_mixing_layer *all = &self->block->layers[k];
    layers[k].m0 = own_columns(self, all->m0);
    layers[k].m1 = own_columns(self, all->m1);
    if (all->gate.values) layers[k].gate = own_columns(self, all->gate);
  }
  return layers;
}

static void prepare_attention(stream *self) {
  const dpf_dpa4_block *block = self->block;
  const double factor = sqrt((double)self->model->heads / self->model->stream_width);
  self->normed = normed_scalars(self, self->own);
  const dpf_array sources =
      self->sources == self->own ? self->normed : normed_scalars(self, self->sources);
  self->queries =
      linear(self, self->normed, after_norm(self, block->query_scale, block->query, factor));
  self->keys = linear(self, sources, after_norm(self, block->query_scale, block->key, 1));
}

/* A plain dot product's way back needs no row of channels for each edge. */
static dpf_array add_queries_times_keys(const stream *self, dpf_array residual) {
  dpf_builder *b = self->b;
  const int heads = self->model->heads, channels = self->model->stream_width / heads;
  const dpf_operand queries = {self->queries, DPF_TO_CENTER}, keys = {self->keys, DPF_TO_SOURCE};
  if (heads == 1) return dpf_dot(b, DPF_EDGES, queries, keys, residual);
  dpf_bilinear_terms logits = {DPF_CONTRACTING, queries, keys,
                               channels,        heads,   .residual = residual};
  for (int h = 0; h < heads; h++) dpf_add_term(b, &logits.terms, (dpf_term){h, h, h, 1});
  return dpf_bilinear(b, logits);
}

/* [head] */
static dpf_array attention(const stream *self) {
  dpf_builder *b = self->b;
  const dpf_dpa4_block *block = self->block;
  const dpf_matrix scalar_weights =
      own_columns(self, dpf_column_part(self->radial_weights, 0, self->model->lmax + 1));
  const dpf_array radial = dpf_radial_product(
      self->program, dpf_matrix_product(b, scalar_weights, own_columns(self, block->logit)));
  return dpf_softmax(b, add_queries_times_keys(self, radial), self->program->edge_weights,
                     block->empty_weights + self->index * self->model->heads);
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

static dpf_array pass_messages(stream *self, dpf_array shares) {
  const dpf_dpa4_mixing_layer *layers = own_layers(self);
  dpf_array weights = attention(self);
  if (shares) weights = times_share(self, weights, shares);
  const dpf_array fused = dpf_fused_convolution(self->program, &self->turning, layers, weights);
  if (fused) return fused;
  if (!self->local[0]) dpf_enter_frames(self->program, &self->turning, self->local);
  return dpf_mix_and_sum(self->program, self->local, layers, weights);
}

/* ---- On atoms ---- */

/* Each degree is also scaled up for the orders that it has lost. */
static dpf_array gate_heads(const stream *self) {
  const int heads = self->model->heads;
  const dpf_array gates = dpf_through(
      self->b, self->normed, after_norm(self, self->block->gate_scale, self->block->head_gate, 1),
      DPF_SIGMOID, 0);
  dpf_bilinear_terms gated = {DPF_SCALING, dpf_as_is(self->sum), dpf_as_is(gates),
                              self->model->stream_width / heads,
                              .outputs = heads * dpf_coefficient_count(self->model->lmax)};
  for (int n = 0; n < gated.outputs; n++) {
    const int l = dpf_degree_of(n / heads);
    dpf_add_term(self->b, &gated.terms,
                 (dpf_term){n, n, n % heads, l ? sqrt((2 * l + 1) / 3.0) : 1});
  }
  return dpf_bilinear(self->b, gated);
}

static dpf_array finish_on_atoms(const stream *self) {
  dpf_builder *b = self->b;
  const dpf_dpa4_block *block = self->block;
  const int channels = self->model->stream_width;
  const dpf_array sum = gate_heads(self);
  dpf_dpa4_grid_net net = block->message_node;
  if (!net.frames) return sum;
  const double *scale = own_channels(self, block->message_node_scale);
  net.gate = own_columns(self, net.gate);
  net.contract = dpf_zero_matrix(b, net.contract.rows, channels);
  for (int i = 0; i < net.contract.rows * channels; i++)
    net.contract.values[i] = block->message_node.contract.values[i] * scale[i % channels];
  return dpf_grid_net(self->program, &net, sum, self->own, sum);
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
  for (stream *s = streams; s < streams + count; s++) prepare_attention(s);
  for (stream *s = streams; s < streams + count; s++) {
    s->turning = turning_of(s);
    if (count > 1) logits = dpf_place(b, competing_logit(s), 1, s->index, count, logits);
  }
  const dpf_array shares = logits ? dpf_row_softmax(b, logits) : 0;
  for (stream *s = streams; s < streams + count; s++) s->sum = pass_messages(s, shares);
  for (stream *s = streams; s < streams + count; s++)
    mixed = dpf_mix_channels(self, finish_on_atoms(s), own_output_weights(s), mixed);
  return mixed;
}
