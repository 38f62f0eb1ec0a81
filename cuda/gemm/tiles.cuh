// Matrices with a row for each of one center's slots.
#pragma once

#include "gemm/gemm.cuh"
#include "gemm/operands.cuh"

namespace dpf {

// A lane's four columns of a row.
struct Place {
  int tile, block, row;
};

// [tile of 16 rows][block of 16 columns], in shared or global memory.
template <typename real>
struct Tiles {
  real *data;
  int blocks;

  // Within a block, runs of eight are shuffled so that rows and columns alike spread over all
  // banks.
  __device__ real &at(int tile, int block, int row, int column) const {
    const int run = (row % 2 * 2 + column / 8) ^ (row / 4);
    return data[(tile * blocks + block) * kBlock * kBlock + row / 2 * 32 + 8 * run + column % 8];
  }
  __device__ Quad<real> &quad(const Place &place) const {
    return quad(place.tile, place.block, place.row);
  }
  __device__ Quad<real> &quad(int tile, int block, int row) const {
    return reinterpret_cast<Quad<real> &>(at(tile, block, row, 4 * (lane_index() % 4)));
  }
  __device__ Fragment<real> load(int tile, int block) const {
    return {{quad(tile, block, lane_index() / 4), quad(tile, block, lane_index() / 4 + 8)}};
  }
  __device__ void store(int tile, int block, const Fragment<real> &values) const {
    for (int h = 0; h < 2; h++) quad(tile, block, lane_index() / 4 + 8 * h) = values.row[h];
  }
  __device__ void prefetch_tile(int tile) const {
    prefetch(&at(tile, 0, 0, 0), blocks * kBlock * kBlock);
  }
};

// Calls body(h, i) for each of a lane's values in a fragment.
template <typename Body>
__device__ void for_fragment(Body body) {
#pragma unroll
  for (int e = 0; e < 8; e++) body(e / 4, e % 4);
}

// A lane's four entries of a vector that is padded to whole blocks.
template <typename real>
__device__ Quad<real> quad_of(const real *vector, int block) {
  return reinterpret_cast<const Quad<real> *>(vector + kBlock * block)[lane_index() % 4];
}

// Calls use(block, fetch(block)) for each block, with many fetches under way at once.
template <typename real, typename Fetch, typename Use>
__device__ void for_blocks(int count, Fetch fetch, Use use) {
  constexpr int kBatch = 32 / sizeof(real);
#pragma unroll 1
  for (int first = 0; first < count; first += kBatch) {
    decltype(fetch(0)) fetched[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; i++) fetched[i] = fetch(min(first + i, count - 1));
#pragma unroll
    for (int i = 0; i < kBatch; i++)
      if (first + i < count) use(first + i, fetched[i]);
  }
}

}  // namespace dpf
