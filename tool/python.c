/* The commands that are written in Python. A wheel's `dpforce` runs those itself; this one hands
 * them to the package in lib/python. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "commands.h"

bool is_python_command(const char *word) {
  return strcmp(word, "test") == 0 || strcmp(word, "model-devi") == 0 || strcmp(word, "label") == 0;
}

int run_python_command(int argc, char **argv) {
  static const char from_bin[] = "/../lib/python";
  char folder[PATH_MAX + sizeof from_bin];
  if (!realpath("/proc/self/exe", folder))
    return complain(EXIT_FAILURE, "cannot find this program's folder: %s", strerror(errno));
  memcpy(strrchr(folder, '/'), from_bin, sizeof from_bin);

  char **words = calloc((size_t)argc + 2, sizeof *words);
  if (!words) return complain(EXIT_FAILURE, "out of memory");
  words[0] = "python3";
  words[1] = folder;
  memcpy(words + 2, argv + 1, ((size_t)argc - 1) * sizeof *words);
  execvp(words[0], words);
  const int cause = errno;
  free(words);
  return complain(EXIT_FAILURE, "%s needs python3 on the path: %s", argv[1], strerror(cause));
}
