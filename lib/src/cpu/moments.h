/* From a centre's environment to T, and back.
 *
 * The moments are those of tables.h, but of the ramps of pieces.h, and they multiply the rises of
 * the coefficients. So a slope is never a difference of rounded sums, which float32 cannot afford
 * where knots are close. A line holds a group of centres here, with a quad for each. */
#ifndef DPF_CPU_MOMENTS_H
#define DPF_CPU_MOMENTS_H

#include "pairs.h"
#include "product.h"
#include "ramps.h"

enum {
  GROUP_CENTRES = LINE_LANES / 4,
  BLOCK_MOMENTS = 64 /* as many as go through a product at once, from the first-level cache */
};

/* How a centre sees the neighbours of one kind. */
typedef struct {
  quad avg, inverse_std;
  int sel;
  ramp_table ramps;
  linear_map rises; /* from moments to T */
  int first_line;   /* in moments_work */
} neighbour_plan;

typedef struct {
  int kind_count, width, line_count;
  neighbour_plan *neighbours; /* by kind */
  quad *constants;            /* [width] */
} moments_plan;

/* Of one group. A neighbour on interval k adds its row to `risen` line k, which stands for all the
 * moments up to k, and its share of the row to each of the next seven `rising` lines. */
typedef struct {
  line *risen, *rising; /* all zero between groups */
  line *by_risen, *by_rising;
  line *t;      /* [width]: T, or the gradient by it */
  int *reached; /* [group][kind]: the number of moments in use */
  /* By neighbour. Finding these in a loop of their own halves the chains of dependent steps. */
  ramps *shares, *slopes;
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

static bool plan_moments(moments_plan *plan, const dpf_model *model, const dpf_kinds *kinds,
                         const dpf_tables *tables, int centre_kind, dpf_pool *pool) {
  const dpf_descriptor *descriptor = model->parts;
  const int kind_count = kinds->kind_count, width = descriptor->width;
  *plan = (moments_plan){.kind_count = kind_count,
                         .width = width,
                         .neighbours = dpf_pool_take(pool, kind_count, sizeof *plan->neighbours),
                         .constants = dpf_pool_take(pool, width, sizeof *plan->constants)};
  if (!plan->neighbours || !plan->constants) return false;
  for (int m = 0; m < width; m++)
    for (int c = 0; c < 4; c++)
      plan->constants[m][c] = (real)tables->parts->constants[(centre_kind * width + m) * 4 + c];
  for (int kind = 0; kind < kind_count; kind++) {
    const int type = kinds->type_of_kind[kind];
    const dpf_type_pair *pair =
        dpf_pair_of(model, descriptor, kinds->type_of_kind[centre_kind], type);
    const dpf_spline *spline = &tables->parts->pairs[centre_kind * kind_count + kind].spline;
    neighbour_plan *seen = &plan->neighbours[kind];
    for (int c = 0; c < 4; c++) {
      seen->avg[c] = (real)pair->avg[c];
      seen->inverse_std[c] = (real)(1 / pair->std[c]);
    }
    seen->sel = descriptor->sel[type];
    seen->first_line = plan->line_count;
    plan->line_count += whole_panels(spline->interval_count + DEGREE);
    if (!plan_ramps(&seen->ramps, spline, pool) || !plan_rises(&seen->rises, spline, width, pool))
      return false;
  }
  return true;
}

static bool allocate_moments_work(moments_work *work, const moments_plan *largest,
                                  int pair_capacity, dpf_pool *pool) {
  *work = (moments_work){
      .risen = dpf_pool_take(pool, largest->line_count, sizeof(line)),
      .rising = dpf_pool_take(pool, largest->line_count, sizeof(line)),
      .by_risen = dpf_pool_take(pool, largest->line_count, sizeof(line)),
      .by_rising = dpf_pool_take(pool, largest->line_count, sizeof(line)),
      .t = dpf_pool_take(pool, whole_panels(largest->width), sizeof(line)),
      .reached = dpf_pool_take(pool, LINE_LANES / GROUP_CENTRES * largest->kind_count, sizeof(int)),
      .shares = dpf_pool_take(pool, pair_capacity, sizeof(ramps)),
      .slopes = dpf_pool_take(pool, pair_capacity, sizeof(ramps))};
  return work->risen && work->rising && work->by_risen && work->by_rising && work->t &&
         work->reached && work->shares && work->slopes;
}

static int *reached_by(const moments_plan *plan, const moments_work *work, int group) {
  return work->reached + group * plan->kind_count;
}

/* Adds the rows of the batch's centre i to its group's moments, and notes their intervals. */
static void add_moments(const moments_plan *plan, moments_work *work, pair_list *pairs, int i,
                        const quad *rows) {
  const int place = i % GROUP_CENTRES;
  int *reached = reached_by(plan, work, i / GROUP_CENTRES);
  int *intervals = pairs->intervals + pairs->starts[i];
  ramps *shares = work->shares;
  for (int kind = 0; kind < plan->kind_count; kind++) {
    const neighbour_plan seen = plan->neighbours[kind];
    const int count = pairs->counts[i * plan->kind_count + kind];
    line *risen = work->risen + seen.first_line, *rising = work->rising + seen.first_line;
    int highest = 0;
    for (int n = 0; n < count; n++) {
      intervals[n] = find_interval(&seen.ramps, rows[n][0]);
      highest = larger(highest, intervals[n]);
    }
    reached[kind] = larger(reached[kind], highest + ORDER);
    risen[0].quads[place] = (real)(count - seen.sel) * seen.avg * seen.inverse_std;
    for (int n = 0; n < count; n++)
      evaluate_ramps(&seen.ramps, intervals[n], rows[n][0], &shares[n], NULL);
    for (int n = 0; n < count; n++) {
      const int interval = intervals[n];
      const quad normalised = (rows[n] - seen.avg) * seen.inverse_std;
      risen[interval].quads[place] += normalised;
      for (int k = 1; k < ORDER; k++)
        rising[interval + k].quads[place] += shares[n].values[k] * normalised;
    }
    rows += count;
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

/* Fills a group's lanes of the batch's T, which is [width][4], and clears the moments. */
static void moments_to_t(const moments_plan *plan, moments_work *work, int group, int centre_count,
                         line (*t)[4]) {
  for (int m = 0; m < plan->width; m++)
    for (int place = 0; place < GROUP_CENTRES; place++)
      work->t[m].quads[place] = plan->constants[m];
  for (int kind = 0; kind < plan->kind_count; kind++) {
    const neighbour_plan *seen = &plan->neighbours[kind];
    const int count = reached_by(plan, work, group)[kind];
    line *moments = work->rising + seen->first_line;
    complete_moments(work->risen + seen->first_line, moments, count);
    for (int k = 0; k < count; k += BLOCK_MOMENTS)
      multiply_part(&seen->rises.forward, plan->width,
                    (range){k, smaller(k + BLOCK_MOMENTS, count)}, moments, work->t,
                    divide_up(4 * centre_count, LANES), ADD);
    memset(moments, 0, count * sizeof *moments);
  }
  for (int m = 0; m < plan->width; m++) {
    const real *from = work->t[m].lanes;
    line *to = t[m];
    INDEPENDENT_LANES
    for (int place = 0; place < GROUP_CENTRES; place++)
      for (int c = 0; c < 4; c++) to[c].lanes[group * GROUP_CENTRES + place] = from[4 * place + c];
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
                  divide_up(4 * centre_count, LANES), OVERWRITE);
    for (int k = 0; k < count; k++)
      for (int v = 0; v < LINE_VECTORS; v++)
        by_risen[k].vectors[v] = sum.vectors[v] += by_rising[k].vectors[v];
  }
}

/* From the gradient by its group's moments to the gradient by the rows of centre i. */
static void find_row_gradients(const moments_plan *plan, const moments_work *work,
                               const pair_list *pairs, int i, const quad *rows, quad *by_rows) {
  const int place = i % GROUP_CENTRES;
  const int *intervals = pairs->intervals + pairs->starts[i];
  ramps *shares = work->shares, *slopes = work->slopes;
  for (int kind = 0; kind < plan->kind_count; kind++) {
    const neighbour_plan seen = plan->neighbours[kind];
    const int count = pairs->counts[i * plan->kind_count + kind];
    const line *by_risen = work->by_risen + seen.first_line;
    const line *by_rising = work->by_rising + seen.first_line;
    for (int n = 0; n < count; n++)
      evaluate_ramps(&seen.ramps, intervals[n], rows[n][0], &shares[n], &slopes[n]);
    for (int n = 0; n < count; n++) {
      const line *by_shares = by_rising + intervals[n];
      quad value = by_risen[intervals[n]].quads[place], slope = {0};
      for (int k = 1; k < ORDER; k++) {
        value += shares[n].values[k] * by_shares[k].quads[place];
        slope += slopes[n].values[k] * by_shares[k].quads[place];
      }
      slope *= (rows[n] - seen.avg) * seen.inverse_std;
      const real by_s = (slope[0] + slope[2]) + (slope[1] + slope[3]);
      by_rows[n] = value * seen.inverse_std + (quad){by_s};
    }
    rows += count;
    by_rows += count;
    intervals += count;
  }
}

#endif
