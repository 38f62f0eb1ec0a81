#include "readers/pytorch/modules/dpa4_reading.h"

#include <string.h>
#include <strings.h>

/* A tensor's `integer` has no other use. */
enum { TAKEN = 1, MOST_DEPTH = 8 };

bool dpf_require(const dpf_dpa4_reader *self, const char *key, bool supported) {
  return supported || DPF_REFUSE(self->view->file, DPF_ERROR_UNSUPPORTED,
                                 "the model is not supported: DPA-4 cannot be run with the value "
                                 "that it has for '%.60s'",
                                 key);
}

bool dpf_check_dpa4_settings(const dpf_dpa4_reader *self, const char *known, const char *unset) {
  const dpf_py *settings = self->settings;
  if (settings->kind != DPF_PY_DICT && settings->kind != DPF_PY_NONE)
    return DPF_CORRUPT(self->view->file, "its settings are not those of a model");
  for (size_t at = 0; at < settings->count; at += 2) {
    const char *key = settings->items[at]->text;
    const dpf_py *value = settings->items[at + 1];
    if (key[0] == '_' || dpf_is_one_of(key, known) ||
        dpf_is_one_of(key, "type precision seed trainable activation_function"))
      continue;
    if (!dpf_is_one_of(key, unset))
      return DPF_REFUSE(self->view->file, DPF_ERROR_UNSUPPORTED,
                        "the model is not supported: its DPA-4 has the unknown setting '%.120s'",
                        key);
    if (!dpf_require(self, key, !dpf_is_set(value) || strcasecmp(value->text, "none") == 0))
      return false;
  }
  (void)dpf_choice_setting(self, "activation_function", (const char *[]){"silu", NULL});
  return !dpf_has_failed(self);
}

int dpf_count_setting(const dpf_dpa4_reader *self, const char *key, int index, int usual) {
  const dpf_py *value = dpf_attribute(self->settings, key);
  if (value->kind == DPF_PY_NONE) return usual;
  if (value->kind == DPF_PY_LIST) value = dpf_member(value, index);
  const bool is_count =
      value->kind == DPF_PY_INTEGER && value->integer >= 0 && value->integer <= DPF_MAX_LAYER_WIDTH;
  return dpf_require(self, key, is_count) ? (int)value->integer : 0;
}

double dpf_real_setting(const dpf_dpa4_reader *self, const char *key, double usual) {
  if (dpf_attribute(self->settings, key)->kind != DPF_PY_NONE)
    (void)dpf_get_number(self->view, self->settings, key, &usual);
  return usual;
}

int dpf_choice_setting(const dpf_dpa4_reader *self, const char *key, const char *const *choices) {
  const dpf_py *value = dpf_attribute(self->settings, key);
  for (int c = 0; choices[c]; c++)
    if (strcasecmp(value->text, choices[c]) == 0) return c;
  (void)dpf_require(self, key, value->kind == DPF_PY_NONE);
  return 0;
}

int dpf_width_count(const dpf_dpa4_reader *self, const char *key) {
  const dpf_py *widths = dpf_attribute(self->settings, key);
  if (widths->kind == DPF_PY_NONE) return 1;
  const bool fits = widths->kind == DPF_PY_LIST && widths->count < DPF_MAX_LAYERS;
  return dpf_require(self, key, fits) ? (int)widths->count : 0;
}

dpf_matrix dpf_take_matrix(const dpf_dpa4_reader *self, const dpf_py *module, const char *path,
                           int64_t rows, int64_t columns) {
  enum { MOST_SIDE = 1 << 20 };
  if (rows < 1 || columns < 1 || rows > MOST_SIDE || columns > MOST_SIDE)
    (void)DPF_CORRUPT(self->view->file, "its settings give '%s' no sensible shape", path);
  if (dpf_has_failed(self)) return (dpf_matrix){0};
  const dpf_py *tensor = dpf_field(self->view, module, path);
  double *values = dpf_read_array(self->view, tensor, path, rows * columns);
  if (!values) return (dpf_matrix){0};
  ((dpf_py *)tensor)->integer = TAKEN;
  if (rows > 1) self->pytorch->model->float32 |= self->view->measure(tensor).float32;
  return (dpf_matrix){values, (int)rows, (int)columns, (int)columns};
}

double *dpf_take_vector(const dpf_dpa4_reader *self, const dpf_py *module, const char *path,
                        int64_t count) {
  return dpf_take_matrix(self, module, path, 1, count).values;
}

static const char *first_untaken(const dpf_py *module, int depth) {
  static const char implied[] =
      "settings mean stddev wigner_calc gie emask expand_index balance_weight m0_idx pos_indices "
      "neg_indices kernel_compact_index kernel_dense_index projector coeff_index_m degree_index "
      "degree_index_m degree_index_full rotate_inv_rescale_full";
  for (size_t at = 0; at < module->count; at += 2) {
    const char *key = module->items[at]->text;
    const dpf_py *value = module->items[at + 1];
    if (at / 2 > DPF_MAX_ATTRIBUTES) return key;
    const bool repeated = dpf_attribute(module, key) != value; /* `dp --pt-expt` saves nets twice */
    if (dpf_is_one_of(key, implied) || value->integer == TAKEN || repeated) continue;
    if (value->kind != DPF_PY_OBJECT || depth == MOST_DEPTH) return key;
    key = first_untaken(value, depth + 1);
    if (key) return key;
  }
  return NULL;
}

bool dpf_check_all_taken(const dpf_dpa4_reader *self, const dpf_py *module) {
  if (dpf_has_failed(self)) return false;
  const char *key = first_untaken(module, 0);
  return !key ||
         DPF_REFUSE(self->view->file, DPF_ERROR_UNSUPPORTED,
                    "the model is not supported: its DPA-4 has the unknown tensor '%.120s'", key);
}
