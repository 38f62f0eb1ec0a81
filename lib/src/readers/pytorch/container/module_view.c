#include "readers/pytorch/container/module_view.h"

#include <stdio.h>
#include <string.h>

const dpf_py dpf_absent = {DPF_PY_NONE, .text = ""};

typedef struct {
  char text[160];
} own_path;

static own_path path_for(const dpf_view *view, const char *path) {
  const char *bar = strchr(path, '|'), *start = bar && view->format == DPF_PT2 ? bar + 1 : path;
  own_path own;
  (void)snprintf(own.text, sizeof own.text, "%.*s", (int)strcspn(start, "|"), start);
  return own;
}

static const dpf_py *untyped(const dpf_py *value) {
  if (value->kind != DPF_PY_CALL || !strstr(value->text, "torch.jit._pickle.")) return value;
  return value->count > 0 ? value->items[0] : &dpf_absent;
}

/* As in Python, the last of equal keys counts. */
static const dpf_py *attribute(const dpf_py *module, const char *key, size_t length) {
  for (size_t end = dpf_has_keys(module) ? module->count : 0; end > 0; end -= 2) {
    const char *name = module->items[end - 2]->text;
    if (strncmp(name, key, length) == 0 && name[length] == '\0')
      return untyped(module->items[end - 1]);
  }
  return &dpf_absent;
}

const dpf_py *dpf_attribute(const dpf_py *module, const char *key) {
  return attribute(module, key, strlen(key));
}

const dpf_py *dpf_field(const dpf_view *view, const dpf_py *module, const char *path) {
  const own_path own = path_for(view, path);
  for (const char *key = own.text; *key;) {
    const size_t length = strcspn(key, ".");
    module = attribute(module, key, length);
    key += length + (key[length] == '.');
  }
  return module;
}

static bool is_numbered(const dpf_py *module, size_t at) {
  return module->items[at]->text[0] >= '0' && module->items[at]->text[0] <= '9';
}

/* A module's members are attributes named by their numbers, in order and after a few others. */
const dpf_py *dpf_member(const dpf_py *list, int64_t index) {
  enum { MOST_BEFORE = 8 };
  if (list->kind == DPF_PY_LIST)
    return (size_t)index < list->count ? untyped(list->items[index]) : &dpf_absent;
  char key[24];
  (void)snprintf(key, sizeof key, "%lld", (long long)index);
  const size_t count = list->kind == DPF_PY_OBJECT ? list->count / 2 : 0;
  for (size_t at = index; at < count && at <= (size_t)index + MOST_BEFORE; at++)
    if (strcmp(list->items[2 * at]->text, key) == 0) return untyped(list->items[2 * at + 1]);
  return &dpf_absent;
}

int64_t dpf_member_count(const dpf_py *list) {
  int64_t count = list->kind == DPF_PY_LIST ? (int64_t)list->count : 0;
  for (size_t at = 0; list->kind == DPF_PY_OBJECT && at < list->count; at += 2)
    count += is_numbered(list, at);
  return count;
}

bool dpf_is_set(const dpf_py *value) {
  return value->number != 0 || value->count > 0 || value->text[0] != '\0';
}

bool dpf_get_flag(const dpf_view *view, const dpf_py *module, const char *path, bool *flag) {
  const dpf_py *value = dpf_field(view, module, path);
  *flag = dpf_is_set(value);
  return value->kind == DPF_PY_INTEGER ||
         DPF_CORRUPT(view->file, "'%s' is neither true nor false", path_for(view, path).text);
}

static bool is_number(const dpf_py *value) {
  return (value->kind == DPF_PY_INTEGER || value->kind == DPF_PY_FLOAT) && isfinite(value->number);
}

bool dpf_get_number(const dpf_view *view, const dpf_py *module, const char *path, double *number) {
  const dpf_py *value = dpf_field(view, module, path);
  *number = value->number;
  return is_number(value) ||
         DPF_CORRUPT(view->file, "'%s' is not a finite number", path_for(view, path).text);
}

bool dpf_get_count(const dpf_view *view, const dpf_py *module, const char *path, int *count) {
  const dpf_py *value = dpf_field(view, module, path);
  if (value->kind != DPF_PY_INTEGER || value->integer < 0 || value->integer > DPF_MAX_LAYER_WIDTH)
    return DPF_CORRUPT(view->file, "'%s' is not a count", path_for(view, path).text);
  *count = (int)value->integer;
  return true;
}

double *dpf_read_array(const dpf_view *view, const dpf_py *tensor, const char *name,
                       int64_t count) {
  const bool is_list = tensor->kind == DPF_PY_LIST;
  if ((is_list ? (int64_t)tensor->count : view->measure(tensor).size) != count) {
    (void)DPF_CORRUPT(view->file, "'%s' should hold %lld numbers", name, (long long)count);
    return NULL;
  }
  double *values = dpf_keep(view->file, (size_t)count, sizeof *values);
  if (!values || (!is_list && !view->fill(view, tensor, name, values, count))) return NULL;
  for (int64_t v = 0; is_list && v < count; v++)
    values[v] = is_number(tensor->items[v]) ? tensor->items[v]->number : NAN;
  return dpf_check_finite(view->file, name, values, count) ? values : NULL;
}

double *dpf_get_array(const dpf_view *view, const dpf_py *module, const char *path, int64_t count) {
  return dpf_read_array(view, dpf_field(view, module, path), path_for(view, path).text, count);
}
