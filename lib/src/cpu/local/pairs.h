/* A center's pairs with the neighbors that one part of the descriptor keeps. */
#ifndef DPF_CPU_LOCAL_PAIRS_H
#define DPF_CPU_LOCAL_PAIRS_H

#include "cpu/local/kernels.h"
#include "cpu/simd/arena.h"
#include "host/tally.h"

/* The arrays go by the neighbor's active type, and are padded to a whole vector. */
typedef struct {
  int count;
  int *counts; /* by active type */
  int *neighbors, *intervals;
  real *d[3], *grad_d[3];
  arena memory;
} pair_list;

static bool list_pairs(pair_list *pairs, const dpf_site *sites, int center,
                       const dpf_neighbors *neighbors, int active_count, dpf_pool *pool) {
  pairs->count = 0;
  for (int active_type = 0; active_type < active_count; active_type++)
    pairs->count += neighbors->of_type[active_type].count;
  const int padded = round_up(pairs->count, LANES);
  do {
    pairs->counts = carve(&pairs->memory, active_count, sizeof(int));
    pairs->neighbors = carve(&pairs->memory, padded, sizeof(int));
    pairs->intervals = carve(&pairs->memory, padded, sizeof(int));
    for (int c = 0; c < 3; c++) {
      pairs->d[c] = carve(&pairs->memory, padded, sizeof(real));
      pairs->grad_d[c] = carve(&pairs->memory, padded, sizeof(real));
    }
  } while (outgrows(&pairs->memory, pool));
  if (pool->exhausted) return false;
  const dpf_site own = sites[center];
  int p = 0;
  for (int active_type = 0; active_type < active_count; active_type++) {
    const dpf_key *keys = neighbors->of_type[active_type].keys;
    const int count = pairs->counts[active_type] = neighbors->of_type[active_type].count;
    for (int n = 0; n < count; n++, p++) {
      double d[3];
      pairs->neighbors[p] = DPF_KEY_INDEX(keys[n]);
      dpf_separation(&own, &sites[pairs->neighbors[p]], d);
      for (int c = 0; c < 3; c++) pairs->d[c][p] = (real)d[c];
    }
  }
  for (; p < padded; p++)
    for (int c = 0; c < 3; c++) pairs->d[c][p] = 1;
  return true;
}

static real steepness2(const pair_list *pairs) {
  real sum = 0;
  for (int p = 0; p < pairs->count; p++) {
    real grad_log_r = 0;
    for (int c = 0; c < 3; c++) grad_log_r += pairs->d[c][p] * pairs->grad_d[c][p];
    sum += grad_log_r * grad_log_r;
  }
  return sum;
}

static void scale_pair_forces(const pair_list *pairs, real factor) {
  for (int c = 0; c < 3; c++)
    for (int p = 0; p < pairs->count; p++) pairs->grad_d[c][p] *= factor;
}

#define PAIR_VECTOR(array, p) ((const double[3]){(array)[0][p], (array)[1][p], (array)[2][p]})

static void sum_pairs(const pair_list *pairs, bool want_virial, dpf_center_sums *sums) {
  dpf_center_sums own = *sums; /* a copy stays in registers */
  for (int p = 0; p < pairs->count; p++)
    dpf_add_to_center(&own, want_virial, PAIR_VECTOR(pairs->d, p), PAIR_VECTOR(pairs->grad_d, p));
  *sums = own;
}

static void tally_neighbors(const pair_list *pairs, const dpf_result *result) {
  const double scale = result->force_scale;
  for (int p = 0; p < pairs->count; p++)
    dpf_push_neighbor(result->forces, scale, pairs->neighbors[p], PAIR_VECTOR(pairs->grad_d, p));
  for (int p = 0; result->atom_virials && p < pairs->count; p++)
    dpf_add_neighbor_virial(result->atom_virials, pairs->neighbors[p], PAIR_VECTOR(pairs->d, p),
                            PAIR_VECTOR(pairs->grad_d, p));
}

#endif
