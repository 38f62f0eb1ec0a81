/* Reads the fitting nets from PyTorch's files. */
#include "model/net.h"
#include "readers/pytorch/modules/pytorch.h"

/* The inputs after the descriptor's are fparam, aparam and the case embedding. */
typedef struct {
  const dpf_py *module;
  int count; /* 1 if all types share a net */
  dpf_net *nets;
  dpf_constant_inputs case_embedding;
} fitting;

static bool read_sizes(dpf_pytorch *self, fitting *given) {
  const dpf_view *view = &self->view;
  dpf_model *model = self->model;
  dpf_constant_inputs *cases = &given->case_embedding;
  bool shared;
  if (!dpf_get_flag(view, given->module, "mixed_types", &shared) ||
      !dpf_get_count(view, given->module, "numb_fparam", &model->fparam_count) ||
      !dpf_get_count(view, given->module, "numb_aparam", &model->aparam_count) ||
      (dpf_is_set(dpf_field(view, given->module, "dim_case_embd")) &&
       !dpf_get_count(view, given->module, "dim_case_embd", &cases->count)))
    return false;
  if (model->message_passing && !shared)
    return DPF_UNSUPPORTED(view->file, "DPA-2 or DPA-3 with a fitting net for each type");
  given->count = shared ? 1 : model->type_count;
  cases->first = self->input_count + model->fparam_count + model->aparam_count;
  if (cases->count > 0) {
    cases->values = dpf_get_array(view, given->module, "case_embd", cases->count);
    self->constants[self->constant_count++] = *cases;
  }
  const char *default_path = "default_fparam_tensor|default_fparam";
  if (model->fparam_count > 0 && dpf_is_set(dpf_field(view, given->module, default_path)))
    model->default_fparam = dpf_get_array(view, given->module, default_path, model->fparam_count);
  return view->file->status == DPF_OK;
}

static bool read_nets(dpf_pytorch *self, fitting *given) {
  dpf_reading *file = self->view.file;
  const dpf_py *list = dpf_list_nets(
      self, dpf_field(&self->view, given->module, "filter_layers|nets"), given->count);
  given->nets = dpf_keep(file, (size_t)given->count, sizeof *given->nets);
  if (!list || !given->nets) return false;
  for (int n = 0; n < given->count; n++) {
    dpf_net *net = &given->nets[n];
    if (!dpf_read_dense_net(self, dpf_member(list, n), DPF_CLASS_FITTING_NET, net)) return false;
    if (net->layers[0].inputs != given->case_embedding.first + given->case_embedding.count)
      return DPF_CORRUPT(file, "a fitting net does not fit its descriptor, fparam and aparam");
    const dpf_message_passing *passing = self->model->message_passing;
    if (passing && net->layers->residual && net->layers->inputs != passing->entry_count)
      return DPF_UNSUPPORTED(file,
                             "a residual first fitting layer that takes fparam, aparam, a case "
                             "embedding or DPA-2's type vector");
    if (!dpf_undo_doubling(file, net) ||
        (self->model->tensor.form == DPF_FULL_POLAR &&
         !(dpf_add_transpose(file, net) && dpf_scale_outputs(file, net, 0.5))))
      return false;
  }
  return true;
}

/* The `count` parameters are each net's inputs from `first` on. */
static bool fold_parameters(const dpf_view *view, const fitting *given, const char *avg_path,
                            const char *inverse_std_path, int first, int count) {
  if (count == 0) return true;
  const double *avg = dpf_get_array(view, given->module, avg_path, count);
  const double *inverse_std = dpf_get_array(view, given->module, inverse_std_path, count);
  for (int n = 0; avg && inverse_std && n < given->count; n++)
    dpf_fold_normalisation(given->nets[n].layers, first, count, avg, inverse_std);
  return avg && inverse_std;
}

/* Whether atom_ener has a value for this type. */
static bool names_energy(const dpf_view *view, const dpf_py *list, int64_t type) {
  const dpf_py *member = dpf_member(list, type);
  return view->format == DPF_PTH ? dpf_is_set(member) : member->kind != DPF_PY_NONE;
}

/* With any value in atom_ener, a net gives its energy less that for a descriptor of zeros. Only a
 * net for one type is spared, and only if the list has a gap at that type. */
static bool subtract_vacuum(dpf_pytorch *self, const fitting *given) {
  const dpf_view *view = &self->view;
  const dpf_py *list = dpf_field(view, given->module, "remove_vaccum_contribution|atom_ener");
  const int64_t listed = dpf_member_count(list);
  if (list->kind != DPF_PY_LIST && list->kind != DPF_PY_NONE)
    return DPF_CORRUPT(view->file, "atom_ener is not a list");
  bool any = false;
  for (int64_t t = 0; t < listed; t++) any |= names_energy(view, list, t);
  if (!any) return true;
  if (self->model->tensor.form) return DPF_UNSUPPORTED(view->file, "atom_ener in a tensor model");
  if (self->model->fparam_count + self->model->aparam_count > 0)
    return DPF_UNSUPPORTED(view->file, "atom_ener together with fparam or aparam");
  const dpf_constant_inputs *cases = &given->case_embedding;
  double *inputs = dpf_keep(view->file, (size_t)cases->first + cases->count, sizeof *inputs);
  if (!inputs) return false;
  for (int c = 0; c < cases->count; c++) inputs[cases->first + c] = cases->values[c];
  const bool shared = dpf_is_set(dpf_field(view, given->module, "mixed_types"));
  for (int n = 0; n < given->count; n++)
    if ((shared || n >= listed || names_energy(view, list, n)) &&
        !dpf_subtract_energy_of(view->file, &given->nets[n], inputs))
      return false;
  return true;
}

/* A full polarizability's outputs are the mean of a matrix and its transpose. */
static void add_shifts(const dpf_model *model, const double *shifts, bool rounded,
                       dpf_layer *last) {
  const int side = (int)lround(sqrt(last->outputs));
  for (int n = 0; n < last->outputs; n++) {
    const int mirrored = model->tensor.form == DPF_FULL_POLAR ? n % side * side + n / side : n;
    const double shift = (shifts[n] + shifts[mirrored]) / 2;
    last->bias[n] += rounded ? (float)shift : shift;
  }
}

static bool shift_and_mask(dpf_pytorch *self, const fitting *given) {
  const dpf_view *view = &self->view;
  dpf_model *model = self->model;
  const int64_t outputs = dpf_last_layer(model->fittings)->outputs;
  const double *shifts =
      dpf_get_array(view, given->module, "bias_atom_e", model->type_count * outputs);
  const bool *excluded = dpf_read_excluded_types(self, given->module, DPF_FITTING_EXCLUSIONS);
  if (!shifts || !excluded) return false;
  const bool rounded =
      dpf_is_one_of(dpf_field(view, given->module, "precision")->text, "float32 single");
  for (int t = 0; t < model->type_count; t++) {
    dpf_layer *last = dpf_last_layer(&model->fittings[t]);
    if (last->outputs != outputs)
      return DPF_UNSUPPORTED(view->file, "fitting nets whose shapes differ between types");
    add_shifts(model, shifts + t * outputs, rounded, last);
    if (excluded[t] && !dpf_silence(view->file, &model->fittings[t])) return false;
  }
  return true;
}

bool dpf_read_pytorch_fitting(dpf_pytorch *self, const dpf_py *module) {
  const dpf_view *view = &self->view;
  dpf_model *model = self->model;
  fitting given = {.module = module};
  const dpf_class expected = !model->tensor.form                ? DPF_CLASS_FITTING
                             : model->tensor.form == DPF_DIPOLE ? DPF_CLASS_DIPOLE_FITTING
                                                                : DPF_CLASS_POLAR_FITTING;
  return dpf_check_class(view, module, expected) && read_sizes(self, &given) &&
         read_nets(self, &given) && subtract_vacuum(self, &given) &&
         fold_parameters(view, &given, "fparam_avg", "fparam_inv_std", self->input_count,
                         model->fparam_count) &&
         fold_parameters(view, &given, "aparam_avg", "aparam_inv_std",
                         self->input_count + model->fparam_count, model->aparam_count) &&
         dpf_make_fittings(view->file, given.nets, given.count, self->constants,
                           self->constant_count, model) &&
         shift_and_mask(self, &given);
}
