/* The descriptor of a model whose atoms pass features to their neighbors. It is written as a
 * forward program over the ops of graph/builder.h. */
#ifndef DPF_MODEL_MESSAGE_PASSING_H
#define DPF_MODEL_MESSAGE_PASSING_H

#include "formulas/env_mat.h"

enum { DPF_MAX_EDGE_SETS = 3 };

/* A center's edges go to its nearest `sel` neighbors within the cutoff, of whatever type. */
typedef struct {
  const char *kind; /* DeePMD-kit's name for the block that uses them; a literal */
  dpf_cutoff cutoff;
  bool exp_switch; /* w = exp(-exp(20 (r / start - 1))), in place of the polynomial */
  int sel;
  int *sel_by_type;  /* [type_count], each equal to sel */
  double *avg, *std; /* [type_count][4], by the center's type; NULL for 0 and 1 */
} dpf_edge_set;

struct dpf_builder;

typedef struct {
  const char *kind; /* DeePMD-kit's name for it; a literal */
  /* No set has a larger cutoff or sel than the first. */
  int edge_set_count;
  dpf_edge_set edge_sets[DPF_MAX_EDGE_SETS];
  /* NULL, or [type_count][type_count]. Such a neighbor counts toward sel, but has no edge. */
  bool *excluded;
  bool jumps_at_cutoff;
  bool takes_charge_spin;
  bool charge_spin_in_fparam;  /* they are its first two numbers, and no input of their own */
  double *default_charge_spin; /* [2] or NULL */
  int entry_count;
  /* Adds the descriptor's ops, and returns the array of its entries. */
  int (*forward)(struct dpf_builder *builder, const void *weights);
  const void *weights;
} dpf_message_passing;

#endif
