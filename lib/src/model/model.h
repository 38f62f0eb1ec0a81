/* The one in-memory model. Readers fill it; back ends and the table builder read it. Where
 * DeePMD-kit's back ends disagree, a field says which way this file goes.
 *
 *   Here     In DeePMD-kit
 *   s        s(r): the switch w over the distance r
 *   R        the environment matrix (env_mat, rr): a row for each slot, once it is normalised
 *   avg, std davg and dstd (mean and stddev), which normalise it
 *   G        the embedding matrix (gg): a row for each slot, from the embedding net
 *   T        R' G / N (gr, xyz_scatter), which is 4 x width
 *   D        the descriptor (grrg), T' T[:, :axis]; its "entries" are the fitting net's inputs
 *   width    M1, the last of the embedding net's `neuron`
 *   axis     M2, or axis_neuron
 *   slot     one of a center's nnei = sum(sel) places in the formatted neighbor list
 *   part     a descriptor, or one of a hybrid's `list`
 *
 * Deep Potential: L. Zhang, J. Han, H. Wang, R. Car and W. E, Phys. Rev. Lett. 120, 143001 (2018).
 * The smooth edition: L. Zhang, J. Han, H. Wang, W. Saidi, R. Car and W. E, Advances in Neural
 * Information Processing Systems 31, 4436 (2018).
 * DeePMD-kit: H. Wang, L. Zhang, J. Han and W. E, Comput. Phys. Commun. 228, 178 (2018). */
#ifndef DPF_MODEL_MODEL_H
#define DPF_MODEL_MODEL_H

#include "base/pool.h"
#include "dpforce.h"
#include "formulas/activation.h"
#include "formulas/env_mat.h"
#include "formulas/short_range.h"
#include "formulas/tensor.h"
#include "model/message_passing.h"

/* y = activation(x weights + bias) * idt, and with `residual`, y[n] += x[n % inputs]. */
typedef struct {
  int inputs, outputs;
  double *weights; /* [inputs][outputs] */
  double *bias;    /* [outputs] */
  double *idt;     /* [outputs] or NULL */
  dpf_activation activation;
  bool residual; /* outputs is inputs or, in an embedding net, twice that */
} dpf_layer;

typedef struct {
  int layer_count;
  dpf_layer *layers;
} dpf_net;

enum { DPF_QUINTIC_TERMS = 6 };

/* What `dp compress` makes of an embedding net. Each row holds quintics in the distance from the
 * row's start. Rows are coarse from `floor` to `lower`, fine from there to `upper`, and coarse from
 * there to `limit`. Outside that range the table goes on in a straight line. */
typedef struct {
  int width, row_count, low_count, fine_count; /* only se_e3 has rows below `lower` */
  double floor, lower, upper, limit, fine_step, coarse_step;
  double *coefficients; /* [row][width][power] */
  bool float32;         /* then the rows meet only to within its rounding */
} dpf_stored_table;

/* The table if it has coefficients, or else the net. After its first input, a net may take the
 * neighbor's type vector, or that and then the center's. */
typedef struct {
  dpf_net net;
  dpf_stored_table table;
} dpf_embedding;

/* An excluded neighbor still takes a slot, but what it adds does not depend on where it is. */
typedef enum {
  DPF_SEEN,
  DPF_AS_EMPTY, /* it adds what an empty slot would */
  DPF_AS_FIXED  /* its R is `fixed`, and it is masked as an empty slot is */
} dpf_exclusion;

enum { DPF_NO_EMBEDDING = -1 };

/* How a center of one type sees slots of another: R = (row - avg) / std, G = embedding(R[0]). An
 * empty slot has row = 0. */
typedef struct {
  double avg[4], std[4];
  int embedding; /* index into the descriptor's embeddings; with DPF_NO_EMBEDDING, G = 0 */
  dpf_exclusion exclusion;
  double fixed[4];
} dpf_type_pair;

/* One round of attention among a center's slots, whose features x start as G:
 *   (q, k, v) = project(x), each of length 1 if `normalise`
 *   p[i][j] = softmax over j of (scale q[i] . k[j] + DPF_LOGIT_SHIFT) w[i] w[j]
 *   a[i][j] = p[i][j] w[i] w[j], times direction[i] . direction[j] if `by_angle`
 *   x = layer norm of (x + output(a v))
 * w is the smoothing weight, and a direction is R[1:] at length 1. A masked slot has a = 0 in its
 * row and column. */
typedef struct {
  dpf_layer project;               /* linear, from width to 3 hidden */
  dpf_layer output;                /* linear, from hidden to width */
  double *norm_scale, *norm_shift; /* [width] */
} dpf_attention_layer;

#define DPF_LOGIT_SHIFT 20

typedef struct {
  int layer_count, hidden;
  dpf_attention_layer *layers;
  bool normalise, by_angle, skip_self; /* skip_self: a[i][i] = 0 */
  double scale;
  double length_floor;   /* a vector is divided by its length, or by this if that is less */
  double variance_floor; /* the layer norm adds this to the variance */
  /* A softmax over fewer slots than this is filled up with terms whose w is 0. */
  int softmax_slots;
} dpf_attention;

typedef enum {
  /* T = sum over slots of R (x) G / divisor, a 4 x width matrix. The entries are T' T[:, :axis],
   * row by row. */
  DPF_ANGULAR,
  /* The entries are the sum over slots of G / divisor. */
  DPF_RADIAL,
  /* The entries are the sum over types b <= c, slots j of b and slots k of c, of
   * theta G(theta) / (sel[b] sel[c]), with theta = R[j][1:] . R[k][1:] and G embedding number
   * b * type_count + c. avg[1:] is 0, so only neighbors that are seen add anything. */
  DPF_TRIPLETS
} dpf_form;

/* A model's descriptor, or one part of a hybrid. */
typedef struct {
  const char *kind; /* DeePMD-kit's name for it; a literal */
  dpf_form form;
  dpf_cutoff cutoff;
  int *sel; /* [type_count] */
  /* If not 0, only this many nearest neighbors, of whatever type, go on to the cut at sel. */
  int overall_sel;
  /* Neighbors of all types fill one set of slots. Then overall_sel and each sel are slot_count,
   * and empty slots have a type of their own, type_count. */
  bool shares_slots;
  int slot_count;
  double divisor;
  int width, axis;
  dpf_type_pair *pairs; /* [center type][type_count + 1] */
  int embedding_count;
  dpf_embedding *embeddings;
  int type_vector_size;
  double *type_vectors; /* [type_count + 1][type_vector_size], or NULL */
  /* NULL, or [center type][type_count + 1][width]: G is multiplied by 1 + gate w. An empty slot
   * has the last gate, also where each type has its own slots. */
  double *gates;
  dpf_smoothing smoothing; /* gives w */
  dpf_attention attention; /* DPF_ANGULAR only; applied to G after the gate */
} dpf_descriptor;

/* What a dipole or polarizability model gives in place of an energy. Its parts are all DPF_ANGULAR,
 * and it has no short-range table. The last layer holds every scale. */
typedef struct {
  dpf_tensor_form form;
  bool
      *selected; /* [type_count]: sel_type. The others' tensors are zero, but they too have nets. */
  double *shifts; /* [type_count][its size], added to the tensor */
} dpf_tensor_fitting;

struct dpf_model {
  dpf_pool memory; /* holds every array below, so nets may share theirs */
  char *name;      /* the file, for messages */
  char *head;      /* NULL unless that is a multi-task checkpoint */
  int type_count;
  char **type_names; /* NULL if the file has no type map */
  bool float32;
  int part_count;
  dpf_descriptor parts[DPF_MAX_PARTS];
  /* NULL, or the descriptor in place of any parts. Then the types' fitting nets differ only in the
   * first layer's bias and in the last layer, and there is no short-range table. Any hidden layer
   * may then be residual, the first only if the entries are all its inputs. */
  const dpf_message_passing *message_passing;
  /* NULL, or the descriptor in place of any parts. Then there is no short-range table. */
  const struct dpf_dpa4c *dpa4c;
  int dpa4c_entry_count;
  int fparam_count, aparam_count;
  double *default_fparam; /* [fparam_count] or NULL */
  /* [type_count]. The inputs are each part's entries, fparam and aparam. The reader folds their
   * normalisation, and any constant input, into the first layer. That layer is never residual. The
   * last is linear, gives the atom's energy or a tensor's A, and holds every shift and scale. There
   * is at least one before it, and all types' nets have one shape and the same activations. */
  dpf_net *fittings;
  dpf_short_range short_range; /* if it has cubics */
  dpf_tensor_fitting tensor;   /* if it has a form */
  dpf_long_range long_range;   /* if it has a dipole model, which this one owns, with its arrays */
  /* A linear_ener has no descriptor or nets, and no back end sees it. Its energy is the sum of its
   * members', which hold their weights. Each takes all of fparam or none, and likewise aparam. */
  int member_count;
  dpf_model *members; /* or NULL; they lie in `memory` */

  /* From dpf_model_complete. */
  double rcut;
  bool jumps_at_cutoff, passes_messages;
  char kind[256];
  int info_count;
  dpf_part_info part_infos[DPF_MAX_PARTS];
};

/* The kind of the one part of a member that is only a table. */
#define DPF_PAIR_TABLE "pairtab"

/* Fills what follows from the rest, once a reader has done. */
void dpf_model_complete(dpf_model *model);

/* `type` may be type_count. */
DPF_INLINE dpf_type_pair *dpf_pair_of(const dpf_model *model, const dpf_descriptor *part,
                                      int center, int type) {
  return &part->pairs[center * (model->type_count + 1) + type];
}

/* Whether centers of this type add anything. */
DPF_INLINE bool dpf_selects(const dpf_model *model, int type) {
  return !model->tensor.form || model->tensor.selected[type];
}

DPF_INLINE int dpf_entry_count(const dpf_descriptor *part) {
  return part->form == DPF_ANGULAR ? part->width * part->axis : part->width;
}

/* Where a part's entries start among a fitting net's inputs. With part_count, where fparam does. */
DPF_INLINE int dpf_first_entry(const dpf_model *model, int part) {
  int first = model->dpa4c_entry_count;
  for (int p = 0; p < part; p++) first += dpf_entry_count(&model->parts[p]);
  return first;
}

#endif
