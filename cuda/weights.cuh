// A model's tables and fitting nets, packed for the kernels.
#pragma once

#include <algorithm>

#include "forces.cuh"
#include "product.cuh"
#include "runtime.cuh"
#include "tables.h"

namespace dpf {

// A matrix for each kind, and its transpose for the way back.
template <typename real>
class Weights {
 public:
  // `sizes` gives each kind's blocks of inputs and outputs, and weight(kind, input, output) its
  // entries, padding included.
  template <typename Weight>
  void pack(const std::vector<int2> &sizes, Weight weight, cudaStream_t stream) {
    using Unit = Mma<real>;
    int2 room = {0, 0};
    for (const int2 &size : sizes) room = {std::max(room.x, size.x), std::max(room.y, size.y)};
    const size_t kind_blocks = static_cast<size_t>(room.x) * room.y;
    std::vector<double> values(sizes.size() * kind_blocks * kBlock * kBlock);
    double largest = 0;
    for_each_block(sizes, [&](int kind, int x, int y) {
      double *block = &values[(kind * kind_blocks + x * room.y + y) * kBlock * kBlock];
      for (int i = 0; i < kBlock * kBlock; i++) {
        block[i] = weight(kind, kBlock * x + i / kBlock, kBlock * y + i % kBlock);
        largest = std::max(largest, fabs(block[i]));
      }
    });
    const double scale = Unit::scale_for(largest);

    std::vector<uint4> packed(sizes.size() * kind_blocks * Unit::kVectors);
    for (const bool back : {false, true}) {
      for_each_block(sizes, [&](int kind, int x, int y) {
        const double *block = &values[(kind * kind_blocks + x * room.y + y) * kBlock * kBlock];
        const size_t place = kind * kind_blocks + (back ? y * room.x + x : x * room.y + y);
        for (int lane = 0; lane < kWarp; lane++)
          for (int half = 0; half < 2; half++) {
            double quad[4];
            for (int i = 0; i < 4; i++) {
              const int inner = 4 * (lane % 4) + i, column = weight_column(lane, half);
              quad[i] = scale * block[back ? kBlock * column + inner : kBlock * inner + column];
            }
            Unit::pack(quad, lane, half, &packed[place * Unit::kVectors]);
          }
      });
      ways_[back].upload(packed, sizes, room, back, scale, stream);
    }
  }

  const Matrix &forward() const { return ways_[0].matrix; }
  const Matrix &back() const { return ways_[1].matrix; }

 private:
  template <typename Visit>
  static void for_each_block(const std::vector<int2> &sizes, Visit visit) {
    for (int kind = 0; kind < static_cast<int>(sizes.size()); kind++)
      for (int x = 0; x < sizes[kind].x; x++)
        for (int y = 0; y < sizes[kind].y; y++) visit(kind, x, y);
  }

  struct Way {
    Buffer<uint4> blocks;
    Buffer<int2> kind_sizes;
    Matrix matrix;

    void upload(const std::vector<uint4> &packed, std::vector<int2> sizes, int2 room, bool back,
                double scale, cudaStream_t stream) {
      bool alike = true;
      for (int2 &size : sizes) {
        alike &= size.x == room.x && size.y == room.y;
        if (back) std::swap(size.x, size.y);
      }
      if (back) std::swap(room.x, room.y);
      blocks.upload(packed, stream);
      kind_sizes.upload(sizes, stream);
      matrix = {blocks.get(), room, alike ? nullptr : kind_sizes.get(),
                static_cast<float>(1 / scale)};
    }
  } ways_[2];
};

// A vector for each kind, padded with zeros.
template <typename T>
class KindVectors {
 public:
  template <typename Value>
  void pack(int kind_count, int size, int padded_size, Value value, cudaStream_t stream) {
    std::vector<T> values(static_cast<size_t>(kind_count) * padded_size);
    for (int kind = 0; kind < kind_count; kind++)
      for (int i = 0; i < size; i++)
        values[kind * padded_size + i] = static_cast<T>(value(kind, i));
    buffer_.upload(values, stream);
    stride_ = padded_size;
  }
  T *get() const { return buffer_.get(); }
  Dense<T> dense() const { return {get(), 0, stride_}; }

 private:
  Buffer<T> buffer_;
  int stride_ = 0;
};

}  // namespace dpf
