/* What the routes that take neighbours one by one share: a centre's seen neighbours. */
#ifndef DPF_CPU_LOCAL_SEEN_NEIGHBORS_H
#define DPF_CPU_LOCAL_SEEN_NEIGHBORS_H

#include "cpu/local/geometry.h"
#include "cpu/local/pairs.h"
#include "cpu/local/piecewise_poly.h"

/* As dpf_pair_table. */
typedef struct {
  dpf_normaliser normaliser;
  bool seen;
  const curve_table *curve;
  simd *gate;
} curve_pair;

typedef struct {
  const dpf_descriptor *part;
  int kind_count, vectors; /* the vectors hold G */
  curve_pair *pairs;       /* [centre kind][neighbour kind] */
} curves_plan;

typedef struct {
  int count;
  dpf_seen_slot *slots;
  room memory;
} seen_list;

static bool plan_curves(curves_plan *plan, const dpf_part_tables *tables, int kind_count,
                        dpf_pool *pool) {
  const int pair_count = kind_count * kind_count, vectors = divide_up(tables->part->width, LANES);
  *plan = (curves_plan){tables->part, kind_count, vectors,
                        dpf_pool_take(pool, pair_count, sizeof *plan->pairs)};
  curve_table *curves = dpf_pool_take(pool, tables->curve_count, sizeof *curves);
  simd *gates = dpf_pool_take(pool, (size_t)pair_count * vectors, sizeof *gates);
  if (pool->exhausted) return false;
  for (int p = 0; p < pair_count; p++, gates += vectors) {
    const dpf_pair_table *pair = &tables->pairs[p];
    plan->pairs[p] = (curve_pair){pair->normaliser, pair->seen, curves + pair->curve, gates};
    narrow_columns(tables, pair->gate, gates, 1);
  }
  for (int c = 0; c < tables->curve_count; c++)
    if (!plan_curve(&curves[c], tables, &tables->curves[c], pool)) return false;
  return true;
}

static const curve_pair *pairs_of_kind(const curves_plan *plan, int kind) {
  return plan->pairs + kind * plan->kind_count;
}

/* For the batch's centre i. False if memory has run out. */
static bool list_seen(const curves_plan *plan, const dpf_batch *batch, int i,
                      const pair_list *pairs, seen_list *seen, dpf_pool *pool) {
  do seen->slots = carve(&seen->memory, pairs->count, sizeof *seen->slots);
  while (outgrows(&seen->memory, pool));
  if (pool->exhausted) return false;
  const dpf_site *sites = batch->scene->sites;
  const curve_pair *by_kind = pairs_of_kind(plan, batch->kind);
  seen->count = 0;
  for (int kind = 0, first = 0; kind < plan->kind_count; first += pairs->counts[kind++])
    for (int p = first; by_kind[kind].seen && p < first + pairs->counts[kind]; p++) {
      dpf_seen_slot *slot = &seen->slots[seen->count++];
      slot->kind = kind;
      slot->pair = p;
      slot->normaliser = &by_kind[kind].normaliser;
      slot->by = (dpf_slot_gradient){0};
      dpf_separation(&sites[batch->centres[i]], &sites[pairs->neighbours[p]], slot->d);
    }
  dpf_place_slots(plan->part, seen->slots, seen->count);
  return true;
}

static void find_seen_forces(const curves_plan *plan, const seen_list *seen,
                             const pair_list *pairs) {
  dpf_find_slot_forces(plan->part, seen->slots, seen->count);
  for (int c = 0; c < 3; c++) {
    memset(pairs->by_d[c], 0, pairs->count * sizeof(real));
    for (const dpf_seen_slot *slot = seen->slots; slot < seen->slots + seen->count; slot++)
      pairs->by_d[c][slot->pair] = (real)slot->by_d[c];
  }
}

/* Between row c of one centre's T, in vectors, and lane i of the batch's. `t` starts at the part's
 * own columns. */
static void add_to_lane(const curves_plan *plan, const simd *row, line (*t)[4], int c, int i) {
  for (int m = 0; m < plan->part->width; m++) t[m][c].lanes[i] += ((const real *)row)[m];
}

static void take_from_lane(const curves_plan *plan, simd *row, line (*t)[4], int c, int i) {
  row[plan->vectors - 1] = broadcast(0);
  for (int m = 0; m < plan->part->width; m++) ((real *)row)[m] = t[m][c].lanes[i];
}

#endif
