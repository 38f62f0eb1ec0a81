/* Patterns of nodes, written as the expressions that the nodes compute:
 *
 *   Op(a, b)     a node with this op and these operands; a last "..." allows more of them
 *   Op           the same, with any operands
 *   ~a           an operand that a matrix product transposes; it must transpose no other
 *   name         any node, but the same one wherever the name comes
 *   name:4       that node's fifth output
 *   name=a       a node that also fits a
 *   #t_type      the graph's input of this name
 *   1.5  [0, 1]  a constant, in float32 or float64
 *   a|b  (a|b)   the first that fits
 *   _            anything
 *
 * Operands are found as by dpf_tf_source, so a pattern does not see shapes. */
#ifndef DPF_READERS_TENSORFLOW_TF_GRAPH_PATTERN_H
#define DPF_READERS_TENSORFLOW_TF_GRAPH_PATTERN_H

#include "readers/tensorflow/tf_graph.h"

/* The names that patterns have bound so far. Start with {.graph = graph}. */
typedef struct {
  const dpf_tf_graph *graph;
  struct {
    const char *name; /* in a pattern, so not ended by a zero */
    const dpf_node *node;
  } bound[32];
  int count;
  const dpf_node *misfit; /* the deepest node that did not fit the latest pattern */
  int misfit_depth;
} dpf_match;

/* Patterns and names are literals. One that does not fit binds nothing. */
bool dpf_matches(dpf_match *match, const dpf_node *node, const char *pattern);
/* The same, but records a failure, which says that `expected` is missing. */
bool dpf_expect(dpf_match *match, const dpf_node *node, const char *pattern, const char *expected);
/* For a pattern whose names are not needed afterwards. */
bool dpf_fits(const dpf_tf_graph *graph, const dpf_node *node, const char *pattern);

void dpf_bind(dpf_match *match, const char *name, const dpf_node *node);
/* The absent node if the name is not bound. */
const dpf_node *dpf_bound(const dpf_match *match, const char *name);
bool dpf_is_bound(const dpf_match *match, const char *name);

#endif
