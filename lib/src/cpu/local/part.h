/* One part of the descriptor for a batch: from its pairs to T and back, by the part's method. */
#ifndef DPF_CPU_LOCAL_PART_H
#define DPF_CPU_LOCAL_PART_H

#include "cpu/local/empty_slots.h"
#include "cpu/local/moments.h"
#include "cpu/local/per_neighbor.h"
#include "cpu/local/per_triplet.h"

typedef struct {
  dpf_embedding_method method;
  dpf_selection selection;
  int own_column;        /* where the part's own G starts in T */
  masked_plan *masked;   /* by active type */
  moments_plan *moments; /* by active type */
  polys_plan polys;
  attention_plan attention;
} part_plan;

/* Arrays are by center. */
typedef struct {
  pair_list pairs[LINE_LANES];
  moments_work moments;
  seen_list seen[LINE_LANES];
  slots_state slots[LINE_LANES];
  triplets_work triplets;
  arena attention_scratch;
} part_work;

static bool plan_part(part_plan *plan, const dpf_part_tables *tables,
                      const dpf_active_types *active_types, dpf_pool *pool) {
  const int active_count = active_types->active_count;
  *plan = (part_plan){.method = tables->method,
                      .selection = dpf_selection_by_active_type(tables->part, active_types),
                      .own_column = tables->width - tables->part->width,
                      .masked = dpf_pool_take(pool, active_count, sizeof *plan->masked),
                      .moments = dpf_pool_take(pool, active_count, sizeof *plan->moments)};
  bool ok = !pool->exhausted;
  for (int active_type = 0; ok && active_type < active_count; active_type++)
    ok = plan_masked(&plan->masked[active_type], tables, active_count, active_type, pool) &&
         (plan->method != DPF_SPLINE_MOMENTS ||
          plan_moments(&plan->moments[active_type], tables, active_count, active_type, pool));
  if (!ok || plan->method == DPF_SPLINE_MOMENTS) return ok;
  return plan_polys(&plan->polys, tables, active_count, pool) &&
         plan_attention(&plan->attention, tables->part, pool);
}

static void allocate_part_work(part_work *work, const part_plan *plan, dpf_pool *pool) {
  if (plan->method == DPF_SPLINE_MOMENTS)
    allocate_moments_work(&work->moments, plan->moments, pool);
}

/* Both are false if memory has run out. */
static bool part_forward(const part_plan *plan, part_work *work, const dpf_batch *batch,
                         line (*t)[4], dpf_pool *pool) {
  start_t(&plan->masked[batch->active_type], work->pairs, batch->count, t);
  if (plan->method == DPF_SPLINE_MOMENTS)
    return moments_forward(&plan->moments[batch->active_type], &work->moments, work->pairs,
                           batch->count, t, pool);
  const polys_plan *polys = &plan->polys;
  t += plan->own_column;
  bool ok = true;
  for (int i = 0; ok && i < batch->count; i++) {
    if (!list_seen(polys, batch, i, &work->pairs[i], &work->seen[i], pool)) return false;
    ok = plan->method == DPF_PER_TRIPLET
             ? triplets_forward(polys, &work->triplets, &work->seen[i], t, i, pool)
             : slots_forward(polys, &plan->attention, pairs_of_type(polys, batch->active_type),
                             &work->seen[i], &work->slots[i], &work->attention_scratch, t, i, pool);
  }
  return ok;
}

static bool part_backward(const part_plan *plan, part_work *work, const dpf_batch *batch,
                          line (*grad_t)[4], dpf_pool *pool) {
  if (plan->method == DPF_SPLINE_MOMENTS) {
    moments_backward(&plan->moments[batch->active_type], &work->moments, work->pairs, batch->count,
                     grad_t);
    return true;
  }
  const polys_plan *polys = &plan->polys;
  grad_t += plan->own_column;
  /* The last centers are still in the cache. */
  for (int i = batch->count - 1; i >= 0; i--) {
    const bool ok =
        plan->method == DPF_PER_TRIPLET
            ? triplets_backward(polys, &work->triplets, &work->seen[i], grad_t, i, pool)
            : slots_backward(polys, &plan->attention, pairs_of_type(polys, batch->active_type),
                             &work->seen[i], &work->slots[i], &work->attention_scratch, grad_t, i,
                             pool);
    if (!ok) return false;
    find_seen_forces(polys, &work->seen[i], &work->pairs[i]);
  }
  return true;
}

#endif
