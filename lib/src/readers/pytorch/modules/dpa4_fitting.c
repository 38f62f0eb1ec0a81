/* Reads DPA-4's fitting net. Its gated layers join the descriptor's program, and its head's case
 * vector is folded into their weights. */
#include <string.h>

#include "readers/pytorch/modules/dpa4_reading.h"

/* The case vector gives a code, by which each layer's inputs are scaled and shifted. */
typedef struct {
  const dpf_py *module;
  dpf_matrix code; /* one row; none if there is no such conditioning */
  const double *log_strengths[2];
} case_film;

static dpf_matrix row_times(const dpf_dpa4_reader *self, dpf_matrix row, dpf_matrix weights) {
  double *values = dpf_keep(self->view->file, weights.columns, sizeof *values);
  if (dpf_has_failed(self)) return (dpf_matrix){0};
  const dpf_matrix product = {values, 1, weights.columns, weights.columns};
  dpf_add_matrix_product(product, row, weights);
  return product;
}

static case_film read_film(const dpf_dpa4_reader *self, const dpf_py *module, dpf_matrix vector) {
  const int width = (vector.columns + 7) / 8 * 32, targets = self->model->fitting_count + 1;
  const dpf_matrix hidden = row_times(
      self, vector, dpf_take_matrix(self, module, "case_layer1.matrix", vector.columns, width));
  for (int n = 0; n < hidden.columns; n++) hidden.values[n] /= 1 + exp(-hidden.values[n]);
  const dpf_matrix second =
      dpf_take_matrix(self, module, "case_layer2.matrix", width, 4 * self->model->channels);
  return (case_film){module,
                     row_times(self, hidden, second),
                     {dpf_take_vector(self, module, "adam_case_film_scale_strength_log", targets),
                      dpf_take_vector(self, module, "adam_case_film_shift_strength_log", targets)}};
}

/* It leaves fparam and aparam alone. */
static void fold_film(const dpf_dpa4_reader *self, const case_film *film, int index,
                      const dpf_dpa4_gated_layer *layer) {
  dpf_matrix weights = layer->weights;
  if (index == 0) weights.rows = self->model->channels;
  if (!film->code.values) return;
  const dpf_py *projector = dpf_member(dpf_attribute(film->module, "projectors"), index);
  const dpf_matrix logits = row_times(
      self, film->code, dpf_take_matrix(self, projector, "", film->code.columns, 2 * weights.rows));
  for (int i = 0; logits.values && i < weights.rows; i++) {
    const double scale = 1 + exp(film->log_strengths[0][index]) * tanh(logits.values[i]);
    const double shift = exp(film->log_strengths[1][index]) * tanh(logits.values[weights.rows + i]);
    for (int n = 0; n < weights.columns; n++) {
      layer->bias[n] += shift * *dpf_at(weights, i, n);
      *dpf_at(weights, i, n) *= scale;
    }
  }
}

/* A case vector is the layer's last inputs. */
static void fold_inputs(dpf_matrix vector, dpf_dpa4_gated_layer *layer) {
  dpf_matrix last = layer->weights;
  layer->weights.rows -= vector.columns;
  last.values = dpf_at(last, layer->weights.rows, 0);
  last.rows = vector.columns;
  dpf_add_matrix_product((dpf_matrix){layer->bias, 1, last.columns, last.columns}, vector, last);
}

/* The `count` parameters are the layer's inputs from `first` on. */
static void fold_parameters(const dpf_dpa4_reader *self, const dpf_py *module, const char *avg_path,
                            const char *inverse_std_path, int first, int count) {
  if (count == 0) return;
  const dpf_dpa4_gated_layer *layer = self->model->fitting;
  const double *avg = dpf_take_vector(self, module, avg_path, count);
  const double *inverse_std = dpf_take_vector(self, module, inverse_std_path, count);
  dpf_layer plain = {layer->weights.rows, layer->weights.columns, layer->weights.values,
                     .bias = layer->bias};
  if (avg && inverse_std) dpf_fold_normalisation(&plain, first, count, avg, inverse_std);
}

static void read_parameters(const dpf_dpa4_reader *self, const dpf_py *module) {
  dpf_model *model = self->pytorch->model;
  const int first = self->model->channels, count = model->fparam_count;
  fold_parameters(self, module, "fparam_avg", "fparam_inv_std", first, count);
  fold_parameters(self, module, "aparam_avg", "aparam_inv_std", first + count, model->aparam_count);
  if (dpf_is_set(dpf_attribute(module, "default_fparam_tensor")))
    model->default_fparam = dpf_take_vector(self, module, "default_fparam_tensor", count);
  else if (count > 0 && dpf_is_set(dpf_attribute(self->settings, "default_fparam")))
    model->default_fparam = dpf_get_array(self->view, self->settings, "default_fparam", count);
}

/* The model's own fitting net is the output layer, and then a layer that adds a type's shifts.
 * Its weights for fparam and aparam are zeros, unless there is no gated layer to take them. */
static bool make_fittings(const dpf_dpa4_reader *self, const dpf_py *module,
                          const dpf_dpa4_gated_layer *output, int *entry_count) {
  dpf_model *model = self->pytorch->model;
  const double *shifts = dpf_take_vector(self, module, "bias_atom_e", model->type_count);
  const int parameters = model->fparam_count + model->aparam_count;
  const int own = self->model->fitting_count ? 0 : parameters, hidden = output->weights.rows - own;
  const int entries = *entry_count = hidden + (self->model->bridge.charges != NULL);
  const int inputs = entries + parameters;
  double *weights = dpf_keep(self->view->file, inputs, sizeof *weights);
  double *one_and_zero = dpf_keep(self->view->file, 2, sizeof *one_and_zero);
  if (dpf_has_failed(self)) return false;
  memcpy(weights, output->weights.values, hidden * sizeof *weights);
  memcpy(weights + entries, output->weights.values + hidden, own * sizeof *weights);
  if (entries > hidden) weights[hidden] = 1;
  one_and_zero[0] = 1;
  dpf_layer layers[] = {{inputs, 1, weights, .bias = output->bias},
                        {1, 1, one_and_zero, .bias = one_and_zero + 1}};
  if (!dpf_make_fittings(self->view->file, &(dpf_net){2, layers}, 1, NULL, 0, model)) return false;
  const dpf_py *precision = dpf_attribute(self->settings, "precision");
  const bool rounded = !dpf_is_set(precision) || dpf_is_one_of(precision->text, "float32 single");
  for (int t = 0; t < model->type_count; t++)
    dpf_add_energy(&model->fittings[t], rounded ? (float)shifts[t] : shifts[t]);
  return true;
}

/* pt2_dpa4.c has checked a .pt2's attributes. */
static bool check_settings(const dpf_dpa4_reader *self) {
  (void)dpf_choice_setting(self, "type", (const char *[]){"dpa4_ener", "sezm_ener", NULL});
  (void)dpf_choice_setting(self, "activation_function", (const char *[]){"silu", NULL});
  return dpf_require(self, "atom_ener", !dpf_is_set(dpf_attribute(self->settings, "atom_ener"))) &&
         (self->view->format == DPF_PT2 ||
          dpf_check_dpa4_settings(self,
                                  "neuron dim_case_embd case_film_embd resnet_dt rcond numb_fparam "
                                  "numb_aparam default_fparam atom_ener exclude_types",
                                  "use_aparam_as_mask bias_out vacuum_ref"));
}

static bool read_gated_net(const dpf_dpa4_reader *self, const dpf_py *module, int *entry_count) {
  dpf_dpa4 *model = self->model;
  dpf_model *whole = self->pytorch->model;
  whole->fparam_count = dpf_count_setting(self, "numb_fparam", 0);
  whole->aparam_count = dpf_count_setting(self, "numb_aparam", 0);
  const int count = model->fitting_count = dpf_width_count(self, "neuron");
  const int cases = dpf_count_setting(self, "dim_case_embd", 0);
  const dpf_py *net = dpf_field(self->view, module, "filter_layers.networks.0");
  dpf_matrix vector =
      cases ? dpf_take_matrix(self, module, "case_embd", 1, cases) : (dpf_matrix){0};
  case_film film = {0};
  if (cases && dpf_count_setting(self, "case_film_embd", 0)) {
    film = read_film(self, dpf_attribute(net, "case_film"), vector);
    vector = (dpf_matrix){0};
  }
  model->fitting = dpf_keep(self->view->file, count + 1, sizeof *model->fitting);
  const int first_inputs =
      model->channels + whole->fparam_count + whole->aparam_count + vector.columns;
  for (int l = 0, inputs = first_inputs; l <= count && !dpf_has_failed(self); l++) {
    dpf_dpa4_gated_layer *layer = &model->fitting[l];
    if (l < count) {
      const dpf_py *given = dpf_member(dpf_attribute(net, "hidden_layers"), l);
      if (dpf_is_set(dpf_attribute(given, "linear"))) given = dpf_attribute(given, "linear");
      const int asked = dpf_listed_setting(self, "neuron", l, count, 0);
      const int width = asked ? asked : dpf_usual_gated_width(first_inputs);
      layer->weights = dpf_take_matrix(self, given, "matrix", inputs, 2 * width);
      layer->bias = dpf_take_vector(self, given, "bias", 2 * width);
      inputs = width;
    } else {
      layer->weights = dpf_take_matrix(self, net, "output_layer.matrix", inputs, 1);
      layer->bias = dpf_keep(self->view->file, 1, sizeof *layer->bias);
    }
    if (dpf_has_failed(self)) break;
    if (l == 0) fold_inputs(vector, layer);
    fold_film(self, &film, l, layer);
  }
  if (!dpf_has_failed(self)) read_parameters(self, module);
  return !dpf_has_failed(self) &&
         make_fittings(self, module, &model->fitting[count], entry_count) &&
         dpf_check_all_taken(self, module);
}

bool dpf_read_dpa4_fitting(const dpf_dpa4_reader *self, const dpf_py *module, int *entry_count) {
  if (strcmp(module->text, DPF_DPA4_CLASS) == 0)
    return check_settings(self) && read_gated_net(self, module, entry_count);
  if (self->model->bridge.charges)
    return DPF_UNSUPPORTED(self->view->file,
                           "a bridging_method with a fitting net other than dpa4_ener");
  *entry_count = self->pytorch->input_count = self->model->channels;
  return dpf_read_pytorch_fitting(self->pytorch, module);
}
