/* Functions of an edge's length as tables, for the ops that only the GPU has. */
#ifndef DPF_GRAPH_RADIAL_H
#define DPF_GRAPH_RADIAL_H

#include "graph/builder.h"

/* Even pieces from 0 to the cutoff. */
typedef struct {
  const double *terms; /* [piece][DPF_POLY_TERMS][width]; NULL if there is no table */
  int pieces, width;
} dpf_radial_table;

/* `x` must follow from `distance` alone. There is no table if the program takes none, or if x is
 * too rough. */
dpf_radial_table dpf_tabulate(dpf_builder *b, dpf_array distance, dpf_array x);
/* Sets an op's DPF_RADIAL_TERMS, `count` and `factor`. */
void dpf_attach_table(dpf_builder *b, dpf_op *op, dpf_radial_table table, dpf_constant_form form);
/* x + residual, with x from a table where there is one. */
dpf_array dpf_tabulated(dpf_builder *b, dpf_array distance, dpf_array x, dpf_array residual);

/* As DPF_RADIAL_SUM has them. The last two may be absent. */
typedef struct {
  int lmax;
  dpf_array distance, direction, wigner, x, weight;
  const double *pair_biases; /* with these, the activation is SiLU */
} dpf_radial_sum_terms;

dpf_array dpf_radial_sum(dpf_builder *b, dpf_radial_sum_terms terms);

#endif
