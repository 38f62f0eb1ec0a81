#include "setup/model_sharing.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "support/accents.h"

/* Most of a large checkpoint is its optimizer's state, which a rank skips if it reads the file. */
enum { LARGE_FILE_BYTES = 16 << 20 };

/* Tells a file from another of its name: one on another node, or a later one from the training. */
typedef struct {
  int64_t size, seconds, nanoseconds;
} file_stamp;

/* What rank 0 has loaded. */
typedef struct {
  dpp_path path;
  dpp_text head;
  file_stamp stamp;
} model_file;

static file_stamp stamp_of(const char *path) {
  struct stat status;
  if (stat(path, &status) != 0) return (file_stamp){.size = -1};
  return (file_stamp){status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

static bool is_unchanged(const model_file *file) {
  const file_stamp now = stamp_of(file->path.chars);
  return memcmp(&now, &file->stamp, sizeof now) == 0;
}

/* From the file itself, or else from its `bytes`. */
static bool load(const model_file *file, const char *bytes, dpf_model **model, dpf_error *error) {
  const dpf_load_options options = {.path = file->path.chars,
                                    .bytes = bytes,
                                    .size = bytes ? (size_t)file->stamp.size : 0,
                                    .head = *file->head.chars ? file->head.chars : NULL,
                                    .allow_long_range = true};
  const dpf_status status = dpf_model_load_with(&options, model, error);
  if (status == DPF_ERROR_ARGUMENT) dpp_set_error(error, "%s (use head NAME)", error->message);
  return status == DPF_OK;
}

/* False, with the other ranks' models freed, unless all find the very file that rank 0 did. */
static bool read_on_each_rank(const model_file *file, dpf_model **model, const dpp_host *host) {
  dpf_error unused = {0};
  const bool ok = host->rank == 0 ||
                  (is_unchanged(file) && load(file, NULL, model, &unused) && is_unchanged(file));
  if (dpp_all_ok(host, ok, &unused)) return true;
  if (host->rank == 0) return false;
  dpf_model_free(*model);
  *model = NULL;
  return false;
}

static bool read_again(const model_file *file, char *bytes, dpf_error *error) {
  const size_t size = (size_t)file->stamp.size;
  FILE *stream = fopen(file->path.chars, "rb");
  const bool ok = stream && fread(bytes, 1, size, stream) == size;
  if (stream) (void)fclose(stream);
  return (ok && is_unchanged(file)) ||
         DPP_FAIL(error, "%s has changed, or cannot be read again for the other ranks",
                  file->path.chars);
}

/* The library's limit on a file's size is within an int. */
static bool send_to_each_rank(const model_file *file, dpf_model **model, const dpp_host *host,
                              dpf_error *error) {
  const bool reader = host->rank == 0;
  char *bytes = malloc((size_t)file->stamp.size + 1);
  bool ok = bytes ? !reader || read_again(file, bytes, error) : DPP_OUT_OF_MEMORY(error);
  ok = dpp_all_ok(host, ok, error);
  if (ok) {
    host->broadcast(host->context, bytes, (int)file->stamp.size, 0);
    ok = dpp_all_ok(host, reader || load(file, bytes, model, error), error);
  }
  free(bytes);
  return ok;
}

bool dpp_load_everywhere(const char *path, const char *head, dpf_model **model,
                         const dpp_host *host, dpf_error *error) {
  model_file file = {0};
  if (host->rank == 0) {
    (void)snprintf(file.path.chars, sizeof file.path.chars, "%s", path);
    dpp_append(&file.head, "%s", head ? head : "");
    file.stamp = stamp_of(path);
  }
  if (!dpp_all_ok(host, host->rank != 0 || load(&file, NULL, model, error), error)) return false;
  if (host->rank_count == 1) return true;
  host->broadcast(host->context, &file, sizeof file, 0);
  return (file.stamp.size > LARGE_FILE_BYTES && read_on_each_rank(&file, model, host)) ||
         send_to_each_rank(&file, model, host, error);
}
