/* activation.h's formulas on vectors, and on lines. */
#ifndef DPF_CPU_SIMD_ACTIVATE_H
#define DPF_CPU_SIMD_ACTIVATE_H

#include "cpu/simd/tanh.h"
#include "model/model.h"

ALWAYS_INLINE simd if_at_least(simd x, real threshold, simd then, simd otherwise) {
#if VECTOR_BYTES == 64 && defined(DPF_SINGLE)
  return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(x, broadcast(threshold), _CMP_GE_OQ), otherwise,
                              then);
#else
  return simd_select((simd_bits)(x >= threshold), then, otherwise);
#endif
}

/* SiLU and both stretches of SiLUT are a few steps from one logistic function, which is half the
 * work of a tanh that keeps its digits near 0. */
ALWAYS_INLINE simd simd_silu(const dpf_activation *activation, simd x, simd *slope) {
  const real threshold = (real)activation->threshold, rate = 2 * (real)activation->steepness;
  const bool caps = activation->kind == DPF_SILUT;
  const simd odds =
      simd_exp(caps ? if_at_least(x, threshold, rate * threshold - rate * x, -x) : -x);
  const simd logistic = 1 / (1 + odds), rest = odds * logistic, silu = x * logistic;
  *slope = silu * rest + logistic;
  if (!caps) return silu;
  *slope = if_at_least(x, threshold, 2 * rate * logistic * rest, *slope);
  return if_at_least(x, threshold, 2 * logistic + (real)(activation->height - 1), silu);
}

/* The activation's kind must be a constant, so that the loops over lanes have no branches. */
ALWAYS_INLINE simd simd_activate(const dpf_activation *activation, simd x, simd *slope) {
  if (activation->kind == DPF_SILU || activation->kind == DPF_SILUT)
    return simd_silu(activation, x, slope);
  const split_vector sum = {x};
  split_vector t, rest, value, slopes;
  INDEPENDENT_LANES
  for (int l = 0; l < LANES; l++) t.lanes[l] = dpf_tanh_argument(activation, sum.lanes[l]);
  t.whole = simd_tanh(t.whole, &rest.whole);
  INDEPENDENT_LANES
  for (int l = 0; l < LANES; l++)
    value.lanes[l] =
        dpf_activate_with(activation, sum.lanes[l], t.lanes[l], rest.lanes[l], &slopes.lanes[l]);
  *slope = slopes.whole;
  return value.whole;
}

ALWAYS_INLINE dpf_activation of_kind(dpf_activation activation, dpf_activation_kind kind) {
  activation.kind = kind;
  return activation;
}

#define ACTIVATION_CASE(constant, function, activation, ...) \
  case constant:                                             \
    function(of_kind(activation, constant), __VA_ARGS__);    \
    break

/* Calls function(activation, ...), inlined for each kind. */
#define FOR_ITS_KIND(function, activation, ...)                       \
  switch ((activation).kind) {                                        \
    ACTIVATION_CASE(DPF_LINEAR, function, activation, __VA_ARGS__);   \
    ACTIVATION_CASE(DPF_TANH, function, activation, __VA_ARGS__);     \
    ACTIVATION_CASE(DPF_RELU, function, activation, __VA_ARGS__);     \
    ACTIVATION_CASE(DPF_RELU6, function, activation, __VA_ARGS__);    \
    ACTIVATION_CASE(DPF_SOFTPLUS, function, activation, __VA_ARGS__); \
    ACTIVATION_CASE(DPF_SIGMOID, function, activation, __VA_ARGS__);  \
    ACTIVATION_CASE(DPF_GELU, function, activation, __VA_ARGS__);     \
    ACTIVATION_CASE(DPF_SILU, function, activation, __VA_ARGS__);     \
    ACTIVATION_CASE(DPF_SILUT, function, activation, __VA_ARGS__);    \
  }

ALWAYS_INLINE void activate_as(dpf_activation activation, const dpf_layer *layer, line *act_slopes,
                               line *state, int vectors) {
  const bool residual = layer->residual;
  for (int n = 0; n < layer->outputs; n++) {
    const real idt = layer->idt ? (real)layer->idt[n] : 1;
    for (int v = 0; v < vectors; v++) {
      simd slope;
      const simd value = simd_activate(&activation, act_slopes[n].vectors[v], &slope);
      act_slopes[n].vectors[v] = slope * idt;
      state[n].vectors[v] = value * idt + (residual ? state[n].vectors[v] : broadcast(0));
    }
  }
}

/* Turns the layer's sums in `act_slopes` into the outputs' slopes by them, and its inputs in
 * `state` into the outputs. */
static inline void activate(const dpf_layer *layer, line *act_slopes, line *state, int vectors) {
  FOR_ITS_KIND(activate_as, layer->activation, layer, act_slopes, state, vectors)
}

#endif
