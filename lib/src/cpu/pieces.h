/* A spline's basis as polynomials, interval by interval. Horner's rule then gives all eight
 * functions in one vector, where the recursion of spline.h would take 28 divisions. */
#ifndef DPF_CPU_PIECES_H
#define DPF_CPU_PIECES_H

#include "spline.h"
#include "spline_fit.h"

/* The results of dpf_spline_basis, by powers of u = (s - middle) * per_half_width. */
typedef struct {
  double middle, per_half_width;
  double basis[DPF_SPLINE_ORDER][DPF_SPLINE_ORDER];  /* [power][function] */
  double steps[DPF_SPLINE_DEGREE][DPF_SPLINE_ORDER]; /* the last function is zero */
} dpf_piece;

dpf_piece dpf_spline_piece(const dpf_spline *spline, int interval);

#endif
