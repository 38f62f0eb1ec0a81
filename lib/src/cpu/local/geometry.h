/* neighbor_geometry.h's formulas for a center's seen neighbors, which stay in double whatever the
 * kernels' precision. */
#ifndef DPF_CPU_LOCAL_GEOMETRY_H
#define DPF_CPU_LOCAL_GEOMETRY_H

#include "formulas/neighbor_geometry.h"
#include "model/model.h"

typedef struct {
  int active_type, pair; /* the pair is its place in the center's list */
  const dpf_normaliser *normaliser;
  double d[3], grad_d[3];
  dpf_slot_geometry geometry;
  dpf_slot_gradient grad;
  double direction[3], grad_direction[3]; /* only for attention by angle */
} dpf_seen_slot;

/* From d to the geometry and the direction. */
void dpf_place_slots(const dpf_descriptor *part, dpf_seen_slot *slots, int count);

/* From `grad` and grad_direction to grad_d. */
void dpf_find_slot_forces(const dpf_descriptor *part, dpf_seen_slot *slots, int count);

#endif
