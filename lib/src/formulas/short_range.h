/* A short-range pair table, as for ZBL, and the soft-min switch to it from the nets' energy. Always
 * in double.
 *
 * A center's energy is share (bias + half the sum of its pairs' energies) + (1 - share) E, with E
 * from the nets. The share falls from 1 to 0 as a soft minimum of the distances grows. */
#ifndef DPF_FORMULAS_SHORT_RANGE_H
#define DPF_FORMULAS_SHORT_RANGE_H

#include <stddef.h>

#include "formulas/env_mat.h"

typedef struct {
  int part; /* the pairs are the neighbors that this part of the descriptor keeps */
  int row_count;
  double start, step; /* A. Closer pairs are an error, and those past the last row add nothing. */
  /* [center type][neighbor type][row][4]: by falling powers of the fraction of a step */
  double *cubics;
  bool *ignored;  /* [center type][neighbor type]: in neither the sum nor the soft minimum */
  double *biases; /* [center type] */
  /* The soft minimum is the mean distance, weighted by exp(-r / softness). */
  double softness;
  double least_weight; /* the weights' sum is raised to this */
  double sw_rmin, sw_rmax;
  bool halves_virial; /* the center takes half of the virial of its pairs' energies */
} dpf_short_range;

typedef struct {
  double energy, share;
  double grad_weighted_r, grad_weight; /* the energy's slopes by the dpf_close_sums */
} dpf_soft_min;

#ifndef DPF_SINGLE /* the rest needs the formulas in double */

typedef struct {
  double energy, slope; /* the center's half */
  double weight;
} dpf_close_pair;

/* `cubics` are those of this pair of types. Needs r >= table->start. */
DPF_INLINE dpf_close_pair dpf_look_up_pair(const dpf_short_range *table, const double *cubics,
                                           double r) {
  dpf_close_pair pair = {0, 0, exp(-r / table->softness)};
  const double per_step = 1 / table->step, place = (r - table->start) * per_step;
  if (!(place < table->row_count)) return pair;
  const double *cubic = cubics + 4 * (size_t)place, u = place - floor(place);
  const double quotient = (cubic[0] * u + cubic[1]) * u + cubic[2];
  pair.energy = (quotient * u + cubic[3]) / 2;
  pair.slope = ((2 * cubic[0] * u + cubic[1]) * u + quotient) * per_step / 2;
  return pair;
}

/* Sums over a center's pairs. They start at zero. */
typedef struct {
  double energy, weight, weighted_r;
} dpf_close_sums;

DPF_INLINE void dpf_add_close_pair(dpf_close_sums *sums, const dpf_close_pair *pair, double r) {
  sums->energy += pair->energy;
  sums->weight += pair->weight;
  sums->weighted_r += pair->weight * r;
}

DPF_INLINE dpf_soft_min dpf_switch_energies(const dpf_short_range *table,
                                            const dpf_close_sums *sums, double bias,
                                            double from_nets) {
  dpf_soft_min soft_min = {from_nets, 0, 0, 0};
  if (sums->weight == 0) return soft_min;
  const bool raised = sums->weight < table->least_weight;
  const double weight = raised ? table->least_weight : sums->weight;
  const double nearest = sums->weighted_r / weight, from_table = sums->energy + bias;
  double slope;
  soft_min.share =
      dpf_switch(nearest, table->sw_rmin, 1 / (table->sw_rmax - table->sw_rmin), &slope);
  soft_min.energy = soft_min.share * from_table + (1 - soft_min.share) * from_nets;
  soft_min.grad_weighted_r = slope * (from_table - from_nets) / weight;
  soft_min.grad_weight = raised ? 0 : -nearest * soft_min.grad_weighted_r;
  return soft_min;
}

/* What one pair's distance does to the energy through the share. Through the pair's own energy it
 * does share * pair->slope. */
DPF_INLINE double dpf_soft_min_slope(const dpf_short_range *table, const dpf_soft_min *soft_min,
                                     const dpf_close_pair *pair, double r) {
  return pair->weight * (soft_min->grad_weighted_r -
                         (soft_min->grad_weighted_r * r + soft_min->grad_weight) / table->softness);
}

#endif
#endif
