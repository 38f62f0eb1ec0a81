#include "support/files.h"

#include <errno.h>
#include <float.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

static const char *scratch_folder;

const char *text_of(const char *format, ...) {
  static char texts[64][1024];
  static int next;
  char *text = texts[next++ % COUNT(texts)];
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(text, sizeof *texts, format, arguments);
  va_end(arguments);
  return text;
}

int count_in(const char *text, const char *part) {
  int count = 0;
  for (const char *at = strstr(text, part); at; at = strstr(at + 1, part)) count++;
  return count;
}

const char *folder_of(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? text_of("%.*s", (int)(slash - path), path) : ".";
}

bool scratch_set(const char *folder) {
  scratch_folder = folder;
  return mkdir(folder, 0777) == 0 || errno == EEXIST;
}

const char *scratch(const char *name) { return text_of("%s/%s", scratch_folder, name); }

char *read_file(const char *path, size_t *size) {
  static char files[4][1 << 20];
  static int next;
  char *bytes = files[next++ % COUNT(files)];
  FILE *file = fopen(path, "rb");
  size_t length = file ? fread(bytes, 1, sizeof *files, file) : 0;
  if (file) (void)fclose(file);
  if (length == sizeof *files) length = 0;
  bytes[length] = 0;
  if (size) *size = length;
  return bytes;
}

bool write_file(const char *path, const char *bytes, size_t size) {
  FILE *file = fopen(path, "wb");
  if (!file) return false;
  const bool written = fwrite(bytes, 1, size, file) == size;
  return fclose(file) == 0 && written;
}

char *find_bytes(char *from, const char *end, const char *part) {
  for (const size_t length = strlen(part); from && from + length <= end; from++)
    if (memcmp(from, part, length) == 0) return from;
  return NULL;
}

bool write_overflowing_model(const char *from, const char *to) {
  enum { WIDTH = 12 }; /* of the water fixtures' last hidden layer */
  size_t size = 0;
  char *bytes = read_file(from, &size);
  /* The node's name and op, then the tag and length of its tensor's content. */
  char *node = find_bytes(bytes, bytes + size,
                          "final_layer_type_0/matrix\x12\x05"
                          "Const");
  char *content = find_bytes(node, bytes + size, (const char[]){0x22, WIDTH * sizeof(double), 0});
  if (!content) return false;
  const double huge = DBL_MAX;
  for (size_t k = 0; k < WIDTH; k++) memcpy(content + 2 + k * sizeof huge, &huge, sizeof huge);
  return write_file(to, bytes, size);
}
