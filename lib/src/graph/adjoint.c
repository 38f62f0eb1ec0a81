/* The reverse pass, from the forward ops. A gradient is an array like any other: adding to it makes
 * a new one, with the old as its residual. */
#include "graph/bilinear.h"
#include "graph/passes.h"

typedef struct {
  dpf_builder *b;
  bool *moves;          /* by forward array: it depends on the positions or on fparam */
  dpf_array *gradients; /* by forward array, so far */
  dpf_array fparam;     /* stands for every look-up of it; only its gradient exists */
} adjoint;

static bool is_fparam(const dpf_op *op) { return op->kind == DPF_LOOKUP && op->key == DPF_FPARAM; }

static void find_what_moves(adjoint *self, const dpf_sequence *forward) {
  for (const dpf_op *op = forward->ops; op < forward->ops + forward->op_count; op++) {
    bool moves = op->kind == DPF_GEOMETRY || is_fparam(op);
    for (int i = 0; i < DPF_OP_SLOTS; i++) moves |= self->moves[op->in[i].array];
    for (int o = 0; o < DPF_OP_SLOTS; o++)
      if (op->out[o]) self->moves[op->out[o]] = moves || self->moves[op->residuals[o]];
  }
  self->moves[self->b->displacements] = self->moves[self->fparam] = true;
}

/* Makes output `slot` the gradient by `array`. */
static void add_into(adjoint *self, dpf_op *op, int slot, dpf_array array) {
  if (!self->moves[array]) return;
  const dpf_shape shape = dpf_shape_of(self->b, array);
  op->residuals[slot] = self->gradients[array];
  op->out[slot] = self->gradients[array] = dpf_add_array(self->b, shape.rows, shape.width);
}

static void add_op_into(adjoint *self, dpf_op op, dpf_array array) {
  add_into(self, &op, 0, array);
  if (op.out[0]) dpf_add_op(self->b, op);
}

/* `gradient` is by the operand as it was gathered. */
static void add_gradient(adjoint *self, dpf_operand operand, dpf_array gradient) {
  if (!gradient || !self->moves[operand.array]) return;
  if (operand.map == DPF_SAME_ROW && !self->gradients[operand.array]) {
    self->gradients[operand.array] = gradient;
    return;
  }
  const dpf_op sum = {.kind = DPF_PRODUCT,
                      .rows = dpf_shape_of(self->b, gradient).rows,
                      .in[DPF_X] = dpf_as_is(gradient),
                      .map = operand.map};
  add_op_into(self, sum, operand.array);
}

/* Each degree's are transposed by themselves. */
static int transposed_weights(adjoint *self, const dpf_op *op) {
  if (!op->variant) return dpf_add_transposed(self->b, op->constants[DPF_WEIGHTS]);
  const dpf_constant weights = self->b->program->constants[op->constants[DPF_WEIGHTS]];
  const int inputs = weights.rows / op->variant, outputs = weights.columns;
  double *values = dpf_filled(self->b, weights.rows * outputs, 0);
  for (int row = 0; row < weights.rows; row++)
    for (int n = 0; n < outputs; n++)
      values[(row / inputs * outputs + n) * inputs + row % inputs] = dpf_entry_of(&weights, row, n);
  return dpf_add_matrix(self->b, values, op->variant * outputs, inputs);
}

static void reverse_linear(adjoint *self, const dpf_op *op) {
  dpf_array gradient = self->gradients[op->out[0]], slope = op->out[1];
  if (slope && (self->moves[op->in[DPF_NEAR].array] || self->moves[op->in[DPF_FAR].array])) {
    gradient = dpf_product(
        self->b,
        (dpf_product_terms){.rows = op->rows, .x = dpf_as_is(gradient), .y = dpf_as_is(slope)});
    slope = 0;
  }
  add_gradient(self, op->in[DPF_NEAR], gradient);
  add_gradient(self, op->in[DPF_FAR], gradient);
  if (!self->moves[op->in[DPF_X].array]) return;
  const dpf_op backward = {.kind = DPF_LINEAR_LAYER,
                           .rows = op->rows,
                           .in = {[DPF_X] = dpf_as_is(gradient), [DPF_Y] = dpf_as_is(slope)},
                           .constants[DPF_WEIGHTS] = transposed_weights(self, op),
                           .count = op->count,
                           .variant = op->variant};
  add_op_into(self, backward, op->in[DPF_X].array);
}

/* The gradient by either factor is the same product, with the gradient in that factor's place. */
static void reverse_product(adjoint *self, const dpf_op *op) {
  const dpf_operand gradient = {self->gradients[op->out[0]], op->map};
  const dpf_op plain = {.rows = op->rows, .constants[DPF_SCALE] = op->constants[DPF_SCALE]};
  for (int factor = DPF_X; factor <= DPF_Y; factor++) {
    dpf_op backward = plain;
    backward.kind = DPF_PRODUCT;
    backward.in[DPF_X] = gradient;
    backward.in[DPF_Y] = op->in[DPF_X + DPF_Y - factor];
    backward.in[DPF_WEIGHT] = op->in[DPF_WEIGHT];
    backward.map = op->in[factor].map;
    add_op_into(self, backward, op->in[factor].array);
  }
  dpf_op grad_weight = plain;
  grad_weight.kind = DPF_DOT;
  grad_weight.in[DPF_X] = gradient;
  grad_weight.in[DPF_Y] = op->in[DPF_Y];
  grad_weight.in[DPF_GRADIENT] = op->in[DPF_X];
  add_op_into(self, grad_weight, op->in[DPF_WEIGHT].array);
}

static void reverse_dot(adjoint *self, const dpf_op *op) {
  for (int factor = DPF_X; factor <= DPF_Y; factor++) {
    const dpf_op backward = {.kind = DPF_PRODUCT,
                             .rows = op->rows,
                             .in = {[DPF_X] = op->in[DPF_X + DPF_Y - factor],
                                    [DPF_WEIGHT] = dpf_as_is(self->gradients[op->out[0]])},
                             .map = op->in[factor].map};
    add_op_into(self, backward, op->in[factor].array);
  }
}

/* It cannot sum by source, so a further op does that. */
static void reverse_bilinear(adjoint *self, const dpf_op *op) {
  for (int factor = DPF_X; factor <= DPF_Y; factor++) {
    const dpf_operand input = op->in[factor];
    if (!self->moves[input.array]) continue;
    dpf_op backward = dpf_bilinear_gradient(self->b, op, factor, self->gradients[op->out[0]]);
    if (input.map != DPF_TO_SOURCE) {
      backward.map = input.map;
      add_op_into(self, backward, input.array);
      continue;
    }
    backward.out[0] = dpf_add_array(self->b, op->rows, dpf_width_of(self->b, input.array));
    dpf_add_op(self->b, backward);
    add_gradient(self, input, backward.out[0]);
  }
}

static void reverse_function(adjoint *self, const dpf_op *op) {
  const dpf_array x = op->in[DPF_X].array, slope = op->out[1];
  const dpf_op backward = {
      .kind = dpf_width_of(self->b, x) == dpf_width_of(self->b, slope) ? DPF_PRODUCT : DPF_DOT,
      .rows = op->rows,
      .in = {[DPF_X] = dpf_as_is(self->gradients[op->out[0]]), [DPF_Y] = dpf_as_is(slope)}};
  add_op_into(self, backward, x);
}

/* The op's settings and inputs, with no outputs yet. */
static dpf_op backward_of(const adjoint *self, const dpf_op *op, dpf_op_kind kind) {
  dpf_op backward = *op;
  backward.kind = kind;
  for (int o = 0; o < DPF_OP_SLOTS; o++) backward.out[o] = backward.residuals[o] = 0;
  backward.in[DPF_GRADIENT] = dpf_as_is(self->gradients[op->out[0]]);
  backward.in[DPF_SECOND_GRADIENT] = dpf_as_is(self->gradients[op->out[1]]);
  return backward;
}

static void reverse_geometry(adjoint *self, const dpf_op *op) {
  dpf_op backward = backward_of(self, op, DPF_GEOMETRY_BACKWARD);
  for (int o = 0; o < DPF_GEOMETRY_OUTPUTS; o++)
    backward.in[o] = dpf_as_is(self->gradients[op->out[o]]);
  if (op->rows == DPF_EDGES) {
    add_op_into(self, backward, self->b->displacements);
    return;
  }
  backward.out[0] = dpf_add_array(self->b, op->rows, 3);
  dpf_add_op(self->b, backward);
  add_gradient(self, (dpf_operand){self->b->displacements, DPF_TO_WIDEST}, backward.out[0]);
}

/* An op that works center by center cannot sum by source, so a further op does that. */
static void add_backward(adjoint *self, dpf_op backward, int last_input) {
  dpf_operand by_source = {0};
  dpf_array unsummed = 0;
  for (int i = 0; i <= last_input; i++) {
    const dpf_operand input = backward.in[i];
    if (input.map != DPF_TO_SOURCE) {
      add_into(self, &backward, i, input.array);
    } else if (self->moves[input.array]) {
      by_source = input;
      unsummed = dpf_add_array(self->b, backward.rows, dpf_width_of(self->b, input.array));
      backward.out[i] = unsummed;
    }
  }
  dpf_add_op(self->b, backward);
  add_gradient(self, by_source, unsummed);
}

static void reverse_symmetrize(adjoint *self, const dpf_op *op) {
  dpf_op backward = backward_of(self, op, DPF_SYMMETRIZE_BACKWARD);
  backward.in[DPF_SAVED] = dpf_as_is(op->out[1]);
  add_backward(self, backward, DPF_VECTOR);
}

static void reverse_message(adjoint *self, const dpf_op *op) {
  dpf_op backward = backward_of(self, op, DPF_MESSAGE_BACKWARD);
  backward.constants[DPF_TRANSPOSED_WEIGHTS] = transposed_weights(self, op);
  if (!backward.in[DPF_SECOND_GRADIENT].array) backward.in[DPF_WEIGHT] = dpf_as_is(0);
  add_backward(self, backward, DPF_FAR);
}

static void reverse_by_source(adjoint *self, const dpf_op *op, dpf_op_kind kind) {
  dpf_op backward = backward_of(self, op, kind);
  for (int i = 0; i <= DPF_VECTOR; i++) add_into(self, &backward, i, op->in[i].array);
  if (op->kind == DPF_CONVOLUTION) dpf_add_room_for_tiles(self->b, &backward);
  dpf_add_op(self->b, backward);
}

static void reverse_exchange(adjoint *self, const dpf_op *op) {
  const dpf_op backward = {.kind = DPF_EXCHANGE_BACKWARD,
                           .rows = DPF_SOURCES,
                           .in[DPF_GRADIENT] = dpf_as_is(self->gradients[op->out[0]])};
  add_op_into(self, backward, op->in[DPF_X].array);
}

static void reverse_sum_onto_owners(adjoint *self, const dpf_op *op) {
  add_gradient(self, op->in[DPF_GRADIENT],
               dpf_exchange_features(self->b, self->gradients[op->out[0]]));
}

static void reverse(adjoint *self, const dpf_op *op) {
  bool has_gradient = false;
  for (int o = 0; o < DPF_OP_SLOTS; o++) {
    has_gradient |= self->gradients[op->out[o]] != 0;
    add_gradient(self, dpf_as_is(op->residuals[o]), self->gradients[op->out[o]]);
  }
  if (!has_gradient) return;
  if (is_fparam(op)) add_gradient(self, dpf_as_is(self->fparam), self->gradients[op->out[0]]);
  if (op->kind == DPF_GEOMETRY) reverse_geometry(self, op);
  if (op->kind == DPF_LINEAR_LAYER) reverse_linear(self, op);
  if (op->kind == DPF_PRODUCT) reverse_product(self, op);
  if (op->kind == DPF_DOT) reverse_dot(self, op);
  if (op->kind == DPF_SYMMETRIZE) reverse_symmetrize(self, op);
  if (op->kind == DPF_MESSAGE) reverse_message(self, op);
  if (op->kind == DPF_ATTENTION)
    add_backward(self, backward_of(self, op, DPF_ATTENTION_BACKWARD), DPF_VECTOR);
  if (op->kind == DPF_LAYER_NORM)
    add_backward(self, backward_of(self, op, DPF_LAYER_NORM_BACKWARD), DPF_X);
  if (op->kind == DPF_EMBEDDING)
    add_backward(self, backward_of(self, op, DPF_EMBEDDING_BACKWARD), DPF_X);
  if (op->kind == DPF_THREE_BODY)
    add_backward(self, backward_of(self, op, DPF_THREE_BODY_BACKWARD), DPF_X);
  if (op->kind == DPF_BILINEAR) reverse_bilinear(self, op);
  if (op->kind == DPF_FUNCTION) reverse_function(self, op);
  if (op->kind == DPF_FRAME) add_backward(self, backward_of(self, op, DPF_FRAME_BACKWARD), DPF_X);
  if (op->kind == DPF_SOFTMAX)
    add_backward(self, backward_of(self, op, DPF_SOFTMAX_BACKWARD), DPF_Y);
  if (op->kind == DPF_EXCHANGE) reverse_exchange(self, op);
  if (op->kind == DPF_RADIAL_SUM)
    add_backward(self, backward_of(self, op, DPF_RADIAL_SUM_BACKWARD), DPF_VECTOR);
  if (op->kind == DPF_CONVOLUTION) reverse_by_source(self, op, DPF_CONVOLUTION_BACKWARD);
  if (op->kind == DPF_TURNED_SCALARS) reverse_by_source(self, op, DPF_TURNED_SCALARS_BACKWARD);
  if (op->kind == DPF_EXCHANGE_BACKWARD) reverse_sum_onto_owners(self, op);
}

void dpf_add_adjoint(dpf_builder *b, const double *seed) {
  const dpf_array fparam = dpf_add_array(b, DPF_OWNED, b->model->fparam_count);
  const dpf_sequence forward = *b->sequence;
  adjoint self = {.b = b,
                  .fparam = fparam,
                  .moves = dpf_take(b, forward.array_count, sizeof(bool)),
                  .gradients = dpf_take(b, forward.array_count, sizeof(dpf_array))};
  find_what_moves(&self, &forward);
  add_gradient(
      &self, dpf_as_is(forward.features),
      dpf_lookup(b, DPF_OWNED, DPF_BY_ACTIVE_TYPE, dpf_width_of(b, forward.features), seed));
  for (int o = forward.op_count - 1; o >= 0; o--) {
    b->layer = forward.ops[o].layer;
    reverse(&self, &forward.ops[o]);
  }
  b->sequence->gradient = self.gradients[b->displacements];
  b->sequence->fparam_gradient = self.gradients[fparam];
}
