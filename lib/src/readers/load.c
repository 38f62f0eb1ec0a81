/* Reads a model file, tells its format from its content, and hands it to that format's reader. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/arguments.h"
#include "base/float_traps.h"
#include "readers/common/readers.h"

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
#define CONVERT ", which is not supported; `dp convert-backend` can turn it into a .pb file"
#define SAVED_MODEL                                                                                \
  "a SavedModel, which is not supported and cannot be converted; run `dp convert-backend` on the " \
  "model or the checkpoint that it was made from, to get a .pb file"

/* The first that fits is the file's format. */
static const struct {
  const char *start;
  dpf_status status;
  const char *description;
} other_formats[] = {
    {"\x89HDF", DPF_ERROR_UNSUPPORTED, "an HDF5 file (.dp)" CONVERT},
    {"\x80\2", DPF_ERROR_FILE,
     "a pickle, or a PyTorch checkpoint that is not zipped; run `dp --pt freeze` on that"},
    {"model_checkpoint_path:", DPF_ERROR_FILE, "the index of " CHECKPOINT},
    {"version https://git-lfs", DPF_ERROR_FILE,
     "a Git LFS pointer, not the model itself; fetch that with `git lfs pull`"},
    {"\x1f\x8b", DPF_ERROR_FILE, "compressed with gzip; unpack it first"},
    {"<", DPF_ERROR_FILE, "a web page, not a model; download the raw file"},
    {"{", DPF_ERROR_FILE, "JSON text, not a frozen model"},
    {"\x08\1\x12", DPF_ERROR_UNSUPPORTED, "the saved_model.pb of " SAVED_MODEL},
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

static dpf_status read_unzipped(const uint8_t *bytes, size_t size, dpf_model *model,
                                dpf_error *error) {
  if (size == 0) return DPF_FAIL(error, DPF_ERROR_FILE, "the file is empty");
  for (size_t f = 0; f < sizeof other_formats / sizeof *other_formats; f++)
    if (holds_at(bytes, size, 0, other_formats[f].start))
      return DPF_FAIL(error, other_formats[f].status, "this is %s", other_formats[f].description);
  if (is_checkpoint_index(bytes, size))
    return DPF_FAIL(error, DPF_ERROR_FILE, "this is the index of " CHECKPOINT);
  const dpf_status status = dpf_read_pb(bytes, size, model, error);
  for (size_t f = 0; status == DPF_ERROR_FILE && f < sizeof lookalikes / sizeof *lookalikes; f++)
    if (holds(bytes, size, lookalikes[f].anywhere))
      return DPF_FAIL(error, lookalikes[f].status, "this is %s", lookalikes[f].description);
  return status;
}

#define ZIP_MARK "PK\3\4"

static dpf_status refuse_for_errno(dpf_error *error) {
  return DPF_FAIL(error, DPF_ERROR_FILE, "cannot read the file: %s", strerror(errno));
}

static dpf_status check_size(size_t size, dpf_error *error) {
  if (size <= DPF_MAX_FILE_BYTES) return DPF_OK;
  return DPF_FAIL(error, DPF_ERROR_FILE, "the file is larger than the limit of 1 GiB");
}

static dpf_status read_bytes(const dpf_load_options *given, dpf_model *model, dpf_error *error) {
  DPF_TRY(check_size(given->size, error));
  if (!holds_at(given->bytes, given->size, 0, ZIP_MARK))
    return read_unzipped(given->bytes, given->size, model, error);
  FILE *stream = fmemopen((void *)given->bytes, given->size, "rb");
  if (!stream) return DPF_OUT_OF_MEMORY(error);
  const dpf_status status = dpf_read_zip(stream, given->size, given->head, model, error);
  (void)fclose(stream);
  return status;
}

/* An archive is not read whole, since most of a checkpoint is its optimizer's. */
static dpf_status read_stream(FILE *stream, size_t size, const char *head, dpf_model *model,
                              dpf_error *error) {
  uint8_t start[sizeof ZIP_MARK];
  if (holds_at(start, fread(start, 1, sizeof start, stream), 0, ZIP_MARK))
    return dpf_read_zip(stream, size, head, model, error);
  uint8_t *bytes = malloc(size + 1);
  if (!bytes) return DPF_OUT_OF_MEMORY(error);
  errno = EIO;
  const dpf_status status = fseek(stream, 0, SEEK_SET) == 0 && fread(bytes, 1, size, stream) == size
                                ? read_unzipped(bytes, size, model, error)
                                : refuse_for_errno(error);
  free(bytes);
  return status;
}

static dpf_status refuse_folder(const char *path, dpf_error *error) {
  char inside[PATH_MAX];
  struct stat entry;
  (void)snprintf(inside, sizeof inside, "%s/saved_model.pb", path);
  if (stat(inside, &entry) == 0)
    return DPF_FAIL(error, DPF_ERROR_UNSUPPORTED, "this is " SAVED_MODEL);
  return DPF_FAIL(error, DPF_ERROR_FILE,
                  "this is a folder, not a model; if it is a checkpoint, make a .pb file of it "
                  "with `dp freeze` or `dp convert-backend`");
}

static dpf_status read_path(const dpf_load_options *given, dpf_model *model, dpf_error *error) {
  struct stat entry;
  if (stat(given->path, &entry) != 0) return refuse_for_errno(error);
  if (S_ISDIR(entry.st_mode)) return refuse_folder(given->path, error);
  if (!S_ISREG(entry.st_mode)) return DPF_FAIL(error, DPF_ERROR_FILE, "this is not a regular file");
  DPF_TRY(check_size((size_t)entry.st_size, error));
  FILE *stream = fopen(given->path, "rb");
  if (!stream) return refuse_for_errno(error);
  const dpf_status status = read_stream(stream, (size_t)entry.st_size, given->head, model, error);
  (void)fclose(stream);
  return status;
}

/* And the models that it holds. */
static dpf_status finish_model(dpf_model *model, char *name, dpf_error *error) {
  if (model->long_range.dipole)
    DPF_TRY(finish_model((dpf_model *)model->long_range.dipole, name, error));
  for (int m = 0; m < model->member_count; m++)
    DPF_TRY(finish_model(&model->members[m], name, error));
  model->name = name;
  if (!model->members) DPF_TRY(dpf_check_model(model, error));
  dpf_model_complete(model);
  return DPF_OK;
}

static dpf_status fill_model(const dpf_load_options *given, dpf_model *model, dpf_error *error) {
  model->name = dpf_pool_take(&model->memory, strlen(given->path) + 1, 1);
  if (!model->name) return DPF_OUT_OF_MEMORY(error);
  memcpy(model->name, given->path, strlen(given->path) + 1);
  errno = 0;
  const dpf_status status =
      given->bytes ? read_bytes(given, model, error) : read_path(given, model, error);
  /* The libraries that unpack a file fail alike for a flaw in it and for lack of memory. */
  if (status != DPF_OK) return errno == ENOMEM ? DPF_OUT_OF_MEMORY(error) : status;
  if (model->long_range.dipole && !given->allow_long_range)
    return DPF_FAIL(error, DPF_ERROR_UNSUPPORTED,
                    "the model has a long-range part (DPLR), which would be left out here");
  return finish_model(model, model->name, error);
}

dpf_status dpf_model_load_with(const dpf_load_options *options, dpf_model **model,
                               dpf_error *error) {
  if (model) *model = NULL;
  DPF_REQUIRE(options && options->path && model && (options->bytes || options->size == 0), error,
              "dpf_model_load_with was given a null pointer");
  DPF_REQUIRE_KNOWN_FIELDS(dpf_load_options, options, error);
  dpf_model *fresh = calloc(1, sizeof *fresh);
  dpf_error cause;
  const fenv_t traps = dpf_suspend_traps();
  const dpf_status status = fresh ? fill_model(options, fresh, &cause) : DPF_OUT_OF_MEMORY(&cause);
  dpf_restore_traps(&traps);
  if (status != DPF_OK) {
    dpf_model_free(fresh);
    return DPF_FAIL(error, status, "%s: %s", options->path, cause.message);
  }
  *model = fresh;
  return DPF_OK;
}

dpf_status dpf_model_load(const char *path, dpf_model **model, dpf_error *error) {
  if (model) *model = NULL;
  DPF_REQUIRE(path && model, error, "dpf_model_load was given a null pointer");
  return dpf_model_load_with(&(dpf_load_options){.path = path}, model, error);
}

dpf_status dpf_model_parse(const void *bytes, size_t size, const char *name, dpf_model **model,
                           dpf_error *error) {
  if (model) *model = NULL;
  DPF_REQUIRE(model && name && (bytes || size == 0), error,
              "dpf_model_parse was given a null pointer");
  const dpf_load_options options = {.path = name, .bytes = bytes ? bytes : "", .size = size};
  return dpf_model_load_with(&options, model, error);
}
