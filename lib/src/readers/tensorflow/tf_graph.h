/* A frozen TensorFlow graph, and ways to walk it from its outputs toward its inputs.
 *
 * Nothing here returns a null node: what is absent is a node with no name, op or inputs, which
 * matches nothing. An op that has had several names is given one of them. */
#ifndef DPF_READERS_TENSORFLOW_TF_GRAPH_H
#define DPF_READERS_TENSORFLOW_TF_GRAPH_H

#include "readers/common/reading.h"
#include "tf_graph.pb-c.h"

typedef Dpf__Pb__Node dpf_node;

typedef struct {
  Dpf__Pb__Graph *message; /* nodes sorted by name */
  dpf_reading *file;
  const char *input_scope; /* what stands before the names of the inputs, such as t_coord */
} dpf_tf_graph;

/* TensorFlow's numbers for data types. */
enum {
  DPF_TF_FLOAT = 1,
  DPF_TF_DOUBLE = 2,
  DPF_TF_INT32 = 3,
  DPF_TF_INT64 = 9,
  DPF_TF_BOOL = 10,
  DPF_TF_BFLOAT16 = 14,
  DPF_TF_HALF = 19
};

/* Close the graph even if this fails. */
bool dpf_tf_open(dpf_tf_graph *graph, const uint8_t *bytes, size_t size, dpf_reading *file);
void dpf_tf_close(dpf_tf_graph *graph);

/* ---- Failures ---- */

#define DPF_UNEXPECTED(graph, node, expected)                                           \
  DPF_REFUSE((graph)->file, DPF_ERROR_UNSUPPORTED,                                      \
             "the graph is not supported: it has node '%.120s' (%.40s) in place of %s", \
             (node)->name, (node)->op, expected)

/* ---- Nodes ---- */

const dpf_node *dpf_tf_find(const dpf_tf_graph *graph, const char *name);
/* The first node in `scope` with one of `ops`, which are separated by spaces. */
const dpf_node *dpf_tf_find_op(const dpf_tf_graph *graph, const char *scope, const char *ops);
/* What follows `scope` in the node's name; NULL if that starts otherwise. */
const char *dpf_node_name_in(const dpf_node *node, const char *scope);
const dpf_node *dpf_absent_node(void);
bool dpf_node_exists(const dpf_node *node);
bool dpf_node_is(const dpf_node *node, const char *ops);
/* An absent attribute is all zeros. */
const Dpf__Pb__Value *dpf_node_attribute(const dpf_node *node, const char *key);
bool dpf_node_has_attribute(const dpf_node *node, const char *key);
bool dpf_attribute_reads(const dpf_node *node, const char *key, const char *text);
bool dpf_text_reads(ProtobufCBinaryData found, const char *text);
/* Not counting control inputs. */
int dpf_node_input_count(const dpf_node *node);

/* The node whose output `port` reaches this input, looking through nodes that keep values and
 * their order: identities, reshapes, and casts to float32 or float64. */
const dpf_node *dpf_tf_source(const dpf_tf_graph *graph, const dpf_node *node, int input, int port);
/* The same for port 0. */
const dpf_node *dpf_tf_operand(const dpf_tf_graph *graph, const dpf_node *node, int input);

/* Lists the leaves, left to right, of the tree of sums or of concatenations along axis 1 or -1
 * whose root is `node`. Returns how many, or 0 if there are over `capacity`. */
int dpf_tf_terms(const dpf_tf_graph *graph, const dpf_node *node, const dpf_node **terms,
                 int capacity);
int dpf_tf_parts(const dpf_tf_graph *graph, const dpf_node *node, const dpf_node **parts,
                 int capacity);

/* Whether the node is part of the gradient that TensorFlow adds to a graph. */
bool dpf_node_is_gradient(const dpf_node *node);
/* Whether that gradient multiplies by the node. */
bool dpf_tf_gradient_uses(const dpf_tf_graph *graph, const dpf_node *node);

/* Fails if a node that computes something feeds none of the named outputs. */
bool dpf_tf_check_all_feed(dpf_tf_graph *graph, const char *const *outputs, int output_count);

/* ---- Constants ---- */

/* The number of values, or -1 if this is no constant of a sane shape. */
int64_t dpf_constant_size(const dpf_node *node);
/* The extent of the last dimension; 1 for a scalar, and -1 as above. */
int64_t dpf_constant_columns(const dpf_node *node);
/* False unless the node holds exactly `count` numbers. Records no failure. */
bool dpf_constant_values(const dpf_node *node, double *values, int64_t count);
bool dpf_constant_equals(const dpf_node *node, double value);
/* Whether the node is filled with `value`, whatever its shape. */
bool dpf_tf_is_all(const dpf_tf_graph *graph, const dpf_node *node, double value);
/* Empty unless the node holds one string. */
ProtobufCBinaryData dpf_constant_text(const dpf_node *node);

/* A new array of the node's `count` numbers, which must be finite; or NULL after a failure. */
double *dpf_tf_read(dpf_tf_graph *graph, const dpf_node *node, int64_t count);

#endif
