/* Reads DPA-3 from PyTorch's files. */
#include "graph/models/dpa3.h"

#include "graph/ops.h"
#include "readers/pytorch/modules/message_passing.h"

#define SETTING(key) "repflows." key "|repflow_args." key
#define WEIGHTS "repflows|repflow_variable"

/* The usual exponential switch ends at 8e-7, which moves an energy by less than float32 does. */
#define NEGLIGIBLE_SWITCH 1e-5

typedef struct {
  dpf_pytorch *pytorch;
  const dpf_view *view;
  const dpf_py *module, *settings;
  dpf_message_passing *descriptor;
  dpf_dpa3 *model;
  int e_dim, a_dim;
  int seen_of_n, seen_of_e; /* by the angles */
  bool projects;            /* onto those, and does not just take the first columns */
} reader;

static bool is_on(const reader *self, const char *key) {
  return dpf_is_set(dpf_field(self->view, self->settings, key));
}

static bool read_compression(reader *self) {
  int rate, edge_rate;
  if (!dpf_get_count(self->view, self->settings, "a_compress_rate", &rate)) return false;
  self->seen_of_n = self->model->n_dim;
  self->seen_of_e = self->e_dim;
  if (rate == 0) return true;
  if (!dpf_get_count(self->view, self->settings, "a_compress_e_rate", &edge_rate)) return false;
  self->seen_of_n = self->a_dim / rate;
  self->seen_of_e = self->a_dim / (2 * rate) * edge_rate;
  self->projects = !is_on(self, "a_compress_use_split");
  return self->projects ||
         (self->seen_of_n <= self->model->n_dim && self->seen_of_e <= self->e_dim) ||
         DPF_CORRUPT(self->view->file, "a_compress_rate leaves more than n_dim or e_dim");
}

/* A file from before an option lacks its attribute. */
static bool read_options(reader *self) {
  const dpf_view *view = self->view;
  dpf_dpa3 *model = self->model;
  model->edge_init_use_dist = is_on(self, "edge_init_use_dist");
  model->smooth_edge_update = is_on(self, "smooth_edge_update");
  model->sequential_update = is_on(self, "sequential_update");
  if (dpf_field(view, self->settings, "n_multi_edge_message")->number != 1)
    return DPF_UNSUPPORTED(view->file, "an n_multi_edge_message other than 1");
  return dpf_get_flag(view, self->settings, "update_angle", &model->update_angle) &&
         dpf_get_flag(view, self->module, "concat_output_tebd", &model->concat_output_tebd) &&
         dpf_name_activation(view->file, dpf_field(view, self->module, "activation_function")->text,
                             &model->activation) &&
         dpf_get_width(view, self->settings, "n_dim", &model->n_dim) &&
         dpf_get_width(view, self->settings, "e_dim", &self->e_dim) &&
         dpf_get_width(view, self->settings, "a_dim", &self->a_dim) &&
         dpf_get_axis(view, self->settings, model->n_dim < self->e_dim ? model->n_dim : self->e_dim,
                      &model->axis) &&
         (!model->update_angle || read_compression(self));
}

static bool read_edge_set(const reader *self, const dpf_edge_set_paths *paths, double *divisor) {
  dpf_reading *file = self->view->file;
  dpf_edge_set *set = dpf_read_edge_set(self->pytorch, self->module, paths, self->descriptor);
  double factor = 1;
  if (!set || (is_on(self, "use_dynamic_sel") &&
               !dpf_get_number(self->view, self->settings, "sel_reduce_factor", &factor)))
    return false;
  *divisor = set->sel / factor;
  if (!(*divisor > 0 && isfinite(*divisor)))
    return DPF_CORRUPT(file, "sel_reduce_factor is %g", factor);
  set->exp_switch = is_on(self, "use_exp_switch");
  if (!set->exp_switch) return true;
  if (set->cutoff.start <= 0)
    return DPF_UNSUPPORTED(file, "use_exp_switch with an rcut_smth that is not above 0");
  self->descriptor->jumps_at_cutoff |=
      exp(-exp(20 * set->cutoff.width / set->cutoff.start)) > NEGLIGIBLE_SWITCH;
  return true;
}

static bool read_edge_sets(const reader *self) {
  static const dpf_edge_set_paths edges = {"edges", SETTING("e_rcut"), SETTING("e_rcut_smth"),
                                           SETTING("e_sel"), WEIGHTS},
                                  angles = {"angles", SETTING("a_rcut"), SETTING("a_rcut_smth"),
                                            SETTING("a_sel"), NULL};
  dpf_dpa3 *model = self->model;
  if (!read_edge_set(self, &edges, &model->edge_divisor)) return false;
  if (!model->update_angle) return true;
  self->descriptor->jumps_at_cutoff |=
      !model->smooth_edge_update && (model->layer_count > 1 || model->sequential_update);
  return read_edge_set(self, &angles, &model->angle_divisor);
}

static bool read_vectors(const reader *self, const char *key, int count, double **values) {
  dpf_type_vectors vectors;
  if (!dpf_read_type_vectors(self->pytorch, dpf_field(self->view, self->module, key), count,
                             &vectors))
    return false;
  *values = vectors.values;
  return vectors.size == self->model->n_dim ||
         DPF_CORRUPT(self->view->file, "'%s' does not fit n_dim", key);
}

static bool read_charge_and_spin(const reader *self) {
  const dpf_view *view = self->view;
  dpf_dpa3 *model = self->model;
  if (!dpf_is_set(dpf_field(view, self->module, "add_chg_spin_ebd"))) return true;
  self->descriptor->takes_charge_spin = true;
  /* 3.2 brought this attribute, and an input of their own with it. */
  self->descriptor->charge_spin_in_fparam =
      dpf_field(view, self->module, "default_chg_spin") == &dpf_absent;
  if (dpf_is_set(dpf_field(view, self->module, "default_chg_spin")))
    self->descriptor->default_charge_spin =
        dpf_get_array(view, self->module, "default_chg_spin", 2);
  return read_vectors(self, "chg_embedding", DPF_CHARGE_COUNT, &model->charge_vectors) &&
         read_vectors(self, "spin_embedding", DPF_SPIN_COUNT, &model->spin_vectors) &&
         dpf_read_linear(self->pytorch, self->module, "mix_cs_mlp", 2 * (int64_t)model->n_dim,
                         model->n_dim, DPF_WITH_BIAS, &model->mix);
}

static bool read_angle_terms(const reader *self, const dpf_py *module, dpf_repflow_layer *layer) {
  dpf_pytorch *pytorch = self->pytorch;
  const int n = self->model->n_dim, e = self->e_dim, a = self->a_dim;
  const int64_t inputs = a + self->seen_of_n + 2 * (int64_t)self->seen_of_e;
  layer->compress_n = (dpf_layer){.inputs = n, .outputs = self->seen_of_n};
  layer->compress_e = (dpf_layer){.inputs = e, .outputs = self->seen_of_e};
  if (self->projects && (!dpf_read_linear(pytorch, module, "a_compress_n_linear", n,
                                          self->seen_of_n, DPF_WITHOUT_BIAS, &layer->compress_n) ||
                         !dpf_read_linear(pytorch, module, "a_compress_e_linear", e,
                                          self->seen_of_e, DPF_WITHOUT_BIAS, &layer->compress_e)))
    return false;
  return dpf_read_linear(pytorch, module, "edge_angle_linear1", inputs, e, DPF_WITH_BIAS,
                         &layer->edge_angle_1) &&
         dpf_read_linear(pytorch, module, "edge_angle_linear2", e, e, DPF_WITH_BIAS,
                         &layer->edge_angle_2) &&
         dpf_read_linear(pytorch, module, "angle_self_linear", inputs, a, DPF_WITH_BIAS,
                         &layer->angle_self) &&
         dpf_read_residuals(self->view, module, "a_residual", 1, a, &layer->a_residual);
}

static bool read_layer(const reader *self, const dpf_py *module, dpf_repflow_layer *layer) {
  dpf_pytorch *pytorch = self->pytorch;
  const dpf_dpa3 *model = self->model;
  const int n = model->n_dim, e = self->e_dim, joined = 2 * n + e;
  return dpf_check_class(self->view, module, DPF_CLASS_REPFLOW_LAYER) &&
         dpf_read_linear(pytorch, module, "node_self_mlp", n, n, DPF_WITH_BIAS,
                         &layer->node_self) &&
         dpf_read_linear(pytorch, module, "node_sym_linear", (int64_t)model->axis * (n + e), n,
                         DPF_WITH_BIAS, &layer->node_sym) &&
         dpf_read_linear(pytorch, module, "node_edge_linear", joined, n, DPF_WITH_BIAS,
                         &layer->node_edge) &&
         dpf_read_linear(pytorch, module, "edge_self_linear", joined, e, DPF_WITH_BIAS,
                         &layer->edge_self) &&
         dpf_read_residuals(self->view, module, "n_residual", 3, n, layer->n_residuals) &&
         dpf_read_residuals(self->view, module, "e_residual", 1 + model->update_angle, e,
                            layer->e_residuals) &&
         (!model->update_angle || read_angle_terms(self, module, layer));
}

static bool read_repflows(const reader *self, const dpf_py *block) {
  dpf_dpa3 *model = self->model;
  const dpf_py *layers = dpf_field(self->view, block, "layers|repflow_layers");
  if (!dpf_count_layers(self->view, self->settings, layers, &model->layer_count)) return false;
  model->layers = dpf_keep(self->view->file, (size_t)model->layer_count, sizeof *model->layers);
  for (int l = 0; l < model->layer_count; l++)
    if (!model->layers || !read_layer(self, dpf_member(layers, l), &model->layers[l])) return false;
  return dpf_read_linear(self->pytorch, block, "edge_embd", 1, self->e_dim, DPF_WITH_BIAS,
                         &model->edge_embedding) &&
         dpf_read_linear(self->pytorch, block, "angle_embd", 1, self->a_dim, DPF_WITHOUT_BIAS,
                         &model->angle_embedding);
}

bool dpf_read_dpa3(dpf_pytorch *pytorch, const dpf_py *module, const bool *absent_pairs) {
  const dpf_view *view = &pytorch->view;
  const dpf_py *block = dpf_field(view, module, WEIGHTS);
  reader self = {.pytorch = pytorch,
                 .view = view,
                 .module = module,
                 .settings = dpf_field(view, module, "repflows|repflow_args")};
  if (!dpf_check_class(view, module, DPF_CLASS_DPA3) ||
      !dpf_check_class(view, self.settings, DPF_CLASS_REPFLOWS) ||
      !dpf_check_class(view, block, DPF_CLASS_REPFLOWS))
    return false;
  if (pytorch->on_graph) return DPF_UNSUPPORTED(view->file, "a neighbor graph with DPA-3");
  self.descriptor = dpf_begin_message_passing(
      pytorch, module, "repflows.emask.type_mask|exclude_types", absent_pairs);
  self.model = dpf_keep(view->file, 1, sizeof *self.model);
  if (!self.descriptor || !self.model || !read_options(&self) || !read_repflows(&self, block) ||
      !read_edge_sets(&self) ||
      !read_vectors(&self, "type_embedding", pytorch->model->type_count, &self.model->type_vectors))
    return false;
  self.descriptor->kind = "dpa3";
  self.descriptor->forward = dpf_dpa3_forward;
  self.descriptor->weights = self.model;
  pytorch->input_count = self.descriptor->entry_count =
      (1 + self.model->concat_output_tebd) * self.model->n_dim;
  return read_charge_and_spin(&self);
}
