/* A centre's rows of the environment matrix in the working precision, and the chain rule back. */
#ifndef DPF_CPU_LOCAL_ENV_MAT_H
#define DPF_CPU_LOCAL_ENV_MAT_H

#include "cpu/local/pairs.h"
#include "formulas/spline.h"

/* Arrays by pair. The arguments are the splines'. */
typedef struct {
  quad *rows, *by_rows;
  real *arguments, *argument_slopes, *by_arguments;
  real *inverse_r, *s_slopes;
} environment;

static environment carve_environment(room *from, int pair_count) {
  const int count = round_up(pair_count, LANES);
  environment carved;
  carved.rows = carve(from, count, sizeof(quad));
  carved.by_rows = carve(from, count, sizeof(quad));
  carved.arguments = carve(from, count, sizeof(real));
  carved.argument_slopes = carve(from, count, sizeof(real));
  carved.by_arguments = carve(from, count, sizeof(real));
  carved.inverse_r = carve(from, count, sizeof(real));
  carved.s_slopes = carve(from, count, sizeof(real));
  return carved;
}

ALWAYS_INLINE void find_arguments(real shift, const environment *at, int p) {
  const real *rows = (real *)(at->rows + p), *inverse_r = at->inverse_r + p;
  const real *s_slopes = at->s_slopes + p;
  real *arguments = at->arguments + p, *slopes = at->argument_slopes + p;
  INDEPENDENT_LANES
  for (int l = 0; l < LANES; l++)
    arguments[l] = dpf_spline_argument(shift, rows[4 * l], inverse_r[l], s_slopes[l], slopes + l);
}

static void find_environment(dpf_cutoff cutoff, real shift, const pair_list *pairs,
                             const environment *out) {
  for (int p = 0; p < pairs->count; p += LANES) {
    const real *x = pairs->d[0] + p, *y = pairs->d[1] + p, *z = pairs->d[2] + p;
    real *rows = (real *)(out->rows + p), *inverse_r = out->inverse_r + p;
    real *s_slopes = out->s_slopes + p;
    INDEPENDENT_LANES
    for (int l = 0; l < LANES; l++)
      dpf_environment(&cutoff, (const real[3]){x[l], y[l], z[l]}, rows + 4 * l, inverse_r + l,
                      s_slopes + l);
    /* GCC vectorises that loop only with this test outside it. */
    if (shift == 0) find_arguments(0, out, p);
    else find_arguments(shift, out, p);
  }
}

static void find_pair_forces(dpf_cutoff cutoff, const environment *from, const pair_list *pairs) {
  for (int p = 0; p < pairs->count; p += LANES) {
    const real *x = pairs->d[0] + p, *y = pairs->d[1] + p, *z = pairs->d[2] + p;
    const real *rows = (real *)(from->rows + p), *by_rows = (real *)(from->by_rows + p);
    const real *inverse_r = from->inverse_r + p, *s_slopes = from->s_slopes + p;
    const real *by_arguments = from->by_arguments + p, *slopes = from->argument_slopes + p;
    real *by_x = pairs->by_d[0] + p, *by_y = pairs->by_d[1] + p, *by_z = pairs->by_d[2] + p;
    INDEPENDENT_LANES
    for (int l = 0; l < LANES; l++) {
      real by_d[3];
      dpf_environment_gradient(&cutoff, (const real[3]){x[l], y[l], z[l]}, rows[4 * l],
                               inverse_r[l], s_slopes[l], by_rows + 4 * l,
                               by_arguments[l] * slopes[l], by_d);
      by_x[l] = by_d[0];
      by_y[l] = by_d[1];
      by_z[l] = by_d[2];
    }
  }
}

#endif
