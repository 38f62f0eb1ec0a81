/* The .pb reader's entry: checks a graph's outputs, and reads what describes the whole model. */
#include "pb.h"

#include <ctype.h>
#include <string.h>

/* What an output, which is a reshape of port `port` of some node, is made from. */
static const dpf_node *output_source(const dpf_graph *graph, const char *name, int port) {
  const dpf_node *output = dpf_graph_find(graph, name);
  return dpf_node_is(output, "Reshape Identity") ? dpf_graph_source(graph, output, 0, port)
                                                 : output;
}

/* Forces and virials must come from TensorFlow's own gradient, with nothing added. */
static bool check_derivatives(dpf_graph *graph, const dpf_node *environment) {
  const dpf_node *force = output_source(graph, "o_force", 0);
  const dpf_node *virial = output_source(graph, "o_virial", 0);
  const dpf_node *gradient = dpf_graph_operand(graph, force, 0);
  if (!dpf_node_is(force, "ProdForceSeA") || dpf_graph_source(graph, force, 1, 1) != environment)
    return DPF_UNEXPECTED(graph, force, "the forces of se_e2_a");
  if (strncmp(gradient->name, "gradients", strlen("gradients")) != 0)
    return DPF_UNEXPECTED(graph, gradient, "the gradient of the energy");
  return (dpf_node_is(virial, "ProdVirialSeA") && dpf_graph_operand(graph, virial, 0) == gradient &&
          dpf_graph_source(graph, virial, 1, 1) == environment &&
          output_source(graph, "o_atom_virial", 1) == virial) ||
         DPF_UNEXPECTED(graph, virial, "the virial of the forces");
}

static bool check_total_energy(dpf_graph *graph, const dpf_node *energies) {
  const dpf_node *total = dpf_graph_find(graph, "o_energy");
  return (dpf_node_is(total, "Sum") && dpf_graph_operand(graph, total, 0) == energies) ||
         DPF_UNEXPECTED(graph, total, "the sum of the atomic energies");
}

/* The map is names with spaces between. It may name more types than the nets were made for. */
static bool read_type_names(dpf_graph *graph, dpf_model *model) {
  const ProtobufCBinaryData text = dpf_constant_text(dpf_graph_find(graph, "model_attr/tmap"));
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

static bool has_float32_product(const dpf_graph *graph) {
  for (size_t n = 0; n < graph->message->n_nodes; n++) {
    const dpf_node *node = graph->message->nodes[n];
    if (dpf_node_is(node, "MatMul") && dpf_node_attribute(node, "T")->type == DPF_TF_FLOAT)
      return true;
  }
  return false;
}

static bool require(dpf_graph *graph, const dpf_node *node, const char *name) {
  return dpf_node_exists(node) ||
         DPF_REFUSE(graph->file, DPF_ERROR_FILE,
                    "this graph is not a whole Deep Potential model: it has no %s", name);
}

static bool read_energy(dpf_graph *graph, const dpf_node *environment, dpf_model *model) {
  const dpf_node *energies = output_source(graph, "o_atom_energy", 0);
  return require(graph, environment, "ProdEnvMatA") &&
         require(graph, dpf_graph_find(graph, "o_energy"), "o_energy") &&
         check_total_energy(graph, energies) &&
         dpf_pb_read_environment(graph, environment, model) &&
         dpf_pb_read_fittings(graph, energies, environment, model);
}

static bool read_graph(dpf_graph *graph, dpf_model *model) {
  static const char *const outputs[] = {"o_energy", "o_force", "o_virial", "o_atom_virial"};
  const int output_count = sizeof outputs / sizeof *outputs;
  const dpf_node *environment = dpf_graph_find_op(graph, "ProdEnvMatA DescrptSeA");
  if (!dpf_pb_check_features(graph) || !read_energy(graph, environment, model)) return false;
  for (int o = 0; o < output_count; o++)
    if (!require(graph, dpf_graph_find(graph, outputs[o]), outputs[o])) return false;
  model->float32 |= has_float32_product(graph);
  return check_derivatives(graph, environment) && read_type_names(graph, model) &&
         dpf_graph_check_all_feed(graph, outputs, output_count);
}

dpf_status dpf_read_pb(const uint8_t *bytes, size_t size, dpf_model *model, dpf_error *error) {
  dpf_reading file = dpf_begin_reading(size, model, error);
  dpf_graph graph;
  if (dpf_graph_open(&graph, bytes, size, &file)) (void)read_graph(&graph, model);
  dpf_graph_close(&graph);
  return file.status;
}
