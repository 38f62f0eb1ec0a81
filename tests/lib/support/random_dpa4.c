#include "graph/models/dpa4.h"
#include "support/random_program.h"

typedef struct {
  dpf_builder *b;
  const program_recipe *recipe;
  int seed;
} maker;

/* `inputs` of its rows meet in a sum. */
static dpf_matrix some_matrix(maker *self, int rows, int columns, int inputs) {
  const double *values = some_numbers(self->b, ++self->seed, rows * columns, 1.5 / sqrt(inputs));
  return (dpf_matrix){(double *)values, rows, columns, columns};
}

static dpf_matrix some_layer_of(maker *self, int inputs, int outputs) {
  return some_matrix(self, inputs, outputs, inputs);
}

static dpf_matrix by_degree(maker *self, int inputs, int outputs) {
  return some_matrix(self, (self->recipe->dpa4.lmax + 1) * inputs, outputs, inputs);
}

static dpf_matrix some_scales(maker *self, int rows, int columns) {
  const dpf_matrix scales = some_matrix(self, rows, columns, 16);
  for (int i = 0; i < rows * columns; i++) scales.values[i] += 1;
  return scales;
}

static dpf_dpa4_norm some_norm(maker *self) {
  const int channels = self->recipe->width;
  const dpf_matrix scale = some_scales(self, self->recipe->dpa4.lmax + 1, channels);
  return (dpf_dpa4_norm){scale, some_matrix(self, 1, channels, 16).values, 0.02};
}

static dpf_dpa4_grid_net some_grid_net(maker *self, int hidden, int streams) {
  const int channels = self->recipe->width, frames = DPF_WIGNER_ROWS;
  dpf_dpa4_grid_net net = {frames, .left = by_degree(self, channels, frames * hidden)};
  net.right = by_degree(self, channels, frames * hidden);
  net.out_projection = some_layer_of(self, hidden, hidden);
  net.gate = some_layer_of(self, 2 * hidden, streams * hidden);
  net.contract =
      some_matrix(self, (self->recipe->dpa4.lmax + 1) * frames * hidden, channels, 64 * hidden);
  return net;
}

static void add_convolution(maker *self, const dpf_dpa4 *model, dpf_dpa4_block *block) {
  const int width = model->stream_width, all = model->streams * width, lmax = model->lmax;
  const int ranks = self->recipe->dpa4.ranks, degrees = lmax + 1;
  block->pre_focus_mix = by_degree(self, width, all);
  block->post_focus_mix = by_degree(self, all, width);
  if (model->streams > 1) block->radial_projection = some_layer_of(self, width, all);
  if (ranks) {
    block->degree_mixer =
        some_layer_of(self, degrees * all, ranks * (degrees * degrees + lmax * lmax));
    block->channel_basis = some_matrix(self, ranks, all, ranks * degrees);
  }
  block->layers = dpf_take(self->b, model->mixing_layer_count, sizeof *block->layers);
  for (int k = 0; k < model->mixing_layer_count; k++) {
    block->layers[k].m0 = some_layer_of(self, degrees * width, degrees * all);
    block->layers[k].m1 = some_layer_of(self, lmax * width, 2 * lmax * all);
    if (k + 1 < model->mixing_layer_count)
      block->layers[k].gate = some_layer_of(self, width, lmax * all);
  }
}

static dpf_dpa4_block some_block(maker *self, const dpf_dpa4 *model) {
  const int width = model->stream_width, streams = model->streams, heads = streams * model->heads;
  dpf_dpa4_block block = {.after = some_norm(self)};
  add_convolution(self, model, &block);
  block.compete = some_layer_of(self, width, streams);
  if (self->recipe->dpa4.norms_streams)
    block.compete_scale = some_scales(self, streams, width).values;
  block.query_scale = block.gate_scale = block.message_node_scale =
      some_scales(self, streams, width).values;
  block.query = some_layer_of(self, width, streams * width);
  block.key = some_layer_of(self, width, streams * width);
  block.logit = some_layer_of(self, width, heads);
  block.head_gate = some_layer_of(self, width, heads);
  block.empty_weights = some_scales(self, 1, heads).values;
  block.message_node = some_grid_net(self, width, streams);
  block.ffns = dpf_take(self->b, 1, sizeof *block.ffns);
  block.ffns->before = some_norm(self);
  block.ffns->net = some_grid_net(self, 16, 1);
  return block;
}

static void add_start(maker *self, dpf_dpa4 *model) {
  static const double frequencies[] = {0.7, 1.4, 2.1, 2.8};
  const double cutoff = self->b->model->message_passing->edge_sets->cutoff.radius;
  const int channels = model->channels, basis = COUNT_OF(frequencies), hidden = 16;
  model->basis = (dpf_function_terms){DPF_BESSEL, basis, 0, frequencies};
  model->basis_envelope = model->envelope = (dpf_function_terms){DPF_ENVELOPE, 5, .factor = cutoff};
  model->type_vectors = some_matrix(self, PROGRAM_TYPES, channels, 2);
  model->radial_layers = dpf_take(self->b, model->radial_layer_count, sizeof *model->radial_layers);
  model->radial_layers[0].weights = some_layer_of(self, basis, hidden);
  model->radial_layers[1].weights = some_layer_of(self, hidden, (model->lmax + 1) * channels);
  dpf_dpa4_env_seed *seed = &model->env_seed;
  *seed = (dpf_dpa4_env_seed){.axis = 2, .strengths = {0.5, 0.5}};
  seed->basis_layers[0] = some_layer_of(self, basis, 6);
  seed->basis_layers[1] = some_layer_of(self, 6, 6);
  seed->type_vectors = some_matrix(self, PROGRAM_TYPES, 2, 1);
  seed->layers[0] = some_layer_of(self, 10, 36);
  seed->layers[1] = some_layer_of(self, 36, 8);
  seed->output = some_layer_of(self, 8 * seed->axis, 2 * channels);
  if (!self->recipe->takes_parameters) return;
  model->charge_vectors = some_matrix(self, DPF_CHARGE_COUNT, channels, 1);
  model->spin_vectors = some_matrix(self, DPF_SPIN_COUNT, channels, 1);
  model->charge_spin_mix = some_layer_of(self, 2 * channels, channels);
  model->bridge = (dpf_dpa4_bridge){0.9, 1.9, dpf_filled(self->b, PROGRAM_TYPES, 1)};
}

dpf_array random_dpa4(dpf_builder *b, const void *given) {
  const program_recipe *recipe = given;
  maker self = {b, recipe, 0};
  dpf_dpa4_block blocks[2];
  dpf_dpa4_grid_net readout = some_grid_net(&self, 16, 1);
  dpf_dpa4 *model = dpf_take(b, 1, sizeof *model); /* the program points into it */
  *model = (dpf_dpa4){.channels = recipe->width,
                      .lmax = recipe->dpa4.lmax,
                      .streams = recipe->dpa4.streams,
                      .stream_width = recipe->width,
                      .heads = recipe->dpa4.heads,
                      .block_count = recipe->dpa4.blocks,
                      .mixing_layer_count = recipe->layers,
                      .ffn_count = 1,
                      .radial_layer_count = 2,
                      .readout_count = 1,
                      .radial_mode = recipe->dpa4.ranks ? DPF_RADIAL_MIXES : DPF_RADIAL_SCALES,
                      .eps = 1e-7,
                      .blocks = blocks,
                      .readouts = &readout};
  add_start(&self, model);
  for (int n = 0; n < model->block_count; n++) blocks[n] = some_block(&self, model);
  return dpf_dpa4_forward(b, model);
}
