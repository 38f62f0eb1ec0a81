/* One reader for each file format. Files are untrusted. */
#ifndef DPF_READERS_COMMON_READERS_H
#define DPF_READERS_COMMON_READERS_H

#include <stdio.h>

#include "base/error.h"
#include "model/model.h"

/* Limits on a file, all far above real models. */
enum {
  DPF_MAX_FILE_BYTES = 1 << 30,
  DPF_MAX_LAYERS = 32,
  DPF_MAX_LAYER_WIDTH = 1 << 14,
  DPF_MAX_SLOTS = 1 << 20,
  DPF_MAX_RCUT = 1000 /* A */
};

/* Each fills a zeroed model, which the caller frees even after a failure. The caller puts the
 * file's name before the message. */

/* A frozen TensorFlow graph. */
dpf_status dpf_read_pb(const uint8_t *bytes, size_t size, dpf_model *model, dpf_error *error);
/* Any of PyTorch's formats; it reads only the entries that it needs. `head` may be NULL. */
dpf_status dpf_read_zip(FILE *stream, size_t size, const char *head, dpf_model *model,
                        dpf_error *error);

/* Checks a model that a reader has filled against all that model.h guarantees. */
dpf_status dpf_check_model(dpf_model *model, dpf_error *error);

#endif
