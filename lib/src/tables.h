/* A model's embeddings as B-splines in s, for the kinds in use. The CPU and GPU back ends run on
 * these.
 *
 * For a centre of kind a, each kept neighbour of kind b adds basis_k(s) R[c] to moment [k][c] of
 * that pair of kinds. Each empty slot adds -avg[c] / std[c] to moment [0][c], since only the first
 * basis function is alive at s = 0. Then
 *   T[c][m] = constant[a][m][c] + sum over b and k of moment[k][c] coefficient[k][m].
 * k grows with s, so the coefficients for close contact, which few atoms reach, come last. */
#ifndef DPF_TABLES_H
#define DPF_TABLES_H

#include "backend.h"
#include "spline_fit.h"

DPF_BEGIN_C

typedef struct {
  int kind_count;
  /* The splines reach this s. Closer pairs are coincident or, in mixed precision, need double. */
  double largest_s;
  dpf_spline *splines; /* [centre kind][neighbour kind]; they include the 1 / divisor */
  /* [centre kind][neighbour kind][width]. Slopes come from differences of the gradients by nearby
   * moments, which loses digits. Subtracting the pivot from every coefficient on the way back, and
   * treating it as one more, keeps them. */
  double *pivots;
  double *constants; /* [centre kind][width][4]: the slots of types that are not in use */
} dpf_tables;

/* The tables depend on the model and the precision alone. Free them whatever the status. */
dpf_status dpf_tables_build(const dpf_model *model, const dpf_kinds *kinds, dpf_precision precision,
                            dpf_tables *tables, dpf_error *error);
void dpf_tables_free(dpf_tables *tables);

/* The first fitting layer's weight from descriptor entry [m][a] to output n. The entries [m][a]
 * and [a][m] are equal, so both weights go to the one with m > a, and m < a need not be formed. */
DPF_INLINE double dpf_folded_weight(const dpf_layer *first, int axis, int m, int a, int n) {
  if (m < a) return 0;
  const double weight = first->weights[(size_t)(m * axis + a) * first->outputs + n];
  if (m == a || m >= axis) return weight;
  return weight + first->weights[(size_t)(a * axis + m) * first->outputs + n];
}

DPF_END_C

#endif
