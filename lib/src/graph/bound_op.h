/* An op with the addresses of all that it reads and writes: what a kernel takes. */
#ifndef DPF_GRAPH_BOUND_OP_H
#define DPF_GRAPH_BOUND_OP_H

#include "graph/edges.h"
#include "graph/planner.h"

DPF_BEGIN_C

/* `data` is NULL if there is no such array. */
typedef struct {
  const void *data;
  const int *rows; /* by the op's row; NULL for the same one */
  int width;
} dpf_input;

/* `residual` may be NULL, or equal to `data`. */
typedef struct {
  void *data;
  const void *residual;
  int width;
} dpf_output;

/* What ops read of a call, in the memory of their device. */
typedef struct {
  const int *counts;     /* [DPF_ROW_KINDS] */
  const dpf_site *sites; /* their types are active types */
  const double *fparam, *aparam, *charge_spin;
} dpf_tf_frame;

typedef struct {
  dpf_op op;
  /* The kind of row by which the work can be shared out: each result then has one writer. */
  int items;
  dpf_input in[DPF_OP_SLOTS]; /* a linear layer's widths are those of a piece */
  dpf_output out[DPF_OP_SLOTS];
  const void *constants[DPF_CONSTANT_SLOTS];
  dpf_tf_frame frame;
  int active_count;
  dpf_edge_set set; /* these two are of its rows */
  dpf_edges edges;
} dpf_bound_op;

/* A program, and where a back end has put everything for it. */
typedef struct {
  const dpf_model *model;
  const dpf_program *program;
  const dpf_layout *layout;
  char *workspace;
  const void *const *constants; /* as the back end has prepared them; the first is NULL */
  const dpf_edges *edge_sets;
  dpf_tf_frame frame;
} dpf_binding;

void *dpf_address_of(const dpf_binding *binding, dpf_array array);
dpf_bound_op dpf_bind_op(const dpf_binding *binding, const dpf_op *op);
/* Leaves an op on owned atoms with only a chunk of them. `count` is where its device finds how
 * many. */
void dpf_narrow_to_chunk(dpf_bound_op *op, const dpf_layout *layout, int first_atom,
                         const int *count);
/* Turns DPF_EXCHANGE_BACKWARD into the op that ends it, once the ranks have summed its input. */
void dpf_bind_as_copy(dpf_bound_op *op, const void *summed);

DPF_END_C

#endif
