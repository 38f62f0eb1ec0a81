#include "readers/pytorch/container/archive.h"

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
  unzFile zip;
  entry *entries; /* sorted by name */
  size_t entry_count;
};

/* ---- A stream that is open already, as minizip's ---- */

static void *open_stream(void *stream, const void *path, int mode) {
  (void)path, (void)mode;
  return stream;
}

static unsigned long read_stream(void *context, void *stream, void *into, unsigned long size) {
  (void)context;
  return fread(into, 1, size, stream);
}

static ZPOS64_T tell_stream(void *context, void *stream) {
  (void)context;
  return (ZPOS64_T)ftello(stream);
}

static long seek_stream(void *context, void *stream, ZPOS64_T offset, int origin) {
  (void)context;
  const int whence = origin == ZLIB_FILEFUNC_SEEK_SET   ? SEEK_SET
                     : origin == ZLIB_FILEFUNC_SEEK_CUR ? SEEK_CUR
                                                        : SEEK_END;
  return fseeko(stream, (off_t)offset, whence);
}

static int stream_error(void *context, void *stream) {
  (void)context;
  return ferror(stream);
}

static int leave_open(void *context, void *stream) {
  (void)context, (void)stream;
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
  return true;
}

dpf_archive *dpf_archive_open(FILE *stream, dpf_reading *file) {
  dpf_archive *self = dpf_allocate(file, 1, sizeof *self);
  if (!self) return NULL;
  self->file = file;
  /* Not from fill_fopen64_filefunc, which fills in nothing in minizip-ng. */
  zlib_filefunc64_def functions = {.zopen64_file = open_stream,
                                   .zread_file = read_stream,
                                   .ztell64_file = tell_stream,
                                   .zseek64_file = seek_stream,
                                   .zclose_file = leave_open,
                                   .zerror_file = stream_error,
                                   .opaque = stream};
  self->zip = unzOpen2_64("", &functions);
  if (list_entries(self)) return self;
  (void)DPF_REFUSE(file, DPF_ERROR_FILE, "this is a zip archive that is cut off or corrupt");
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

static bool is_ambiguous(const dpf_archive *self, const entry *found) {
  return (found > self->entries && compare_entries(found - 1, found) == 0) ||
         (found + 1 < self->entries + self->entry_count && compare_entries(found, found + 1) == 0);
}

bool dpf_archive_has(const dpf_archive *archive, const char *start) {
  for (size_t e = 0; e < archive->entry_count; e++)
    if (strncmp(archive->entries[e].name, start, strlen(start)) == 0) return true;
  return false;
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
  const bool sane = found && found->size <= DPF_MAX_FILE_BYTES && !is_ambiguous(archive, found);
  uint8_t *bytes = sane ? dpf_allocate(archive->file, found->size, 1) : NULL;
  if (bytes && unpack(archive->zip, found, bytes)) return bytes;
  free(bytes);
  (void)DPF_CORRUPT(archive->file, "its entry '%.120s' is missing or damaged", name);
  return NULL;
}
