#include "graph/radial.h"

#include "base/polynomials.h"
#include "graph/harmonics.h"
#include "graph/plain_ops.h"

/* The ops from a distance to an array, bound to one row of their own. */
typedef struct {
  dpf_bound_op *ops;
  int op_count, width;
  double *distance, *x, *scratch;
  double cutoff;
} sampler;

static double *row_for(dpf_builder *b, double **rows, dpf_array array) {
  if (array && !rows[array]) rows[array] = dpf_filled(b, dpf_width_of(b, array), 0);
  return rows[array];
}

static dpf_bound_op bind_to_rows(dpf_builder *b, const dpf_op *op, double **rows) {
  dpf_bound_op bound = {.op = *op};
  const int pieces = dpf_piece_count(op);
  for (int i = 0; i < DPF_OP_SLOTS; i++) {
    const dpf_array in = op->in[i].array, out = op->out[i];
    bound.in[i] = (dpf_input){row_for(b, rows, in), NULL, dpf_width_of(b, in) / pieces};
    bound.out[i] = (dpf_output){row_for(b, rows, out), row_for(b, rows, op->residuals[i]),
                                dpf_width_of(b, out) / pieces};
  }
  for (int c = 0; c < DPF_CONSTANT_SLOTS; c++)
    bound.constants[c] = b->program->constants[op->constants[c]].values;
  return bound;
}

static sampler make_sampler(dpf_builder *b, dpf_array distance, dpf_array x) {
  const dpf_sequence *sequence = b->sequence;
  double **rows = dpf_take(b, sequence->array_count, sizeof *rows);
  sampler self = {.width = dpf_width_of(b, x),
                  .distance = row_for(b, rows, distance),
                  .x = row_for(b, rows, x),
                  .cutoff = b->model->message_passing->edge_sets->cutoff.radius};
  int widest = 0;
  for (const dpf_op *op = sequence->ops + sequence->op_count; op-- > sequence->ops;) {
    if (op->out[0] <= distance || !rows[op->out[0]]) continue;
    self.ops = dpf_with_one_spare(b, self.ops, self.op_count, sizeof *self.ops);
    self.ops[self.op_count++] = bind_to_rows(b, op, rows);
    if (dpf_width_of(b, op->out[0]) > widest) widest = dpf_width_of(b, op->out[0]);
  }
  self.scratch = dpf_take(b, plain_scratch_size(widest, 0), sizeof *self.scratch);
  return self;
}

static const double *value_at(const sampler *self, double r) {
  *self->distance = r;
  for (int o = self->op_count - 1; o >= 0; o--) run_plainly(&self->ops[o], 0, 1, self->scratch);
  return self->x;
}

/* A central difference is good to 1e-8 here, which is more than float32 keeps. */
static void sample(void *context, double r, double *values, double *slopes) {
  static const double step = 2e-6; /* A */
  const sampler *self = context;
  memcpy(values, value_at(self, r - step), self->width * sizeof *values);
  const double *after = value_at(self, r + step);
  for (int c = 0; c < self->width; c++) {
    slopes[c] = (after[c] - values[c]) / (2 * step);
    values[c] = (after[c] + values[c]) / 2;
  }
}

/* Slopes grow toward 0, and would otherwise set the scale for all the errors. */
static double weight(void *context, double begin, double end) {
  return fmax((begin + end) / 2 / ((const sampler *)context)->cutoff, 0.05);
}

dpf_radial_table dpf_tabulate(dpf_builder *b, dpf_array distance, dpf_array x) {
  dpf_radial_table table = {.width = dpf_width_of(b, x)};
  if (!b->program->options.shared_bytes) return table;
  sampler self = make_sampler(b, distance, x);
  const dpf_even_target target = {table.width, self.cutoff, 2e-6, &self, sample, weight};
  table.terms = dpf_fit_even_pieces(&target, &b->program->memory, &table.pieces);
  if (b->program->memory.exhausted) longjmp(b->out_of_memory, 1);
  return table;
}

void dpf_attach_table(dpf_builder *b, dpf_op *op, dpf_radial_table table, dpf_constant_form form) {
  op->constants[DPF_RADIAL_TERMS] = dpf_add_constant(
      b, (dpf_constant){form, table.terms, table.pieces * DPF_POLY_TERMS, table.width, false});
  op->count = table.pieces;
  op->factor = table.pieces / b->model->message_passing->edge_sets->cutoff.radius;
}

dpf_array dpf_tabulated(dpf_builder *b, dpf_array distance, dpf_array x, dpf_array residual) {
  const dpf_radial_table table = dpf_tabulate(b, distance, x);
  if (!table.terms)
    return dpf_product(b, (dpf_product_terms){DPF_EDGES, dpf_as_is(x), .residual = residual});
  dpf_op op = {.kind = DPF_FUNCTION,
               .rows = DPF_EDGES,
               .in[DPF_X] = dpf_as_is(distance),
               .residuals = {residual},
               .variant = DPF_TABULATED};
  dpf_attach_table(b, &op, table, DPF_TABLE);
  for (int o = 0; o < 2; o++) op.out[o] = dpf_add_array(b, DPF_EDGES, table.width);
  dpf_add_op(b, op);
  return op.out[0];
}

static dpf_array plain_radial_sum(dpf_builder *b, dpf_radial_sum_terms terms) {
  const int width = dpf_width_of(b, terms.x), count = dpf_coefficient_count(terms.lmax);
  if (terms.pair_biases) {
    const dpf_array biases = dpf_lookup(b, DPF_EDGES, DPF_BY_ACTIVE_TYPE, width, terms.pair_biases);
    terms.x = dpf_linear(b, (dpf_linear_terms){.outputs = width,
                                               .near = dpf_as_is(terms.x),
                                               .far = dpf_as_is(biases),
                                               .activation.kind = DPF_SILU});
  }
  dpf_bilinear_terms harmonics = {
      .x = dpf_as_is(terms.wigner), .y = dpf_as_is(terms.weight), .channels = 1, .outputs = count};
  dpf_bilinear_terms sum = {DPF_SCALING, dpf_as_is(terms.x), .channels = width, .outputs = count,
                            .sums_by_center = true};
  for (int d = 0; d < count; d++) {
    dpf_add_term(b, &harmonics.terms, (dpf_term){d, DPF_WIGNER_ROWS * d, 0, 1});
    dpf_add_term(b, &sum.terms, (dpf_term){d, 0, d, 1});
  }
  sum.y = dpf_as_is(dpf_bilinear(b, harmonics));
  return dpf_bilinear(b, sum);
}

dpf_array dpf_radial_sum(dpf_builder *b, dpf_radial_sum_terms terms) {
  const int width = dpf_width_of(b, terms.x), types = b->program->active_count;
  if (width % 4 || terms.lmax > DPF_MOST_FUSED_DEGREE) return plain_radial_sum(b, terms);
  const dpf_radial_table table = dpf_tabulate(b, terms.distance, terms.x);
  if (!table.terms) return plain_radial_sum(b, terms);
  dpf_op op = {.kind = DPF_RADIAL_SUM,
               .rows = DPF_EDGES,
               .in = {[DPF_Y] = dpf_as_is(terms.distance),
                      [DPF_WEIGHT] = dpf_as_is(terms.weight),
                      [DPF_VECTOR] = dpf_as_is(terms.direction)},
               .sizes = {.lmax = terms.lmax, .channels = width}};
  dpf_attach_table(b, &op, table, DPF_VECTOR_OF_REALS);
  op.constants[DPF_TYPE_TERMS] = dpf_add_vector(b, terms.pair_biases, types * types * width);
  op.out[0] = dpf_add_array(b, DPF_OWNED, dpf_coefficient_count(terms.lmax) * width);
  dpf_add_op(b, op);
  return op.out[0];
}
