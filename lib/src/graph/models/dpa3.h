/* DPA-3 (Zhang et al., arXiv:2506.01686). Its states are n on atoms, e on the edges of set 0, and a
 * on the angles of set 1. Names are DeePMD-kit's. Every layer here is linear, and f is
 * `activation`.
 *
 *   S(z) = M[:, :axis]' M / 3, where M = the sum over edges of w R[1:] (x) z / sqrt(edge_divisor)
 *   n += f(node_self n) + f(node_sym (S(e), S(n_j)))
 *        + the sum over edges of w f(node_edge (n, n_j, e)) / edge_divisor
 *   e += f(edge_self (n, n_j, e)) + f(edge_angle_2 m), where m = the sum over k of
 *        w_j w_k f(edge_angle_1 (a, n, e_k, e_j)) / sqrt(angle_divisor)
 *   a += f(angle_self (a, n, e_k, e_j))
 *
 * Each term is multiplied by its row of the layer's residuals. */
#ifndef DPF_GRAPH_MODELS_DPA3_H
#define DPF_GRAPH_MODELS_DPA3_H

#include "model/model.h"

typedef struct {
  dpf_layer node_self, node_sym, node_edge, edge_self, edge_angle_1, edge_angle_2, angle_self;
  /* What angles see of n and e. Without weights, the first `outputs` columns. */
  dpf_layer compress_n, compress_e;
  double *n_residuals[3], *e_residuals[2], *a_residual;
} dpf_repflow_layer;

typedef struct {
  int n_dim, axis;
  dpf_activation activation;
  double *type_vectors; /* [type_count][n_dim] */
  /* If the model takes them, each type vector gains f(mix (charge's row, spin's row)). */
  double *charge_vectors, *spin_vectors; /* [DPF_CHARGE_COUNT or DPF_SPIN_COUNT][n_dim] */
  dpf_layer mix;
  /* n starts as f(type vector), e as f(edge_embedding R[0]), and a as angle_embedding of
   * (1 - 1e-6) cos / sqrt(pi). */
  dpf_layer edge_embedding, angle_embedding;
  bool edge_init_use_dist; /* e starts as edge_embedding r */
  bool update_angle;       /* without it there are no angles, and no set 1 */
  bool smooth_edge_update; /* without it, an edge outside set 1 has m = e, not 0 */
  bool sequential_update;  /* edge_self, a, edge_angle_2 and n in turn, each on the latest */
  bool concat_output_tebd; /* the entries are n, and then the type vector */
  double edge_divisor, angle_divisor;
  int layer_count;
  dpf_repflow_layer *layers;
} dpf_dpa3;

/* For dpf_message_passing. */
int dpf_dpa3_forward(struct dpf_builder *b, const void *dpa3);

#endif
