/* Small products within a row: DPF_BILINEAR, and the copies that it also makes. */
#ifndef DPF_GRAPH_BILINEAR_H
#define DPF_GRAPH_BILINEAR_H

#include "graph/matrix.h"

/* Its first three are numbers of blocks. */
typedef struct {
  int out, x, y;
  double factor;
} dpf_term;

/* All zeros is empty. */
typedef struct {
  int count;
  dpf_term *items;
} dpf_terms;

void dpf_add_term(dpf_builder *b, dpf_terms *terms, dpf_term term);

typedef struct {
  dpf_bilinear_form form;
  dpf_operand x, y;      /* as they are, or from an edge to its center or its source */
  int channels, outputs; /* of a block; blocks */
  dpf_terms terms;
  bool sums_by_center;
  dpf_array residual;
  dpf_matrix to_grid, from_grid; /* if there is one; both as ops.h describes */
} dpf_bilinear_terms;

/* Its rows are those of x or, if x is gathered, the edges of set 0. */
dpf_array dpf_bilinear(dpf_builder *b, dpf_bilinear_terms terms);

/* `count` blocks of x from `first` on. */
dpf_array dpf_slice(dpf_builder *b, dpf_array x, int channels, int first, int count);
/* `residual`, or zeros, of `outputs` blocks, with x added from block `first` on. */
dpf_array dpf_place(dpf_builder *b, dpf_array x, int channels, int first, int outputs,
                    dpf_array residual);

/* The op that gives the gradient by a factor, with a row for each of `op`'s and no output yet. */
dpf_op dpf_bilinear_gradient(dpf_builder *b, const dpf_op *op, int factor, dpf_array gradient);

#endif
