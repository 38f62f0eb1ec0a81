/* Checks on arguments that the public calls share. */
#ifndef DPF_BASE_ARGUMENTS_H
#define DPF_BASE_ARGUMENTS_H

#include "base/error.h"

/* Returns from the caller with DPF_ERROR_ARGUMENT, and this message, unless `condition` holds. */
#define DPF_REQUIRE(condition, error, ...)                                     \
  do {                                                                         \
    if (!(condition)) return DPF_FAIL(error, DPF_ERROR_ARGUMENT, __VA_ARGS__); \
  } while (0)

static inline bool dpf_all_zero(const uint64_t *words, size_t bytes) {
  uint64_t any = 0;
  for (size_t w = 0; w < bytes / sizeof *words; w++) any |= words[w];
  return any == 0;
}

/* A field from a later dpforce.h must not be ignored. */
#define DPF_REQUIRE_KNOWN_FIELDS(type, given, error)                           \
  DPF_REQUIRE(dpf_all_zero((given)->reserved, sizeof(given)->reserved), error, \
              "the " #type " did not start as zeros, or has a field that needs a later dpforce")

/* Reads no array: they may lie on a GPU. */
static inline dpf_status dpf_check_atoms(const dpf_atoms *atoms, dpf_error *error) {
  DPF_REQUIRE_KNOWN_FIELDS(dpf_atoms, atoms, error);
  DPF_REQUIRE(atoms->owned_count >= 0 && atoms->owned_count <= atoms->count, error,
              "%d of %d atoms cannot be owned", atoms->owned_count, atoms->count);
  DPF_REQUIRE(atoms->count == 0 || (atoms->positions && atoms->types), error,
              "the atoms have no positions or no types");
  DPF_REQUIRE(!atoms->ids || atoms->id_size == 4 || atoms->id_size == 8, error,
              "id_size is %d, not 4 or 8", atoms->id_size);
  const dpf_list *list = atoms->list;
  if (!list) return DPF_OK;
  DPF_REQUIRE(list->centre_count >= 0 && list->centre_count <= atoms->owned_count, error,
              "the list has %d centers for %d owned atoms", list->centre_count, atoms->owned_count);
  DPF_REQUIRE(list->centre_count == 0 || (list->centres && list->row_lengths && list->rows), error,
              "the list has no centers, row lengths or rows");
  return DPF_OK;
}

static inline dpf_status dpf_check_on_host(const dpf_atoms *atoms, dpf_error *error) {
  DPF_REQUIRE(!atoms->on_device, error, "arrays in GPU memory need the GPU as the device");
  return DPF_OK;
}

#endif
