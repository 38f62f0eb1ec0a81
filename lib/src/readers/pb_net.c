/* Reads a dense net from a graph. A layer is [skip +] tanh(input weights + bias) [* idt]. */
#include "pb.h"

typedef struct {
  const dpf_node *input, *weights, *bias;
  const dpf_node *idt, *skip; /* NULL if the layer has none */
} layer_nodes;

static bool is_bias_add(const dpf_graph *graph, const dpf_node *node) {
  return dpf_node_is(node, "BiasAdd Add AddV2") &&
         dpf_node_is(dpf_graph_operand(graph, node, 0), "MatMul") &&
         dpf_node_is(dpf_graph_operand(graph, node, 1), "Const");
}

static bool match_layer(dpf_graph *graph, const dpf_node *node, dpf_activation_kind activation,
                        layer_nodes *nodes) {
  *nodes = (layer_nodes){0};
  if (activation == DPF_TANH) {
    if (dpf_node_is(node, "Add AddV2") && !is_bias_add(graph, node)) {
      nodes->skip = dpf_graph_operand(graph, node, 0);
      node = dpf_graph_operand(graph, node, 1);
    }
    if (dpf_node_is(node, "Mul")) {
      nodes->idt = dpf_graph_operand(graph, node, 1);
      node = dpf_graph_operand(graph, node, 0);
    }
    if (is_bias_add(graph, node))
      return DPF_UNSUPPORTED(graph->file, "the activation function linear");
    if (!dpf_node_is(node, "Tanh")) return DPF_UNEXPECTED(graph, node, "the activation tanh");
    node = dpf_graph_operand(graph, node, 0);
  }
  if (!is_bias_add(graph, node)) return DPF_UNEXPECTED(graph, node, "a dense layer");
  const dpf_node *product = dpf_graph_operand(graph, node, 0);
  if (dpf_node_attribute(product, "transpose_a")->flag ||
      dpf_node_attribute(product, "transpose_b")->flag)
    return DPF_UNEXPECTED(graph, product, "a product with no transpose");
  nodes->input = dpf_graph_operand(graph, product, 0);
  nodes->weights = dpf_graph_operand(graph, product, 1);
  nodes->bias = dpf_graph_operand(graph, node, 1);
  return true;
}

static bool skip_repeats_input(const dpf_graph *graph, const layer_nodes *nodes,
                               const dpf_layer *layer) {
  if (layer->outputs == layer->inputs) return nodes->skip == nodes->input;
  const dpf_node *halves[2];
  return layer->outputs == 2 * layer->inputs &&
         dpf_graph_parts(graph, nodes->skip, halves, 2) == 2 && halves[0] == nodes->input &&
         halves[1] == nodes->input;
}

static bool read_layer(dpf_graph *graph, const layer_nodes *nodes, dpf_layer *layer) {
  const int64_t size = dpf_constant_size(nodes->weights);
  const int64_t outputs = dpf_constant_columns(nodes->weights);
  if (size < 0) return DPF_UNEXPECTED(graph, nodes->weights, "a constant matrix of weights");
  if (outputs > DPF_MAX_LAYER_WIDTH)
    return DPF_UNSUPPORTED(graph->file, "a layer wider than 16384");
  layer->inputs = (int)(size / outputs);
  layer->outputs = (int)outputs;
  layer->residual = nodes->skip != NULL;
  if (nodes->skip && !skip_repeats_input(graph, nodes, layer))
    return DPF_UNEXPECTED(graph, nodes->skip, "the input of a residual layer");
  layer->weights = dpf_graph_read(graph, nodes->weights, size);
  layer->bias = dpf_graph_read(graph, nodes->bias, outputs);
  if (nodes->idt) layer->idt = dpf_graph_read(graph, nodes->idt, outputs);
  return graph->file->status == DPF_OK;
}

bool dpf_pb_read_net(dpf_graph *graph, const dpf_node *output, dpf_activation_kind last_activation,
                     dpf_net *net, const dpf_node **input) {
  layer_nodes backwards[DPF_MAX_LAYERS];
  int count = 0;
  do {
    if (count == DPF_MAX_LAYERS) return DPF_UNSUPPORTED(graph->file, "a net of over 32 layers");
    if (!match_layer(graph, output, count == 0 ? last_activation : DPF_TANH, &backwards[count]))
      return false;
    output = backwards[count++].input;
  } while (!dpf_node_is(output, "Slice ConcatV2 " DPF_BATCH_PRODUCTS));
  *input = output;

  net->layers = dpf_keep(graph->file, (size_t)count, sizeof *net->layers);
  if (!net->layers) return false;
  net->layer_count = count;
  for (int l = 0; l < count; l++) {
    const layer_nodes *nodes = &backwards[count - 1 - l];
    dpf_layer *layer = &net->layers[l];
    layer->activation.kind = l == count - 1 ? last_activation : DPF_TANH;
    if (!read_layer(graph, nodes, layer)) return false;
    if (l > 0 && layer->inputs != layer[-1].outputs)
      return DPF_CORRUPT(graph->file, "'%.120s' does not fit the layer before it",
                         nodes->weights->name);
  }
  return true;
}
