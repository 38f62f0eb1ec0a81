/* The work on cells' images that each call does where the atoms' arrays are: on the host, or on the
 * GPU. Image i < the atoms' count is atom i, moved into its cell. The ghosts follow, atom by atom.
 */
#ifndef DPF_BACKEND_CELL_SPACE_H
#define DPF_BACKEND_CELL_SPACE_H

#include <limits.h>

#include "backend/backend.h"
#include "formulas/images.h"

DPF_BEGIN_C

/* Of the atoms, or of their images. The atoms' `virials` may be NULL. */
typedef struct {
  int count;
  double *forces, *virials;
} dpf_cell_sums;

enum { DPF_FRAME_TOTALS = 10 }; /* the energy, then the virial */

typedef struct {
  const double *positions; /* the caller's */
  const int *types;
  dpf_cell_sums atoms;
  bool adds_to_forces;
  const double *atom_energies; /* these two only for DPF_SUM_FRAMES */
  double *frame_totals;        /* [frame_count][DPF_FRAME_TOTALS] */

  int frame_count; /* these four as in dpf_joined */
  int *starts, *frames, *first_ghosts;
  dpf_lattice *lattices; /* [frame_count] */

  int *owners;
  double *offsets; /* [images][3] from the owner to the image */
  double *image_positions;
  int *image_types;
  dpf_cell_sums images;
} dpf_cell_arrays;

DPF_INLINE dpf_joined dpf_joined_of(const dpf_cell_arrays *arrays) {
  const dpf_joined joined = {arrays->frame_count, arrays->starts, arrays->frames,
                             arrays->first_ghosts};
  return joined;
}

DPF_INLINE dpf_image_range dpf_range_of_atom(const dpf_cell_arrays *arrays, size_t atom) {
  return dpf_range_of_images(&arrays->lattices[arrays->frames[atom]], arrays->positions + 3 * atom);
}

/* Finds the atom's frame, and leaves terms in `first_ghosts` whose running sums belong there. */
DPF_INLINE void dpf_count_ghosts(const dpf_cell_arrays *arrays, int atom) {
  int frame = 0;
  for (int end = arrays->frame_count; end - frame > 1;) {
    const int middle = frame + (end - frame) / 2;
    if (arrays->starts[middle] <= atom) frame = middle;
    else end = middle;
  }
  arrays->frames[atom] = frame;
  const dpf_image_range range = dpf_range_of_atom(arrays, atom);
  arrays->first_ghosts[atom + 1] = dpf_ghost_count(&range);
}

/* Stays at INT_MAX, once it is there. */
DPF_INLINE int dpf_add_counts(int a, int b) { return a > INT_MAX - b ? INT_MAX : a + b; }

DPF_INLINE void dpf_list_images(const dpf_cell_arrays *arrays, int atom) {
  const dpf_lattice lattice = arrays->lattices[arrays->frames[atom]];
  const dpf_image_range range = dpf_range_of_atom(arrays, atom);
  int shift[3], ghost = arrays->first_ghosts[atom];
  for (shift[2] = range.low[2]; shift[2] <= range.high[2]; shift[2]++)
    for (shift[1] = range.low[1]; shift[1] <= range.high[1]; shift[1]++)
      for (shift[0] = range.low[0]; shift[0] <= range.high[0]; shift[0]++) {
        const size_t image = shift[0] || shift[1] || shift[2] ? ghost++ : atom;
        arrays->owners[image] = atom;
        dpf_image_offset(&lattice, &range, shift, arrays->offsets + 3 * image);
      }
}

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
  double *force = arrays->atoms.forces + 3 * atom;
  for (int c = 0; c < 3; c++)
    force[c] = (arrays->adds_to_forces ? force[c] : 0) +
               dpf_sum_over_images(arrays->first_ghosts, atom, arrays->images.forces + c, 3);
  for (int c = 0; arrays->atoms.virials && c < 9; c++)
    arrays->atoms.virials[9 * atom + c] =
        dpf_sum_over_images(arrays->first_ghosts, atom, arrays->images.virials + c, 9);
}

/* Adds one lane's share of a frame's totals. A center takes exactly what its neighbors lose, so the
 * virial is the sum over images of position times force, from any origin. */
DPF_INLINE void dpf_sum_frame(const dpf_cell_arrays *arrays, int frame, int lane, int lanes,
                              double totals[DPF_FRAME_TOTALS]) {
  const dpf_joined joined = dpf_joined_of(arrays);
  const double *origin = arrays->image_positions + 3 * (size_t)joined.starts[frame];
  for (int ghosts = 0; ghosts < 2; ghosts++) {
    const dpf_run run = dpf_run_of_frame(&joined, frame, ghosts);
    for (size_t i = (size_t)run.begin + lane; i < (size_t)run.end; i += lanes) {
      if (!ghosts) totals[0] += arrays->atom_energies[i];
      DPF_UNROLL
      for (int c = 0; c < 9; c++)
        totals[1 + c] += (arrays->image_positions[3 * i + c / 3] - origin[c / 3]) *
                         arrays->images.forces[3 * i + c % 3];
    }
  }
}

typedef enum {
  DPF_COUNT_GHOSTS, /* for each atom, and then the running sums */
  DPF_LIST_IMAGES,  /* for each atom */
  DPF_PLACE_IMAGES, /* for each image */
  DPF_FOLD_IMAGES,  /* for each atom */
  DPF_SUM_FRAMES    /* for each frame */
} dpf_cell_task;

typedef enum {
  DPF_FRAMES_BLOCK,
  DPF_IMAGES_BLOCK,
  DPF_ATOMS_BLOCK,
  DPF_HOST_ATOMS_BLOCK, /* the host's side of that, which on the host is the same memory */
  DPF_BLOCK_COUNT
} dpf_cell_block;

typedef struct dpf_cell_space dpf_cell_space;

/* Work follows the caller's earlier work, is done in order, and is complete after `wait`. */
struct dpf_cell_space {
  /* Growing loses what a block holds. */
  dpf_status (*reserve)(dpf_cell_space *self, dpf_cell_block block, size_t bytes, void **start,
                        dpf_error *error);
  /* Between the space and the host, either way. */
  dpf_status (*copy)(dpf_cell_space *self, void *to, const void *from, size_t bytes,
                     dpf_error *error);
  dpf_status (*run)(dpf_cell_space *self, dpf_cell_task task, const dpf_cell_arrays *arrays,
                    dpf_error *error);
  dpf_status (*wait)(dpf_cell_space *self, dpf_error *error);
  void (*destroy)(dpf_cell_space *self);
};

dpf_status dpf_host_cell_space_create(dpf_cell_space **space, dpf_error *error);
dpf_status dpf_gpu_cell_space_create(const dpf_setup *setup, dpf_cell_space **space,
                                     dpf_error *error);

DPF_END_C

#endif
