/* The .pb reader's entry: checks a graph's outputs, and reads what describes the whole model. */
#include "readers/tensorflow/pb.h"

#include <ctype.h>

enum { ENERGY, FORCE, VIRIAL, ATOM_VIRIAL, ATOM_ENERGY, OUTPUT_COUNT };

static const char *const output_names[OUTPUT_COUNT] = {"o_energy", "o_force", "o_virial",
                                                       "o_atom_virial", "o_atom_energy"};
static const char *const names_in_release_0[OUTPUT_COUNT] = {
    "energy_test", "force_test", "virial_test", "atom_virial_test", "atom_energy_test"};

/* The map is names with spaces between. It may name more types than the nets were made for. */
static bool read_type_names(dpf_tf_graph *graph, dpf_model *model) {
  const ProtobufCBinaryData text = dpf_constant_text(dpf_tf_find(graph, "model_attr/tmap"));
  if (text.len == 0) return true;
  model->type_names = dpf_keep(graph->file, (size_t)model->type_count, sizeof(char *));
  if (!model->type_names) return false;
  size_t end = 0;
  for (int t = 0; t < model->type_count; t++) {
    while (end < text.len && isspace(text.data[end])) end++;
    const size_t begin = end;
    while (end < text.len && text.data[end] > ' ') end++;
    if (end == begin)
      return DPF_CORRUPT(graph->file, "its type map names %d of its %d types", t,
                         model->type_count);
    model->type_names[t] = dpf_copy_text(graph->file, text.data + begin, end - begin);
    if (!model->type_names[t]) return false;
  }
  return true;
}

static bool has_float32_product(const dpf_tf_graph *graph) {
  for (size_t n = 0; n < graph->message->n_nodes; n++) {
    const dpf_node *node = graph->message->nodes[n];
    if (dpf_node_is(node, "MatMul") && dpf_node_attribute(node, "T")->type == DPF_TF_FLOAT)
      return true;
  }
  return false;
}

static bool require(dpf_tf_graph *graph, const dpf_node *node, const char *name) {
  return dpf_node_exists(node) ||
         DPF_REFUSE(graph->file, DPF_ERROR_FILE,
                    "this graph is not a whole Deep Potential model: it has no %s", name);
}

/* The statistics have a row for each type. */
static bool read_type_count(dpf_pb *pb) {
  const dpf_node *environment = dpf_tf_find_op(pb->graph, DPF_ENVIRONMENT_OPS);
  dpf_match match = {.graph = pb->graph};
  const dpf_node *avg = dpf_tf_operand(pb->graph, environment, DPF_AVG_INPUT);
  return require(pb->graph, environment, "ProdEnvMatA") &&
         dpf_expect(&match, avg, "Const", "constant statistics") &&
         dpf_set_type_count(pb->file, dpf_constant_size(avg) / dpf_constant_columns(avg),
                            pb->model);
}

static bool read_energy(dpf_pb *pb, const dpf_node *total, const dpf_node *by_atom) {
  const dpf_node *energies =
      dpf_node_is(by_atom, "Reshape Identity") ? dpf_tf_operand(pb->graph, by_atom, 0) : by_atom;
  dpf_match match = {.graph = pb->graph};
  dpf_bind(&match, "energies", energies);
  return dpf_expect(&match, total, "Sum(energies, 1)", "the sum of the atomic energies") &&
         dpf_pb_match_soft_min(pb, &energies) && dpf_pb_read_fittings(pb, energies) &&
         dpf_pb_read_short_range(pb);
}

static bool read_graph(dpf_tf_graph *graph, dpf_model *model) {
  dpf_pb pb = {.graph = graph, .file = graph->file, .model = model, .soft_min = {.graph = graph}};
  const bool is_release_0 = dpf_node_exists(dpf_tf_find(graph, names_in_release_0[ENERGY]));
  const char *const *names = is_release_0 ? names_in_release_0 : output_names;
  const dpf_node *outputs[OUTPUT_COUNT];
  for (int o = 0; o < OUTPUT_COUNT; o++) outputs[o] = dpf_tf_find(graph, names[o]);
  if (!dpf_pb_check_features(graph) || !read_type_count(&pb) ||
      !require(graph, outputs[ENERGY], names[ENERGY]) ||
      !require(graph, outputs[ATOM_ENERGY], names[ATOM_ENERGY]) ||
      !read_energy(&pb, outputs[ENERGY], outputs[ATOM_ENERGY]))
    return false;
  for (int o = 0; o < OUTPUT_COUNT; o++)
    if (!require(graph, outputs[o], names[o])) return false;
  model->float32 |= has_float32_product(graph);
  return dpf_pb_check_derivatives(&pb, outputs[FORCE], outputs[VIRIAL], outputs[ATOM_VIRIAL]) &&
         read_type_names(graph, model) && dpf_tf_check_all_feed(graph, names, OUTPUT_COUNT);
}

dpf_status dpf_read_pb(const uint8_t *bytes, size_t size, dpf_model *model, dpf_error *error) {
  dpf_reading file = dpf_begin_reading(size, model, error);
  dpf_tf_graph graph;
  if (dpf_tf_open(&graph, bytes, size, &file)) (void)read_graph(&graph, model);
  dpf_tf_close(&graph);
  return file.status;
}
