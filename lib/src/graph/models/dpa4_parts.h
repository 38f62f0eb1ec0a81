/* What the files of DPA-4's program share. An atom's features are [coefficient][channel]. */
#ifndef DPF_GRAPH_MODELS_DPA4_PARTS_H
#define DPF_GRAPH_MODELS_DPA4_PARTS_H

#include "graph/models/dpa4.h"

typedef struct {
  dpf_builder *b;
  const dpf_dpa4 *model;
  dpf_terms grid_terms[DPF_WIGNER_ROWS + 1]; /* by frames, once they are needed */
  /* On edges. A block's R is `radial` times `radial_weights`, whose columns are [degree][C]. */
  dpf_array wigner, radial;
  dpf_array edge_weights; /* in the softmax, for each head */
  dpf_matrix radial_weights;
} dpf_dpa4_program;

/* x * y * weight + residual. Any but x may be absent. */
static inline dpf_array dpf_times(dpf_builder *b, dpf_array x, dpf_array y, dpf_array weight,
                                  dpf_array residual) {
  return dpf_product(b, (dpf_product_terms){.rows = dpf_shape_of(b, x).rows,
                                            .x = dpf_as_is(x),
                                            .y = dpf_as_is(y),
                                            .weight = weight,
                                            .residual = residual});
}

/* ---- dpa4_nodes.c ---- */

/* scale x / sqrt(mean square + floor). With no scale, this is x itself. */
dpf_array dpf_rms_norm(dpf_builder *b, dpf_array x, const double *scale, double floor);
dpf_array dpf_row_softmax(dpf_builder *b, dpf_array logits);
/* Multiplies block n of x by the block, or for DPF_SCALING the number, n % their count of y. */
dpf_array dpf_gate_blocks(dpf_builder *b, dpf_bilinear_form form, dpf_array x, dpf_array y,
                          int channels);
dpf_array dpf_mix_channels(dpf_dpa4_program *self, dpf_array x, dpf_matrix by_degree,
                           dpf_array residual);
dpf_array dpf_equivariant_norm(dpf_dpa4_program *self, dpf_array x, const dpf_dpa4_norm *norm);
/* Gives the degrees up to `lmax`. The scalars s and t are `left`'s and `right`'s as they come or,
 * where there is no `right` and `left` is both inputs, as they are spread. */
dpf_array dpf_grid_net(dpf_dpa4_program *self, const dpf_dpa4_grid_net *net, dpf_array left,
                       dpf_array right, int lmax);

/* ---- dpa4_convolution.c ---- */

dpf_array dpf_convolve(dpf_dpa4_program *self, const dpf_dpa4_block *block, dpf_array x);

/* ---- dpa4_fitting.c ---- */

/* Each atom's half of its pairs' ZBL energy; none without a bridge. */
dpf_array dpf_repulsion(dpf_builder *b, const dpf_dpa4_bridge *bridge, dpf_array distance);
/* Takes the descriptor through the gated layers, and appends any repulsion. */
dpf_array dpf_dpa4_entries(dpf_builder *b, const dpf_dpa4 *model, dpf_array x, dpf_array repelled);

#endif
