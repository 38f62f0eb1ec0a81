/* Adds the ripples of slope_correction.h to the slopes of a centre's pairs. Lanes are T's columns
 * here. */
#ifndef DPF_CPU_LOCAL_SLOPE_CORRECTION_H
#define DPF_CPU_LOCAL_SLOPE_CORRECTION_H

#include "base/pool.h"
#include "cpu/simd/vectors.h"
#include "tables/slope_correction.h"

typedef struct {
  dpf_ripple_grid grid;
  dpf_ripple_row *rows;
  int vectors;
  simd *terms; /* [term][vector] */
} ripple_table;

static bool plan_ripple(ripple_table *table, const dpf_ripple *ripple, int width, dpf_pool *pool) {
  const size_t vectors = divide_up(width, LANES), term_count = ripple->term_count;
  *table =
      (ripple_table){ripple->grid, dpf_pool_take(pool, ripple->grid.row_count, sizeof *table->rows),
                     (int)vectors, dpf_pool_take(pool, term_count * vectors, sizeof(simd))};
  if (pool->exhausted) return false;
  for (int row = 0; row < ripple->grid.row_count; row++) table->rows[row] = ripple->rows[row];
  for (size_t term = 0; term < term_count; term++)
    for (int m = 0; m < width; m++)
      table->terms[term * vectors + m / LANES][m % LANES] = ripple->terms[term * width + m];
  return true;
}

/* Takes one centre's quads from `by_t`, [width], into `rows`, [vector][4]. */
static void rows_of_centre(const line *by_t, int place, int width, simd (*rows)[4]) {
  for (int m = 0; m < width; m++)
    for (int c = 0; c < 4; c++) rows[m / LANES][c][m % LANES] = by_t[m].quads[place][c];
}

/* What the ripple adds to the energy's slope by s. */
static real ripple_slope(const ripple_table *table, real s, const quad *normalised,
                         simd (*by_t)[4]) {
  const dpf_ripple_row row = dpf_ripple_row_at(&table->grid, table->rows, (float)s);
  if (row.term_count == 0) return 0;
  const simd *terms = table->terms + (size_t)row.first_term * table->vectors;
  simd sum = {0};
  for (int term = 0; term < row.term_count; term++, terms += table->vectors) {
    simd by_rows[4] = {0};
    for (int v = 0; v < table->vectors; v++)
      for (int c = 0; c < 4; c++) by_rows[c] += terms[v] * by_t[v][c];
    const real shape = dpf_ripple_shape(term, ((float)s - row.middle) * row.per_half_width);
    for (int c = 0; c < 4; c++) sum += shape * (*normalised)[c] * by_rows[c];
  }
  return total(sum);
}

#endif
