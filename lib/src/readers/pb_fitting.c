/* Reads the fitting nets from a graph, and folds into them all that shifts or scales their inputs
 * and outputs. */
#include <stdlib.h>
#include <string.h>

#include "pb.h"

enum { MAX_WRAPPERS = 16 };

/* Whether the node is the owned atoms' types, perhaps with negative ones made safe to look up. */
static bool is_types(const dpf_graph *graph, const dpf_node *node, int type_count) {
  for (int step = 0; step < MAX_WRAPPERS; step++) {
    if (strcmp(node->name, "t_type") == 0) return true;
    const dpf_node *second = dpf_graph_operand(graph, node, 1);
    double begin[2];
    if (dpf_node_is(node, "Select SelectV2") &&
        dpf_node_is(dpf_graph_operand(graph, node, 0), "GreaterEqual"))
      node = second;
    else if ((dpf_node_is(node, "Maximum") && dpf_constant_equals(second, 0)) ||
             (dpf_node_is(node, "Minimum") && dpf_constant_equals(second, type_count - 1)) ||
             (dpf_node_is(node, "Slice StridedSlice") &&
              (dpf_node_attribute(node, "begin_mask")->integer == 3 ||
               (dpf_constant_values(second, begin, 2) && begin[0] == 0 && begin[1] == 0))))
      node = dpf_graph_operand(graph, node, 0);
    else break;
  }
  return false;
}

/* Whether the node is `type >= 0`, which holds for every atom that a back end evaluates. */
static bool is_real_atom_mask(const dpf_graph *graph, const dpf_node *node, int type_count) {
  if (dpf_node_is(node, "Tile")) node = dpf_graph_operand(graph, node, 0);
  return dpf_node_is(node, "GreaterEqual") &&
         is_types(graph, dpf_graph_operand(graph, node, 0), type_count) &&
         dpf_constant_equals(dpf_graph_operand(graph, node, 1), 0);
}

/* An atom's energy is scale * net + shift, by its type. */
typedef struct {
  double scale[DPF_MAX_TYPES], shift[DPF_MAX_TYPES];
} output_map;

/* Takes in one more inner step, which adds or multiplies by table[type]. */
static bool read_lookup(dpf_graph *graph, const dpf_node *lookup, bool multiplies, int type_count,
                        output_map *map) {
  if (!is_types(graph, dpf_graph_operand(graph, lookup, 1), type_count))
    return DPF_UNEXPECTED(graph, lookup, "a look-up by type");
  const dpf_node *table = dpf_graph_operand(graph, lookup, 0);
  /* t_out_bias and t_out_std have a first dimension of one, which the graph slices off. */
  if (dpf_node_is(table, "StridedSlice")) table = dpf_graph_operand(graph, table, 0);
  double *values = dpf_graph_read(graph, table, type_count);
  if (!values) return false;
  for (int t = 0; t < type_count; t++) {
    if (multiplies) map->scale[t] *= values[t];
    else map->shift[t] += map->scale[t] * values[t];
  }
  return true;
}

/* Moves `node` from the atomic energies back to the nets' outputs. */
static bool read_output_map(dpf_graph *graph, const dpf_node **node, int type_count,
                            output_map *map) {
  for (int t = 0; t < type_count; t++) {
    map->scale[t] = 1;
    map->shift[t] = 0;
  }
  for (int step = 0; step < MAX_WRAPPERS; step++) {
    const dpf_node *first = dpf_graph_operand(graph, *node, 0);
    const dpf_node *second = dpf_graph_operand(graph, *node, 1);
    if (dpf_node_is(*node, "Select SelectV2") && is_real_atom_mask(graph, first, type_count)) {
      *node = second;
      continue;
    }
    if (dpf_node_is(*node, "Add AddV2 Mul") && dpf_node_is(second, "GatherV2")) {
      if (!read_lookup(graph, second, dpf_node_is(*node, "Mul"), type_count, map)) return false;
    } else if (!dpf_node_is(*node, "Mul") || !is_real_atom_mask(graph, second, type_count)) {
      break;
    }
    *node = first;
  }
  return true;
}

/* `node` is (placeholder - avg) * inverse_std, which is the layer's inputs from `first` on. */
static bool fold_parameters(dpf_graph *graph, const dpf_node *node, const char *placeholder,
                            int first, int count, dpf_layer *layer) {
  const dpf_node *centred = dpf_graph_operand(graph, node, 0);
  if (!dpf_node_is(node, "Mul") || !dpf_node_is(centred, "Sub") ||
      strcmp(dpf_graph_operand(graph, centred, 0)->name, placeholder) != 0)
    return DPF_UNEXPECTED(graph, node, "a normalised fparam or aparam");
  double *avg = dpf_graph_read(graph, dpf_graph_operand(graph, centred, 1), count);
  double *inverse_std = dpf_graph_read(graph, dpf_graph_operand(graph, node, 1), count);
  if (avg && inverse_std) dpf_fold_normalisation(layer, first, count, avg, inverse_std);
  return graph->file->status == DPF_OK;
}

/* A net's input joins the descriptor, then fparam and aparam where the model has them. */
typedef struct {
  const dpf_node *parts[3];
  int count;
} net_input;

static bool read_parameters(dpf_graph *graph, const net_input *input, int type, dpf_model *model) {
  const dpf_node *const *parts = input->parts;
  const int part_count = input->count;
  const int size = model->parts->width * model->parts->axis;
  const int fparams = model->fparam_count, aparams = model->aparam_count;
  dpf_layer *layer = &model->fittings[type].layers[0];
  if (aparams > 0 && part_count == 1 + (fparams > 0) && layer->inputs == size + fparams)
    return DPF_UNSUPPORTED(graph->file, "use_aparam_as_mask");
  if (part_count != 1 + (fparams > 0) + (aparams > 0) || layer->inputs != size + fparams + aparams)
    return DPF_CORRUPT(graph->file, "a fitting net does not fit its descriptor, fparam and aparam");
  if (fparams > 0) {
    if (!dpf_node_is(parts[1], "Tile")) return DPF_UNEXPECTED(graph, parts[1], "fparam");
    if (!fold_parameters(graph, dpf_graph_operand(graph, parts[1], 0), "t_fparam", size, fparams,
                         layer))
      return false;
  }
  if (aparams == 0) return true;
  const dpf_node *aparam = parts[part_count - 1];
  if (!dpf_pb_slices_type(graph, aparam, type, aparams))
    return DPF_UNEXPECTED(graph, aparam, "the aparam of one type");
  return fold_parameters(graph, dpf_graph_operand(graph, aparam, 0), "t_aparam", size + fparams,
                         aparams, layer);
}

static bool read_parameter_count(dpf_graph *graph, const char *name, int *count) {
  const dpf_node *node = dpf_graph_find(graph, name);
  double value = 0;
  if (dpf_node_exists(node) &&
      !(dpf_constant_values(node, &value, 1) && value >= 0 && value <= DPF_MAX_LAYER_WIDTH))
    return DPF_CORRUPT(graph->file, "'%s' is not a count", name);
  *count = (int)value;
  return true;
}

/* Under atom_ener, a second pass of the net is subtracted: net - pass, or net + (value - pass). */
static bool subtracts_second_pass(const dpf_graph *graph, const dpf_node *output) {
  return dpf_node_is(output, "Sub") || (dpf_node_is(output, "Add AddV2") &&
                                        dpf_node_is(dpf_graph_operand(graph, output, 1), "Sub"));
}

bool dpf_pb_read_fittings(dpf_graph *graph, const dpf_node *energies, const dpf_node *environment,
                          dpf_model *model) {
  const int type_count = model->type_count;
  output_map map;
  if (!read_parameter_count(graph, "fitting_attr/dfparam", &model->fparam_count) ||
      !read_parameter_count(graph, "fitting_attr/daparam", &model->aparam_count) ||
      !read_output_map(graph, &energies, type_count, &map))
    return false;
  const dpf_node *outputs[DPF_MAX_TYPES], *descriptors[DPF_MAX_TYPES];
  if (dpf_graph_parts(graph, energies, outputs, type_count) != type_count)
    return DPF_UNEXPECTED(graph, energies, "one fitting net for each type");
  model->fittings = dpf_keep(graph->file, (size_t)type_count, sizeof *model->fittings);
  if (!model->fittings) return false;

  net_input inputs[DPF_MAX_TYPES];
  for (int t = 0; t < type_count; t++) {
    dpf_net *net = &model->fittings[t];
    const dpf_node *input;
    if (subtracts_second_pass(graph, outputs[t])) return DPF_UNSUPPORTED(graph->file, "atom_ener");
    if (!dpf_pb_read_net(graph, outputs[t], DPF_LINEAR, net, &input)) return false;
    inputs[t].count = dpf_graph_parts(graph, input, inputs[t].parts, 3);
    if (inputs[t].count == 0) return DPF_UNEXPECTED(graph, input, "the input of a fitting net");
    descriptors[t] = inputs[t].parts[0];

    dpf_layer *last = &net->layers[net->layer_count - 1];
    for (int i = 0; i < last->inputs; i++) last->weights[i] *= map.scale[t];
    last->bias[0] = last->bias[0] * map.scale[t] + map.shift[t];
  }
  if (!dpf_pb_read_descriptor(graph, descriptors, environment, model)) return false;
  for (int t = 0; t < type_count; t++)
    if (!read_parameters(graph, &inputs[t], t, model)) return false;
  return true;
}
