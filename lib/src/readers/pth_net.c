/* Reads dense nets from a .pth file. */
#include <strings.h>

#include "pth.h"

bool dpf_pth_check_nets(dpf_reading *file, const dpf_py *collection, int count) {
  return dpf_pth_check(file, collection, "NetworkCollection") &&
         (dpf_module_member_count(dpf_module_get(collection, "networks")) == count ||
          DPF_CORRUPT(file, "its nets do not match its types"));
}

static bool check_activation(dpf_reading *file, const dpf_py *function,
                             dpf_activation_kind expected) {
  if (!dpf_pth_check(file, function, "ActivationFn")) return false;
  const char *name = dpf_module_get(function, "activation")->text;
  const bool matches = expected == DPF_TANH
                           ? strcasecmp(name, "tanh") == 0
                           : strcasecmp(name, "none") == 0 || strcasecmp(name, "linear") == 0;
  return matches ||
         DPF_REFUSE(file, DPF_ERROR_UNSUPPORTED,
                    "the model uses the activation function %.40s, which is not supported", name);
}

static bool read_layer(dpf_script *script, const dpf_py *module, dpf_layer *layer) {
  dpf_reading *file = script->file;
  if (!dpf_pth_check(file, module, "MLPLayer") ||
      !check_activation(file, dpf_module_get(module, "activate"), layer->activation.kind))
    return false;
  const dpf_py *matrix = dpf_module_get(module, "matrix"), *idt = dpf_module_get(module, "idt");
  int64_t inputs, outputs;
  dpf_tensor_shape(matrix, &inputs, &outputs);
  if (outputs == 0) return DPF_CORRUPT(file, "a layer has no matrix");
  if (outputs > DPF_MAX_LAYER_WIDTH) return DPF_UNSUPPORTED(file, "a layer wider than 16384");
  layer->inputs = (int)inputs;
  layer->outputs = (int)outputs;
  /* Unlike TensorFlow's, these rules hold for fitting nets too, and for their first layer. */
  layer->residual = dpf_py_is_set(dpf_module_get(module, "resnet")) &&
                    (outputs == inputs || outputs == 2 * inputs);
  if (layer->activation.kind == DPF_LINEAR && (layer->residual || dpf_py_is_set(idt)))
    return DPF_UNSUPPORTED(file, "an output layer that is residual or has a time step");
  layer->weights = dpf_script_read(script, matrix, "matrix", inputs * outputs);
  layer->bias = dpf_script_read(script, dpf_module_get(module, "bias"), "bias", outputs);
  if (dpf_py_is_set(idt)) layer->idt = dpf_script_read(script, idt, "idt", outputs);
  return file->status == DPF_OK;
}

bool dpf_pth_read_net(dpf_script *script, const dpf_py *collection, int index, bool is_fitting,
                      dpf_net *net, bool *float32) {
  dpf_reading *file = script->file;
  const dpf_py *module = dpf_module_member(dpf_module_get(collection, "networks"), index);
  if (!dpf_pth_check(file, module, is_fitting ? "FN" : "EN")) return false;
  const dpf_py *layers = dpf_module_get(module, "layers");
  const int count = dpf_module_member_count(layers);
  if (count > DPF_MAX_LAYERS) return DPF_UNSUPPORTED(file, "a net of over 32 layers");
  if (count == 0 || layers->count > 4 * DPF_MAX_LAYERS)
    return DPF_CORRUPT(file, "a net has no list of layers");
  net->layers = dpf_keep(file, (size_t)count, sizeof *net->layers);
  if (!net->layers) return false;
  net->layer_count = count;
  for (int l = 0; l < count; l++) {
    const dpf_py *member = dpf_module_member(layers, l);
    dpf_layer *layer = &net->layers[l];
    layer->activation.kind = is_fitting && l == count - 1 ? DPF_LINEAR : DPF_TANH;
    if (!read_layer(script, member, layer)) return false;
    if (l > 0 && layer->inputs != layer[-1].outputs)
      return DPF_CORRUPT(file, "a layer does not fit the one before it");
    *float32 |= dpf_tensor_is_float32(dpf_module_get(member, "matrix"));
  }
  return true;
}
