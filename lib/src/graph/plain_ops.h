/* Each op as graph/ops.h states it, for the items from `begin` to `end`. Matrices are
 * [inputs][outputs]. Fused ops have no kernel here: tests hold them to the ops that they equal. */
#ifndef DPF_GRAPH_PLAIN_OPS_H
#define DPF_GRAPH_PLAIN_OPS_H

#include <string.h>

#include "graph/function_rows.h"

/* In reals. No op here needs more. */
static inline size_t plain_scratch_size(int widest_array, int most_edges) {
  return 4 * ((size_t)widest_array + most_edges);
}

static inline const void *plain_constant(const dpf_constant *constant, dpf_pool *pool) {
  if (constant->form == DPF_TABLE) return constant->values;
  const size_t columns = constant->columns;
  real *values = dpf_pool_take(pool, constant->rows * columns, sizeof *values);
  for (size_t i = 0; values && i < constant->rows * columns; i++)
    values[i] = (real)dpf_entry_of(constant, i / columns, i % columns);
  return values;
}

static inline const real *input_row(const dpf_bound_op *op, int slot, size_t row) {
  return dpf_row_of(&op->in[slot], row);
}

static inline real *output_row(const dpf_bound_op *op, int slot, size_t row) {
  const dpf_output *out = &op->out[slot];
  return out->data ? (real *)out->data + row * out->width : NULL;
}

/* Sets rows of an output to its residual's, or to zero, so that results can be added. */
static inline real *begin_rows(const dpf_bound_op *op, int slot, size_t first, size_t count) {
  const dpf_output *out = &op->out[slot];
  real *rows = output_row(op, slot, first);
  const size_t bytes = count * out->width * sizeof *rows;
  if (rows && !out->residual) memset(rows, 0, bytes);
  else if (rows && out->residual != out->data)
    memcpy(rows, (const real *)out->residual + first * out->width, bytes);
  return rows;
}

static inline void add_times(real *restrict to, real factor, const real *from, int count) {
  for (int c = 0; to && from && c < count; c++) to[c] += factor * from[c];
}

static inline real dot_product(const real *a, const real *b, int count) {
  real sum = 0;
  for (int c = 0; c < count; c++) sum += a[c] * b[c];
  return sum;
}

static inline real or_one(const real *values, int at) { return values ? values[at] : 1; }
static inline real or_zero(const real *values, int at) { return values ? values[at] : 0; }

static inline dpf_span edges_of(const dpf_bound_op *op, int center) {
  return op->edges.maps[DPF_TO_CENTER].spans[center];
}

static inline void plain_lookup(const dpf_bound_op *op, size_t row) {
  const double *values = dpf_looked_up(op, row);
  for (int c = 0; c < op->out[0].width; c++)
    dpf_store(op->out, row, c, values ? (real)values[c] : 0);
}

static inline void plain_linear(const dpf_bound_op *op, size_t row, real *z) {
  const int outputs = op->out[op->out[0].data ? 0 : 1].width;
  const real *weights = op->constants[DPF_WEIGHTS];
  if (op->op.variant)
    weights += (size_t)dpf_degree_of((int)(row % op->op.count)) * op->in[DPF_X].width * outputs;
  const real *x = input_row(op, DPF_X, row), *y = input_row(op, DPF_Y, row);
  for (int n = 0; n < outputs; n++) z[n] = or_zero(op->constants[DPF_BIAS], n);
  add_times(z, 1, input_row(op, DPF_NEAR, row), outputs);
  add_times(z, 1, input_row(op, DPF_FAR, row), outputs);
  for (int k = 0; x && k < op->in[DPF_X].width; k++)
    add_times(z, x[k] * or_one(y, k), weights + (size_t)k * outputs, outputs);
  for (int n = 0; n < outputs; n++) {
    const real scale = or_one(op->constants[DPF_SCALE], n);
    real slope;
    const real value = dpf_activate(&op->op.activation, z[n], &slope);
    dpf_store(&op->out[0], row, n, scale * value + or_zero(op->constants[DPF_SHIFT], n));
    dpf_store(&op->out[1], row, n, scale * slope);
  }
}

static inline void plain_product(const dpf_bound_op *op, int target) {
  const dpf_map *map = &op->edges.maps[op->op.map];
  const dpf_span span = map->spans ? map->spans[target] : (dpf_span){target, 1, 1};
  const real *scale = op->constants[DPF_SCALE];
  real *sum = begin_rows(op, 0, target, 1);
  for (int m = 0; sum && m < span.count; m++) {
    const size_t row = dpf_row_in_span(map, span, m);
    const real *x = input_row(op, DPF_X, row), *y = input_row(op, DPF_Y, row);
    const real weight = or_one(input_row(op, DPF_WEIGHT, row), 0);
    for (int c = 0; c < op->out[0].width; c++)
      sum[c] += weight * or_one(scale, c) * or_one(x, c) * or_one(y, c);
  }
}

static inline void plain_dot(const dpf_bound_op *op, size_t row) {
  const real *x = input_row(op, DPF_X, row), *y = input_row(op, DPF_Y, row);
  const real *third = input_row(op, DPF_GRADIENT, row), *scale = op->constants[DPF_SCALE];
  real sum = 0;
  for (int c = 0; c < op->in[DPF_X].width; c++)
    sum += or_one(scale, c) * or_one(x, c) * or_one(y, c) * or_one(third, c);
  dpf_store(op->out, row, 0, sum);
}

static inline void plain_symmetrize(const dpf_bound_op *op, int center) {
  const int components = op->in[DPF_VECTOR].width, axis = op->op.count;
  const dpf_span edges = edges_of(op, center);
  real *entries = begin_rows(op, 0, center, 1), *moments = begin_rows(op, 1, center, 1);
  for (int slot = DPF_X; entries && moments && slot <= DPF_Y; slot++) {
    const int width = op->in[slot].width;
    for (int edge = edges.first; width && edge < edges.first + edges.count; edge++)
      for (int c = 0; c < components; c++)
        add_times(moments + c * width,
                  (real)op->op.factor * or_one(input_row(op, DPF_VECTOR, edge), c),
                  input_row(op, slot, edge), width);
    for (int a = 0; width && a < axis; a++)
      for (int c = 0; c < components; c++)
        add_times(entries + a * width, moments[c * width + a], moments + c * width, width);
    entries += axis * width;
    moments += components * width;
  }
}

static inline void plain_symmetrize_backward(const dpf_bound_op *op, int center, real *grad_m) {
  const int components = op->in[DPF_VECTOR].width, axis = op->op.count;
  const dpf_span edges = edges_of(op, center);
  const real factor = (real)op->op.factor;
  const real *grad_entries = input_row(op, DPF_GRADIENT, center);
  const real *moments = input_row(op, DPF_SAVED, center);
  for (int slot = DPF_X; slot <= DPF_VECTOR; slot++) begin_rows(op, slot, edges.first, edges.count);
  for (int slot = DPF_X; grad_entries && moments && slot <= DPF_Y; slot++) {
    const int width = op->in[slot].width;
    memset(grad_m, 0, (size_t)components * width * sizeof *grad_m);
    for (int c = 0; width && c < components; c++)
      for (int a = 0; a < axis; a++) {
        const real *m = moments + c * width, *grad = grad_entries + a * width;
        add_times(grad_m + c * width, factor * m[a], grad, width);
        grad_m[c * width + a] += factor * dot_product(grad, m, width);
      }
    for (int edge = edges.first; width && edge < edges.first + edges.count; edge++) {
      const real *vector = input_row(op, DPF_VECTOR, edge), *x = input_row(op, slot, edge);
      real *grad_vector = output_row(op, DPF_VECTOR, edge);
      for (int c = 0; x && c < components; c++) {
        add_times(output_row(op, slot, edge), or_one(vector, c), grad_m + c * width, width);
        if (grad_vector) grad_vector[c] += dot_product(grad_m + c * width, x, width);
      }
    }
    grad_entries += axis * width;
    moments += components * width;
  }
}

/* One query's row of attention among a center's edges. */
typedef struct {
  int count, width;
  const real *x, *vectors, *weights; /* the center's rows */
  real *p, *dots, *softmax;
} attention_row;

static inline attention_row attend_plainly(const dpf_bound_op *op, dpf_span edges, int j,
                                           const real *query, real *scratch) {
  const int n = edges.count, width = op->in[DPF_X].width, empty = op->set.sel - n;
  const attention_row row = {n,
                             width,
                             (const real *)op->in[DPF_X].data + (size_t)edges.first * width,
                             (const real *)op->in[DPF_VECTOR].data + (size_t)edges.first * 3,
                             (const real *)op->in[DPF_WEIGHT].data + edges.first,
                             scratch,
                             scratch + n,
                             scratch + 2 * n};
  real largest = empty > 0 ? 0 : -(real)INFINITY;
  for (int k = 0; k < n; k++) {
    row.p[k] = dot_product(row.vectors + 3 * j, row.vectors + 3 * k, 3);
    row.dots[k] = dot_product(query, row.x + k * width, width);
    row.softmax[k] = (row.dots[k] * (op->op.gated ? row.p[k] : 1) + DPF_LOGIT_SHIFT) *
                     row.weights[j] * row.weights[k];
    largest = fmax(largest, row.softmax[k]);
  }
  real total = empty > 0 ? (real)empty * exp(-largest) : 0;
  for (int k = 0; k < n; k++) total += row.softmax[k] = exp(row.softmax[k] - largest);
  for (int k = 0; k < n; k++) row.softmax[k] /= total;
  return row;
}

static inline void plain_attention(const dpf_bound_op *op, int center, real *scratch) {
  const dpf_span edges = edges_of(op, center);
  const int width = op->in[DPF_X].width, heads = op->in[DPF_Y].width / width;
  const real *queries = input_row(op, DPF_Y, edges.first);
  real *out = begin_rows(op, 0, edges.first, edges.count);
  for (int q = 0; queries && out && q < edges.count * heads; q++) {
    const int j = q / heads;
    const attention_row row = attend_plainly(op, edges, j, queries + q * width, scratch);
    for (int k = 0; k < row.count; k++)
      add_times(out + q * width, row.weights[j] * row.weights[k] * row.p[k] * row.softmax[k],
                row.x + k * width, width);
  }
}

/* `q` numbers the query among the center's, and `j` its edge. */
static inline void attend_back_plainly(const dpf_bound_op *op, dpf_span edges, int q, int j,
                                       const real *query, const real *grad, real *scratch) {
  const attention_row row = attend_plainly(op, edges, j, query, scratch);
  const int width = row.width;
  const real *w = row.weights;
  real *grad_a = scratch + 3 * row.count, mean = 0;
  for (int k = 0; k < row.count; k++) {
    grad_a[k] = dot_product(grad, row.x + k * width, width);
    mean += grad_a[k] * w[j] * w[k] * row.p[k] * row.softmax[k];
  }
  real *grad_queries = output_row(op, DPF_Y, edges.first);
  for (int k = 0; k < row.count; k++) {
    const real s = w[j] * w[k], p = row.p[k], softmax = row.softmax[k], gate = op->op.gated ? p : 1;
    const real grad_logit = softmax * (grad_a[k] * s * p - mean);
    const real grad_s =
        grad_a[k] * p * softmax + grad_logit * (row.dots[k] * gate + DPF_LOGIT_SHIFT);
    const real grad_p = s * (grad_a[k] * softmax + (op->op.gated ? grad_logit * row.dots[k] : 0));
    const real grad_dot = grad_logit * s * gate;
    if (grad_queries) add_times(grad_queries + q * width, grad_dot, row.x + k * width, width);
    add_times(output_row(op, DPF_X, edges.first + k), grad_dot, query, width);
    add_times(output_row(op, DPF_X, edges.first + k), s * p * softmax, grad, width);
    add_times(output_row(op, DPF_VECTOR, edges.first + j), grad_p, row.vectors + 3 * k, 3);
    add_times(output_row(op, DPF_VECTOR, edges.first + k), grad_p, row.vectors + 3 * j, 3);
    add_times(output_row(op, DPF_WEIGHT, edges.first + j), grad_s, w + k, 1);
    add_times(output_row(op, DPF_WEIGHT, edges.first + k), grad_s, w + j, 1);
  }
}

static inline void plain_attention_backward(const dpf_bound_op *op, int center, real *scratch) {
  const dpf_span edges = edges_of(op, center);
  const int width = op->in[DPF_X].width, heads = op->in[DPF_Y].width / width;
  const real *queries = input_row(op, DPF_Y, edges.first);
  const real *grads = input_row(op, DPF_GRADIENT, edges.first);
  for (int slot = DPF_X; slot <= DPF_VECTOR; slot++) begin_rows(op, slot, edges.first, edges.count);
  for (int q = 0; queries && grads && q < edges.count * heads; q++)
    attend_back_plainly(op, edges, q, q / heads, queries + q * width, grads + q * width, scratch);
}

/* Fills z with the normalized row. Returns what it was multiplied by. */
static inline real normalize_row(const dpf_bound_op *op, size_t row, real *z) {
  const int width = op->in[DPF_X].width, centered = op->op.count;
  const real *x = (const real *)op->in[DPF_X].data + row * width;
  const real *weights = op->constants[DPF_WEIGHTS];
  real sum = 0, variance = (real)op->op.factor;
  for (int c = 0; c < centered; c++) sum += x[c];
  for (int c = 0; c < width; c++) {
    z[c] = x[c] - (c < centered ? sum / (real)centered : 0);
    variance += weights[c] * z[c] * z[c];
  }
  const real per_deviation = 1 / sqrt(variance);
  for (int c = 0; c < width; c++) z[c] *= per_deviation;
  return per_deviation;
}

static inline void plain_layer_norm(const dpf_bound_op *op, size_t row, real *z) {
  normalize_row(op, row, z);
  for (int c = 0; c < op->in[DPF_X].width; c++)
    dpf_store(op->out, row, c,
              z[c] * or_one(op->constants[DPF_SCALE], c) + or_zero(op->constants[DPF_SHIFT], c));
}

static inline void plain_layer_norm_backward(const dpf_bound_op *op, size_t row, real *z) {
  const int width = op->in[DPF_X].width, centered = op->op.count;
  const real *grad = (const real *)op->in[DPF_GRADIENT].data + row * width;
  const real *scale = op->constants[DPF_SCALE], *weights = op->constants[DPF_WEIGHTS];
  const real per_deviation = normalize_row(op, row, z);
  real level = 0, tilt = 0;
  for (int c = 0; c < centered; c++) level += grad[c] * or_one(scale, c) / (real)centered;
  for (int c = 0; c < width; c++) tilt += grad[c] * or_one(scale, c) * z[c];
  for (int c = 0; c < width; c++)
    dpf_store(op->out, row, c,
              (grad[c] * or_one(scale, c) - (c < centered ? level : 0) - weights[c] * z[c] * tilt) *
                  per_deviation);
}

static inline void plain_bilinear(const dpf_bound_op *op, int target) {
  const dpf_span span = dpf_rows_summed_into(op, target);
  const int *starts = op->constants[DPF_TERM_STARTS], *blocks = op->constants[DPF_TERM_BLOCKS];
  const real *factors = op->constants[DPF_TERM_FACTORS];
  const int channels = op->op.count, form = op->op.variant;
  const int size = form == DPF_CONTRACTING ? 1 : channels;
  real *out = begin_rows(op, 0, target, 1);
  for (int row = span.first; out && row < span.first + span.count; row++) {
    const real *x = input_row(op, DPF_X, row), *y = input_row(op, DPF_Y, row);
    for (int o = 0; x && o < op->out[0].width / size; o++)
      for (int t = starts[o]; t < starts[o + 1]; t++)
        for (int c = 0; c < channels; c++)
          out[form == DPF_CONTRACTING ? o : o * channels + c] +=
              factors[t] * x[blocks[2 * t] * channels + c] *
              or_one(y, form == DPF_SCALING ? blocks[2 * t + 1] : blocks[2 * t + 1] * channels + c);
  }
}

static inline void run_plainly(const dpf_bound_op *op, int begin, int end, void *scratch) {
  begin *= dpf_piece_count(&op->op);
  end *= dpf_piece_count(&op->op);
#define EACH(kind, call)                               \
  case kind:                                           \
    for (int item = begin; item < end; item++) (call); \
    break
  switch (op->op.kind) {
    EACH(DPF_GEOMETRY, dpf_geometry_row(op, item));
    EACH(DPF_GEOMETRY_BACKWARD, dpf_geometry_backward_row(op, item));
    EACH(DPF_LOOKUP, plain_lookup(op, item));
    EACH(DPF_LINEAR_LAYER, plain_linear(op, item, scratch));
    EACH(DPF_PRODUCT, plain_product(op, item));
    EACH(DPF_DOT, plain_dot(op, item));
    EACH(DPF_SYMMETRIZE, plain_symmetrize(op, item));
    EACH(DPF_SYMMETRIZE_BACKWARD, plain_symmetrize_backward(op, item, scratch));
    EACH(DPF_ATTENTION, plain_attention(op, item, scratch));
    EACH(DPF_ATTENTION_BACKWARD, plain_attention_backward(op, item, scratch));
    EACH(DPF_LAYER_NORM, plain_layer_norm(op, item, scratch));
    EACH(DPF_LAYER_NORM_BACKWARD, plain_layer_norm_backward(op, item, scratch));
    EACH(DPF_BILINEAR, plain_bilinear(op, item));
    EACH(DPF_FUNCTION, dpf_function_row(op, item, 0, 1));
    EACH(DPF_FRAME, dpf_frame_row(op, item));
    EACH(DPF_FRAME_BACKWARD, dpf_frame_backward_row(op, item));
    EACH(DPF_SOFTMAX, dpf_softmax_rows(op, item, 0, 1));
    EACH(DPF_SOFTMAX_BACKWARD, dpf_softmax_rows(op, item, 0, 1));
    default:
      break;
  }
#undef EACH
}

#endif
