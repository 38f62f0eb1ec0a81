/* Plain float64 evaluation of a dense net. */
#ifndef DPF_MODEL_NET_H
#define DPF_MODEL_NET_H

#include "model/model.h"

DPF_BEGIN_C

static inline dpf_layer *dpf_last_layer(const dpf_net *net) {
  return &net->layers[net->layer_count - 1];
}

/* Doubles of scratch that the calls below need. */
size_t dpf_net_scratch_size(const dpf_net *net);

/* Returns the outputs. They lie in `scratch`, beside what dpf_net_backward reads. */
const double *dpf_net_forward(const dpf_net *net, const double *inputs, double *scratch);

/* Once after dpf_net_forward: turns a gradient by the outputs into the gradient by the inputs. */
const double *dpf_net_backward(const dpf_net *net, const double *grad_outputs, double *scratch);

/* After dpf_net_forward: a hash that changes when any neuron passes a kink of its activation. */
uint64_t dpf_net_branches(const dpf_net *net, const double *scratch);

/* y = x weights + bias, and the gradient by x from that by y. */
void dpf_apply_weights(const dpf_layer *layer, const double *x, double *y);
void dpf_apply_weights_backward(const dpf_layer *layer, const double *grad_y, double *grad_x);

DPF_END_C

#endif
