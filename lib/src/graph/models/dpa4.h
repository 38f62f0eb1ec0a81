/* DPA-4 (SeZM), with its gated fitting net. An atom holds C channels for each coefficient of
 * harmonics.h, up to degree L. With the envelope v(r), and n = 1 / sqrt(sum v^2 + 1/4):
 *
 *   radial  R[l] = v net(basis(r)); blocks take it plus the type vectors of both atoms
 *   start   scalars are the type vector, scaled and shifted by a small se_e2_a; degrees above 0 are
 *           n sum Y[l] R[l]
 *   block   x += norm(convolution(norm(x))), and then for each net, x += norm(net(norm(x)))
 *   end     the scalars of x + net(x)
 *
 * A convolution has F streams. Each turns the neighbor's features into the edge's frame, keeps the
 * orders m = 0 and +-1, mixes their degrees by R, applies residual layers, turns them back, and
 * sums them with attention. Every activation is SiLU.
 *
 * Matrices are DeePMD-kit's tensors. Their rows are [degree][input] where there is one for each
 * degree, and their columns are [stream][output] where there is one for each stream. */
#ifndef DPF_GRAPH_MODELS_DPA4_H
#define DPF_GRAPH_MODELS_DPA4_H

#include "graph/harmonics.h"
#include "graph/matrix.h"

/* Takes the scalars' mean off, and divides by the root of the mean square, with equal weight on
 * each degree. */
typedef struct {
  dpf_matrix scale; /* [degree][C]; none for no norm */
  double *bias, floor;
} dpf_dpa4_norm;

/* Two inputs are spread over `frames` rows of W, projected, multiplied as functions on the
 * rotations, and projected again. With their scalars s and t, that is gated by sigmoid((s, t)
 * gate), and SiLU(s) t is added to its scalars. `contract` takes the frames to channels again. */
typedef struct {
  int frames; /* 3; 1 for functions on the sphere; 0 if there is no such net */
  dpf_matrix left, right;
  /* Absent, or for one input's channels, or for both inputs' in turn. */
  dpf_matrix left_projection, right_projection, out_projection;
  dpf_matrix router; /* with several branches, softmax((s, t) router) weights them */
  dpf_matrix gate, contract;
} dpf_dpa4_grid_net;

typedef struct {
  dpf_dpa4_norm before, after;
  dpf_dpa4_grid_net net;
} dpf_dpa4_ffn;

typedef struct {
  dpf_matrix m0, m1; /* a stream's columns of m1 are a real and an imaginary part */
  dpf_matrix gate;   /* the last layer has none */
} dpf_dpa4_mixing_layer;

typedef struct {
  dpf_dpa4_norm before, after;
  dpf_matrix pre_focus_mix, post_focus_mix;
  dpf_matrix radial_projection;           /* absent if the streams have C channels in all */
  dpf_matrix degree_mixer, channel_basis; /* [rank][channels] */
  dpf_dpa4_mixing_layer *layers;
  dpf_matrix compete;                      /* with several streams */
  double *compete_scale;                   /* of its norm, if it has one */
  dpf_matrix query, key, logit, head_gate; /* of the attention */
  double *query_scale, *gate_scale;        /* of their norms */
  double *empty_weights;                   /* [stream][head], in the softmax's sum */
  dpf_dpa4_grid_net message_node;
  double *message_node_scale;
  dpf_dpa4_ffn *ffns;
} dpf_dpa4_block;

/* The small se_e2_a. */
typedef struct {
  dpf_matrix basis_layers[2], type_vectors, layers[2], output;
  int axis;
  double *norm_scales[2], strengths[2]; /* for the scale and the shift */
} dpf_dpa4_env_seed;

typedef struct {
  dpf_matrix weights;
  double *norm_scale; /* or NULL */
} dpf_dpa4_radial_layer;

/* value SiLU(gate), where (value, gate) = x weights + bias. The first layer's x ends in fparam
 * and aparam. */
typedef struct {
  dpf_matrix weights;
  double *bias;
} dpf_dpa4_gated_layer;

/* ZBL's repulsion, with no switch, is added to the energy. The rest sees distances clamped between
 * `inner` and `outer`, and takes less from a neighbor as that gets so close to any atom. */
typedef struct {
  double inner, outer;
  double *charges; /* by type, and 0 for one that is excluded; NULL for no bridge */
} dpf_dpa4_bridge;

typedef enum {
  DPF_RADIAL_SCALES, /* R[l] multiplies degree l */
  DPF_RADIAL_MIXES,  /* R gives a matrix for each |m|; with a channel_basis, one for each rank */
  DPF_RADIAL_MIXES_BY_CHANNEL
} dpf_dpa4_radial_mode;

typedef struct {
  int channels, lmax, streams, stream_width, heads;
  int block_count, mixing_layer_count, ffn_count, radial_layer_count, readout_count, fitting_count;
  dpf_dpa4_radial_mode radial_mode;
  double eps;
  dpf_function_terms basis, basis_envelope, envelope; /* the second's cutoff may be infinite */
  dpf_matrix type_vectors;
  /* If it takes them, SiLU((charge, spin) mix + bias) is added to every type vector. */
  dpf_matrix charge_vectors, spin_vectors, charge_spin_mix;
  double *charge_spin_bias;
  dpf_dpa4_radial_layer *radial_layers;
  dpf_dpa4_env_seed env_seed; /* with an axis of 0, degrees above 0 start as zeros */
  dpf_dpa4_block *blocks;
  /* With no frames, such a net gives left SiLU(right), contracted, from the scalars alone. */
  dpf_dpa4_grid_net *readouts;
  dpf_dpa4_gated_layer *fitting;
  dpf_dpa4_bridge bridge;
  bool halves_virials;
} dpf_dpa4;

/* Its entries are the outputs of the last gated layer, and then any bridge's energy. */
int dpf_dpa4_forward(dpf_builder *b, const void *weights);

#endif
