/* Which periodic images an atom needs, as the CPU and the GPU both find them. */
#ifndef DPF_FORMULAS_IMAGES_H
#define DPF_FORMULAS_IMAGES_H

#include <math.h>

#include "base/error.h"

/* Each entry is of one lattice vector, and is zeros where there is no period. */
typedef struct {
  double vectors[3][3];
  double reciprocals[3][3]; /* give a position's coordinates, in cells */
  double margins[3];        /* how far images reach, in cells */
} dpf_lattice;

/* An atom lies in cell `home`. Its images are `low` to `high` cells from where it lands. */
typedef struct {
  double home[3];
  int low[3], high[3];
} dpf_image_range;

/* A bad position has no images, and stays for the back end to report. The products are fused by
 * hand, so that every kernel finds the same range. */
DPF_INLINE dpf_image_range dpf_range_of_images(const dpf_lattice *lattice, const double x[3]) {
  dpf_image_range range = {{0}, {0}, {0}};
  for (int c = 0; c < 3; c++)
    if (!(fabs(x[c]) <= DPF_MAX_COORDINATE)) return range;
  for (int v = 0; v < 3; v++) {
    const double *across = lattice->reciprocals[v], margin = lattice->margins[v];
    if (margin == 0) continue;
    const double coordinate = fma(across[0], x[0], fma(across[1], x[1], fma(across[2], x[2], 0.0)));
    range.home[v] = floor(coordinate);
    const double fraction = coordinate - range.home[v];
    range.low[v] = (int)ceil(-margin - fraction);
    range.high[v] = (int)floor(1 + margin - fraction);
  }
  return range;
}

DPF_INLINE int dpf_ghost_count(const dpf_image_range *range) {
  int count = 1;
  for (int v = 0; v < 3; v++) count *= range->high[v] - range->low[v] + 1;
  return count - 1;
}

/* From the atom to its image `shift` cells from where it lands. */
DPF_INLINE void dpf_image_offset(const dpf_lattice *lattice, const dpf_image_range *range,
                                 const int shift[3], double offset[3]) {
  for (int c = 0; c < 3; c++) {
    double sum = 0;
    for (int v = 0; v < 3; v++) sum += (shift[v] - range->home[v]) * lattice->vectors[v][c];
    offset[c] = sum;
  }
}

#endif
