/* A centre's pairs with the neighbours that one part of the descriptor keeps. */
#ifndef DPF_CPU_LOCAL_PAIRS_H
#define DPF_CPU_LOCAL_PAIRS_H

#include "cpu/local/kernels.h"
#include "cpu/simd/arena.h"
#include "host/tally.h"

/* The arrays go by the neighbour's kind, and are padded to a whole vector. */
typedef struct {
  int count;
  int *counts; /* by kind */
  int *neighbours, *intervals;
  real *d[3], *by_d[3];
  room memory;
} pair_list;

static bool list_pairs(pair_list *pairs, const dpf_site *sites, int centre,
                       const dpf_neighbours *neighbours, int kind_count, dpf_pool *pool) {
  pairs->count = 0;
  for (int kind = 0; kind < kind_count; kind++) pairs->count += neighbours->of_type[kind].count;
  const int padded = round_up(pairs->count, LANES);
  do {
    pairs->counts = carve(&pairs->memory, kind_count, sizeof(int));
    pairs->neighbours = carve(&pairs->memory, padded, sizeof(int));
    pairs->intervals = carve(&pairs->memory, padded, sizeof(int));
    for (int c = 0; c < 3; c++) {
      pairs->d[c] = carve(&pairs->memory, padded, sizeof(real));
      pairs->by_d[c] = carve(&pairs->memory, padded, sizeof(real));
    }
  } while (outgrows(&pairs->memory, pool));
  if (pool->exhausted) return false;
  const dpf_site own = sites[centre];
  int p = 0;
  for (int kind = 0; kind < kind_count; kind++) {
    const dpf_key *keys = neighbours->of_type[kind].keys;
    const int count = pairs->counts[kind] = neighbours->of_type[kind].count;
    for (int n = 0; n < count; n++, p++) {
      double d[3];
      pairs->neighbours[p] = DPF_KEY_INDEX(keys[n]);
      dpf_separation(&own, &sites[pairs->neighbours[p]], d);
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
    real by_log_r = 0;
    for (int c = 0; c < 3; c++) by_log_r += pairs->d[c][p] * pairs->by_d[c][p];
    sum += by_log_r * by_log_r;
  }
  return sum;
}

static void scale_pair_forces(const pair_list *pairs, real factor) {
  for (int c = 0; c < 3; c++)
    for (int p = 0; p < pairs->count; p++) pairs->by_d[c][p] *= factor;
}

#define PAIR_VECTOR(array, p) ((const double[3]){(array)[0][p], (array)[1][p], (array)[2][p]})

static void sum_pairs(const pair_list *pairs, bool want_virial, dpf_centre_sums *sums) {
  dpf_centre_sums own = *sums; /* a copy stays in registers */
  for (int p = 0; p < pairs->count; p++)
    dpf_add_to_centre(&own, want_virial, PAIR_VECTOR(pairs->d, p), PAIR_VECTOR(pairs->by_d, p));
  *sums = own;
}

static void tally_neighbours(const pair_list *pairs, const dpf_result *result) {
  const double scale = result->force_scale;
  for (int p = 0; p < pairs->count; p++)
    dpf_push_neighbour(result->forces, scale, pairs->neighbours[p], PAIR_VECTOR(pairs->by_d, p));
  for (int p = 0; result->atom_virials && p < pairs->count; p++)
    dpf_add_neighbour_virial(result->atom_virials, pairs->neighbours[p], PAIR_VECTOR(pairs->d, p),
                             PAIR_VECTOR(pairs->by_d, p));
}

#endif
