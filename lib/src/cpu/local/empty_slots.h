/* The terms of T that depend only on how many neighbors of each active type there are: the
 * constants, empty slots and, where no spline covers them, excluded neighbors. */
#ifndef DPF_CPU_LOCAL_EMPTY_SLOTS_H
#define DPF_CPU_LOCAL_EMPTY_SLOTS_H

#include "cpu/local/pairs.h"

enum { ALL_TYPES = -1 };

/* It adds (copies + per_neighbor * the neighbors of `active_type`) * values to one row of T. */
typedef struct {
  int active_type, copies, per_neighbor, row;
  real *values; /* [width] */
} masked_term;

typedef struct {
  int width, term_count;
  real (*constants)[4];
  masked_term *terms;
} masked_plan;

static void plan_masked_terms(masked_plan *plan, masked_term term, const double row[4],
                              const double *g, dpf_pool *pool) {
  for (term.row = 0; term.row < 4; term.row++) {
    bool matters = false;
    for (int m = 0; m < plan->width; m++) matters |= row[term.row] * g[m] != 0;
    if (!matters || !(term.values = dpf_pool_take(pool, plan->width, sizeof(real)))) continue;
    for (int m = 0; m < plan->width; m++) term.values[m] = (real)(row[term.row] * g[m]);
    plan->terms[plan->term_count++] = term;
  }
}

static bool plan_masked(masked_plan *plan, const dpf_part_tables *tables, int active_count,
                        int center_active_type, dpf_pool *pool) {
  const int width = tables->width;
  *plan = (masked_plan){.width = width,
                        .constants = dpf_pool_take(pool, width, sizeof *plan->constants),
                        .terms = dpf_pool_take(pool, 2 * 4 * active_count, sizeof *plan->terms)};
  if (pool->exhausted) return false;
  for (int m = 0; m < width; m++)
    for (int c = 0; c < 4; c++)
      plan->constants[m][c] = (real)tables->constants[(center_active_type * width + m) * 4 + c];
  for (int active_type = 0; active_type < active_count; active_type++) {
    const dpf_pair_table *pair = &tables->pairs[center_active_type * active_count + active_type];
    const masked_term empty = {.active_type = tables->part->shares_slots ? ALL_TYPES : active_type,
                               pair->slots,
                               .per_neighbor = -1};
    plan_masked_terms(plan, empty, pair->empty_row, pair->empty_g, pool);
    if (!pair->seen && tables->method != DPF_SPLINE_MOMENTS)
      plan_masked_terms(plan, (masked_term){.active_type = active_type, .per_neighbor = 1},
                        pair->normaliser.offset, pair->masked_g, pool);
  }
  return !pool->exhausted;
}

/* Overwrites a batch's T. */
static void start_t(const masked_plan *plan, const pair_list *pairs, int center_count,
                    line (*t)[4]) {
  for (int m = 0; m < plan->width; m++)
    for (int c = 0; c < 4; c++) fill(&t[m][c], plan->constants[m][c]);
  for (const masked_term *term = plan->terms; term < plan->terms + plan->term_count; term++) {
    line copies = {0};
    for (int i = 0; i < center_count; i++) {
      const int count =
          term->active_type == ALL_TYPES ? pairs[i].count : pairs[i].counts[term->active_type];
      copies.lanes[i] = (real)(term->copies + term->per_neighbor * count);
    }
    for (int m = 0; m < plan->width; m++)
      for (int v = 0; v < LINE_VECTORS; v++)
        t[m][term->row].vectors[v] += term->values[m] * copies.vectors[v];
  }
}

#endif
