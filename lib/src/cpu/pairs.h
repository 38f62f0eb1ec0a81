/* A centre's pairs with the neighbours that one part of the descriptor keeps. */
#ifndef DPF_CPU_PAIRS_H
#define DPF_CPU_PAIRS_H

#include "kernels.h"
#include "room.h"
#include "tally.h"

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

static void tally_pairs(const pair_list *pairs, dpf_centre_sums *sums, dpf_result *result) {
  for (int p = 0; p < pairs->count; p++) {
    const double d[3] = {pairs->d[0][p], pairs->d[1][p], pairs->d[2][p]};
    const double by_d[3] = {pairs->by_d[0][p], pairs->by_d[1][p], pairs->by_d[2][p]};
    dpf_tally_pair(result, sums, pairs->neighbours[p], d, by_d);
  }
}

#endif
