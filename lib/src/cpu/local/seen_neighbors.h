/* What the methods that take neighbors one by one share: a center's seen neighbors. */
#ifndef DPF_CPU_LOCAL_SEEN_NEIGHBORS_H
#define DPF_CPU_LOCAL_SEEN_NEIGHBORS_H

#include "cpu/local/geometry.h"
#include "cpu/local/pairs.h"
#include "cpu/local/piecewise_poly.h"

/* As dpf_pair_table. */
typedef struct {
  dpf_normaliser normaliser;
  bool seen;
  const poly_table *poly;
  simd *gate;
} poly_pair;

typedef struct {
  const dpf_descriptor *part;
  int active_count, vectors; /* the vectors hold G */
  poly_pair *pairs;          /* [active type of center][of neighbor] */
} polys_plan;

typedef struct {
  int count;
  dpf_seen_slot *slots;
  arena memory;
} seen_list;

static bool plan_polys(polys_plan *plan, const dpf_part_tables *tables, int active_count,
                       dpf_pool *pool) {
  const int pair_count = active_count * active_count,
            vectors = divide_up(tables->part->width, LANES);
  *plan = (polys_plan){tables->part, active_count, vectors,
                       dpf_pool_take(pool, pair_count, sizeof *plan->pairs)};
  poly_table *polys = dpf_pool_take(pool, tables->poly_count, sizeof *polys);
  simd *gates = dpf_pool_take(pool, (size_t)pair_count * vectors, sizeof *gates);
  if (pool->exhausted) return false;
  for (int p = 0; p < pair_count; p++, gates += vectors) {
    const dpf_pair_table *pair = &tables->pairs[p];
    plan->pairs[p] = (poly_pair){pair->normaliser, pair->seen, polys + pair->poly, gates};
    narrow_columns(tables, pair->gate, gates, 1);
  }
  for (int c = 0; c < tables->poly_count; c++)
    if (!plan_poly(&polys[c], tables, &tables->polys[c], pool)) return false;
  return true;
}

static const poly_pair *pairs_of_type(const polys_plan *plan, int active_type) {
  return plan->pairs + active_type * plan->active_count;
}

/* For the batch's center i. False if memory has run out. */
static bool list_seen(const polys_plan *plan, const dpf_batch *batch, int i, const pair_list *pairs,
                      seen_list *seen, dpf_pool *pool) {
  do seen->slots = carve(&seen->memory, pairs->count, sizeof *seen->slots);
  while (outgrows(&seen->memory, pool));
  if (pool->exhausted) return false;
  const dpf_site *sites = batch->host_frame->sites;
  const poly_pair *by_active_type = pairs_of_type(plan, batch->active_type);
  seen->count = 0;
  for (int active_type = 0, first = 0; active_type < plan->active_count;
       first += pairs->counts[active_type++])
    for (int p = first; by_active_type[active_type].seen && p < first + pairs->counts[active_type];
         p++) {
      dpf_seen_slot *slot = &seen->slots[seen->count++];
      slot->active_type = active_type;
      slot->pair = p;
      slot->normaliser = &by_active_type[active_type].normaliser;
      slot->grad = (dpf_slot_gradient){0};
      dpf_separation(&sites[batch->centers[i]], &sites[pairs->neighbors[p]], slot->d);
    }
  dpf_place_slots(plan->part, seen->slots, seen->count);
  return true;
}

static void find_seen_forces(const polys_plan *plan, const seen_list *seen,
                             const pair_list *pairs) {
  dpf_find_slot_forces(plan->part, seen->slots, seen->count);
  for (int c = 0; c < 3; c++) {
    memset(pairs->grad_d[c], 0, pairs->count * sizeof(real));
    for (const dpf_seen_slot *slot = seen->slots; slot < seen->slots + seen->count; slot++)
      pairs->grad_d[c][slot->pair] = (real)slot->grad_d[c];
  }
}

/* Between row c of one center's T, in vectors, and lane i of the batch's. `t` starts at the part's
 * own columns. */
static void add_to_lane(const polys_plan *plan, const simd *row, line (*t)[4], int c, int i) {
  for (int m = 0; m < plan->part->width; m++) t[m][c].lanes[i] += ((const real *)row)[m];
}

static void take_from_lane(const polys_plan *plan, simd *row, line (*t)[4], int c, int i) {
  row[plan->vectors - 1] = broadcast(0);
  for (int m = 0; m < plan->part->width; m++) ((real *)row)[m] = t[m][c].lanes[i];
}

#endif
