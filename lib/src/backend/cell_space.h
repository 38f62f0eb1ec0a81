/* The work on a cell's images that each call does where the caller's arrays are: on the host, or
 * on the GPU. */
#ifndef DPF_BACKEND_CELL_SPACE_H
#define DPF_BACKEND_CELL_SPACE_H

#include "backend/backend.h"

DPF_BEGIN_C

/* Of the atoms, or of their images. The atoms' `virials` may be NULL. */
typedef struct {
  int count;
  double *forces, *virials;
} dpf_cell_sums;

typedef struct {
  const double *positions; /* the caller's */
  const int *types;
  dpf_cell_sums atoms;

  int *owners, *first_ghosts; /* as in dpf_images */
  double *offsets;
  double *image_positions;
  int *image_types;
  dpf_cell_sums images;
} dpf_cell_arrays;

DPF_INLINE void dpf_place_image(const dpf_cell_arrays *arrays, size_t image) {
  const size_t owner = arrays->owners[image];
  arrays->image_types[image] = arrays->types[owner];
  for (int c = 0; c < 3; c++) {
    arrays->image_positions[3 * image + c] =
        arrays->positions[3 * owner + c] + arrays->offsets[3 * image + c];
    arrays->images.forces[3 * image + c] = 0;
  }
}

DPF_INLINE double dpf_sum_over_images(const int *first_ghosts, size_t atom, const double *column,
                                      size_t width) {
  double sum = column[width * atom];
  for (int ghost = first_ghosts[atom]; ghost < first_ghosts[atom + 1]; ghost++)
    sum += column[width * ghost];
  return sum;
}

DPF_INLINE void dpf_fold_images(const dpf_cell_arrays *arrays, size_t atom) {
  for (int c = 0; c < 3; c++)
    arrays->atoms.forces[3 * atom + c] +=
        dpf_sum_over_images(arrays->first_ghosts, atom, arrays->images.forces + c, 3);
  for (int c = 0; arrays->atoms.virials && c < 9; c++)
    arrays->atoms.virials[9 * atom + c] =
        dpf_sum_over_images(arrays->first_ghosts, atom, arrays->images.virials + c, 9);
}

typedef struct dpf_cell_space dpf_cell_space;

/* Each call follows the caller's earlier work, and returns when its own is complete. */
struct dpf_cell_space {
  /* The space's one block of memory. Growing loses what it holds. */
  dpf_status (*reserve)(dpf_cell_space *self, size_t bytes, void **block, dpf_error *error);
  /* Between the space and the host, either way. */
  dpf_status (*copy)(dpf_cell_space *self, void *to, const void *from, size_t bytes,
                     dpf_error *error);
  /* dpf_place_image for each image, and dpf_fold_images for each atom. */
  dpf_status (*place)(dpf_cell_space *self, const dpf_cell_arrays *arrays, dpf_error *error);
  dpf_status (*fold)(dpf_cell_space *self, const dpf_cell_arrays *arrays, dpf_error *error);
  void (*destroy)(dpf_cell_space *self);
};

dpf_status dpf_host_cell_space_create(dpf_cell_space **space, dpf_error *error);
dpf_status dpf_gpu_cell_space_create(const dpf_setup *setup, dpf_cell_space **space,
                                     dpf_error *error);

DPF_END_C

#endif
