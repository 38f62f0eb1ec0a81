/* From a fitting net's outputs A to a center's dipole or polarizability. Q is T's three directional
 * columns, with a row for each of the M embedding outputs of all parts in turn. */
#ifndef DPF_FORMULAS_TENSOR_H
#define DPF_FORMULAS_TENSOR_H

#include <stddef.h>

#include "base/portable.h"

typedef enum {
  DPF_NO_TENSOR,
  DPF_DIPOLE,         /* A Q, for M outputs */
  DPF_DIAGONAL_POLAR, /* Q' diag(A) Q, for M outputs */
  DPF_FULL_POLAR      /* Q' A Q, for M x M outputs that are symmetric */
} dpf_tensor_form;

enum { DPF_MOST_TENSOR_SIZE = 9 };

DPF_INLINE int dpf_tensor_size(dpf_tensor_form form) {
  return form == DPF_NO_TENSOR ? 0 : form == DPF_DIPOLE ? 3 : DPF_MOST_TENSOR_SIZE;
}

/* One center's. With weights, its energy is their product with its tensor. */
typedef struct {
  dpf_tensor_form form;
  int rows;        /* M */
  const double *q; /* [M][3] */
  double *outputs; /* A, `stride` apart; with weights, the energy's gradient replaces them */
  size_t stride;
  const double *weights; /* or NULL */
  double *grad_q;        /* [M][3]: the energy's gradient by Q, for a fixed A */
} dpf_tensor_terms;

DPF_INLINE void dpf_add_dipole_row(const dpf_tensor_terms *terms, size_t m, double *tensor) {
  const double *q = terms->q + 3 * m, *w = terms->weights;
  double *a = terms->outputs + m * terms->stride;
  for (int c = 0; c < 3; c++) tensor[c] += *a * q[c];
  if (!w) return;
  for (int c = 0; c < 3; c++) terms->grad_q[3 * m + c] = *a * w[c];
  *a = q[0] * w[0] + q[1] * w[1] + q[2] * w[2];
}

DPF_INLINE void dpf_add_polar_row(const dpf_tensor_terms *terms, size_t m, double *tensor) {
  const double *q = terms->q + 3 * m, *w = terms->weights;
  const size_t count = terms->form == DPF_FULL_POLAR ? terms->rows : 1;
  const double *other = terms->form == DPF_FULL_POLAR ? terms->q : q;
  double *a = terms->outputs + m * count * terms->stride;
  double weighted[3] = {0, 0, 0}, sum[3] = {0, 0, 0};
  for (int i = 0; w && i < 9; i++) weighted[i % 3] += q[i / 3] * w[i];
  for (size_t n = 0; n < count; n++, other += 3, a += terms->stride) {
    for (int c = 0; c < 3; c++) sum[c] += *a * other[c];
    if (w) *a = weighted[0] * other[0] + weighted[1] * other[1] + weighted[2] * other[2];
  }
  for (int i = 0; i < 9; i++) tensor[i] += q[i / 3] * sum[i % 3];
  for (int c = 0; w && c < 3; c++) {
    terms->grad_q[3 * m + c] = 0;
    for (int j = 0; j < 3; j++) terms->grad_q[3 * m + c] += (w[3 * c + j] + w[3 * j + c]) * sum[j];
  }
}

/* Adds to the tensor. Each of `lanes` callers does a share of the rows. */
DPF_INLINE void dpf_add_tensor_rows(const dpf_tensor_terms *terms, int lane, int lanes,
                                    double *tensor) {
  for (int m = lane; m < terms->rows; m += lanes)
    if (terms->form == DPF_DIPOLE) dpf_add_dipole_row(terms, m, tensor);
    else dpf_add_polar_row(terms, m, tensor);
}

DPF_INLINE double dpf_tensor_energy(const dpf_tensor_terms *terms, const double *tensor) {
  double energy = 0;
  for (int i = 0; terms->weights && i < dpf_tensor_size(terms->form); i++)
    energy += terms->weights[i] * tensor[i];
  return energy;
}

#endif
