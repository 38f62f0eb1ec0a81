/* LAMMPS drops the first byte of each non-ASCII character that is typed in a command. */
#ifndef DPP_SUPPORT_ACCENTS_H
#define DPP_SUPPORT_ACCENTS_H

#include <limits.h>

#include "support/text.h"

typedef struct {
  char chars[PATH_MAX];
} dpp_path;

/* Gives the one file whose path LAMMPS would have turned into `given`, or else `given` itself. It
 * is an error if there are several. */
bool dpp_restore_accents(const char *given, dpp_path *path, dpf_error *error);

#endif
