/* The terms of T that depend only on how many neighbours of each kind there are: the constants,
 * empty slots and, where no spline covers them, excluded neighbours. */
#ifndef DPF_CPU_LOCAL_EMPTY_SLOTS_H
#define DPF_CPU_LOCAL_EMPTY_SLOTS_H

#include "cpu/local/pairs.h"

enum { ALL_KINDS = -1 };

/* It adds (copies + per_neighbour * the neighbours of `kind`) * values to one row of T. */
typedef struct {
  int kind, copies, per_neighbour, row;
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

static bool plan_masked(masked_plan *plan, const dpf_part_tables *tables, int kind_count,
                        int centre_kind, dpf_pool *pool) {
  const int width = tables->width;
  *plan = (masked_plan){.width = width,
                        .constants = dpf_pool_take(pool, width, sizeof *plan->constants),
                        .terms = dpf_pool_take(pool, 2 * 4 * kind_count, sizeof *plan->terms)};
  if (pool->exhausted) return false;
  for (int m = 0; m < width; m++)
    for (int c = 0; c < 4; c++)
      plan->constants[m][c] = (real)tables->constants[(centre_kind * width + m) * 4 + c];
  for (int kind = 0; kind < kind_count; kind++) {
    const dpf_pair_table *pair = &tables->pairs[centre_kind * kind_count + kind];
    const masked_term empty = {
        .kind = tables->part->shares_slots ? ALL_KINDS : kind, pair->slots, .per_neighbour = -1};
    plan_masked_terms(plan, empty, pair->empty_row, pair->empty_g, pool);
    if (!pair->seen && tables->route != DPF_BY_MOMENTS)
      plan_masked_terms(plan, (masked_term){.kind = kind, .per_neighbour = 1},
                        pair->normaliser.offset, pair->masked_g, pool);
  }
  return !pool->exhausted;
}

/* Overwrites a batch's T. */
static void start_t(const masked_plan *plan, const pair_list *pairs, int centre_count,
                    line (*t)[4]) {
  for (int m = 0; m < plan->width; m++)
    for (int c = 0; c < 4; c++) fill(&t[m][c], plan->constants[m][c]);
  for (const masked_term *term = plan->terms; term < plan->terms + plan->term_count; term++) {
    line copies = {0};
    for (int i = 0; i < centre_count; i++) {
      const int count = term->kind == ALL_KINDS ? pairs[i].count : pairs[i].counts[term->kind];
      copies.lanes[i] = (real)(term->copies + term->per_neighbour * count);
    }
    for (int m = 0; m < plan->width; m++)
      for (int v = 0; v < LINE_VECTORS; v++)
        t[m][term->row].vectors[v] += term->values[m] * copies.vectors[v];
  }
}

#endif
