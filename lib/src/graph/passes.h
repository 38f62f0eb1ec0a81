/* What turns a forward program into the sequences that back ends run. */
#ifndef DPF_GRAPH_PASSES_H
#define DPF_GRAPH_PASSES_H

#include "graph/builder.h"

/* Appends the way back, from `seed`, a table by active type of the gradient by the sequence's
 * features, to its `gradient`. */
void dpf_add_adjoint(dpf_builder *b, const double *seed);

/* Writes `storing` again as the builder's sequence, so that its way back, which starts at op
 * `first_backward`, computes most layers' edges and angles again. */
void dpf_add_with_recomputing(dpf_builder *b, const dpf_sequence *storing, int first_backward);

#endif
