#include "support/buffer.h"

#include <stdlib.h>

#include "support/text.h"

bool dpp_buffer_reserve(dpp_buffer *buffer, size_t count, dpf_error *error) {
  if (buffer->values && count <= buffer->capacity) return true;
  dpp_buffer_free(buffer);
  const size_t capacity = count + count / 8 + 1; /* the number of ghosts keeps changing */
  buffer->values = malloc(capacity * sizeof *buffer->values);
  if (!buffer->values) return DPP_OUT_OF_MEMORY(error);
  buffer->capacity = capacity;
  return true;
}

void dpp_buffer_free(dpp_buffer *buffer) {
  free(buffer->values);
  *buffer = (dpp_buffer){0};
}
