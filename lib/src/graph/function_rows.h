/* The ops on a few numbers a row, as every back end runs them. Most work in double. Where there are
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

DPF_FORMULA void dpf_tabulated_row(const dpf_bound_op *op, size_t row, int lane, int lanes) {
  const int width = op->out[op->out[0].data ? 0 : 1].width;
  real u;
  const size_t piece = dpf_even_piece_at(((const real *)op->in[DPF_X].data)[row],
                                         (real)op->op.factor, op->op.count, &u);
  const double *terms = (const double *)op->constants[DPF_RADIAL_TERMS];
  for (int c = lane; c < width; c += lanes) {
    dpf_sloped y = {0, 0};
    for (int power = DPF_POLY_TERMS - 1; power >= 0; power--) {
      y.slope = y.slope * u + y.value;
      y.value = y.value * u + terms[(piece * DPF_POLY_TERMS + power) * width + c];
    }
    dpf_store(&op->out[0], row, c, (real)y.value);
    dpf_store(&op->out[1], row, c, (real)(2 * op->op.factor * y.slope));
  }
}

DPF_FORMULA void dpf_function_row(const dpf_bound_op *op, size_t row, int lane, int lanes) {
  if (op->op.variant == DPF_TABULATED) {
    DPF_IN_REAL(dpf_tabulated_row)(op, row, lane, lanes);
    return;
  }
  const double *parameters = (const double *)op->constants[DPF_WEIGHTS];
  for (int c = lane; c < (parameters ? op->op.count : op->in[DPF_X].width); c += lanes) {
    const double x = DPF_IN_REAL(dpf_entry_at)(&op->in[DPF_X], row, parameters ? 0 : c);
    const dpf_sloped y = dpf_function_at(op->op.variant, x, op->op.factor, op->op.count,
                                         parameters ? parameters[c] : 0);
    dpf_store(&op->out[0], row, c, (real)y.value);
    dpf_store(&op->out[1], row, c, (real)y.slope);
  }
}

/* Fills the axes along and across d, and returns its length. They come by the shortest turn from
 * the nearer pole, so no direction is singular. */
DPF_FORMULA real dpf_fill_frame(const real *d, real axes[3][3]) {
  const real length = sqrt(d[0] * d[0] + d[1] * d[1] + d[2] * d[2]), per_length = 1 / length;
  const real x = d[0] * per_length, y = d[1] * per_length, z = d[2] * per_length;
  const real sign = z < 0 ? -1 : 1, bend = -1 / (sign + z);
  const real frame[3][3] = {{x, y, z},
                            {1 + sign * x * x * bend, sign * x * y * bend, -sign * x},
                            {x * y * bend, sign + y * y * bend, -y}};
  for (int i = 0; i < 9; i++) axes[i / 3][i % 3] = frame[i / 3][i % 3];
  return length;
}

/* Stores the gradient by d, from those by its tilts toward the two axes across it. */
DPF_FORMULA void dpf_store_tilts(const dpf_output *out, size_t row, const real *d,
                                 const real tilts[2]) {
  real axes[3][3];
  const real length = dpf_fill_frame(d, axes);
  for (int c = 0; c < 3; c++)
    dpf_store(out, row, c, (tilts[0] * axes[1][c] + tilts[1] * axes[2][c]) / length);
}

DPF_FORMULA void dpf_frame_row(const dpf_bound_op *op, size_t row) {
  real axes[3][3];
  dpf_fill_frame((const real *)op->in[DPF_X].data + 3 * row, axes);
  dpf_store(op->out, row, 0, (real)1);
  for (int i = 0; i < 9; i++) dpf_store(op->out, row, 1 + i, axes[i / 3][i % 3]);
}

/* As the vector tilts toward an axis, that axis tilts away, and the other stays. */
DPF_FORMULA void dpf_frame_backward_row(const dpf_bound_op *op, size_t row) {
  const real *d = (const real *)op->in[DPF_X].data + 3 * row;
  const real *gradient = (const real *)op->in[DPF_GRADIENT].data + DPF_FRAME_WIDTH * row + 1;
  real axes[3][3], tilts[2] = {0, 0};
  dpf_fill_frame(d, axes);
  for (int a = 1; a < 3; a++)
    for (int c = 0; c < 3; c++)
      tilts[a - 1] += gradient[c] * axes[a][c] - gradient[3 * a + c] * axes[0][c];
  dpf_store_tilts(op->out, row, d, tilts);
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
