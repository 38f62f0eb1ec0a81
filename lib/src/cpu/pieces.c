#include "pieces.h"

enum { DEGREE = DPF_SPLINE_DEGREE, ORDER = DPF_SPLINE_ORDER };

/* Turns the values of ORDER polynomials at `count` nodes into their coefficients, by way of
 * Newton's divided differences. */
static void interpolate(const double *nodes, int count, double (*values)[ORDER]) {
  for (int level = 1; level < count; level++)
    for (int n = count - 1; n >= level; n--)
      for (int i = 0; i < ORDER; i++)
        values[n][i] = (values[n][i] - values[n - 1][i]) / (nodes[n] - nodes[n - level]);
  for (int level = count - 2; level >= 0; level--)
    for (int n = level; n < count - 1; n++)
      for (int i = 0; i < ORDER; i++) values[n][i] -= nodes[level] * values[n + 1][i];
}

dpf_piece dpf_spline_piece(const dpf_spline *spline, int interval) {
  /* Near Chebyshev's. The steps, of one degree less, leave out the last. */
  static const double nodes[ORDER] = {-1, 1, -0.625, 0.625, -0.25, 0.25, -0.875, 0.875};
  const double *knots = spline->knots + interval + 1;
  /* A float, like the knots, so that both precisions can hold it exactly. */
  dpf_piece piece = {.middle = (float)((knots[DEGREE - 1] + knots[DEGREE]) / 2),
                     .per_half_width = (float)(2 / (knots[DEGREE] - knots[DEGREE - 1]))};
  double near[2 * DEGREE];
  for (int i = 0; i < 2 * DEGREE; i++) near[i] = (knots[i] - piece.middle) * piece.per_half_width;
  for (int n = 0; n < ORDER; n++) {
    double steps[DEGREE];
    dpf_spline_basis(near, nodes[n], piece.basis[n], steps);
    for (int i = 0; n < DEGREE && i < DEGREE; i++)
      piece.steps[n][i] = steps[i] * piece.per_half_width;
  }
  interpolate(nodes, ORDER, piece.basis);
  interpolate(nodes, DEGREE, piece.steps);
  return piece;
}
