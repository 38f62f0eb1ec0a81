// A warp's sixteen rows of T, a few blocks at a time. A block of T is four of its columns m.
#pragma once

#include "gemm/gemm.cuh"
#include "local/streamed_net/layout.cuh"

namespace dpf::DPF_STREAMED {

// Blocks of T in shared memory, where each lane can read all four columns.
class StagedBlocks {
  using Piece = Dense<real>::Piece;
  static constexpr int kPerQuad = Dense<real>::kPerQuad;

 public:
  __device__ StagedBlocks(const Dense<real> &t, int tile, uint4 *slots)
      : t_(t),
        tile_(tile),
        row_(reinterpret_cast<Piece *>(slots) + warp_index() * kBlockVectors +
             lane_index() / 4 * 4) {}

  __device__ void start_copy_of(int block, int slot) const {
    for (int p = 0; p < 2 * kPerQuad; p++)
      start_copy<Dense<real>::kSharesSectors>(
          __cvta_generic_to_shared(piece(slot, p, lane_index() % 4)),
          t_.piece(t_.first_piece(tile_), 0, block, p));
  }
  template <int kGroupsLeft>
  __device__ static void await() {
    await_own_copies<kGroupsLeft>();
    __syncwarp();
  }

  // Of the lane's row h.
  __device__ Quad<real> column(int slot, int h, int m) const {
    Quad<real> quad;
    for (int p = 0; p < kPerQuad; p++)
      reinterpret_cast<Piece *>(&quad)[p] = *piece(slot, h * kPerQuad + p, m);
    return quad;
  }

 private:
  // Columns are shuffled, so that one column of eight rows spreads over all banks.
  __device__ Piece *piece(int slot, int p, int m) const {
    return row_ + slot * kSlotVectors + p * kWarp + (m ^ lane_index() / 8);
  }

  const Dense<real> &t_;
  const int tile_;
  Piece *const row_;
};

}  // namespace dpf::DPF_STREAMED
