/* A part's piecewise polynomials in the working precision. Lanes are the columns of G here. */
#ifndef DPF_CPU_LOCAL_PIECEWISE_POLY_H
#define DPF_CPU_LOCAL_PIECEWISE_POLY_H

#include "cpu/local/knot_lookup.h"
#include "tables/tables.h"

typedef struct {
  int piece_count, vectors;
  dpf_poly_piece *pieces;
  simd (*terms)[DPF_POLY_TERMS]; /* [piece][vector] */
  int first_cell, last_cell;
  int *lookup; /* from first_cell to one past last_cell: the piece where the cell starts */
} poly_table;

/* A place on a piecewise polynomial. It is found in double, since that may jump. */
typedef struct {
  simd (*terms)[DPF_POLY_TERMS]; /* [vector] */
  real u, per_half_width;
} poly_point;

/* From `from`, a vector of the tables' width, takes the part's own columns. */
static void narrow_columns(const dpf_part_tables *tables, const double *from, simd *to,
                           size_t stride) {
  from += tables->width - tables->part->width;
  for (int m = 0; m < tables->part->width; m++) to[m / LANES * stride][m % LANES] = (real)from[m];
}

static bool plan_lookup(poly_table *table, dpf_pool *pool) {
  const int last = table->piece_count - 1;
  table->first_cell = signed_lookup_cell(table->pieces[0].end);
  table->last_cell = signed_lookup_cell(table->pieces[last].end);
  const int count = table->last_cell - table->first_cell + 2;
  table->lookup = dpf_pool_take(pool, count, sizeof *table->lookup);
  for (int cell = 0, piece = 0; table->lookup && cell < count; cell++) {
    while (piece < last && signed_lookup_cell(table->pieces[piece].end) < table->first_cell + cell)
      piece++;
    table->lookup[cell] = piece;
  }
  return table->lookup;
}

static bool plan_poly(poly_table *table, const dpf_part_tables *tables,
                      const dpf_piecewise_poly *poly, dpf_pool *pool) {
  const size_t count = poly->piece_count, vectors = divide_up(tables->part->width, LANES);
  *table = (poly_table){(int)count, (int)vectors, dpf_pool_take(pool, count, sizeof *poly->pieces),
                        .terms = dpf_pool_take(pool, count * vectors, sizeof *table->terms)};
  if (pool->exhausted) return false;
  memcpy(table->pieces, poly->pieces, count * sizeof *poly->pieces);
  for (size_t piece = 0; piece < count; piece++)
    for (int power = 0; power < DPF_POLY_TERMS; power++)
      narrow_columns(tables, poly->terms + (piece * DPF_POLY_TERMS + power) * tables->width,
                     &table->terms[piece * vectors][power], DPF_POLY_TERMS);
  return plan_lookup(table, pool);
}

ALWAYS_INLINE poly_point locate(const poly_table *table, double x) {
  const int cell = smaller(larger(signed_lookup_cell(x), table->first_cell), table->last_cell);
  const int *guide = table->lookup + (cell - table->first_cell);
  const int index =
      guide[0] + dpf_poly_piece_at(table->pieces + guide[0], guide[1] - guide[0] + 1, x);
  const dpf_poly_piece *piece = &table->pieces[index];
  return (poly_point){table->terms + (size_t)index * table->vectors,
                      (real)((x - piece->middle) * piece->per_half_width),
                      (real)piece->per_half_width};
}

/* One vector of the value. `grad_u` takes its slope by u, and may be NULL. */
ALWAYS_INLINE simd evaluate_poly(const poly_point *at, int vector, simd *grad_u) {
  const simd *terms = at->terms[vector];
  simd slope = terms[DPF_POLY_TERMS - 1], value = slope * at->u + terms[DPF_POLY_TERMS - 2];
  UNROLL_FULLY
  for (int power = DPF_POLY_TERMS - 3; power >= 0; power--) {
    slope = slope * at->u + value;
    value = value * at->u + terms[power];
  }
  if (grad_u) *grad_u = slope;
  return value;
}

#endif
