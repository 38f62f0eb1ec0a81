/* Reads a model file, tells its format from its content, and hands it to that format's reader. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "arguments.h"
#include "float_traps.h"
#include "readers.h"

static bool holds_at(const uint8_t *bytes, size_t size, size_t offset, const char *text) {
  const size_t length = strlen(text);
  return offset <= size && length <= size - offset && memcmp(bytes + offset, text, length) == 0;
}

static bool holds(const uint8_t *bytes, size_t size, const char *text) {
  for (size_t offset = 0; offset < size; offset++)
    if (bytes[offset] == (uint8_t)text[0] && holds_at(bytes, size, offset, text)) return true;
  return false;
}

#define CHECKPOINT "a training checkpoint, not a frozen model; run `dp freeze` on it"
#define PYTORCH_CHECKPOINT \
  "a PyTorch training checkpoint, not a frozen model; run `dp --pt freeze` on it"
#define CONVERT ", which is not supported; `dp convert-backend` can turn it into a .pb file"
#define SAVED_MODEL                                                                                \
  "a SavedModel, which is not supported and cannot be converted; run `dp convert-backend` on the " \
  "model or the checkpoint that it was made from, to get a .pb file"

/* The first that fits is the file's format. */
static const struct {
  const char *start, *anywhere; /* `anywhere` may be NULL */
  dpf_status status;
  const char *description;
} other_formats[] = {
    {"PK\3\4", "/extra/metadata.json", DPF_ERROR_UNSUPPORTED,
     "a .pt2 file with nothing but compiled code, as for DPA-4, which is not supported"},
    {"PK\3\4", "/data.pkl", DPF_ERROR_FILE, PYTORCH_CHECKPOINT},
    {"PK\3\4", NULL, DPF_ERROR_FILE, "a zip archive, not a frozen model"},
    {"\x89HDF", NULL, DPF_ERROR_UNSUPPORTED, "an HDF5 file (.dp)" CONVERT},
    {"\x80\2", NULL, DPF_ERROR_FILE, PYTORCH_CHECKPOINT},
    {"model_checkpoint_path:", NULL, DPF_ERROR_FILE, "the index of " CHECKPOINT},
    {"version https://git-lfs", NULL, DPF_ERROR_FILE,
     "a Git LFS pointer, not the model itself; fetch that with `git lfs pull`"},
    {"\x1f\x8b", NULL, DPF_ERROR_FILE, "compressed with gzip; unpack it first"},
    {"<", NULL, DPF_ERROR_FILE, "a web page, not a model; download the raw file"},
    {"{", NULL, DPF_ERROR_FILE, "JSON text, not a frozen model"},
    {"\x08\1\x12", NULL, DPF_ERROR_UNSUPPORTED, "the saved_model.pb of " SAVED_MODEL},
};

/* These are told apart only in a file that is no graph, since a graph may hold any text. */
static const struct {
  const char *anywhere;
  dpf_status status;
  const char *description;
} lookalikes[] = {
    {"node {", DPF_ERROR_UNSUPPORTED,
     "a graph as text (.pbtxt), which is not supported; `dp convert-from pbtxt -i model.pbtxt -o "
     "model.pb` turns it into a .pb file"},
    {"software: deepmd-kit", DPF_ERROR_UNSUPPORTED, "a model in YAML" CONVERT},
    {"RestoreV2", DPF_ERROR_FILE, "part of " CHECKPOINT},
    {"fitting_net:", DPF_ERROR_FILE, "a training input in YAML, not a frozen model"},
};

/* The index of a TensorFlow checkpoint is a table that ends in this mark. */
static bool is_checkpoint_index(const uint8_t *bytes, size_t size) {
  return size >= 8 && holds_at(bytes, size, size - 8, "\x57\xfb\x80\x8b\x24\x75\x47\xdb");
}

/* A zip archive's last record has this mark, and may hold a comment of up to 64 KiB. */
static bool has_zip_end(const uint8_t *bytes, size_t size) {
  const size_t longest = (1 << 16) + 22, tail = size < longest ? size : longest;
  return holds(bytes + size - tail, tail, "PK\5\6");
}

static dpf_status read_any_format(const uint8_t *bytes, size_t size, dpf_model *model,
                                  dpf_error *error) {
  if (size == 0) return DPF_FAIL(error, DPF_ERROR_FILE, "the file is empty");
  if (holds_at(bytes, size, 0, "PK\3\4")) {
    if (!has_zip_end(bytes, size))
      return DPF_FAIL(error, DPF_ERROR_FILE, "this is a zip archive that is cut off");
    if (holds(bytes, size, "/code/__torch__")) return dpf_read_pth(bytes, size, model, error);
    if (holds(bytes, size, "/extra/model.json")) return dpf_read_pt2(bytes, size, model, error);
  }
  for (size_t f = 0; f < sizeof other_formats / sizeof *other_formats; f++)
    if (holds_at(bytes, size, 0, other_formats[f].start) &&
        (!other_formats[f].anywhere || holds(bytes, size, other_formats[f].anywhere)))
      return DPF_FAIL(error, other_formats[f].status, "this is %s", other_formats[f].description);
  if (is_checkpoint_index(bytes, size))
    return DPF_FAIL(error, DPF_ERROR_FILE, "this is the index of " CHECKPOINT);
  const dpf_status status = dpf_read_pb(bytes, size, model, error);
  for (size_t f = 0; status == DPF_ERROR_FILE && f < sizeof lookalikes / sizeof *lookalikes; f++)
    if (holds(bytes, size, lookalikes[f].anywhere))
      return DPF_FAIL(error, lookalikes[f].status, "this is %s", lookalikes[f].description);
  return status;
}

static dpf_status refuse_size(const char *name, dpf_error *error) {
  return DPF_FAIL(error, DPF_ERROR_FILE, "%s: the file is larger than the limit of 1 GiB", name);
}

dpf_status dpf_model_parse(const void *bytes, size_t size, const char *name, dpf_model **model,
                           dpf_error *error) {
  if (model) *model = NULL;
  if (!model || !name || (!bytes && size > 0))
    return DPF_FAIL(error, DPF_ERROR_ARGUMENT, "dpf_model_parse was given a null pointer");
  if (size > DPF_MAX_FILE_BYTES) return refuse_size(name, error);
  dpf_model *fresh = calloc(1, sizeof *fresh);
  if (fresh) fresh->name = dpf_pool_take(&fresh->memory, strlen(name) + 1, 1);
  if (fresh && fresh->name) memcpy(fresh->name, name, strlen(name) + 1);
  dpf_error cause;
  const fenv_t traps = dpf_suspend_traps();
  errno = 0;
  dpf_status status = fresh && fresh->name ? read_any_format(bytes, size, fresh, &cause)
                                           : DPF_OUT_OF_MEMORY(&cause);
  /* The libraries that unpack a file fail alike for a flaw in it and for lack of memory. */
  if (status != DPF_OK && errno == ENOMEM) status = DPF_OUT_OF_MEMORY(&cause);
  if (status == DPF_OK) status = dpf_check_model(fresh, &cause);
  if (status == DPF_OK) dpf_model_complete(fresh);
  dpf_restore_traps(&traps);
  if (status != DPF_OK) {
    dpf_model_free(fresh);
    return DPF_FAIL(error, status, "%s: %s", name, cause.message);
  }
  *model = fresh;
  return DPF_OK;
}

static dpf_status refuse_for_errno(const char *path, dpf_error *error) {
  return DPF_FAIL(error, DPF_ERROR_FILE, "%s: cannot read the file: %s", path, strerror(errno));
}

static dpf_status read_file(const char *path, void *bytes, size_t size, dpf_error *error) {
  FILE *file = fopen(path, "rb");
  if (!file) return refuse_for_errno(path, error);
  errno = EIO;
  const dpf_status status =
      fread(bytes, 1, size, file) == size ? DPF_OK : refuse_for_errno(path, error);
  (void)fclose(file);
  return status;
}

static dpf_status refuse_folder(const char *path, dpf_error *error) {
  char inside[PATH_MAX];
  struct stat entry;
  (void)snprintf(inside, sizeof inside, "%s/saved_model.pb", path);
  if (stat(inside, &entry) == 0)
    return DPF_FAIL(error, DPF_ERROR_UNSUPPORTED, "%s: this is " SAVED_MODEL, path);
  return DPF_FAIL(error, DPF_ERROR_FILE,
                  "%s: this is a folder, not a model; if it is a checkpoint, make a .pb file of it "
                  "with `dp freeze` or `dp convert-backend`",
                  path);
}

dpf_status dpf_model_load(const char *path, dpf_model **model, dpf_error *error) {
  if (model) *model = NULL;
  if (!path || !model)
    return DPF_FAIL(error, DPF_ERROR_ARGUMENT, "dpf_model_load was given a null pointer");
  struct stat entry;
  if (stat(path, &entry) != 0) return refuse_for_errno(path, error);
  if (S_ISDIR(entry.st_mode)) return refuse_folder(path, error);
  if (!S_ISREG(entry.st_mode))
    return DPF_FAIL(error, DPF_ERROR_FILE, "%s: this is not a regular file", path);
  if (entry.st_size > DPF_MAX_FILE_BYTES) return refuse_size(path, error);
  const size_t size = (size_t)entry.st_size;
  void *bytes = malloc(size + 1);
  if (!bytes) return DPF_OUT_OF_MEMORY(error);
  dpf_status status = read_file(path, bytes, size, error);
  if (status == DPF_OK) status = dpf_model_parse(bytes, size, path, model, error);
  free(bytes);
  return status;
}

dpf_status dpf_model_load_with(const dpf_load_options *options, dpf_model **model,
                               dpf_error *error) {
  if (model) *model = NULL;
  DPF_REQUIRE(options && options->path && model, error,
              "dpf_model_load_with was given a null pointer");
  DPF_REQUIRE_KNOWN_FIELDS(dpf_load_options, options, error);
  if (!options->bytes && options->size == 0) return dpf_model_load(options->path, model, error);
  return dpf_model_parse(options->bytes, options->size, options->path, model, error);
}
