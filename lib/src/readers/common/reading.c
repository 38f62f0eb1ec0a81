#include "readers/common/reading.h"

#include <stdlib.h>
#include <string.h>

dpf_reading dpf_begin_reading(size_t file_size, dpf_model *model, dpf_error *error) {
  return (dpf_reading){
      .bytes_left = 16 * file_size + ((size_t)64 << 20), .memory = &model->memory, .error = error};
}

bool dpf_spend(dpf_reading *file, size_t count, size_t size) {
  if (count > file->bytes_left / size)
    return DPF_CORRUPT(file, "it unpacks to far more than its size");
  file->bytes_left -= count * size;
  return true;
}

static void *checked(dpf_reading *file, void *memory) {
  if (!memory) (void)DPF_REFUSE(file, DPF_ERROR_MEMORY, "out of host memory");
  return memory;
}

void *dpf_allocate(dpf_reading *file, size_t count, size_t size) {
  return dpf_spend(file, count, size) ? checked(file, calloc(count ? count : 1, size)) : NULL;
}

void *dpf_keep(dpf_reading *file, size_t count, size_t size) {
  return dpf_spend(file, count, size) ? checked(file, dpf_pool_take(file->memory, count, size))
                                      : NULL;
}

char *dpf_copy_text(dpf_reading *file, const void *text, size_t length) {
  char *copy = dpf_keep(file, length + 1, 1);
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
