#include "pieces.h"

enum { DEGREE = DPF_SPLINE_DEGREE, ORDER = DPF_SPLINE_ORDER };

/* Near Chebyshev's. */
static const double nodes[ORDER] = {-1, 1, -0.625, 0.625, -0.25, 0.25, -0.875, 0.875};

/* Turns polynomials' values at the nodes into their coefficients, by way of Newton's form. */
static void interpolate(double values[ORDER][ORDER]) {
  for (int level = 1; level < ORDER; level++)
    for (int n = DEGREE; n >= level; n--)
      for (int i = 0; i < ORDER; i++)
        values[n][i] = (values[n][i] - values[n - 1][i]) / (nodes[n] - nodes[n - level]);
  for (int level = DEGREE - 1; level >= 0; level--)
    for (int n = level; n < DEGREE; n++)
      for (int i = 0; i < ORDER; i++) values[n][i] -= nodes[level] * values[n + 1][i];
}

dpf_piece dpf_spline_piece(const dpf_spline *spline, int interval) {
  const double *knots = spline->knots + interval + 1;
  dpf_piece piece = {.middle = (float)((knots[DEGREE - 1] + knots[DEGREE]) / 2),
                     .per_half_width = (float)(2 / (knots[DEGREE] - knots[DEGREE - 1]))};
  double near[2 * DEGREE], steps[DEGREE];
  for (int i = 0; i < 2 * DEGREE; i++) near[i] = (knots[i] - piece.middle) * piece.per_half_width;
  for (int n = 0; n < ORDER; n++) {
    dpf_spline_basis(near, nodes[n], piece.ramps[n], steps);
    for (int i = DEGREE - 1; i >= 0; i--) piece.ramps[n][i] += piece.ramps[n][i + 1];
  }
  interpolate(piece.ramps);
  return piece;
}
