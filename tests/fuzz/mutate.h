/* Mutators that keep a file's outer layers valid, so that changes reach the readers' depths. */
#ifndef MUTATE_H
#define MUTATE_H

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* libFuzzer's own mutations, which know no format. */
size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t capacity);

typedef struct {
  uint8_t *bytes;
  size_t size, capacity;
} blob;

static inline size_t random_below(size_t count) { return (size_t)random() % count; }

static inline void mutate_bytes(blob *self) {
  self->size = LLVMFuzzerMutate(self->bytes, self->size, self->capacity);
}

/* Replaces `old_size` bytes at `at`, if there is room. `fresh` may lie in the blob. */
static inline void splice(blob *self, size_t at, size_t old_size, const void *fresh, size_t size) {
  if (self->size - old_size + size > self->capacity) return;
  void *copy = malloc(size + 1);
  if (!copy) abort();
  memcpy(copy, fresh, size);
  memmove(self->bytes + at + size, self->bytes + at + old_size, self->size - at - old_size);
  memcpy(self->bytes + at, copy, size);
  self->size += size - old_size;
  free(copy);
}

/* Each returns false, and changes nothing, if the blob is not in its format. */
bool mutate_json(blob *self);
bool mutate_pickle(blob *self);
bool mutate_protobuf(blob *self);
bool mutate_zip(blob *self);

#endif
