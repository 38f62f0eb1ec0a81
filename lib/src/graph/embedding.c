#include "graph/embedding.h"

static bool is_usual(const dpf_builder *b, const dpf_net *net, int padded_width) {
  if (!b->program->options.fuses_embeddings || net->layer_count != 3 ||
      net->layers->outputs > padded_width)
    return false;
  for (int l = 0; l < net->layer_count; l++) {
    const dpf_layer *layer = &net->layers[l];
    if (layer->activation.kind != DPF_TANH || layer->idt || layer->residual != (l > 0) ||
        (l > 0 && (layer->outputs != 2 * layer->inputs || !layer->bias)))
      return false;
  }
  return true;
}

/* Every `width` columns are padded with zeros to `padded`, so that doubling keeps the alignment. */
static void pad(const double *values, int count, int width, int padded, double *to) {
  for (int i = 0; i < count; i++) to[i / width * padded + i % width] = values[i];
}

static int add_weights(dpf_builder *b, dpf_constant_form form, const dpf_layer *layer, int width,
                       int padded) {
  const int rows = layer->inputs / width * padded, columns = 2 * rows;
  double *weights = dpf_take(b, (size_t)rows * columns, sizeof *weights);
  for (int i = 0; i < layer->inputs; i++)
    pad(layer->weights + i * layer->outputs, layer->outputs, width, padded,
        weights + (i / width * padded + i % width) * columns);
  return dpf_add_constant(b, (dpf_constant){form, weights, rows, columns, false});
}

static dpf_array add_net(dpf_builder *b, dpf_op op, const dpf_net *net, const double *first_biases,
                         int padded) {
  const dpf_layer *layers = net->layers;
  const dpf_constant_form form = op.kind == DPF_EMBEDDING ? DPF_MATRIX : DPF_VECTOR_OF_REALS;
  const int width = layers->outputs, pairs = b->program->active_count * b->program->active_count;
  double *vectors = dpf_filled(b, 7 * padded, 0), *biases = dpf_filled(b, pairs * padded, 0);
  pad(layers[0].weights, width, width, padded, vectors);
  pad(layers[1].bias, 2 * width, width, padded, vectors + padded);
  pad(layers[2].bias, 4 * width, width, padded, vectors + 3 * padded);
  pad(first_biases, pairs * width, width, padded, biases);
  op.constants[DPF_SECOND_WEIGHTS] = add_weights(b, form, &layers[1], width, padded);
  op.constants[DPF_THIRD_WEIGHTS] = add_weights(b, form, &layers[2], width, padded);
  op.constants[DPF_NET_VECTORS] = dpf_add_vector(b, vectors, 7 * padded);
  op.constants[DPF_FIRST_BIASES] = dpf_add_vector(b, biases, pairs * padded);
  op.count = width;
  op.out[0] = dpf_add_array(b, op.rows, 4 * width);
  dpf_add_op(b, op);
  return op.out[0];
}

dpf_array dpf_fused_embedding(dpf_builder *b, dpf_array x, const dpf_net *net,
                              const double *first_biases) {
  const dpf_op op = {
      .kind = DPF_EMBEDDING, .rows = dpf_shape_of(b, x).rows, .in[DPF_X] = dpf_as_is(x)};
  return is_usual(b, net, DPF_EMBEDDING_WIDTH)
             ? add_net(b, op, net, first_biases, DPF_EMBEDDING_WIDTH)
             : 0;
}

dpf_array dpf_fused_three_body(dpf_builder *b, dpf_array vector, const dpf_net *net,
                               const double *first_biases) {
  const dpf_op op = {
      .kind = DPF_THREE_BODY, .rows = dpf_shape_of(b, vector).rows, .in[DPF_X] = dpf_as_is(vector)};
  const bool fits =
      is_usual(b, net, DPF_THREE_BODY_WIDTH) && net->layers->outputs == DPF_THREE_BODY_WIDTH;
  return fits ? add_net(b, op, net, first_biases, DPF_THREE_BODY_WIDTH) : 0;
}
