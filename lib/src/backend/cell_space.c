#include "backend/cell_space.h"

#include <string.h>

#include "base/buffer.h"

typedef struct {
  dpf_cell_space calls;
  dpf_buffer blocks[DPF_BLOCK_COUNT];
} host_space;

static dpf_status reserve(dpf_cell_space *self, dpf_cell_block block, size_t bytes, void **start,
                          dpf_error *error) {
  dpf_buffer *buffer =
      &((host_space *)self)->blocks[block == DPF_HOST_ATOMS_BLOCK ? DPF_ATOMS_BLOCK : block];
  DPF_TRY(dpf_reserve(buffer, bytes, 1, error));
  *start = buffer->data;
  return DPF_OK;
}

static dpf_status copy(dpf_cell_space *self, void *to, const void *from, size_t bytes,
                       dpf_error *error) {
  (void)self, (void)error;
  if (bytes > 0 && to != from) memcpy(to, from, bytes);
  return DPF_OK;
}

static void count_ghosts(const dpf_cell_arrays *arrays) {
  int *first_ghosts = arrays->first_ghosts;
  first_ghosts[0] = arrays->atoms.count;
  for (int atom = 0; atom < arrays->atoms.count; atom++) {
    dpf_count_ghosts(arrays, atom);
    first_ghosts[atom + 1] = dpf_add_counts(first_ghosts[atom], first_ghosts[atom + 1]);
  }
}

static void sum_frame(const dpf_cell_arrays *arrays, int frame) {
  double totals[DPF_FRAME_TOTALS] = {0};
  dpf_sum_frame(arrays, frame, 0, 1, totals);
  memcpy(arrays->frame_totals + (size_t)frame * DPF_FRAME_TOTALS, totals, sizeof totals);
}

static dpf_status run(dpf_cell_space *self, dpf_cell_task task, const dpf_cell_arrays *arrays,
                      dpf_error *error) {
  (void)self, (void)error;
  switch (task) {
    case DPF_COUNT_GHOSTS:
      count_ghosts(arrays);
      break;
    case DPF_LIST_IMAGES:
      for (int atom = 0; atom < arrays->atoms.count; atom++) dpf_list_images(arrays, atom);
      break;
    case DPF_PLACE_IMAGES:
      for (int image = 0; image < arrays->images.count; image++) dpf_place_image(arrays, image);
      break;
    case DPF_FOLD_IMAGES:
      for (int atom = 0; atom < arrays->atoms.count; atom++) dpf_fold_images(arrays, atom);
      break;
    case DPF_SUM_FRAMES:
      for (int frame = 0; frame < arrays->frame_count; frame++) sum_frame(arrays, frame);
      break;
  }
  return DPF_OK;
}

static dpf_status wait_for_nothing(dpf_cell_space *self, dpf_error *error) {
  (void)self, (void)error;
  return DPF_OK;
}

static void destroy(dpf_cell_space *self) {
  for (int block = 0; block < DPF_BLOCK_COUNT; block++)
    free(((host_space *)self)->blocks[block].data);
  free(self);
}

dpf_status dpf_host_cell_space_create(dpf_cell_space **space, dpf_error *error) {
  host_space *fresh = malloc(sizeof *fresh);
  if (!fresh) return DPF_OUT_OF_MEMORY(error);
  *fresh = (host_space){.calls = {reserve, copy, run, wait_for_nothing, destroy}};
  *space = &fresh->calls;
  return DPF_OK;
}
