/* DPA4C's functions of an edge: real spherical harmonics with Y[0] = 1, and the envelope. */
#ifndef DPF_FORMULAS_HARMONICS_H
#define DPF_FORMULAS_HARMONICS_H

#include "base/portable.h"

enum { DPF_MAX_DEGREE = 4, DPF_MAX_HARMONICS = 25 };

#define DPF_DISTANCE_FLOOR2 1e-14 /* A^2, added to r^2 */
#define DPF_DIVISOR_FLOOR 0.25

/* TERM(m, factor, a, b, c) adds factor x^a y^b z^c to harmonic m of the degree, for a unit
 * vector. */
/* clang-format off */
#define DPF_DEGREE_1(TERM) TERM(0, 1, 1, 0, 0) TERM(1, 1, 0, 1, 0) TERM(2, 1, 0, 0, 1)
#define DPF_DEGREE_2(TERM)                                                               \
  TERM(0, 1.7320508075688772, 1, 1, 0) TERM(1, 1.7320508075688772, 0, 1, 1)              \
  TERM(2, 1.5, 0, 0, 2) TERM(2, -0.5, 0, 0, 0) TERM(3, 1.7320508075688772, 1, 0, 1)      \
  TERM(4, 0.8660254037844386, 2, 0, 0) TERM(4, -0.8660254037844386, 0, 2, 0)
#define DPF_DEGREE_3(TERM)                                                               \
  TERM(0, 3 * 0.7905694150420949, 2, 1, 0) TERM(0, -0.7905694150420949, 0, 3, 0)         \
  TERM(1, 3.872983346207417, 1, 1, 1)                                                    \
  TERM(2, 5 * 0.6123724356957945, 0, 1, 2) TERM(2, -0.6123724356957945, 0, 1, 0)         \
  TERM(3, 2.5, 0, 0, 3) TERM(3, -1.5, 0, 0, 1)                                           \
  TERM(4, 5 * 0.6123724356957945, 1, 0, 2) TERM(4, -0.6123724356957945, 1, 0, 0)         \
  TERM(5, 1.9364916731037085, 2, 0, 1) TERM(5, -1.9364916731037085, 0, 2, 1)             \
  TERM(6, 0.7905694150420949, 3, 0, 0) TERM(6, -3 * 0.7905694150420949, 1, 2, 0)
#define DPF_DEGREE_4(TERM)                                                               \
  TERM(0, 2.958039891549808, 3, 1, 0) TERM(0, -2.958039891549808, 1, 3, 0)               \
  TERM(1, 3 * 2.091650066335189, 2, 1, 1) TERM(1, -2.091650066335189, 0, 3, 1)           \
  TERM(2, 7 * 1.118033988749895, 1, 1, 2) TERM(2, -1.118033988749895, 1, 1, 0)           \
  TERM(3, 7 * 0.7905694150420949, 0, 1, 3) TERM(3, -3 * 0.7905694150420949, 0, 1, 1)     \
  TERM(4, 4.375, 0, 0, 4) TERM(4, -3.75, 0, 0, 2) TERM(4, 0.375, 0, 0, 0)                \
  TERM(5, 7 * 0.7905694150420949, 1, 0, 3) TERM(5, -3 * 0.7905694150420949, 1, 0, 1)     \
  TERM(6, 7 * 0.5590169943749475, 2, 0, 2) TERM(6, -7 * 0.5590169943749475, 0, 2, 2)     \
  TERM(6, -0.5590169943749475, 2, 0, 0) TERM(6, 0.5590169943749475, 0, 2, 0)             \
  TERM(7, 2.091650066335189, 3, 0, 1) TERM(7, -3 * 2.091650066335189, 1, 2, 1)           \
  TERM(8, 0.739509972887452, 4, 0, 0) TERM(8, -6 * 0.739509972887452, 2, 2, 0)           \
  TERM(8, 0.739509972887452, 0, 4, 0)
#define DPF_TERMS_OF_DEGREE(degree, TERM)         \
  if ((degree) == 1) { DPF_DEGREE_1(TERM) }       \
  else if ((degree) == 2) { DPF_DEGREE_2(TERM) }  \
  else if ((degree) == 3) { DPF_DEGREE_3(TERM) }  \
  else { DPF_DEGREE_4(TERM) }
/* clang-format on */

/* These are macros so that they serve vectors of edges too. They take `powers`, from
 * DPF_POWERS_OF. The first adds to y[m]. The second adds to grad_u, given grad_y[m]. */
#define DPF_POWERS_UP_TO_4(one, v) \
  { one, v, (v) * (v), (v) * (v) * (v), ((v) * (v)) * ((v) * (v)) }
#define DPF_POWERS_OF(one, u)                                         \
  {                                                                   \
    DPF_POWERS_UP_TO_4(one, (u)[0]), DPF_POWERS_UP_TO_4(one, (u)[1]), \
        DPF_POWERS_UP_TO_4(one, (u)[2])                               \
  }
#define DPF_MONOMIAL(a, b, c) (powers[0][a] * powers[1][b] * powers[2][c])
#define DPF_ADD_TO_HARMONIC(m, factor, a, b, c) y[m] += (real)(factor)*DPF_MONOMIAL(a, b, c);
#define DPF_ADD_TO_GRADIENT(m, factor, a, b, c)                                                 \
  if (a) grad_u[0] += (real)((a) * (factor)) * grad_y[m] * DPF_MONOMIAL((a) - ((a) > 0), b, c); \
  if (b) grad_u[1] += (real)((b) * (factor)) * grad_y[m] * DPF_MONOMIAL(a, (b) - ((b) > 0), c); \
  if (c) grad_u[2] += (real)((c) * (factor)) * grad_y[m] * DPF_MONOMIAL(a, b, (c) - ((c) > 0));

/* Fills y[2 degree + 1]. */
DPF_FORMULA void dpf_harmonics(int degree, const real *u, real *y) {
  const real powers[3][5] = DPF_POWERS_OF(1, u);
  for (int m = 0; m <= 2 * degree; m++) y[m] = 0;
  DPF_TERMS_OF_DEGREE(degree, DPF_ADD_TO_HARMONIC)
}

/* Adds to grad_u. Only its part across u has a meaning. */
/* NOLINTNEXTLINE(readability-function-cognitive-complexity): the macros' tests are constant */
DPF_FORMULA void dpf_harmonics_backward(int degree, const real *u, const real *grad_y,
                                        real *grad_u) {
  const real powers[3][5] = DPF_POWERS_OF(1, u);
  DPF_TERMS_OF_DEGREE(degree, DPF_ADD_TO_GRADIENT)
}

/* The envelope at s = r / rcut, up to 1, and its slope by s. */
#define DPF_DPA4C_ENVELOPE(s)                        \
  ((1 - (s)) * (1 - (s)) * ((1 - (s)) * (1 - (s))) * \
   (1 + (s) * (4 + (s) * (10 + (s) * (20 + (s)*35)))))
#define DPF_DPA4C_ENVELOPE_SLOPE(s) \
  (-280 * ((s) * (s)) * ((s) * (s)) * (1 - (s)) * (1 - (s)) * (1 - (s)))

/* The table's pieces are even in s times this stretch, which goes from 0 to 1. So they widen with
 * r, where the radial functions are smoother and most neighbors lie. */
#define DPF_DPA4C_STRETCH(s) (1.625F - 0.625F * (s))
/* 2 n s stretch(s) - first, in an order that rounds next to nothing where r is small. */
#define DPF_DPA4C_PLACE(s, n, first) ((3.25F * (n) * (s) - (first)) - 1.25F * (n) * (s) * (s))
#define DPF_DPA4C_STRETCHED_SLOPE(s) (1.625F - 1.25F * (s))
#define DPF_DPA4C_UNSTRETCHED(t) (2 * (t) / (1.625 + sqrt(1.625 * 1.625 - 2.5 * (t))))

#endif
