/* DPF_PER_TRIPLET: from a center's seen neighbors to T's first row, and back. */
#ifndef DPF_CPU_LOCAL_PER_TRIPLET_H
#define DPF_CPU_LOCAL_PER_TRIPLET_H

#include "cpu/local/seen_neighbors.h"

/* Neighbors j and k <= j. */
typedef struct {
  poly_point at;
  real theta, copies;
} triplet;

typedef struct {
  triplet *triplets; /* of one j */
  simd *row;         /* of T, or of the gradient by it */
  arena memory;
} triplets_work;

static bool fit_to_seen(const polys_plan *plan, triplets_work *work, const seen_list *seen,
                        dpf_pool *pool) {
  do {
    work->triplets = carve(&work->memory, seen->count, sizeof *work->triplets);
    work->row = carve(&work->memory, plan->vectors, sizeof *work->row);
  } while (outgrows(&work->memory, pool));
  return !pool->exhausted;
}

static void list_triplets(const polys_plan *plan, const dpf_seen_slot *slots, int j,
                          triplet *triplets) {
  const double *own = slots[j].geometry.normalised;
  const poly_pair *by_active_type = pairs_of_type(plan, slots[j].active_type);
  for (int k = 0; k <= j; k++) {
    const double *other = slots[k].geometry.normalised;
    const double theta = own[1] * other[1] + own[2] * other[2] + own[3] * other[3];
    triplets[k] = (triplet){locate(by_active_type[slots[k].active_type].poly, theta), (real)theta,
                            k != j && slots[k].active_type == slots[j].active_type ? 2 : 1};
  }
}

/* Adds to lane i of T. False if memory has run out. */
static bool triplets_forward(const polys_plan *plan, triplets_work *work, const seen_list *seen,
                             line (*t)[4], int i, dpf_pool *pool) {
  if (!fit_to_seen(plan, work, seen, pool)) return false;
  memset(work->row, 0, plan->vectors * sizeof *work->row);
  for (int j = 0; j < seen->count; j++) {
    list_triplets(plan, seen->slots, j, work->triplets);
    for (int v = 0; v < plan->vectors; v++) {
      simd sum = {0};
      for (const triplet *next = work->triplets; next <= work->triplets + j; next++)
        sum += next->copies * next->theta * evaluate_poly(&next->at, v, NULL);
      work->row[v] += sum;
    }
  }
  add_to_lane(plan, work->row, t, 0, i);
  return true;
}

static bool triplets_backward(const polys_plan *plan, triplets_work *work, const seen_list *seen,
                              line (*grad_t)[4], int i, dpf_pool *pool) {
  if (!fit_to_seen(plan, work, seen, pool)) return false;
  take_from_lane(plan, work->row, grad_t, 0, i);
  dpf_seen_slot *slots = seen->slots;
  for (int j = 0; j < seen->count; j++) {
    list_triplets(plan, slots, j, work->triplets);
    double grad_own[4] = {0};
    for (int k = 0; k <= j; k++) {
      const triplet *next = &work->triplets[k];
      const real lever = next->theta * next->at.per_half_width;
      simd sum = {0}, grad_u;
      for (int v = 0; v < plan->vectors; v++) {
        const simd value = evaluate_poly(&next->at, v, &grad_u);
        sum += work->row[v] * (value + lever * grad_u);
      }
      const double grad_theta = next->copies * total(sum);
      for (int c = 1; c < 4; c++) {
        grad_own[c] += grad_theta * slots[k].geometry.normalised[c];
        slots[k].grad.normalised[c] += grad_theta * slots[j].geometry.normalised[c];
      }
    }
    for (int c = 1; c < 4; c++) slots[j].grad.normalised[c] += grad_own[c];
  }
  return true;
}

#endif
