/* From a centre's environment to its moments and T, as tables.h defines them, and back.
 *
 * Here a line holds a group of centres, four lanes each. A neighbour then adds to eight quads. */
#ifndef DPF_CPU_MOMENTS_H
#define DPF_CPU_MOMENTS_H

#include "basis.h"
#include "pairs.h"
#include "product.h"

/* Moments go in blocks, and products cover only the part of a block that a group has reached. */
enum { GROUP_CENTRES = LINE_LANES / 4, BLOCK_MOMENTS = 8 * PANEL_ROWS };

/* How a centre sees the neighbours of one kind. */
typedef struct {
  quad avg, inverse_std;
  spline_basis basis;
  int sel;
  int first_moment; /* at a block */
} neighbour_plan;

typedef struct {
  int kind_count, width, block_count;
  neighbour_plan *neighbours; /* by kind */
  linear_map *blocks;         /* from moments to T */
  quad *constants;            /* [width] */
} moments_plan;

typedef struct {
  line *moments; /* all zero between groups */
  line *by_moments;
  line *t;           /* [width]: a group's T, or the gradient by it */
  uint64_t *reached; /* [group][block]: a bit for each moment; the top bits run into the next */
} moments_work;

static int block_count_of(const dpf_spline *spline) {
  return divide_up(spline->interval_count + DEGREE, BLOCK_MOMENTS);
}

static bool plan_blocks(moments_plan *plan, const dpf_spline *spline, dpf_pool *pool) {
  const int count = spline->interval_count + DEGREE;
  for (int first = 0; first < count; first += BLOCK_MOMENTS)
    if (!plan_linear_map(&plan->blocks[plan->block_count++],
                         spline->coefficients + (size_t)first * plan->width,
                         smaller(BLOCK_MOMENTS, count - first), plan->width, pool))
      return false;
  return true;
}

static bool plan_moments(moments_plan *plan, const dpf_model *model, const dpf_kinds *kinds,
                         const dpf_tables *tables, int centre_kind, dpf_pool *pool) {
  const dpf_descriptor *descriptor = &model->descriptor;
  const int kind_count = kinds->kind_count, width = descriptor->width;
  const dpf_spline *splines = &tables->splines[centre_kind * kind_count];
  int block_count = 0;
  for (int kind = 0; kind < kind_count; kind++) block_count += block_count_of(&splines[kind]);
  *plan = (moments_plan){.kind_count = kind_count,
                         .width = width,
                         .neighbours = dpf_pool_take(pool, kind_count, sizeof *plan->neighbours),
                         .blocks = dpf_pool_take(pool, block_count, sizeof *plan->blocks),
                         .constants = dpf_pool_take(pool, width, sizeof *plan->constants)};
  if (!plan->neighbours || !plan->blocks || !plan->constants) return false;
  for (int m = 0; m < width; m++)
    for (int c = 0; c < 4; c++)
      plan->constants[m][c] = (real)tables->constants[(centre_kind * width + m) * 4 + c];
  for (int kind = 0; kind < kind_count; kind++) {
    const int type = kinds->type_of_kind[kind];
    const dpf_type_pair *pair =
        &descriptor->pairs[kinds->type_of_kind[centre_kind] * model->type_count + type];
    neighbour_plan *neighbour = &plan->neighbours[kind];
    neighbour->sel = descriptor->sel[type];
    neighbour->first_moment = plan->block_count * BLOCK_MOMENTS;
    for (int c = 0; c < 4; c++) {
      neighbour->avg[c] = (real)pair->avg[c];
      neighbour->inverse_std[c] = (real)(1 / pair->std[c]);
    }
    if (!plan_basis(&neighbour->basis, &splines[kind], pool) ||
        !plan_blocks(plan, &splines[kind], pool))
      return false;
  }
  return true;
}

static bool allocate_moments_work(moments_work *work, int width, int most_blocks, dpf_pool *pool) {
  *work = (moments_work){dpf_pool_take(pool, most_blocks, BLOCK_MOMENTS * sizeof(line)),
                         dpf_pool_take(pool, most_blocks, BLOCK_MOMENTS * sizeof(line)),
                         dpf_pool_take(pool, whole_panels(width), sizeof(line)),
                         dpf_pool_take(pool, 4 * (size_t)most_blocks, sizeof(uint64_t))};
  return work->moments && work->by_moments && work->t && work->reached;
}

static uint64_t *reached_by(const moments_plan *plan, const moments_work *work, int group) {
  return work->reached + group * plan->block_count;
}

/* The moments of a block from the first to the last that a group has reached. */
static range reached_part(const uint64_t *reached, int block) {
  const uint64_t carried = block > 0 ? reached[block - 1] >> BLOCK_MOMENTS : 0;
  const uint64_t bits = (reached[block] | carried) & ((UINT64_C(1) << BLOCK_MOMENTS) - 1);
  return bits ? (range){__builtin_ctzll(bits), 64 - __builtin_clzll(bits)} : (range){0, 0};
}

/* Adds the rows of the batch's centre i to its group's moments, and notes their intervals. */
static void add_moments(const moments_plan *plan, moments_work *work, pair_list *pairs, int i,
                        const quad *rows) {
  const int place = i % GROUP_CENTRES;
  uint64_t *reached = reached_by(plan, work, i / GROUP_CENTRES);
  int *intervals = pairs->intervals + pairs->starts[i];
  for (int kind = 0; kind < plan->kind_count; kind++) {
    const neighbour_plan seen = plan->neighbours[kind];
    const int count = pairs->counts[i * plan->kind_count + kind];
    line *moments = work->moments + seen.first_moment;
    moments[0].quads[place] = (real)(count - seen.sel) * seen.avg * seen.inverse_std;
    reached[seen.first_moment / BLOCK_MOMENTS] |= 1;
    for (int n = 0; n < count; n++) {
      intervals[n] = find_interval(&seen.basis, rows[n][0]);
      const unsigned first = seen.first_moment + intervals[n];
      reached[first / BLOCK_MOMENTS] |= ((UINT64_C(1) << ORDER) - 1) << first % BLOCK_MOMENTS;
    }
    for (int n = 0; n < count; n++) {
      functions basis;
      evaluate_piece(&seen.basis.pieces[intervals[n]], rows[n][0], &basis, NULL);
      const quad normalised = (rows[n] - seen.avg) * seen.inverse_std;
      line *alive = moments + intervals[n];
      for (int k = 0; k < ORDER; k++) alive[k].quads[place] += basis.values[k] * normalised;
    }
    rows += count;
    intervals += count;
  }
}

/* Fills a group's lanes of the batch's T, which is [width][4], and clears the moments. */
static void moments_to_t(const moments_plan *plan, moments_work *work, int group, int centre_count,
                         line (*t)[4]) {
  for (int m = 0; m < plan->width; m++)
    for (int place = 0; place < GROUP_CENTRES; place++)
      work->t[m].quads[place] = plan->constants[m];
  for (int block = 0; block < plan->block_count; block++) {
    const range part = reached_part(reached_by(plan, work, group), block);
    if (part.begin == part.end) continue;
    line *moments = work->moments + block * BLOCK_MOMENTS;
    multiply_part(&plan->blocks[block].forward, (range){0, plan->width}, part, moments, work->t,
                  divide_up(4 * centre_count, LANES), ADD);
    memset(moments + part.begin, 0, (part.end - part.begin) * sizeof *moments);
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
  for (int block = 0; block < plan->block_count; block++) {
    range part = reached_part(reached_by(plan, work, group), block);
    part.begin -= part.begin % PANEL_ROWS;
    multiply_part(&plan->blocks[block].backward, part, (range){0, plan->width}, work->t,
                  work->by_moments + block * BLOCK_MOMENTS, divide_up(4 * centre_count, LANES),
                  OVERWRITE);
  }
}

/* From the gradient by its group's moments to the gradient by the rows of centre i. */
static void find_row_gradients(const moments_plan *plan, const moments_work *work,
                               const pair_list *pairs, int i, const quad *rows, quad *by_rows) {
  const int place = i % GROUP_CENTRES;
  const int *intervals = pairs->intervals + pairs->starts[i];
  for (int kind = 0, n = 0; kind < plan->kind_count; kind++) {
    const neighbour_plan seen = plan->neighbours[kind];
    for (const int end = n + pairs->counts[i * plan->kind_count + kind]; n < end; n++) {
      functions basis, steps;
      evaluate_piece(&seen.basis.pieces[intervals[n]], rows[n][0], &basis, &steps);
      const line *alive = work->by_moments + seen.first_moment + intervals[n];
      quad value = basis.values[0] * alive[0].quads[place], slope = {0};
      for (int k = 1; k < ORDER; k++) {
        value += basis.values[k] * alive[k].quads[place];
        slope += steps.values[k - 1] * (alive[k].quads[place] - alive[k - 1].quads[place]);
      }
      slope *= (rows[n] - seen.avg) * seen.inverse_std;
      by_rows[n] = value * seen.inverse_std + (quad){slope[0] + slope[1] + slope[2] + slope[3]};
    }
  }
}

#endif
