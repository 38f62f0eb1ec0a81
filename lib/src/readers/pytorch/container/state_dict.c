#include "readers/pytorch/container/state_dict.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

dpf_py *dpf_make(dpf_tree *self, dpf_py value) {
  return dpf_pickle_make(self->pickle, value, self->view->file);
}

static bool append(dpf_tree *self, dpf_py *module, const char *key, const dpf_py *value) {
  dpf_py *pair[] = {dpf_make(self, (dpf_py){DPF_PY_TEXT, .text = key}), (dpf_py *)value};
  return module && pair[0] && value &&
         dpf_pickle_append(self->pickle, module, pair, 2, self->view->file);
}

static dpf_py *add_module(dpf_tree *self, dpf_py *parent, const char *key) {
  dpf_py *child = dpf_make(self, (dpf_py){.kind = DPF_PY_OBJECT});
  return append(self, parent, key, child) ? child : NULL;
}

void dpf_put(dpf_tree *self, dpf_py *module, const char *key, const dpf_py *value) {
  if (module && dpf_attribute(module, key)->kind == DPF_PY_NONE)
    (void)append(self, module, key, value);
}

/* A module's class stands for "type", and DeePMD-kit takes "_comment" and the like for remarks. */
void dpf_put_all(dpf_tree *self, dpf_py *module, const dpf_py *settings) {
  if (!settings || settings->kind == DPF_PY_NONE) return;
  if (!dpf_has_keys(settings) || settings->count / 2 > DPF_MAX_ATTRIBUTES) {
    (void)DPF_CORRUPT(self->view->file, "its settings are not those of a model");
    return;
  }
  for (size_t end = settings->count; end > 0; end -= 2) {
    const char *key = settings->items[end - 2]->text;
    if (key[0] != '_' && strcmp(key, "type") != 0)
      dpf_put(self, module, key, settings->items[end - 1]);
  }
}

static dpf_py *name(dpf_tree *self, const dpf_py *module, const char *class_name) {
  if (module->kind != DPF_PY_OBJECT) {
    (void)DPF_CORRUPT(self->view->file, "it lacks the weights of a %s", class_name);
    return NULL;
  }
  dpf_py *own = (dpf_py *)module;
  own->text = class_name;
  return own;
}

dpf_py *dpf_name_child(dpf_tree *self, dpf_py *parent, const char *key, const char *class_name) {
  if (!parent) return NULL;
  const dpf_py *child = dpf_attribute(parent, key);
  if (child == &dpf_absent) child = add_module(self, parent, key);
  return child ? name(self, child, class_name) : NULL;
}

dpf_py *dpf_name_member(dpf_tree *self, dpf_py *list, int64_t index, const char *class_name) {
  return list ? name(self, dpf_member(list, index), class_name) : NULL;
}

void dpf_nest(dpf_tree *self, dpf_py *module, const char *key) {
  if (!module) return;
  const dpf_py *child = dpf_make(self, *module);
  *module = (dpf_py){DPF_PY_OBJECT, .text = module->text};
  (void)append(self, module, key, child);
}

/* ---- From keys to a tree ---- */

typedef struct {
  const char *path; /* past the head */
  const dpf_py *tensor;
} leaf;

/* Name by name, so that a module's tensors come together. Numbers come last, and in order. */
static int compare_leaves(const void *first, const void *second) {
  const char *a = ((const leaf *)first)->path, *b = ((const leaf *)second)->path;
  while (*a && *b) {
    const size_t length = strcspn(a, "."), other = strcspn(b, ".");
    int order = !!isdigit((unsigned char)*a) - !!isdigit((unsigned char)*b);
    if (order == 0) order = (length > other) - (length < other);
    if (order == 0) order = memcmp(a, b, length);
    if (order != 0) return order;
    a += length + (a[length] == '.');
    b += length + (b[length] == '.');
  }
  return !!*a - !!*b;
}

static const char *usual_name(const dpf_tree *self, const char *given) {
  static const char *const names[][2] = {{"w", "matrix"},
                                         {"b", "bias"},
                                         {"davg", "mean"},
                                         {"dstd", "stddev"},
                                         {"embeddings nets", "filter_layers"},
                                         {"embeddings_strip", "filter_layers_strip"},
                                         {"_module_networks", "networks"},
                                         {"_min_nbor_dist", "min_nbor_dist"}};
  for (size_t n = 0; self->exportable && n < sizeof names / sizeof *names; n++)
    if (dpf_is_one_of(given, names[n][0])) return names[n][1];
  return given;
}

/* The leaves come in order, so a module that is there already is its parent's last attribute. */
static bool add_leaf(dpf_tree *self, dpf_py *module, const leaf *next) {
  for (const char *at = next->path; module;) {
    const size_t length = strcspn(at, ".");
    const char *copy = dpf_pickle_copy(self->pickle, at, length, self->view->file);
    if (!copy) return false;
    const char *key = usual_name(self, copy);
    dpf_py *last = module->count > 0 && strcmp(module->items[module->count - 2]->text, key) == 0
                       ? module->items[module->count - 1]
                       : NULL;
    const bool is_tensor = next->tensor->kind == DPF_PY_CALL || next->tensor->kind == DPF_PY_ARRAY;
    if (!is_tensor || (last && (!at[length] || last->kind != DPF_PY_OBJECT)))
      return DPF_CORRUPT(self->view->file, "'%.120s' is not one tensor", next->path);
    if (!at[length]) return append(self, module, key, next->tensor);
    module = last ? last : add_module(self, module, key);
    at += length + 1;
  }
  return false;
}

/* Frees the leaves. */
static dpf_py *join_leaves(dpf_tree *self, leaf *leaves, size_t count) {
  qsort(leaves, count, sizeof *leaves, compare_leaves);
  dpf_py *root = dpf_make(self, (dpf_py){.kind = DPF_PY_OBJECT});
  for (size_t l = 0; root && l < count; l++)
    if (!add_leaf(self, root, &leaves[l])) root = NULL;
  free(leaves);
  return root;
}

static const char *after(const char *key, const char *start) {
  const size_t length = strlen(start);
  return key && strncmp(key, start, length) == 0 && key[length] == '.' ? key + length + 1 : NULL;
}

dpf_py *dpf_grow_tree(dpf_tree *self, const dpf_py *state_dict, const char *head) {
  leaf *leaves = dpf_allocate(self->view->file, state_dict->count / 2, sizeof *leaves);
  if (!leaves) return NULL;
  size_t count = 0;
  for (size_t at = 0; at < state_dict->count; at += 2) {
    const char *path = after(after(state_dict->items[at]->text, "model"), head);
    /* These repeat the `_module_networks`. */
    if (!path || strstr(path, "._networks.") || strstr(path, ".nets.networks.")) continue;
    const char *dot = strrchr(path, '.');
    self->exportable |= dot && strcmp(dot, ".w") == 0;
    leaves[count++] = (leaf){path, state_dict->items[at + 1]};
  }
  return join_leaves(self, leaves, count);
}

dpf_py *dpf_grow_arrays(dpf_tree *self, const dpf_py *module) {
  leaf *leaves = dpf_allocate(self->view->file, module->count / 2, sizeof *leaves);
  if (!leaves) return NULL;
  size_t count = 0;
  for (size_t at = 0; at < module->count; at += 2)
    if (module->items[at + 1]->kind == DPF_PY_ARRAY)
      leaves[count++] = (leaf){module->items[at]->text, module->items[at + 1]};
  dpf_py *root = join_leaves(self, leaves, count);
  for (size_t at = 0; root && at < module->count; at += 2)
    if (module->items[at + 1]->kind != DPF_PY_ARRAY &&
        !append(self, root, module->items[at]->text, module->items[at + 1]))
      return NULL;
  if (root) root->text = module->text;
  return root;
}
