#include "cpu/local/geometry.h"

void dpf_place_slots(const dpf_descriptor *part, dpf_seen_slot *slots, int count) {
  for (dpf_seen_slot *slot = slots; slot < slots + count; slot++) {
    slot->geometry = dpf_place_slot(&part->cutoff, &part->smoothing, slot->normaliser, slot->d);
    if (part->attention.by_angle)
      dpf_slot_direction(&slot->geometry, part->attention.length_floor, slot->direction);
  }
}

void dpf_find_slot_forces(const dpf_descriptor *part, dpf_seen_slot *slots, int count) {
  for (dpf_seen_slot *slot = slots; slot < slots + count; slot++) {
    if (part->attention.by_angle)
      dpf_slot_direction_backward(&slot->geometry, part->attention.length_floor,
                                  slot->grad_direction, &slot->grad);
    dpf_slot_force(&part->cutoff, slot->normaliser, slot->d, &slot->geometry, &slot->grad,
                   slot->grad_d);
  }
}
