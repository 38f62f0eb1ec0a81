/* Host arrays that keep their memory from call to call. */
#ifndef DPF_BASE_BUFFER_H
#define DPF_BASE_BUFFER_H

#include <stdlib.h>

#include "base/error.h"

/* All zeros is empty. Release it with free(data). */
typedef struct {
  void *data;
  size_t capacity; /* bytes */
} dpf_buffer;

/* Makes room for `count` items, and keeps what the buffer holds. Then `data` is not NULL. */
static inline dpf_status dpf_reserve(dpf_buffer *buffer, size_t count, size_t item_size,
                                     dpf_error *error) {
  const size_t needed = count * item_size;
  if (buffer->data && needed <= buffer->capacity) return DPF_OK;
  const size_t capacity = needed + needed / 4 + 64;
  void *data = realloc(buffer->data, capacity);
  if (!data) return DPF_OUT_OF_MEMORY(error);
  *buffer = (dpf_buffer){data, capacity};
  return DPF_OK;
}

#endif
