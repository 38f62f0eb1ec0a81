/* One spline's basis in the working precision: finding the interval of an s, and the functions
 * that are alive there. */
#ifndef DPF_CPU_BASIS_H
#define DPF_CPU_BASIS_H

#include <stdint.h>
#include <string.h>

#include "pieces.h"
#include "pool.h"
#include "vectors.h"

enum { ORDER = DPF_SPLINE_ORDER, DEGREE = DPF_SPLINE_DEGREE };

/* As many of the functions as one register holds. */
enum { PART_LANES = (int)LANES < ORDER ? LANES : ORDER, PARTS = ORDER / PART_LANES };
typedef real basis_part __attribute__((vector_size(PART_LANES * sizeof(real))));

typedef union {
  basis_part parts[PARTS];
  real values[ORDER];
} functions;

/* As dpf_piece. */
typedef struct {
  functions basis[ORDER], steps[DEGREE];
  real middle, per_half_width;
} __attribute__((aligned(64))) piece;

typedef struct {
  piece *pieces;    /* by interval */
  real *ends;       /* by interval; the last is infinite */
  uint16_t *guides; /* by cell: an interval that is not past the cell's first */
} spline_basis;

/* Cells are even in the bits of the float s + GUIDE_OFFSET, so about even in its logarithm, as
 * knots are. Few cells hold more than one knot. */
#define GUIDE_OFFSET 0.03125F
enum { GUIDE_SHIFT = 15 };

static inline int guide_cell(real s) {
  const float shifted[2] = {GUIDE_OFFSET, (float)s + GUIDE_OFFSET};
  int32_t bits[2];
  memcpy(bits, shifted, sizeof bits);
  return (bits[1] - bits[0]) >> GUIDE_SHIFT;
}

static void narrow_functions(functions *narrow, double (*wide)[ORDER], int count) {
  for (int power = 0; power < count; power++)
    for (int i = 0; i < ORDER; i++) narrow[power].values[i] = (real)wide[power][i];
}

static bool plan_basis(spline_basis *basis, const dpf_spline *spline, dpf_pool *pool) {
  const int count = spline->interval_count;
  const double *ends = spline->knots + ORDER;
  *basis = (spline_basis){
      dpf_pool_take(pool, count, sizeof *basis->pieces),
      dpf_pool_take(pool, count, sizeof *basis->ends),
      dpf_pool_take(pool, guide_cell((real)ends[count - 1]) + 1, sizeof *basis->guides)};
  if (!basis->pieces || !basis->ends || !basis->guides) return false;
  for (int interval = 0, cell = 0; interval < count; interval++) {
    dpf_piece wide = dpf_spline_piece(spline, interval);
    piece *narrow = &basis->pieces[interval];
    narrow->middle = (real)wide.middle;
    narrow->per_half_width = (real)wide.per_half_width;
    narrow_functions(narrow->basis, wide.basis, ORDER);
    narrow_functions(narrow->steps, wide.steps, DEGREE);
    basis->ends[interval] = (real)ends[interval];
    while (cell <= guide_cell(basis->ends[interval])) basis->guides[cell++] = (uint16_t)interval;
  }
  basis->ends[count - 1] = INFINITY;
  return true;
}

/* `s` must lie within the spline. */
ALWAYS_INLINE int find_interval(const spline_basis *basis, real s) {
  int interval = basis->guides[guide_cell(s)];
  interval += s >= basis->ends[interval]; /* the usual step, without a branch */
  while (s >= basis->ends[interval]) interval++;
  return interval;
}

ALWAYS_INLINE void horner(const functions *by_power, int count, real u, functions *result) {
  for (int p = 0; p < PARTS; p++) {
    basis_part sum = by_power[count - 1].parts[p];
    DPF_UNROLL
    for (int power = count - 2; power >= 0; power--) sum = sum * u + by_power[power].parts[p];
    result->parts[p] = sum;
  }
}

/* `steps` may be NULL. */
ALWAYS_INLINE void evaluate_piece(const piece *at, real s, functions *basis, functions *steps) {
  const real u = (s - at->middle) * at->per_half_width;
  horner(at->basis, ORDER, u, basis);
  if (steps) horner(at->steps, DEGREE, u, steps);
}

#endif
