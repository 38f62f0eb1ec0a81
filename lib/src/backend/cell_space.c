#include "backend/cell_space.h"

#include <string.h>

#include "base/buffer.h"

typedef struct {
  dpf_cell_space calls;
  dpf_buffer block;
} host_space;

static dpf_status reserve(dpf_cell_space *self, size_t bytes, void **block, dpf_error *error) {
  dpf_buffer *buffer = &((host_space *)self)->block;
  DPF_TRY(dpf_reserve(buffer, bytes, 1, error));
  *block = buffer->data;
  return DPF_OK;
}

static dpf_status copy(dpf_cell_space *self, void *to, const void *from, size_t bytes,
                       dpf_error *error) {
  (void)self, (void)error;
  if (bytes > 0) memcpy(to, from, bytes);
  return DPF_OK;
}

static dpf_status place(dpf_cell_space *self, const dpf_cell_arrays *arrays, dpf_error *error) {
  (void)self, (void)error;
  for (int image = 0; image < arrays->images.count; image++) dpf_place_image(arrays, image);
  return DPF_OK;
}

static dpf_status fold(dpf_cell_space *self, const dpf_cell_arrays *arrays, dpf_error *error) {
  (void)self, (void)error;
  for (int atom = 0; atom < arrays->atoms.count; atom++) dpf_fold_images(arrays, atom);
  return DPF_OK;
}

static void destroy(dpf_cell_space *self) {
  free(((host_space *)self)->block.data);
  free(self);
}

dpf_status dpf_host_cell_space_create(dpf_cell_space **space, dpf_error *error) {
  host_space *fresh = malloc(sizeof *fresh);
  if (!fresh) return DPF_OUT_OF_MEMORY(error);
  *fresh = (host_space){.calls = {reserve, copy, place, fold, destroy}};
  *space = &fresh->calls;
  return DPF_OK;
}
