#include "net.h"

#include <string.h>

/* Scratch holds two vectors to alternate between, the outputs, and each layer's gains: the slope
 * of its output by its pre-activation. */
enum { OUTPUT_VECTOR = 2, FIRST_GAIN_VECTOR = 3 };

static size_t widest(const dpf_net *net) {
  int width = net->layers[0].inputs;
  for (int l = 0; l < net->layer_count; l++)
    if (net->layers[l].outputs > width) width = net->layers[l].outputs;
  return (size_t)width;
}

size_t dpf_net_scratch_size(const dpf_net *net) {
  return widest(net) * (size_t)(FIRST_GAIN_VECTOR + net->layer_count);
}

static void add_product(const dpf_layer *layer, const double *restrict x, double *restrict y) {
  for (int i = 0; i < layer->inputs; i++) {
    const double *row = layer->weights + (size_t)i * layer->outputs;
    for (int n = 0; n < layer->outputs; n++) y[n] += x[i] * row[n];
  }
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
    double *gain = scratch + width * (FIRST_GAIN_VECTOR + l);
    memcpy(y, layer->bias, layer->outputs * sizeof *y);
    add_product(layer, x, y);
    for (int n = 0; n < layer->outputs; n++) {
      const double idt = layer->idt ? layer->idt[n] : 1;
      const bool squashed = layer->activation == DPF_TANH;
      const double value = squashed ? tanh(y[n]) : y[n];
      gain[n] = (squashed ? 1 - value * value : 1) * idt;
      y[n] = value * idt;
    }
    add_residual(layer, x, y);
    x = y;
  }
  return x;
}

const double *dpf_net_backward(const dpf_net *net, const double *by_outputs, double *scratch) {
  const size_t width = widest(net);
  const double *by_y = by_outputs;
  for (int l = net->layer_count - 1; l >= 0; l--) {
    const dpf_layer *layer = &net->layers[l];
    const double *gain = scratch + width * (FIRST_GAIN_VECTOR + l);
    double *by_x = scratch + width * (l % 2);
    for (int i = 0; i < layer->inputs; i++) {
      const double *row = layer->weights + (size_t)i * layer->outputs;
      double sum = 0;
      for (int n = 0; n < layer->outputs; n++) sum += row[n] * gain[n] * by_y[n];
      for (int n = i; layer->residual && n < layer->outputs; n += layer->inputs) sum += by_y[n];
      by_x[i] = sum;
    }
    by_y = by_x;
  }
  return by_y;
}
