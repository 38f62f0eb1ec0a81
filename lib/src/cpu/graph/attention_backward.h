/* DPF_ATTENTION_BACKWARD, which computes the softmax again. */
#ifndef DPF_CPU_GRAPH_ATTENTION_BACKWARD_H
#define DPF_CPU_GRAPH_ATTENTION_BACKWARD_H

#include "cpu/graph/attention.h"

typedef struct {
  simd *x;            /* [key][column] */
  key_geometry *keys; /* the center's edges, as keys */
  simd *results;      /* a panel's, padded */
  simd *dots;         /* [query][key]; at first, the gradients by the shares */
} attention_gradients;

static void find_mean_gradients(attention_work work, const simd *grad_shares, int count) {
  for (int q = 0, at = 0; q < count; q++) {
    simd sum = {0};
    for (int v = 0; v < work.key_vectors; v++, at++) sum += grad_shares[at] * work.shares[at];
    work.row_values[q] = total(sum);
  }
}

/* Through the softmax of all the heads of the panel's edge j, to the dots, VECTOR and WEIGHT. */
static void reverse_shares(attention_work work, attention_gradients grad, int j, size_t edge) {
  const dpf_bound_op *op = work.op;
  const real *direction = row_at(input_of(op, DPF_VECTOR), edge),
             weight = *row_at(input_of(op, DPF_WEIGHT), edge);
  key_geometry own = {0};
  for (int v = 0; v < work.key_vectors; v++) {
    const pair_terms pair = work.pairs[j * work.key_vectors + v];
    simd grad_sp = {0}, grad_slope = {0}, grad_offset = {0};
    for (int q = j * work.heads; q < (j + 1) * work.heads; q++) {
      const int at = q * work.key_vectors + v;
      const simd grad_logit =
          grad.dots[at] * work.shares[at] - work.row_values[q] * work.softmax[at];
      grad_sp += grad.dots[at] * work.softmax[at];
      grad_slope += grad_logit * work.dots[at];
      grad_offset += grad_logit;
      grad.dots[at] = grad_logit * pair.slope;
    }
    simd grad_s = (real)DPF_LOGIT_SHIFT * grad_offset;
    if (op->op.gated) grad_sp += grad_slope;
    else grad_s += grad_slope;
    grad_s += grad_sp * pair.p;
    const simd grad_p = grad_sp * pair.s;
    own.weight += grad_s * work.keys[v].weight;
    grad.keys[v].weight += grad_s * weight;
    for (int c = 0; c < 3; c++) {
      own.direction[c] += grad_p * work.keys[v].direction[c];
      grad.keys[v].direction[c] += grad_p * direction[c];
    }
  }
  dpf_store(&op->out[DPF_WEIGHT], edge, 0, total(own.weight));
  for (int c = 0; c < 3; c++) dpf_store(&op->out[DPF_VECTOR], edge, c, total(own.direction[c]));
}

/* Adds the transpose of `factors` times the panel's rows. */
static void add_to_keys(const attention_work *work, const simd *factors, const simd *rows,
                        int count, simd *grad_x) {
  multiply_rows(
      strided_operand(factors, work->edges.count, count, 1, (size_t)work->key_vectors * LANES),
      rows, grad_x, work->vectors, ADD);
}

static void attend_back(const attention_work *work, const attention_gradients *grad, range panel) {
  const int count = (panel.end - panel.begin) * work->heads;
  const simd *queries = attend(work, panel);
  const simd *grad_results = padded_rows(
      work, row_at(input_of(work->op, DPF_GRADIENT), panel.begin), count, grad->results);
  dot_with_keys(work, grad_results, count, grad->dots);
  find_mean_gradients(*work, grad->dots, count);
  for (int edge = panel.begin; edge < panel.end; edge++)
    reverse_shares(*work, *grad, edge - panel.begin, edge);
  store_mixed_keys(work, grad->dots, panel, DPF_Y);
  add_to_keys(work, work->shares, grad_results, count, grad->x);
  add_to_keys(work, grad->dots, queries, count, grad->x);
}

static void store_key_gradients(const attention_work *work, const attention_gradients *grad) {
  const dpf_bound_op *op = work->op;
  real *weights = output_row(op, DPF_WEIGHT, work->edges.first),
       *directions = output_row(op, DPF_VECTOR, work->edges.first);
  store_block(output_of(op, DPF_X),
              (range){work->edges.first, work->edges.first + work->edges.count}, grad->x);
  for (int k = 0; k < work->edges.count; k++) {
    const key_geometry *keys = &grad->keys[k / LANES];
    if (weights) weights[k] += keys->weight[k % LANES];
    for (int c = 0; directions && c < 3; c++)
      directions[3 * k + c] += keys->direction[c][k % LANES];
  }
}

static void run_attention_backward(const dpf_bound_op *op, range centers,
                                   const scratch_space *scratch) {
  for (int center = centers.begin; center < centers.end; center++) {
    scratch_space own = *scratch;
    const attention_work work = start_attention(op, center, &own);
    const size_t key_rows = whole_panels(work.edges.count);
    attention_gradients grad;
    grad.dots = take_by_key(&work, &own);
    grad.x = take_by_column(&work, key_rows, &own);
    grad.keys = take(&own, work.key_vectors, sizeof *grad.keys);
    grad.results = take_by_column(&work, panel_queries(&work), &own);
    memset(grad.x, 0, key_rows * work.vectors * sizeof(simd));
    memset(grad.keys, 0, work.key_vectors * sizeof *grad.keys);
    for (int j = 0; j < work.edges.count; j += PANEL_ROWS)
      attend_back(&work, &grad, panel_at(&work, j));
    store_key_gradients(&work, &grad);
  }
}

#endif
