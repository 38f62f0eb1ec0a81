/* Plain float64 evaluation of a dense net. */
#ifndef DPF_NET_H
#define DPF_NET_H

#include "model.h"

DPF_BEGIN_C

/* Doubles of scratch that the calls below need. */
size_t dpf_net_scratch_size(const dpf_net *net);

/* Returns the outputs. They lie in `scratch`, beside what dpf_net_backward reads. */
const double *dpf_net_forward(const dpf_net *net, const double *inputs, double *scratch);

/* After dpf_net_forward: turns a gradient by the outputs into the gradient by the inputs. */
const double *dpf_net_backward(const dpf_net *net, const double *by_outputs, double *scratch);

DPF_END_C

#endif
