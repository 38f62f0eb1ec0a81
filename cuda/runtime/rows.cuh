// Centres in the order that the kernels work on them, and their neighbours.
#pragma once

namespace dpf {

// Each kind's centres fill consecutive rows, padded so that no tile of a product mixes kinds.
struct alignas(8) Row {
  int atom;  // -1 in padding
  int kind;  // -1 past the last kind's padding
};

constexpr int kRowsPerBlock = 4;  // where a warp takes a row

struct alignas(8) Neighbor {
  int atom;
  int place;  // its spline interval, or its slot
};

// The neighbours that a part of the descriptor keeps, handed from its first kernel to later ones.
struct NeighborRows {
  Neighbor *neighbors;  // [row][stride]
  int stride;
  int *counts;  // [row]

  __device__ Neighbor *of(int row) const { return neighbors + row * stride; }
};

}  // namespace dpf
