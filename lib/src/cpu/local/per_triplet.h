/* DPF_BY_TRIPLETS: from a centre's seen neighbours to T's first row, and back. */
#ifndef DPF_CPU_LOCAL_PER_TRIPLET_H
#define DPF_CPU_LOCAL_PER_TRIPLET_H

#include "cpu/local/seen_neighbors.h"

/* Neighbours j and k <= j. */
typedef struct {
  curve_point at;
  real theta, copies;
} triplet;

typedef struct {
  triplet *triplets; /* of one j */
  simd *row;         /* of T, or of the gradient by it */
  room memory;
} triplets_work;

static bool fit_to_seen(const curves_plan *plan, triplets_work *work, const seen_list *seen,
                        dpf_pool *pool) {
  do {
    work->triplets = carve(&work->memory, seen->count, sizeof *work->triplets);
    work->row = carve(&work->memory, plan->vectors, sizeof *work->row);
  } while (outgrows(&work->memory, pool));
  return !pool->exhausted;
}

static void list_triplets(const curves_plan *plan, const dpf_seen_slot *slots, int j,
                          triplet *triplets) {
  const double *own = slots[j].geometry.normalised;
  const curve_pair *by_kind = pairs_of_kind(plan, slots[j].kind);
  for (int k = 0; k <= j; k++) {
    const double *other = slots[k].geometry.normalised;
    const double theta = own[1] * other[1] + own[2] * other[2] + own[3] * other[3];
    triplets[k] = (triplet){locate(by_kind[slots[k].kind].curve, theta), (real)theta,
                            k != j && slots[k].kind == slots[j].kind ? 2 : 1};
  }
}

/* Adds to lane i of T. False if memory has run out. */
static bool triplets_forward(const curves_plan *plan, triplets_work *work, const seen_list *seen,
                             line (*t)[4], int i, dpf_pool *pool) {
  if (!fit_to_seen(plan, work, seen, pool)) return false;
  memset(work->row, 0, plan->vectors * sizeof *work->row);
  for (int j = 0; j < seen->count; j++) {
    list_triplets(plan, seen->slots, j, work->triplets);
    for (int v = 0; v < plan->vectors; v++) {
      simd sum = {0};
      for (const triplet *next = work->triplets; next <= work->triplets + j; next++)
        sum += next->copies * next->theta * evaluate_curve(&next->at, v, NULL);
      work->row[v] += sum;
    }
  }
  add_to_lane(plan, work->row, t, 0, i);
  return true;
}

static bool triplets_back(const curves_plan *plan, triplets_work *work, const seen_list *seen,
                          line (*by_t)[4], int i, dpf_pool *pool) {
  if (!fit_to_seen(plan, work, seen, pool)) return false;
  take_from_lane(plan, work->row, by_t, 0, i);
  dpf_seen_slot *slots = seen->slots;
  for (int j = 0; j < seen->count; j++) {
    list_triplets(plan, slots, j, work->triplets);
    double by_own[4] = {0};
    for (int k = 0; k <= j; k++) {
      const triplet *next = &work->triplets[k];
      const real lever = next->theta * next->at.per_half_width;
      simd sum = {0}, by_u;
      for (int v = 0; v < plan->vectors; v++) {
        const simd value = evaluate_curve(&next->at, v, &by_u);
        sum += work->row[v] * (value + lever * by_u);
      }
      const double by_theta = next->copies * total(sum);
      for (int c = 1; c < 4; c++) {
        by_own[c] += by_theta * slots[k].geometry.normalised[c];
        slots[k].by.normalised[c] += by_theta * slots[j].geometry.normalised[c];
      }
    }
    for (int c = 1; c < 4; c++) slots[j].by.normalised[c] += by_own[c];
  }
  return true;
}

#endif
