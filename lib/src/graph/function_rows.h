/* The ops on a few numbers a row, as every back end runs them. They work in double. Where there are
 * `lanes`, each of that many callers does a share. */
#ifndef DPF_GRAPH_FUNCTION_ROWS_H
#define DPF_GRAPH_FUNCTION_ROWS_H

#include "graph/functions.h"
#include "graph/row_ops.h"

/* Of an op that may sum by center, but by no other map. */
DPF_INLINE dpf_span dpf_rows_summed_into(const dpf_bound_op *op, int target) {
  const dpf_span same = {target, 1, 1};
  return op->op.map == DPF_SAME_ROW ? same : op->edges.maps[DPF_TO_CENTER].spans[target];
}

DPF_FORMULA double dpf_entry_at(const dpf_input *input, size_t row, int column) {
  return ((const real *)input->data)[row * input->width + column];
}

DPF_FORMULA void dpf_function_row(const dpf_bound_op *op, size_t row, int lane, int lanes) {
  const double *parameters = (const double *)op->constants[DPF_WEIGHTS];
  for (int c = lane; c < (parameters ? op->op.count : op->in[DPF_X].width); c += lanes) {
    const double x = DPF_IN_REAL(dpf_entry_at)(&op->in[DPF_X], row, parameters ? 0 : c);
    const dpf_sloped y = dpf_function_at(op->op.variant, x, op->op.factor, op->op.count,
                                         parameters ? parameters[c] : 0);
    dpf_store(&op->out[0], row, c, (real)y.value);
    dpf_store(&op->out[1], row, c, (real)y.slope);
  }
}

typedef struct {
  double axes[3][3], length;
} dpf_axes;

/* The shortest turn from the nearer pole, so no direction is singular. */
DPF_FORMULA dpf_axes dpf_axes_of(const dpf_bound_op *op, size_t row) {
  double d[3];
  for (int c = 0; c < 3; c++) d[c] = DPF_IN_REAL(dpf_entry_at)(&op->in[DPF_X], row, c);
  const double length = sqrt(d[0] * d[0] + d[1] * d[1] + d[2] * d[2]);
  const double x = d[0] / length, y = d[1] / length, z = d[2] / length;
  const double sign = z < 0 ? -1 : 1, bend = -1 / (sign + z);
  const dpf_axes frame = {{{x, y, z},
                           {1 + sign * x * x * bend, sign * x * y * bend, -sign * x},
                           {x * y * bend, sign + y * y * bend, -y}},
                          length};
  return frame;
}

DPF_FORMULA void dpf_frame_row(const dpf_bound_op *op, size_t row) {
  const dpf_axes frame = DPF_IN_REAL(dpf_axes_of)(op, row);
  dpf_store(op->out, row, 0, (real)1);
  for (int i = 0; i < 9; i++) dpf_store(op->out, row, 1 + i, (real)frame.axes[i / 3][i % 3]);
}

/* As the vector tilts toward an axis, that axis tilts away, and the other stays. */
DPF_FORMULA void dpf_frame_backward_row(const dpf_bound_op *op, size_t row) {
  const dpf_axes frame = DPF_IN_REAL(dpf_axes_of)(op, row);
  const dpf_input *gradient = &op->in[DPF_GRADIENT];
  double tilts[3] = {0, 0, 0};
  for (int a = 1; a < 3; a++)
    for (int c = 0; c < 3; c++)
      tilts[a] += DPF_IN_REAL(dpf_entry_at)(gradient, row, 1 + c) * frame.axes[a][c] -
                  DPF_IN_REAL(dpf_entry_at)(gradient, row, 1 + 3 * a + c) * frame.axes[0][c];
  for (int c = 0; c < 3; c++)
    dpf_store(op->out, row, c,
              (real)((tilts[1] * frame.axes[1][c] + tilts[2] * frame.axes[2][c]) / frame.length));
}

/* On the GPU the lanes are a warp. */
DPF_INLINE double dpf_join_lanes(double value, bool largest) {
#ifdef __CUDA_ARCH__
  for (int gap = 1; gap < warpSize; gap *= 2) {
    const double other = __shfl_xor_sync(~0u, value, gap);
    value = largest ? fmax(value, other) : value + other;
  }
#endif
  (void)largest;
  return value;
}

/* Either way. */
DPF_FORMULA void dpf_softmax_rows(const dpf_bound_op *op, int center, int lane, int lanes) {
#define ENTRY(slot) DPF_IN_REAL(dpf_entry_at)(&op->in[slot], edge, c)
  const dpf_span edges = op->edges.maps[DPF_TO_CENTER].spans[center];
  const int first = edges.first + lane, end = edges.first + edges.count;
  const bool backward = op->op.kind == DPF_SOFTMAX_BACKWARD;
  for (int c = 0; c < op->in[DPF_X].width; c++) {
    double largest = 0, total = 0, mean = 0;
    for (int edge = first; edge < end; edge += lanes) largest = fmax(largest, ENTRY(DPF_X));
    largest = dpf_join_lanes(largest, true);
    for (int edge = first; edge < end; edge += lanes) {
      const double term = ENTRY(DPF_Y) * exp(ENTRY(DPF_X) - largest);
      total += term;
      if (backward) mean += term * ENTRY(DPF_GRADIENT);
    }
    total = dpf_join_lanes(total, false) +
            ((const double *)op->constants[DPF_SHIFT])[c] * exp(-largest);
    mean = dpf_join_lanes(mean, false) / total;
    for (int edge = first; edge < end; edge += lanes) {
      const double share =
          exp(ENTRY(DPF_X) - largest) / total * (backward ? ENTRY(DPF_GRADIENT) - mean : 1);
      dpf_store(&op->out[0], edge, c, (real)(share * ENTRY(DPF_Y)));
      dpf_store(&op->out[1], edge, c, (real)share);
    }
  }
#undef ENTRY
}

#endif
