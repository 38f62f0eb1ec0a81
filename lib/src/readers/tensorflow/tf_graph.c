#include "readers/tensorflow/tf_graph.h"

#include <stdlib.h>
#include <string.h>

/* Real graphs stay far below these. They end the walk of one with a cycle. */
enum { MAX_PASS_THROUGH = 64, MAX_TREE_DEPTH = 2 * DPF_MAX_TYPES };

static const dpf_node absent = DPF__PB__NODE__INIT;
static const Dpf__Pb__Value no_value = DPF__PB__VALUE__INIT;

static void *allocate_for_parser(void *file, size_t size) { return dpf_allocate(file, size, 1); }

static void free_for_parser(void *file, void *memory) {
  (void)file;
  free(memory);
}

static int compare_nodes(const void *a, const void *b) {
  return strcmp((*(dpf_node *const *)a)->name, (*(dpf_node *const *)b)->name);
}

static const struct {
  const char *names, *op;
} renamed_ops[] = {{"AddV2", "Add"},
                   {"AccumulateNV2", "AddN"},
                   {"BatchMatMulV2 BatchMatMulV3", "BatchMatMul"},
                   {"DescrptNorot DescrptSeA", "ProdEnvMatA"},
                   {"DescrptSeR", "ProdEnvMatR"},
                   {"FusedBatchNormV2 FusedBatchNormV3", "FusedBatchNorm"},
                   {"Gelu", "GeluCustom"},
                   {"MatrixDiagV2 MatrixDiagV3", "MatrixDiag"},
                   {"ProdForceNorot", "ProdForceSeA"},
                   {"ProdVirialNorot", "ProdVirialSeA"},
                   {"SelectV2", "Select"},
                   {"TabInter", "PairTab"},
                   {"TabulateFusion", "TabulateFusionSeA"}};

static bool rename_op(dpf_reading *file, dpf_node *node) {
  for (size_t r = 0; r < sizeof renamed_ops / sizeof *renamed_ops; r++) {
    if (!dpf_node_is(node, renamed_ops[r].names)) continue;
    const size_t size = strlen(renamed_ops[r].op) + 1;
    char *op = dpf_allocate(file, size, 1);
    if (!op) return false;
    free(node->op);
    node->op = memcpy(op, renamed_ops[r].op, size);
  }
  return true;
}

bool dpf_tf_open(dpf_tf_graph *graph, const uint8_t *bytes, size_t size, dpf_reading *file) {
  *graph = (dpf_tf_graph){.file = file, .input_scope = ""};
  ProtobufCAllocator allocator = {allocate_for_parser, free_for_parser, graph->file};
  graph->message = dpf__pb__graph__unpack(&allocator, size, bytes);
  if (!graph->message || graph->message->n_nodes == 0)
    return DPF_REFUSE(graph->file, DPF_ERROR_FILE,
                      "this is not a frozen model, or it is cut off or corrupt");
  dpf_node **nodes = graph->message->nodes;
  qsort(nodes, graph->message->n_nodes, sizeof(dpf_node *), compare_nodes);
  for (size_t n = 1; n < graph->message->n_nodes; n++)
    if (compare_nodes(&nodes[n - 1], &nodes[n]) == 0)
      return DPF_CORRUPT(graph->file, "two nodes are named '%.120s'", nodes[n]->name);
  for (size_t n = 0; n < graph->message->n_nodes; n++)
    if (!rename_op(file, nodes[n])) return false;
  return true;
}

void dpf_tf_close(dpf_tf_graph *graph) {
  ProtobufCAllocator allocator = {allocate_for_parser, free_for_parser, graph->file};
  dpf__pb__graph__free_unpacked(graph->message, &allocator);
}

/* A reference is "name", "name:port", or "^name" for a control input. Returns -1 if none fits. */
static ptrdiff_t index_of(const dpf_tf_graph *graph, const char *reference) {
  if (reference[0] == '^') reference++;
  const size_t length = strcspn(reference, ":");
  ptrdiff_t low = 0, high = (ptrdiff_t)graph->message->n_nodes;
  while (low < high) {
    const ptrdiff_t middle = low + (high - low) / 2;
    const char *name = graph->message->nodes[middle]->name;
    const int order = strncmp(name, reference, length);
    if (order == 0 && name[length] == '\0') return middle;
    if (order < 0) low = middle + 1;
    else high = middle;
  }
  return -1;
}

const dpf_node *dpf_tf_find(const dpf_tf_graph *graph, const char *name) {
  const ptrdiff_t index = index_of(graph, name);
  return index < 0 ? &absent : graph->message->nodes[index];
}

const dpf_node *dpf_tf_find_op(const dpf_tf_graph *graph, const char *scope, const char *ops) {
  for (size_t n = 0; n < graph->message->n_nodes; n++) {
    const dpf_node *node = graph->message->nodes[n];
    if (dpf_node_is(node, ops) && dpf_node_name_in(node, scope)) return node;
  }
  return &absent;
}

const char *dpf_node_name_in(const dpf_node *node, const char *scope) {
  return strncmp(node->name, scope, strlen(scope)) == 0 ? node->name + strlen(scope) : NULL;
}

const dpf_node *dpf_absent_node(void) { return &absent; }

bool dpf_node_exists(const dpf_node *node) { return node != &absent; }

bool dpf_node_is(const dpf_node *node, const char *ops) { return dpf_is_one_of(node->op, ops); }

const Dpf__Pb__Value *dpf_node_attribute(const dpf_node *node, const char *key) {
  for (size_t a = node->n_attributes; a-- > 0;)
    if (strcmp(node->attributes[a]->key, key) == 0 && node->attributes[a]->value)
      return node->attributes[a]->value;
  return &no_value;
}

bool dpf_node_has_attribute(const dpf_node *node, const char *key) {
  return dpf_node_attribute(node, key) != &no_value;
}

bool dpf_attribute_reads(const dpf_node *node, const char *key, const char *text) {
  return dpf_text_reads(dpf_node_attribute(node, key)->text, text);
}

bool dpf_text_reads(ProtobufCBinaryData found, const char *text) {
  return found.len == strlen(text) && memcmp(found.data, text, found.len) == 0;
}

int dpf_node_input_count(const dpf_node *node) {
  int count = 0;
  while ((size_t)count < node->n_inputs && node->inputs[count][0] != '^') count++;
  return count;
}

static bool passes_through(const dpf_node *node) {
  if (!dpf_node_is(node, "Cast")) return dpf_node_is(node, "Identity Reshape ExpandDims");
  const int type = dpf_node_attribute(node, "DstT")->type;
  return type == DPF_TF_FLOAT || type == DPF_TF_DOUBLE;
}

const dpf_node *dpf_tf_source(const dpf_tf_graph *graph, const dpf_node *node, int input,
                              int port) {
  for (int step = 0; step < MAX_PASS_THROUGH; step++, input = 0) {
    if ((size_t)input >= node->n_inputs || node->inputs[input][0] == '^') break;
    const char *colon = strchr(node->inputs[input], ':');
    node = dpf_tf_find(graph, node->inputs[input]);
    if (!passes_through(node))
      return (colon ? strtol(colon + 1, NULL, 10) : 0) == port ? node : &absent;
  }
  return &absent;
}

const dpf_node *dpf_tf_operand(const dpf_tf_graph *graph, const dpf_node *node, int input) {
  return dpf_tf_source(graph, node, input, 0);
}

/* How many of a node's first inputs are branches of a tree; 0 for a leaf. */
typedef int branch_counter(const dpf_tf_graph *graph, const dpf_node *node);

static int summed_inputs(const dpf_tf_graph *graph, const dpf_node *node) {
  (void)graph;
  return dpf_node_is(node, "Add AddN") ? dpf_node_input_count(node) : 0;
}

static int joined_inputs(const dpf_tf_graph *graph, const dpf_node *node) {
  const int axis = dpf_node_input_count(node) - 1;
  if (!dpf_node_is(node, "ConcatV2") || axis < 2) return 0;
  const dpf_node *along = dpf_tf_operand(graph, node, axis);
  return dpf_constant_equals(along, 1) || dpf_constant_equals(along, -1) ? axis : 0;
}

static int list_leaves(const dpf_tf_graph *graph, const dpf_node *node, branch_counter *branches,
                       int depth, const dpf_node **leaves, int capacity) {
  if (capacity == 0 || depth > MAX_TREE_DEPTH) return 0;
  const int branch_count = branches(graph, node);
  if (branch_count == 0) {
    leaves[0] = node;
    return 1;
  }
  int count = 0;
  for (int b = 0; b < branch_count; b++) {
    const int more = list_leaves(graph, dpf_tf_operand(graph, node, b), branches, depth + 1,
                                 leaves + count, capacity - count);
    if (more == 0) return 0;
    count += more;
  }
  return count;
}

int dpf_tf_terms(const dpf_tf_graph *graph, const dpf_node *node, const dpf_node **terms,
                 int capacity) {
  return list_leaves(graph, node, summed_inputs, 0, terms, capacity);
}

int dpf_tf_parts(const dpf_tf_graph *graph, const dpf_node *node, const dpf_node **parts,
                 int capacity) {
  return list_leaves(graph, node, joined_inputs, 0, parts, capacity);
}

bool dpf_node_is_gradient(const dpf_node *node) {
  return dpf_node_name_in(node, "gradients") || strstr(node->name, "/gradients");
}

bool dpf_tf_gradient_uses(const dpf_tf_graph *graph, const dpf_node *node) {
  for (size_t n = 0; n < graph->message->n_nodes; n++) {
    const dpf_node *user = graph->message->nodes[n];
    if (dpf_node_is_gradient(user) && dpf_node_is(user, "Mul") &&
        (dpf_tf_operand(graph, user, 0) == node || dpf_tf_operand(graph, user, 1) == node))
      return true;
  }
  return false;
}

typedef struct {
  bool *reached;    /* by node */
  ptrdiff_t *queue; /* of reached nodes */
  size_t length;
} search;

static bool reach(dpf_tf_graph *graph, search *state, const char *reference) {
  const ptrdiff_t index = index_of(graph, reference);
  if (index < 0) return DPF_CORRUPT(graph->file, "node '%.120s' is missing", reference);
  if (!state->reached[index]) state->queue[state->length++] = index;
  state->reached[index] = true;
  return true;
}

bool dpf_tf_check_all_feed(dpf_tf_graph *graph, const char *const *outputs, int output_count) {
  const size_t count = graph->message->n_nodes;
  search state = {dpf_allocate(graph->file, count, sizeof(bool)),
                  dpf_allocate(graph->file, count, sizeof(ptrdiff_t)), 0};
  bool ok = state.reached && state.queue;
  for (int o = 0; ok && o < output_count; o++) ok = reach(graph, &state, outputs[o]);
  for (size_t next = 0; ok && next < state.length; next++) {
    const dpf_node *node = graph->message->nodes[state.queue[next]];
    for (size_t i = 0; ok && i < node->n_inputs; i++) ok = reach(graph, &state, node->inputs[i]);
  }
  for (size_t n = 0; ok && n < count; n++) {
    const dpf_node *node = graph->message->nodes[n];
    if (!state.reached[n] && !dpf_node_is(node, "Const Identity NoOp Placeholder"))
      ok = DPF_REFUSE(graph->file, DPF_ERROR_UNSUPPORTED,
                      "the graph is not supported: node '%.120s' (%.40s) computes something "
                      "other than the model's outputs and their derivatives",
                      node->name, node->op);
  }
  free(state.reached);
  free(state.queue);
  return ok;
}

static const Dpf__Pb__Tensor *tensor_of(const dpf_node *node) {
  return dpf_node_is(node, "Const") ? dpf_node_attribute(node, "value")->tensor : NULL;
}

int64_t dpf_constant_size(const dpf_node *node) {
  const Dpf__Pb__Tensor *tensor = tensor_of(node);
  if (!tensor) return -1;
  int64_t size = 1;
  for (size_t d = 0; tensor->shape && d < tensor->shape->n_dimensions; d++) {
    const int64_t extent = tensor->shape->dimensions[d]->size;
    if (extent < 1 || extent > DPF_MAX_FILE_BYTES / size) return -1;
    size *= extent;
  }
  return size;
}

int64_t dpf_constant_columns(const dpf_node *node) {
  if (dpf_constant_size(node) < 0) return -1;
  const Dpf__Pb__Shape *shape = tensor_of(node)->shape;
  return shape && shape->n_dimensions > 0 ? shape->dimensions[shape->n_dimensions - 1]->size : 1;
}

/* `stored` may be unaligned. Files and all supported hosts are little-endian. */
static double widen(int type, const uint8_t *stored) {
  union {
    float as_float;
    double as_double;
    int32_t as_int32;
    int64_t as_int64;
  } value;
  memcpy(&value, stored, type == DPF_TF_FLOAT || type == DPF_TF_INT32 ? 4 : 8);
  if (type == DPF_TF_FLOAT) return value.as_float;
  if (type == DPF_TF_DOUBLE) return value.as_double;
  return type == DPF_TF_INT32 ? value.as_int32 : (double)value.as_int64;
}

static bool flag_values(const Dpf__Pb__Tensor *tensor, double *values, size_t count) {
  const bool packed = tensor->content.len > 0;
  if (packed ? tensor->content.len != count : tensor->n_flags > count) return false;
  bool flag = false;
  for (size_t v = 0; v < count; v++) {
    if (packed || v < tensor->n_flags) flag = packed ? tensor->content.data[v] : tensor->flags[v];
    values[v] = flag;
  }
  return true;
}

bool dpf_constant_values(const dpf_node *node, double *values, int64_t count) {
  if (count < 1 || dpf_constant_size(node) != count) return false;
  const Dpf__Pb__Tensor *tensor = tensor_of(node);
  if (tensor->type == DPF_TF_BOOL) return flag_values(tensor, values, (size_t)count);
  struct {
    const void *data;
    size_t count, width;
  } stored, lists[] = {[DPF_TF_FLOAT] = {tensor->floats, tensor->n_floats, 4},
                       [DPF_TF_DOUBLE] = {tensor->doubles, tensor->n_doubles, 8},
                       [DPF_TF_INT32] = {tensor->ints, tensor->n_ints, 4},
                       [DPF_TF_INT64] = {tensor->longs, tensor->n_longs, 8}};
  if (tensor->type < 0 || tensor->type > DPF_TF_INT64) return false;
  stored = lists[tensor->type];
  if (stored.width == 0 || stored.count > (size_t)count) return false;
  if (tensor->content.len > 0) {
    if (tensor->content.len != count * stored.width) return false;
    stored.data = tensor->content.data;
    stored.count = (size_t)count;
  }
  double value = 0;
  for (size_t v = 0; v < (size_t)count; v++) {
    if (v < stored.count)
      value = widen(tensor->type, (const uint8_t *)stored.data + v * stored.width);
    values[v] = value;
  }
  return true;
}

bool dpf_constant_equals(const dpf_node *node, double value) {
  double stored;
  return dpf_constant_values(node, &stored, 1) && stored == value;
}

bool dpf_tf_is_all(const dpf_tf_graph *graph, const dpf_node *node, double value) {
  if (dpf_node_is(node, "ZerosLike")) return value == 0;
  if (dpf_node_is(node, "Fill")) node = dpf_tf_operand(graph, node, 1);
  /* TensorFlow leaves constants of one value to Fill from this size on. */
  double values[1000];
  const int64_t count = dpf_constant_size(node);
  if (count > 1000 || !dpf_constant_values(node, values, count)) return false;
  for (int v = 0; v < count; v++)
    if (values[v] != value) return false;
  return true;
}

ProtobufCBinaryData dpf_constant_text(const dpf_node *node) {
  const Dpf__Pb__Tensor *tensor = tensor_of(node);
  return tensor && tensor->n_strings == 1 ? tensor->strings[0] : (ProtobufCBinaryData){0};
}

double *dpf_tf_read(dpf_tf_graph *graph, const dpf_node *node, int64_t count) {
  if (!dpf_node_is(node, "Const")) {
    (void)DPF_UNEXPECTED(graph, node, "a constant");
    return NULL;
  }
  double *values = dpf_keep(graph->file, (size_t)count, sizeof *values);
  if (!values) return NULL;
  const bool ok =
      dpf_constant_values(node, values, count) ||
      DPF_CORRUPT(graph->file, "'%.120s' should hold %lld numbers", node->name, (long long)count);
  return ok && dpf_check_finite(graph->file, node->name, values, count) ? values : NULL;
}
