/* DPA4C for a batch: from its pairs to the fitting net's inputs, and back. */
#ifndef DPF_CPU_LOCAL_DPA4C_H
#define DPF_CPU_LOCAL_DPA4C_H

#include "cpu/local/dpa4c_edges.h"

typedef struct {
  radial_table radial;
  const dpf_active_types *active_types;
  bool *excluded; /* [active type of center][of neighbor] */
  dpf_readout_rows rows;
} dpa4c_plan;

typedef struct {
  dpf_dpa4c_state state;
  simd *films; /* the state's, as center_view has them */
  line *rows;  /* as in dpf_readout_rows */
  edge_arrays edges;
} dpa4c_work;

static bool plan_dpa4c(dpa4c_plan *plan, const dpf_model *model,
                       const dpf_active_types *active_types, const dpf_dpa4c_tables *tables,
                       dpf_pool *pool) {
  const dpf_dpa4c *descriptor = model->dpa4c;
  const int channels = descriptor->channels, width = channels + descriptor->mode_count;
  const int vectors = divide_up(channels, LANES);
  const int row_vectors = vectors + divide_up(descriptor->mode_count, LANES);
  const size_t powers = (size_t)tables->piece_count * DPF_POLY_TERMS,
               count = active_types->active_count;
  const size_t row_count = 2 * (size_t)descriptor->readout.starts[DPF_READOUT_LEVELS];
  const size_t term_count = tables->rows.firsts[row_count];
  *plan = (dpa4c_plan){{descriptor, tables->piece_count, vectors, row_vectors,
                        dpf_pool_take(pool, powers * row_vectors, sizeof(simd))},
                       active_types,
                       dpf_pool_take(pool, count * count, sizeof(bool)),
                       {dpf_pool_take(pool, row_count + 1, sizeof(int)),
                        dpf_pool_take(pool, term_count, sizeof(dpf_readout_term))}};
  if (pool->exhausted) return false;
  memcpy(plan->rows.firsts, tables->rows.firsts, (row_count + 1) * sizeof(int));
  memcpy(plan->rows.terms, tables->rows.terms, term_count * sizeof(dpf_readout_term));
  for (size_t power = 0; power < powers; power++) {
    real *row = (real *)(plan->radial.terms + power * row_vectors);
    for (int c = 0; c < width; c++)
      row[c < channels ? c : vectors * LANES + c - channels] =
          (real)tables->terms[power * width + c];
  }
  const int *types = active_types->model_type_of;
  for (size_t pair = 0; pair < count * count; pair++)
    plan->excluded[pair] =
        descriptor->excluded[types[pair / count] * model->type_count + types[pair % count]];
  return true;
}

static size_t film_vectors(const dpa4c_plan *plan) {
  return (size_t)(2 + plan->radial.descriptor->mode_count) * plan->radial.vectors;
}

static void allocate_dpa4c_work(dpa4c_work *work, const dpa4c_plan *plan, dpf_pool *pool) {
  const dpf_dpa4c *descriptor = plan->radial.descriptor;
  const size_t count = plan->active_types->active_count;
  (void)dpf_make_dpa4c_state(descriptor, plan->active_types, &work->state, pool);
  work->films = dpf_pool_take(pool, count * count * film_vectors(plan), sizeof(simd));
  work->rows =
      dpf_pool_take(pool, 2 * (size_t)descriptor->readout.starts[DPF_READOUT_LEVELS], sizeof(line));
}

static center_view view_of(const dpa4c_plan *plan, dpa4c_work *work, const dpf_batch *batch) {
  const dpf_dpa4c *descriptor = plan->radial.descriptor;
  const size_t count = plan->active_types->active_count, first = batch->active_type * count;
  const int size = dpf_film_size(descriptor), channels = descriptor->channels;
  const bool changed = dpf_dpa4c_condition(descriptor, batch->frame->charge_spin, &work->state);
  for (size_t pair = 0; changed && pair < count * count; pair++) {
    real *film = (real *)(work->films + pair * film_vectors(plan));
    for (int i = 0; i < size; i++)
      film[i / channels * plan->radial.vectors * LANES + i % channels] =
          (real)dpf_film_by_channel(descriptor, work->state.films + pair * size, i);
  }
  return (center_view){(int)count, work->films + first * film_vectors(plan),
                       plan->excluded + first};
}

static void sum_rows(const dpf_readout_rows *program, int first, int end, line *rows) {
  for (int row = first; row < end; row++) {
    line sum = {0};
    for (int t = program->firsts[row]; t < program->firsts[row + 1]; t++) {
      const dpf_readout_term *term = &program->terms[t];
      for (int v = 0; v < LINE_VECTORS; v++)
        sum.vectors[v] += (real)term->factor * rows[term->a].vectors[v] * rows[term->b].vectors[v];
    }
    rows[row] = sum;
  }
}

static range moments_of(const dpf_dpa4c *descriptor, int divisor) {
  const int angular = DPF_FIRST_MOMENT + descriptor->channels;
  return divisor == DPF_FIRST_DIVISOR ? (range){DPF_FIRST_MOMENT, angular}
                                      : (range){angular, descriptor->readout.starts[1]};
}

/* False if memory has run out. */
static bool dpa4c_forward(const dpa4c_plan *plan, dpa4c_work *work, const dpf_batch *batch,
                          pair_list *pairs, line *entries, dpf_pool *pool) {
  const dpf_dpa4c *descriptor = plan->radial.descriptor;
  const int *starts = descriptor->readout.starts, count = dpf_readout_count(&descriptor->readout);
  const center_view view = view_of(plan, work, batch);
  line *rows = work->rows;
  int most_pairs = 0;
  for (int i = 0; i < batch->count; i++) most_pairs = larger(most_pairs, pairs[i].count);
  if (!carve_edges(&work->edges, most_pairs, pool)) return false;
  memset(rows, 0, starts[1] * sizeof *rows);
  for (int i = 0; i < batch->count; i++)
    sum_over_edges(&plan->radial, &view, &pairs[i], &work->edges, rows, i);
  fill(&rows[DPF_ONE], 1);
  for (int k = DPF_FIRST_DIVISOR; k <= DPF_SECOND_DIVISOR; k++) {
    const range moments = moments_of(descriptor, k);
    for (int i = 0; i < LINE_LANES; i++)
      rows[k].lanes[i] = sqrt(rows[k].lanes[i] + (real)DPF_DIVISOR_FLOOR);
    for (int v = 0; v < LINE_VECTORS; v++) {
      const simd inverse = 1 / rows[k].vectors[v];
      for (int m = moments.begin; m < moments.end; m++) rows[m].vectors[v] *= inverse;
    }
  }
  sum_rows(&plan->rows, starts[1], starts[DPF_READOUT_LEVELS], rows);
  memcpy(entries, rows + starts[DPF_READOUT_LEVELS - 1], count * sizeof *entries);
  for (int c = 0; c < descriptor->tail_count; c++)
    fill(&entries[count + c],
         (real)work->state.tails[batch->active_type * descriptor->tail_count + c]);
  return true;
}

static void dpa4c_backward(const dpa4c_plan *plan, dpa4c_work *work, const dpf_batch *batch,
                           pair_list *pairs, const line *grad_entries) {
  const dpf_dpa4c *descriptor = plan->radial.descriptor;
  const int *starts = descriptor->readout.starts, n = starts[DPF_READOUT_LEVELS];
  const center_view view = view_of(plan, work, batch);
  line *rows = work->rows, *gradients = rows + n;
  memcpy(gradients + starts[DPF_READOUT_LEVELS - 1], grad_entries,
         dpf_readout_count(&descriptor->readout) * sizeof *rows);
  for (int level = DPF_READOUT_LEVELS - 2; level >= 0; level--)
    sum_rows(&plan->rows, n + starts[level], n + starts[level + 1], rows);
  for (int k = DPF_FIRST_DIVISOR; k <= DPF_SECOND_DIVISOR; k++) {
    const range moments = moments_of(descriptor, k);
    for (int v = 0; v < LINE_VECTORS; v++) {
      const simd inverse = 1 / rows[k].vectors[v];
      simd through_moments = {0};
      for (int m = moments.begin; m < moments.end; m++) {
        gradients[m].vectors[v] *= inverse;
        through_moments += gradients[m].vectors[v] * rows[m].vectors[v];
      }
      gradients[k].vectors[v] = (gradients[k].vectors[v] - through_moments) * inverse / 2;
    }
  }
  for (int i = 0; i < batch->count; i++)
    find_edge_forces(&plan->radial, &view, &pairs[i], &work->edges, gradients, i);
}

#endif
