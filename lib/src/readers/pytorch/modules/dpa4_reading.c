#include "readers/pytorch/modules/dpa4_reading.h"

#include <stdio.h>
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
  if ((!dpf_has_keys(settings) && settings->kind != DPF_PY_NONE) ||
      settings->count / 2 > DPF_MAX_ATTRIBUTES)
    return DPF_CORRUPT(self->view->file, "its settings are not those of a model");
  for (size_t at = 0; at < settings->count; at += 2) {
    const char *key = settings->items[at]->text;
    const dpf_py *value = settings->items[at + 1];
    if (key[0] == '_' || dpf_is_one_of(key, known) ||
        dpf_is_one_of(key, "type precision seed trainable activation_function ntypes type_map"))
      continue;
    if (!dpf_is_one_of(key, unset))
      return DPF_REFUSE(self->view->file, DPF_ERROR_UNSUPPORTED,
                        "the model is not supported: its DPA-4 has the unknown setting '%.120s'",
                        key);
    if (!dpf_require(self, key, !dpf_is_set(value) || strcasecmp(value->text, "none") == 0))
      return false;
  }
  return true;
}

static int count_in(const dpf_dpa4_reader *self, const char *key, const dpf_py *value) {
  const bool is_count =
      value->kind == DPF_PY_INTEGER && value->integer >= 0 && value->integer <= DPF_MAX_LAYER_WIDTH;
  return dpf_require(self, key, is_count) ? (int)value->integer : 0;
}

int dpf_count_setting(const dpf_dpa4_reader *self, const char *key, int usual) {
  const dpf_py *value = dpf_attribute(self->settings, key);
  return value->kind == DPF_PY_NONE ? usual : count_in(self, key, value);
}

int dpf_listed_setting(const dpf_dpa4_reader *self, const char *key, int index, int length,
                       int usual) {
  const dpf_py *list = dpf_attribute(self->settings, key);
  if (list->kind != DPF_PY_LIST) return dpf_count_setting(self, key, usual);
  return count_in(self, key, dpf_member_count(list) == length ? dpf_member(list, index) : list);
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

/* The adapters are [part][rank][rows] and [part][columns][rank]. */
dpf_matrix dpf_take_adapted(const dpf_dpa4_reader *self, const dpf_py *module, dpf_lora_paths paths,
                            int parts, int64_t part_rows, int64_t columns) {
  const dpf_matrix weights =
      dpf_take_matrix(self, module, paths.weights, parts * part_rows, columns);
  const dpf_py *adapter = dpf_field(self->view, module, paths.first);
  if (!weights.values || adapter == &dpf_absent) return weights;
  const int64_t rank = self->view->measure(adapter).size / weights.rows;
  const dpf_matrix first = dpf_take_matrix(self, module, paths.first, parts * rank, part_rows);
  const dpf_matrix second = dpf_take_matrix(self, module, paths.second, parts * columns, rank);
  const double *scaling = dpf_take_vector(self, module, "lora_scaling", 1);
  for (int row = 0; scaling && row < weights.rows; row++) {
    const int part = (int)(row / part_rows);
    const dpf_matrix down = dpf_row_part(first, part, parts),
                     up = dpf_row_part(second, part, parts);
    for (int n = 0; n < weights.columns; n++)
      for (int r = 0; r < down.rows; r++)
        *dpf_at(weights, row, n) +=
            *scaling * *dpf_at(down, r, row % down.columns) * *dpf_at(up, n, r);
  }
  return weights;
}

/* Returns false after it has named such a tensor. `path` leads to the module, and ends in a dot. */
static bool check_taken(dpf_reading *file, const dpf_py *module, const char *path, int depth) {
  static const char implied[] =
      "@version config bridge env_mat mean stddev wigner_calc gie emask expand_index "
      "balance_weight m0_idx pos_indices "
      "neg_indices kernel_compact_index kernel_dense_index projector coeff_index_m degree_index "
      "degree_index_m degree_index_full rotate_inv_rescale_full";
  for (size_t at = 0; at < module->count; at += 2) {
    const char *key = module->items[at]->text;
    const dpf_py *value = module->items[at + 1];
    const bool is_taken = value->kind != DPF_PY_INTEGER && value->integer == TAKEN;
    if (is_taken || dpf_is_one_of(key, implied)) continue;
    if (value->kind != DPF_PY_OBJECT || depth == MOST_DEPTH)
      return DPF_REFUSE(file, DPF_ERROR_UNSUPPORTED,
                        "the model is not supported: its DPA-4 has the unknown tensor '%s%.80s'",
                        path, key);
    char longer[160];
    (void)snprintf(longer, sizeof longer, "%.110s%.40s.", path, key);
    if (!check_taken(file, value, longer, depth + 1)) return false;
  }
  return true;
}

bool dpf_check_all_taken(const dpf_dpa4_reader *self, const dpf_py *module) {
  return !dpf_has_failed(self) && check_taken(self->view->file, module, "", 0);
}
