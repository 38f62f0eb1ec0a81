/* Reads a dipole or polarizability model's nets, and what turns their outputs into tensors. A graph
 * has a net for each type of sel_type, or one for all of them. */
#include <string.h>

#include "readers/tensorflow/pb.h"

enum { MAX_WRAPPERS = 16 };

#define DIAGONAL(of) "(MatrixDiag(" of ") | MatrixDiag(" of ", 0, -1, -1, 0))"

/* An atom's polarizability is scale * product + shift * I, by its type. */
typedef struct {
  double scale[DPF_MAX_TYPES], shift[DPF_MAX_TYPES];
} output_map;

typedef struct {
  int type; /* or DPF_ALL_TYPES */
  dpf_net net;
  const dpf_node *input, *directions; /* the slices of the descriptor and of Q */
} fitting;

static bool serves(int served, int type) { return served == DPF_ALL_TYPES || served == type; }

/* One number, one out of a list, or one for each selected atom. */
static bool read_factors(const dpf_pb *pb, const dpf_node *node, double *by_type) {
  const int types = pb->model->type_count;
  const dpf_node *repeated = dpf_pb_repeated_by_type(pb, dpf_pb_before_selection(pb, node));
  dpf_match match = {.graph = pb->graph};
  double index = 0;
  int64_t count = 1;
  if (dpf_node_exists(repeated)) {
    node = repeated;
    count = types;
  } else if (dpf_matches(&match, node, "Slice(list, index, 1)")) {
    count = dpf_constant_size(dpf_bound(&match, "list"));
    if (!dpf_constant_values(dpf_bound(&match, "index"), &index, 1) ||
        !(index >= 0 && index < (double)count))
      return DPF_UNEXPECTED(pb->graph, node, "one type's shift");
    node = dpf_bound(&match, "list");
  }
  const double *values = dpf_tf_read(pb->graph, node, count);
  for (int t = 0; values && t < types; t++)
    by_type[t] = values[dpf_node_exists(repeated) ? t : (int)index];
  return values != NULL;
}

/* Moves `node` back past the shifts and scales of one type's polarizabilities, or of all. */
static bool read_output_map(const dpf_pb *pb, int type, const dpf_node **node, output_map *map) {
  for (int step = 0; step < MAX_WRAPPERS; step++) {
    dpf_match match = {.graph = pb->graph};
    if (!dpf_matches(&match, *node,
                     "Add(inner, Mul(factor, " DIAGONAL("ones") ")) | Mul(inner, factor)"))
      break;
    const bool shifts = dpf_is_bound(&match, "ones");
    if (shifts && !dpf_tf_is_all(pb->graph, dpf_bound(&match, "ones"), 1))
      return DPF_UNEXPECTED(pb->graph, dpf_bound(&match, "ones"), "a unit matrix");
    double factors[DPF_MAX_TYPES];
    if (!read_factors(pb, dpf_bound(&match, "factor"), factors)) return false;
    for (int t = 0; t < pb->model->type_count; t++) {
      if (!serves(type, t)) continue;
      if (shifts) map->shift[t] += map->scale[t] * factors[t];
      else map->scale[t] *= factors[t];
    }
    *node = dpf_bound(&match, "inner");
  }
  return true;
}

static bool read_fitting(const dpf_pb *pb, const dpf_node *output, bool is_first, fitting *nodes) {
  dpf_tensor_form *form = &pb->model->tensor.form;
  dpf_match match = {.graph = pb->graph};
  if (!dpf_expect(&match, output,
                  *form == DPF_DIPOLE
                      ? "BatchMatMul(net, q)"
                      : "BatchMatMul(~q, BatchMatMul(" DIAGONAL(
                            "net") " | full=Add(net, Transpose(net, [0, 2, 1])), q))",
                  "a product of a fitting net and the descriptor's directions"))
    return false;
  const bool is_full = dpf_is_bound(&match, "full");
  if (is_full && is_first) *form = DPF_FULL_POLAR;
  if (is_full != (*form == DPF_FULL_POLAR))
    return DPF_UNSUPPORTED(pb->file, "fitting nets whose shapes differ between types");
  nodes->directions = dpf_bound(&match, "q");
  return dpf_pb_read_net(pb->graph, dpf_bound(&match, "net"), &nodes->net, &nodes->input) &&
         (!is_full || dpf_add_transpose(pb->file, &nodes->net));
}

/* One net for all types takes a slice of as many atoms as are selected. */
static bool slices_selected(const dpf_pb *pb, const dpf_node *node) {
  dpf_match match = {.graph = pb->graph};
  return dpf_matches(&match, node,
                     "Slice(_, [0, 0, 0], Pack(-1, count, -1)) |"
                     "Slice(_, [0, 0], Pack(-1, Mul(count, _)))") &&
         dpf_matches(&match, dpf_bound(&match, "count"), "StridedSlice(Shape(types), 1, 2, 1)") &&
         dpf_pb_is_types(pb, dpf_bound(&match, "types"));
}

static bool check_slice(const dpf_pb *pb, const dpf_node *node, const dpf_node *first, int type,
                        int width) {
  return ((type == DPF_ALL_TYPES ? slices_selected(pb, node)
                                 : dpf_pb_slices_type(pb->graph, node, type, width)) &&
          dpf_tf_operand(pb->graph, node, 0) == dpf_tf_operand(pb->graph, first, 0)) ||
         DPF_UNEXPECTED(pb->graph, node, "the rows of a fitting net's atoms");
}

/* What a net's rows are picked from. One net for all types needs them picked before its slice. */
static const dpf_node *rows_of(const dpf_pb *pb, const fitting *nodes, const dpf_node *picked) {
  if (nodes->type != DPF_ALL_TYPES) return picked;
  const dpf_node *all = dpf_pb_before_selection(pb, picked);
  const bool takes_all = !memchr(pb->model->tensor.selected, false, pb->model->type_count);
  if (all == picked && !takes_all) (void)DPF_UNEXPECTED(pb->graph, picked, "the atoms of sel_type");
  return all;
}

static bool read_descriptor(dpf_pb *pb, const fitting *nodes, dpf_pb_layout *layout) {
  const dpf_node *joined = dpf_tf_operand(pb->graph, nodes->input, 0), *pieces[DPF_MAX_PIECES];
  dpf_match match = {.graph = pb->graph};
  const bool embeds = dpf_matches(&match, joined, "ConcatV2(entries=GatherV2, vector, 1)");
  int count =
      dpf_tf_parts(pb->graph, rows_of(pb, nodes, embeds ? dpf_bound(&match, "entries") : joined),
                   pieces, DPF_MAX_PIECES - 1);
  if (count == 0) return DPF_UNEXPECTED(pb->graph, joined, "the descriptors of all types");
  if (embeds) pieces[count++] = dpf_bound(&match, "vector");
  return pb->file->status == DPF_OK && dpf_pb_read_descriptor(pb, pieces, count, layout);
}

static bool check_part_directions(const dpf_pb *pb, int part, const dpf_node *joined) {
  const int count = pb->means[part].count;
  const dpf_node *pieces[DPF_MAX_TYPES];
  if (dpf_tf_parts(pb->graph, joined, pieces, count) != count)
    return DPF_UNEXPECTED(pb->graph, joined, "the directions of all types");
  for (int b = 0; b < count; b++) {
    if (count > 1 && !dpf_selects(pb->model, b)) continue;
    dpf_match match = {.graph = pb->graph};
    const dpf_node *mean = pb->means[part].of[b];
    if (mean) dpf_bind(&match, "mean", mean);
    if (mean ? !dpf_matches(&match, pieces[b],
                            "Transpose(Slice(mean, [0, 1, 0], [-1, 3, -1]), [0, 2, 1])")
             : !dpf_tf_is_all(pb->graph, pieces[b], 0))
      return DPF_UNEXPECTED(pb->graph, pieces[b], "the directions of the descriptor");
  }
  return true;
}

/* A hybrid joins its parts' along the last axis. */
static bool check_directions(const dpf_pb *pb, const fitting *nodes) {
  const int parts = pb->model->part_count;
  const dpf_node *joined = rows_of(pb, nodes, dpf_tf_operand(pb->graph, nodes->directions, 0));
  if (parts > 1 && !(dpf_node_is(joined, "ConcatV2") && dpf_node_input_count(joined) == parts + 1 &&
                     dpf_constant_equals(dpf_tf_operand(pb->graph, joined, parts), 2)))
    return DPF_UNEXPECTED(pb->graph, joined, "the directions of all parts");
  for (int p = 0; p < parts; p++)
    if (!check_part_directions(pb, p, parts > 1 ? dpf_tf_operand(pb->graph, joined, p) : joined))
      return false;
  return pb->file->status == DPF_OK;
}

static bool make_fittings(dpf_pb *pb, const fitting *fittings, int count, const output_map *map) {
  dpf_model *model = pb->model;
  dpf_pb_layout layout;
  if (!read_descriptor(pb, fittings, &layout) || !check_directions(pb, fittings)) return false;
  int rows = 0;
  for (int p = 0; p < model->part_count; p++) rows += model->parts[p].width;
  dpf_net nets[DPF_MAX_TYPES];
  for (int t = 0; t < model->type_count; t++) nets[t] = fittings->net;
  for (const fitting *nodes = fittings; nodes < fittings + count; nodes++) {
    if (!check_slice(pb, nodes->input, fittings->input, nodes->type, layout.width) ||
        !check_slice(pb, nodes->directions, fittings->directions, nodes->type, 3 * rows))
      return false;
    if (nodes->net.layers->inputs != layout.width)
      return DPF_CORRUPT(pb->file, "a fitting net does not fit its descriptor");
    if (count > 1) nets[nodes->type] = nodes->net;
  }
  if (!dpf_make_fittings(pb->file, nets, count > 1 ? model->type_count : 1, layout.constants,
                         layout.constant_count, model))
    return false;
  for (int t = 0; model->tensor.form != DPF_DIPOLE && t < model->type_count; t++) {
    if (!model->tensor.selected[t]) continue;
    if (!dpf_scale_outputs(pb->file, &model->fittings[t], map->scale[t])) return false;
    dpf_shift_diagonal(model, t, map->shift[t]);
  }
  return true;
}

int dpf_pb_read_sel_type(const dpf_pb *pb, int types[DPF_MAX_TYPES]) {
  const dpf_node *node = dpf_pb_find(pb, "model_attr/sel_type");
  const int64_t count = dpf_constant_size(node);
  double values[DPF_MAX_TYPES];
  bool seen[DPF_MAX_TYPES] = {false};
  bool ok = count <= DPF_MAX_TYPES && dpf_constant_values(node, values, count);
  for (int n = 0; ok && n < count; n++) {
    ok = values[n] >= 0 && values[n] < pb->model->type_count && !seen[(int)values[n]];
    if (ok) seen[types[n] = (int)values[n]] = true;
  }
  return ok || DPF_CORRUPT(pb->file, "its sel_type is not a list of its types") ? (int)count : 0;
}

bool dpf_pb_read_tensors(dpf_pb *pb, const dpf_node *tensors, bool is_dipole) {
  dpf_model *model = pb->model;
  int types[DPF_MAX_TYPES];
  const int selected = dpf_pb_read_sel_type(pb, types);
  if (!selected || !dpf_begin_tensor(pb->file, is_dipole ? DPF_DIPOLE : DPF_DIAGONAL_POLAR, model))
    return false;
  for (int n = 0; n < selected; n++) model->tensor.selected[types[n]] = true;
  output_map map = {.shift = {0}};
  for (int t = 0; t < DPF_MAX_TYPES; t++) map.scale[t] = 1;
  if (!is_dipole && !read_output_map(pb, DPF_ALL_TYPES, &tensors, &map)) return false;

  const dpf_node *outputs[DPF_MAX_TYPES];
  const int count = dpf_tf_parts(pb->graph, tensors, outputs, selected);
  if (count != 1 && count != selected)
    return DPF_UNEXPECTED(pb->graph, tensors, "one fitting net, or one for each of sel_type");
  fitting fittings[DPF_MAX_TYPES];
  for (int n = 0, type = 0; n < count; n++, type++) {
    while (!model->tensor.selected[type]) type++;
    if ((!is_dipole && !read_output_map(pb, type, &outputs[n], &map)) ||
        !read_fitting(pb, outputs[n], n == 0, &fittings[n]))
      return false;
    const bool for_all = count == 1 && (selected > 1 || slices_selected(pb, fittings->input));
    fittings[n].type = for_all ? DPF_ALL_TYPES : type;
  }
  return make_fittings(pb, fittings, count, &map);
}
