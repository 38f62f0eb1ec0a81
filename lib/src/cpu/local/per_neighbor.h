/* DPF_PER_NEIGHBOR: from a center's seen neighbors to T, and back. */
#ifndef DPF_CPU_LOCAL_PER_NEIGHBOR_H
#define DPF_CPU_LOCAL_PER_NEIGHBOR_H

#include "cpu/local/attention_backward.h"
#include "cpu/local/seen_neighbors.h"

/* What a center keeps for the way back. */
typedef struct {
  poly_point *points; /* by slot */
  simd *features;     /* [slot][vector]: the G that T takes, and then the gradient by a G */
  simd *t;            /* [4][vector]: T, and then the gradient by it */
  attended attention;
  arena memory;
} slots_state;

static void embed_slots(const polys_plan *plan, const poly_pair *by_active_type,
                        const seen_list *seen, const slots_state *state) {
  for (int n = 0; n < seen->count; n++)
    state->points[n] =
        locate(by_active_type[seen->slots[n].active_type].poly, seen->slots[n].geometry.s);
  simd *g = state->features;
  for (int n = 0; n < seen->count; n++, g += plan->vectors) {
    const poly_point at = state->points[n];
    const simd *gate = by_active_type[seen->slots[n].active_type].gate;
    const real weight = (real)seen->slots[n].geometry.weight;
    for (int v = 0; v < plan->vectors; v++)
      g[v] = evaluate_poly(&at, v, NULL) * (1 + gate[v] * weight);
  }
}

static void embed_slots_backward(const polys_plan *plan, const poly_pair *by_active_type,
                                 const seen_list *seen, const slots_state *state) {
  const simd *grad_g = state->features;
  for (int n = 0; n < seen->count; n++, grad_g += plan->vectors) {
    dpf_seen_slot *slot = &seen->slots[n];
    const poly_point at = state->points[n];
    const simd *gate = by_active_type[slot->active_type].gate;
    const real weight = (real)slot->geometry.weight;
    simd grad_u = {0}, grad_weight = {0}, slope;
    for (int v = 0; v < plan->vectors; v++) {
      grad_weight += grad_g[v] * gate[v] * evaluate_poly(&at, v, &slope);
      grad_u += grad_g[v] * (1 + gate[v] * weight) * slope;
    }
    slot->grad.s = total(grad_u) * at.per_half_width;
    slot->grad.weight += total(grad_weight);
  }
}

static void sum_slots(const polys_plan *plan, const seen_list *seen, const slots_state *state) {
  const double share = 1 / plan->part->divisor;
  const int vectors = plan->vectors;
  memset(state->t, 0, 4 * vectors * sizeof *state->t);
  /* Far neighbors add the least, so they come first. */
  for (int n = seen->count - 1; n >= 0; n--) {
    const simd *g = state->features + (size_t)n * vectors;
    for (int c = 0; c < 4; c++) {
      const real row = (real)(seen->slots[n].geometry.normalised[c] * share);
      for (int v = 0; v < vectors; v++) state->t[c * vectors + v] += row * g[v];
    }
  }
}

static void sum_slots_backward(const polys_plan *plan, const seen_list *seen,
                               const slots_state *state) {
  const double share = 1 / plan->part->divisor;
  const int vectors = plan->vectors;
  const simd *grad_t = state->t;
  simd *g = state->features;
  for (dpf_seen_slot *slot = seen->slots; slot < seen->slots + seen->count; slot++, g += vectors) {
    real row[4];
    simd grad_row[4] = {0};
    for (int c = 0; c < 4; c++) row[c] = (real)(slot->geometry.normalised[c] * share);
    for (int v = 0; v < vectors; v++) {
      simd grad_g = {0};
      for (int c = 0; c < 4; c++) {
        grad_row[c] += grad_t[c * vectors + v] * g[v];
        grad_g += grad_t[c * vectors + v] * row[c];
      }
      g[v] = grad_g;
    }
    for (int c = 0; c < 4; c++) slot->grad.normalised[c] = total(grad_row[c]) * share;
  }
}

/* Adds to lane i of T. False if memory has run out. */
static bool slots_forward(const polys_plan *plan, const attention_plan *attention,
                          const poly_pair *by_active_type, const seen_list *seen,
                          slots_state *state, arena *scratch, line (*t)[4], int i, dpf_pool *pool) {
  do {
    state->points = carve(&state->memory, seen->count, sizeof *state->points);
    state->features = carve(&state->memory, (size_t)seen->count * plan->vectors, sizeof(simd));
    state->t = carve(&state->memory, 4 * plan->vectors, sizeof(simd));
  } while (outgrows(&state->memory, pool));
  if (pool->exhausted) return false;
  embed_slots(plan, by_active_type, seen, state);
  if (!attend(attention, &state->attention, seen, state->features, scratch, pool)) return false;
  sum_slots(plan, seen, state);
  for (int c = 0; c < 4; c++) add_to_lane(plan, state->t + c * plan->vectors, t, c, i);
  return true;
}

static bool slots_backward(const polys_plan *plan, const attention_plan *attention,
                           const poly_pair *by_active_type, const seen_list *seen,
                           slots_state *state, arena *scratch, line (*grad_t)[4], int i,
                           dpf_pool *pool) {
  for (int c = 0; c < 4; c++) take_from_lane(plan, state->t + c * plan->vectors, grad_t, c, i);
  sum_slots_backward(plan, seen, state);
  if (!attend_backward(attention, &state->attention, seen, state->features, scratch, pool))
    return false;
  embed_slots_backward(plan, by_active_type, seen, state);
  return true;
}

#endif
