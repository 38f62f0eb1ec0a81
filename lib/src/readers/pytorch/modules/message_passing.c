#include "readers/pytorch/modules/message_passing.h"

#include <stdlib.h>
#include <string.h>

dpf_message_passing *dpf_begin_message_passing(dpf_pytorch *self, const dpf_py *module,
                                               const char *mask_path, const bool *absent_pairs) {
  const int types = self->model->type_count;
  dpf_message_passing *descriptor = dpf_keep(self->view.file, 1, sizeof *descriptor);
  bool *excluded = dpf_read_excluded_pairs(self, module, mask_path);
  if (!descriptor || !excluded) return NULL;
  for (int p = 0; p < types * types; p++) {
    excluded[p] |= absent_pairs[p];
    if (excluded[p]) descriptor->excluded = excluded;
  }
  self->model->message_passing = descriptor;
  return descriptor;
}

/* The file has a row for each type and slot. This keeps one for each type. */
static double *read_statistic(dpf_pytorch *self, const dpf_py *block, const char *path, int sel) {
  const dpf_view *view = &self->view;
  const dpf_py *tensor = dpf_field(view, block, path);
  const char *name = "the statistics (mean or stddev)";
  const int64_t per_type = 4 * (int64_t)sel, count = self->model->type_count * per_type;
  if (view->measure(tensor).size != count) {
    (void)DPF_CORRUPT(view->file, "%s do not fit its types and sel", name);
    return NULL;
  }
  double *rows = dpf_keep(view->file, (size_t)self->model->type_count, sizeof(double[4]));
  double *all = dpf_allocate(view->file, (size_t)count, sizeof *all);
  bool ok = rows && all && view->fill(view, tensor, name, all, count) &&
            dpf_check_finite(view->file, name, all, count);
  for (int64_t v = 0; ok && v < count; v++) {
    rows[v / per_type * 4 + v % 4] = all[v];
    ok = all[v] == all[v - v % per_type + v % 4] ||
         DPF_UNSUPPORTED(view->file, "a mean or a stddev that differs between one type's slots");
  }
  free(all);
  return ok ? rows : NULL;
}

static bool read_statistics(dpf_pytorch *self, const dpf_py *block, dpf_edge_set *set) {
  if (!dpf_check_class(&self->view, dpf_field(&self->view, block, "env_mat"),
                       DPF_CLASS_ENVIRONMENT))
    return false;
  set->avg = read_statistic(self, block, "mean|davg", set->sel);
  set->std = read_statistic(self, block, "stddev|dstd", set->sel);
  if (!set->avg || !set->std) return false;
  for (int v = 0; v < 4 * self->model->type_count; v++)
    if (set->std[v] <= 0) return DPF_CORRUPT(self->view.file, "stddev holds %g", set->std[v]);
  return true;
}

static bool read_extent(const dpf_view *view, const dpf_py *module, const dpf_edge_set_paths *paths,
                        dpf_edge_set *set) {
  dpf_cutoff *cutoff = &set->cutoff;
  if (!dpf_get_number(view, module, paths->rcut, &cutoff->radius) ||
      !dpf_get_number(view, module, paths->rcut_smth, &cutoff->start) ||
      !dpf_get_number(view, module, "env_protection", &cutoff->protection))
    return false;
  cutoff->width = cutoff->radius - cutoff->start;
  return dpf_check_cutoff(view->file, *cutoff) &&
         dpf_get_width(view, module, paths->sel, &set->sel);
}

dpf_edge_set *dpf_read_edge_set(dpf_pytorch *self, const dpf_py *module,
                                const dpf_edge_set_paths *paths, dpf_message_passing *descriptor) {
  const dpf_view *view = &self->view;
  const dpf_edge_set *widest = descriptor->edge_sets;
  dpf_edge_set *set = &descriptor->edge_sets[descriptor->edge_set_count++];
  set->kind = paths->kind;
  if (!read_extent(view, module, paths, set)) return NULL;
  if (set->cutoff.radius > widest->cutoff.radius || set->sel > widest->sel) {
    (void)DPF_REFUSE(
        view->file, DPF_ERROR_UNSUPPORTED,
        "the model is not supported: the cutoff or the sel of its %s is larger than that of its %s",
        set->kind, widest->kind);
    return NULL;
  }
  if (paths->statistics && !read_statistics(self, dpf_field(view, module, paths->statistics), set))
    return NULL;
  set->sel_by_type = dpf_keep(view->file, (size_t)self->model->type_count, sizeof(int));
  for (int t = 0; set->sel_by_type && t < self->model->type_count; t++)
    set->sel_by_type[t] = set->sel;
  return set->sel_by_type ? set : NULL;
}

bool dpf_get_width(const dpf_view *view, const dpf_py *module, const char *path, int *width) {
  return dpf_get_count(view, module, path, width) &&
         (*width > 0 || DPF_CORRUPT(view->file, "'%.*s' is 0", (int)strcspn(path, "|"), path));
}

bool dpf_get_axis(const dpf_view *view, const dpf_py *settings, int width, int *axis) {
  return dpf_get_width(view, settings, "axis_neuron", axis) &&
         (*axis <= width ||
          DPF_UNSUPPORTED(view->file,
                          "an axis_neuron wider than the features that it is taken from"));
}

bool dpf_count_layers(const dpf_view *view, const dpf_py *settings, const dpf_py *layers,
                      int *count) {
  const char *style = dpf_field(view, settings, "update_style")->text;
  if (strcmp(style, "res_residual") != 0)
    return DPF_REFUSE(view->file, DPF_ERROR_UNSUPPORTED,
                      "the model uses the update_style '%.40s', which is not supported", style);
  if (!dpf_get_count(view, settings, "nlayers", count)) return false;
  if (*count < 1 || *count > DPF_MAX_LAYERS)
    return DPF_UNSUPPORTED(view->file, "an nlayers outside 1 to 32");
  return dpf_member_count(layers) == *count ||
         DPF_CORRUPT(view->file, "its layers do not match 'nlayers'");
}

bool dpf_read_linear(dpf_pytorch *self, const dpf_py *module, const char *key, int64_t inputs,
                     int64_t outputs, dpf_bias bias, dpf_layer *layer) {
  const dpf_py *given = dpf_field(&self->view, module, key);
  if (!dpf_is_set(given)) return DPF_CORRUPT(self->view.file, "it has no '%s'", key);
  return dpf_read_dense_layer(self, given, layer) &&
         ((layer->inputs == inputs && layer->outputs == outputs && !layer->residual &&
           !layer->idt && layer->activation.kind == DPF_LINEAR &&
           dpf_is_set(dpf_field(&self->view, given, "bias|b")) == (bias == DPF_WITH_BIAS)) ||
          DPF_CORRUPT(self->view.file, "'%s' does not fit its settings", key));
}

bool dpf_read_residuals(const dpf_view *view, const dpf_py *module, const char *key, int count,
                        int width, double **vectors) {
  const dpf_py *list = dpf_field(view, module, key);
  if (dpf_member_count(list) != count)
    return DPF_CORRUPT(view->file, "'%s' should hold %d vectors", key, count);
  for (int v = 0; v < count; v++)
    vectors[v] = dpf_read_array(view, dpf_member(list, v), key, width);
  return view->file->status == DPF_OK;
}
