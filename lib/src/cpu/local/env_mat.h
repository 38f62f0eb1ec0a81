/* A center's rows of the environment matrix in the working precision, and the chain rule back. */
#ifndef DPF_CPU_LOCAL_ENV_MAT_H
#define DPF_CPU_LOCAL_ENV_MAT_H

#include "cpu/local/pairs.h"
#include "formulas/spline.h"

/* Arrays by pair. The arguments are the splines'. */
typedef struct {
  quad *rows, *grad_rows;
  real *arguments, *argument_slopes, *grad_arguments;
  real *inverse_r, *s_slopes;
} environment;

static environment carve_environment(arena *from, int pair_count) {
  const int count = round_up(pair_count, LANES);
  environment carved;
  carved.rows = carve(from, count, sizeof(quad));
  carved.grad_rows = carve(from, count, sizeof(quad));
  carved.arguments = carve(from, count, sizeof(real));
  carved.argument_slopes = carve(from, count, sizeof(real));
  carved.grad_arguments = carve(from, count, sizeof(real));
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
    const real *rows = (real *)(from->rows + p), *grad_rows = (real *)(from->grad_rows + p);
    const real *inverse_r = from->inverse_r + p, *s_slopes = from->s_slopes + p;
    const real *grad_arguments = from->grad_arguments + p, *slopes = from->argument_slopes + p;
    real *grad_x = pairs->grad_d[0] + p, *grad_y = pairs->grad_d[1] + p,
         *grad_z = pairs->grad_d[2] + p;
    INDEPENDENT_LANES
    for (int l = 0; l < LANES; l++) {
      real grad_d[3];
      dpf_environment_gradient(&cutoff, (const real[3]){x[l], y[l], z[l]}, rows[4 * l],
                               inverse_r[l], s_slopes[l], grad_rows + 4 * l,
                               grad_arguments[l] * slopes[l], grad_d);
      grad_x[l] = grad_d[0];
      grad_y[l] = grad_d[1];
      grad_z[l] = grad_d[2];
    }
  }
}

#endif
