#include "cpu/local/spline_poly.h"

#include "tables/piecewise_poly.h"

enum { DEGREE = DPF_SPLINE_DEGREE, ORDER = DPF_SPLINE_ORDER };

/* Near Chebyshev's. */
static const double nodes[ORDER] = {-1, 1, -0.625, 0.625, -0.25, 0.25, -0.875, 0.875};

dpf_spline_poly dpf_spline_poly_on(const dpf_spline *spline, int interval) {
  const double *knots = spline->knots + interval + 1;
  dpf_spline_poly piece = {.middle = (float)((knots[DEGREE - 1] + knots[DEGREE]) / 2),
                           .per_half_width = (float)(2 / (knots[DEGREE] - knots[DEGREE - 1]))};
  double near[2 * DEGREE], steps[DEGREE];
  for (int i = 0; i < 2 * DEGREE; i++) near[i] = (knots[i] - piece.middle) * piece.per_half_width;
  for (int n = 0; n < ORDER; n++) {
    dpf_spline_basis(near, nodes[n], piece.terms[n], steps);
    for (int i = DEGREE - 1; i >= 0; i--) piece.terms[n][i] += piece.terms[n][i + 1];
  }
  dpf_interpolate(nodes, &piece.terms[0][0], ORDER);
  return piece;
}
