/* DPF_MESSAGE and its way back, which computes the layer again. A block of one center's rows goes
 * from X to its outputs within the first cache. Every row is whole, aligned vectors. */
#ifndef DPF_CPU_GRAPH_MESSAGE_H
#define DPF_CPU_GRAPH_MESSAGE_H

#include "cpu/graph/activate_block.h"
#include "cpu/graph/weights.h"

typedef struct {
  const dpf_bound_op *op;
  int width;            /* of X */
  int updated, vectors; /* of the layer: the first `updated` go to X, and the rest are summed */
  const simd *scale, *shift;
  /* These hold a block. The slopes become the gradients by the layer's sums. */
  real *spare_rows;
  simd *values, *slopes;
} message_work;

/* A center's rows of the op, and of NEAR. */
typedef struct {
  range own, near;
} message_rows;

static message_rows message_rows_of(const dpf_bound_op *op, int center) {
  const dpf_span edges = edges_of(op, center);
  const range own = {edges.first, edges.first + edges.count};
  if (op->op.rows < DPF_ANGLES) return (message_rows){own, {center, center + 1}};
  const int first = edges.count ? op->edges.maps[DPF_TO_FIRST].spans[edges.first].first : 0;
  return (message_rows){{first, first + edges.count * edges.count}, own};
}

static message_work start_messages(const dpf_bound_op *op, scratch_space *scratch) {
  message_work work = {.op = op,
                       .width = op->in[DPF_X].width,
                       .updated = op->op.count / LANES,
                       .vectors = op->in[DPF_NEAR].width / LANES,
                       .scale = op->constants[DPF_SCALE]};
  work.shift = constant_or(op, DPF_SHIFT, 0, work.width, scratch);
  work.spare_rows = take(scratch, BLOCK_ROWS, work.width * sizeof(real));
  work.values = take(scratch, BLOCK_ROWS, work.vectors * sizeof(simd));
  return work;
}

/* For the first `vectors` of each row, which `values` then holds with no gaps. */
static void compute_layer(const message_work *work, range rows, int vectors) {
  const dpf_bound_op *op = work->op;
  const size_t count = rows.end - rows.begin, width = work->width;
  const real *x = (const real *)op->in[DPF_X].data + rows.begin * width;
  const block_product layer = {in_whole_panels(x, count * width, width, work->spare_rows),
                               width,
                               rows,
                               op->constants[DPF_WEIGHTS],
                               {input_of(op, DPF_NEAR), input_of(op, DPF_FAR)},
                               (real *)work->values,
                               vectors};
  lookahead ahead = {0};
  look_ahead(&ahead, op->in[DPF_X].data, width, rows);
  if (op->op.kind == DPF_MESSAGE) look_ahead(&ahead, op->out[0].data, width, rows);
  multiply_block(&layer, &ahead);
  activate_block(op->op.activation, work->values, count * vectors, work->slopes);
}

static void update_rows(message_work work, range rows, int stride) {
  const simd *x = (const simd *)input_row(work.op, DPF_X, rows.begin), *values = work.values;
  simd *updates = (simd *)output_row(work.op, 0, rows.begin);
  for (int row = rows.begin; row < rows.end; row++, values += stride)
    for (int v = 0; v < work.updated; v++)
      *updates++ = *x++ + work.shift[v] + work.scale[v] * values[v];
}

/* Adds rows of a block to the rows of an output that NEAR's map leads to. */
typedef struct {
  const simd *terms, *scale; /* `scale` and `weights` are both NULL, or neither is */
  const real *weights;
  const int *targets;
  simd *sums;
  size_t term_stride, sum_stride;
} near_sum;

/* `vectors` must be a constant. Rows with one target lie together. */
ALWAYS_INLINE void sum_runs(near_sum by, range rows, int first, int vectors) {
  const simd *terms = by.terms + first;
  for (int row = rows.begin; row < rows.end;) {
    const int target = by.targets[row];
    simd sums[SUMMED_VECTORS] = {0}, *out = by.sums + target * by.sum_stride + first;
    for (; row < rows.end && by.targets[row] == target; row++, terms += by.term_stride) {
      UNROLL_FULLY
      for (int v = 0; v < vectors; v++)
        sums[v] += by.weights ? by.weights[row] * terms[v] : terms[v];
    }
    UNROLL_FULLY
    for (int v = 0; v < vectors; v++)
      out[v] += by.weights ? by.scale[first + v] * sums[v] : sums[v];
  }
}

ALWAYS_INLINE void sum_by_near(near_sum by, range rows) {
  size_t v = 0;
  for (; v + SUMMED_VECTORS <= by.sum_stride; v += SUMMED_VECTORS)
    sum_runs(by, rows, (int)v, SUMMED_VECTORS);
  for (; v + 2 <= by.sum_stride; v += 2) sum_runs(by, rows, (int)v, 2);
  if (v < by.sum_stride) sum_runs(by, rows, (int)v, 1);
}

static void pass_block(const message_work *work, range rows) {
  const dpf_bound_op *op = work->op;
  const weight_matrix *weights = op->constants[DPF_WEIGHTS];
  const int wanted = op->out[1].data ? work->vectors : work->updated;
  const int vectors = weights->strips[strips_within(weights, wanted) - 1].vectors.end;
  compute_layer(work, rows, vectors);
  if (op->out[0].data) update_rows(*work, rows, vectors);
  if (!op->out[1].data) return;
  sum_by_near(
      (near_sum){work->values + work->updated, work->scale + work->updated, op->in[DPF_WEIGHT].data,
                 op->in[DPF_NEAR].rows, op->out[1].data, vectors, vectors - work->updated},
      rows);
}

static void reverse_updates(message_work work, range rows) {
  const simd *grad = (const simd *)input_row(work.op, DPF_GRADIENT, rows.begin);
  simd *slopes = work.slopes;
  for (int row = rows.begin; row < rows.end; row++, slopes += work.vectors)
    for (int v = 0; v < work.updated; v++)
      slopes[v] = grad ? *grad++ * work.scale[v] * slopes[v] : broadcast(0);
}

static void reverse_sums(message_work work, range rows) {
  const dpf_bound_op *op = work.op;
  const int summed = work.vectors - work.updated, *targets = op->in[DPF_NEAR].rows;
  const simd *grad_sums = op->in[DPF_SECOND_GRADIENT].data, *scale = work.scale + work.updated;
  const real *weights = op->in[DPF_WEIGHT].data;
  const output_rows grad_weights = output_of(op, DPF_WEIGHT);
  simd *slopes = work.slopes + work.updated, *values = work.values + work.updated;
  for (int row = rows.begin; row < rows.end;
       row++, slopes += work.vectors, values += work.vectors) {
    if (!grad_sums) {
      memset(slopes, 0, summed * sizeof *slopes);
      continue;
    }
    const simd *grad_sum = grad_sums + (size_t)targets[row] * summed,
               weight = broadcast(weights[row]);
    simd grad_weight = {0};
    for (int v = 0; v < summed; v++) {
      const simd grad_value = grad_sum[v] * scale[v];
      grad_weight += grad_value * values[v];
      slopes[v] *= weight * grad_value;
    }
    if (grad_weights.data)
      grad_weights.data[row] = total(grad_weight) + or_zero(grad_weights.residual, row);
  }
}

static void sum_by_second(message_work work, range rows) {
  simd *gradients = work.op->out[DPF_FAR].data;
  const int *targets = work.op->in[DPF_FAR].rows;
  const simd *terms = work.slopes;
  for (int row = rows.begin; gradients && row < rows.end; row++) {
    simd *sum = gradients + (size_t)targets[row] * work.vectors;
    for (int v = 0; v < work.vectors; v++) sum[v] += *terms++;
  }
}

static void reverse_product(const message_work *work, range rows) {
  const dpf_bound_op *op = work->op;
  const output_rows grad_x = output_of(op, DPF_X);
  const size_t width = (size_t)work->vectors * LANES;
  real *gradients = (real *)work->slopes;
  const block_product product = {
      in_whole_panels(gradients, (rows.end - rows.begin) * width, width, gradients),
      width,
      rows,
      op->constants[DPF_TRANSPOSED_WEIGHTS],
      {{grad_x.residual, NULL, grad_x.width}},
      output_row(op, DPF_X, rows.begin),
      grad_x.width / LANES};
  lookahead ahead = {0};
  look_ahead(&ahead, grad_x.data, grad_x.width, rows);
  if (op->in[DPF_GRADIENT].data != grad_x.data)
    look_ahead(&ahead, op->in[DPF_GRADIENT].data, grad_x.width, rows);
  multiply_block(&product, &ahead);
}

static void pass_block_back(const message_work *work, range rows) {
  const dpf_bound_op *op = work->op;
  compute_layer(work, rows, work->vectors);
  reverse_updates(*work, rows);
  reverse_sums(*work, rows);
  if (op->out[DPF_NEAR].data)
    sum_by_near((near_sum){work->slopes, NULL, NULL, op->in[DPF_NEAR].rows, op->out[DPF_NEAR].data,
                           work->vectors, work->vectors},
                rows);
  if (op->op.rows >= DPF_ANGLES) sum_by_second(*work, rows);
  else store_flat(output_of(op, DPF_FAR), rows, work->slopes);
  if (op->out[DPF_X].data) reverse_product(work, rows);
}

static void run_message(const dpf_bound_op *op, range centers, scratch_space *scratch) {
  const message_work work = start_messages(op, scratch);
  for (int center = centers.begin; center < centers.end; center++) {
    const message_rows rows = message_rows_of(op, center);
    begin_rows(op, 1, rows.near.begin, rows.near.end - rows.near.begin);
    for (range block = {0, rows.own.begin}; next_block(&block, BLOCK_ROWS, rows.own);)
      pass_block(&work, block);
  }
}

static void run_message_backward(const dpf_bound_op *op, range centers, scratch_space *scratch) {
  message_work work = start_messages(op, scratch);
  work.slopes = take(scratch, BLOCK_ROWS, work.vectors * sizeof(simd));
  for (int center = centers.begin; center < centers.end; center++) {
    const message_rows rows = message_rows_of(op, center);
    const int near_count = rows.near.end - rows.near.begin;
    begin_rows(op, DPF_NEAR, rows.near.begin, near_count);
    if (op->op.rows >= DPF_ANGLES) begin_rows(op, DPF_FAR, rows.near.begin, near_count);
    for (range block = {0, rows.own.begin}; next_block(&block, BLOCK_ROWS, rows.own);)
      pass_block_back(&work, block);
  }
}

#endif
