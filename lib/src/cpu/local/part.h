/* One part of the descriptor for a batch: from its pairs to T and back, by the part's route. */
#ifndef DPF_CPU_LOCAL_PART_H
#define DPF_CPU_LOCAL_PART_H

#include "cpu/local/empty_slots.h"
#include "cpu/local/moments.h"
#include "cpu/local/per_neighbor.h"
#include "cpu/local/per_triplet.h"

typedef struct {
  dpf_route route;
  dpf_selection selection;
  int own_column;        /* where the part's own G starts in T */
  masked_plan *masked;   /* by centre kind */
  moments_plan *moments; /* by centre kind */
  curves_plan curves;
  attention_plan attention;
} part_plan;

/* Arrays are by centre. */
typedef struct {
  pair_list pairs[LINE_LANES];
  moments_work moments;
  seen_list seen[LINE_LANES];
  slots_state slots[LINE_LANES];
  triplets_work triplets;
  room attention_scratch;
} part_work;

static bool plan_part(part_plan *plan, const dpf_part_tables *tables, const dpf_kinds *kinds,
                      dpf_pool *pool) {
  const int kind_count = kinds->kind_count;
  *plan = (part_plan){.route = tables->route,
                      .selection = dpf_selection_by_kind(tables->part, kinds),
                      .own_column = tables->width - tables->part->width,
                      .masked = dpf_pool_take(pool, kind_count, sizeof *plan->masked),
                      .moments = dpf_pool_take(pool, kind_count, sizeof *plan->moments)};
  bool ok = !pool->exhausted;
  for (int kind = 0; ok && kind < kind_count; kind++)
    ok = plan_masked(&plan->masked[kind], tables, kind_count, kind, pool) &&
         (plan->route != DPF_BY_MOMENTS ||
          plan_moments(&plan->moments[kind], tables, kind_count, kind, pool));
  if (!ok || plan->route == DPF_BY_MOMENTS) return ok;
  return plan_curves(&plan->curves, tables, kind_count, pool) &&
         plan_attention(&plan->attention, tables->part, pool);
}

static void allocate_part_work(part_work *work, const part_plan *plan, dpf_pool *pool) {
  if (plan->route == DPF_BY_MOMENTS) allocate_moments_work(&work->moments, plan->moments, pool);
}

/* Both are false if memory has run out. */
static bool part_forward(const part_plan *plan, part_work *work, const dpf_batch *batch,
                         line (*t)[4], dpf_pool *pool) {
  start_t(&plan->masked[batch->kind], work->pairs, batch->count, t);
  if (plan->route == DPF_BY_MOMENTS)
    return moments_forward(&plan->moments[batch->kind], &work->moments, work->pairs, batch->count,
                           t, pool);
  const curves_plan *curves = &plan->curves;
  t += plan->own_column;
  bool ok = true;
  for (int i = 0; ok && i < batch->count; i++) {
    if (!list_seen(curves, batch, i, &work->pairs[i], &work->seen[i], pool)) return false;
    ok = plan->route == DPF_BY_TRIPLETS
             ? triplets_forward(curves, &work->triplets, &work->seen[i], t, i, pool)
             : slots_forward(curves, &plan->attention, pairs_of_kind(curves, batch->kind),
                             &work->seen[i], &work->slots[i], &work->attention_scratch, t, i, pool);
  }
  return ok;
}

static bool part_back(const part_plan *plan, part_work *work, const dpf_batch *batch,
                      line (*by_t)[4], dpf_pool *pool) {
  if (plan->route == DPF_BY_MOMENTS) {
    moments_back(&plan->moments[batch->kind], &work->moments, work->pairs, batch->count, by_t);
    return true;
  }
  const curves_plan *curves = &plan->curves;
  by_t += plan->own_column;
  /* The last centres are still in the cache. */
  for (int i = batch->count - 1; i >= 0; i--) {
    const bool ok =
        plan->route == DPF_BY_TRIPLETS
            ? triplets_back(curves, &work->triplets, &work->seen[i], by_t, i, pool)
            : slots_back(curves, &plan->attention, pairs_of_kind(curves, batch->kind),
                         &work->seen[i], &work->slots[i], &work->attention_scratch, by_t, i, pool);
    if (!ok) return false;
    find_seen_forces(curves, &work->seen[i], &work->pairs[i]);
  }
  return true;
}

#endif
