/* Embedding nets of one number, as single ops. These take the usual nets: three layers of tanh, of
 * which the last two double the width and are residual. */
#ifndef DPF_GRAPH_EMBEDDING_H
#define DPF_GRAPH_EMBEDDING_H

#include "graph/builder.h"

/* `first_biases`, [pair of active types][outputs], replace the first layer's bias. Both calls add
 * nothing, and return no array, for another net or a back end without the op. */
dpf_array dpf_fused_embedding(dpf_builder *b, dpf_array x, const dpf_net *net,
                              const double *first_biases);
dpf_array dpf_fused_three_body(dpf_builder *b, dpf_array vector, const dpf_net *net,
                               const double *first_biases);

#endif
