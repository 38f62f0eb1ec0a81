/* One view of a .pth file's modules and of a .pt2 file's JSON, which describe the same classes. A
 * .pt checkpoint is made to look like a .pth (pt_modules.h).
 *
 * A `path` is keys with dots between. Where the formats differ, it is the .pth's path, a bar, and
 * the .pt2's; an empty one leads nowhere else. No lookup returns NULL: what is absent is None. */
#ifndef DPF_READERS_PYTORCH_CONTAINER_MODULE_VIEW_H
#define DPF_READERS_PYTORCH_CONTAINER_MODULE_VIEW_H

#include "readers/pytorch/container/pickle.h"

typedef enum { DPF_PTH, DPF_PT2 } dpf_view_format;

enum { DPF_MAX_ATTRIBUTES = 100 };

typedef struct {
  int64_t size;          /* -1 if this is no tensor of a sane layout */
  int64_t rows, columns; /* 0 unless it is a matrix */
  bool float32;
} dpf_tensor;

typedef struct dpf_view {
  dpf_reading *file;
  dpf_view_format format;
  dpf_tensor (*measure)(const dpf_py *tensor);
  /* `count` is the tensor's size, and `name` is for messages. */
  bool (*fill)(const struct dpf_view *view, const dpf_py *tensor, const char *name, double *values,
               int64_t count);
  void *context; /* for `fill` */
} dpf_view;

extern const dpf_py dpf_absent;

static inline bool dpf_has_keys(const dpf_py *value) {
  return value->kind == DPF_PY_OBJECT || value->kind == DPF_PY_DICT;
}

/* Of a module or a dict. The typed lists of TorchScript come as plain ones. */
const dpf_py *dpf_attribute(const dpf_py *module, const char *key);
const dpf_py *dpf_field(const dpf_view *view, const dpf_py *module, const char *path);
/* Of a list, a ModuleList or a ParameterList. */
const dpf_py *dpf_member(const dpf_py *list, int64_t index);
int64_t dpf_member_count(const dpf_py *list);

/* Python's truth, except that any tensor or module is true. */
bool dpf_is_set(const dpf_py *value);

/* These fail if the field is absent or of another kind. */
bool dpf_get_flag(const dpf_view *view, const dpf_py *module, const char *path, bool *flag);
bool dpf_get_number(const dpf_view *view, const dpf_py *module, const char *path, double *number);
/* From 0 to DPF_MAX_LAYER_WIDTH. */
bool dpf_get_count(const dpf_view *view, const dpf_py *module, const char *path, int *count);

/* The `count` numbers of a tensor or a list, finite and in the model's memory; or NULL after a
 * failure. */
double *dpf_read_array(const dpf_view *view, const dpf_py *tensor, const char *name, int64_t count);
double *dpf_get_array(const dpf_view *view, const dpf_py *module, const char *path, int64_t count);

#endif
