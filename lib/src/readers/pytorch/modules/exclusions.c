/* Reads which types, or pairs of types, a PyTorch module leaves out. A .pth's code goes by a mask,
 * with 0 for those. A .pt2 has a list of them. */
#include "readers/pytorch/modules/pytorch.h"

static bool read_type(dpf_pytorch *self, const dpf_py *value, int *type) {
  if (value->kind != DPF_PY_INTEGER || value->integer < 0 ||
      value->integer >= self->model->type_count)
    return DPF_CORRUPT(self->view.file, "it excludes a type that it does not have");
  *type = (int)value->integer;
  return true;
}

bool *dpf_read_excluded_types(dpf_pytorch *self, const dpf_py *module, const char *path) {
  const int types = self->model->type_count;
  const dpf_py *given = dpf_field(&self->view, module, path);
  bool *excluded = dpf_keep(self->view.file, (size_t)types, sizeof *excluded);
  if (!excluded || !dpf_is_set(given)) return excluded;
  if (given->kind != DPF_PY_LIST) {
    const double *mask = dpf_get_array(&self->view, module, path, types);
    for (int t = 0; mask && t < types; t++) excluded[t] = mask[t] == 0;
    return mask ? excluded : NULL;
  }
  for (int64_t m = 0; m < dpf_member_count(given); m++) {
    int type;
    if (!read_type(self, dpf_member(given, m), &type)) return NULL;
    excluded[type] = true;
  }
  return excluded;
}

bool *dpf_read_excluded_pairs(dpf_pytorch *self, const dpf_py *module, const char *path) {
  const int types = self->model->type_count;
  const dpf_py *given = dpf_field(&self->view, module, path);
  bool *excluded = dpf_keep(self->view.file, (size_t)types * types, sizeof *excluded);
  if (!excluded || !dpf_is_set(given)) return excluded;
  if (given->kind != DPF_PY_LIST) {
    const int side = types + 1; /* the last is for empty slots, which are never left out */
    const double *mask = dpf_get_array(&self->view, module, path, (int64_t)side * side);
    for (int p = 0; mask && p < types * types; p++)
      excluded[p] = mask[p / types * side + p % types] == 0;
    return mask ? excluded : NULL;
  }
  for (int64_t m = 0; m < dpf_member_count(given); m++) {
    int a, b;
    if (!read_type(self, dpf_member(dpf_member(given, m), 0), &a) ||
        !read_type(self, dpf_member(dpf_member(given, m), 1), &b))
      return NULL;
    excluded[a * types + b] = excluded[b * types + a] = true;
  }
  return excluded;
}
