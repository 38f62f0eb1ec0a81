/* DPF_LAYER_NORM and its way back. */
#ifndef DPF_CPU_GRAPH_LAYER_NORM_H
#define DPF_CPU_GRAPH_LAYER_NORM_H

#include "cpu/graph/rows.h"

/* Fills `centered` with the row less its mean. Returns 1 / the standard deviation. */
ALWAYS_INLINE real center_row(input_rows x, size_t row, real variance_floor, simd *centered) {
  const int width = (int)x.width;
  simd sum = {0}, squares = {0};
  for (int c = 0; c < width; c += LANES) sum += load_at(x, row, c);
  const real mean = total(sum) / (real)width;
  for (int c = 0; c < width; c += LANES, centered++) {
    *centered = simd_select(first_lanes(width - c), load_at(x, row, c) - mean, broadcast(0));
    squares += *centered * *centered;
  }
  return 1 / sqrt(total(squares) / (real)width + variance_floor);
}

static void run_layer_norm(const dpf_bound_op *op, range rows, scratch_space *scratch) {
  const input_rows x = input_of(op, DPF_X);
  const output_rows out = output_of(op, 0);
  const int width = (int)x.width, vectors = vectors_for(width);
  const simd *scale = constant_or(op, DPF_SCALE, 1, width, scratch);
  const simd *shift = constant_or(op, DPF_SHIFT, 0, width, scratch);
  simd *centered = take(scratch, vectors, sizeof(simd));
  for (int row = rows.begin; row < rows.end; row++) {
    const real per_deviation = center_row(x, row, (real)op->op.factor, centered);
    for (int v = 0; v < vectors; v++)
      store_at(out, row, v * LANES, centered[v] * scale[v] * per_deviation + shift[v]);
  }
}

static void run_layer_norm_backward(const dpf_bound_op *op, range rows, scratch_space *scratch) {
  const input_rows x = input_of(op, DPF_X), grad = input_of(op, DPF_GRADIENT);
  const output_rows out = output_of(op, 0);
  const int width = (int)x.width, vectors = vectors_for(width);
  const simd *scale = constant_or(op, DPF_SCALE, 1, width, scratch);
  simd *centered = take(scratch, vectors, sizeof(simd));
  for (int row = rows.begin; row < rows.end; row++) {
    const real per_deviation = center_row(x, row, (real)op->op.factor, centered);
    simd levels = {0}, tilts = {0};
    for (int v = 0; v < vectors; v++) {
      const simd scaled = load_at(grad, row, v * LANES) * scale[v];
      levels += scaled;
      tilts += scaled * centered[v];
    }
    const real level = total(levels) / (real)width;
    const real tilt = total(tilts) / (real)width * per_deviation * per_deviation;
    for (int v = 0; v < vectors; v++)
      store_at(
          out, row, v * LANES,
          (load_at(grad, row, v * LANES) * scale[v] - level - centered[v] * tilt) * per_deviation);
  }
}

#endif
