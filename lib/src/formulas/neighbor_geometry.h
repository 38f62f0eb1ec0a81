/* One neighbor's geometry as a part of the descriptor sees it, and the chain rule back through it.
 * For the paths that take neighbors one by one. Always in double: near the cutoff, a direction
 * rests on digits that float32 does not have. */
#ifndef DPF_FORMULAS_NEIGHBOR_GEOMETRY_H
#define DPF_FORMULAS_NEIGHBOR_GEOMETRY_H

#include "formulas/env_mat.h"

/* R = row * scale + offset. */
typedef struct {
  double scale[4], offset[4];
} dpf_normaliser;

typedef struct {
  double s, inverse_r, s_slope;
  double normalised[4];        /* R */
  double weight, weight_slope; /* w, and its slope by r */
} dpf_slot_geometry;

/* The energy's gradient by what a slot feeds. */
typedef struct {
  double normalised[4];
  double s; /* through the embedding */
  double weight;
} dpf_slot_gradient;

/* What brings a vector to length 1, or shorter if it is below the floor. */
DPF_FORMULA real dpf_unit_factor(real length2, real floor) {
  return 1 / (length2 < floor * floor ? floor : sqrt(length2));
}

/* The gradient by a vector is (grad_unit - unit * this) * factor, for `along` = grad_unit . unit.
 */
DPF_FORMULA real dpf_unit_correction(real along, real factor, real floor) {
  return factor < 1 / floor ? along : 0;
}

#ifndef DPF_SINGLE /* the rest needs the formulas in double */

DPF_INLINE dpf_slot_geometry dpf_place_slot(const dpf_cutoff *cutoff,
                                            const dpf_smoothing *smoothing,
                                            const dpf_normaliser *normaliser, const double d[3]) {
  dpf_slot_geometry slot;
  double row[4];
  dpf_environment(cutoff, d, row, &slot.inverse_r, &slot.s_slope);
  slot.s = row[0];
  for (int c = 0; c < 4; c++)
    slot.normalised[c] = row[c] * normaliser->scale[c] + normaliser->offset[c];
  slot.weight = dpf_smoothing_weight(smoothing, cutoff, slot.s, slot.inverse_r, slot.s_slope,
                                     &slot.weight_slope);
  return slot;
}

DPF_INLINE void dpf_slot_force(const dpf_cutoff *cutoff, const dpf_normaliser *normaliser,
                               const double d[3], const dpf_slot_geometry *slot,
                               const dpf_slot_gradient *grad, double grad_d[3]) {
  double grad_row[4];
  for (int c = 0; c < 4; c++) grad_row[c] = grad->normalised[c] * normaliser->scale[c];
  dpf_environment_gradient(cutoff, d, slot->s, slot->inverse_r, slot->s_slope, grad_row,
                           grad->s * slot->s_slope + grad->weight * slot->weight_slope, grad_d);
}

/* Returns dpf_unit_factor. */
DPF_INLINE double dpf_slot_direction(const dpf_slot_geometry *slot, double floor,
                                     double direction[3]) {
  const double *v = slot->normalised + 1;
  const double factor = dpf_unit_factor(v[0] * v[0] + v[1] * v[1] + v[2] * v[2], floor);
  for (int c = 0; c < 3; c++) direction[c] = v[c] * factor;
  return factor;
}

/* Adds a gradient by the direction to the gradient by R. */
DPF_INLINE void dpf_slot_direction_backward(const dpf_slot_geometry *slot, double floor,
                                            const double grad_direction[3],
                                            dpf_slot_gradient *grad) {
  double direction[3], along = 0;
  const double factor = dpf_slot_direction(slot, floor, direction);
  for (int c = 0; c < 3; c++) along += grad_direction[c] * direction[c];
  along = dpf_unit_correction(along, factor, floor);
  for (int c = 0; c < 3; c++)
    grad->normalised[1 + c] += (grad_direction[c] - direction[c] * along) * factor;
}

#endif
#endif
