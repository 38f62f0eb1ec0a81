/* DPF_BILINEAR. Two vectors of a block's channels go through its terms at once. */
#ifndef DPF_CPU_GRAPH_BILINEAR_H
#define DPF_CPU_GRAPH_BILINEAR_H

#include "cpu/graph/rows.h"

typedef struct {
  const int *starts, *blocks;
  const real *factors;
  int channels, outputs;
} term_list;

typedef struct {
  simd low, high;
} vector_pair;

/* Of the `left` channels that x and y start at. */
ALWAYS_INLINE vector_pair sum_terms(term_list list, int o, dpf_bilinear_form form, const real *x,
                                    const real *y, int left) {
  vector_pair sum = {{0}, {0}};
  for (int t = list.starts[o]; t < list.starts[o + 1]; t++) {
    const real *first = x + list.blocks[2 * t] * list.channels;
    simd low = broadcast(list.factors[t] * (form == DPF_SCALING ? y[list.blocks[2 * t + 1]] : 1));
    simd high = low;
    if (form != DPF_SCALING && y) {
      const real *second = y + list.blocks[2 * t + 1] * list.channels;
      low *= load_lanes(second, left);
      if (left > LANES) high *= load_lanes(second + LANES, left - LANES);
    }
    sum.low += low * load_lanes(first, left);
    if (left > LANES) sum.high += high * load_lanes(first + LANES, left - LANES);
  }
  return sum;
}

/* Returns what is still to be summed across lanes. */
ALWAYS_INLINE simd add_channels(term_list list, int o, dpf_bilinear_form form, const real *x,
                                const real *y, output_rows out, int c, int left) {
  const vector_pair sum =
      sum_terms(list, o, form, x + c, y && form != DPF_SCALING ? y + c : y, left);
  if (form == DPF_CONTRACTING) return sum.low + sum.high;
  store_some(out, 0, o * list.channels + c, left, sum.low);
  if (left > LANES) store_some(out, 0, o * list.channels + c + LANES, left - LANES, sum.high);
  return (simd){0};
}

/* `out` starts at the row. */
ALWAYS_INLINE void bilinear_row(term_list list, dpf_bilinear_form form, const real *x,
                                const real *y, output_rows out) {
  for (int o = 0; o < list.outputs; o++) {
    if (out.residual == out.data && list.starts[o] == list.starts[o + 1]) continue;
    simd sum = {0};
    int c = 0;
    for (; c + 2 * LANES <= list.channels; c += 2 * LANES)
      sum += add_channels(list, o, form, x, y, out, c, 2 * LANES);
    if (c < list.channels) sum += add_channels(list, o, form, x, y, out, c, list.channels - c);
    if (form == DPF_CONTRACTING) out.data[o] = total(sum) + or_zero(out.residual, o);
  }
}

/* With one channel, the forms are alike. */
static void bilinear_numbers(term_list list, const real *x, const real *y, output_rows out) {
  for (int o = 0; o < list.outputs; o++) {
    real sum = or_zero(out.residual, o);
    for (int t = list.starts[o]; t < list.starts[o + 1]; t++)
      sum += list.factors[t] * x[list.blocks[2 * t]] * or_one(y, list.blocks[2 * t + 1]);
    out.data[o] = sum;
  }
}

ALWAYS_INLINE void bilinear_rows(const dpf_bound_op *op, range targets, dpf_bilinear_form form,
                                 int channels) {
  const int width = op->out[0].width;
  const term_list list = {op->constants[DPF_TERM_STARTS], op->constants[DPF_TERM_BLOCKS],
                          op->constants[DPF_TERM_FACTORS], channels,
                          form == DPF_CONTRACTING ? width : width / channels};
  const input_rows xs = input_of(op, DPF_X), ys = input_of(op, DPF_Y);
  const output_rows all = output_of(op, 0);
  for (int target = targets.begin; target < targets.end; target++) {
    const dpf_span span = dpf_rows_summed_into(op, target);
    const size_t start = (size_t)target * width;
    output_rows out = {all.data + start, all.residual ? all.residual + start : NULL, width};
    if (span.count == 0) begin_rows(op, 0, target, 1);
    prefetch_later(out.data, width);
    for (int row = span.first; row < span.first + span.count; row++, out.residual = out.data) {
      const real *x = row_at(xs, row), *y = ys.data ? row_at(ys, row) : NULL;
      if (!xs.map) prefetch_later(x, xs.width);
      if (y && !ys.map) prefetch_later(y, ys.width);
      if (channels == 1) bilinear_numbers(list, x, y, out);
      else if (y) bilinear_row(list, form, x, y, out);
      else bilinear_row(list, DPF_BY_CHANNEL, x, NULL, out);
    }
  }
}

/* DPA-4's usual width is compiled in, which leaves a block no loop over its channels. */
ALWAYS_INLINE void bilinear_in_form(const dpf_bound_op *op, range targets, dpf_bilinear_form form) {
  enum { USUAL_CHANNELS = 32 };
  if (op->op.count == USUAL_CHANNELS) bilinear_rows(op, targets, form, USUAL_CHANNELS);
  else bilinear_rows(op, targets, form, op->op.count);
}

static void run_bilinear(const dpf_bound_op *op, range targets) {
  if (op->op.variant == DPF_SCALING) bilinear_in_form(op, targets, DPF_SCALING);
  else if (op->op.variant == DPF_CONTRACTING) bilinear_in_form(op, targets, DPF_CONTRACTING);
  else bilinear_in_form(op, targets, DPF_BY_CHANNEL);
}

#endif
