#include "graph/message.h"

#include <string.h>

typedef struct {
  dpf_operand near, far;
} joined_terms;

/* The terms that many rows share are multiplied out where they are fewest. */
static joined_terms multiply_shared(dpf_builder *b, const dpf_message_terms *terms,
                                    const dpf_message_half *half) {
  const bool on_angles = dpf_shape_of(b, terms->x).rows >= DPF_ANGLES;
  dpf_linear_terms near = {
      .x = terms->near, .weights = half->on_near, .outputs = half->outputs, .bias = half->bias};
  if (terms->center) {
    const dpf_linear_terms center = {
        .x = terms->center, .weights = half->on_center, .outputs = half->outputs};
    near.near = (dpf_operand){dpf_linear(b, center), DPF_TO_CENTER};
  }
  const dpf_linear_terms far = {.x = terms->far, .weights = half->on_far, .outputs = half->outputs};
  joined_terms joined;
  joined.near = (dpf_operand){dpf_linear(b, near), on_angles ? DPF_TO_FIRST : DPF_TO_CENTER};
  joined.far = (dpf_operand){dpf_linear(b, far), on_angles ? DPF_TO_SECOND : DPF_TO_SOURCE};
  return joined;
}

static dpf_linear_terms layer_of(dpf_builder *b, const dpf_message_terms *terms,
                                 const dpf_message_half *half) {
  const joined_terms joined = multiply_shared(b, terms, half);
  return (dpf_linear_terms){.x = terms->x,
                            .weights = half->on_x,
                            .outputs = half->outputs,
                            .near = joined.near,
                            .far = joined.far,
                            .activation = terms->activation,
                            .scale = half->scale};
}

static dpf_messages pass_with_plain_ops(dpf_builder *b, const dpf_message_terms *terms) {
  dpf_messages messages = {0};
  if (terms->sum.outputs) {
    const dpf_linear_terms layer = layer_of(b, terms, &terms->sum);
    const dpf_product_terms sum = {.rows = dpf_shape_of(b, terms->x).rows,
                                   .x = dpf_as_is(dpf_linear(b, layer)),
                                   .weight = terms->weight,
                                   .sum_by = layer.near.map,
                                   .residual = terms->residual};
    messages.sum = dpf_product(b, sum);
  }
  if (terms->update.outputs) {
    dpf_linear_terms layer = layer_of(b, terms, &terms->update);
    layer.shift = terms->shift;
    layer.residual = terms->x;
    messages.updated = dpf_linear(b, layer);
  }
  return messages;
}

static const double *side_by_side(dpf_builder *b, const dpf_message_terms *terms,
                                  const double *left, const double *right, size_t rows) {
  const size_t left_width = terms->update.outputs, right_width = terms->sum.outputs;
  if (!left_width || !right_width) return left_width ? left : right;
  double *both = dpf_take(b, rows * (left_width + right_width), sizeof *both), *next = both;
  for (size_t r = 0; r < rows; r++, next += left_width + right_width) {
    memcpy(next, left + r * left_width, left_width * sizeof *next);
    memcpy(next + left_width, right + r * right_width, right_width * sizeof *next);
  }
  return both;
}

static dpf_messages pass_with_one_op(dpf_builder *b, const dpf_message_terms *terms) {
  const dpf_message_half *update = &terms->update, *sum = &terms->sum;
  const dpf_shape shape = dpf_shape_of(b, terms->x);
  dpf_message_half both = {.outputs = update->outputs + sum->outputs};
  both.on_x = side_by_side(b, terms, update->on_x, sum->on_x, shape.width);
  both.on_near =
      side_by_side(b, terms, update->on_near, sum->on_near, dpf_width_of(b, terms->near));
  both.on_far = side_by_side(b, terms, update->on_far, sum->on_far, dpf_width_of(b, terms->far));
  both.on_center =
      side_by_side(b, terms, update->on_center, sum->on_center, dpf_width_of(b, terms->center));
  both.bias = side_by_side(b, terms, update->bias, sum->bias, 1);
  both.scale = side_by_side(b, terms, update->scale, sum->scale, 1);

  const joined_terms joined = multiply_shared(b, terms, &both);
  dpf_op op = {.kind = DPF_MESSAGE,
               .rows = shape.rows,
               .in = {[DPF_X] = dpf_as_is(terms->x),
                      [DPF_WEIGHT] = dpf_as_is(sum->outputs ? terms->weight : 0),
                      [DPF_NEAR] = joined.near,
                      [DPF_FAR] = joined.far},
               .activation = terms->activation,
               .count = update->outputs};
  op.constants[DPF_WEIGHTS] = dpf_add_matrix(b, both.on_x, shape.width, both.outputs);
  op.constants[DPF_SCALE] = dpf_add_vector(b, both.scale, both.outputs);
  if (update->outputs) {
    op.constants[DPF_SHIFT] = dpf_add_vector(b, terms->shift, shape.width);
    op.out[0] = dpf_add_array(b, shape.rows, shape.width);
    op.residuals[0] = terms->x;
  }
  if (sum->outputs) {
    op.out[1] = dpf_add_array(b, dpf_shape_of(b, terms->near).rows, sum->outputs);
    op.residuals[1] = terms->residual;
  }
  dpf_add_op(b, op);
  return (dpf_messages){op.out[0], op.out[1]};
}

dpf_messages dpf_pass_messages(dpf_builder *b, const dpf_message_terms *terms) {
  const int inputs = dpf_width_of(b, terms->x), summed = terms->sum.outputs;
  const int outputs = terms->update.outputs + summed;
  const int most_inputs = dpf_shape_of(b, terms->x).rows >= DPF_ANGLES
                              ? DPF_MESSAGE_MOST_ANGLE_INPUTS
                              : DPF_MESSAGE_MOST_EDGE_INPUTS;
  const dpf_activation_kind activation = terms->activation.kind;
  const bool fuses =
      b->program->options.fuses && (activation == DPF_SILU || activation == DPF_SILUT) &&
      inputs % DPF_MESSAGE_BLOCK == 0 && inputs <= most_inputs && summed % DPF_MESSAGE_BLOCK == 0 &&
      outputs > 0 && outputs <= DPF_MESSAGE_MOST_OUTPUTS;
  return fuses ? pass_with_one_op(b, terms) : pass_with_plain_ops(b, terms);
}
