// Centers in the order that the kernels work on them, and their neighbors.
#pragma once

namespace dpf {

// Each active type's centers fill consecutive rows, padded so that no tile of a GEMM mixes active
// types.
struct alignas(8) Row {
  int atom;         // -1 in padding
  int active_type;  // -1 past the last active type's padding
};

constexpr int kRowsPerBlock = 4;  // where a warp takes a row

struct alignas(8) Neighbor {
  int atom;
  int place;  // its spline interval, or its slot
};

// The neighbors that a part of the descriptor keeps, handed from its first kernel to later ones.
struct NeighborRows {
  Neighbor *neighbors;  // [row][stride]
  int stride;
  int *counts;  // [row]

  __device__ Neighbor *of(int row) const { return neighbors + row * stride; }
};

}  // namespace dpf
