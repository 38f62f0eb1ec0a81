/* The activation functions. */
#ifndef DPF_FORMULAS_ACTIVATION_H
#define DPF_FORMULAS_ACTIVATION_H

#include <stdbool.h>

#include "base/portable.h"

typedef enum {
  DPF_LINEAR,
  DPF_TANH,
  DPF_RELU,
  DPF_RELU6,
  DPF_SOFTPLUS,
  DPF_SIGMOID,
  DPF_GELU, /* the form with tanh */
  DPF_SILU,
  DPF_SILUT /* SiLU below `threshold`; from there, tanh(steepness (x - threshold)) + height */
} dpf_activation_kind;

typedef struct {
  dpf_activation_kind kind;
  double threshold, steepness, height;
  double cubic_error; /* DPF_GELU: what a file's rounding adds to the coefficient 0.044715 */
} dpf_activation;

/* All but softplus rest on tanh alone. A back end takes the tanh of this, in its fastest way. */
DPF_FORMULA real dpf_tanh_argument(const dpf_activation *activation, real x) {
  switch (activation->kind) {
    case DPF_TANH:
      return x;
    case DPF_GELU:
      return (real)0.7978845608028654 * x *
             (1 + (real)(0.044715 + activation->cubic_error) * x * x);
    case DPF_SILUT:
      return x < (real)activation->threshold
                 ? x / 2
                 : (real)activation->steepness * (x - (real)activation->threshold);
    default:
      return x / 2;
  }
}

/* ln((1 + t) / 2) for t from 0 to 1, by the series of atanh. Unlike log, it can be vectorised. */
DPF_FORMULA real dpf_log_of_mean_with_1(real t) {
  const real z = (t - 1) / (t + 3);
  real sum = 0;
  DPF_UNROLL
  for (int term = sizeof(real) == sizeof(float) ? 7 : 15; term >= 0; term--)
    sum = sum * (z * z) + (real)(2.0 / (2 * term + 1));
  return z * sum;
}

/* The value and slope at x, given t, the tanh of dpf_tanh_argument. NaN stays NaN. `rest` is
 * 1 - |t| to its own last digits: a large x multiplies it, and so would t's rounding. */
DPF_FORMULA real dpf_activate_with(const dpf_activation *activation, real x, real t, real rest,
                                   real *slope) {
  const real sigmoid = 2 * t < -1 ? rest / 2 : (1 + t) / 2, t_slope = rest * (2 - rest);
  switch (activation->kind) {
    case DPF_LINEAR:
      *slope = 1;
      return x;
    case DPF_TANH:
      *slope = 1 - t * t;
      return t;
    case DPF_RELU:
      *slope = (real)(x > 0);
      return x < 0 ? 0 : x;
    case DPF_RELU6:
      *slope = (real)(x > 0 && x < 6);
      return x < 0 ? 0 : x > 6 ? 6 : x;
    case DPF_SOFTPLUS:
      *slope = sigmoid;
      return (x < 0 ? 0 : x) - dpf_log_of_mean_with_1(fabs(t));
    case DPF_SIGMOID:
      *slope = t_slope / 4;
      return sigmoid;
    case DPF_GELU:
      *slope = sigmoid + x * t_slope * (real)0.3989422804014327 *
                             (1 + (real)(0.134145 + 3 * activation->cubic_error) * x * x);
      return x * sigmoid;
    default: {
      const bool capped = activation->kind == DPF_SILUT && x >= (real)activation->threshold;
      *slope = capped ? (real)activation->steepness * t_slope : sigmoid + x * t_slope / 4;
      return capped ? t + (real)activation->height : x * sigmoid;
    }
  }
}

/* The same from x alone. One exp is faster than the library's tanh, but float32 needs
 * the digits that that keeps near 0. */
DPF_FORMULA real dpf_activate(const dpf_activation *activation, real x, real *slope) {
  const real argument = dpf_tanh_argument(activation, x), rest = 2 / (exp(2 * fabs(argument)) + 1);
  const real t = sizeof(real) == sizeof(float) ? tanh(argument) : copysign(1 - rest, argument);
  return dpf_activate_with(activation, x, t, rest, slope);
}

/* Which smooth stretch of the function x lies on. */
DPF_INLINE int dpf_activation_branch(const dpf_activation *activation, double x) {
  if (activation->kind == DPF_SILUT) return x >= activation->threshold;
  if (activation->kind == DPF_RELU6) return (x > 0) + (x >= 6);
  return activation->kind == DPF_RELU && x > 0;
}

DPF_INLINE bool dpf_activation_is_smooth(const dpf_activation *activation) {
  return dpf_activation_branch(activation, -1e300) == dpf_activation_branch(activation, 1e300);
}

#endif
