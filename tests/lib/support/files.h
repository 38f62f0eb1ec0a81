/* Model files in memory, to be edited and given to the readers. */
#ifndef FILES_H
#define FILES_H

#include "support/cases.h"

typedef struct {
  char *bytes;
  size_t size;
} file;

/* From the fixtures' models/, with room to grow to 1 MiB. */
file read_model_file(const char *name);

/* Replaces the first `limit` places that hold `old`. */
void replace(file *in, const void *old, const void *fresh, size_t size, int limit);

dpf_status parse(file given, dpf_error *error);
bool refuses(file given, dpf_status status, const char *words);
bool refuses_each_start_of(file whole);

/* Flips single bits in `part`, which lies in `whole`. `mend` follows each, unless it is NULL. */
bool survives_changes(file whole, file part, void (*mend)(file whole));

#endif
