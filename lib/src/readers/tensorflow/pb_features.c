/* Names the unsupported features of a graph. This only improves the message: what is not listed
 * here still fails to match the data flow that the reader knows. */
#include <string.h>

#include "readers/tensorflow/pb.h"

/* A feature shows in one of the ops, or in part of a node's name. The first that fits is named. */
static const struct {
  const char *ops, *name_part, *feature;
} marks[] = {
    {"", "spin_attr/", "spin"},
    {"DprcPairwiseIdx", NULL, "pairwise DPRc (pairwise_dprc)"},
    {"Descrpt", NULL, "the descriptor loc_frame"},
    {"DescrptSeAMask", NULL, "the descriptor se_a_mask"},
    {"DescrptSeAEf DescrptSeAEfPara DescrptSeAEfVert", NULL, "the descriptor se_a_ef"},
    {"", "_amplify/", "the descriptor se_a_tpe"},
    {"ProdEnvMatANvnmdQuantize ProdEnvMatAMixNvnmdQuantize", NULL, "NVNMD"},
};

static bool has_mark(const dpf_tf_graph *graph, const char *ops, const char *name_part) {
  for (size_t n = 0; n < graph->message->n_nodes; n++) {
    const dpf_node *node = graph->message->nodes[n];
    if (dpf_node_is(node, ops) || (name_part && strstr(node->name, name_part))) return true;
  }
  return false;
}

bool dpf_pb_check_features(dpf_tf_graph *graph) {
  bool half_precision = false;
  for (size_t n = 0; n < graph->message->n_nodes; n++) {
    const dpf_node *node = graph->message->nodes[n];
    const int cast_to = dpf_node_attribute(node, "DstT")->type;
    half_precision |= cast_to == DPF_TF_HALF || cast_to == DPF_TF_BFLOAT16;
  }
  for (size_t m = 0; m < sizeof marks / sizeof *marks; m++)
    if (has_mark(graph, marks[m].ops, marks[m].name_part))
      return DPF_UNSUPPORTED(graph->file, marks[m].feature);
  return !half_precision ||
         DPF_UNSUPPORTED(graph->file, "16-bit floats (mixed_precision or precision)");
}
