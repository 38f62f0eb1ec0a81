// A warp's tile times a panel of weights from the stream, and where the tile's values wait between
// products. A lane reads back only what it wrote, so no warp waits for another.
#pragma once

#include "gemm/tiles.cuh"
#include "local/streamed_net/layout.cuh"

namespace dpf::DPF_STREAMED {

using Left = Mma<real>::Left;

struct Panel {
  real sums[kColumns][2][4];

  __device__ real &at(int n, int h, int i) { return sums[n][i / 2][2 * h + i % 2]; }
  template <typename Body>
  __device__ void each(Body body) {
#pragma unroll
    for (int e = 0; e < 8 * kColumns; e++) body(e / 8, e / 4 % 2, e % 4);
  }
  __device__ void clear() {
    each([&](int n, int h, int i) { at(n, h, i) = 0; });
  }
};

// Blocks in the order of the lanes, in global or shared memory.
class LaneBlocks {
  static constexpr int kPieces = kBlockVectors / kWarp;

 public:
  __device__ explicit LaneBlocks(uint4 *first) : own_(first + lane_index()) {}

  // In double, a piece has one column of both rows, as the tensor cores take them.
  __device__ void store(int block, const Fragment<double> &values) const {
    for (int i = 0; i < 4; i++)
      *reinterpret_cast<double2 *>(piece(block, i)) = {values.row[0][i], values.row[1][i]};
  }
  __device__ void load(int block, Fragment<double> &values) const {
    for (int i = 0; i < 4; i++) {
      const double2 pair = *reinterpret_cast<const double2 *>(piece(block, i));
      values.row[0][i] = pair.x;
      values.row[1][i] = pair.y;
    }
  }
  template <typename Block>
  __device__ void store(int block, const Block &values) const {
    uint4 pieces[kPieces];
    memcpy(pieces, &values, sizeof pieces);
    for (int p = 0; p < kPieces; p++) *piece(block, p) = pieces[p];
  }
  template <typename Block>
  __device__ void load(int block, Block &values) const {
    uint4 pieces[kPieces];
    for (int p = 0; p < kPieces; p++) pieces[p] = *piece(block, p);
    memcpy(&values, pieces, sizeof pieces);
  }
  __device__ void prefetch(int first, int count) const {
    dpf::prefetch(own_ - lane_index() + first * kBlockVectors, count * kBlockVectors);
  }
  template <typename Block = Fragment<real>>
  __device__ Block get(int block) const {
    Block values;
    load(block, values);
    return values;
  }

 private:
  __device__ uint4 *piece(int block, int p) const {
    return own_ + block * kBlockVectors + p * kWarp;
  }

  uint4 *own_;
};

__device__ inline LaneBlocks kept_by(const Arguments &net, int tile, int which) {
  const size_t first = size_t{1} * tile * (kFirstSlopes + net.layer_count - 1) + which;
  return LaneBlocks(net.kept + first * net.widest * kBlockVectors);
}

// A layer's inputs, or on the way back the gradient by its sums, while the next are made from them.
// They can be replaced only once the last panel has been multiplied.
class Inputs {
 public:
  __device__ Inputs(const Arguments &net, int tile, uint4 *slots)
      : net_(net), tile_(tile), on_chip_(slots + warp_index() * kBlockVectors) {}

  __device__ Left get(int block) const {
    return on_chip_.get<Left>(kReaderWarps * min(block, count - 1));
  }
  __device__ void put_next(int block, const Fragment<real> &values, bool in_last_panel) const {
    const Left left =
        Mma<real>::left({{scaled(values.row[0], kScale), scaled(values.row[1], kScale)}});
    if (in_last_panel) on_chip_.store(kReaderWarps * block, left);
    else kept_by(net_, tile_, kNextInputs).store(block, left);
  }
  __device__ void turn(int next_count) {
    count = next_count;
    for_blocks<real>(
        (count - 1) / kColumns * kColumns,
        [&](int block) { return kept_by(net_, tile_, kNextInputs).get<Left>(block); },
        [&](int block, const Left &left) { on_chip_.store(kReaderWarps * block, left); });
  }

  int count = 0;

 private:
  const Arguments &net_;
  const int tile_;
  const LaneBlocks on_chip_;
};

// Adds a group of rows within the tensor cores, or without `adds` replaces the sums.
template <int kRows>
__device__ void add_inside(const Mma<float>::Left (&lefts)[kRows], WeightStream &stream, bool adds,
                           float (&sums)[kColumns][2][4]) {
  using Unit = WarpgroupMma;
  const uint4 *weights[kRows];
  for (int r = 0; r < kRows; r++)
    weights[r] = r % kRowsInStage ? weights[r - 1] + kColumns * kBlockVectors : stream.acquire();
  Unit::begin();
  for (int r = 0; r < kRows; r++) Unit::add_low(lefts[r], weights[r], sums, adds || r > 0);
  for (int r = 0; r < kRows; r++) Unit::add_high(lefts[r], weights[r], sums);
  Unit::commit();
  Unit::await<0>();
  Unit::settle(sums);
  for (int r = 0; r < kRows; r += kRowsInStage) stream.release();
}

// As in Mma::add, the running sums stay outside the tensor cores.
template <int kRows>
__device__ void add_group(const Mma<float>::Left (&lefts)[kRows], WeightStream &stream, int,
                          float (&sums)[kColumns][2][4]) {
  float parts[kColumns][2][4];
  add_inside(lefts, stream, false, parts);
#pragma unroll
  for (int e = 0; e < 8 * kColumns; e++)
    sums[e / 8][e / 4 % 2][e % 4] += parts[e / 8][e / 4 % 2][e % 4];
}

// Columns from `columns` on are left out where a branch is worth it.
__device__ inline void add_group(const Mma<double>::Left (&left)[1], WeightStream &stream,
                                 int columns, double (&sums)[kColumns][2][4]) {
  const uint4 *weights = stream.acquire_in_place_of_last();
  const auto add = [&](int first, int end) {
#pragma unroll
    for (int n = first; n < end; n++)
      add_whole_block(left[0], Mma<double>::right(weights + n * kBlockVectors), sums[n]);
  };
  add(0, 4);
  if (columns <= 4) return;
  add(4, 6);
  if (columns <= 6) return;
  add(6, 7);
  if (columns > 7) add(7, 8);
}

__device__ inline void add_product(const Inputs &inputs, WeightStream &stream, int columns,
                                   Panel &panel) {
  if constexpr (kMixed) {
#pragma unroll 1
    for (int first = 0; first < inputs.count; first += kRowsInGroup) {
      Left lefts[kRowsInGroup];
      for (int r = 0; r < kRowsInGroup; r++) lefts[r] = inputs.get(first + r);
      add_group(lefts, stream, columns, panel.sums);
    }
  } else {
    Left even[kRowsInGroup] = {inputs.get(0)}, odd[kRowsInGroup];
#pragma unroll 1
    for (int block = 0; block < inputs.count; block += 2) {
      odd[0] = inputs.get(block + 1);
      add_group(even, stream, columns, panel.sums);
      if (block + 1 == inputs.count) break;
      even[0] = inputs.get(block + 2);
      add_group(odd, stream, columns, panel.sums);
    }
    stream.release_last();
  }
}

}  // namespace dpf::DPF_STREAMED
