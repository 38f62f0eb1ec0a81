/* Reads a dipole or polarizability model from PyTorch's files. A dipole takes no out_bias. */
#include <string.h>

#include "readers/pytorch/modules/pytorch.h"

bool dpf_is_tensor_fitting(const dpf_view *view, const dpf_py *module) {
  return dpf_is_of_class(view, module, DPF_CLASS_DIPOLE_FITTING) ||
         dpf_is_of_class(view, module, DPF_CLASS_POLAR_FITTING);
}

static bool read_form(dpf_pytorch *self, const dpf_py *fitting) {
  const dpf_view *view = &self->view;
  if (dpf_is_of_class(view, fitting, DPF_CLASS_DIPOLE_FITTING))
    return dpf_begin_tensor(view->file, DPF_DIPOLE, self->model);
  bool diagonal;
  return dpf_get_flag(view, fitting, "fit_diag", &diagonal) &&
         dpf_begin_tensor(view->file, diagonal ? DPF_DIAGONAL_POLAR : DPF_FULL_POLAR, self->model);
}

/* A checkpoint's settings may have one for all types. */
static const double *read_scales(dpf_pytorch *self, const dpf_py *fitting) {
  const dpf_view *view = &self->view;
  const int types = self->model->type_count;
  if (dpf_attribute(fitting, "scale")->kind != DPF_PY_FLOAT)
    return dpf_get_array(view, fitting, "scale", types);
  double *scales = dpf_keep(view->file, types, sizeof *scales);
  if (!scales || !dpf_get_number(view, fitting, "scale", scales)) return NULL;
  for (int t = 1; t < types; t++) scales[t] = *scales;
  return scales;
}

/* The shift is the mean diagonal of out_bias. Only `dp --pt-expt` adds constant_matrix to it. */
static bool shift_diagonals(dpf_pytorch *self, const dpf_py *atomic, const dpf_py *fitting,
                            const double *scales) {
  const dpf_view *view = &self->view;
  const int64_t types = self->model->type_count;
  const double *biases = dpf_get_array(view, atomic, "out_bias", types * DPF_MOST_TENSOR_SIZE);
  const double *constants = self->exportable
                                ? dpf_get_array(view, fitting, "constant_matrix", types)
                                : dpf_keep(view->file, types, sizeof *constants);
  for (int t = 0; biases && constants && t < types; t++) {
    const double *bias = biases + DPF_MOST_TENSOR_SIZE * t;
    dpf_shift_diagonal(self->model, t,
                       scales[t] * ((bias[0] + bias[4] + bias[8]) / 3 + constants[t]));
  }
  return biases && constants;
}

static bool scale_and_shift(dpf_pytorch *self, const dpf_py *atomic, const dpf_py *fitting) {
  dpf_model *model = self->model;
  const double *scales = read_scales(self, fitting);
  bool shifts;
  if (!scales || !dpf_get_flag(&self->view, fitting, "shift_diag", &shifts)) return false;
  for (int t = 0; t < model->type_count; t++)
    if (!dpf_scale_outputs(self->view.file, &model->fittings[t], scales[t])) return false;
  return !shifts || shift_diagonals(self, atomic, fitting, scales);
}

/* A type that only the fitting net excludes keeps its shift. */
static bool select_types(dpf_pytorch *self, const dpf_py *fitting, const bool *absent_types) {
  const dpf_tensor_fitting *tensor = &self->model->tensor;
  const bool *silent = dpf_read_excluded_types(self, fitting, DPF_FITTING_EXCLUSIONS);
  for (int t = 0; silent && t < self->model->type_count; t++)
    tensor->selected[t] =
        !absent_types[t] && (!silent[t] || tensor->shifts[t * dpf_tensor_size(tensor->form)] != 0);
  return silent != NULL;
}

bool dpf_read_pytorch_tensor(dpf_pytorch *self, const dpf_py *atomic, const bool *absent_pairs,
                             const bool *absent_types) {
  const dpf_view *view = &self->view;
  const dpf_py *descriptor = dpf_field(view, atomic, "descriptor");
  const dpf_py *fitting = dpf_field(view, atomic, DPF_FITTING_PATH);
  if (dpf_is_of_class(view, descriptor, DPF_CLASS_DPA2) ||
      dpf_is_of_class(view, descriptor, DPF_CLASS_DPA3) ||
      dpf_is_of_class(view, descriptor, DPF_CLASS_DPA4C) ||
      dpf_is_one_of(descriptor->text, "Descriptor:dpa4 Descriptor:SeZM") ||
      strcmp(descriptor->text, DPF_DPA4_CLASS) == 0)
    return DPF_UNSUPPORTED(view->file, DPF_TENSOR_ELSEWHERE);
  return dpf_read_pytorch_descriptor(self, descriptor, absent_pairs) && read_form(self, fitting) &&
         dpf_read_pytorch_fitting(self, fitting) &&
         (self->model->tensor.form == DPF_DIPOLE || scale_and_shift(self, atomic, fitting)) &&
         select_types(self, fitting, absent_types);
}
