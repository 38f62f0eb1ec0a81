#include "graph/matrix.h"

dpf_matrix dpf_zero_matrix(dpf_builder *b, int rows, int columns) {
  return (dpf_matrix){dpf_take(b, (size_t)rows * columns, sizeof(double)), rows, columns, columns};
}

void dpf_add_matrix_to(dpf_matrix sum, double factor, dpf_matrix m) {
  for (int i = 0; i < m.rows; i++)
    for (int j = 0; j < m.columns; j++) *dpf_at(sum, i, j) += factor * *dpf_at(m, i, j);
}

void dpf_add_matrix_product(dpf_matrix sum, dpf_matrix left, dpf_matrix right) {
  for (int i = 0; i < left.rows; i++)
    for (int k = 0; k < left.columns; k++)
      dpf_add_matrix_to(dpf_row_part(sum, i, sum.rows), *dpf_at(left, i, k),
                        dpf_row_part(right, k, right.rows));
}

dpf_matrix dpf_matrix_product(dpf_builder *b, dpf_matrix left, dpf_matrix right) {
  const dpf_matrix product = dpf_zero_matrix(b, left.rows, right.columns);
  dpf_add_matrix_product(product, left, right);
  return product;
}

dpf_array dpf_through(dpf_builder *b, dpf_array x, dpf_matrix weights, dpf_activation_kind f,
                      dpf_array residual) {
  dpf_matrix dense = weights;
  if (weights.stride != weights.columns) {
    dense = dpf_zero_matrix(b, weights.rows, weights.columns);
    dpf_add_matrix_to(dense, 1, weights);
  }
  return dpf_linear(b, (dpf_linear_terms){.x = x,
                                          .weights = dense.values,
                                          .outputs = dense.columns,
                                          .pieces = dpf_width_of(b, x) / dense.rows,
                                          .activation.kind = f,
                                          .residual = residual});
}
