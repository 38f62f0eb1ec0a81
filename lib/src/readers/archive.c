#include "archive.h"

#include <minizip/unzip.h>
#include <stdlib.h>
#include <string.h>

enum { NAME_CAPACITY = 512 };

typedef struct {
  char *name;
  uint64_t size;
  unz64_file_pos position;
} entry;

struct dpf_archive {
  dpf_reading *file;
  const uint8_t *bytes;
  size_t size, at;
  unzFile zip;
  entry *entries; /* sorted by name */
  size_t entry_count;
};

/* ---- The bytes as minizip's stream, which is the archive itself ---- */

static void *open_stream(void *archive, const void *path, int mode) {
  (void)path, (void)mode;
  return archive;
}

static uLong read_stream(void *archive, void *stream, void *into, uLong size) {
  (void)stream;
  dpf_archive *self = archive;
  if (size > self->size - self->at) size = self->size - self->at;
  memcpy(into, self->bytes + self->at, size);
  self->at += size;
  return size;
}

static ZPOS64_T tell_stream(void *archive, void *stream) {
  (void)stream;
  return ((dpf_archive *)archive)->at;
}

static long seek_stream(void *archive, void *stream, ZPOS64_T offset, int origin) {
  (void)stream;
  dpf_archive *self = archive;
  size_t from = origin == ZLIB_FILEFUNC_SEEK_END ? self->size : 0;
  if (origin == ZLIB_FILEFUNC_SEEK_CUR) from = self->at;
  if (offset > self->size - from) return -1;
  self->at = from + offset;
  return 0;
}

static int succeed(void *archive, void *stream) {
  (void)archive, (void)stream;
  return 0;
}

/* ---- Entries ---- */

static int compare_entries(const void *a, const void *b) {
  return strcmp(((const entry *)a)->name, ((const entry *)b)->name);
}

static bool note_current_entry(dpf_archive *self) {
  entry *fresh = &self->entries[self->entry_count];
  unz_file_info64 info;
  char path[NAME_CAPACITY] = {0};
  if (unzGetCurrentFileInfo64(self->zip, &info, path, sizeof path - 1, NULL, 0, NULL, 0) !=
          UNZ_OK ||
      unzGetFilePos64(self->zip, &fresh->position) != UNZ_OK)
    return false;
  const char *slash = strchr(path, '/'), *name = slash ? slash + 1 : path;
  fresh->size = info.uncompressed_size;
  fresh->name = dpf_copy_text(self->file, name, strlen(name));
  self->entry_count++;
  return fresh->name != NULL;
}

static bool list_entries(dpf_archive *self) {
  unz_global_info64 info;
  if (!self->zip || unzGetGlobalInfo64(self->zip, &info) != UNZ_OK) return false;
  self->entries = dpf_allocate(self->file, info.number_entry, sizeof *self->entries);
  if (!self->entries) return false;
  for (size_t e = 0; e < info.number_entry; e++)
    if ((e == 0 ? unzGoToFirstFile(self->zip) : unzGoToNextFile(self->zip)) != UNZ_OK ||
        !note_current_entry(self))
      return false;
  qsort(self->entries, self->entry_count, sizeof *self->entries, compare_entries);
  for (size_t e = 1; e < self->entry_count; e++)
    if (compare_entries(&self->entries[e - 1], &self->entries[e]) == 0)
      return DPF_CORRUPT(self->file, "two entries are named '%.120s'", self->entries[e].name);
  return true;
}

dpf_archive *dpf_archive_open(const uint8_t *bytes, size_t size, dpf_reading *file) {
  dpf_archive *self = dpf_allocate(file, 1, sizeof *self);
  if (!self) return NULL;
  *self = (dpf_archive){.file = file, .bytes = bytes, .size = size};
  zlib_filefunc64_def stream = {.zopen64_file = open_stream,
                                .zread_file = read_stream,
                                .ztell64_file = tell_stream,
                                .zseek64_file = seek_stream,
                                .zclose_file = succeed,
                                .zerror_file = succeed,
                                .opaque = self};
  self->zip = unzOpen2_64("", &stream);
  if (list_entries(self)) return self;
  (void)DPF_CORRUPT(file, "its zip directory cannot be read");
  dpf_archive_close(self);
  return NULL;
}

void dpf_archive_close(dpf_archive *archive) {
  if (!archive) return;
  if (archive->zip) (void)unzClose(archive->zip);
  free(archive->entries);
  free(archive);
}

static const entry *find(const dpf_archive *self, const char *name) {
  const entry wanted = {.name = (char *)name};
  return bsearch(&wanted, self->entries, self->entry_count, sizeof wanted, compare_entries);
}

uint64_t dpf_archive_entry_size(const dpf_archive *archive, const char *name) {
  const entry *found = find(archive, name);
  return found ? found->size : 0;
}

static bool unpack(unzFile zip, const entry *wanted, uint8_t *into) {
  if (unzGoToFilePos64(zip, &wanted->position) != UNZ_OK || unzOpenCurrentFile(zip) != UNZ_OK)
    return false;
  const int size = unzReadCurrentFile(zip, into, (unsigned)wanted->size);
  return unzCloseCurrentFile(zip) == UNZ_OK && size == (int)wanted->size;
}

uint8_t *dpf_archive_read(dpf_archive *archive, const char *name) {
  const entry *found = find(archive, name);
  const bool sane = found && found->size <= DPF_MAX_FILE_BYTES;
  uint8_t *bytes = sane ? dpf_allocate(archive->file, found->size, 1) : NULL;
  if (bytes && unpack(archive->zip, found, bytes)) return bytes;
  free(bytes);
  (void)DPF_CORRUPT(archive->file, "its entry '%.120s' is missing or damaged", name);
  return NULL;
}
