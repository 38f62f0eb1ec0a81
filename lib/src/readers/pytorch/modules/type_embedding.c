/* Reads the vectors that stand for types, or for charges or spins, from PyTorch's files. */
#include "model/net.h"
#include "readers/pytorch/modules/electrons.h"
#include "readers/pytorch/modules/pytorch.h"

/* What the embedding takes for each type: one 1 among zeros, or the element's electrons. */
static double *read_type_codes(dpf_pytorch *self, const dpf_py *module, int types, int size) {
  const dpf_view *view = &self->view;
  bool by_electrons;
  if (!dpf_get_flag(view, module, "use_econf_tebd", &by_electrons)) return NULL;
  if (size != (by_electrons ? DPF_ELECTRON_CODE_SIZE : types) ||
      (by_electrons && types != self->model->type_count)) {
    (void)DPF_CORRUPT(view->file, "its type embedding has %d inputs", size);
    return NULL;
  }
  if (by_electrons && dpf_is_set(dpf_field(view, module, "econf_tebd")))
    return dpf_get_array(view, module, "econf_tebd", (int64_t)types * size);
  double *codes = dpf_keep(view->file, (size_t)types * size, sizeof *codes);
  for (int t = 0; codes && t < types; t++) {
    if (!by_electrons) {
      codes[t * size + t] = 1;
    } else if (!dpf_encode_electrons(self->model->type_names[t], codes + (size_t)t * size)) {
      (void)DPF_CORRUPT(view->file, "use_econf_tebd needs elements, and '%.40s' is none",
                        self->model->type_names[t]);
      return NULL;
    }
  }
  return codes;
}

bool dpf_read_type_vectors(dpf_pytorch *self, const dpf_py *holder, int count,
                           dpf_type_vectors *vectors) {
  const dpf_view *view = &self->view;
  const dpf_py *module = dpf_field(view, holder, "embedding|");
  dpf_net net;
  if (!dpf_check_class(view, holder, DPF_CLASS_TYPE_EMBEDDING_HOLDER) ||
      !dpf_check_class(view, module, DPF_CLASS_TYPE_EMBEDDING) ||
      !dpf_read_dense_net(self, dpf_field(view, module, "embedding_net|embedding"),
                          DPF_CLASS_EMBEDDING_NET, &net))
    return false;
  const double *codes = read_type_codes(self, module, count, net.layers[0].inputs);
  *vectors =
      (dpf_type_vectors){dpf_last_layer(&net)->outputs,
                         codes ? dpf_apply_type_net(view->file, &net, codes, count, 1) : NULL};
  return vectors->values != NULL;
}

void dpf_give_type_vectors(dpf_pytorch *self, const dpf_type_vectors *vectors) {
  self->constants[self->constant_count++] =
      (dpf_constant_inputs){self->input_count, vectors->size, vectors->values, vectors->size};
  self->input_count += vectors->size;
}
