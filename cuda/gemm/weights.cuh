// A model's tables and fitting nets, packed for the kernels.
#pragma once

#include <algorithm>

#include "gemm/gemm.cuh"
#include "gemm/operands.cuh"
#include "runtime/runtime.cuh"
#include "tables/tables.h"

namespace dpf {

// A matrix for each kind.
template <typename real>
class PackedMatrix {
 public:
  template <typename Weight>
  void pack(const std::vector<int2> &sizes, Weight weight, cudaStream_t stream) {
    using Unit = Mma<real>;
    int2 room = {0, 0};
    for (const int2 &size : sizes) room = {std::max(room.x, size.x), std::max(room.y, size.y)};
    bool alike = true;
    for (const int2 &size : sizes) alike &= size.x == room.x && size.y == room.y;

    // Each lane's four weights, in the order of the packed blocks.
    const size_t block_count = sizes.size() * room.x * room.y;
    std::vector<Quad<double>> quads(block_count * 2 * kWarp);
    double largest = 0;
    for (size_t q = 0; q < quads.size(); q++) {
      const int lane = q % kWarp, half = q / kWarp % 2, block = static_cast<int>(q / (2 * kWarp));
      const int kind = block / (room.x * room.y), x = block / room.y % room.x, y = block % room.y;
      for (int i = 0; i < 4 && x < sizes[kind].x && y < sizes[kind].y; i++) {
        quads[q][i] =
            weight(kind, kBlock * x + 4 * (lane % 4) + i, kBlock * y + weight_column(lane, half));
        largest = std::max(largest, fabs(quads[q][i]));
      }
    }
    const double scale = Unit::scale_for(largest);
    std::vector<uint4> packed((block_count + Matrix::spare_blocks(room)) * Unit::kVectors);
    for (size_t q = 0; q < quads.size(); q++) {
      for (double &value : quads[q].v) value *= scale;
      Unit::pack(quads[q].v, q % kWarp, q / kWarp % 2, &packed[q / (2 * kWarp) * Unit::kVectors]);
    }
    blocks_.upload(packed, stream);
    sizes_.upload(sizes, stream);
    matrix = {blocks_.get(), room, alike ? nullptr : sizes_.get(), static_cast<float>(1 / scale)};
  }

  Matrix matrix;

 private:
  Buffer<uint4> blocks_;
  Buffer<int2> sizes_;
};

// A matrix for each kind, and its transpose for the way back.
template <typename real>
struct Weights {
  // `sizes` gives each kind's blocks of inputs and outputs, and weight(kind, input, output, back)
  // its entries, padding included.
  template <typename Weight>
  void pack(std::vector<int2> sizes, Weight weight, cudaStream_t stream) {
    forward.pack(
        sizes, [&](int kind, int x, int y) { return weight(kind, x, y, false); }, stream);
    for (int2 &size : sizes) std::swap(size.x, size.y);
    back.pack(
        sizes, [&](int kind, int x, int y) { return weight(kind, y, x, true); }, stream);
  }

  PackedMatrix<real> forward, back;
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
