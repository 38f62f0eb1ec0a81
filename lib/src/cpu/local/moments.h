/* DPF_BY_MOMENTS: from a batch's pairs to T, and back.
 *
 * The moments are those of tables.h, but of the ramps of spline_poly.h, and they multiply the rises
 * of the coefficients. So a slope is never a difference of rounded sums, which float32 cannot
 * afford where knots are close. A line holds a group of centres here, with a quad for each. */
#ifndef DPF_CPU_LOCAL_MOMENTS_H
#define DPF_CPU_LOCAL_MOMENTS_H

#include "cpu/local/env_mat.h"
#include "cpu/local/slope_correction.h"
#include "cpu/local/spline_basis.h"
#include "cpu/simd/gemm.h"

enum {
  GROUP_CENTRES = LINE_LANES / 4,
  BLOCK_MOMENTS = 64 /* as many as go through a product at once, from the first-level cache */
};

/* How a centre sees the neighbours of one kind. */
typedef struct {
  quad scale, offset;
  ramp_table ramps;
  ripple_table ripple;
  linear_map rises; /* from moments to T */
  int first_line;   /* in moments_work */
} neighbour_plan;

typedef struct {
  dpf_cutoff cutoff;
  real shift;
  int kind_count, width, line_count;
  bool has_ripples;
  neighbour_plan *neighbours; /* by kind */
} moments_plan;

/* Of one group. A neighbour on interval k adds its row to `risen` line k, which stands for all the
 * moments up to k, and its share of the row to each of the next seven `rising` lines. */
typedef struct {
  line *risen, *rising; /* all zero between groups */
  line *by_risen, *by_rising;
  line *t;                /* [width]: T, or the gradient by it */
  simd (*centre_by_t)[4]; /* [vector]: one centre's gradient, for its ripples */
  int *reached;           /* [group][kind]: the number of moments in use */
  /* Of one centre, by pair. Finding the ramps in a loop of their own halves the chains of dependent
   * steps. */
  environment environment;
  ramps *shares, *slopes;
  room memory;
} moments_work;

static bool plan_rises(linear_map *map, const dpf_spline *spline, int width, dpf_pool *pool) {
  const int count = spline->interval_count + DEGREE;
  double *rises = malloc((size_t)count * width * sizeof *rises);
  for (int i = 0; rises && i < count * width; i++)
    rises[i] = spline->coefficients[i] - (i < width ? 0 : spline->coefficients[i - width]);
  const bool ok = rises && plan_linear_map(map, rises, count, width, pool);
  free(rises);
  return ok;
}

static bool plan_moments(moments_plan *plan, const dpf_part_tables *tables, int kind_count,
                         int centre_kind, dpf_pool *pool) {
  *plan = (moments_plan){.cutoff = tables->part->cutoff,
                         .shift = (real)tables->argument_shift,
                         .kind_count = kind_count,
                         .width = tables->width,
                         .has_ripples = tables->has_ripples,
                         .neighbours = dpf_pool_take(pool, kind_count, sizeof *plan->neighbours)};
  if (!plan->neighbours) return false;
  for (int kind = 0; kind < kind_count; kind++) {
    const dpf_pair_table *pair = &tables->pairs[centre_kind * kind_count + kind];
    neighbour_plan *seen = &plan->neighbours[kind];
    for (int c = 0; c < 4; c++) {
      seen->scale[c] = (real)pair->normaliser.scale[c];
      seen->offset[c] = (real)pair->normaliser.offset[c];
    }
    seen->first_line = plan->line_count;
    plan->line_count += whole_panels(pair->spline.interval_count + DEGREE);
    if (!plan_ramps(&seen->ramps, &pair->spline, pool) ||
        !plan_ripple(&seen->ripple, &pair->ripple, plan->width, pool) ||
        !plan_rises(&seen->rises, &pair->spline, plan->width, pool))
      return false;
  }
  return true;
}

/* `plans` is by the centre's kind. */
static void allocate_moments_work(moments_work *work, const moments_plan *plans, dpf_pool *pool) {
  int line_count = 0;
  for (int kind = 0; kind < plans->kind_count; kind++)
    line_count = larger(line_count, plans[kind].line_count);
  *work = (moments_work){
      .risen = dpf_pool_take(pool, line_count, sizeof(line)),
      .rising = dpf_pool_take(pool, line_count, sizeof(line)),
      .by_risen = dpf_pool_take(pool, line_count, sizeof(line)),
      .by_rising = dpf_pool_take(pool, line_count, sizeof(line)),
      .t = dpf_pool_take(pool, whole_panels(plans->width), sizeof(line)),
      .centre_by_t = dpf_pool_take(pool, divide_up(plans->width, LANES), sizeof(simd[4])),
      .reached = dpf_pool_take(pool, LINE_LANES / GROUP_CENTRES * plans->kind_count, sizeof(int))};
}

static bool fit_to_pairs(moments_work *work, const pair_list *pairs, int centre_count,
                         dpf_pool *pool) {
  int most = 0;
  for (int i = 0; i < centre_count; i++) most = larger(most, pairs[i].count);
  do {
    work->environment = carve_environment(&work->memory, most);
    work->shares = carve(&work->memory, most, sizeof(ramps));
    work->slopes = carve(&work->memory, most, sizeof(ramps));
  } while (outgrows(&work->memory, pool));
  return !pool->exhausted;
}

static int *reached_by(const moments_plan *plan, const moments_work *work, int group) {
  return work->reached + group * plan->kind_count;
}

/* Adds the rows of the batch's centre i to its group's moments, and notes their intervals. */
static void add_moments(const moments_plan *plan, moments_work *work, const pair_list *pairs,
                        int i) {
  const int place = i % GROUP_CENTRES;
  int *reached = reached_by(plan, work, i / GROUP_CENTRES), *intervals = pairs->intervals;
  const quad *rows = work->environment.rows;
  const real *arguments = work->environment.arguments;
  ramps *shares = work->shares;
  for (int kind = 0; kind < plan->kind_count; kind++) {
    const neighbour_plan seen = plan->neighbours[kind];
    const int count = pairs->counts[kind];
    line *risen = work->risen + seen.first_line, *rising = work->rising + seen.first_line;
    int highest = -ORDER;
    for (int n = 0; n < count; n++) {
      intervals[n] = find_interval(&seen.ramps, arguments[n]);
      highest = larger(highest, intervals[n]);
    }
    reached[kind] = larger(reached[kind], highest + ORDER);
    for (int n = 0; n < count; n++)
      evaluate_ramps(&seen.ramps, intervals[n], arguments[n], &shares[n], NULL);
    for (int n = 0; n < count; n++) {
      const int interval = intervals[n];
      const quad normalised = rows[n] * seen.scale + seen.offset;
      risen[interval].quads[place] += normalised;
      for (int k = 1; k < ORDER; k++)
        rising[interval + k].quads[place] += shares[n].values[k] * normalised;
    }
    rows += count;
    arguments += count;
    intervals += count;
  }
}

/* Leaves the whole moments in `rising`, and clears `risen`. */
static void complete_moments(line *risen, line *rising, int count) {
  line sum = {0};
  for (int k = count - 1; k >= 0; k--)
    for (int v = 0; v < LINE_VECTORS; v++) {
      sum.vectors[v] += risen[k].vectors[v];
      rising[k].vectors[v] += sum.vectors[v];
      risen[k].vectors[v] = broadcast(0);
    }
}

/* Adds to a group's lanes of the batch's T, and clears the moments. */
static void moments_to_t(const moments_plan *plan, moments_work *work, int group, int centre_count,
                         line (*t)[4]) {
  memset(work->t, 0, plan->width * sizeof *work->t);
  for (int kind = 0; kind < plan->kind_count; kind++) {
    const neighbour_plan *seen = &plan->neighbours[kind];
    const int count = reached_by(plan, work, group)[kind];
    line *moments = work->rising + seen->first_line;
    complete_moments(work->risen + seen->first_line, moments, count);
    for (int k = 0; k < count; k += BLOCK_MOMENTS)
      multiply_part(&seen->rises.forward, plan->width,
                    (range){k, smaller(k + BLOCK_MOMENTS, count)}, moments, work->t,
                    4 * centre_count, ADD);
    memset(moments, 0, count * sizeof *moments);
  }
  for (int m = 0; m < plan->width; m++) {
    const real *from = work->t[m].lanes;
    line *to = t[m];
    INDEPENDENT_LANES
    for (int place = 0; place < GROUP_CENTRES; place++)
      for (int c = 0; c < 4; c++) to[c].lanes[group * GROUP_CENTRES + place] += from[4 * place + c];
  }
}

static void t_to_moments_gradient(const moments_plan *plan, moments_work *work, int group,
                                  int centre_count, line (*by_t)[4]) {
  for (int m = 0; m < plan->width; m++) {
    const line *from = by_t[m];
    real *to = work->t[m].lanes;
    INDEPENDENT_LANES
    for (int place = 0; place < GROUP_CENTRES; place++)
      for (int c = 0; c < 4; c++) to[4 * place + c] = from[c].lanes[group * GROUP_CENTRES + place];
  }
  for (int kind = 0; kind < plan->kind_count; kind++) {
    const neighbour_plan *seen = &plan->neighbours[kind];
    const int count = reached_by(plan, work, group)[kind];
    line *by_risen = work->by_risen + seen->first_line;
    line *by_rising = work->by_rising + seen->first_line, sum = {0};
    multiply_part(&seen->rises.backward, count, (range){0, plan->width}, work->t, by_rising,
                  4 * centre_count, OVERWRITE);
    for (int k = 0; k < count; k++)
      for (int v = 0; v < LINE_VECTORS; v++)
        by_risen[k].vectors[v] = sum.vectors[v] += by_rising[k].vectors[v];
  }
}

/* From the gradient by its group's moments to the gradient by the rows of centre i. */
static void find_row_gradients(const moments_plan *plan, const moments_work *work,
                               const pair_list *pairs, int i) {
  const int place = i % GROUP_CENTRES;
  const environment at = work->environment;
  const int *intervals = pairs->intervals;
  ramps *shares = work->shares, *slopes = work->slopes;
  for (int kind = 0, begin = 0; kind < plan->kind_count; kind++) {
    const neighbour_plan seen = plan->neighbours[kind];
    const int end = begin + pairs->counts[kind];
    const line *by_risen = work->by_risen + seen.first_line;
    const line *by_rising = work->by_rising + seen.first_line;
    for (int n = begin; n < end; n++)
      evaluate_ramps(&seen.ramps, intervals[n], at.arguments[n], &shares[n], &slopes[n]);
    for (int n = begin; n < end; n++) {
      const line *by_shares = by_rising + intervals[n];
      quad value = by_risen[intervals[n]].quads[place], slope = {0};
      for (int k = 1; k < ORDER; k++) {
        value += shares[n].values[k] * by_shares[k].quads[place];
        slope += slopes[n].values[k] * by_shares[k].quads[place];
      }
      slope *= at.rows[n] * seen.scale + seen.offset;
      at.by_arguments[n] = (slope[0] + slope[2]) + (slope[1] + slope[3]);
      at.by_rows[n] = value * seen.scale;
    }
    begin = end;
  }
}

static void add_ripples(const moments_plan *plan, const moments_work *work, const pair_list *pairs,
                        int i) {
  const environment at = work->environment;
  rows_of_centre(work->t, i % GROUP_CENTRES, plan->width, work->centre_by_t);
  for (int kind = 0, n = 0; kind < plan->kind_count; kind++) {
    const neighbour_plan *seen = &plan->neighbours[kind];
    for (const int end = n + pairs->counts[kind]; n < end; n++) {
      const quad normalised = at.rows[n] * seen->scale + seen->offset;
      at.by_rows[n][0] +=
          ripple_slope(&seen->ripple, at.rows[n][0], &normalised, work->centre_by_t);
    }
  }
}

/* Adds to the batch's T. False if memory has run out. */
static bool moments_forward(const moments_plan *plan, moments_work *work, const pair_list *pairs,
                            int centre_count, line (*t)[4], dpf_pool *pool) {
  if (!fit_to_pairs(work, pairs, centre_count, pool)) return false;
  for (int group = 0, first = 0; first < centre_count; group++, first += GROUP_CENTRES) {
    const int count = smaller(GROUP_CENTRES, centre_count - first);
    memset(reached_by(plan, work, group), 0, plan->kind_count * sizeof(int));
    for (int i = first; i < first + count; i++) {
      find_environment(plan->cutoff, plan->shift, &pairs[i], &work->environment);
      add_moments(plan, work, &pairs[i], i);
    }
    moments_to_t(plan, work, group, count, t);
  }
  return true;
}

static void moments_back(const moments_plan *plan, moments_work *work, const pair_list *pairs,
                         int centre_count, line (*by_t)[4]) {
  for (int group = 0, first = 0; first < centre_count; group++, first += GROUP_CENTRES) {
    const int count = smaller(GROUP_CENTRES, centre_count - first);
    t_to_moments_gradient(plan, work, group, count, by_t);
    for (int i = first; i < first + count; i++) {
      find_environment(plan->cutoff, plan->shift, &pairs[i], &work->environment);
      find_row_gradients(plan, work, &pairs[i], i);
      if (plan->has_ripples) add_ripples(plan, work, &pairs[i], i);
      find_pair_forces(plan->cutoff, &work->environment, &pairs[i]);
    }
  }
}

#endif
