#include "reading.h"

#include <stdlib.h>
#include <string.h>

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

char *dpf_copy_text(dpf_reading *file, const void *text, size_t length) {
  char *copy = dpf_allocate(file, length + 1, 1);
  return copy ? memcpy(copy, text, length) : NULL;
}

bool dpf_check_finite(dpf_reading *file, const char *name, const double *values, int64_t count) {
  for (int64_t v = 0; v < count; v++)
    if (!isfinite(values[v]))
      return DPF_CORRUPT(file, "'%.120s' holds a number that is not finite", name);
  return true;
}

bool dpf_is_one_of(const char *word, const char *words) {
  while (*words) {
    const size_t length = strcspn(words, " ");
    if (strncmp(word, words, length) == 0 && word[length] == '\0') return true;
    words += length + (words[length] == ' ');
  }
  return false;
}
