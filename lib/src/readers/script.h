/* The data of a TorchScript file: a tree of modules, their attributes, and tensors. The file's code
 * is never opened.
 *
 * Nothing here returns a null value: what is absent is None. */
#ifndef DPF_SCRIPT_H
#define DPF_SCRIPT_H

#include "archive.h"
#include "pickle.h"

typedef struct {
  dpf_reading *file;
  dpf_archive *archive;
  dpf_pickle pickle; /* its root is the top module */
} dpf_script;

/* Close the script even if this fails. */
bool dpf_script_open(dpf_script *script, const uint8_t *bytes, size_t size, dpf_reading *file);
void dpf_script_close(dpf_script *script);

/* A module's class, without its package. Empty for any other value. */
const char *dpf_module_class(const dpf_py *module);
/* A typed list comes as a plain one. */
const dpf_py *dpf_module_get(const dpf_py *module, const char *key);
/* Of a ModuleList or a ParameterList. */
const dpf_py *dpf_module_member(const dpf_py *list, int index);
int dpf_module_member_count(const dpf_py *list);

/* Python's truth, except that any tensor or module is true. */
bool dpf_py_is_set(const dpf_py *value);

/* Both are 0 unless this is a matrix of a sane shape. */
void dpf_tensor_shape(const dpf_py *tensor, int64_t *rows, int64_t *columns);
bool dpf_tensor_is_float32(const dpf_py *tensor);
/* A new array of the tensor's `count` numbers, which must be finite; or NULL after a failure.
 * `name` is for messages. */
double *dpf_script_read(dpf_script *script, const dpf_py *tensor, const char *name, int64_t count);

#endif
