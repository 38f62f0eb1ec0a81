/* One spline's pieces in the working precision: the interval of an s, and the cumulative basis
 * there. */
#ifndef DPF_CPU_LOCAL_SPLINE_BASIS_H
#define DPF_CPU_LOCAL_SPLINE_BASIS_H

#include "base/pool.h"
#include "cpu/local/knot_lookup.h"
#include "cpu/local/spline_poly.h"

enum { ORDER = DPF_SPLINE_ORDER, DEGREE = DPF_SPLINE_DEGREE };

/* As many of an interval's functions as one register holds. */
enum { PART_LANES = (int)LANES < ORDER ? LANES : ORDER, PARTS = ORDER / PART_LANES };
typedef real basis_part __attribute__((vector_size(PART_LANES * sizeof(real))));

typedef union {
  basis_part parts[PARTS];
  real values[ORDER];
} cumulative_basis;

typedef struct {
  real middle, per_half_width;
} piece_scale;

typedef struct {
  cumulative_basis (*pieces)[ORDER]; /* [interval][power] */
  piece_scale *scales;               /* by interval */
  real *ends;                        /* by interval; the last is infinite */
  uint16_t *lookup;                  /* by cell: an interval that is not past the cell's first */
} basis_table;

static bool plan_basis(basis_table *table, const dpf_spline *spline, dpf_pool *pool) {
  const int count = spline->interval_count;
  const double *ends = spline->knots + ORDER;
  const int cell_count = lookup_cell((real)ends[count - 1]) + 2; /* an s may round past the end */
  *table = (basis_table){dpf_pool_take(pool, count, sizeof *table->pieces),
                         dpf_pool_take(pool, count, sizeof *table->scales),
                         dpf_pool_take(pool, count, sizeof *table->ends),
                         dpf_pool_take(pool, cell_count, sizeof *table->lookup)};
  if (!table->pieces || !table->scales || !table->ends || !table->lookup) return false;
  for (int interval = 0, cell = 0; interval < count; interval++) {
    const dpf_spline_poly piece = dpf_spline_poly_on(spline, interval);
    for (int power = 0; power < ORDER; power++)
      for (int i = 0; i < ORDER; i++)
        table->pieces[interval][power].values[i] = (real)piece.terms[power][i];
    table->scales[interval] = (piece_scale){(real)piece.middle, (real)piece.per_half_width};
    table->ends[interval] = (real)ends[interval];
    while (cell <= lookup_cell(table->ends[interval])) table->lookup[cell++] = (uint16_t)interval;
  }
  table->ends[count - 1] = INFINITY;
  table->lookup[cell_count - 1] = (uint16_t)(count - 1);
  return true;
}

/* `s` must lie within the spline. */
ALWAYS_INLINE int find_interval(const basis_table *table, real s) {
  int interval = table->lookup[lookup_cell(s)];
  interval += s >= table->ends[interval]; /* the usual step, without a branch */
  while (s >= table->ends[interval]) interval++;
  return interval;
}

/* `slopes` may be NULL. */
ALWAYS_INLINE void evaluate_basis(const basis_table *table, int interval, real s,
                                  cumulative_basis *values, cumulative_basis *slopes) {
  const piece_scale scale = table->scales[interval];
  const cumulative_basis *by_power = table->pieces[interval];
  const real u = (s - scale.middle) * scale.per_half_width;
  for (int p = 0; p < PARTS; p++) {
    basis_part slope = by_power[DEGREE].parts[p], value = slope * u + by_power[DEGREE - 1].parts[p];
    UNROLL_FULLY
    for (int power = DEGREE - 2; power >= 0; power--) {
      slope = slope * u + value;
      value = value * u + by_power[power].parts[p];
    }
    values->parts[p] = value;
    if (slopes) slopes->parts[p] = slope * scale.per_half_width;
  }
}

#endif
