/* From DPA-4's descriptor to the terms of an atom's energy. */
#include "graph/models/dpa4_parts.h"

dpf_array dpf_repulsion(dpf_builder *b, const dpf_dpa4_bridge *bridge, dpf_array distance) {
  static const double coulomb = 14.3996, screening_length = 0.88534 * 0.5291772109; /* eV A; A */
  if (!bridge->charges) return 0;
  const int count = b->active_types->active_count;
  const double *charges = dpf_rows_by_active_type(b, bridge->charges, 1);
  double *rates = dpf_filled(b, count * count, 1), *strengths = dpf_filled(b, count * count, 0);
  for (int p = 0; p < count * count; p++) {
    const double first = charges[p / count], second = charges[p % count];
    if (first * second == 0) continue;
    rates[p] = (pow(first, 0.23) + pow(second, 0.23)) / screening_length;
    strengths[p] = coulomb * first * second * rates[p] / 2;
  }
  const dpf_array reduced =
      dpf_times(b, distance, dpf_lookup(b, DPF_EDGES, DPF_BY_ACTIVE_TYPE, 1, rates), 0, 0);
  const dpf_array screened =
      dpf_apply(b, reduced, (dpf_function_terms){.kind = DPF_SCREENED_COULOMB});
  const dpf_array strength = dpf_lookup(b, DPF_EDGES, DPF_BY_ACTIVE_TYPE, 1, strengths);
  return dpf_product(b, (dpf_product_terms){.rows = DPF_EDGES,
                                            .x = dpf_as_is(screened),
                                            .y = dpf_as_is(strength),
                                            .sum_by = DPF_TO_CENTER});
}

static dpf_operand parameter_term(dpf_builder *b, dpf_lookup_key key, dpf_matrix weights, int first,
                                  int count) {
  if (count == 0) return dpf_as_is(0);
  weights.values = dpf_at(weights, first, 0);
  weights.rows = count;
  return dpf_as_is(
      dpf_through(b, dpf_lookup(b, DPF_OWNED, key, count, NULL), weights, DPF_LINEAR, 0));
}

/* Any inputs past those of x are fparam and aparam. */
static dpf_array add_gated_layer(dpf_builder *b, dpf_array x, const dpf_dpa4_gated_layer *layer) {
  const int outputs = layer->weights.columns / 2, inputs = dpf_width_of(b, x);
  const int parameters = layer->weights.rows - inputs;
  const int fparams = parameters ? b->model->fparam_count : 0;
  dpf_array halves[2];
  for (int i = 0; i < 2; i++) {
    const dpf_matrix half = dpf_zero_matrix(b, layer->weights.rows, outputs);
    dpf_add_matrix_to(half, 1, dpf_column_part(layer->weights, i, 2));
    const dpf_operand of_frame = parameter_term(b, DPF_FPARAM, half, inputs, fparams);
    const dpf_operand of_atom =
        parameter_term(b, DPF_APARAM, half, inputs + fparams, parameters - fparams);
    halves[i] = dpf_linear(b, (dpf_linear_terms){.x = x,
                                                 .weights = half.values,
                                                 .outputs = outputs,
                                                 .bias = layer->bias + i * outputs,
                                                 .near = of_frame,
                                                 .far = of_atom,
                                                 .activation.kind = i ? DPF_SILU : DPF_LINEAR});
  }
  return dpf_times(b, halves[0], halves[1], 0, 0);
}

dpf_array dpf_dpa4_entries(dpf_builder *b, const dpf_dpa4 *model, dpf_array x, dpf_array repelled) {
  for (int l = 0; l < model->fitting_count; l++) x = add_gated_layer(b, x, &model->fitting[l]);
  const int width = dpf_width_of(b, x);
  return repelled ? dpf_place(b, repelled, 1, width, width + 1, dpf_place(b, x, 1, 0, width + 1, 0))
                  : x;
}
