#include "script.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_RANK = 4 };
/* The arguments that rebuild a tensor, and the parts of its storage's ID. */
enum { STORAGE, OFFSET, SHAPE, STRIDES, TENSOR_ARGUMENTS = 6 };
enum { STORAGE_CLASS = 1, STORAGE_KEY = 2 };

static const dpf_py none = {DPF_PY_NONE, .text = ""};

static bool check_byte_order(dpf_script *script) {
  const uint64_t size = dpf_archive_entry_size(script->archive, "byteorder");
  if (size == 0) return true;
  uint8_t *order = dpf_archive_read(script->archive, "byteorder");
  const bool little = order && size == strlen("little") && memcmp(order, "little", size) == 0;
  free(order);
  return little || DPF_UNSUPPORTED(script->file, "big-endian numbers");
}

bool dpf_script_open(dpf_script *script, const uint8_t *bytes, size_t size, dpf_reading *file) {
  *script = (dpf_script){.file = file, .archive = dpf_archive_open(bytes, size, file)};
  if (!script->archive || !check_byte_order(script)) return false;
  uint8_t *data = dpf_archive_read(script->archive, "data.pkl");
  const bool ok =
      data && dpf_pickle_parse(&script->pickle, data,
                               dpf_archive_entry_size(script->archive, "data.pkl"), file);
  free(data);
  return ok;
}

void dpf_script_close(dpf_script *script) {
  dpf_pickle_free(&script->pickle);
  dpf_archive_close(script->archive);
}

static const dpf_py *item(const dpf_py *value, size_t index) {
  return index < value->count ? value->items[index] : &none;
}

const char *dpf_module_class(const dpf_py *module) {
  return module->kind == DPF_PY_OBJECT ? strrchr(module->text, '.') + 1 : "";
}

const dpf_py *dpf_module_get(const dpf_py *module, const char *key) {
  for (size_t end = module->kind == DPF_PY_OBJECT ? module->count : 0; end > 0; end -= 2) {
    if (strcmp(module->items[end - 2]->text, key) != 0) continue;
    const dpf_py *value = module->items[end - 1];
    const bool typed = value->kind == DPF_PY_CALL && strstr(value->text, "torch.jit._pickle.");
    return typed ? item(value, 0) : value;
  }
  return &none;
}

const dpf_py *dpf_module_member(const dpf_py *list, int index) {
  char key[16];
  (void)snprintf(key, sizeof key, "%d", index);
  return dpf_module_get(list, key);
}

int dpf_module_member_count(const dpf_py *list) {
  int count = 0;
  for (size_t i = 0; list->kind == DPF_PY_OBJECT && i < list->count; i += 2)
    count += list->items[i]->text[0] >= '0' && list->items[i]->text[0] <= '9';
  return count;
}

bool dpf_py_is_set(const dpf_py *value) {
  return value->number != 0 || value->count > 0 || value->text[0] != '\0';
}

static bool is_size(const dpf_py *value) {
  return value->kind == DPF_PY_INTEGER && value->integer >= 0 &&
         value->integer <= DPF_MAX_FILE_BYTES;
}

/* How many numbers, or -1 if this is no tensor of a sane layout. */
static int64_t tensor_size(const dpf_py *tensor) {
  const dpf_py *shape = item(tensor, SHAPE), *strides = item(tensor, STRIDES);
  if (tensor->kind != DPF_PY_CALL || strcmp(tensor->text, "torch._utils._rebuild_tensor_v2") != 0 ||
      tensor->count != TENSOR_ARGUMENTS || !is_size(item(tensor, OFFSET)) ||
      shape->count > MAX_RANK)
    return -1;
  int64_t size = 1;
  for (size_t d = 0; d < shape->count; d++) {
    if (!is_size(item(shape, d)) || !is_size(item(strides, d))) return -1;
    size *= item(shape, d)->integer;
    if (size > DPF_MAX_FILE_BYTES) return -1;
  }
  return size;
}

void dpf_tensor_shape(const dpf_py *tensor, int64_t *rows, int64_t *columns) {
  const dpf_py *shape = item(tensor, SHAPE);
  const bool is_matrix = tensor_size(tensor) > 0 && shape->count == 2;
  *rows = is_matrix ? item(shape, 0)->integer : 0;
  *columns = is_matrix ? item(shape, 1)->integer : 0;
}

static const char *storage_class(const dpf_py *tensor) {
  return item(item(tensor, STORAGE), STORAGE_CLASS)->text;
}

bool dpf_tensor_is_float32(const dpf_py *tensor) {
  return strcmp(storage_class(tensor), "torch.FloatStorage") == 0;
}

/* Where the tensor's number `index`, in row-major order, lies in its storage. */
static uint64_t place_of(const dpf_py *tensor, int64_t index) {
  const dpf_py *shape = item(tensor, SHAPE);
  uint64_t place = item(tensor, OFFSET)->integer;
  for (size_t d = shape->count; d-- > 0;) {
    const int64_t extent = shape->items[d]->integer;
    place += index % extent * item(item(tensor, STRIDES), d)->integer;
    index /= extent;
  }
  return place;
}

static bool fill_values(dpf_script *script, const dpf_py *tensor, const char *name, double *values,
                        int64_t count) {
  const bool float32 = dpf_tensor_is_float32(tensor);
  if (!float32 && strcmp(storage_class(tensor), "torch.DoubleStorage") != 0)
    return DPF_REFUSE(script->file, DPF_ERROR_UNSUPPORTED,
                      "'%s' is a %.40s, and only a precision of float32 or float64 is supported",
                      name, storage_class(tensor));
  char entry[64];
  (void)snprintf(entry, sizeof entry, "data/%.40s", item(item(tensor, STORAGE), STORAGE_KEY)->text);
  void *stored = dpf_archive_read(script->archive, entry);
  if (!stored) return false;
  const uint64_t stored_count =
      dpf_archive_entry_size(script->archive, entry) / (float32 ? sizeof(float) : sizeof(double));
  bool ok = true;
  for (int64_t v = 0; ok && v < count; v++) {
    const uint64_t place = place_of(tensor, v);
    ok = place < stored_count || DPF_CORRUPT(script->file, "'%s' reaches past its storage", name);
    if (ok) values[v] = float32 ? ((const float *)stored)[place] : ((const double *)stored)[place];
  }
  free(stored);
  return ok && dpf_check_finite(script->file, name, values, count);
}

double *dpf_script_read(dpf_script *script, const dpf_py *tensor, const char *name, int64_t count) {
  if (tensor_size(tensor) != count) {
    (void)DPF_CORRUPT(script->file, "'%s' should hold %lld numbers", name, (long long)count);
    return NULL;
  }
  double *values = dpf_keep(script->file, (size_t)count, sizeof *values);
  return values && fill_values(script, tensor, name, values, count) ? values : NULL;
}
