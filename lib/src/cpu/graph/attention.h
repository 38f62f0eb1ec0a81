/* DPF_ATTENTION, for one panel of a center's edges at a time, with all their heads. In an array
 * [query][key], lanes are keys. */
#ifndef DPF_CPU_GRAPH_ATTENTION_H
#define DPF_CPU_GRAPH_ATTENTION_H

#include "cpu/graph/weights.h"
#include "cpu/simd/tanh.h"
#include "cpu/simd/transpose.h"

/* A vector of keys' VECTOR and WEIGHT, or the gradients by them. */
typedef struct {
  simd direction[3], weight;
} key_geometry;

/* p and s of one edge with a vector of keys. A logit is dots times `slope`, plus `offset`. */
typedef struct {
  simd p, s, slope, offset;
} pair_terms;

typedef struct {
  const dpf_bound_op *op;
  dpf_span edges;
  int heads, width, vectors, key_vectors;
  const simd *x;  /* [key][column] */
  simd *x_turned; /* its transpose */
  key_geometry *keys;
  /* Of one panel. */
  pair_terms *pairs;             /* [edge][key] */
  simd *queries, *results;       /* [query][column] */
  simd *dots, *softmax, *shares; /* [query][key]; the shares are s p softmax */
  real *row_values;              /* [query] */
} attention_work;

/* Scratch has room for these. Attention with more is left to the plain kernels. */
enum { MOST_HEADS = 32 };

static bool has_few_heads(const dpf_bound_op *op) {
  return op->in[DPF_Y].width <= MOST_HEADS * op->in[DPF_X].width;
}

static size_t panel_queries(const attention_work *work) { return (size_t)PANEL_ROWS * work->heads; }

static simd *take_by_key(const attention_work *work, scratch_space *scratch) {
  return take(scratch, panel_queries(work) * work->key_vectors, sizeof(simd));
}

static simd *take_by_column(const attention_work *work, size_t rows, scratch_space *scratch) {
  return take(scratch, rows * work->vectors, sizeof(simd));
}

/* Rows of the width of X, as whole vectors and whole panels. */
static const simd *padded_rows(const attention_work *work, const real *rows, int count,
                               simd *spare) {
  if (work->width % LANES == 0)
    return (const simd *)in_whole_panels(rows, (size_t)count * work->width, work->width,
                                         (real *)spare);
  simd *next = spare;
  for (int r = 0; r < whole_panels(count); r++)
    for (int c = 0; c < work->width; c += LANES)
      *next++ = r < count ? load_at((input_rows){rows, NULL, work->width}, r, c) : broadcast(0);
  return spare;
}

static attention_work start_attention(const dpf_bound_op *op, int center, scratch_space *scratch) {
  const int width = op->in[DPF_X].width;
  const dpf_span edges = edges_of(op, center);
  attention_work work = {.op = op,
                         .edges = edges,
                         .heads = op->in[DPF_Y].width / width,
                         .width = width,
                         .vectors = vectors_for(width),
                         .key_vectors = vectors_for(edges.count)};
  work.x = padded_rows(&work, row_at(input_of(op, DPF_X), edges.first), edges.count,
                       take_by_column(&work, whole_panels(edges.count), scratch));
  work.x_turned = take(scratch, (size_t)width * work.key_vectors, sizeof(simd));
  work.keys = take(scratch, work.key_vectors, sizeof *work.keys);
  work.pairs = take(scratch, (size_t)PANEL_ROWS * work.key_vectors, sizeof *work.pairs);
  work.queries = take_by_column(&work, panel_queries(&work), scratch);
  work.results = take_by_column(&work, panel_queries(&work), scratch);
  work.dots = take_by_key(&work, scratch);
  work.softmax = take_by_key(&work, scratch);
  work.shares = take_by_key(&work, scratch);
  work.row_values = take(scratch, panel_queries(&work), sizeof(real));
  transpose(work.x, edges.count, width, work.x_turned);
  memset(work.keys, 0, work.key_vectors * sizeof *work.keys);
  memset(work.shares, 0, panel_queries(&work) * work.key_vectors * sizeof(simd));
  for (int k = 0; k < edges.count; k++) {
    const real *direction = row_at(input_of(op, DPF_VECTOR), edges.first + k);
    for (int c = 0; c < 3; c++) work.keys[k / LANES].direction[c][k % LANES] = direction[c];
    work.keys[k / LANES].weight[k % LANES] = *row_at(input_of(op, DPF_WEIGHT), edges.first + k);
  }
  return work;
}

/* Spare keys have a logit of minus infinity. */
static void find_pair_terms(const attention_work *work, range panel) {
  const dpf_bound_op *op = work->op;
  pair_terms *pair = work->pairs;
  for (int edge = panel.begin; edge < panel.end; edge++) {
    const real *own = row_at(input_of(op, DPF_VECTOR), edge),
               weight = *row_at(input_of(op, DPF_WEIGHT), edge);
    for (int v = 0; v < work->key_vectors; v++) {
      const key_geometry *keys = &work->keys[v];
      const simd p =
          own[0] * keys->direction[0] + own[1] * keys->direction[1] + own[2] * keys->direction[2];
      const simd s = weight * keys->weight;
      *pair++ = (pair_terms){p, s, op->op.gated ? s * p : s,
                             simd_select(first_lanes(work->edges.count - v * LANES),
                                         (real)DPF_LOGIT_SHIFT * s, broadcast(-(real)INFINITY))};
    }
  }
}

/* Each step is taken for all the queries, so that none waits for a sum across lanes. */
static void find_shares(attention_work work, int edge_count) {
  const int empty = work.op->set.sel - work.edges.count, vectors = work.key_vectors;
  const int count = edge_count * work.heads;
  for (int j = 0, q = 0; j < edge_count; j++)
    for (int head = 0; head < work.heads; head++, q++) {
      const pair_terms *pairs = work.pairs + j * vectors;
      simd top = broadcast(empty > 0 ? 0 : -(real)INFINITY);
      for (int v = 0, at = q * vectors; v < vectors; v++, at++)
        top = simd_max(top, work.softmax[at] = work.dots[at] * pairs[v].slope + pairs[v].offset);
      work.row_values[q] = largest_lane(top);
    }
  for (int q = 0; q < count; q++)
    for (int at = q * vectors; at < (q + 1) * vectors; at++)
      work.softmax[at] = simd_decay(work.softmax[at] - work.row_values[q]);
  for (int q = 0; q < count; q += LANES) {
    const simd top = load_lanes(work.row_values + q, count - q);
    store_lanes(work.row_values + q, count - q,
                empty > 0 ? (real)empty * simd_decay(-top) : broadcast(0));
  }
  for (int q = 0; q < count; q++) {
    simd sum = {0};
    for (int at = q * vectors; at < (q + 1) * vectors; at++) sum += work.softmax[at];
    work.row_values[q] = 1 / (work.row_values[q] + total(sum));
  }
  for (int j = 0, q = 0; j < edge_count; j++)
    for (int head = 0; head < work.heads; head++, q++) {
      const pair_terms *pairs = work.pairs + j * vectors;
      for (int v = 0, at = q * vectors; v < vectors; v++, at++)
        work.shares[at] = (work.softmax[at] *= work.row_values[q]) * (pairs[v].s * pairs[v].p);
    }
}

/* The dot product of each row with each key. */
static void dot_with_keys(const attention_work *work, const simd *rows, int count, simd *dots) {
  multiply_rows(strided_operand(rows, count, work->width, (size_t)work->vectors * LANES, 1),
                work->x_turned, dots, work->key_vectors, OVERWRITE);
}

/* Stores the keys times `factors` as the panel's rows of an output. */
static void store_mixed_keys(const attention_work *work, const simd *factors, range panel,
                             int slot) {
  const int count = (panel.end - panel.begin) * work->heads;
  output_rows out = output_of(work->op, slot);
  if (!out.data) return;
  multiply_rows(
      strided_operand(factors, count, work->edges.count, (size_t)work->key_vectors * LANES, 1),
      work->x, work->results, work->vectors, OVERWRITE);
  out.width = work->width;
  store_block(out, (range){panel.begin * work->heads, panel.end * work->heads}, work->results);
}

/* Returns the panel's queries. */
static const simd *attend(const attention_work *work, range panel) {
  const int count = (panel.end - panel.begin) * work->heads;
  const simd *queries =
      padded_rows(work, row_at(input_of(work->op, DPF_Y), panel.begin), count, work->queries);
  dot_with_keys(work, queries, count, work->dots);
  prefetch_later(input_row(work->op, DPF_Y, panel.begin), (size_t)count * work->width);
  find_pair_terms(work, panel);
  find_shares(*work, panel.end - panel.begin);
  return queries;
}

static range panel_at(const attention_work *work, int j) {
  return (range){work->edges.first + j,
                 work->edges.first + smaller(j + PANEL_ROWS, work->edges.count)};
}

static void run_attention(const dpf_bound_op *op, range centers, const scratch_space *scratch) {
  for (int center = centers.begin; center < centers.end; center++) {
    scratch_space own = *scratch;
    const attention_work work = start_attention(op, center, &own);
    for (int j = 0; j < work.edges.count; j += PANEL_ROWS) {
      attend(&work, panel_at(&work, j));
      store_mixed_keys(&work, work.shares, panel_at(&work, j), 0);
    }
  }
}

#endif
