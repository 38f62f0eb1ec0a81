/* What the files of DPA-4's program share. An atom's features are [coefficient][channel]. */
#ifndef DPF_GRAPH_MODELS_DPA4_PARTS_H
#define DPF_GRAPH_MODELS_DPA4_PARTS_H

#include "graph/models/dpa4.h"
#include "graph/radial.h"

typedef struct {
  dpf_builder *b;
  const dpf_dpa4 *model;
  dpf_bilinear_terms grid_products[DPF_WIGNER_ROWS + 1]; /* by frames, once they are needed */
  /* On edges. A block's R is `radial` times `radial_weights`, whose columns are [degree][C]. */
  dpf_array distance, direction, wigner, radial;
  dpf_array hidden;       /* the first columns of `radial`: v times the radial net's last input */
  dpf_array condition;    /* on atoms: from the charge and the spin */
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

/* ---- dpa4.c ---- */

/* `radial` times some weights is a function of the distance, a row for each of the two atoms'
 * active types, and any row for the center. */
typedef struct {
  dpf_array of_distance, of_center;
  dpf_matrix of_type;
} dpf_dpa4_radial;

dpf_dpa4_radial dpf_split_radial(const dpf_dpa4_program *self, dpf_matrix weights);
/* That product as one array. */
dpf_array dpf_radial_product(const dpf_dpa4_program *self, dpf_matrix weights);

/* ---- dpa4_nodes.c ---- */

/* scale x / sqrt(mean square + floor). With no scale, this is x itself. */
dpf_array dpf_rms_norm(dpf_builder *b, dpf_array x, const double *scale, double floor);
dpf_array dpf_row_softmax(dpf_builder *b, dpf_array logits);
dpf_array dpf_mix_channels(dpf_dpa4_program *self, dpf_array x, dpf_matrix by_degree,
                           dpf_array residual);
dpf_array dpf_equivariant_norm(dpf_dpa4_program *self, dpf_array x, const dpf_dpa4_norm *norm,
                               dpf_array residual);
/* Gives the degrees that `residual` has, or else all. The scalars s and t are `left`'s and
 * `right`'s as they come or, where there is no `right` and `left` is both inputs, as they are
 * spread. */
dpf_array dpf_grid_net(dpf_dpa4_program *self, const dpf_dpa4_grid_net *net, dpf_array left,
                       dpf_array right, dpf_array residual);

/* ---- dpa4_frames.c ---- */

/* How a stream's sources enter the edges' frames. */
typedef struct {
  dpf_array sources;
  int ranks;                   /* 0 if the degrees are not mixed by rank */
  const dpf_matrix *kernels;   /* `radial` times each gives a rank's matrices, or the only ones */
  const double *channel_basis; /* [rank][channel], or NULL for ones */
} dpf_dpa4_turning;

/* `local` starts as zeros, and gets the features for m = 0 and for |m| = 1. */
void dpf_enter_frames(dpf_dpa4_program *program, const dpf_dpa4_turning *turning,
                      dpf_array local[2]);
dpf_array dpf_mix_and_sum(dpf_dpa4_program *program, const dpf_array local[2],
                          const dpf_dpa4_mixing_layer *layers, dpf_array edge_weights);

/* ---- dpa4_fused.c ---- */

/* These give no outputs where the program or the model's shape does not allow them. */
dpf_op dpf_turned_scalars(dpf_dpa4_program *self, const dpf_dpa4_turning *turning,
                          const double *vector);
dpf_array dpf_fused_convolution(dpf_dpa4_program *self, const dpf_dpa4_turning *turning,
                                const dpf_dpa4_mixing_layer *layers, dpf_array edge_weights);

/* ---- dpa4_convolution.c ---- */

dpf_array dpf_convolve(dpf_dpa4_program *self, const dpf_dpa4_block *block, dpf_array x);

/* ---- dpa4_fitting.c ---- */

/* Each atom's half of its pairs' ZBL energy; none without a bridge. */
dpf_array dpf_repulsion(dpf_builder *b, const dpf_dpa4_bridge *bridge, dpf_array distance);
/* Takes the descriptor through the gated layers, and appends any repulsion. */
dpf_array dpf_dpa4_entries(dpf_builder *b, const dpf_dpa4 *model, dpf_array x, dpf_array repelled);

#endif
