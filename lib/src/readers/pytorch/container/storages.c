#include "readers/pytorch/container/storages.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_RANK = 4 };
/* The arguments that rebuild a tensor, and the parts of its storage's ID. */
enum { STORAGE, OFFSET, SHAPE, STRIDES, TENSOR_ARGUMENTS = 6 };
enum { STORAGE_CLASS = 1, STORAGE_KEY = 2 };

static const dpf_py *item(const dpf_py *value, size_t index) {
  return index < value->count ? value->items[index] : &dpf_absent;
}

static bool is_size(const dpf_py *value) {
  return value->kind == DPF_PY_INTEGER && value->integer >= 0 &&
         value->integer <= DPF_MAX_FILE_BYTES;
}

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

static const char *storage_class(const dpf_py *tensor) {
  return item(item(tensor, STORAGE), STORAGE_CLASS)->text;
}

static dpf_tensor measure(const dpf_py *tensor) {
  const dpf_py *shape = item(tensor, SHAPE);
  const int64_t size = tensor_size(tensor);
  const bool is_matrix = size > 0 && shape->count == 2;
  return (dpf_tensor){size, is_matrix ? item(shape, 0)->integer : 0,
                      is_matrix ? item(shape, 1)->integer : 0,
                      strcmp(storage_class(tensor), "torch.FloatStorage") == 0};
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

static bool fill(const dpf_view *view, const dpf_py *tensor, const char *name, double *values,
                 int64_t count) {
  const bool float32 = measure(tensor).float32;
  const bool int32 = strcmp(storage_class(tensor), "torch.IntStorage") == 0; /* as masks are */
  const bool flags = strcmp(storage_class(tensor), "torch.BoolStorage") == 0;
  if (!float32 && !int32 && !flags && strcmp(storage_class(tensor), "torch.DoubleStorage") != 0)
    return DPF_REFUSE(view->file, DPF_ERROR_UNSUPPORTED,
                      "'%s' is a %.40s, and only a precision of float32 or float64 is supported",
                      name, storage_class(tensor));
  char entry[64];
  (void)snprintf(entry, sizeof entry, "data/%.40s", item(item(tensor, STORAGE), STORAGE_KEY)->text);
  void *stored = dpf_archive_read(view->context, entry);
  if (!stored) return false;
  const uint64_t stored_count =
      dpf_archive_entry_size(view->context, entry) / (flags              ? 1
                                                      : float32 || int32 ? sizeof(float)
                                                                         : sizeof(double));
  bool ok = true;
  for (int64_t v = 0; ok && v < count; v++) {
    const uint64_t place = place_of(tensor, v);
    ok = place < stored_count || DPF_CORRUPT(view->file, "'%s' reaches past its storage", name);
    if (ok)
      values[v] = float32 ? (double)((const float *)stored)[place]
                  : int32 ? (double)((const int32_t *)stored)[place]
                  : flags ? ((const uint8_t *)stored)[place]
                          : ((const double *)stored)[place];
  }
  free(stored);
  return ok;
}

static bool check_byte_order(dpf_reading *file, dpf_archive *archive) {
  const uint64_t size = dpf_archive_entry_size(archive, "byteorder");
  if (size == 0) return true;
  uint8_t *order = dpf_archive_read(archive, "byteorder");
  const bool little = order && size == strlen("little") && memcmp(order, "little", size) == 0;
  free(order);
  return little || DPF_UNSUPPORTED(file, "big-endian numbers");
}

bool dpf_parse_saved(dpf_archive *archive, dpf_pickle *pickle, dpf_reading *file) {
  uint8_t *data = check_byte_order(file, archive) ? dpf_archive_read(archive, "data.pkl") : NULL;
  const bool ok =
      data && dpf_pickle_parse(pickle, data, dpf_archive_entry_size(archive, "data.pkl"), file);
  free(data);
  return ok;
}

dpf_view dpf_storage_view(dpf_archive *archive, dpf_reading *file) {
  return (dpf_view){file, DPF_PTH, measure, fill, archive};
}
