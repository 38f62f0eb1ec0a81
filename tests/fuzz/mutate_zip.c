/* Changes one entry of a zip archive, and writes all of them again, stored and with new checksums.
 * minizip works on files, so the archives pass through files in memory. */
#include <minizip/unzip.h>
#include <minizip/zip.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "mutate.h"

typedef struct {
  int descriptor;
  char path[32];
} memory_file;

static memory_file new_memory_file(const void *bytes, size_t size) {
  memory_file file = {.descriptor = memfd_create("zip", 0)};
  if (write(file.descriptor, bytes, size) != (ssize_t)size) abort();
  (void)snprintf(file.path, sizeof file.path, "/proc/self/fd/%d", file.descriptor);
  return file;
}

static void mutate_entry(blob *entry) {
  if (random_below(4) == 0 || !(mutate_pickle(entry) || mutate_json(entry))) mutate_bytes(entry);
}

/* Mostly it is the entry that describes the model. */
static bool copy_entries(unzFile from, zipFile to, blob *entry) {
  unz_global_info whole;
  if (unzGetGlobalInfo(from, &whole) != UNZ_OK || whole.number_entry == 0) return false;
  const size_t chosen = random_below(5) == 0 ? random_below(whole.number_entry) : SIZE_MAX;
  for (size_t e = 0; e < whole.number_entry; e++) {
    char name[512] = "";
    unz_file_info info;
    if ((e == 0 ? unzGoToFirstFile(from) : unzGoToNextFile(from)) != UNZ_OK ||
        unzGetCurrentFileInfo(from, &info, name, sizeof name - 1, NULL, 0, NULL, 0) != UNZ_OK ||
        unzOpenCurrentFile(from) != UNZ_OK)
      return false;
    const int size = unzReadCurrentFile(from, entry->bytes, entry->capacity);
    (void)unzCloseCurrentFile(from);
    if (size < 0) return false;
    entry->size = strstr(name, "/code/") ? 0 : size; /* which no reader opens */
    const bool describes = strstr(name, "/data.pkl") || strstr(name, "/model.json");
    if (e == chosen && random_below(16) == 0) continue;
    if (e == chosen || (chosen == SIZE_MAX && describes)) mutate_entry(entry);
    if (zipOpenNewFileInZip(to, name, NULL, NULL, 0, NULL, 0, NULL, 0, 0) != ZIP_OK ||
        zipWriteInFileInZip(to, entry->bytes, entry->size) != ZIP_OK)
      return false;
  }
  return true;
}

bool mutate_zip(blob *self) {
  if (self->size < 4 || memcmp(self->bytes, "PK\3\4", 4) != 0) return false;
  const memory_file old = new_memory_file(self->bytes, self->size), fresh = new_memory_file("", 0);
  blob entry = {malloc(self->capacity), 0, self->capacity};
  unzFile from = unzOpen(old.path);
  zipFile to = zipOpen(fresh.path, APPEND_STATUS_CREATE);
  if (!entry.bytes || !to) abort();
  const bool copied = from && copy_entries(from, to, &entry);
  if (from) (void)unzClose(from);
  (void)zipClose(to, NULL);
  if (copied) self->size = read(fresh.descriptor, self->bytes, self->capacity);
  free(entry.bytes);
  close(old.descriptor);
  close(fresh.descriptor);
  return copied;
}
