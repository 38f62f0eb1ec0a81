#include "model/net.h"

#include <string.h>

/* Scratch holds two vectors to alternate between, the outputs, and each layer's
 * pre-activations. */
enum { OUTPUT_VECTOR = 2, FIRST_SUM_VECTOR = 3 };

static size_t widest(const dpf_net *net) {
  int width = net->layers[0].inputs;
  for (int l = 0; l < net->layer_count; l++)
    if (net->layers[l].outputs > width) width = net->layers[l].outputs;
  return (size_t)width;
}

size_t dpf_net_scratch_size(const dpf_net *net) {
  return widest(net) * (size_t)(FIRST_SUM_VECTOR + net->layer_count);
}

void dpf_apply_weights(const dpf_layer *layer, const double *restrict x, double *restrict y) {
  memcpy(y, layer->bias, layer->outputs * sizeof *y);
  for (int i = 0; i < layer->inputs; i++) {
    const double *row = layer->weights + (size_t)i * layer->outputs;
    for (int n = 0; n < layer->outputs; n++) y[n] += x[i] * row[n];
  }
}

void dpf_apply_weights_backward(const dpf_layer *layer, const double *grad_y, double *grad_x) {
  for (int i = 0; i < layer->inputs; i++) {
    const double *row = layer->weights + (size_t)i * layer->outputs;
    double sum = 0;
    for (int n = 0; n < layer->outputs; n++) sum += row[n] * grad_y[n];
    grad_x[i] = sum;
  }
}

static double activate(const dpf_layer *layer, int n, double sum, double *slope) {
  const double idt = layer->idt ? layer->idt[n] : 1;
  /* This is tanh to 3e-16. With the C library's, tables take half as long again to build. */
  const double value = dpf_activate(&layer->activation, sum, slope);
  *slope *= idt;
  return value * idt;
}

static void add_residual(const dpf_layer *layer, const double *x, double *y) {
  if (!layer->residual) return;
  for (int n = 0; n < layer->outputs; n++) y[n] += x[n < layer->inputs ? n : n - layer->inputs];
}

const double *dpf_net_forward(const dpf_net *net, const double *inputs, double *scratch) {
  const size_t width = widest(net);
  const double *x = inputs;
  for (int l = 0; l < net->layer_count; l++) {
    const dpf_layer *layer = &net->layers[l];
    double *y = scratch + width * (l == net->layer_count - 1 ? OUTPUT_VECTOR : l % 2);
    double *sums = scratch + width * (FIRST_SUM_VECTOR + l), slope;
    dpf_apply_weights(layer, x, sums);
    for (int n = 0; n < layer->outputs; n++) y[n] = activate(layer, n, sums[n], &slope);
    add_residual(layer, x, y);
    x = y;
  }
  return x;
}

const double *dpf_net_backward(const dpf_net *net, const double *grad_outputs, double *scratch) {
  const size_t width = widest(net);
  const double *grad_y = grad_outputs;
  for (int l = net->layer_count - 1; l >= 0; l--) {
    const dpf_layer *layer = &net->layers[l];
    double *sums = scratch + width * (FIRST_SUM_VECTOR + l), *grad_x = scratch + width * (l % 2);
    for (int n = 0; n < layer->outputs; n++) {
      double slope;
      activate(layer, n, sums[n], &slope);
      sums[n] = slope * grad_y[n];
    }
    dpf_apply_weights_backward(layer, sums, grad_x);
    for (int n = 0; layer->residual && n < layer->outputs; n++)
      grad_x[n % layer->inputs] += grad_y[n];
    grad_y = grad_x;
  }
  return grad_y;
}

uint64_t dpf_net_branches(const dpf_net *net, const double *scratch) {
  uint64_t hash = 0;
  for (int l = 0; l < net->layer_count; l++) {
    const double *sums = scratch + widest(net) * (FIRST_SUM_VECTOR + l);
    for (int n = 0; n < net->layers[l].outputs; n++)
      hash = (hash ^ dpf_activation_branch(&net->layers[l].activation, sums[n])) * 0x100000001b3;
  }
  return hash;
}
