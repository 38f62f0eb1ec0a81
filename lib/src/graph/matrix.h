/* Views of weights, to be folded together as a program is built. */
#ifndef DPF_GRAPH_MATRIX_H
#define DPF_GRAPH_MATRIX_H

#include "graph/builder.h"

typedef struct {
  double *values; /* NULL if there is no such matrix */
  int rows, columns, stride;
} dpf_matrix;

static inline double *dpf_at(dpf_matrix m, int row, int column) {
  return m.values + (size_t)row * m.stride + column;
}

/* Part `index` of `count` equal ones. */
static inline dpf_matrix dpf_row_part(dpf_matrix m, int index, int count) {
  return (dpf_matrix){dpf_at(m, m.rows / count * index, 0), m.rows / count, m.columns, m.stride};
}
static inline dpf_matrix dpf_column_part(dpf_matrix m, int index, int count) {
  return (dpf_matrix){dpf_at(m, 0, m.columns / count * index), m.rows, m.columns / count, m.stride};
}

dpf_matrix dpf_zero_matrix(dpf_builder *b, int rows, int columns);
void dpf_add_matrix_to(dpf_matrix sum, double factor, dpf_matrix m);
void dpf_add_matrix_product(dpf_matrix sum, dpf_matrix left, dpf_matrix right);
dpf_matrix dpf_matrix_product(dpf_builder *b, dpf_matrix left, dpf_matrix right);

/* f(x weights) + residual, for each piece of x that is as wide as the weights have rows. */
dpf_array dpf_through(dpf_builder *b, dpf_array x, dpf_matrix weights, dpf_activation_kind f,
                      dpf_array residual);

#endif
