/* activation.h's formulas on lines. */
#ifndef DPF_CPU_SIMD_ACTIVATE_H
#define DPF_CPU_SIMD_ACTIVATE_H

#include "cpu/simd/tanh.h"
#include "model/model.h"

/* `kind` must be a constant, so that the loops over lanes have no branches. */
ALWAYS_INLINE void activate_as(dpf_activation_kind kind, const dpf_layer *layer, line *act_slopes,
                               line *state, int vectors) {
  dpf_activation activation = layer->activation;
  activation.kind = kind;
  const bool residual = layer->residual;
  for (int n = 0; n < layer->outputs; n++) {
    const real idt = layer->idt ? (real)layer->idt[n] : 1;
    for (int v = 0; v < vectors; v++) {
      const split_vector sum = {act_slopes[n].vectors[v]};
      split_vector t, rest, value, slope;
      INDEPENDENT_LANES
      for (int l = 0; l < LANES; l++) t.lanes[l] = dpf_tanh_argument(&activation, sum.lanes[l]);
      t.whole = simd_tanh(t.whole, &rest.whole);
      INDEPENDENT_LANES
      for (int l = 0; l < LANES; l++)
        value.lanes[l] = dpf_activate_with(&activation, sum.lanes[l], t.lanes[l], rest.lanes[l],
                                           &slope.lanes[l]);
      act_slopes[n].vectors[v] = slope.whole * idt;
      state[n].vectors[v] = value.whole * idt + (residual ? state[n].vectors[v] : broadcast(0));
    }
  }
}

/* Turns the layer's sums in `act_slopes` into the outputs' slopes by them, and its inputs in
 * `state` into the outputs. */
static void activate(const dpf_layer *layer, line *act_slopes, line *state, int vectors) {
#define AS(kind)                                          \
  case kind:                                              \
    activate_as(kind, layer, act_slopes, state, vectors); \
    break
  switch (layer->activation.kind) {
    AS(DPF_LINEAR);
    AS(DPF_TANH);
    AS(DPF_RELU);
    AS(DPF_RELU6);
    AS(DPF_SOFTPLUS);
    AS(DPF_SIGMOID);
    AS(DPF_GELU);
    AS(DPF_SILU);
    AS(DPF_SILUT);
  }
#undef AS
}

#endif
