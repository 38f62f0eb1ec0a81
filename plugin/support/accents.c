#include "support/accents.h"

#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* The kinds of byte in UTF-8. */
static bool is_first(char byte) { return (unsigned char)byte >= 0xc0; }
static bool is_ascii(char byte) { return (unsigned char)byte < 0x80; }

/* A variable's value keeps its first bytes, so `given` may have lost only some. */
static bool could_become(const char *whole, const char *given) {
  for (; *whole; whole++) {
    if (*whole == *given) given++;
    else if (!is_first(*whole)) return false;
  }
  return !*given;
}

/* A star for each run of other bytes than ASCII. */
static void write_pattern(const char *given, char pattern[2 * PATH_MAX]) {
  for (const char *at = given; *at; at++) {
    if (strchr("*?[\\", *at)) *pattern++ = '\\';
    if (is_ascii(*at)) *pattern++ = *at;
    else if (is_ascii(at[1])) *pattern++ = '*';
  }
  *pattern = '\0';
}

bool dpp_restore_accents(const char *given, dpp_path *path, dpf_error *error) {
  if (snprintf(path->chars, sizeof path->chars, "%s", given) >= (int)sizeof path->chars)
    return DPP_FAIL(error, "the path that starts with %.200s is too long", given);
  if (access(given, F_OK) == 0) return true;
  char pattern[2 * PATH_MAX];
  write_pattern(given, pattern);
  glob_t found = {0};
  (void)glob(pattern, 0, NULL, &found); /* a failure finds nothing */
  int matches = 0;
  for (size_t f = 0; f < found.gl_pathc; f++)
    if (could_become(found.gl_pathv[f], given) && matches++ == 0)
      (void)snprintf(path->chars, sizeof path->chars, "%s", found.gl_pathv[f]);
  globfree(&found);
  return matches <= 1 ||
         DPP_FAIL(error,
                  "LAMMPS drops part of each accented letter in a command, and what is left fits "
                  "other files beside %s; pass the path with -var",
                  path->chars);
}
