/* What a graph makes of the atoms' types: look-ups by type, and the tables that they read. */
#include <string.h>

#include "model/net.h"
#include "readers/tensorflow/pb.h"

enum { MAX_WRAPPERS = 16, MAX_TABLE_DEPTH = 6 };

/* Atoms are sorted by type, so some graphs make the types from the counts. */
static bool is_made_from_counts(const dpf_pb *pb, const dpf_node *node) {
  const int types = pb->model->type_count;
  if (types > 1 && !(dpf_node_is(node, "ConcatV2") && dpf_node_input_count(node) == types + 1))
    return false;
  for (int t = 0; t < types; t++) {
    dpf_match match = {.graph = pb->graph};
    const dpf_node *run = types > 1 ? dpf_tf_operand(pb->graph, node, t) : node;
    if (!dpf_matches(&match, run, "Tile(type, count)") ||
        !dpf_constant_equals(dpf_bound(&match, "type"), t) ||
        !dpf_pb_counts_atoms(pb->graph, dpf_bound(&match, "count"), t))
      return false;
  }
  return true;
}

static bool is_counts_by_type(const dpf_tf_graph *graph, const dpf_node *node) {
  for (int step = 0; step < MAX_WRAPPERS && dpf_node_is(node, "Cast BroadcastTo"); step++)
    node = dpf_tf_operand(graph, node, 0);
  return dpf_fits(graph, node, "StridedSlice(#t_natoms, 2, 0, 1)") &&
         dpf_node_attribute(node, "end_mask")->integer == 1 &&
         dpf_node_attribute(node, "begin_mask")->integer == 0;
}

/* This is tf.repeat, tiled over the frames. It is shorter for one type. */
const dpf_node *dpf_pb_repeated_by_type(const dpf_pb *pb, const dpf_node *node) {
  dpf_match match = {.graph = pb->graph};
  const bool repeats =
      dpf_matches(&match, node,
                  "Tile(GatherV2(Tile(values, _), Squeeze(Where(Less(Range(0, _, 1), counts))), 0),"
                  "     Pack(_))") ||
      (pb->model->type_count == 1 &&
       dpf_matches(&match, node, "Tile(Tile(values, Pack(1, counts)), Pack(_))"));
  return repeats && is_counts_by_type(pb->graph, dpf_bound(&match, "counts"))
             ? dpf_bound(&match, "values")
             : dpf_absent_node();
}

const dpf_node *dpf_pb_before_selection(const dpf_pb *pb, const dpf_node *node) {
  const dpf_model *model = pb->model;
  dpf_match match = {.graph = pb->graph};
  double flags[DPF_MAX_TYPES];
  bool selects = model->tensor.selected &&
                 dpf_matches(&match, node, "GatherV2(all, Squeeze(Where(mask)), 0)") &&
                 dpf_constant_values(dpf_pb_repeated_by_type(pb, dpf_bound(&match, "mask")), flags,
                                     model->type_count);
  for (int t = 0; selects && t < model->type_count; t++)
    selects = flags[t] == model->tensor.selected[t];
  return selects ? dpf_bound(&match, "all") : node;
}

/* Negative types may have been made safe to look up. */
bool dpf_pb_is_types(const dpf_pb *pb, const dpf_node *node) {
  node = dpf_pb_before_selection(pb, node);
  for (int step = 0; step < MAX_WRAPPERS; step++) {
    dpf_match match = {.graph = pb->graph};
    const bool takes_all = dpf_node_attribute(node, "begin_mask")->integer == 3;
    if (!dpf_matches(
            &match, node,
            "Select(GreaterEqual(types, 0), types, _) | Maximum(types, 0) |"
            "Minimum(types, last) | Slice(types, [0, 0], _) | StridedSlice(types, [0, 0], ...)") &&
        !(takes_all && dpf_matches(&match, node, "StridedSlice(types, ...)")))
      return dpf_fits(pb->graph, node, "#t_type") || is_made_from_counts(pb, node);
    if (dpf_is_bound(&match, "last") &&
        !dpf_constant_equals(dpf_bound(&match, "last"), pb->model->type_count - 1))
      break;
    node = dpf_bound(&match, "types");
  }
  return false;
}

bool dpf_pb_is_real_atom_mask(const dpf_pb *pb, const dpf_node *node) {
  dpf_match match = {.graph = pb->graph};
  return dpf_matches(&match, node, "GreaterEqual(types, 0) | Tile(GreaterEqual(types, 0), _)") &&
         dpf_pb_is_types(pb, dpf_bound(&match, "types"));
}

const dpf_node *dpf_pb_center_table(const dpf_pb *pb, const dpf_node *node) {
  dpf_match match = {.graph = pb->graph};
  const bool looks_up =
      dpf_matches(&match, node, "GatherV2(table, types, 0) | Tile(GatherV2(table, types, 0), _)") &&
      dpf_pb_is_types(pb, dpf_bound(&match, "types"));
  return looks_up ? dpf_bound(&match, "table") : dpf_absent_node();
}

double *dpf_pb_read_type_values(const dpf_pb *pb, const dpf_node *node) {
  const dpf_node *table = dpf_pb_center_table(pb, node);
  if (!dpf_node_exists(table)) {
    (void)DPF_UNEXPECTED(pb->graph, node, "a look-up by type");
    return NULL;
  }
  /* t_out_bias and t_out_std have a first dimension of one, which the graph slices off. */
  if (dpf_node_is(table, "StridedSlice")) table = dpf_tf_operand(pb->graph, table, 0);
  return dpf_tf_read(pb->graph, table, pb->model->type_count);
}

static bool make_matrix(const dpf_pb *pb, int rows, int columns, dpf_matrix *matrix) {
  *matrix = (dpf_matrix){rows, columns, dpf_keep(pb->file, (size_t)rows * columns, sizeof(double))};
  return matrix->values != NULL;
}

static double *row_of(const dpf_matrix *matrix, int row) {
  return matrix->values + (size_t)row * matrix->columns;
}

static bool read_constant(const dpf_pb *pb, const dpf_node *node, dpf_matrix *table) {
  const int64_t size = dpf_constant_size(node), columns = dpf_constant_columns(node);
  if (size < 0 || columns > DPF_MAX_LAYER_WIDTH)
    return DPF_UNEXPECTED(pb->graph, node, "a table by type");
  *table = (dpf_matrix){(int)(size / columns), (int)columns, dpf_tf_read(pb->graph, node, size)};
  return table->values != NULL;
}

static bool read_one_hot(const dpf_pb *pb, const dpf_match *match, dpf_matrix *table) {
  const int types = pb->model->type_count;
  double order[DPF_MAX_TYPES];
  bool ok = dpf_constant_equals(dpf_bound(match, "depth"), types) &&
            dpf_constant_values(dpf_bound(match, "order"), order, types);
  for (int t = 0; ok && t < types; t++) ok = order[t] == t;
  if (!ok) return DPF_UNEXPECTED(pb->graph, dpf_bound(match, "order"), "each type in turn");
  if (!make_matrix(pb, types, types, table)) return false;
  for (int t = 0; t < types; t++) row_of(table, t)[t] = 1;
  return true;
}

static bool pad(const dpf_pb *pb, const dpf_matrix *source, dpf_matrix *table) {
  if (!make_matrix(pb, source->rows + 1, source->columns, table)) return false;
  memcpy(table->values, source->values, (size_t)source->rows * source->columns * sizeof(double));
  return true;
}

/* Row (center, neighbor) is the neighbor's row and then the center's. */
static bool pair_up(const dpf_pb *pb, const dpf_match *match, const dpf_matrix *source,
                    dpf_matrix *table) {
  const int rows = source->rows, columns = source->columns;
  double outer[3], inner[3];
  if (rows > DPF_MAX_TYPES + 1 || !dpf_constant_values(dpf_bound(match, "outer"), outer, 3) ||
      !dpf_constant_values(dpf_bound(match, "inner"), inner, 3) || outer[0] != rows ||
      outer[1] != 1 || outer[2] != 1 || inner[0] != 1 || inner[1] != rows || inner[2] != 1)
    return DPF_UNEXPECTED(pb->graph, dpf_bound(match, "outer"), "each pair of types in turn");
  if (!make_matrix(pb, rows * rows, 2 * columns, table)) return false;
  for (int pair = 0; pair < rows * rows; pair++) {
    memcpy(row_of(table, pair), row_of(source, pair % rows), columns * sizeof(double));
    memcpy(row_of(table, pair) + columns, row_of(source, pair / rows), columns * sizeof(double));
  }
  return true;
}

static bool apply_net(const dpf_pb *pb, const dpf_net *net, const dpf_matrix *source,
                      dpf_matrix *table) {
  if (net->layers[0].inputs != source->columns)
    return DPF_CORRUPT(pb->file, "a net does not fit its type embedding");
  *table = (dpf_matrix){source->rows, dpf_last_layer(net)->outputs,
                        dpf_apply_type_net(pb->file, net, source->values, source->rows, 0)};
  return table->values != NULL;
}

static bool evaluate(const dpf_pb *pb, const dpf_node *node, int depth, dpf_matrix *table) {
  dpf_match match = {.graph = pb->graph};
  dpf_matrix source = {0};
  if (depth > MAX_TABLE_DEPTH) return DPF_UNEXPECTED(pb->graph, node, "a type embedding");
  if (dpf_node_is(node, "Const")) return read_constant(pb, node, table);
  if (dpf_matches(&match, node, "OneHot(order, depth, 1, 0)"))
    return read_one_hot(pb, &match, table);
  if (dpf_matches(&match, node, "ConcatV2(source, padding, 0)") &&
      dpf_tf_is_all(pb->graph, dpf_bound(&match, "padding"), 0))
    return evaluate(pb, dpf_bound(&match, "source"), depth + 1, &source) && pad(pb, &source, table);
  if (dpf_matches(&match, node, "ConcatV2(Tile(source, outer), Tile(source, inner), -1)"))
    return evaluate(pb, dpf_bound(&match, "source"), depth + 1, &source) &&
           pair_up(pb, &match, &source, table);
  dpf_net net;
  const dpf_node *input;
  return dpf_pb_read_net(pb->graph, node, &net, &input) &&
         evaluate(pb, input, depth + 1, &source) && apply_net(pb, &net, &source, table);
}

bool dpf_pb_evaluate_table(const dpf_pb *pb, const dpf_node *node, int least_rows,
                           dpf_matrix *table) {
  return evaluate(pb, node, 0, table) &&
         (table->rows >= least_rows ||
          DPF_CORRUPT(pb->file, "'%.120s' has too few rows for the types", node->name));
}
