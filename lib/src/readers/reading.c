#include "reading.h"

#include <stdlib.h>

dpf_reading dpf_begin_reading(size_t file_size, dpf_error *error) {
  return (dpf_reading){.bytes_left = 16 * file_size + ((size_t)64 << 20), .error = error};
}

void *dpf_allocate(dpf_reading *file, size_t count, size_t size) {
  if (count > file->bytes_left / size) {
    (void)DPF_CORRUPT(file, "it unpacks to far more than its size");
    return NULL;
  }
  file->bytes_left -= count * size;
  void *memory = calloc(count ? count : 1, size);
  if (!memory) (void)DPF_REFUSE(file, DPF_ERROR_MEMORY, "out of host memory");
  return memory;
}
