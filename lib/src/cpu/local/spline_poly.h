/* A spline's basis as polynomials, interval by interval. Horner's rule then gives all of it in one
 * vector, where the recursion of spline.h would take 28 divisions.
 *
 * The basis is cumulative: its function k is the sum of the B-splines from k on. That rises from 0
 * to 1, and with coefficients c the spline is the sum of function k times the rise c[k] - c[k - 1].
 * On interval k, the functions up to k are 1 and the next seven are rising. */
#ifndef DPF_CPU_LOCAL_SPLINE_POLY_H
#define DPF_CPU_LOCAL_SPLINE_POLY_H

#include "formulas/spline.h"
#include "tables/spline_fit.h"

/* Functions k to k + 7 on interval k, by powers of u = (s - middle) * per_half_width. */
typedef struct {
  double middle, per_half_width;                    /* exact in float32 */
  double terms[DPF_SPLINE_ORDER][DPF_SPLINE_ORDER]; /* [power][function] */
} dpf_spline_poly;

dpf_spline_poly dpf_spline_poly_on(const dpf_spline *spline, int interval);

#endif
