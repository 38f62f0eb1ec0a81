/* The one in-memory model. Readers fill it; back ends and the table builder read it. */
#ifndef DPF_MODEL_H
#define DPF_MODEL_H

#include "dpforce.h"
#include "environment.h"

typedef enum { DPF_LINEAR, DPF_TANH } dpf_activation;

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
 * row's start. Rows are fine from `lower` to `upper`, and coarse from there to `limit`. Outside
 * that range the table goes on in a straight line. */
typedef struct {
  int width, row_count, fine_count;
  double lower, upper, limit, fine_step, coarse_step;
  double *coefficients; /* [row][width][power] */
  bool float32;         /* then the rows meet only to within its rounding */
} dpf_stored_table;

/* The table if it has coefficients, or else the net. */
typedef struct {
  dpf_net net;
  dpf_stored_table table;
} dpf_embedding;

/* How a centre of one type sees neighbours of another: R = (row - avg) / std, G = embedding(R[0]).
 */
typedef struct {
  double avg[4], std[4];
  int embedding; /* index into the descriptor's embeddings */
} dpf_type_pair;

/* T = sum over slots of R (x) G / divisor, a 4 x width matrix, where an empty slot has row = 0.
 * The descriptor is T' T[:, :axis], flattened row by row. */
typedef struct {
  dpf_cutoff cutoff;
  int *sel;       /* [type_count] */
  int slot_count; /* sum(sel) */
  int divisor;    /* sum(sel) as it was in training */
  /* If not 0, only this many nearest neighbours, of whatever type, go on to the cut at sel. */
  int overall_sel;
  int width, axis;
  dpf_type_pair *pairs; /* [centre type][neighbour type] */
  int embedding_count;
  dpf_embedding *embeddings;
} dpf_descriptor;

struct dpf_model {
  char *name; /* the file, for messages */
  int type_count;
  char **type_names; /* NULL if the file has no type map */
  bool float32;
  dpf_descriptor descriptor;
  int fparam_count, aparam_count;
  /* [type_count]. The inputs are the descriptor, fparam and aparam, whose normalisation the reader
   * folds into the first layer. That layer is never residual. The last is linear, gives the atom's
   * energy, and holds every shift and scale. There is at least one before it, and all types' nets
   * have one shape. */
  dpf_net *fittings;
};

#endif
