/* The .pth reader: a TorchScript archive, with its modules in a pickle. */
#include "readers/pytorch/container/storages.h"
#include "readers/pytorch/modules/pytorch.h"

/* Before the betas, a model was its own atomic model. */
static bool check_age(const dpf_view *view, const dpf_py *root) {
  return (dpf_field(view, root, "descriptor") == &dpf_absent &&
          dpf_field(view, root, "dp_model") == &dpf_absent) ||
         DPF_REFUSE(view->file, DPF_ERROR_UNSUPPORTED,
                    "the model is from an alpha of DeePMD-kit 3.0, which is too old and is not "
                    "supported; train it again with a release");
}

static bool read_modules(dpf_pytorch *self, dpf_archive *archive, const dpf_py *root) {
  const dpf_view *view = &self->view;
  if (dpf_archive_entry_size(archive, "extra/data_modifier.pth") > 0)
    return DPF_UNSUPPORTED(view->file, DPF_DATA_MODIFIER);
  const bool gives_tensors =
      dpf_is_tensor_fitting(view, dpf_field(view, root, "atomic_model.fitting_net"));
  return check_age(view, root) &&
         dpf_check_class(view, root,
                         gives_tensors ? DPF_CLASS_TENSOR_MODEL : DPF_CLASS_ENERGY_MODEL) &&
         dpf_build_pytorch_model(self, dpf_field(view, root, "atomic_model"));
}

void dpf_read_pth(dpf_archive *archive, dpf_reading *file, dpf_model *model) {
  dpf_pytorch pytorch = {.view = dpf_storage_view(archive, file), .model = model};
  dpf_pickle pickle = {0};
  if (dpf_parse_saved(archive, &pickle, file)) (void)read_modules(&pytorch, archive, pickle.root);
  dpf_pickle_free(&pickle);
}
