/* DPA-4's work on edges as DPF_CONVOLUTION and DPF_TURNED_SCALARS. */
#include "graph/edge_tile.h"
#include "graph/models/dpa4_parts.h"

enum { BLOCK = DPF_TILE_BLOCK };
/* The tensor cores' bias grows with the width and the depth. Up to Neo's it stays within the
 * tolerance on forces, and saves a tenth of the time. */
enum { MOST_FOR_SHORT_SUMS = 3 * 32 * 3 * 2 };

/* Small thread blocks hide each other's waits, but each must have enough edges to share weights. */
static int edges_in_tile(dpf_fused_sizes sizes, size_t shared_bytes) {
  const int by_warps = DPF_TILE_WARPS(sizes.lmax) * BLOCK / sizes.channels;
  const int by_memory = (int)(shared_bytes / sizeof(float) / dpf_tile_row_of(sizes).end / BLOCK);
  const int blocks = by_warps < by_memory ? by_warps : by_memory;
  return BLOCK * (blocks >= 4 ? 2 : blocks);
}

/* An op whose table is `radial` times these weights. It has no constants if that is too rough. */
static dpf_op op_with_table(dpf_dpa4_program *self, const dpf_dpa4_turning *turning,
                            dpf_matrix weights) {
  dpf_builder *b = self->b;
  const dpf_dpa4_radial parts = dpf_split_radial(self, weights);
  const dpf_radial_table table = dpf_tabulate(b, self->distance, parts.of_distance);
  dpf_op op = {.rows = DPF_EDGES,
               .in = {[DPF_X] = {turning->sources, DPF_TO_SOURCE},
                      [DPF_Y] = dpf_as_is(self->distance),
                      [DPF_VECTOR] = dpf_as_is(self->direction),
                      [DPF_FAR] = {parts.of_center, DPF_TO_CENTER}},
               .sizes = {self->model->lmax, self->model->stream_width, .ranks = turning->ranks}};
  if (!table.terms) return op;
  dpf_attach_table(b, &op, table, DPF_VECTOR_OF_REALS);
  op.constants[DPF_TYPE_TERMS] =
      dpf_add_vector(b, parts.of_type.values, parts.of_type.rows * table.width);
  const int count = turning->ranks * op.sizes.channels;
  op.constants[DPF_CHANNEL_BASIS] =
      dpf_add_vector(b, count ? dpf_scaled(b, turning->channel_basis, count, 1) : NULL, count);
  return op;
}

static bool can_fuse(const dpf_dpa4_program *self) {
  const dpf_dpa4 *model = self->model;
  return self->b->program->options.shared_bytes && model->stream_width % BLOCK == 0 &&
         model->lmax <= DPF_MOST_FUSED_DEGREE && model->radial_mode != DPF_RADIAL_MIXES_BY_CHANNEL;
}

dpf_op dpf_turned_scalars(dpf_dpa4_program *self, const dpf_dpa4_turning *turning,
                          const double *vector) {
  dpf_builder *b = self->b;
  if (!can_fuse(self) || turning->ranks == 0 || turning->ranks > DPF_TURNED_SCALARS_MOST_RANKS)
    return (dpf_op){0};
  const int degrees = self->model->lmax + 1, entries = (degrees + 3) / 4 * 4;
  const dpf_matrix weights = dpf_zero_matrix(b, turning->kernels->rows, turning->ranks * entries);
  for (int row = 0; row < weights.rows; row++)
    for (int rank = 0; rank < turning->ranks; rank++)
      for (int l = 0; l < degrees; l++)
        *dpf_at(weights, row, rank * entries + l) =
            *dpf_at(turning->kernels[rank], row, l * degrees);
  dpf_op op = op_with_table(self, turning, weights);
  if (!op.constants[DPF_RADIAL_TERMS]) return op;
  op.kind = DPF_TURNED_SCALARS;
  op.constants[DPF_LAYER_WEIGHTS] = dpf_add_vector(b, vector, op.sizes.channels);
  for (int o = 0; o < 2; o++) op.out[o] = dpf_add_array(b, DPF_EDGES, 1);
  dpf_add_op(b, op);
  return op;
}

/* Blocks of weights, in the order in which the warps of one group read them. */
typedef struct {
  double *next;
  int channels, group;
  bool backward;
} block_writer;

static void write_block(block_writer *self, dpf_matrix m, int input, int output, double sign) {
  for (int i = input; i < input + BLOCK; i++)
    for (int o = output; o < output + BLOCK; o++)
      *self->next++ = self->backward ? sign * *dpf_at(m, o, i) : *dpf_at(m, i, o);
}

/* As [group][input][part][output]. The way back takes a complex matrix's conjugate. */
static void write_matrix(block_writer *self, dpf_matrix m, int parts) {
  const int channels = self->channels, columns = m.columns / parts;
  const int inputs = self->backward ? columns : m.rows, outputs = self->backward ? m.rows : columns;
  for (int first = 0; m.values && first < channels; first += BLOCK)
    for (int input = first; input < inputs; input += channels)
      for (int part = 0; part < parts; part++)
        for (int output = self->group * BLOCK; output < outputs; output += channels)
          write_block(self, dpf_column_part(m, part, parts), input, output, part ? -1 : 1);
}

static int add_layers(dpf_builder *b, const dpf_dpa4_mixing_layer *layers, dpf_fused_sizes sizes) {
  size_t count = 0;
  for (const dpf_dpa4_mixing_layer *l = layers; l < layers + sizes.layers; l++)
    count += 2 * ((size_t)l->m0.rows * l->m0.columns + (size_t)l->m1.rows * l->m1.columns +
                  (size_t)l->gate.rows * l->gate.columns);
  double *blocks = dpf_take(b, count, sizeof *blocks);
  block_writer writer = {blocks, sizes.channels, 0, false};
  for (; writer.group < sizes.channels / BLOCK; writer.group++) {
    writer.backward = false;
    for (int k = 0; k < sizes.layers; k++) {
      write_matrix(&writer, layers[k].m0, 1);
      write_matrix(&writer, layers[k].gate, 1);
      write_matrix(&writer, layers[k].m1, 2);
    }
    writer.backward = true;
    for (int k = sizes.layers - 1; k >= 0; k--) {
      write_matrix(&writer, layers[k].gate, 1);
      write_matrix(&writer, layers[k].m1, 2);
      write_matrix(&writer, layers[k].m0, 1);
    }
  }
  return dpf_add_matrix(b, blocks, (int)(count / BLOCK), BLOCK);
}

dpf_array dpf_fused_convolution(dpf_dpa4_program *self, const dpf_dpa4_turning *turning,
                                const dpf_dpa4_mixing_layer *layers, dpf_array edge_weights) {
  dpf_builder *b = self->b;
  const dpf_dpa4 *model = self->model;
  if (!can_fuse(self) || model->heads > 1) return 0;
  dpf_fused_sizes sizes = {model->lmax, model->stream_width, model->mixing_layer_count,
                           .ranks = turning->ranks};
  sizes.sums_outside =
      sizes.lmax * sizes.channels * sizes.layers * model->block_count > MOST_FOR_SHORT_SUMS;
  sizes.tile_edges = edges_in_tile(sizes, b->program->options.shared_bytes);
  if (sizes.tile_edges == 0) return 0;
  const int kernel_count = sizes.ranks ? sizes.ranks : 1;
  const dpf_matrix weights = dpf_zero_matrix(b, turning->kernels->rows, dpf_radial_width(sizes));
  for (int k = 0; k < kernel_count; k++)
    dpf_add_matrix_to(dpf_column_part(weights, k, kernel_count), 1, turning->kernels[k]);
  dpf_op op = op_with_table(self, turning, weights);
  if (!op.constants[DPF_RADIAL_TERMS]) return 0;
  op.kind = DPF_CONVOLUTION;
  op.sizes = sizes;
  op.in[DPF_WEIGHT] = dpf_as_is(edge_weights);
  op.constants[DPF_LAYER_WEIGHTS] = add_layers(b, layers, sizes);
  op.out[0] = dpf_add_array(b, DPF_OWNED, dpf_width_of(b, turning->sources));
  dpf_add_room_for_tiles(b, &op);
  dpf_add_op(b, op);
  return op.out[0];
}
