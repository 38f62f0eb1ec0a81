/* The .pb reader's entry: checks a graph's outputs, and reads what describes the whole model. */
#include "readers/tensorflow/pb.h"

#include <ctype.h>
#include <string.h>

#define DERIVATIVES "o_force", "o_virial", "o_atom_virial"

typedef struct {
  const char *type; /* DeePMD-kit's model_type */
  const char *outputs[DPF_OUTPUT_COUNT];
} model_kind;

static const model_kind kinds[] = {{"ener", {"o_energy", "o_atom_energy", DERIVATIVES}},
                                   {"dipole", {"o_global_dipole", "o_dipole", DERIVATIVES}},
                                   {"polar", {"o_global_polar", "o_polar", DERIVATIVES}},
                                   {"global_polar", {"o_global_polar", "o_polar", DERIVATIVES}}};
static const model_kind release_0 = {
    "ener", {"energy_test", "atom_energy_test", "force_test", "virial_test", "atom_virial_test"}};

const dpf_node *dpf_pb_find(const dpf_pb *pb, const char *name) {
  char whole[256];
  (void)snprintf(whole, sizeof whole, "%s%s", pb->scope, name);
  return dpf_tf_find(pb->graph, whole);
}

static bool refuse_for_lack(const dpf_pb *pb, const char *name) {
  return DPF_REFUSE(pb->file, DPF_ERROR_FILE,
                    "this graph is not a whole Deep Potential model: it has no %s%s", pb->scope,
                    name);
}

static bool require(const dpf_pb *pb, const char *name) {
  return dpf_node_exists(dpf_pb_find(pb, name)) || refuse_for_lack(pb, name);
}

/* NULL after a failure. */
static const model_kind *kind_of(const dpf_pb *pb) {
  if (dpf_node_exists(dpf_pb_find(pb, release_0.outputs[DPF_TOTAL]))) return &release_0;
  const ProtobufCBinaryData type = dpf_constant_text(dpf_pb_find(pb, "model_attr/model_type"));
  if (type.len == 0) return kinds;
  for (size_t k = 0; k < sizeof kinds / sizeof *kinds; k++)
    if (dpf_text_reads(type, kinds[k].type)) return &kinds[k];
  (void)DPF_REFUSE(pb->file, DPF_ERROR_UNSUPPORTED,
                   "this is a '%.*s' model, and only energies, dipoles and polarizabilities are "
                   "supported",
                   type.len < 40 ? (int)type.len : 40, (const char *)type.data);
  return NULL;
}

static bool gives_energy(const model_kind *kind) { return strcmp(kind->type, "ener") == 0; }

/* The map is names with spaces between. It may name more types than the nets were made for. */
static bool read_type_names(const dpf_pb *pb) {
  dpf_model *model = pb->model;
  const ProtobufCBinaryData text = dpf_constant_text(dpf_pb_find(pb, "model_attr/tmap"));
  if (text.len == 0) return true;
  model->type_names = dpf_keep(pb->file, (size_t)model->type_count, sizeof(char *));
  if (!model->type_names) return false;
  size_t end = 0;
  for (int t = 0; t < model->type_count; t++) {
    while (end < text.len && isspace(text.data[end])) end++;
    const size_t begin = end;
    while (end < text.len && text.data[end] > ' ') end++;
    if (end == begin)
      return DPF_CORRUPT(pb->file, "its type map names %d of its %d types", t, model->type_count);
    model->type_names[t] = dpf_copy_text(pb->file, text.data + begin, end - begin);
    if (!model->type_names[t]) return false;
  }
  return true;
}

/* A DPLR graph's two models may differ in this. */
static bool has_float32_product(const dpf_pb *pb) {
  const bool is_dipole = strcmp(pb->scope, DPF_DIPOLE_SCOPE) == 0;
  for (size_t n = 0; n < pb->graph->message->n_nodes; n++) {
    const dpf_node *node = pb->graph->message->nodes[n];
    if (dpf_node_is(node, "MatMul") && dpf_node_attribute(node, "T")->type == DPF_TF_FLOAT &&
        is_dipole == (strstr(node->name, DPF_DIPOLE_SCOPE) != NULL))
      return true;
  }
  return false;
}

/* The statistics have a row for each type. */
static bool read_type_count(dpf_pb *pb) {
  const dpf_node *environment = dpf_tf_find_op(pb->graph, pb->scope, DPF_ENVIRONMENT_OPS);
  dpf_match match = {.graph = pb->graph};
  const dpf_node *avg = dpf_tf_operand(pb->graph, environment, DPF_AVG_INPUT);
  return (dpf_node_exists(environment) || refuse_for_lack(pb, "ProdEnvMatA")) &&
         dpf_expect(&match, avg, "Const", "constant statistics") &&
         dpf_set_type_count(pb->file, dpf_constant_size(avg) / dpf_constant_columns(avg),
                            pb->model);
}

const dpf_node *dpf_pb_value_of(const dpf_pb *pb, const dpf_node *output) {
  return dpf_node_is(output, "Reshape Identity") ? dpf_tf_operand(pb->graph, output, 0) : output;
}

static dpf_pb_outputs outputs_of(const dpf_pb *pb, const model_kind *kind) {
  dpf_pb_outputs outputs;
  for (int o = 0; o < DPF_OUTPUT_COUNT; o++) outputs.of[o] = dpf_pb_find(pb, kind->outputs[o]);
  return outputs;
}

bool dpf_pb_check_total(const dpf_pb *pb, const dpf_pb_outputs *outputs) {
  dpf_match match = {.graph = pb->graph};
  dpf_bind(&match, "terms", dpf_pb_value_of(pb, outputs->of[DPF_BY_ATOM]));
  return dpf_expect(&match, dpf_pb_value_of(pb, outputs->of[DPF_TOTAL]), "Sum(terms, 1)",
                    "the sum of the atomic energies or tensors");
}

bool dpf_pb_read_energy(dpf_pb *pb, const dpf_pb_outputs *outputs) {
  const dpf_node *energies = dpf_pb_value_of(pb, outputs->of[DPF_BY_ATOM]);
  pb->soft_min = (dpf_match){.graph = pb->graph};
  return dpf_pb_check_total(pb, outputs) && dpf_pb_match_soft_min(pb, &energies) &&
         dpf_pb_read_fittings(pb, energies) && dpf_pb_read_short_range(pb);
}

/* A graph from 1.x has either the atoms' tensors or their sum. */
static bool read_tensor(dpf_pb *pb, const model_kind *kind, dpf_pb_outputs outputs) {
  const bool is_global = strcmp(kind->type, "global_polar") == 0;
  if (is_global)
    outputs.of[DPF_BY_ATOM] =
        dpf_tf_operand(pb->graph, dpf_pb_value_of(pb, outputs.of[DPF_TOTAL]), 0);
  return require(pb, kind->outputs[is_global ? DPF_TOTAL : DPF_BY_ATOM]) &&
         (!dpf_node_exists(outputs.of[DPF_TOTAL]) || dpf_pb_check_total(pb, &outputs)) &&
         dpf_pb_read_tensors(pb, dpf_pb_value_of(pb, outputs.of[DPF_BY_ATOM]),
                             strcmp(kind->type, "dipole") == 0);
}

static bool require_from(const dpf_pb *pb, const model_kind *kind, int first) {
  for (int o = first; o < DPF_OUTPUT_COUNT; o++)
    if (!require(pb, kind->outputs[o])) return false;
  return true;
}

bool dpf_pb_read_model(dpf_pb *pb) {
  const model_kind *kind = kind_of(pb);
  if (!kind || !read_type_count(pb) || !read_type_names(pb)) return false;
  const dpf_pb_outputs outputs = outputs_of(pb, kind);
  pb->model->float32 = has_float32_product(pb);
  if (!gives_energy(kind)) return read_tensor(pb, kind, outputs);
  if (dpf_pb_is_linear(pb, &outputs))
    return require_from(pb, kind, DPF_TOTAL) && dpf_pb_read_linear(pb, &outputs);
  return require(pb, kind->outputs[DPF_TOTAL]) && require(pb, kind->outputs[DPF_BY_ATOM]) &&
         dpf_pb_read_energy(pb, &outputs);
}

/* A tensor model may have none. */
static bool check_derivatives(const dpf_pb *pb, const model_kind *kind) {
  const dpf_pb_outputs outputs = outputs_of(pb, kind);
  bool has_any = gives_energy(kind);
  for (int o = DPF_FORCE; o < DPF_OUTPUT_COUNT; o++) has_any |= dpf_node_exists(outputs.of[o]);
  return !has_any || pb->model->members ||
         (require_from(pb, kind, DPF_FORCE) && dpf_pb_check_derivatives(pb, &outputs));
}

static bool check_all_feed(const dpf_pb *pb, const model_kind *kind) {
  static const char *const of_long_range[] = {DPF_DIPOLE_SCOPE "o_dipole", "o_dm_force",
                                              "o_dm_virial", "o_dm_av"};
  enum { MORE = sizeof of_long_range / sizeof *of_long_range };
  const char *names[DPF_OUTPUT_COUNT + MORE];
  int count = 0;
  for (int o = 0; o < DPF_OUTPUT_COUNT + (pb->model->long_range.dipole ? MORE : 0); o++) {
    names[count] = o < DPF_OUTPUT_COUNT ? kind->outputs[o] : of_long_range[o - DPF_OUTPUT_COUNT];
    count += dpf_node_exists(dpf_pb_find(pb, names[count]));
  }
  return dpf_tf_check_all_feed(pb->graph, names, count);
}

static bool read_graph(dpf_tf_graph *graph, dpf_model *model) {
  dpf_pb pb = {.graph = graph, .file = graph->file, .model = model, .scope = ""};
  const model_kind *kind = kind_of(&pb);
  return kind && dpf_pb_check_features(graph) && dpf_pb_read_model(&pb) &&
         check_derivatives(&pb, kind) && dpf_pb_read_long_range(&pb) && check_all_feed(&pb, kind);
}

dpf_status dpf_read_pb(const uint8_t *bytes, size_t size, dpf_model *model, dpf_error *error) {
  dpf_reading file = dpf_begin_reading(size, model, error);
  dpf_tf_graph graph;
  if (dpf_tf_open(&graph, bytes, size, &file)) (void)read_graph(&graph, model);
  dpf_tf_close(&graph);
  return file.status;
}
