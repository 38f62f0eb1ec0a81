// One attention layer's weights on the device, multiplied out as attention.cuh says.
#pragma once

#include <numeric>

#include "gemm/weights.cuh"
#include "local/descriptor/attention_center.cuh"

namespace dpf {

template <typename real>
class AttentionWeights {
 public:
  AttentionLayer<real> pack(const dpf_attention_layer &layer, bool normalise, int blocks,
                            cudaStream_t stream) {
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
    const auto unit_factor = [&](int role) {
      return normalise ? 1 / gain(width + 1, hidden, [&](int m, int h) { return row(role, m)[h]; })
                       : 1;
    };
    const float output_gain = gain(width + 1, width, value_output);
    const OperandScales scales = {
        kScale / gain(width + 1, width + 1, overlap(kQuery, kKey)),
        kSmallScale / unit_factor(kValue), kSmallScale / output_gain,
        kTinyScale / (output_gain * unit_factor(kValue) * unit_factor(kQuery) * unit_factor(kKey))};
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
            scales,
            {},
            {}};
  }

 private:
  // By how much a matrix lengthens a vector, in the mean. A power of two, so scaling is exact.
  template <typename Entry>
  static float gain(int rows, int columns, Entry entry) {
    double squares = 0;
    for (int i = 0; i < rows * columns; i++) squares += pow(entry(i / columns, i % columns), 2);
    return squares > 1e-20 ? static_cast<float>(exp2(round(log2(squares / rows) / 2))) : 1;
  }

  std::vector<PackedMatrix<real>> matrices_;
  VectorsByType<real> output_bias_;
};

}  // namespace dpf
