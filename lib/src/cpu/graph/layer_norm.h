/* DPF_LAYER_NORM and its way back. */
#ifndef DPF_CPU_GRAPH_LAYER_NORM_H
#define DPF_CPU_GRAPH_LAYER_NORM_H

#include "cpu/graph/rows.h"

/* `value` in those lanes, from column c on, that are centered. */
ALWAYS_INLINE simd if_centered(const dpf_bound_op *op, int c, simd value) {
  return simd_select(first_lanes(op->op.count - c), value, broadcast(0));
}

ALWAYS_INLINE simd centered_mean(const dpf_bound_op *op, simd sums) {
  return broadcast(op->op.count ? total(sums) / (real)op->op.count : 0);
}

/* Fills `centered` with the row less its mean. Returns 1 / the standard deviation. */
ALWAYS_INLINE real center_row(const dpf_bound_op *op, input_rows x, size_t row, simd *centered) {
  const simd *weights = op->constants[DPF_WEIGHTS];
  simd sums = {0}, squares = {0};
  for (int c = 0; c < op->op.count; c += LANES) sums += if_centered(op, c, load_at(x, row, c));
  const simd mean = centered_mean(op, sums);
  for (int c = 0; c < (int)x.width; c += LANES, centered++, weights++) {
    *centered = load_at(x, row, c) - if_centered(op, c, mean);
    squares += *weights * *centered * *centered;
  }
  return 1 / sqrt(total(squares) + (real)op->op.factor);
}

static void run_layer_norm(const dpf_bound_op *op, range rows, scratch_space *scratch) {
  const input_rows x = input_of(op, DPF_X);
  const output_rows out = output_of(op, 0);
  const int width = (int)x.width, vectors = vectors_for(width);
  const simd *scale = constant_or(op, DPF_SCALE, 1, width, scratch);
  const simd *shift = constant_or(op, DPF_SHIFT, 0, width, scratch);
  simd *centered = take(scratch, vectors, sizeof(simd));
  for (int row = rows.begin; row < rows.end; row++) {
    const real per_deviation = center_row(op, x, row, centered);
    for (int v = 0; v < vectors; v++)
      store_at(out, row, v * LANES, centered[v] * scale[v] * per_deviation + shift[v]);
  }
}

static void run_layer_norm_backward(const dpf_bound_op *op, range rows, scratch_space *scratch) {
  const input_rows x = input_of(op, DPF_X), grad = input_of(op, DPF_GRADIENT);
  const output_rows out = output_of(op, 0);
  const int width = (int)x.width, vectors = vectors_for(width);
  const simd *scale = constant_or(op, DPF_SCALE, 1, width, scratch);
  const simd *weights = op->constants[DPF_WEIGHTS];
  simd *centered = take(scratch, vectors, sizeof(simd));
  for (int row = rows.begin; row < rows.end; row++) {
    const real per_deviation = center_row(op, x, row, centered);
    simd levels = {0}, tilts = {0};
    for (int v = 0; v < vectors; v++) {
      const simd scaled = load_at(grad, row, v * LANES) * scale[v];
      levels += if_centered(op, v * LANES, scaled);
      tilts += scaled * centered[v];
    }
    const simd level = centered_mean(op, levels);
    const real tilt = total(tilts) * per_deviation * per_deviation;
    for (int v = 0; v < vectors; v++)
      store_at(out, row, v * LANES,
               (load_at(grad, row, v * LANES) * scale[v] - if_centered(op, v * LANES, level) -
                weights[v] * centered[v] * tilt) *
                   per_deviation);
  }
}

#endif
