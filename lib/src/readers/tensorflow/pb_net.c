/* Reads dense nets from a graph. A layer is [skip +] activation(input weights [+ bias]) [* idt]. */
#include "readers/tensorflow/pb.h"

#define PRODUCT "MatMul(input, weights)"
#define DENSE "BiasAdd(" PRODUCT ", bias) | Add(" PRODUCT ", bias=Const) | " PRODUCT
#define SILU "Mul(sum, Sigmoid(sum))"

static const struct {
  dpf_activation_kind kind;
  const char *pattern;
} activations[] = {
    {DPF_TANH, "Tanh(sum)"},
    {DPF_RELU, "Relu(sum)"},
    {DPF_RELU6, "Relu6(sum)"},
    {DPF_SOFTPLUS, "Softplus(sum)"},
    {DPF_SIGMOID, "Sigmoid(sum)"},
    {DPF_GELU, "GeluCustom(sum)"},
    {DPF_GELU,
     "Mul(Mul(0.5, sum), Add(1, Tanh(Mul(0.7978845608028654,"
     "                                   Add(sum, Mul(cubic=0.044715, Pow(sum, 3)))))))"},
    {DPF_SILU, SILU},
    {DPF_SILUT, "Select(Less(sum, threshold), " SILU ","
                "       Add(Tanh(Mul(steepness, Sub(sum, shift))), height))"},
    {DPF_LINEAR, "sum"}};

static bool read_number(const dpf_match *match, const char *name, double *value) {
  const dpf_node *node = dpf_bound(match, name);
  return (dpf_constant_values(node, value, 1) && isfinite(*value)) ||
         DPF_UNEXPECTED(match->graph, node, "a constant of an activation function");
}

static bool read_activation(dpf_match *match, const dpf_node *node, dpf_activation *activation) {
  size_t a = 0;
  while (activations[a].kind != DPF_LINEAR && !dpf_matches(match, node, activations[a].pattern))
    a++;
  *activation = (dpf_activation){.kind = activations[a].kind};
  if (activation->kind == DPF_LINEAR) dpf_bind(match, "sum", node);
  double cubic;
  if (dpf_constant_values(dpf_bound(match, "cubic"), &cubic, 1))
    activation->cubic_error = cubic - 0.044715;
  if (activation->kind != DPF_SILUT) return true;
  return read_number(match, "threshold", &activation->threshold) &&
         read_number(match, "steepness", &activation->steepness) &&
         read_number(match, "height", &activation->height) &&
         (dpf_constant_equals(dpf_bound(match, "shift"), activation->threshold) ||
          DPF_UNEXPECTED(match->graph, dpf_bound(match, "shift"), "the threshold of silut"));
}

static bool check_skip(dpf_match *match, const dpf_layer *layer) {
  return dpf_expect(match, dpf_bound(match, "skip"),
                    layer->outputs == 2 * layer->inputs ? "ConcatV2(input, input, 1)" : "input",
                    "the input of a residual layer") &&
         (layer->outputs == layer->inputs || layer->outputs == 2 * layer->inputs ||
          DPF_CORRUPT(match->graph->file, "a residual layer does not fit its input"));
}

static bool read_arrays(dpf_tf_graph *graph, const dpf_match *match, dpf_layer *layer) {
  const dpf_node *weights = dpf_bound(match, "weights");
  const int64_t size = dpf_constant_size(weights), outputs = dpf_constant_columns(weights);
  if (size < 0) return DPF_UNEXPECTED(graph, weights, "a constant matrix of weights");
  if (outputs > DPF_MAX_LAYER_WIDTH)
    return DPF_UNSUPPORTED(graph->file, "a layer wider than 16384");
  layer->inputs = (int)(size / outputs);
  layer->outputs = (int)outputs;
  layer->weights = dpf_tf_read(graph, weights, size);
  layer->bias = dpf_is_bound(match, "bias") ? dpf_tf_read(graph, dpf_bound(match, "bias"), outputs)
                                            : dpf_keep(graph->file, outputs, sizeof *layer->bias);
  if (dpf_is_bound(match, "idt")) layer->idt = dpf_tf_read(graph, dpf_bound(match, "idt"), outputs);
  return graph->file->status == DPF_OK;
}

bool dpf_pb_read_layer(dpf_tf_graph *graph, const dpf_node *output, dpf_layer *layer,
                       const dpf_node **input) {
  dpf_match match = {.graph = graph};
  *layer = (dpf_layer){.residual = !dpf_fits(graph, output, DENSE) &&
                                   dpf_matches(&match, output, "Add(skip, change)")};
  if (layer->residual) output = dpf_bound(&match, "change");
  if (dpf_matches(&match, output, "Mul(activated, idt=Const)"))
    output = dpf_bound(&match, "activated");
  if (!read_activation(&match, output, &layer->activation) ||
      !dpf_expect(&match, dpf_bound(&match, "sum"), DENSE,
                  "a dense layer or an activation function") ||
      !read_arrays(graph, &match, layer))
    return false;
  *input = dpf_bound(&match, "input");
  return !layer->residual || check_skip(&match, layer);
}

bool dpf_pb_read_net(dpf_tf_graph *graph, const dpf_node *output, dpf_net *net,
                     const dpf_node **input) {
  dpf_layer backwards[DPF_MAX_LAYERS];
  int count = 0;
  do {
    if (count == DPF_MAX_LAYERS) return DPF_UNSUPPORTED(graph->file, "a net of over 32 layers");
    const dpf_node *end = output;
    if (!dpf_pb_read_layer(graph, end, &backwards[count], &output)) return false;
    if (count > 0 && backwards[count].outputs != backwards[count - 1].inputs)
      return DPF_CORRUPT(graph->file, "'%.120s' does not fit the layer after it", end->name);
    count++;
  } while (
      !dpf_node_is(output, "Slice ConcatV2 BatchMatMul Einsum Transpose OneHot Const ZerosLike"));
  *input = output;

  net->layers = dpf_keep(graph->file, (size_t)count, sizeof *net->layers);
  if (!net->layers) return false;
  net->layer_count = count;
  for (int l = 0; l < count; l++) net->layers[l] = backwards[count - 1 - l];
  return true;
}
