/* DPF_SYMMETRIZE and its way back. */
#ifndef DPF_CPU_GRAPH_SYMMETRIZE_H
#define DPF_CPU_GRAPH_SYMMETRIZE_H

#include "cpu/graph/rows.h"

/* `components`, the width of VECTOR, must be a constant. */
enum { MOST_COMPONENTS = 4, MOMENT_VECTORS = VECTOR_BYTES == 64 ? 4 : 2 };

/* Some vectors of M's rows, from `column` on. All but the last of them are whole. */
ALWAYS_INLINE void sum_moments(const dpf_bound_op *op, input_rows x, dpf_span edges, int components,
                               int column, int vectors, real *moments) {
  const real *directions = op->in[DPF_VECTOR].data;
  const int last = (int)x.width - column - (vectors - 1) * LANES;
  simd sums[MOST_COMPONENTS][MOMENT_VECTORS] = {0};
  for (size_t edge = edges.first; edge < (size_t)edges.first + edges.count; edge++) {
    UNROLL_FULLY
    for (int v = 0; v < vectors; v++) {
      const simd own = stream_at(x, edge, column + v * LANES, v < vectors - 1 ? LANES : last);
      UNROLL_FULLY
      for (int c = 0; c < components; c++) sums[c][v] += directions[edge * components + c] * own;
    }
  }
  UNROLL_FULLY
  for (int c = 0; c < components; c++) {
    UNROLL_FULLY
    for (int v = 0; v < vectors; v++)
      store_at((output_rows){moments, NULL, x.width}, c, column + v * LANES,
               (real)op->op.factor * sums[c][v]);
  }
}

ALWAYS_INLINE void symmetrize(const dpf_bound_op *op, int center, int components) {
  const dpf_span edges = edges_of(op, center);
  real *entries = output_row(op, 0, center), *moments = output_row(op, 1, center);
  for (int slot = DPF_X; slot <= DPF_Y; slot++) {
    const input_rows x = input_of(op, slot), m = {moments, NULL, x.width};
    const int width = (int)x.width;
    int column = 0;
    for (; width - column > (MOMENT_VECTORS - 1) * LANES; column += MOMENT_VECTORS * LANES)
      sum_moments(op, x, edges, components, column, MOMENT_VECTORS, moments);
    for (; column < width; column += LANES)
      sum_moments(op, x, edges, components, column, 1, moments);
    for (int a = 0; a < op->op.count; a++)
      for (column = 0; column < width; column += LANES) {
        simd sum = {0};
        for (int c = 0; c < components; c++) sum += moments[c * width + a] * load_at(m, c, column);
        store_at((output_rows){entries, NULL, x.width}, a, column, sum);
      }
    entries += op->op.count * width;
    moments += components * width;
  }
}

/* `grad_m` is [vector][component], and takes the op's factor. */
ALWAYS_INLINE void find_grad_m(const dpf_bound_op *op, input_rows m, input_rows grad_entries,
                               int components, simd *grad_m) {
  const real factor = (real)op->op.factor;
  memset(grad_m, 0, (size_t)vectors_for((int)m.width) * components * sizeof *grad_m);
  for (int a = 0; m.width && a < op->op.count; a++)
    for (int c = 0; c < components; c++) {
      const real leader = factor * row_at(m, c)[a];
      simd dot = {0};
      for (int column = 0; column < (int)m.width; column += LANES) {
        const simd grad = load_at(grad_entries, a, column);
        grad_m[column / LANES * components + c] += leader * grad;
        dot += grad * load_at(m, c, column);
      }
      grad_m[a / LANES * components + c][a % LANES] += factor * total(dot);
    }
}

/* An edge's VECTOR, and the terms of the gradient by it. */
typedef struct {
  simd components[MOST_COMPONENTS], gradients[MOST_COMPONENTS];
} edge_vector;

ALWAYS_INLINE void spread_to_edge(input_rows x, output_rows grad_x, const simd *grad_m, size_t edge,
                                  int components, edge_vector *vector, int column, int left) {
  const simd own = stream_at(x, edge, column, left);
  simd sum = {0};
  UNROLL_FULLY
  for (int c = 0; c < components; c++) {
    const simd grad = grad_m[(unsigned)column / LANES * components + c];
    sum += vector->components[c] * grad;
    vector->gradients[c] += own * grad;
  }
  if (grad_x.data) store_some(grad_x, edge, column, left, sum);
}

ALWAYS_INLINE void symmetrize_back(const dpf_bound_op *op, int center, int components,
                                   simd *grad_m) {
  const input_rows x = input_of(op, DPF_X), y = input_of(op, DPF_Y);
  const output_rows grad_x = output_of(op, DPF_X), grad_y = output_of(op, DPF_Y);
  const real *moments = row_at(input_of(op, DPF_SAVED), center),
             *directions = op->in[DPF_VECTOR].data;
  const real *grad_entries = row_at(input_of(op, DPF_GRADIENT), center);
  simd *second_grad_m = grad_m + vectors_for((int)x.width) * components;
  find_grad_m(op, (input_rows){moments, NULL, x.width}, (input_rows){grad_entries, NULL, x.width},
              components, grad_m);
  find_grad_m(op, (input_rows){moments + components * x.width, NULL, y.width},
              (input_rows){grad_entries + op->op.count * x.width, NULL, y.width}, components,
              second_grad_m);
  const dpf_span edges = edges_of(op, center);
  for (size_t edge = edges.first; edge < (size_t)edges.first + edges.count; edge++) {
    edge_vector vector;
    UNROLL_FULLY
    for (int c = 0; c < components; c++) {
      vector.components[c] = broadcast(directions[edge * components + c]);
      vector.gradients[c] = broadcast(0);
    }
    if (grad_x.residual) prefetch_later(grad_x.residual + edge * grad_x.width, grad_x.width);
    FOR_EACH_VECTOR(x.width, spread_to_edge, x, grad_x, grad_m, edge, components, &vector);
    FOR_EACH_VECTOR(y.width, spread_to_edge, y, grad_y, second_grad_m, edge, components, &vector);
    UNROLL_FULLY
    for (int c = 0; c < components; c++)
      dpf_store(&op->out[DPF_VECTOR], edge, c, total(vector.gradients[c]));
  }
}

/* The others are left to the plain kernels. */
static bool has_usual_components(const dpf_bound_op *op) {
  return op->in[DPF_VECTOR].width == 3 || op->in[DPF_VECTOR].width == 4;
}

static void run_symmetrize(const dpf_bound_op *op, range centers) {
  for (int center = centers.begin; center < centers.end; center++)
    if (op->in[DPF_VECTOR].width == 3) symmetrize(op, center, 3);
    else symmetrize(op, center, 4);
}

static void run_symmetrize_backward(const dpf_bound_op *op, range centers, scratch_space *scratch) {
  const int vectors = vectors_for(op->in[DPF_X].width) + vectors_for(op->in[DPF_Y].width);
  simd *grad_m = take(scratch, vectors, MOST_COMPONENTS * sizeof(simd));
  for (int center = centers.begin; center < centers.end; center++)
    if (op->in[DPF_VECTOR].width == 3) symmetrize_back(op, center, 3, grad_m);
    else symmetrize_back(op, center, 4, grad_m);
}

#endif
