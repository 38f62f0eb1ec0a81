/* A vector function of one number as polynomial pieces, for paths that take neighbors one by one.
 * Unlike a spline, it may have kinks and jumps anywhere, and its size costs no arithmetic. */
#ifndef DPF_TABLES_PIECEWISE_POLY_H
#define DPF_TABLES_PIECEWISE_POLY_H

#include "base/error.h"
#include "base/polynomials.h"

DPF_BEGIN_C

/* A piece is a polynomial in u = (x - middle) * per_half_width. It serves up to `end`. */
typedef struct {
  double end, middle, per_half_width;
} dpf_poly_piece;

typedef struct {
  int piece_count;
  dpf_poly_piece *pieces;
  double *terms; /* [piece][power][width] */
} dpf_piecewise_poly;

/* The first and last pieces also serve beyond the piecewise polynomial's ends. */
DPF_INLINE int dpf_poly_piece_at(const dpf_poly_piece *pieces, int count, double x) {
  int first = 0;
  for (int rest = count; rest > 1;) {
    const int half = rest / 2;
    if (x >= pieces[first + half - 1].end) first += half;
    rest -= half;
  }
  return first;
}

typedef struct {
  int width;
  double begin, end;
  double scale;     /* the width of the narrowest features near 0 */
  double tolerance; /* of the error's 2-norm, relative to the value's */
  int most_pieces;
  void *context;
  const double *(*value)(void *context, double x); /* [width], valid until the next call */
  uint64_t (*stretch)(void *context, double x);    /* changes wherever a piece must end */
} dpf_poly_target;

/* DPF_ERROR_UNSUPPORTED, with no message, if it takes too many pieces or is not finite. Free the
 * piecewise polynomial whatever the status. */
dpf_status dpf_piecewise_poly_fit(const dpf_poly_target *target, dpf_piecewise_poly *poly,
                                  dpf_error *error);
void dpf_piecewise_poly_free(dpf_piecewise_poly *poly);

DPF_END_C

#endif
