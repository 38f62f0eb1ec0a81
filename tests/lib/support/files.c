#include "support/files.h"

#include <stdlib.h>

file read_model_file(const char *name) {
  enum { CAPACITY = 1 << 20 };
  file result = {.bytes = zeros(CAPACITY, 1)};
  FILE *stream = fopen(text(FIXTURES "models/%s", name), "rb");
  if (!stream) give_up("cannot read the fixture %s", name);
  result.size = fread(result.bytes, 1, CAPACITY, stream);
  (void)fclose(stream);
  return result;
}

void replace(file *in, const void *old, const void *fresh, size_t size, int limit) {
  int count = 0;
  for (size_t at = 0; at + size <= in->size && count < limit; at++)
    if (memcmp(in->bytes + at, old, size) == 0) {
      memcpy(in->bytes + at, fresh, size);
      count++;
    }
  if (count == 0) give_up("the fixture does not hold what a test wants to replace");
}

/* Parses a copy of exactly the file's size, so that a sanitizer sees a read past its end. */
dpf_status parse(file given, dpf_error *error) {
  void *copy = malloc(given.size + (given.size == 0));
  if (!copy) give_up("out of memory");
  dpf_model *model;
  const dpf_status status =
      dpf_model_parse(memcpy(copy, given.bytes, given.size), given.size, "given", &model, error);
  if ((status == DPF_OK) != (model != NULL)) give_up("the status and the model disagree");
  dpf_model_free(model);
  free(copy);
  return status;
}

bool refuses(file given, dpf_status status, const char *words) {
  dpf_error error;
  return failed_with(status, words, parse(given, &error), &error) &&
         strstr(error.message, "given: ") == error.message;
}

bool refuses_each_start_of(file whole) {
  for (size_t size = 1; size + 100 < whole.size; size += 211)
    if (!refuses((file){whole.bytes, size}, DPF_ERROR_FILE, "")) return false;
  return true;
}

/* A changed weight is still a model, so not all are refused. */
bool survives_changes(file whole, file part, void (*mend)(file whole)) {
  int refusals = 0;
  for (int round = 0; round < 1000; round++) {
    char *byte = &part.bytes[(size_t)random_between(0, (double)part.size)];
    const char original = *byte;
    *byte = (char)(original ^ 1 << round % 8);
    if (mend) mend(whole);
    dpf_error error;
    const dpf_status status = parse(whole, &error);
    if (status != DPF_OK && status != DPF_ERROR_FILE && status != DPF_ERROR_UNSUPPORTED)
      return false;
    refusals += status != DPF_OK;
    *byte = original;
  }
  return refusals > 0;
}
