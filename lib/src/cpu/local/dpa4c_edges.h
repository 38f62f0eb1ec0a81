/* DPA4C for one center: from its pairs to its sums over edges, and from the gradient by those to
 * the pairs' forces. Lanes are channels for the amplitudes, and edges for the rest. */
#ifndef DPF_CPU_LOCAL_DPA4C_EDGES_H
#define DPF_CPU_LOCAL_DPA4C_EDGES_H

#include "cpu/local/pairs.h"
#include "tables/dpa4c.h"

enum { MOST_CHANNEL_VECTORS = 128 / LANES, MOST_VECTOR_CHANNELS = 16 };

typedef struct {
  const dpf_dpa4c *descriptor;
  int piece_count;
  int vectors, row_vectors; /* that the channels fill; and those and the modes */
  simd *terms;              /* [piece][power][row_vectors] */
} radial_table;

/* How a center sees each active type. */
typedef struct {
  int active_count;
  const simd *films; /* [active type][2 + mode_count][vectors] */
  const bool *excluded;
} center_view;

/* Arrays are by edge, in whole vectors. */
typedef struct {
  int vectors;
  simd *u, *u_per_r, *x, *x_slope, *inverse_r,
      *direction[3];         /* u is the place within the table's piece */
  simd *amplitudes, *slopes; /* [channel of degree 1][edge], without the envelope; slopes by u */
  simd *grad_r;              /* through degree 0 */
  arena memory;
} edge_arrays;

static bool carve_edges(edge_arrays *edges, int most_pairs, dpf_pool *pool) {
  const size_t vectors = divide_up(most_pairs, LANES);
  do {
    simd **arrays[] = {&edges->u,
                       &edges->u_per_r,
                       &edges->x,
                       &edges->x_slope,
                       &edges->inverse_r,
                       &edges->grad_r,
                       &edges->direction[0],
                       &edges->direction[1],
                       &edges->direction[2]};
    for (size_t a = 0; a < sizeof arrays / sizeof *arrays; a++)
      *arrays[a] = carve(&edges->memory, vectors, sizeof(simd));
    edges->amplitudes = carve(&edges->memory, MOST_VECTOR_CHANNELS * vectors, sizeof(simd));
    edges->slopes = carve(&edges->memory, MOST_VECTOR_CHANNELS * vectors, sizeof(simd));
  } while (outgrows(&edges->memory, pool));
  return !pool->exhausted;
}

/* Padding and excluded pairs get an envelope of 0. */
static void measure_edges(const radial_table *table, const center_view *view, pair_list *pairs,
                          edge_arrays *edges) {
  const real per_rcut = (real)(1 / table->descriptor->rcut);
  const int pieces = table->piece_count, padded = round_up(pairs->count, LANES);
  const real *d[] = {pairs->d[0], pairs->d[1], pairs->d[2]};
  real *u = (real *)edges->u, *x = (real *)edges->x, *x_slope = (real *)edges->x_slope;
  real *inverse_r = (real *)edges->inverse_r, *u_per_r = (real *)edges->u_per_r;
  int *intervals = pairs->intervals;
  edges->vectors = padded / LANES;
  INDEPENDENT_LANES
  for (int p = 0; p < padded; p++) {
    const real r =
        sqrt(d[0][p] * d[0][p] + d[1][p] * d[1][p] + d[2][p] * d[2][p] + (real)DPF_DISTANCE_FLOOR2);
    const real s = r * per_rcut < 1 ? r * per_rcut : 1;
    intervals[p] = smaller((int)(s * DPF_DPA4C_STRETCH(s) * (real)pieces), pieces - 1);
    u[p] = DPF_DPA4C_PLACE(s, (real)pieces, (real)(2 * intervals[p] + 1));
    u_per_r[p] = DPF_DPA4C_STRETCHED_SLOPE(s) * (real)(2 * pieces) * per_rcut;
    x[p] = DPF_DPA4C_ENVELOPE(s);
    x_slope[p] = DPF_DPA4C_ENVELOPE_SLOPE(s) * per_rcut;
    inverse_r[p] = 1 / r;
  }
  for (int c = 0; c < 3; c++)
    for (int v = 0; v < edges->vectors; v++)
      edges->direction[c][v] = ((const simd *)d[c])[v] * edges->inverse_r[v];
  for (int p = pairs->count; p < padded; p++) x[p] = x_slope[p] = 0;
  for (int type = 0, first = 0; type < view->active_count; first += pairs->counts[type++])
    for (int p = first; view->excluded[type] && p < first + pairs->counts[type]; p++)
      x[p] = x_slope[p] = 0;
  for (int c = 1; padded > 0 && c <= table->descriptor->widths[1]; c++)
    edges->amplitudes[c * edges->vectors - 1] = edges->slopes[c * edges->vectors - 1] =
        broadcast(0);
  if (padded > 0) edges->grad_r[edges->vectors - 1] = broadcast(0);
}

ALWAYS_INLINE simd evaluate_piece(const simd *terms, size_t stride, real u, simd *slope) {
  *slope = terms[(DPF_POLY_TERMS - 1) * stride];
  simd value = *slope * u + terms[(DPF_POLY_TERMS - 2) * stride];
  UNROLL_FULLY
  for (int power = DPF_POLY_TERMS - 3; power >= 0; power--) {
    *slope = *slope * u + value;
    value = value * u + terms[power * stride];
  }
  return value;
}

/* Forward, this adds to the sums of degree 0 in `scalars`. Backward, it reads the gradient by them
 * there. Both ways it keeps the channels that the other degrees use. */
ALWAYS_INLINE void find_amplitudes(const radial_table *table, const simd *film, int piece, int p,
                                   const edge_arrays *edges, simd *restrict scalars,
                                   bool backward) {
  const int vectors = table->vectors, mode_count = table->descriptor->mode_count;
  const size_t stride = table->row_vectors, padded = (size_t)edges->vectors * LANES;
  const simd *terms = table->terms + (size_t)piece * DPF_POLY_TERMS * stride;
  const real u = ((real *)edges->u)[p], x = ((real *)edges->x)[p];
  union {
    simd vectors[MOST_CHANNEL_VECTORS];
    real lanes[MOST_CHANNEL_VECTORS * LANES];
  } modes, mode_slopes, values, slopes;
  for (int v = vectors; v < table->row_vectors; v++)
    modes.vectors[v - vectors] =
        evaluate_piece(terms + v, stride, u, &mode_slopes.vectors[v - vectors]);
  simd by_values = {0}, by_slopes = {0};
  for (int v = 0; v < vectors; v++) {
    simd slope, value = evaluate_piece(terms + v, stride, u, &slope) * film[v] + film[vectors + v];
    slope *= film[v];
    for (int k = 0; k < mode_count; k++) {
      value += film[(2 + k) * vectors + v] * modes.lanes[k];
      slope += film[(2 + k) * vectors + v] * mode_slopes.lanes[k];
    }
    values.vectors[v] = value;
    if (backward) {
      slopes.vectors[v] = slope;
      by_values += scalars[v] * value;
      by_slopes += scalars[v] * slope;
    } else {
      scalars[v] += x * value;
    }
  }
  for (int first = 0; first < table->descriptor->widths[1]; first += 4)
    for (int c = first; c < first + 4; c++) {
      ((real *)edges->amplitudes)[c * padded + p] = values.lanes[c];
      if (backward) ((real *)edges->slopes)[c * padded + p] = slopes.lanes[c];
    }
  if (!backward) return;
  const real u_per_r = ((real *)edges->u_per_r)[p];
  ((real *)edges->grad_r)[p] =
      total(x * u_per_r * by_slopes + ((real *)edges->x_slope)[p] * by_values);
}

ALWAYS_INLINE void find_all_amplitudes(const radial_table *table, const center_view *view,
                                       const pair_list *pairs, const edge_arrays *edges,
                                       simd *scalars, bool backward) {
  const size_t film_size = (size_t)(2 + table->descriptor->mode_count) * table->vectors;
  for (int type = 0, p = 0; type < view->active_count; type++)
    for (const int end = p + pairs->counts[type]; p < end; p++)
      find_amplitudes(table, view->films + type * film_size, pairs->intervals[p], p, edges, scalars,
                      backward);
}

/* `degree` must be a constant, here and below. `y` starts as zeros. */
ALWAYS_INLINE void find_harmonics(int degree, const edge_arrays *edges, int v, simd *y) {
  const simd u[] = {edges->direction[0][v], edges->direction[1][v], edges->direction[2][v]};
  const simd powers[3][5] = DPF_POWERS_OF(broadcast(1), u);
  DPF_TERMS_OF_DEGREE(degree, DPF_ADD_TO_HARMONIC)
}

/* `sums` is [m][channel], at lane `i`. */
ALWAYS_INLINE void sum_degree(int degree, int width, const edge_arrays *edges, line *sums, int i) {
  for (int c = 0; c < width; c++) {
    simd own[2 * DPF_MAX_DEGREE + 1] = {0};
    for (int v = 0; v < edges->vectors; v++) {
      simd y[2 * DPF_MAX_DEGREE + 1] = {0};
      find_harmonics(degree, edges, v, y);
      const simd weight = edges->x[v] * edges->x[v] * edges->amplitudes[c * edges->vectors + v];
      UNROLL_FULLY
      for (int m = 0; m <= 2 * degree; m++) own[m] += weight * y[m];
    }
    UNROLL_FULLY
    for (int m = 0; m <= 2 * degree; m++) sums[m * width + c].lanes[i] = total(own[m]);
  }
}

/* Fills lane `i` of the readout's first level with the plain sums. */
static void sum_over_edges(const radial_table *table, const center_view *view, pair_list *pairs,
                           edge_arrays *edges, line *sums, int i) {
  const dpf_dpa4c *descriptor = table->descriptor;
  simd scalars[MOST_CHANNEL_VECTORS] = {0}, squares = {0}, fourths = {0};
  measure_edges(table, view, pairs, edges);
  find_all_amplitudes(table, view, pairs, edges, scalars, false);
  for (int v = 0; v < edges->vectors; v++) {
    const simd x2 = edges->x[v] * edges->x[v];
    squares += x2;
    fourths += x2 * x2;
  }
  sums[DPF_FIRST_DIVISOR].lanes[i] = total(squares);
  sums[DPF_SECOND_DIVISOR].lanes[i] = total(fourths);
  sums += DPF_FIRST_MOMENT;
  for (int c = 0; c < descriptor->channels; c++) sums++->lanes[i] = ((real *)scalars)[c];
  UNROLL_FULLY
  for (int l = 1; l <= DPF_MAX_DEGREE; l++) {
    if (l > descriptor->lmax) break;
    sum_degree(l, descriptor->widths[l], edges, sums, i);
    sums += (size_t)(2 * l + 1) * descriptor->widths[l];
  }
}

/* A vector of edges' terms of the angular moments, without x^2, times the gradients by those. */
typedef struct {
  simd value, slope, grad_direction[3];
} angular_terms;

/* NOLINTNEXTLINE(readability-function-cognitive-complexity): the macros' tests are constant */
ALWAYS_INLINE void add_degree(int degree, int width, const edge_arrays *edges, int v,
                              const line *gradients, int i, angular_terms *terms) {
  simd y[2 * DPF_MAX_DEGREE + 1] = {0}, grad_y[2 * DPF_MAX_DEGREE + 1] = {0};
  find_harmonics(degree, edges, v, y);
  for (int c = 0; c < width; c++) {
    simd grad_amplitude = {0};
    UNROLL_FULLY
    for (int m = 0; m <= 2 * degree; m++) {
      grad_y[m] += gradients[m * width + c].lanes[i] * edges->amplitudes[c * edges->vectors + v];
      grad_amplitude += gradients[m * width + c].lanes[i] * y[m];
    }
    terms->value += grad_amplitude * edges->amplitudes[c * edges->vectors + v];
    terms->slope += grad_amplitude * edges->slopes[c * edges->vectors + v];
  }
  const simd u[] = {edges->direction[0][v], edges->direction[1][v], edges->direction[2][v]};
  const simd powers[3][5] = DPF_POWERS_OF(broadcast(1), u);
  simd *grad_u = terms->grad_direction;
  DPF_TERMS_OF_DEGREE(degree, DPF_ADD_TO_GRADIENT)
}

/* Lane `i` of `gradients` is by the plain sums. */
static void find_edge_forces(const radial_table *table, const center_view *view, pair_list *pairs,
                             edge_arrays *edges, const line *gradients, int i) {
  const dpf_dpa4c *descriptor = table->descriptor;
  simd scalars[MOST_CHANNEL_VECTORS] = {0};
  for (int c = 0; c < descriptor->channels; c++)
    ((real *)scalars)[c] = gradients[DPF_FIRST_MOMENT + c].lanes[i];
  measure_edges(table, view, pairs, edges);
  find_all_amplitudes(table, view, pairs, edges, scalars, true);
  for (int v = 0; v < edges->vectors; v++) {
    angular_terms angular = {0};
    const line *of_degree = gradients + DPF_FIRST_MOMENT + descriptor->channels;
    UNROLL_FULLY
    for (int l = 1; l <= DPF_MAX_DEGREE; l++) {
      if (l > descriptor->lmax) break;
      add_degree(l, descriptor->widths[l], edges, v, of_degree, i, &angular);
      of_degree += (size_t)(2 * l + 1) * descriptor->widths[l];
    }
    const simd x = edges->x[v], x2 = x * x, across = x2 * edges->inverse_r[v];
    simd grad_r = edges->grad_r[v] + x2 * edges->u_per_r[v] * angular.slope +
                  2 * x * edges->x_slope[v] *
                      (angular.value + gradients[DPF_FIRST_DIVISOR].lanes[i] +
                       2 * x2 * gradients[DPF_SECOND_DIVISOR].lanes[i]);
    for (int c = 0; c < 3; c++)
      grad_r -= across * angular.grad_direction[c] * edges->direction[c][v];
    for (int c = 0; c < 3; c++)
      ((simd *)pairs->grad_d[c])[v] =
          grad_r * edges->direction[c][v] + across * angular.grad_direction[c];
  }
}

#endif
