// Sixteen rows of an array in a warp's registers, times weights, and through an activation.
#pragma once

#include "gemm/mma.cuh"
#include "graph/op_rows.cuh"

namespace dpf::graph {

// A lane's share of a 16 x 16 block of sums: four columns of two rows, as in mma.cuh.
template <typename real>
struct SumBlock {
  real halves[2][4];
  __device__ real &at(int row, int column) { return halves[column / 2][2 * row + column % 2]; }
  __device__ void operator+=(const SumBlock &other) {
    for (int i = 0; i < 8; i++) halves[i / 4][i % 4] += other.halves[i / 4][i % 4];
  }
};

template <typename real>
struct Multiplier;

template <>
struct Multiplier<double> {
  using Left = Fragment<double>;
  using Packed = Fragment<double>;

  __device__ static Left left(const Piece<double, 4> &upper, const Piece<double, 4> &lower) {
    return {
        {{{upper[0], upper[1], upper[2], upper[3]}}, {{lower[0], lower[1], lower[2], lower[3]}}}};
  }
  __device__ static void add(const Left &left, const Packed &right, SumBlock<double> &sums) {
    Mma<double>::add_short(left, right, sums.halves);
  }
};

// As Mma<float>, for arrays of unknown size. A low part is scaled up by itself, and meets weights
// that are scaled down, so that values from 1e-4 to 6e4 keep 22 bits and the rest is good to 2e-11.
template <>
struct Multiplier<float> {
  using Left = Mma<float>::Left;
  using Packed = Mma<float>::Right;
  static constexpr float kLowScale = 2048;

  __device__ static Left left(const Piece<float, 4> &upper, const Piece<float, 4> &lower) {
    Left split;
    for (int r = 0; r < 4; r++) {
      const Piece<float, 4> &row = r % 2 ? lower : upper;
      const float x = row[r / 2 * 2], y = row[r / 2 * 2 + 1];
      const __half2 high = __floats2half2_rn(x, y);
      const float2 kept = __half22float2(high);
      split.high[r] = Mma<float>::bits(high);
      split.low[r] =
          Mma<float>::bits(__floats2half2_rn((x - kept.x) * kLowScale, (y - kept.y) * kLowScale));
    }
    return split;
  }
  __device__ static void add(const Left &left, const Packed &right, SumBlock<float> &sums) {
    const auto shrunk = [](unsigned pair) {
      return Mma<float>::bits(
          __hmul2(reinterpret_cast<__half2 &>(pair), __float2half2_rn(1 / kLowScale)));
    };
    for (int half = 0; half < 2; half++) {
      const uint4 parts = right.half[half];
      Mma<float>::add_halves(left.low, {shrunk(parts.x), shrunk(parts.y)}, sums.halves[half]);
      Mma<float>::add_halves(left.high, {parts.z, parts.w}, sums.halves[half]);
      Mma<float>::add_halves(left.high, {parts.x, parts.y}, sums.halves[half]);
    }
  }
};

// Packed as PackedMatrix leaves them.
struct WeightBlocks {
  const uint4 *blocks;
  int inputs, outputs;  // in blocks
  float unscale;

  template <typename real>
  __device__ const uint4 *block(int input, int output) const {
    return blocks + (input * outputs + output) * Mma<real>::kVectors;
  }
};

// SiLU or SiLUT.
template <typename real>
struct Silu {
  dpf_activation activation;

  explicit Silu(const dpf_activation &given) : activation(given) {}
  __device__ Silu held() const { return *this; }
  __device__ real operator()(real x, real &slope) const {
    return dpf_activate(&activation, x, &slope);
  }
};

// Both stretches take one sigmoid, since tanh(u) = 2 sigmoid(2 u) - 1.
template <>
struct Silu<float> {
  float threshold, rate, offset, floor, steepness;

  explicit Silu(const dpf_activation &given)
      : threshold(given.kind == DPF_SILUT ? given.threshold : INFINITY),
        rate(-2 * M_LOG2E * given.steepness),
        offset(2 * M_LOG2E * given.steepness * given.threshold),
        floor(given.height - 1),
        steepness(4 * given.steepness) {}

  // A copy that stays in registers. The compiler would otherwise fetch a member for each use.
  __device__ Silu held() const {
    Silu copy = *this;
    for (float *member : {&copy.rate, &copy.offset, &copy.floor, &copy.steepness})
      *member += threadIdx.y;  // which is 0
    return copy;
  }

  __device__ float operator()(float x, float &slope) const {
    const bool capped = x >= threshold;
    const float exponent = capped ? fmaf(x, rate, offset) : x * -static_cast<float>(M_LOG2E);
    float power, sigmoid;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(exponent));
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(sigmoid) : "f"(power + 1));
    const float spread = fmaf(-sigmoid, sigmoid, sigmoid);
    slope = capped ? steepness * spread : fmaf(x, spread, sigmoid);
    return capped ? fmaf(2, sigmoid, floor) : x * sigmoid;
  }
};

}  // namespace dpf::graph
