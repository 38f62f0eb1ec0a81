/* Access to an op's rows, and the ops that the CPU and the GPU run alike, one row at a time. */
#ifndef DPF_GRAPH_ROW_OPS_H
#define DPF_GRAPH_ROW_OPS_H

#include "graph/bound_op.h"

/* In CUDA nothing else tells these functions their precision. */
#ifdef __CUDACC__
#define DPF_IN_REAL(function) function<real>
#else
#define DPF_IN_REAL(function) function
#endif

/* NULL if there is no such input. */
DPF_FORMULA const real *dpf_row_of(const dpf_input *input, size_t row) {
  if (!input->data) return NULL;
  return (const real *)input->data + (input->rows ? (size_t)input->rows[row] : row) * input->width;
}

DPF_FORMULA void dpf_store(const dpf_output *output, size_t row, int column, real value) {
  const size_t at = row * output->width + column;
  if (output->residual) value += ((const real *)output->residual)[at];
  if (output->data) ((real *)output->data)[at] = value;
}

/* An edge's geometry is worked out in double: it is little work, and all else rests on it. */
typedef struct {
  double d[3], r, inverse; /* inverse = 1 / (r + protection) */
  double w, w_slope;
  double env_mat[4];
  const double *std;
} dpf_edge_geometry;

#define DPF_DIRECTION_FLOOR 1e-6 /* A */

DPF_FORMULA dpf_edge_geometry dpf_geometry_of(const dpf_bound_op *op, size_t edge) {
  const dpf_cutoff *cutoff = &op->set.cutoff;
  const dpf_site *center = &op->frame.sites[op->edges.maps[DPF_TO_CENTER].targets[edge]];
  const double *avg = (const double *)op->constants[DPF_WEIGHTS] + 8 * center->type;
  dpf_edge_geometry g;
  g.r = sqrt(dpf_separation(center, &op->frame.sites[op->edges.neighbors[edge]], g.d));
  g.inverse = 1 / (g.r + cutoff->protection);
  g.std = avg + 4;
  if (op->set.exp_switch) {
    const double rate = 20 / cutoff->start, exponent = exp(rate * (g.r - cutoff->start));
    g.w = exp(-exponent);
    g.w_slope = g.w > 0 ? -rate * exponent * g.w : 0;
  } else {
    real slope;
    g.w = dpf_switch((real)g.r, (real)cutoff->start, (real)(1 / cutoff->width), &slope);
    g.w_slope = slope;
  }
  for (int c = 0; c < 4; c++)
    g.env_mat[c] = (g.w * g.inverse * (c ? g.inverse * g.d[c - 1] : 1) - avg[c]) / g.std[c];
  return g;
}

DPF_FORMULA void dpf_geometry_row(const dpf_bound_op *op, size_t edge) {
  const dpf_edge_geometry g = DPF_IN_REAL(dpf_geometry_of)(op, edge);
  const dpf_output *out = op->out;
  const double per_length = 1 / (g.r + DPF_DIRECTION_FLOOR);
  dpf_store(&out[DPF_DISTANCE], edge, 0, (real)g.r);
  dpf_store(&out[DPF_SWITCH], edge, 0, (real)g.w);
  dpf_store(&out[DPF_ENV_RADIAL], edge, 0, (real)g.env_mat[0]);
  for (int c = 0; c < 4; c++) dpf_store(&out[DPF_ENV_MAT], edge, c, (real)g.env_mat[c]);
  for (int c = 0; c < 3; c++) {
    dpf_store(&out[DPF_ENV_VECTOR], edge, c, (real)g.env_mat[c + 1]);
    dpf_store(&out[DPF_SWITCHED_VECTOR], edge, c, (real)(g.w * g.env_mat[c + 1]));
    dpf_store(&out[DPF_DIRECTION], edge, c, (real)(g.d[c] * per_length));
  }
}

DPF_FORMULA void dpf_geometry_backward_row(const dpf_bound_op *op, size_t edge) {
  double grad[DPF_GEOMETRY_OUTPUTS][4] = {{0}};
  DPF_UNROLL
  for (int o = 0; o < DPF_GEOMETRY_OUTPUTS; o++) {
    const real *row = DPF_IN_REAL(dpf_row_of)(&op->in[o], edge);
    for (int c = 0; c < dpf_geometry_width(o); c++) grad[o][c] = row ? row[c] : 0;
  }
  const dpf_edge_geometry g = DPF_IN_REAL(dpf_geometry_of)(op, edge);
  const double per_length = 1 / (g.r + DPF_DIRECTION_FLOOR), squared = g.inverse * g.inverse;
  const double grad_s = (grad[DPF_ENV_RADIAL][0] + grad[DPF_ENV_MAT][0]) / g.std[0];
  double grad_w = grad[DPF_SWITCH][0], grad_r = grad[DPF_DISTANCE][0], along = 0, across[3];
  for (int c = 0; c < 3; c++) {
    const double grad_vector =
        (grad[DPF_ENV_VECTOR][c] + grad[DPF_ENV_MAT][c + 1] + g.w * grad[DPF_SWITCHED_VECTOR][c]) /
        g.std[c + 1];
    grad_w += grad[DPF_SWITCHED_VECTOR][c] * g.env_mat[c + 1];
    grad_r -= grad[DPF_DIRECTION][c] * g.d[c] * per_length * per_length;
    along += grad_vector * g.d[c];
    across[c] = grad_vector * g.w * squared + grad[DPF_DIRECTION][c] * per_length;
  }
  grad_w += grad_s * g.inverse + along * squared;
  grad_r += grad_w * g.w_slope - (grad_s + 2 * along * g.inverse) * g.w * squared;
  for (int c = 0; c < 3; c++)
    dpf_store(op->out, edge, c, (real)(grad_r * g.d[c] / g.r + across[c]));
}

DPF_INLINE int dpf_active_type_key(const dpf_bound_op *op, size_t row) {
  const dpf_site *sites = op->frame.sites;
  const dpf_map *maps = op->edges.maps;
  const int *neighbors = op->edges.neighbors;
  if (op->op.rows < DPF_EDGES) return sites[row].type;
  const bool on_angles = op->op.rows >= DPF_ANGLES;
  const int first =
      on_angles ? neighbors[maps[DPF_TO_FIRST].targets[row]] : maps[DPF_TO_CENTER].targets[row];
  const int second = neighbors[on_angles ? (size_t)maps[DPF_TO_SECOND].targets[row] : row];
  return sites[first].type * op->active_count + sites[second].type;
}

/* NULL stands for zeros. */
DPF_INLINE const double *dpf_looked_up(const dpf_bound_op *op, size_t row) {
  const double *table = (const double *)op->constants[DPF_WEIGHTS];
  const size_t width = op->out[0].width;
  if (op->op.key == DPF_FPARAM) return op->frame.fparam;
  if (op->op.key == DPF_APARAM) return op->frame.aparam + row * width;
  const int key = op->op.key == DPF_BY_CHARGE ? (int)op->frame.charge_spin[0] - DPF_LEAST_CHARGE
                  : op->op.key == DPF_BY_SPIN ? (int)op->frame.charge_spin[1]
                                              : dpf_active_type_key(op, row);
  return key < 0 ? NULL : table + key * width;
}

#endif
