/* Real spherical harmonics Y[l][m], with squares that sum to 1 over m, and the rows k = 0, -1 and 1
 * of the Wigner matrices W that turn them into a frame. Signs are DeePMD-kit's: Y[1] = (y, z, -x).
 */
#ifndef DPF_GRAPH_HARMONICS_H
#define DPF_GRAPH_HARMONICS_H

#include "graph/bilinear.h"

enum { DPF_WIGNER_ROWS = 3, DPF_MOST_DEGREE = 6 };

/* W, as [coefficient][DPF_WIGNER_ROWS], for the frame along each vector. Row 0 is Y. lmax >= 1. */
dpf_array dpf_wigner_rows(dpf_builder *b, dpf_array vector, int lmax);

/* Two functions on the rotations have coefficients [coefficient][rows] of W, for the first `rows`.
 * These terms, and this grid, give `factor` times those of their product, as any grid that is fine
 * enough does. */
dpf_bilinear_terms dpf_grid_product_terms(dpf_builder *b, int lmax, int rows, double factor);

#endif
