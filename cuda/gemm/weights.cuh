// A model's tables and fitting nets, packed for the kernels.
#pragma once

#include <algorithm>

#include "gemm/gemm.cuh"
#include "gemm/operands.cuh"
#include "runtime/runtime.cuh"
#include "tables/tables.h"

namespace dpf {

// A matrix for each active type.
template <typename real, typename Unit = Mma<real>>
class PackedMatrix {
 public:
  template <typename Weight>
  void pack(const std::vector<int2> &sizes, Weight weight, cudaStream_t stream) {
    int2 capacity = {0, 0};
    for (const int2 &size : sizes)
      capacity = {std::max(capacity.x, size.x), std::max(capacity.y, size.y)};
    bool alike = true;
    for (const int2 &size : sizes) alike &= size.x == capacity.x && size.y == capacity.y;

    // Each lane's four weights, in the order of the packed blocks.
    const size_t block_count = sizes.size() * capacity.x * capacity.y;
    std::vector<Quad<double>> quads(block_count * 2 * kWarp);
    double largest = 0;
    for (size_t q = 0; q < quads.size(); q++) {
      const int lane = q % kWarp, half = q / kWarp % 2, block = static_cast<int>(q / (2 * kWarp));
      const int active_type = block / (capacity.x * capacity.y),
                x = block / capacity.y % capacity.x, y = block % capacity.y;
      for (int i = 0; i < 4 && x < sizes[active_type].x && y < sizes[active_type].y; i++) {
        quads[q][i] = weight(active_type, kBlock * x + 4 * (lane % 4) + i,
                             kBlock * y + weight_column(lane, half));
        largest = std::max(largest, fabs(quads[q][i]));
      }
    }
    const double scale = Unit::scale_for(largest);
    std::vector<uint4> packed((block_count + Matrix::spare_blocks(capacity)) * Unit::kVectors);
    for (size_t q = 0; q < quads.size(); q++) {
      for (double &value : quads[q].v) value *= scale;
      Unit::pack(quads[q].v, q % kWarp, q / kWarp % 2, &packed[q / (2 * kWarp) * Unit::kVectors]);
    }
    blocks_.upload(packed, stream);
    sizes_.upload(sizes, stream);
    matrix = {blocks_.get(), capacity, alike ? nullptr : sizes_.get(),
              static_cast<float>(1 / scale)};
  }

  Matrix matrix;

 private:
  Buffer<uint4> blocks_;
  Buffer<int2> sizes_;
};

// A matrix for each active type, and its transpose for the way back.
template <typename real>
struct Weights {
  // `sizes` gives each active type's blocks of inputs and outputs, and weight(active_type, input,
  // output, backward) its entries, padding included.
  template <typename Weight>
  void pack(std::vector<int2> sizes, Weight weight, cudaStream_t stream) {
    forward.pack(
        sizes, [&](int active_type, int x, int y) { return weight(active_type, x, y, false); },
        stream);
    for (int2 &size : sizes) std::swap(size.x, size.y);
    backward.pack(
        sizes, [&](int active_type, int x, int y) { return weight(active_type, y, x, true); },
        stream);
  }

  PackedMatrix<real> forward, backward;
};

// A vector for each active type, padded with zeros.
template <typename T>
class VectorsByType {
 public:
  template <typename Value>
  void pack(int active_count, int size, int padded_size, Value value, cudaStream_t stream) {
    std::vector<T> values(static_cast<size_t>(active_count) * padded_size);
    for (int active_type = 0; active_type < active_count; active_type++)
      for (int i = 0; i < size; i++)
        values[active_type * padded_size + i] = static_cast<T>(value(active_type, i));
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
