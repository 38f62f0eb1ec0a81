/* DPF_SPLINE_MOMENTS: from a batch's pairs to T, and back.
 *
 * The moments are those of tables.h, but of the cumulative basis of spline_poly.h, and they
 * multiply the rises of the coefficients. So a slope is never a difference of rounded sums, which
 * float32 cannot afford where knots are close. A line holds a group of centers here, with a quad
 * for each. */
#ifndef DPF_CPU_LOCAL_MOMENTS_H
#define DPF_CPU_LOCAL_MOMENTS_H

#include "cpu/local/env_mat.h"
#include "cpu/local/slope_correction.h"
#include "cpu/local/spline_basis.h"
#include "cpu/simd/gemm.h"

enum {
  GROUP_CENTERS = LINE_LANES / 4,
  BLOCK_MOMENTS = 64 /* as many as go through a GEMM at once, from the first-level cache */
};

/* How a center sees the neighbors of one active type. */
typedef struct {
  quad scale, offset;
  basis_table basis;
  correction_table correction;
  linear_map rises; /* from moments to T */
  int first_line;   /* in moments_work */
} neighbor_plan;

typedef struct {
  dpf_cutoff cutoff;
  real shift;
  int active_count, width, line_count;
  bool corrects_slopes;
  neighbor_plan *neighbors; /* by active type */
} moments_plan;

/* Of one group. A neighbor on interval k adds its row to `risen` line k, which stands for all the
 * moments up to k, and its share of the row to each of the next seven `rising` lines. */
typedef struct {
  line *risen, *rising; /* all zero between groups */
  line *grad_risen, *grad_rising;
  line *t;                  /* [width]: T, or the gradient by it */
  simd (*center_grad_t)[4]; /* [vector]: one center's gradient, for its slope corrections */
  int *reached;             /* [group][active type]: the number of moments in use */
  /* Of one center, by pair. Finding the basis in a loop of their own halves the chains of dependent
   * steps. */
  environment environment;
  cumulative_basis *shares, *slopes;
  arena memory;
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

static bool plan_moments(moments_plan *plan, const dpf_part_tables *tables, int active_count,
                         int center_active_type, dpf_pool *pool) {
  *plan = (moments_plan){.cutoff = tables->part->cutoff,
                         .shift = (real)tables->argument_shift,
                         .active_count = active_count,
                         .width = tables->width,
                         .corrects_slopes = tables->corrects_slopes,
                         .neighbors = dpf_pool_take(pool, active_count, sizeof *plan->neighbors)};
  if (!plan->neighbors) return false;
  for (int active_type = 0; active_type < active_count; active_type++) {
    const dpf_pair_table *pair = &tables->pairs[center_active_type * active_count + active_type];
    neighbor_plan *seen = &plan->neighbors[active_type];
    for (int c = 0; c < 4; c++) {
      seen->scale[c] = (real)pair->normaliser.scale[c];
      seen->offset[c] = (real)pair->normaliser.offset[c];
    }
    seen->first_line = plan->line_count;
    plan->line_count += whole_panels(pair->spline.interval_count + DEGREE);
    if (!plan_basis(&seen->basis, &pair->spline, pool) ||
        !plan_slope_correction(&seen->correction, &pair->correction, plan->width, pool) ||
        !plan_rises(&seen->rises, &pair->spline, plan->width, pool))
      return false;
  }
  return true;
}

/* `plans` is by the center's active type. */
static void allocate_moments_work(moments_work *work, const moments_plan *plans, dpf_pool *pool) {
  int line_count = 0;
  for (int active_type = 0; active_type < plans->active_count; active_type++)
    line_count = larger(line_count, plans[active_type].line_count);
  *work = (moments_work){
      .risen = dpf_pool_take(pool, line_count, sizeof(line)),
      .rising = dpf_pool_take(pool, line_count, sizeof(line)),
      .grad_risen = dpf_pool_take(pool, line_count, sizeof(line)),
      .grad_rising = dpf_pool_take(pool, line_count, sizeof(line)),
      .t = dpf_pool_take(pool, whole_panels(plans->width), sizeof(line)),
      .center_grad_t = dpf_pool_take(pool, divide_up(plans->width, LANES), sizeof(simd[4])),
      .reached =
          dpf_pool_take(pool, LINE_LANES / GROUP_CENTERS * plans->active_count, sizeof(int))};
}

static bool fit_to_pairs(moments_work *work, const pair_list *pairs, int center_count,
                         dpf_pool *pool) {
  int most = 0;
  for (int i = 0; i < center_count; i++) most = larger(most, pairs[i].count);
  do {
    work->environment = carve_environment(&work->memory, most);
    work->shares = carve(&work->memory, most, sizeof(cumulative_basis));
    work->slopes = carve(&work->memory, most, sizeof(cumulative_basis));
  } while (outgrows(&work->memory, pool));
  return !pool->exhausted;
}

static int *reached_by(const moments_plan *plan, const moments_work *work, int group) {
  return work->reached + group * plan->active_count;
}

/* Adds the rows of the batch's center i to its group's moments, and notes their intervals. */
static void add_moments(const moments_plan *plan, moments_work *work, const pair_list *pairs,
                        int i) {
  const int place = i % GROUP_CENTERS;
  int *reached = reached_by(plan, work, i / GROUP_CENTERS), *intervals = pairs->intervals;
  const quad *rows = work->environment.rows;
  const real *arguments = work->environment.arguments;
  cumulative_basis *shares = work->shares;
  for (int active_type = 0; active_type < plan->active_count; active_type++) {
    const neighbor_plan seen = plan->neighbors[active_type];
    const int count = pairs->counts[active_type];
    line *risen = work->risen + seen.first_line, *rising = work->rising + seen.first_line;
    int highest = -ORDER;
    for (int n = 0; n < count; n++) {
      intervals[n] = find_interval(&seen.basis, arguments[n]);
      highest = larger(highest, intervals[n]);
    }
    reached[active_type] = larger(reached[active_type], highest + ORDER);
    for (int n = 0; n < count; n++)
      evaluate_basis(&seen.basis, intervals[n], arguments[n], &shares[n], NULL);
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
static void moments_to_t(const moments_plan *plan, moments_work *work, int group, int center_count,
                         line (*t)[4]) {
  memset(work->t, 0, plan->width * sizeof *work->t);
  for (int active_type = 0; active_type < plan->active_count; active_type++) {
    const neighbor_plan *seen = &plan->neighbors[active_type];
    const int count = reached_by(plan, work, group)[active_type];
    line *moments = work->rising + seen->first_line;
    complete_moments(work->risen + seen->first_line, moments, count);
    for (int k = 0; k < count; k += BLOCK_MOMENTS)
      multiply_part(&seen->rises.forward, plan->width,
                    (range){k, smaller(k + BLOCK_MOMENTS, count)}, moments, work->t,
                    4 * center_count, ADD);
    memset(moments, 0, count * sizeof *moments);
  }
  for (int m = 0; m < plan->width; m++) {
    const real *from = work->t[m].lanes;
    line *to = t[m];
    INDEPENDENT_LANES
    for (int place = 0; place < GROUP_CENTERS; place++)
      for (int c = 0; c < 4; c++) to[c].lanes[group * GROUP_CENTERS + place] += from[4 * place + c];
  }
}

static void t_to_moments_gradient(const moments_plan *plan, moments_work *work, int group,
                                  int center_count, line (*grad_t)[4]) {
  for (int m = 0; m < plan->width; m++) {
    const line *from = grad_t[m];
    real *to = work->t[m].lanes;
    INDEPENDENT_LANES
    for (int place = 0; place < GROUP_CENTERS; place++)
      for (int c = 0; c < 4; c++) to[4 * place + c] = from[c].lanes[group * GROUP_CENTERS + place];
  }
  for (int active_type = 0; active_type < plan->active_count; active_type++) {
    const neighbor_plan *seen = &plan->neighbors[active_type];
    const int count = reached_by(plan, work, group)[active_type];
    line *grad_risen = work->grad_risen + seen->first_line;
    line *grad_rising = work->grad_rising + seen->first_line, sum = {0};
    multiply_part(&seen->rises.backward, count, (range){0, plan->width}, work->t, grad_rising,
                  4 * center_count, OVERWRITE);
    for (int k = 0; k < count; k++)
      for (int v = 0; v < LINE_VECTORS; v++)
        grad_risen[k].vectors[v] = sum.vectors[v] += grad_rising[k].vectors[v];
  }
}

/* From the gradient by its group's moments to the gradient by the rows of center i. */
static void find_row_gradients(const moments_plan *plan, const moments_work *work,
                               const pair_list *pairs, int i) {
  const int place = i % GROUP_CENTERS;
  const environment at = work->environment;
  const int *intervals = pairs->intervals;
  cumulative_basis *shares = work->shares, *slopes = work->slopes;
  for (int active_type = 0, begin = 0; active_type < plan->active_count; active_type++) {
    const neighbor_plan seen = plan->neighbors[active_type];
    const int end = begin + pairs->counts[active_type];
    const line *grad_risen = work->grad_risen + seen.first_line;
    const line *grad_rising = work->grad_rising + seen.first_line;
    for (int n = begin; n < end; n++)
      evaluate_basis(&seen.basis, intervals[n], at.arguments[n], &shares[n], &slopes[n]);
    for (int n = begin; n < end; n++) {
      const line *grad_shares = grad_rising + intervals[n];
      quad value = grad_risen[intervals[n]].quads[place], slope = {0};
      for (int k = 1; k < ORDER; k++) {
        value += shares[n].values[k] * grad_shares[k].quads[place];
        slope += slopes[n].values[k] * grad_shares[k].quads[place];
      }
      slope *= at.rows[n] * seen.scale + seen.offset;
      at.grad_arguments[n] = (slope[0] + slope[2]) + (slope[1] + slope[3]);
      at.grad_rows[n] = value * seen.scale;
    }
    begin = end;
  }
}

static void add_slope_corrections(const moments_plan *plan, const moments_work *work,
                                  const pair_list *pairs, int i) {
  const environment at = work->environment;
  rows_of_center(work->t, i % GROUP_CENTERS, plan->width, work->center_grad_t);
  for (int active_type = 0, n = 0; active_type < plan->active_count; active_type++) {
    const neighbor_plan *seen = &plan->neighbors[active_type];
    for (const int end = n + pairs->counts[active_type]; n < end; n++) {
      const quad normalised = at.rows[n] * seen->scale + seen->offset;
      at.grad_rows[n][0] +=
          slope_correction_at(&seen->correction, at.rows[n][0], &normalised, work->center_grad_t);
    }
  }
}

/* Adds to the batch's T. False if memory has run out. */
static bool moments_forward(const moments_plan *plan, moments_work *work, const pair_list *pairs,
                            int center_count, line (*t)[4], dpf_pool *pool) {
  if (!fit_to_pairs(work, pairs, center_count, pool)) return false;
  for (int group = 0, first = 0; first < center_count; group++, first += GROUP_CENTERS) {
    const int count = smaller(GROUP_CENTERS, center_count - first);
    memset(reached_by(plan, work, group), 0, plan->active_count * sizeof(int));
    for (int i = first; i < first + count; i++) {
      find_environment(plan->cutoff, plan->shift, &pairs[i], &work->environment);
      add_moments(plan, work, &pairs[i], i);
    }
    moments_to_t(plan, work, group, count, t);
  }
  return true;
}

static void moments_backward(const moments_plan *plan, moments_work *work, const pair_list *pairs,
                             int center_count, line (*grad_t)[4]) {
  for (int group = 0, first = 0; first < center_count; group++, first += GROUP_CENTERS) {
    const int count = smaller(GROUP_CENTERS, center_count - first);
    t_to_moments_gradient(plan, work, group, count, grad_t);
    for (int i = first; i < first + count; i++) {
      find_environment(plan->cutoff, plan->shift, &pairs[i], &work->environment);
      find_row_gradients(plan, work, &pairs[i], i);
      if (plan->corrects_slopes) add_slope_corrections(plan, work, &pairs[i], i);
      find_pair_forces(plan->cutoff, &work->environment, &pairs[i]);
    }
  }
}

#endif
