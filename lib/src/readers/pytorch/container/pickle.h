/* Parses the part of Python's pickle format that PyTorch writes. It runs nothing: where Python
 * would call a function or make an object, the result is a record of that request. */
#ifndef DPF_READERS_PYTORCH_CONTAINER_PICKLE_H
#define DPF_READERS_PYTORCH_CONTAINER_PICKLE_H

#include "readers/common/reading.h"

typedef enum {
  DPF_PY_NONE,
  DPF_PY_INTEGER, /* or a bool */
  DPF_PY_FLOAT,
  DPF_PY_TEXT,
  DPF_PY_LIST,   /* or a tuple */
  DPF_PY_DICT,   /* or an OrderedDict; its items are keys and values in turn */
  DPF_PY_NAME,   /* of a class or a function, as module.name */
  DPF_PY_CALL,   /* `text` names the function, and the items are its arguments */
  DPF_PY_OBJECT, /* `text` names the class, and the items are as in a dict */
  DPF_PY_ARRAY   /* only from JSON: `text` names the type of the `numbers` */
} dpf_py_kind;

/* Values may be shared, and may hold themselves. */
typedef struct dpf_py {
  dpf_py_kind kind;
  int64_t integer;
  double number;    /* of an integer too */
  const char *text; /* never NULL */
  size_t count;
  struct dpf_py **items;
  const struct json_t *numbers;
  size_t capacity; /* of `items`, or 0 if others may share them */
} dpf_py;

typedef struct {
  const dpf_py *root;
  struct dpf_pickle_block *blocks;
} dpf_pickle;

/* Free the pickle even if this fails. It stops short of a checkpoint's optimizer. */
bool dpf_pickle_parse(dpf_pickle *pickle, const uint8_t *bytes, size_t size, dpf_reading *file);
void dpf_pickle_free(dpf_pickle *pickle);

/* These take memory that lives as long as the pickle, and give NULL or false after a failure. */
dpf_py *dpf_pickle_make(dpf_pickle *pickle, dpf_py value, dpf_reading *file);
char *dpf_pickle_copy(dpf_pickle *pickle, const void *text, size_t length, dpf_reading *file);
bool dpf_pickle_append(dpf_pickle *pickle, dpf_py *container, dpf_py *const *items, size_t count,
                       dpf_reading *file);

#endif
