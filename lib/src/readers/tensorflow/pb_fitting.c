/* Reads the fitting nets from a graph, and folds into them all that shifts or scales their inputs
 * and outputs. */
#include <stdlib.h>

#include "model/net.h"
#include "readers/tensorflow/pb.h"

enum { MAX_WRAPPERS = 16 };

/* An atom's energy is scale * net + shift, by its type. */
typedef struct {
  double scale[DPF_MAX_TYPES], shift[DPF_MAX_TYPES];
} output_map;

/* Takes in one more inner step, which adds or multiplies by table[type]. */
static bool read_lookup(const dpf_pb *pb, const dpf_node *lookup, bool multiplies,
                        output_map *map) {
  const double *values = dpf_pb_read_type_values(pb, lookup);
  for (int t = 0; values && t < pb->model->type_count; t++) {
    if (multiplies) map->scale[t] *= values[t];
    else map->shift[t] += map->scale[t] * values[t];
  }
  return values != NULL;
}

/* Moves `node` from the atomic energies back to the nets' outputs. */
static bool read_output_map(const dpf_pb *pb, const dpf_node **node, output_map *map) {
  for (int t = 0; t < DPF_MAX_TYPES; t++) {
    map->scale[t] = 1;
    map->shift[t] = 0;
  }
  for (int step = 0; step < MAX_WRAPPERS; step++) {
    dpf_match match = {.graph = pb->graph};
    if (dpf_matches(&match, *node, "Add(inner, lookup=GatherV2) | Mul(inner, lookup=GatherV2)")) {
      if (!read_lookup(pb, dpf_bound(&match, "lookup"), dpf_node_is(*node, "Mul"), map))
        return false;
    } else if (!dpf_matches(&match, *node, "Select(mask, inner, _) | Mul(inner, mask)") ||
               !dpf_pb_is_real_atom_mask(pb, dpf_bound(&match, "mask"))) {
      break;
    }
    *node = dpf_bound(&match, "inner");
  }
  return !dpf_fits(pb->graph, *node, "Sub(energies, Sub(Mean(energies, _), _))") ||
         DPF_UNSUPPORTED(pb->file, "tot_ener_zero");
}

/* One net of the graph, for one type or for all. */
typedef struct {
  int type, input_count;
  /* The descriptor, then fparam and aparam where the model has them. */
  const dpf_node *inputs[3];
  /* Under atom_ener, a second pass is subtracted and, before 2.2, a value added. */
  const dpf_node *second_pass, *value;
} fitting;

static bool read_fitting(const dpf_pb *pb, const dpf_node *output, fitting *nodes, dpf_net *net) {
  dpf_match match = {.graph = pb->graph};
  const dpf_node *input;
  if (dpf_matches(&match, output, "Sub(net, pass) | Add(net, Sub(value, pass))"))
    output = dpf_bound(&match, "net");
  nodes->second_pass = dpf_bound(&match, "pass");
  nodes->value = dpf_bound(&match, "value");
  if (!dpf_pb_read_net(pb->graph, output, net, &input)) return false;
  nodes->input_count = dpf_tf_parts(pb->graph, input, nodes->inputs, 3);
  return nodes->input_count > 0 || DPF_UNEXPECTED(pb->graph, input, "the input of a fitting net");
}

static bool slices_atoms(const dpf_pb *pb, const dpf_node *node, int type, int width) {
  return dpf_pb_slices_type(pb->graph, node, type, width) ||
         (pb->model->type_count == 1 && dpf_pb_slices_type(pb->graph, node, 0, width));
}

/* In a graph from 0.x, each type's entries feed its net directly. Later ones join the entries, and
 * each net slices its atoms out again. */
static bool read_descriptor(dpf_pb *pb, const fitting *fittings, int count, dpf_pb_layout *layout) {
  const bool direct = dpf_node_is(fittings->inputs[0], "BatchMatMul");
  const dpf_node *joined = dpf_tf_operand(pb->graph, fittings->inputs[0], 0),
                 *pieces[DPF_MAX_PIECES];
  for (int n = 0; n < count; n++) pieces[n] = fittings[n].inputs[0];
  const int piece_count = direct ? count : dpf_tf_parts(pb->graph, joined, pieces, DPF_MAX_PIECES);
  if (piece_count == 0) return DPF_UNEXPECTED(pb->graph, joined, "the descriptors of all types");
  if (!dpf_pb_read_descriptor(pb, pieces, piece_count, layout)) return false;
  for (int n = 0; n < count; n++) {
    const dpf_node *input = fittings[n].inputs[0];
    if (direct ? pb->model->part_count != 1
               : !slices_atoms(pb, input, fittings[n].type, layout->width) ||
                     dpf_tf_operand(pb->graph, input, 0) != joined)
      return DPF_UNEXPECTED(pb->graph, input, "the descriptors of one type");
  }
  return true;
}

static bool fold_parameters(const dpf_pb *pb, const dpf_node *node, const char *pattern, int first,
                            int count, dpf_layer *layer) {
  dpf_match match = {.graph = pb->graph};
  if (!dpf_expect(&match, node, pattern, "a normalised fparam or aparam")) return false;
  const double *avg = dpf_tf_read(pb->graph, dpf_bound(&match, "avg"), count);
  const double *inverse_std = dpf_tf_read(pb->graph, dpf_bound(&match, "inverse_std"), count);
  if (avg && inverse_std) dpf_fold_normalisation(layer, first, count, avg, inverse_std);
  return avg && inverse_std;
}

static bool read_parameters(const dpf_pb *pb, const fitting *nodes, int first, dpf_layer *layer) {
  const int fparams = pb->model->fparam_count, aparams = pb->model->aparam_count;
  if (aparams > 0 && nodes->input_count == 1 + (fparams > 0) && layer->inputs == first + fparams)
    return DPF_UNSUPPORTED(pb->file, "use_aparam_as_mask");
  if (nodes->input_count != 1 + (fparams > 0) + (aparams > 0) ||
      layer->inputs != first + fparams + aparams)
    return DPF_CORRUPT(pb->file, "a fitting net does not fit its descriptor, fparam and aparam");
  if (fparams + aparams > 0 && dpf_node_exists(nodes->second_pass))
    return DPF_UNSUPPORTED(pb->file, "atom_ener together with fparam or aparam");
  if (fparams > 0 &&
      !fold_parameters(pb, nodes->inputs[1], "Tile(Mul(Sub(#t_fparam, avg), inverse_std), _)",
                       first, fparams, layer))
    return false;
  if (aparams == 0) return true;
  const dpf_node *aparam = nodes->inputs[nodes->input_count - 1];
  if (!slices_atoms(pb, aparam, nodes->type, aparams))
    return DPF_UNEXPECTED(pb->graph, aparam, "the aparam of one type");
  return fold_parameters(pb, aparam, "Slice(Mul(Sub(#t_aparam, avg), inverse_std), ...)",
                         first + fparams, aparams, layer);
}

static bool read_parameter_count(const dpf_pb *pb, const char *name, int *count) {
  const dpf_node *node = dpf_pb_find(pb, name);
  double value = 0;
  if (dpf_node_exists(node) &&
      !(dpf_constant_values(node, &value, 1) && value >= 0 && value <= DPF_MAX_LAYER_WIDTH))
    return DPF_CORRUPT(pb->file, "'%s' is not a count", name);
  *count = (int)value;
  return true;
}

/* The second pass takes zeros, and then any type embedding. */
static bool read_second_input(const dpf_pb *pb, const dpf_node *input, dpf_matrix *vectors) {
  dpf_match match = {.graph = pb->graph};
  if (!dpf_matches(&match, input, "Slice(ConcatV2(zeros, vector, 1) | zeros, ...) | zeros") ||
      !dpf_tf_is_all(pb->graph, dpf_bound(&match, "zeros"), 0))
    return DPF_UNEXPECTED(pb->graph, input, "the zeros of atom_ener");
  if (!dpf_is_bound(&match, "vector")) return true;
  const dpf_node *table = dpf_pb_center_table(pb, dpf_bound(&match, "vector"));
  return dpf_node_exists(table) ? dpf_pb_evaluate_table(pb, table, pb->model->type_count, vectors)
                                : DPF_UNEXPECTED(pb->graph, dpf_bound(&match, "vector"),
                                                 "the center's type embedding");
}

static bool read_second_pass(const dpf_pb *pb, const fitting *nodes, output_map *map) {
  if (!dpf_node_exists(nodes->second_pass)) return true;
  dpf_net net;
  dpf_matrix vectors = {0};
  const dpf_node *input;
  const double *value =
      dpf_node_exists(nodes->value) ? dpf_tf_read(pb->graph, nodes->value, 1) : &(double){0};
  if (!value || !dpf_pb_read_net(pb->graph, nodes->second_pass, &net, &input) ||
      !read_second_input(pb, input, &vectors))
    return false;
  const int width = net.layers[0].inputs;
  if (vectors.columns > width || dpf_last_layer(&net)->outputs != 1)
    return DPF_CORRUPT(pb->file, "the net of atom_ener does not fit its input or its output");
  double *inputs = dpf_allocate(pb->file, width + dpf_net_scratch_size(&net), sizeof *inputs);
  if (!inputs) return false;
  for (int t = 0; t < pb->model->type_count; t++) {
    if (nodes->type != DPF_ALL_TYPES && nodes->type != t) continue;
    for (int i = 0; i < vectors.columns; i++)
      inputs[width - vectors.columns + i] = vectors.values[t * vectors.columns + i];
    map->shift[t] += map->scale[t] * (*value - *dpf_net_forward(&net, inputs, inputs + width));
  }
  free(inputs);
  return true;
}

static bool fold_output_map(const dpf_pb *pb, const output_map *map) {
  for (int t = 0; t < pb->model->type_count; t++) {
    if (!dpf_scale_outputs(pb->file, &pb->model->fittings[t], map->scale[t])) return false;
    dpf_add_energy(&pb->model->fittings[t], map->shift[t]);
  }
  return true;
}

bool dpf_pb_read_fittings(dpf_pb *pb, const dpf_node *energies) {
  dpf_model *model = pb->model;
  output_map map;
  if (!read_parameter_count(pb, "fitting_attr/dfparam", &model->fparam_count) ||
      !read_parameter_count(pb, "fitting_attr/daparam", &model->aparam_count) ||
      !read_output_map(pb, &energies, &map))
    return false;
  const dpf_node *outputs[DPF_MAX_TYPES];
  const int count = dpf_tf_parts(pb->graph, energies, outputs, model->type_count);
  if (count < 1 || (count > 1 && count != model->type_count))
    return DPF_UNEXPECTED(pb->graph, energies, "one fitting net, or one for each type");

  fitting fittings[DPF_MAX_TYPES];
  dpf_net nets[DPF_MAX_TYPES];
  for (int n = 0; n < count; n++) {
    fittings[n].type = count > 1 ? n : DPF_ALL_TYPES;
    if (!read_fitting(pb, outputs[n], &fittings[n], &nets[n])) return false;
  }
  dpf_pb_layout layout;
  if (!read_descriptor(pb, fittings, count, &layout)) return false;
  for (int n = 0; n < count; n++)
    if (!read_parameters(pb, &fittings[n], layout.width, nets[n].layers) ||
        !read_second_pass(pb, &fittings[n], &map))
      return false;
  return dpf_make_fittings(pb->file, nets, count, layout.constants, layout.constant_count, model) &&
         fold_output_map(pb, &map);
}
