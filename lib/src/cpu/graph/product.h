/* DPF_PRODUCT and DPF_DOT */
#ifndef DPF_CPU_GRAPH_PRODUCT_H
#define DPF_CPU_GRAPH_PRODUCT_H

#include "cpu/graph/rows.h"

typedef struct {
  input_rows x, y, weights;
  output_rows out;
  const simd *scale;
  dpf_map map;
} product_work;

/* A lone factor is x. */
static product_work start_product(const dpf_bound_op *op, scratch_space *scratch) {
  const int first = op->in[DPF_X].data ? DPF_X : DPF_Y;
  const int width = larger(op->out[0].width, op->in[first].width);
  return (product_work){input_of(op, first),
                        input_of(op, DPF_X + DPF_Y - first),
                        input_of(op, DPF_WEIGHT),
                        output_of(op, 0),
                        constant_or(op, DPF_SCALE, 1, width, scratch),
                        op->edges.maps[op->op.map]};
}

ALWAYS_INLINE simd times_factors(simd term, input_rows x, input_rows y, int factors, size_t row,
                                 int column, int left) {
  if (factors > 0) term *= stream_at(x, row, column, left);
  if (factors > 1) term *= stream_at(y, row, column, left);
  return term;
}

/* `factors` and `vectors` must be constants. All but the last vector are whole. */
ALWAYS_INLINE void sum_columns(product_work work, int factors, int target, dpf_span span,
                               int column, int vectors, int last) {
  simd sums[SUMMED_VECTORS] = {0};
  for (int m = 0; m < span.count; m++) {
    const size_t row = dpf_row_in_span(&work.map, span, m);
    const simd weight = broadcast(work.weights.data ? *row_at(work.weights, row) : 1);
    UNROLL_FULLY
    for (int v = 0; v < vectors; v++)
      sums[v] += times_factors(weight, work.x, work.y, factors, row, column + v * LANES,
                               v < vectors - 1 ? LANES : last);
  }
  UNROLL_FULLY
  for (int v = 0; v < vectors; v++)
    store_some(work.out, target, column + v * LANES, v < vectors - 1 ? LANES : last,
               work.scale[(unsigned)column / LANES + v] * sums[v]);
}

ALWAYS_INLINE void sum_row(product_work work, int factors, int target, dpf_span span) {
  const int width = (int)work.out.width;
  int column = 0;
  for (; width - column >= SUMMED_VECTORS * LANES; column += SUMMED_VECTORS * LANES)
    sum_columns(work, factors, target, span, column, SUMMED_VECTORS, LANES);
  for (; column < width; column += LANES)
    sum_columns(work, factors, target, span, column, 1, width - column);
}

ALWAYS_INLINE void sum_rows(product_work work, int factors, range targets) {
  for (int target = targets.begin; !work.map.spans && target < targets.end; target++)
    sum_row(work, factors, target, (dpf_span){target, 1, 1});
  for (int target = targets.begin; work.map.spans && target < targets.end; target++)
    if (work.map.spans[target].count > 0 || work.out.residual != work.out.data)
      sum_row(work, factors, target, work.map.spans[target]);
}

static void run_product(const dpf_bound_op *op, range targets, scratch_space *scratch) {
  const product_work work = start_product(op, scratch);
  if (work.y.data) sum_rows(work, 2, targets);
  else if (work.x.data) sum_rows(work, 1, targets);
  else sum_rows(work, 0, targets);
}

ALWAYS_INLINE void scatter_vector(product_work work, int factors, size_t edge, real *sums,
                                  simd weight, int column, int left) {
  const simd term = times_factors(weight * work.scale[(unsigned)column / LANES], work.x, work.y,
                                  factors, edge, column, left);
  store_lanes(sums + column, left, load_lanes(sums + column, left) + term);
}

ALWAYS_INLINE void scatter_rows(product_work work, int factors, range edges) {
  for (int edge = edges.begin; edge < edges.end; edge++) {
    real *sums = work.out.data + work.map.targets[edge] * work.out.width;
    const simd weight = broadcast(work.weights.data ? *row_at(work.weights, edge) : 1);
    FOR_EACH_VECTOR(work.out.width, scatter_vector, work, factors, edge, sums, weight);
  }
}

static void scatter_product(const dpf_bound_op *op, range edges, scratch_space *scratch) {
  const product_work work = start_product(op, scratch);
  if (work.y.data) scatter_rows(work, 2, edges);
  else if (work.x.data) scatter_rows(work, 1, edges);
  else scatter_rows(work, 0, edges);
}

ALWAYS_INLINE void add_to_dot(product_work work, input_rows third, size_t row, simd *sum,
                              int column, int left) {
  simd term = work.scale[(unsigned)column / LANES] * stream_at(work.x, row, column, left);
  if (work.y.data) term *= stream_at(work.y, row, column, left);
  if (third.data) term *= stream_at(third, row, column, left);
  *sum += term;
}

static void run_dot(const dpf_bound_op *op, range rows, scratch_space *scratch) {
  const product_work work = start_product(op, scratch);
  const input_rows third = input_of(op, DPF_GRADIENT);
  for (int row = rows.begin; row < rows.end; row++) {
    simd sum = {0};
    FOR_EACH_VECTOR(work.x.width, add_to_dot, work, third, row, &sum);
    work.out.data[row] = total(sum) + or_zero(work.out.residual, row);
  }
}

#endif
