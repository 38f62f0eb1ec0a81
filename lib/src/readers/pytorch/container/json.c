#include "readers/pytorch/container/json.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_DEPTH = 32, MAX_RANK = 4 };

/* Jansson's allocator can only be replaced for the whole process. So this counts, beforehand, the
 * most that it can take for each mark in the text, with malloc's overhead and the room to grow. */
static size_t parsing_memory(const uint8_t *text, size_t size) {
  static const uint16_t bytes_for[256] = {
      [','] = 56, ['['] = 184, ['{'] = 256, [':'] = 176, ['"'] = 32};
  size_t total = 3 * size;
  for (size_t at = 0; at < size; at++) total += bytes_for[text[at]];
  return total;
}

typedef struct {
  dpf_reading *file;
  dpf_pool *memory;
} converter;

static void *take(converter *self, size_t count, size_t size) {
  enum { POOL_OVERHEAD = 96 };
  if (!dpf_spend(self->file, 1, count * size + POOL_OVERHEAD)) return NULL;
  void *memory = dpf_pool_take(self->memory, count, size);
  if (!memory) (void)DPF_REFUSE(self->file, DPF_ERROR_MEMORY, "out of host memory");
  return memory;
}

static const char *text_at(const json_t *object, const char *key, const char *otherwise) {
  const char *text = json_string_value(json_object_get(object, key));
  return text ? text : otherwise;
}

static bool name_class(converter *self, const json_t *object, dpf_py *value) {
  enum { CAPACITY = 96 };
  const char *type = text_at(object, "type", "");
  char *name = take(self, CAPACITY, 1);
  if (!name) return false;
  (void)snprintf(name, CAPACITY, "%.40s%s%.40s", text_at(object, "@class", "dict"),
                 type[0] ? ":" : "", type);
  value->text = name;
  return true;
}

static dpf_py *convert(converter *self, json_t *json, int depth);

/* NOLINTBEGIN(misc-no-recursion): MAX_DEPTH bounds it */
static bool add_attributes(converter *self, json_t *object, dpf_py *value, int depth) {
  for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
    const char *key = json_object_iter_key(at);
    if (dpf_is_one_of(key, "@class type @variables")) continue;
    dpf_py *name = take(self, 1, sizeof *name);
    dpf_py *attribute = convert(self, json_object_iter_value(at), depth + 1);
    if (!name || !attribute) return false;
    *name = (dpf_py){DPF_PY_TEXT, .text = key};
    value->items[value->count++] = name;
    value->items[value->count++] = attribute;
  }
  return true;
}

static bool convert_object(converter *self, json_t *object, dpf_py *value, int depth) {
  if (strcmp(text_at(object, "@class", ""), "np.ndarray") == 0) {
    *value = (dpf_py){DPF_PY_ARRAY, .text = text_at(object, "dtype", "?"),
                      .numbers = json_object_get(object, "value")};
    return true;
  }
  json_t *variables = json_object_get(object, "@variables");
  value->kind = DPF_PY_OBJECT;
  value->items =
      take(self, 2 * (json_object_size(object) + json_object_size(variables)), sizeof(dpf_py *));
  return value->items && name_class(self, object, value) &&
         add_attributes(self, object, value, depth) &&
         add_attributes(self, variables, value, depth);
}

static bool convert_list(converter *self, json_t *list, dpf_py *value, int depth) {
  value->kind = DPF_PY_LIST;
  value->items = take(self, json_array_size(list), sizeof(dpf_py *));
  for (; value->items && value->count < json_array_size(list); value->count++) {
    value->items[value->count] = convert(self, json_array_get(list, value->count), depth + 1);
    if (!value->items[value->count]) return false;
  }
  return value->items != NULL;
}

static dpf_py *convert(converter *self, json_t *json, int depth) {
  const bool shallow = depth <= MAX_DEPTH || DPF_CORRUPT(self->file, "its JSON nests too deeply");
  dpf_py *value = shallow ? take(self, 1, sizeof *value) : NULL;
  if (!value) return NULL;
  *value = dpf_absent;
  if (json_is_object(json)) return convert_object(self, json, value, depth) ? value : NULL;
  if (json_is_array(json)) return convert_list(self, json, value, depth) ? value : NULL;
  if (json_is_string(json)) {
    *value = (dpf_py){DPF_PY_TEXT, .text = json_string_value(json)};
  } else if (json_is_real(json)) {
    *value = (dpf_py){DPF_PY_FLOAT, .number = json_real_value(json), .text = ""};
  } else if (!json_is_null(json)) {
    const int64_t integer = json_is_true(json) ? 1 : json_integer_value(json);
    *value = (dpf_py){DPF_PY_INTEGER, integer, (double)integer, .text = ""};
  }
  return value;
}
/* NOLINTEND(misc-no-recursion) */

bool dpf_json_parse(dpf_json *json, dpf_archive *archive, const char *name, dpf_reading *file) {
  uint8_t *text = dpf_archive_read(archive, name);
  const size_t size = dpf_archive_entry_size(archive, name);
  if (text && dpf_spend(file, parsing_memory(text, size), 1)) {
    json_error_t fault;
    json->parsed = json_loadb((const char *)text, size, JSON_REJECT_DUPLICATES, &fault);
    if (!json->parsed)
      (void)DPF_CORRUPT(file, "'%s' is not JSON at byte %d: %s", name, fault.position, fault.text);
  }
  free(text);
  if (json->parsed) json->root = convert(&(converter){file, &json->memory}, json->parsed, 0);
  return json->root != NULL;
}

void dpf_json_free(dpf_json *json) {
  json_decref(json->parsed);
  dpf_pool_free(&json->memory);
}

bool dpf_json_has_key(const dpf_json *json, const char *key) {
  return json_object_get(json->parsed, key) != NULL;
}

/* ---- Arrays, which are lists of lists ---- */

typedef struct {
  int rank;
  int64_t extents[MAX_RANK], size;
} shape;

/* Goes by each list's first member. */
static shape shape_of(const dpf_py *array) {
  shape found = {.size = array->kind == DPF_PY_ARRAY ? 1 : -1};
  for (const json_t *list = array->numbers; found.size > 0 && json_is_array(list);
       list = json_array_get(list, 0)) {
    if (found.rank == MAX_RANK) return (shape){.size = -1};
    found.size *= found.extents[found.rank++] = (int64_t)json_array_size(list);
    if (found.size > DPF_MAX_FILE_BYTES) return (shape){.size = -1};
  }
  return found;
}

static dpf_tensor measure(const dpf_py *array) {
  const shape found = shape_of(array);
  const bool is_matrix = found.size > 0 && found.rank == 2;
  return (dpf_tensor){found.size, is_matrix ? found.extents[0] : 0,
                      is_matrix ? found.extents[1] : 0, strcmp(array->text, "float32") == 0};
}

/* NULL if a list on the way has another length than its shape says. */
static const json_t *element(const json_t *list, const shape *whole, int64_t index) {
  int64_t stride = whole->size;
  for (int d = 0; d < whole->rank; d++) {
    if ((int64_t)json_array_size(list) != whole->extents[d]) return NULL;
    stride /= whole->extents[d];
    list = json_array_get(list, index / stride);
    index %= stride;
  }
  return list;
}

static bool fill(const dpf_view *view, const dpf_py *array, const char *name, double *values,
                 int64_t count) {
  if (!dpf_is_one_of(array->text, "float32 float64"))
    return DPF_REFUSE(view->file, DPF_ERROR_UNSUPPORTED,
                      "'%s' is in %.40s, and only a precision of float32 or float64 is supported",
                      name, array->text);
  const shape whole = shape_of(array);
  for (int64_t v = 0; v < count; v++) {
    const json_t *number = element(array->numbers, &whole, v);
    if (!json_is_number(number))
      return DPF_CORRUPT(view->file, "'%s' is not a regular array of numbers", name);
    values[v] = json_number_value(number);
  }
  return true;
}

dpf_view dpf_json_view(dpf_reading *file) { return (dpf_view){file, DPF_PT2, measure, fill, NULL}; }
