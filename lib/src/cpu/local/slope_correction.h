/* Adds the corrections of tables/slope_correction.h to the slopes of a center's pairs. Lanes are
 * T's columns here. */
#ifndef DPF_CPU_LOCAL_SLOPE_CORRECTION_H
#define DPF_CPU_LOCAL_SLOPE_CORRECTION_H

#include "base/pool.h"
#include "cpu/simd/vectors.h"
#include "tables/slope_correction.h"

typedef struct {
  dpf_correction_grid grid;
  dpf_correction_row *rows;
  int vectors;
  simd *terms; /* [term][vector] */
} correction_table;

static bool plan_slope_correction(correction_table *table, const dpf_slope_correction *correction,
                                  int width, dpf_pool *pool) {
  const size_t vectors = divide_up(width, LANES), term_count = correction->term_count;
  *table = (correction_table){
      correction->grid, dpf_pool_take(pool, correction->grid.row_count, sizeof *table->rows),
      (int)vectors, dpf_pool_take(pool, term_count * vectors, sizeof(simd))};
  if (pool->exhausted) return false;
  for (int row = 0; row < correction->grid.row_count; row++)
    table->rows[row] = correction->rows[row];
  for (size_t term = 0; term < term_count; term++)
    for (int m = 0; m < width; m++)
      table->terms[term * vectors + m / LANES][m % LANES] = correction->terms[term * width + m];
  return true;
}

/* Takes one center's quads from `grad_t`, [width], into `rows`, [vector][4]. */
static void rows_of_center(const line *grad_t, int place, int width, simd (*rows)[4]) {
  for (int m = 0; m < width; m++)
    for (int c = 0; c < 4; c++) rows[m / LANES][c][m % LANES] = grad_t[m].quads[place][c];
}

/* What the slope correction adds to the energy's slope by s. */
static real slope_correction_at(const correction_table *table, real s, const quad *normalised,
                                simd (*grad_t)[4]) {
  const dpf_correction_row row = dpf_correction_row_at(&table->grid, table->rows, (float)s);
  if (row.term_count == 0) return 0;
  const simd *terms = table->terms + (size_t)row.first_term * table->vectors;
  simd sum = {0};
  for (int term = 0; term < row.term_count; term++, terms += table->vectors) {
    simd grad_rows[4] = {0};
    for (int v = 0; v < table->vectors; v++)
      for (int c = 0; c < 4; c++) grad_rows[c] += terms[v] * grad_t[v][c];
    const real shape = dpf_correction_shape(term, ((float)s - row.middle) * row.per_half_width);
    for (int c = 0; c < 4; c++) sum += shape * (*normalised)[c] * grad_rows[c];
  }
  return total(sum);
}

#endif
