// One attention layer's weights on the device, multiplied out as attention.cuh says.
#pragma once

#include <numeric>

#include "gemm/weights.cuh"
#include "local/descriptor/attention_center.cuh"

namespace dpf {

template <typename real>
class AttentionWeights {
 public:
  AttentionLayer<real> pack(const dpf_attention_layer &layer, int blocks, cudaStream_t stream) {
    const int width = layer.project.inputs, hidden = layer.output.inputs;
    const auto row = [&](int role, int m) {
      return (m < width ? layer.project.weights + m * kRoleCount * hidden : layer.project.bias) +
             role * hidden;
    };
    const auto overlap = [&](int left_role, int right_role) {
      return [=](int m, int n) {
        if (m > width || n > width) return 0.0;
        return std::inner_product(row(left_role, m), row(left_role, m) + hidden, row(right_role, n),
                                  0.0);
      };
    };
    const auto value_output = [&](int m, int n) {
      double sum = 0;
      for (int h = 0; m <= width && n < width && h < hidden; h++)
        sum += row(kValue, m)[h] * layer.output.weights[h * width + n];
      return sum;
    };
    const auto packed = [&](auto weight) {
      matrices_.emplace_back().pack(
          {{blocks, blocks}}, [&](int, int m, int n) { return weight(m, n); }, stream);
      return matrices_.back().matrix;
    };
    const auto bias = [&](int, int m) { return m < width ? layer.output.bias[m] : -1; };
    output_bias_.pack(1, width + 1, kBlock * blocks, bias, stream);
    return {packed(overlap(kQuery, kKey)),
            packed(overlap(kKey, kQuery)),
            {packed(overlap(kQuery, kQuery)), packed(overlap(kKey, kKey)),
             packed(overlap(kValue, kValue))},
            packed(value_output),
            packed([&](int m, int n) { return value_output(n, m); }),
            output_bias_.get(),
            {},
            {}};
  }

 private:
  std::vector<PackedMatrix<real>> matrices_;
  VectorsByType<real> output_bias_;
};

}  // namespace dpf
