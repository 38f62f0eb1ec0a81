/* Which periodic images a cell's atoms need. */
#ifndef DPF_API_IMAGES_H
#define DPF_API_IMAGES_H

#include "base/buffer.h"

/* Image i < atom count is atom i, moved into the cell. The ghosts follow, atom by atom.
 * All zeros is empty. */
typedef struct {
  int count;
  dpf_buffer owners;       /* int [count] */
  dpf_buffer offsets;      /* double [count][3]: from the owner to the image */
  dpf_buffer first_ghosts; /* int [atom count + 1] */
} dpf_images;

/* Finds all images within `reach` of the cell, and some more. The positions are on the host. */
dpf_status dpf_find_images(const double vectors[3][3], const double *positions, int atom_count,
                           double reach, dpf_images *images, dpf_error *error);
void dpf_images_free(dpf_images *images);

#endif
