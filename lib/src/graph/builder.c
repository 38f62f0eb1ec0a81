#include "graph/builder.h"

#include <string.h>

void *dpf_take(dpf_builder *b, size_t count, size_t item_size) {
  void *items = dpf_pool_take(&b->program->memory, count, item_size);
  if (!items) longjmp(b->out_of_memory, 1);
  return items;
}

double *dpf_scaled(dpf_builder *b, const double *values, size_t count, double factor) {
  double *scaled = dpf_take(b, count, sizeof *scaled);
  for (size_t i = 0; i < count; i++) scaled[i] = values ? factor * values[i] : factor;
  return scaled;
}

double *dpf_filled(dpf_builder *b, int count, double value) {
  return dpf_scaled(b, NULL, count, value);
}

double *dpf_rows_by_active_type(dpf_builder *b, const double *table, int width) {
  double *rows = dpf_take(b, (size_t)b->active_types->active_count * width, sizeof *rows);
  for (size_t k = 0; k < (size_t)b->active_types->active_count; k++)
    memcpy(rows + k * width, table + (size_t)b->active_types->model_type_of[k] * width,
           width * sizeof *rows);
  return rows;
}

void *dpf_with_one_spare(dpf_builder *b, void *items, int count, size_t item_size) {
  if (count & (count - 1)) return items;
  void *larger = dpf_take(b, count ? 2 * count : 1, item_size);
  return count ? memcpy(larger, items, count * item_size) : larger;
}

dpf_array dpf_add_array(dpf_builder *b, int rows, int width) {
  dpf_sequence *sequence = b->sequence;
  sequence->shapes =
      dpf_with_one_spare(b, sequence->shapes, sequence->array_count, sizeof *sequence->shapes);
  sequence->shapes[sequence->array_count] = (dpf_shape){rows, width};
  return sequence->array_count++;
}

void dpf_add_op(dpf_builder *b, dpf_op op) {
  dpf_sequence *sequence = b->sequence;
  sequence->ops = dpf_with_one_spare(b, sequence->ops, sequence->op_count, sizeof op);
  op.layer = b->layer;
  sequence->ops[sequence->op_count++] = op;
}

void dpf_add_room_for_tiles(dpf_builder *b, dpf_op *op) {
  const int width = dpf_width_of(b, op->in[DPF_X].array), edges = op->sizes.tile_edges;
  op->out[DPF_TILE_SUMS] = dpf_add_array(b, DPF_EDGES, (width + edges - 1) / edges);
}

int dpf_add_constant(dpf_builder *b, dpf_constant constant) {
  dpf_program *program = b->program;
  if (!constant.values && program->constant_count > 0) return 0;
  program->constants =
      dpf_with_one_spare(b, program->constants, program->constant_count, sizeof constant);
  program->constants[program->constant_count] = constant;
  return program->constant_count++;
}

int dpf_add_vector(dpf_builder *b, const double *values, int count) {
  return dpf_add_constant(b, (dpf_constant){DPF_VECTOR_OF_REALS, values, 1, count, false});
}

int dpf_add_matrix(dpf_builder *b, const double *values, int rows, int columns) {
  return dpf_add_constant(b, (dpf_constant){DPF_MATRIX, values, rows, columns, false});
}

int dpf_add_transposed(dpf_builder *b, int constant) {
  const dpf_constant m = b->program->constants[constant];
  return dpf_add_constant(b,
                          (dpf_constant){DPF_MATRIX, m.values, m.columns, m.rows, !m.transposed});
}

static int add_table(dpf_builder *b, const double *values, int rows, int columns) {
  return dpf_add_constant(b, (dpf_constant){DPF_TABLE, values, rows, columns, false});
}

int dpf_mapped_rows(const dpf_builder *b, int rows, dpf_map_kind map) {
  switch (map) {
    case DPF_SAME_ROW:
      return rows;
    case DPF_TO_CENTER:
      return DPF_OWNED;
    case DPF_TO_SOURCE:
      return dpf_source_rows(b);
    case DPF_TO_WIDEST:
      return DPF_EDGES;
    default:
      return DPF_EDGES + dpf_edge_set_of(rows);
  }
}

/* Gives the op its first output, and adds it. */
static dpf_array finish(dpf_builder *b, dpf_op op, int rows, int width) {
  op.out[0] = dpf_add_array(b, rows, width);
  dpf_add_op(b, op);
  return op.out[0];
}

dpf_geometry_arrays dpf_geometry(dpf_builder *b, int edge_set) {
  const dpf_edge_set *set = &b->model->message_passing->edge_sets[edge_set];
  const int active_count = b->active_types->active_count;
  double *statistics = dpf_take(b, active_count, sizeof(double[8]));
  for (int i = 0; i < 4 * active_count; i++) {
    const int entry = 4 * b->active_types->model_type_of[i / 4] + i % 4;
    statistics[i / 4 * 8 + i % 4] = set->avg ? set->avg[entry] : 0;
    statistics[i / 4 * 8 + i % 4 + 4] = set->std ? set->std[entry] : 1;
  }
  dpf_op op = {.kind = DPF_GEOMETRY,
               .rows = DPF_EDGES + edge_set,
               .constants[DPF_WEIGHTS] = add_table(b, statistics, active_count, 8)};
  dpf_geometry_arrays arrays;
  for (int o = 0; o < DPF_GEOMETRY_OUTPUTS; o++)
    arrays.of[o] = op.out[o] = dpf_add_array(b, op.rows, dpf_geometry_width(o));
  dpf_add_op(b, op);
  return arrays;
}

dpf_array dpf_lookup(dpf_builder *b, int rows, dpf_lookup_key key, int width, const double *table) {
  const int active_count = b->active_types->active_count;
  const int key_count = key == DPF_BY_CHARGE ? DPF_CHARGE_COUNT
                        : key == DPF_BY_SPIN ? DPF_SPIN_COUNT
                        : rows < DPF_EDGES   ? active_count
                                             : active_count * active_count;
  const dpf_op op = {.kind = DPF_LOOKUP,
                     .rows = rows,
                     .key = key,
                     .constants[DPF_WEIGHTS] = add_table(b, table, key_count, width)};
  return finish(b, op, rows, width);
}

dpf_array dpf_linear(dpf_builder *b, dpf_linear_terms terms) {
  const int outputs = terms.outputs, pieces = terms.pieces ? terms.pieces : 1;
  dpf_op op = {.kind = DPF_LINEAR_LAYER,
               .rows = dpf_shape_of(b, terms.x ? terms.x : terms.near.array).rows,
               .in = {[DPF_X] = dpf_as_is(terms.x), [DPF_NEAR] = terms.near, [DPF_FAR] = terms.far},
               .residuals = {terms.residual},
               .activation = terms.activation,
               .count = terms.pieces,
               .variant = terms.degrees};
  op.constants[DPF_WEIGHTS] = dpf_add_matrix(
      b, terms.weights, dpf_width_of(b, terms.x) / pieces * (terms.degrees ? terms.degrees : 1),
      outputs);
  op.constants[DPF_BIAS] = dpf_add_vector(b, terms.bias, outputs);
  op.constants[DPF_SCALE] = dpf_add_vector(b, terms.scale, outputs);
  op.constants[DPF_SHIFT] = dpf_add_vector(b, terms.shift, outputs);
  if (terms.activation.kind != DPF_LINEAR || terms.scale)
    op.out[1] = dpf_add_array(b, op.rows, pieces * outputs);
  return finish(b, op, op.rows, pieces * outputs);
}

/* Weights that copy `width` inputs to the outputs from `first` on, over and over until `end`. */
static const double *copying(dpf_builder *b, size_t width, size_t outputs, size_t first,
                             size_t end) {
  double *weights = dpf_take(b, width * outputs, sizeof *weights);
  for (size_t n = first; n < end; n++) weights[(n - first) % width * outputs + n] = 1;
  return weights;
}

static dpf_array twice_over(dpf_builder *b, dpf_array x) {
  const int width = dpf_width_of(b, x), outputs = 2 * width;
  return dpf_linear(
      b, (dpf_linear_terms){
             .x = x, .weights = copying(b, width, outputs, 0, outputs), .outputs = outputs});
}

dpf_array dpf_concatenate(dpf_builder *b, dpf_array left, dpf_array right) {
  const int seam = dpf_width_of(b, left), outputs = seam + dpf_width_of(b, right);
  const dpf_array padded = dpf_linear(
      b, (dpf_linear_terms){.x = right,
                            .weights = copying(b, outputs - seam, outputs, seam, outputs),
                            .outputs = outputs});
  return dpf_linear(b, (dpf_linear_terms){.x = left,
                                          .weights = copying(b, seam, outputs, 0, seam),
                                          .outputs = outputs,
                                          .residual = padded});
}

dpf_array dpf_net_layer(dpf_builder *b, dpf_array x, const dpf_layer *layer, dpf_operand near,
                        dpf_operand far) {
  dpf_array residual = layer->residual ? x : 0;
  if (residual && layer->outputs != layer->inputs) residual = twice_over(b, x);
  return dpf_linear(b, (dpf_linear_terms){.x = x,
                                          .weights = layer->weights,
                                          .outputs = layer->outputs,
                                          .bias = layer->bias,
                                          .near = near,
                                          .far = far,
                                          .activation = layer->activation,
                                          .scale = layer->idt,
                                          .residual = residual});
}

dpf_array dpf_product(dpf_builder *b, dpf_product_terms terms) {
  const int width = terms.x.array ? dpf_width_of(b, terms.x.array) : terms.width;
  const dpf_op op = {
      .kind = DPF_PRODUCT,
      .rows = terms.rows,
      .in = {[DPF_X] = terms.x, [DPF_Y] = terms.y, [DPF_WEIGHT] = dpf_as_is(terms.weight)},
      .residuals = {terms.residual},
      .constants[DPF_SCALE] = dpf_add_vector(b, terms.scale, width),
      .map = terms.sum_by};
  return finish(b, op, dpf_mapped_rows(b, terms.rows, terms.sum_by), width);
}

dpf_array dpf_dot(dpf_builder *b, int rows, dpf_operand x, dpf_operand y, dpf_array residual) {
  const dpf_op op = {
      .kind = DPF_DOT, .rows = rows, .in = {[DPF_X] = x, [DPF_Y] = y}, .residuals = {residual}};
  return finish(b, op, rows, 1);
}

dpf_array dpf_pair_dots(dpf_builder *b, dpf_array x) {
  return dpf_dot(b, DPF_ANGLES + dpf_edge_set_of(dpf_shape_of(b, x).rows),
                 (dpf_operand){x, DPF_TO_FIRST}, (dpf_operand){x, DPF_TO_SECOND}, 0);
}

dpf_array dpf_symmetrize(dpf_builder *b, dpf_array vector, dpf_array own, dpf_array of_sources,
                         int axis, double factor) {
  const int width = dpf_width_of(b, own) + dpf_width_of(b, of_sources);
  dpf_op op = {.kind = DPF_SYMMETRIZE,
               .rows = dpf_shape_of(b, vector).rows,
               .in = {[DPF_X] = dpf_as_is(own),
                      [DPF_Y] = {of_sources, DPF_TO_SOURCE},
                      [DPF_VECTOR] = dpf_as_is(vector)},
               .count = axis,
               .factor = factor};
  op.out[1] = dpf_add_array(b, DPF_OWNED, dpf_width_of(b, vector) * width);
  return finish(b, op, DPF_OWNED, axis * width);
}

dpf_array dpf_self_attention(dpf_builder *b, dpf_array x, dpf_array queries, dpf_array vector,
                             dpf_array weight, bool gated) {
  const dpf_shape shape = dpf_shape_of(b, queries);
  const dpf_op op = {.kind = DPF_ATTENTION,
                     .rows = shape.rows,
                     .in = {[DPF_X] = dpf_as_is(x),
                            [DPF_Y] = dpf_as_is(queries),
                            [DPF_WEIGHT] = dpf_as_is(weight),
                            [DPF_VECTOR] = dpf_as_is(vector)},
                     .gated = gated};
  return finish(b, op, shape.rows, shape.width);
}

dpf_array dpf_layer_norm(dpf_builder *b, dpf_array x, dpf_norm_terms terms) {
  const dpf_shape shape = dpf_shape_of(b, x);
  dpf_op op = {.kind = DPF_LAYER_NORM,
               .rows = shape.rows,
               .in[DPF_X] = dpf_as_is(x),
               .residuals = {terms.residual},
               .count = terms.centered,
               .factor = terms.variance_floor};
  if (!terms.weights) terms.weights = dpf_filled(b, shape.width, 1.0 / shape.width);
  op.constants[DPF_WEIGHTS] = dpf_add_vector(b, terms.weights, shape.width);
  op.constants[DPF_SCALE] = dpf_add_vector(b, terms.scale, shape.width);
  op.constants[DPF_SHIFT] = dpf_add_vector(b, terms.shift, shape.width);
  return finish(b, op, shape.rows, shape.width);
}

dpf_array dpf_apply(dpf_builder *b, dpf_array x, dpf_function_terms function) {
  const dpf_shape shape = dpf_shape_of(b, x);
  const int width = function.parameters ? function.count : shape.width;
  dpf_op op = {.kind = DPF_FUNCTION,
               .rows = shape.rows,
               .in[DPF_X] = dpf_as_is(x),
               .constants[DPF_WEIGHTS] = add_table(b, function.parameters, 1, width),
               .count = function.count,
               .variant = (int)function.kind,
               .factor = function.factor};
  op.out[1] = dpf_add_array(b, shape.rows, width);
  return finish(b, op, shape.rows, width);
}

dpf_array dpf_frame_along(dpf_builder *b, dpf_array vector) {
  const dpf_op op = {
      .kind = DPF_FRAME, .rows = dpf_shape_of(b, vector).rows, .in[DPF_X] = dpf_as_is(vector)};
  return finish(b, op, op.rows, DPF_FRAME_WIDTH);
}

dpf_array dpf_softmax(dpf_builder *b, dpf_array logits, dpf_array weights, const double *rest) {
  const dpf_shape shape = dpf_shape_of(b, logits);
  const dpf_op op = {.kind = DPF_SOFTMAX,
                     .rows = shape.rows,
                     .in = {[DPF_X] = dpf_as_is(logits), [DPF_Y] = dpf_as_is(weights)},
                     .constants[DPF_SHIFT] = add_table(b, rest, 1, shape.width)};
  return finish(b, op, shape.rows, shape.width);
}

dpf_array dpf_exchange_features(dpf_builder *b, dpf_array x) {
  if (!b->program->options.exchanges) return x;
  const dpf_op op = {.kind = DPF_EXCHANGE, .rows = DPF_SOURCES, .in[DPF_X] = dpf_as_is(x)};
  return finish(b, op, DPF_SOURCES, dpf_width_of(b, x));
}

dpf_array dpf_sum_onto_owners(dpf_builder *b, dpf_array x) {
  if (!b->program->options.exchanges) return x;
  const dpf_op op = {
      .kind = DPF_EXCHANGE_BACKWARD, .rows = DPF_SOURCES, .in[DPF_GRADIENT] = dpf_as_is(x)};
  return finish(b, op, DPF_OWNED, dpf_width_of(b, x));
}
