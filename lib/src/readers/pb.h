/* The parts of the .pb reader.
 *
 * It follows the data flow back from the atomic energies to the environment op, and takes each
 * weight from the place where the graph uses it. Any other node on the way is a refusal. */
#ifndef DPF_PB_H
#define DPF_PB_H

#include "graph.h"
#include "parts.h"

#define DPF_BATCH_PRODUCTS "BatchMatMul BatchMatMulV2 BatchMatMulV3"

/* pb_features.c: refuses, by name, the features that can be told from single nodes. */
bool dpf_pb_check_features(dpf_graph *graph);

/* pb_net.c: reads the dense layers that end at `output`, and finds the node that they start from.
 * The last layer has `last_activation`, and the others tanh. */
bool dpf_pb_read_net(dpf_graph *graph, const dpf_node *output, dpf_activation_kind last_activation,
                     dpf_net *net, const dpf_node **input);

/* pb_slices.c. Whether `node` slices these columns from a matrix. */
bool dpf_pb_slices_columns(const dpf_graph *graph, const dpf_node *node, int first, int count);
/* Whether it slices the rows of one type's atoms, from `width` values for each atom. */
bool dpf_pb_slices_type(const dpf_graph *graph, const dpf_node *node, int type, int width);
/* How many leading columns it slices from a batch of matrices; 0 if it does something else. */
int dpf_pb_leading_columns(const dpf_graph *graph, const dpf_node *node);

/* pb_descriptor.c. Reads the type count, cutoff, sel and statistics from the environment op. */
bool dpf_pb_read_environment(dpf_graph *graph, const dpf_node *environment, dpf_model *model);
/* Reads the rest of the descriptor. inputs[t] is where type t's fitting net takes it from. */
bool dpf_pb_read_descriptor(dpf_graph *graph, const dpf_node *const *inputs,
                            const dpf_node *environment, dpf_model *model);

/* pb_fitting.c: reads all that lies between the descriptor and the atomic energies. */
bool dpf_pb_read_fittings(dpf_graph *graph, const dpf_node *energies, const dpf_node *environment,
                          dpf_model *model);

#endif
