/* The model deviation file, in DeePMD-kit's layout. Only rank 0 has one. */
#ifndef DPP_OUTPUT_DEVIATION_FILE_H
#define DPP_OUTPUT_DEVIATION_FILE_H

#include <stdio.h>

#include "output/deviation.h"

/* What to do with the rows that a file already holds. */
typedef enum {
  DPP_FILE_REPLACE,
  DPP_FILE_CONTINUE, /* keep them; write a header if the file is empty */
  DPP_FILE_RESTART   /* keep them, and write no header */
} dpp_file_mode;

/* Start from {0}. */
typedef struct {
  FILE *stream;
  const char *path;
  long whole_bytes; /* where the last complete line ends; negative for a pipe */
  dpp_words paths;  /* every file opened so far; these are never replaced */
} dpp_deviation_file;

bool dpp_deviation_file_open(dpp_deviation_file *file, const char *path, dpp_file_mode mode,
                             bool atomic, dpf_error *error);
bool dpp_deviation_file_write(dpp_deviation_file *file, int64_t step,
                              const dpp_deviation *deviation, dpf_error *error);
void dpp_deviation_file_close(dpp_deviation_file *file);
void dpp_deviation_file_free(dpp_deviation_file *file);

#endif
