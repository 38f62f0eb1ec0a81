/* A part's curves in the working precision. Lanes are the columns of G here. */
#ifndef DPF_CPU_LOCAL_PIECEWISE_POLY_H
#define DPF_CPU_LOCAL_PIECEWISE_POLY_H

#include "cpu/local/knot_lookup.h"
#include "tables/tables.h"

typedef struct {
  int piece_count, vectors;
  dpf_curve_piece *pieces;
  simd (*terms)[DPF_CURVE_TERMS]; /* [piece][vector] */
  int first_cell, last_cell;
  int *guides; /* from first_cell to one past last_cell: the piece where the cell starts */
} curve_table;

/* A place on a curve. It is found in double, since a curve may jump. */
typedef struct {
  simd (*terms)[DPF_CURVE_TERMS]; /* [vector] */
  real u, per_half_width;
} curve_point;

/* From `from`, a vector of the tables' width, takes the part's own columns. */
static void narrow_columns(const dpf_part_tables *tables, const double *from, simd *to,
                           size_t stride) {
  from += tables->width - tables->part->width;
  for (int m = 0; m < tables->part->width; m++) to[m / LANES * stride][m % LANES] = (real)from[m];
}

static bool plan_guides(curve_table *table, dpf_pool *pool) {
  const int last = table->piece_count - 1;
  table->first_cell = signed_guide_cell(table->pieces[0].end);
  table->last_cell = signed_guide_cell(table->pieces[last].end);
  const int count = table->last_cell - table->first_cell + 2;
  table->guides = dpf_pool_take(pool, count, sizeof *table->guides);
  for (int cell = 0, piece = 0; table->guides && cell < count; cell++) {
    while (piece < last && signed_guide_cell(table->pieces[piece].end) < table->first_cell + cell)
      piece++;
    table->guides[cell] = piece;
  }
  return table->guides;
}

static bool plan_curve(curve_table *table, const dpf_part_tables *tables, const dpf_curve *curve,
                       dpf_pool *pool) {
  const size_t count = curve->piece_count, vectors = divide_up(tables->part->width, LANES);
  *table =
      (curve_table){(int)count, (int)vectors, dpf_pool_take(pool, count, sizeof *curve->pieces),
                    .terms = dpf_pool_take(pool, count * vectors, sizeof *table->terms)};
  if (pool->exhausted) return false;
  memcpy(table->pieces, curve->pieces, count * sizeof *curve->pieces);
  for (size_t piece = 0; piece < count; piece++)
    for (int power = 0; power < DPF_CURVE_TERMS; power++)
      narrow_columns(tables, curve->terms + (piece * DPF_CURVE_TERMS + power) * tables->width,
                     &table->terms[piece * vectors][power], DPF_CURVE_TERMS);
  return plan_guides(table, pool);
}

ALWAYS_INLINE curve_point locate(const curve_table *table, double x) {
  const int cell = smaller(larger(signed_guide_cell(x), table->first_cell), table->last_cell);
  const int *guide = table->guides + (cell - table->first_cell);
  const int index =
      guide[0] + dpf_curve_piece_at(table->pieces + guide[0], guide[1] - guide[0] + 1, x);
  const dpf_curve_piece *piece = &table->pieces[index];
  return (curve_point){table->terms + (size_t)index * table->vectors,
                       (real)((x - piece->middle) * piece->per_half_width),
                       (real)piece->per_half_width};
}

/* One vector of the value. `by_u` takes its slope by u, and may be NULL. */
ALWAYS_INLINE simd evaluate_curve(const curve_point *at, int vector, simd *by_u) {
  const simd *terms = at->terms[vector];
  simd slope = terms[DPF_CURVE_TERMS - 1], value = slope * at->u + terms[DPF_CURVE_TERMS - 2];
  UNROLL_FULLY
  for (int power = DPF_CURVE_TERMS - 3; power >= 0; power--) {
    slope = slope * at->u + value;
    value = value * at->u + terms[power];
  }
  if (by_u) *by_u = slope;
  return value;
}

#endif
