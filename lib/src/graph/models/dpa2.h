/* DPA-2 (Zhang et al., npj Comput. Mater. 10, 293, 2024). Names are DeePMD-kit's.
 *
 * repinit, and a three-body block if there is one, give g1 on atoms. Layers of repformers then
 * update g1, and g2 on their own edges. Every layer here is linear unless it is in a net, and f is
 * `activation`. With h = R[1:], and S as in dpa3.h but with the divisor `symmetrize_divisor`:
 *
 *   g1 += f(g1_self g1) + the sum over edges of w g1_j * proj_g1g2 g2 / convolution_divisor
 *         + f(linear_1 (S(g2), S(g1_j)))
 *   g2 += f(linear_2 g2) + the layer norm of head_map (attention over map_v g2)
 *
 * Each term is multiplied by its row of the layer's residuals. */
#ifndef DPF_GRAPH_MODELS_DPA2_H
#define DPF_GRAPH_MODELS_DPA2_H

#include "model/model.h"

/* G from one number and two types. Type vectors follow the number into `net` or, if there is a
 * `gate`, go into that, and G is multiplied by 1 + gate w. The neighbor's comes first and then,
 * if there are inputs left, the center's. For an angle, they are its first and second neighbor's,
 * and w is the product of their switches. */
typedef struct {
  int edge_set;
  dpf_net net, gate;
  double divisor;
} dpf_typed_embedding;

typedef struct {
  dpf_layer g1_self, proj_g1g2, linear_1;
  double *g1_residuals[3];
  /* The last layer needs none of the rest. */
  dpf_layer linear_2;
  dpf_layer map_qk;   /* to [hidden][query or key][head] */
  dpf_layer map_v;    /* to [g2][head] */
  dpf_layer head_map; /* from [g2][head] */
  double *norm_scale, *norm_shift;
  double *g2_residuals[2];
} dpf_repformer_layer;

typedef struct {
  int tebd_dim;
  double *type_vectors; /* [type_count][tebd_dim] */
  /* T = the sum over edges of R (x) G(R[0]) / divisor, and the entries are T' T[:, :axis]. */
  dpf_typed_embedding repinit;
  int repinit_axis;
  /* With layers: the sum over angles of theta G(theta) / divisor, where theta is
   * R[j][1:] . R[k][1:]. */
  dpf_typed_embedding three_body;
  /* g1 starts as f(g1_transform (both blocks' entries) + tebd_transform (type vector)), where the
   * second may have no weights. g2 starts as f(g2_embedding R[0]). */
  dpf_layer g1_transform, tebd_transform, g2_embedding;

  int edge_set, axis;
  int heads; /* 0 leaves the attention out */
  dpf_activation activation;
  double symmetrize_divisor, convolution_divisor, variance_floor;
  bool attention_has_gate;
  int layer_count;
  dpf_repformer_layer *layers;
} dpf_dpa2;

/* For dpf_message_passing. The entries are the last g1. */
int dpf_dpa2_forward(struct dpf_builder *b, const void *dpa2);

#endif
