/* Reads dense nets from PyTorch's files. */
#include "readers/pytorch/modules/pytorch.h"

const dpf_py *dpf_list_nets(dpf_pytorch *self, const dpf_py *collection, int count) {
  const dpf_py *nets = dpf_field(&self->view, collection, "networks");
  const bool ok = dpf_check_class(&self->view, collection, DPF_CLASS_NETS) &&
                  (dpf_member_count(nets) == count ||
                   DPF_CORRUPT(self->view.file, "its nets do not match its types"));
  return ok ? nets : NULL;
}

bool dpf_read_dense_layer(dpf_pytorch *self, const dpf_py *module, dpf_layer *layer) {
  const dpf_view *view = &self->view;
  dpf_reading *file = view->file;
  bool resnet;
  if (!dpf_check_class(view, module, DPF_CLASS_LAYER) ||
      !dpf_check_class(view, dpf_field(view, module, "activate"), DPF_CLASS_ACTIVATION) ||
      !dpf_name_activation(file,
                           dpf_field(view, module, "activate.activation|activation_function")->text,
                           &layer->activation) ||
      !dpf_get_flag(view, module, "resnet", &resnet))
    return false;
  const dpf_tensor matrix = view->measure(dpf_field(view, module, "matrix|w"));
  if (matrix.columns == 0) return DPF_CORRUPT(file, "a layer has no matrix");
  if (matrix.columns > DPF_MAX_LAYER_WIDTH)
    return DPF_UNSUPPORTED(file, "a layer wider than 16384");
  self->model->float32 |= matrix.float32;
  layer->inputs = (int)matrix.rows;
  layer->outputs = (int)matrix.columns;
  /* Unlike TensorFlow's, this rule holds for fitting nets too, and for their first layer. */
  layer->residual = resnet && (matrix.columns == matrix.rows || matrix.columns == 2 * matrix.rows);
  layer->weights = dpf_get_array(view, module, "matrix|w", matrix.size);
  layer->bias = dpf_is_set(dpf_field(view, module, "bias|b"))
                    ? dpf_get_array(view, module, "bias|b", layer->outputs)
                    : dpf_keep(file, (size_t)layer->outputs, sizeof *layer->bias);
  if (dpf_is_set(dpf_field(view, module, "idt")))
    layer->idt = dpf_get_array(view, module, "idt", layer->outputs);
  return file->status == DPF_OK;
}

bool dpf_read_dense_net(dpf_pytorch *self, const dpf_py *module, dpf_class kind, dpf_net *net) {
  dpf_reading *file = self->view.file;
  if (!dpf_check_class(&self->view, module, kind)) return false;
  const dpf_py *layers = dpf_field(&self->view, module, "layers");
  const int64_t count = dpf_member_count(layers);
  if (count > DPF_MAX_LAYERS) return DPF_UNSUPPORTED(file, "a net of over 32 layers");
  if (count == 0 || layers->count > 4 * DPF_MAX_LAYERS)
    return DPF_CORRUPT(file, "a net has no list of layers");
  *net = (dpf_net){(int)count, dpf_keep(file, (size_t)count, sizeof *net->layers)};
  if (!net->layers) return false;
  for (int l = 0; l < count; l++) {
    if (!dpf_read_dense_layer(self, dpf_member(layers, l), &net->layers[l])) return false;
    if (l > 0 && net->layers[l].inputs != net->layers[l - 1].outputs)
      return DPF_CORRUPT(file, "a layer does not fit the one before it");
  }
  return true;
}
