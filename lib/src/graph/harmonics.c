#include "graph/harmonics.h"

#include <stdlib.h>

#define PI 3.14159265358979323846

static const int orders_of_rows[DPF_WIGNER_ROWS] = {0, -1, 1};
/* A mean that is less than this is rounding. */
static const double least_mean = 1e-10;

static int order_of(int coefficient) {
  const int l = dpf_degree_of(coefficient);
  return coefficient - l * l - l;
}

/* The part of Y that depends on the polar angle, for m >= 0 and with the Condon-Shortley sign. */
static double legendre(int l, int m, double polar) {
  if (m > l) return 0;
  double value = m ? sqrt(2.0) : 1, before = 0;
  for (int k = 1; k <= m; k++) value *= -sqrt((2 * k - 1.0) / (2 * k)) * sin(polar);
  for (int n = m + 1; n <= l; n++) {
    const double next =
        ((2 * n - 1) * cos(polar) * value - sqrt((n - 1.0) * (n - 1) - m * m) * before) /
        sqrt((double)n * n - m * m);
    before = value;
    value = next;
  }
  return value;
}

/* Row k = 1 is -1 / sqrt(l (l + 1) / 2) times the slope of Y along the frame's first axis across,
 * and row k = -1 is plus that times the slope along its second. */
static double per_slope(int l, int row) {
  return l == 0 ? 0 : -orders_of_rows[row] / sqrt(l * (l + 1) / 2.0);
}

static void wigner_at(int coefficient, double polar, double azimuth, double turn, double *rows) {
  const int l = dpf_degree_of(coefficient), m = abs(order_of(coefficient));
  const double phase = m * azimuth + (order_of(coefficient) < 0 ? PI / 2 : 0);
  const double height = legendre(l, m, polar);
  const double lower = l ? sqrt((double)l * l - m * m) * legendre(l - 1, m, polar) : 0;
  const double south = (l * cos(polar) * height - lower) / sin(polar) * cos(phase);
  const double east = -m * height / sin(polar) * sin(phase);
  rows[0] = height * cos(phase);
  rows[1] = per_slope(l, 1) * (cos(turn) * east - sin(turn) * south);
  rows[2] = per_slope(l, 2) * (cos(turn) * south + sin(turn) * east);
}

enum { TURNS = 4 };

/* W at points that give the exact mean over all rotations of a product of three of its entries. */
typedef struct {
  int count;
  double *weights, *values; /* [count] and [entry of W][count] */
} grid;

/* A polar angle of Gauss and Legendre's rule, by Newton's method. */
static double gauss_node(int ring, int rings, double *weight) {
  double polar = PI * (ring + 0.75) / (rings + 0.5), slope = 1;
  for (int step = 0; step < 8; step++) {
    const double value = legendre(rings, 0, polar);
    slope = rings * (cos(polar) * value - legendre(rings - 1, 0, polar)) / sin(polar);
    polar -= value / slope;
  }
  *weight = 1 / (slope * slope);
  return polar;
}

static grid make_grid(dpf_builder *b, int lmax) {
  const int side = 3 * lmax + 1, rings = (side + 1) / 2;
  const int count = rings * side * TURNS, entries = DPF_WIGNER_ROWS * dpf_coefficient_count(lmax);
  const grid points = {count, dpf_filled(b, count, 1), dpf_filled(b, entries * count, 0)};
  for (int p = 0; p < count; p++) {
    const int meridian = p / rings % side, turn = p / rings / side;
    const double polar = gauss_node(p % rings, rings, &points.weights[p]);
    points.weights[p] /= side * TURNS;
    for (int entry = 0; entry < entries; entry += DPF_WIGNER_ROWS) {
      double rows[DPF_WIGNER_ROWS];
      wigner_at(entry / DPF_WIGNER_ROWS, polar, 2 * PI * meridian / side, 2 * PI * turn / TURNS,
                rows);
      for (int k = 0; k < DPF_WIGNER_ROWS; k++) points.values[(entry + k) * count + p] = rows[k];
    }
  }
  return points;
}

static bool add_up(int a, int b, int c) {
  return abs(c) == abs(a) + abs(b) || abs(c) == abs(abs(a) - abs(b));
}

/* Of three entries of W. */
static double mean_product(const grid *points, int a, int b, int c) {
  enum { ROWS = DPF_WIGNER_ROWS };
  if (!add_up(order_of(a / ROWS), order_of(b / ROWS), order_of(c / ROWS)) ||
      !add_up(orders_of_rows[a % ROWS], orders_of_rows[b % ROWS], orders_of_rows[c % ROWS]))
    return 0;
  const double *values = points->values;
  const int count = points->count;
  double mean = 0;
  for (int p = 0; p < count; p++)
    mean +=
        points->weights[p] * values[a * count + p] * values[b * count + p] * values[c * count + p];
  return fabs(mean) < least_mean ? 0 : mean;
}

/* Y[l] is a sum of Y[l - 1] times the direction. With an axis in place of the direction, that sum
 * is the slope along the axis, over l. */
static void add_degree(dpf_builder *b, dpf_terms *terms, const grid *points, int l) {
  enum { ROWS = DPF_WIGNER_ROWS };
  static const int axes_of_rows[ROWS] = {0, 2, 1}, components[] = {1, 2, 0}, signs[] = {1, 1, -1};
  for (int out = l * l; out < (l + 1) * (l + 1); out++)
    for (int in = (l - 1) * (l - 1); in < l * l; in++)
      for (int m = 0; m < 3; m++) {
        const double factor = signs[m] * (4.0 * l * l - 1) / l *
                              mean_product(points, ROWS * out, ROWS * in, ROWS * (1 + m));
        for (int k = 0; factor != 0 && k < ROWS; k++)
          dpf_add_term(
              b, terms,
              (dpf_term){ROWS * out + k, ROWS * in, 1 + 3 * axes_of_rows[k] + components[m],
                         k ? factor * l * per_slope(l, k) : factor});
      }
}

dpf_array dpf_wigner_rows(dpf_builder *b, dpf_array vector, int lmax) {
  const dpf_array frame = dpf_frame_along(b, vector);
  const grid points = make_grid(b, lmax);
  dpf_array rows = 0;
  for (int l = 1; l <= lmax; l++) {
    dpf_bilinear_terms next = {.x = dpf_as_is(l == 1 ? frame : rows),
                               .y = dpf_as_is(frame),
                               .channels = 1,
                               .outputs = DPF_WIGNER_ROWS * dpf_coefficient_count(lmax),
                               .residual = rows};
    if (l == 1) dpf_add_term(b, &next.terms, (dpf_term){0, 0, 0, 1});
    add_degree(b, &next.terms, &points, l);
    rows = dpf_bilinear(b, next);
  }
  return rows;
}

/* The first two quarter turns give the parts that go with the cosine and the sine. */
static void add_grid(dpf_builder *b, dpf_bilinear_terms *product, const grid *points, int lmax,
                     double factor) {
  enum { BLOCK = 16 };
  const int count = points->count / TURNS, columns = (count + BLOCK - 1) / BLOCK * BLOCK * 3;
  product->to_grid = dpf_zero_matrix(b, DPF_GRID_INPUTS(lmax), columns);
  product->from_grid = dpf_zero_matrix(b, DPF_GRID_INPUTS(lmax), columns);
  for (int row = 0; row < DPF_GRID_INPUTS(lmax); row++) {
    const int entry = dpf_grid_input(row, lmax), turns = entry % DPF_WIGNER_ROWS > 0;
    for (int n = 0; entry >= 0 && n < count << turns; n++) {
      const int p = n % count, column = (p / BLOCK * 3 + turns + n / count) * BLOCK + p % BLOCK;
      const double value = points->values[entry * points->count + n] * (turns ? sqrt(0.5) : 1);
      *dpf_at(product->to_grid, row, column) = value;
      *dpf_at(product->from_grid, row, column) = factor *
                                                 (2 * dpf_degree_of(entry / DPF_WIGNER_ROWS) + 1) *
                                                 TURNS * points->weights[p] * value;
    }
  }
}

dpf_bilinear_terms dpf_grid_product_terms(dpf_builder *b, int lmax, int rows, double factor) {
  const grid points = make_grid(b, lmax);
  const int count = rows * dpf_coefficient_count(lmax), spread = DPF_WIGNER_ROWS / rows;
  dpf_bilinear_terms product = {.outputs = count};
  for (int out = 0; out < count; out++)
    for (int x = 0; x < count; x++)
      for (int y = 0; y < count; y++) {
        const double mean = mean_product(&points, out * spread, x * spread, y * spread);
        if (mean != 0)
          dpf_add_term(b, &product.terms,
                       (dpf_term){out, x, y, factor * (2 * dpf_degree_of(out / rows) + 1) * mean});
      }
  if (rows == DPF_WIGNER_ROWS) add_grid(b, &product, &points, lmax, factor);
  return product;
}
