/* DPF_LINEAR_LAYER. The rows of a narrow layer are folded: several make one row of the work. */
#ifndef DPF_CPU_GRAPH_LINEAR_H
#define DPF_CPU_GRAPH_LINEAR_H

#include "cpu/graph/activate_block.h"
#include "cpu/graph/weights.h"

typedef struct {
  const dpf_bound_op *op;
  int inputs, outputs, fold;
  int vectors;    /* of a folded row */
  bool is_direct; /* the GEMM does it all, and writes the output */
  const simd *bias, *scale, *shift;
  /* These hold a block. Slopes are formed even if they are not wanted, since the values' bits must
   * not depend on that. */
  real *spare_rows;
  simd *sums, *slopes;
} linear_work;

static const simd *folded_constant(const linear_work *work, int slot, real usual,
                                   scratch_space *scratch) {
  const simd *constant = constant_or(work->op, slot, usual, work->outputs, scratch);
  if (work->fold == 1) return constant;
  simd *repeated = take(scratch, 1, sizeof(simd));
  for (int l = 0; l < LANES; l++) (*repeated)[l] = (*constant)[l % work->outputs];
  return repeated;
}

static linear_work start_linear(const dpf_bound_op *op, scratch_space *scratch) {
  linear_work work = {
      .op = op, .inputs = op->in[DPF_X].width, .outputs = op->out[op->out[0].data ? 0 : 1].width};
  work.fold = fold_for(work.inputs, work.outputs);
  work.vectors = vectors_for(work.outputs);
  work.is_direct = work.inputs && work.outputs % LANES == 0 &&
                   op->op.activation.kind == DPF_LINEAR && !op->in[DPF_NEAR].data &&
                   !op->in[DPF_FAR].data && !op->constants[DPF_SCALE] &&
                   !op->constants[DPF_SHIFT] && !op->out[1].data;
  work.bias = folded_constant(&work, DPF_BIAS, 0, scratch);
  work.scale = folded_constant(&work, DPF_SCALE, 1, scratch);
  work.shift = folded_constant(&work, DPF_SHIFT, 0, scratch);
  work.spare_rows = take(scratch, BLOCK_ROWS, (size_t)work.fold * work.inputs * sizeof(real));
  work.sums = take(scratch, BLOCK_ROWS, work.vectors * sizeof(simd));
  work.slopes = take(scratch, BLOCK_ROWS, work.vectors * sizeof(simd));
  return work;
}

static void multiply_inputs(const linear_work *work, range rows, int folded_count) {
  const dpf_bound_op *op = work->op;
  const size_t size = (size_t)(rows.end - rows.begin) * work->inputs,
               width = (size_t)work->fold * work->inputs;
  const real *x = (const real *)op->in[DPF_X].data + (size_t)rows.begin * work->inputs;
  const real *y = input_row(op, DPF_Y, rows.begin);
  real *restrict products = work->spare_rows;
  for (size_t i = 0; y && i < size; i++) products[i] = x[i] * y[i];
  block_product product = {in_whole_panels(y ? products : x, size, width, products),
                           width,
                           {rows.begin, rows.begin + folded_count},
                           op->constants[DPF_WEIGHTS],
                           {{0}},
                           (real *)work->sums,
                           work->vectors};
  int terms = 0;
  if (op->constants[DPF_BIAS]) product.terms[terms++].data = (const real *)work->bias;
  if (work->is_direct) {
    product.terms[terms] = (input_rows){op->out[0].residual, NULL, work->outputs};
    product.out = output_row(op, 0, rows.begin);
  }
  lookahead ahead = {0};
  for (int slot = DPF_X; slot <= DPF_Y; slot++)
    look_ahead(&ahead, op->in[slot].data, work->inputs, rows);
  for (int o = 0; o < 2; o++) look_ahead(&ahead, op->out[o].data, work->outputs, rows);
  if (op->out[0].residual != op->out[0].data)
    look_ahead(&ahead, op->out[0].residual, work->outputs, rows);
  multiply_block(&product, &ahead);
}

static void start_from_bias(const linear_work *work, int count) {
  for (int r = 0; r < count; r++)
    memcpy(work->sums + r * work->vectors, work->bias, work->vectors * sizeof(simd));
}

static void add_gathered(const linear_work *work, int slot, range rows) {
  const input_rows term = input_of(work->op, slot);
  const int width = (int)term.width;
  if (!term.data) return;
  if (work->fold == 1) {
    simd *sums = work->sums;
    for (int row = rows.begin; row < rows.end; row++)
      for (int c = 0; c < width; c += LANES) *sums++ += load_at(term, row, c);
    return;
  }
  real *restrict sums = (real *)work->sums;
  if (!term.map) add_times(sums, 1, row_at(term, rows.begin), (rows.end - rows.begin) * width);
  for (int row = rows.begin; term.map && row < rows.end; row++, sums += width)
    add_times(sums, 1, row_at(term, row), width);
}

/* `terms` may be NULL. */
ALWAYS_INLINE void scale_and_shift(simd *rows, int count, int vectors, const simd *factors,
                                   const simd *terms) {
  for (int v = 0; v < vectors; v++) {
    const simd factor = factors[v], term = terms ? terms[v] : broadcast(0);
    for (int at = v; at < count * vectors; at += vectors) rows[at] = rows[at] * factor + term;
  }
}

static void finish_layer(const linear_work *work, int count) {
  const dpf_bound_op *op = work->op;
  const bool scales = op->constants[DPF_SCALE];
  if (op->op.activation.kind != DPF_LINEAR || op->out[1].data)
    activate_block(op->op.activation, work->sums, (size_t)count * work->vectors, work->slopes);
  if (scales || op->constants[DPF_SHIFT])
    scale_and_shift(work->sums, count, work->vectors, work->scale, work->shift);
  if (scales && op->out[1].data)
    scale_and_shift(work->slopes, count, work->vectors, work->scale, NULL);
}

static void store_folded(const linear_work *work, int slot, range rows, const simd *values) {
  const output_rows out = output_of(work->op, slot);
  if (work->fold > 1) store_flat(out, rows, values);
  else store_block(out, rows, values);
}

static void run_linear(const dpf_bound_op *op, range rows, scratch_space *scratch) {
  const linear_work work = start_linear(op, scratch);
  for (range block = {0, rows.begin}; next_block(&block, BLOCK_ROWS * work.fold, rows);) {
    const int folded_count = divide_up(block.end - block.begin, work.fold);
    if (work.inputs) multiply_inputs(&work, block, folded_count);
    else start_from_bias(&work, folded_count);
    if (work.is_direct) continue;
    add_gathered(&work, DPF_NEAR, block);
    add_gathered(&work, DPF_FAR, block);
    finish_layer(&work, folded_count);
    store_folded(&work, 0, block, work.sums);
    store_folded(&work, 1, block, work.slopes);
  }
}

#endif
