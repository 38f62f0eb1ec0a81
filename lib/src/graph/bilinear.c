#include "graph/bilinear.h"

void dpf_add_term(dpf_builder *b, dpf_terms *terms, dpf_term term) {
  terms->items = dpf_with_one_spare(b, terms->items, terms->count, sizeof term);
  terms->items[terms->count++] = term;
}

static int add_ints(dpf_builder *b, const void *ints, int pairs) {
  _Static_assert(sizeof(double) == 2 * sizeof(int), "a table's entry holds two ints");
  return dpf_add_constant(b, (dpf_constant){DPF_TABLE, ints, 1, pairs, false});
}

static void attach_terms(dpf_builder *b, dpf_op *op, dpf_terms terms, int outputs) {
  int *starts = dpf_take(b, outputs + 3, sizeof *starts);
  int *blocks = dpf_take(b, terms.count, sizeof(int[2]));
  double *factors = dpf_take(b, terms.count, sizeof *factors);
  for (int t = 0; t < terms.count; t++) starts[terms.items[t].out + 2]++;
  for (int o = 0; o < outputs; o++) starts[o + 2] += starts[o + 1];
  for (int t = 0; t < terms.count; t++) {
    const dpf_term term = terms.items[t];
    const int place = starts[term.out + 1]++;
    blocks[2 * place] = term.x;
    blocks[2 * place + 1] = term.y;
    factors[place] = term.factor;
  }
  op->constants[DPF_TERM_STARTS] = add_ints(b, starts, outputs / 2 + 1);
  op->constants[DPF_TERM_BLOCKS] = add_ints(b, blocks, terms.count);
  op->constants[DPF_TERM_FACTORS] = dpf_add_vector(b, factors, terms.count);
}

static void attach_grid(dpf_builder *b, dpf_op *op, dpf_matrix to, dpf_matrix from) {
  op->constants[DPF_GRID_OF_X] = op->constants[DPF_GRID_OF_Y] =
      dpf_add_matrix(b, to.values, to.rows, to.columns);
  op->constants[DPF_GRID_TO_OUTPUT] =
      dpf_add_constant(b, (dpf_constant){DPF_MATRIX, from.values, from.columns, from.rows, true});
}

dpf_array dpf_bilinear(dpf_builder *b, dpf_bilinear_terms terms) {
  dpf_op op = {
      .kind = DPF_BILINEAR,
      .rows = terms.x.map == DPF_SAME_ROW ? dpf_shape_of(b, terms.x.array).rows : DPF_EDGES,
      .in = {[DPF_X] = terms.x, [DPF_Y] = terms.y},
      .residuals = {terms.residual},
      .map = terms.sums_by_center ? DPF_TO_CENTER : DPF_SAME_ROW,
      .count = terms.channels,
      .variant = (int)terms.form};
  attach_terms(b, &op, terms.terms, terms.outputs);
  if (terms.to_grid.values) attach_grid(b, &op, terms.to_grid, terms.from_grid);
  op.out[0] = dpf_add_array(b, dpf_mapped_rows(b, op.rows, op.map),
                            terms.outputs * (terms.form == DPF_CONTRACTING ? 1 : terms.channels));
  dpf_add_op(b, op);
  return op.out[0];
}

dpf_array dpf_slice(dpf_builder *b, dpf_array x, int channels, int first, int count) {
  if (count * channels == dpf_width_of(b, x)) return x;
  dpf_bilinear_terms copy = {.x = dpf_as_is(x), .channels = channels, .outputs = count};
  for (int n = 0; n < count; n++) dpf_add_term(b, &copy.terms, (dpf_term){n, first + n, 0, 1});
  return dpf_bilinear(b, copy);
}

dpf_array dpf_place(dpf_builder *b, dpf_array x, int channels, int first, int outputs,
                    dpf_array residual) {
  const int count = dpf_width_of(b, x) / channels;
  if (count == outputs && !residual) return x;
  dpf_bilinear_terms copy = {
      .x = dpf_as_is(x), .channels = channels, .outputs = outputs, .residual = residual};
  for (int n = 0; n < count; n++) dpf_add_term(b, &copy.terms, (dpf_term){first + n, n, 0, 1});
  return dpf_bilinear(b, copy);
}

/* The gradient and the factor trade places. A factor whose blocks are numbers must come second. */
dpf_op dpf_bilinear_gradient(dpf_builder *b, const dpf_op *op, int factor, dpf_array gradient) {
  const dpf_constant *constants = b->program->constants;
  const int *starts = (const void *)constants[op->constants[DPF_TERM_STARTS]].values;
  const int *blocks = (const void *)constants[op->constants[DPF_TERM_BLOCKS]].values;
  const dpf_constant factors = constants[op->constants[DPF_TERM_FACTORS]];
  const bool swaps = op->variant == DPF_CONTRACTING;
  const bool contracts = op->variant == DPF_SCALING && factor == DPF_Y;
  const int other = DPF_X + DPF_Y - factor;
  dpf_op backward = {.kind = DPF_BILINEAR, .rows = op->rows, .count = op->count};
  backward.variant = swaps ? DPF_SCALING : contracts ? DPF_CONTRACTING : op->variant;
  backward.in[swaps] = (dpf_operand){gradient, op->map};
  backward.in[!swaps] = op->in[other];
  const dpf_terms terms = {factors.columns, dpf_take(b, factors.columns, sizeof(dpf_term))};
  for (int t = 0, out = 0; t < terms.count; t++) {
    while (t == starts[out + 1]) out++;
    const int kept = blocks[2 * t + other];
    terms.items[t] = (dpf_term){blocks[2 * t + factor], swaps ? kept : out, swaps ? out : kept,
                                factors.values[t]};
  }
  attach_terms(b, &backward, terms,
               dpf_width_of(b, op->in[factor].array) / (contracts ? 1 : op->count));
  backward.constants[DPF_GRID_OF_X] = dpf_add_transposed(b, op->constants[DPF_GRID_TO_OUTPUT]);
  backward.constants[DPF_GRID_OF_Y] = op->constants[DPF_GRID_OF_X + other];
  backward.constants[DPF_GRID_TO_OUTPUT] =
      dpf_add_transposed(b, op->constants[DPF_GRID_OF_X + factor]);
  return backward;
}
