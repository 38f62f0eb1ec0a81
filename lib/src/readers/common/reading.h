/* The state of reading one file: its first failure, and a bound on the memory that it may take.
 * Functions that return bool give false after recording a failure, unless they only ask. */
#ifndef DPF_READERS_COMMON_READING_H
#define DPF_READERS_COMMON_READING_H

#include "readers/common/readers.h"

typedef struct {
  size_t bytes_left; /* what the parse and the model may still allocate */
  dpf_pool *memory;  /* the model's */
  dpf_status status;
  dpf_error *error;
} dpf_reading;

dpf_reading dpf_begin_reading(size_t file_size, dpf_model *model, dpf_error *error);

/* Counts memory that is allocated elsewhere. */
bool dpf_spend(dpf_reading *file, size_t count, size_t size);

/* Zeroed memory, or NULL after a failure. The caller frees the first; the second and any copied
 * text live as long as the model. */
void *dpf_allocate(dpf_reading *file, size_t count, size_t size);
void *dpf_keep(dpf_reading *file, size_t count, size_t size);
char *dpf_copy_text(dpf_reading *file, const void *text, size_t length);

/* `name` is for the message. */
bool dpf_check_finite(dpf_reading *file, const char *name, const double *values, int64_t count);

/* `words` have spaces between. */
bool dpf_is_one_of(const char *word, const char *words);

#define DPF_REFUSE(file, failure, ...)                                                  \
  ((file)->status =                                                                     \
       (file)->status ? (file)->status : DPF_FAIL((file)->error, failure, __VA_ARGS__), \
   false)
#define DPF_CORRUPT(file, ...) DPF_REFUSE(file, DPF_ERROR_FILE, "the file is corrupt: " __VA_ARGS__)
#define DPF_UNSUPPORTED(file, feature) \
  DPF_REFUSE(file, DPF_ERROR_UNSUPPORTED, "the model uses %s, which is not supported", feature)

#endif
