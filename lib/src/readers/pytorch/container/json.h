/* DeePMD-kit's classes as it writes them in JSON, turned into the values that a pickle has.
 *
 * An object's text is its "@class", or else "dict", and then a colon and its "type" if it has one.
 * Its "@variables" become attributes like the rest. */
#ifndef DPF_READERS_PYTORCH_CONTAINER_JSON_H
#define DPF_READERS_PYTORCH_CONTAINER_JSON_H

#include "readers/pytorch/container/archive.h"
#include "readers/pytorch/container/module_view.h"

typedef struct {
  const dpf_py *root;
  struct json_t *parsed;
  dpf_pool memory;
} dpf_json;

/* Parses an entry into a zeroed `json`. Free that even if this fails. */
bool dpf_json_parse(dpf_json *json, dpf_archive *archive, const char *name, dpf_reading *file);
void dpf_json_free(dpf_json *json);

/* Whether the root has this key itself, and not among its variables. */
bool dpf_json_has_key(const dpf_json *json, const char *key);

dpf_view dpf_json_view(dpf_reading *file);

#endif
