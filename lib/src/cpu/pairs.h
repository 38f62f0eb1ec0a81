/* A batch's pairs of centre and neighbour: their geometry, and their forces. */
#ifndef DPF_CPU_PAIRS_H
#define DPF_CPU_PAIRS_H

#include "kernels.h"
#include "tally.h"
#include "vectors.h"

/* Arrays by pair. Each centre's start at a whole vector, and go by the neighbour's kind. */
typedef struct {
  int kind_count;
  int starts[LINE_LANES + 1]; /* by centre */
  int *counts;                /* [centre][kind] */
  int *neighbours, *intervals;
  real *d[3], *by_d[3];
  dpf_result overflow; /* only its counts for sel are used */
} pair_list;

/* Arrays by pair, for one centre at a time. */
typedef struct {
  quad *rows, *by_rows;
  real *inverse_r, *s_slopes;
} environment;

static int most_pairs(const dpf_selection *selection) {
  int count = 0;
  for (int kind = 0; kind < selection->type_count; kind++) count += selection->sel[kind];
  return round_up(count, LANES);
}

static bool allocate_pairs(pair_list *pairs, const dpf_selection *selection, dpf_pool *pool) {
  const size_t capacity = (size_t)LINE_LANES * most_pairs(selection);
  pairs->kind_count = selection->type_count;
  pairs->counts = dpf_pool_take(pool, LINE_LANES * pairs->kind_count, sizeof(int));
  pairs->neighbours = dpf_pool_take(pool, capacity, sizeof(int));
  pairs->intervals = dpf_pool_take(pool, capacity, sizeof(int));
  for (int c = 0; c < 3; c++) {
    pairs->d[c] = dpf_pool_take(pool, capacity, sizeof(real));
    pairs->by_d[c] = dpf_pool_take(pool, capacity, sizeof(real));
    if (!pairs->d[c] || !pairs->by_d[c]) return false;
  }
  return pairs->counts && pairs->neighbours && pairs->intervals;
}

static bool allocate_environment(environment *rows, const dpf_selection *selection,
                                 dpf_pool *pool) {
  const int capacity = most_pairs(selection);
  *rows = (environment){
      dpf_pool_take(pool, capacity, sizeof(quad)), dpf_pool_take(pool, capacity, sizeof(quad)),
      dpf_pool_take(pool, capacity, sizeof(real)), dpf_pool_take(pool, capacity, sizeof(real))};
  return rows->rows && rows->by_rows && rows->inverse_r && rows->s_slopes;
}

/* Lists the pairs of the batch's centre i, after those of the centres before it. */
static void list_pairs(pair_list *pairs, const dpf_batch *batch, int i,
                       const dpf_neighbours *neighbours) {
  const dpf_site *sites = batch->scene->sites, centre = sites[batch->centres[i]];
  int p = pairs->starts[i];
  for (int kind = 0; kind < pairs->kind_count; kind++) {
    const dpf_key *keys = neighbours->of_type[kind].keys;
    const int count = pairs->counts[i * pairs->kind_count + kind] = neighbours->of_type[kind].count;
    for (int n = 0; n < count; n++, p++) {
      double d[3];
      pairs->neighbours[p] = DPF_KEY_INDEX(keys[n]);
      dpf_separation(&centre, &sites[pairs->neighbours[p]], d);
      for (int c = 0; c < 3; c++) pairs->d[c][p] = (real)d[c];
    }
  }
  pairs->starts[i + 1] = round_up(p, LANES);
  for (; p < pairs->starts[i + 1]; p++)
    for (int c = 0; c < 3; c++) pairs->d[c][p] = 1;
}

static void find_environment(const dpf_cutoff *shared_cutoff, const pair_list *pairs, int i,
                             const environment *out) {
  const dpf_cutoff cutoff = *shared_cutoff;
  for (int p = pairs->starts[i], n = 0; p < pairs->starts[i + 1]; p += LANES, n += LANES) {
    const real *x = pairs->d[0] + p, *y = pairs->d[1] + p, *z = pairs->d[2] + p;
    real *rows = (real *)(out->rows + n), *inverse_r = out->inverse_r + n;
    real *s_slopes = out->s_slopes + n;
    INDEPENDENT_LANES
    for (int l = 0; l < LANES; l++)
      dpf_environment(&cutoff, (const real[3]){x[l], y[l], z[l]}, rows + 4 * l, inverse_r + l,
                      s_slopes + l);
  }
}

static void find_pair_forces(const dpf_cutoff *shared_cutoff, const environment *from,
                             pair_list *pairs, int i) {
  const dpf_cutoff cutoff = *shared_cutoff;
  for (int p = pairs->starts[i], n = 0; p < pairs->starts[i + 1]; p += LANES, n += LANES) {
    const real *x = pairs->d[0] + p, *y = pairs->d[1] + p, *z = pairs->d[2] + p;
    const real *rows = (real *)(from->rows + n), *by_rows = (real *)(from->by_rows + n);
    const real *inverse_r = from->inverse_r + n, *s_slopes = from->s_slopes + n;
    real *by_x = pairs->by_d[0] + p, *by_y = pairs->by_d[1] + p, *by_z = pairs->by_d[2] + p;
    INDEPENDENT_LANES
    for (int l = 0; l < LANES; l++) {
      real by_d[3];
      dpf_environment_gradient(&cutoff, (const real[3]){x[l], y[l], z[l]}, rows[4 * l],
                               inverse_r[l], s_slopes[l], by_rows + 4 * l, 0, by_d);
      by_x[l] = by_d[0];
      by_y[l] = by_d[1];
      by_z[l] = by_d[2];
    }
  }
}

static int end_of_pairs(const pair_list *pairs, int i) {
  int end = pairs->starts[i];
  for (int kind = 0; kind < pairs->kind_count; kind++)
    end += pairs->counts[i * pairs->kind_count + kind];
  return end;
}

static real steepness2(const pair_list *pairs, int i) {
  real sum = 0;
  for (int p = pairs->starts[i], end = end_of_pairs(pairs, i); p < end; p++) {
    real by_log_r = 0;
    for (int c = 0; c < 3; c++) by_log_r += pairs->d[c][p] * pairs->by_d[c][p];
    sum += by_log_r * by_log_r;
  }
  return sum;
}

static dpf_centre_sums tally_pairs(const pair_list *pairs, int i, dpf_result *result) {
  dpf_centre_sums sums = {0};
  for (int p = pairs->starts[i], end = end_of_pairs(pairs, i); p < end; p++) {
    const double d[3] = {pairs->d[0][p], pairs->d[1][p], pairs->d[2][p]};
    const double by_d[3] = {pairs->by_d[0][p], pairs->by_d[1][p], pairs->by_d[2][p]};
    dpf_tally_pair(result, &sums, pairs->neighbours[p], d, by_d);
  }
  return sums;
}

#endif
