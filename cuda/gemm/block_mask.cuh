// Which blocks of a row's moments hold anything. Neighbors gather in shells, so most do not: those
// are never written or read, and a GEMM skips the ones that none of its rows has.
#pragma once

#include "gemm/mma.cuh"

namespace dpf {

struct BlockMasks {
  static constexpr int kWords = 4, kBits = kWords * kWarp;
  Quad<unsigned> *masks;  // by row; NULL if rows are short, and so used whole
  int shift;              // a bit stands for this power of two of blocks
};

__device__ inline unsigned warp_or(unsigned bits) {
#if DPF_MMA_ARCH >= 800
  return __reduce_or_sync(kAllLanes, bits);
#else
  for (int gap = kWarp / 2; gap > 0; gap /= 2) bits |= __shfl_xor_sync(kAllLanes, bits, gap);
  return bits;
#endif
}

// A warp clears a row's blocks as it first comes to them.
template <typename real>
class RowClaims {
 public:
  // With no masks, this clears the whole row.
  __device__ RowClaims(const BlockMasks &block_masks, Quad<real> *moments, int count)
      : block_masks_(block_masks), moments_(moments) {
    if (!block_masks.masks) clear(0, count);
  }

  // Each lane names a run of moments, no longer than a block. Later lanes name earlier runs.
  __device__ void claim(int first, int last) {
    if (!block_masks_.masks) return;
    const int per_bit = kLogBlock + block_masks_.shift;
    const int low = first >> per_bit, high = last >> per_bit;
    const int last_word = __shfl_sync(kAllLanes, high, 0) / 32;
#pragma unroll 1
    for (int word = __shfl_sync(kAllLanes, low, kWarp - 1) / 32; word <= last_word; word++) {
      const auto own = [&](int bit) { return bit / 32 == word ? 1u << bit % 32 : 0; };
      unsigned fresh = warp_or(own(low) | own(high)) & ~__shfl_sync(kAllLanes, word_, word);
      if (lane_index() == word) word_ |= fresh;
      for (; fresh; fresh &= fresh - 1)
        clear((32 * word + __ffs(fresh) - 1) << per_bit, 1 << per_bit);
    }
  }
  __device__ void store(int row) const {
    if (block_masks_.masks && lane_index() < BlockMasks::kWords)
      block_masks_.masks[row][lane_index()] = word_;
  }

 private:
  static constexpr int kLogBlock = 4, kVectors = sizeof(Quad<real>) / sizeof(uint4);
  static_assert(1 << kLogBlock == kBlock);

  __device__ void clear(int first, int count) const {
#pragma unroll 1
    for (int v = lane_index(); v < count * kVectors; v += kWarp)
      reinterpret_cast<uint4 *>(moments_ + first)[v] = {};
  }

  const BlockMasks &block_masks_;
  Quad<real> *const moments_;
  unsigned word_ = 0;  // lane w holds word w of the mask
};

// A Source or Sink whose rows are moments.
template <typename Operand>
struct Sparse : Operand {
  BlockMasks block_masks;
};

template <typename Operand>
constexpr bool kIsSparse = false;
template <typename Operand>
constexpr bool kIsSparse<Sparse<Operand>> = true;

// The blocks that a GEMM goes through, along its inner dimension or its columns. The whole warp
// calls each function.
struct EveryBlock {
  static constexpr bool kSkips = false;
  int count;

  __device__ int block(int n) const { return n; }
  // Whether this lane's row of a tile has the block.
  __device__ bool has(int, int) const { return true; }
};

template <int kRows, bool kSkips_>
class UsedBlocks {
  static_assert(kRows <= kWarp);

 public:
  static constexpr bool kSkips = kSkips_;

  __device__ UsedBlocks(const BlockMasks &block_masks, int first_row, int size)
      : count(size),
        own_(block_masks.masks[first_row + lane_index() % kRows]),
        shift_(block_masks.shift) {
    if constexpr (kSkips) list_bits();
  }

  // Past the last, any block.
  __device__ int block(int n) const {
    if constexpr (!kSkips) return n;
    const int place = n >> shift_;
    const int bit = __shfl_sync(kAllLanes, listed_, place) >> 8 * (place / kWarp % 4) & 255;
    return ((bit - place) << shift_) + n;
  }
  __device__ bool has(int tile, int block) const {
    const int bit = block >> shift_;
    const unsigned word = bit < 64 ? (bit < 32 ? own_[0] : own_[1]) : bit < 96 ? own_[2] : own_[3];
    const unsigned rows = __ballot_sync(kAllLanes, word >> bit % 32 & 1);
    return rows >> (4 * tile + lane_index() / 8) % kRows & 1;
  }

  int count;

 private:
  __device__ void list_bits() {
    unsigned words[BlockMasks::kWords];
    int total = 0;
    for (int w = 0; w < BlockMasks::kWords; w++) total += __popc(words[w] = warp_or(own_[w]));
    count = total << shift_;
    for (int first = 0; first < total; first += kWarp) {
      int rank = first + lane_index(), base = 0;
      unsigned word = words[0];
      for (int w = 1; w < BlockMasks::kWords; w++) {
        if (rank < __popc(word)) break;
        rank -= __popc(word);
        word = words[w];
        base += 32;
      }
      if (rank < __popc(word)) listed_ |= (base + __fns(word, 0, rank + 1)) << first / 4;
    }
  }

  const Quad<unsigned> own_;  // of row lane % kRows
  const int shift_;
  unsigned listed_ = 0;  // byte b is the place of set bit number 32 b + lane
};

template <int kRows, bool kSkips, typename Operand>
__device__ EveryBlock blocks_of(const Operand &, int, int size) {
  return {size};
}
template <int kRows, bool kSkips, typename Operand>
__device__ UsedBlocks<kRows, kSkips> blocks_of(const Sparse<Operand> &operand, int first_row,
                                               int size) {
  return {operand.block_masks, first_row, size};
}

}  // namespace dpf
