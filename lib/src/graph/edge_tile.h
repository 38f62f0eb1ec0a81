/* How DPF_CONVOLUTION keeps a tile of edges in a thread block's shared memory. A warp has a block
 * of channels, its *group*, for a block of edges. */
#ifndef DPF_GRAPH_EDGE_TILE_H
#define DPF_GRAPH_EDGE_TILE_H

#include "graph/ops.h"

enum { DPF_TILE_BLOCK = 16 };

/* A multiprocessor has the registers for this many warps. */
#define DPF_TILE_WARPS(lmax) ((lmax) < 3 ? 16 : (lmax) == 3 ? 12 : 8)
/* A rank's matrices for m = 0 and |m| = 1, [from][to], padded to a multiple of 4. */
#define DPF_MIXING_ENTRIES(lmax) ((((lmax) + 1) * ((lmax) + 1) + (lmax) * (lmax) + 3) / 4 * 4)

/* Of the table, and of what is added to it. */
DPF_INLINE int dpf_radial_width(dpf_fused_sizes sizes) {
  return sizes.ranks ? sizes.ranks * DPF_MIXING_ENTRIES(sizes.lmax)
                     : (sizes.lmax + 1) * sizes.channels;
}

/* Where the parts of an edge's row start, in floats. */
typedef struct {
  int wigner, radial, slopes, totals, atoms, end;
} dpf_tile_row;

/* The features come first, as [group][3 lmax + 2][DPF_TILE_BLOCK]. Rows are an odd number of blocks
 * long, which keeps two edges' features in different banks. */
DPF_INLINE dpf_tile_row dpf_tile_row_of(dpf_fused_sizes sizes) {
  dpf_tile_row row;
  row.wigner = (3 * sizes.lmax + 2) * sizes.channels;
  row.radial = row.wigner + (5 * dpf_coefficient_count(sizes.lmax) - 1) / 4 * 4;
  row.slopes = row.radial + dpf_radial_width(sizes);
  row.totals = row.slopes + dpf_radial_width(sizes);
  row.atoms = row.totals + 4 * sizes.channels / DPF_TILE_BLOCK;
  row.end = ((row.atoms + 4 + DPF_TILE_BLOCK - 1) / DPF_TILE_BLOCK | 1) * DPF_TILE_BLOCK;
  return row;
}

#endif
