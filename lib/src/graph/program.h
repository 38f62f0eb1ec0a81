/* A model as ops in order, from its edges to the gradient by their vectors. */
#ifndef DPF_GRAPH_PROGRAM_H
#define DPF_GRAPH_PROGRAM_H

#include "base/error.h"
#include "graph/ops.h"
#include "model/active_types.h"
#include "model/model.h"

DPF_BEGIN_C

typedef struct {
  int op_count, array_count;
  dpf_op *ops;
  dpf_shape *shapes;  /* by array */
  dpf_array features; /* the input of the fitting net's last layer */
  dpf_array gradient; /* [edges of set 0][3], of the energy; none if that ignores the edges */
  dpf_array fparam_gradient; /* on owned atoms, if the model takes fparam */
} dpf_sequence;

typedef struct {
  bool exchanges;        /* ghosts have rows of their own, which ranks fill */
  bool fuses;            /* DPF_MESSAGE may stand for the ops that it equals */
  bool fuses_embeddings; /* likewise DPF_EMBEDDING and DPF_THREE_BODY */
  /* A thread block's. With any, there may be tables, grids and layers by degree. */
  size_t shared_bytes;
} dpf_program_options;

/* All zeros is empty. */
typedef struct {
  dpf_pool memory;
  dpf_program_options options;
  int active_count;
  int constant_count;
  dpf_constant *constants;
  /* The first keeps all that the way back reads. The second keeps the edges and angles of a few
   * layers, and computes the rest again. They make the same exchanges, and give the same bits
   * unless atoms go in several chunks. */
  dpf_sequence storing, recomputing;
  unsigned maps_in_use[DPF_MAX_EDGE_SETS]; /* a bit for each dpf_map_kind */
  int widest_array;
  bool recomputes_atoms; /* too, and then takes them in chunks: they outweigh the edges */
  bool halves_virials;   /* an edge's goes half to each end, and not all to the neighbor */

  const bool *excluded;         /* [active type][active type] or NULL */
  const double *output_weights; /* [active type][width of features] */
  const double *output_biases;  /* [active type] */
} dpf_program;

/* Free the program whatever the status. */
dpf_status dpf_program_build(const dpf_model *model, const dpf_active_types *active_types,
                             dpf_program_options options, dpf_program *program, dpf_error *error);
void dpf_program_free(dpf_program *program);

DPF_END_C

#endif
