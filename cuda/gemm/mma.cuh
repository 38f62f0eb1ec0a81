// One warp's product of two 16 x 16 blocks, on tensor cores where the card has them.
//
// Lane (g, t) = (lane / 4, lane % 4) holds columns 4t to 4t + 3 of rows g and g + 8, of the left
// block and of the sum alike. The hardware orders columns otherwise; packing the weights to match
// makes up for that.
#pragma once

#include <cuda_fp16.h>

#include "gemm/volta.cuh"

// Defining this lets a new card test an old card's code.
#if !defined(DPF_MMA_ARCH) && defined(__CUDA_ARCH__)
#define DPF_MMA_ARCH __CUDA_ARCH__
#elif !defined(DPF_MMA_ARCH)
#define DPF_MMA_ARCH 0
#endif

namespace dpf {

constexpr int kBlock = 16;

template <typename real>
struct Fragment {
  Quad<real> row[2];
};

// Half `half` of a block of weights has eight of its columns. Lane (g, t) holds rows 4t to 4t + 3
// of this one.
__host__ __device__ constexpr int weight_column(int lane, int half) {
  return 4 * (lane / 8) + 2 * half + lane / 4 % 2;
}

// The same product by shuffles, for cards without FP64 tensor cores.
__device__ inline void emulate_product(const Fragment<double> &a, const Quad<double> &b,
                                       double (&sum)[4]) {
  const int lane = lane_index();
#pragma unroll 1
  for (int t = 0; t < 4; t++)
    for (int i = 0; i < 4; i++)
      for (int e = 0; e < 2; e++) {
        const double right = __shfl_sync(kAllLanes, b[i], 4 * (2 * (lane % 4) + e) + t);
        for (int h = 0; h < 2; h++)
          sum[2 * h + e] += __shfl_sync(kAllLanes, a.row[h][i], lane / 4 * 4 + t) * right;
      }
}

// `add` multiplies several tiles by one block of weights, into sums[tile][column][half], each of
// which is {row g: two columns, row g + 8: two columns}. `add_short` takes one tile, for rows of a
// few blocks. A value that many products read is kept as `encode` leaves it.
template <typename real>
struct Mma;

template <>
struct Mma<double> {
  using Left = Fragment<double>;
  using Right = Fragment<double>;
  static constexpr int kVectors = 4 * kWarp;  // 16-byte pieces in a block of weights

  static double scale_for(double) { return 1; }
  static void pack(const double (&weights)[4], int lane, int half, uint4 *block) {
    for (int v = 0; v < 2; v++) memcpy(block + (2 * half + v) * kWarp + lane, weights + 2 * v, 16);
  }
  __device__ static Left left(const Fragment<double> &values) { return values; }
  __device__ static Fragment<double> values_of(const Left &left, float) { return left; }
  __device__ static Quad<double> encode(const Quad<double> &values) { return values; }
  __device__ static Quad<double> decode(const Quad<double> &values) { return values; }
  __device__ static Left encoded_left(const Fragment<double> &values) { return values; }
  __device__ static Right encoded_right(const Fragment<double> &values) { return values; }
  __device__ static Right right(const uint4 *block) {
    const auto *pairs = reinterpret_cast<const double2 *>(block) + lane_index();
    Right packed;
    for (int half = 0; half < 2; half++) {
      const double2 low = pairs[2 * half * kWarp], high = pairs[(2 * half + 1) * kWarp];
      packed.row[half] = {{low.x, low.y, high.x, high.y}};
    }
    return packed;
  }
  template <int kTiles, int kColumns>
  __device__ static void add(const Left (&left)[kTiles], const Right &right,
                             double (&sums)[kTiles][kColumns][2][4], int column) {
    for (int i = 0; i < 4; i += 2)
      for (int t = 0; t < kTiles; t++)
        for (int half = 0; half < 2; half++)
          add_half(left[t], right.row[half], i, sums[t][column][half]);
  }
  __device__ static void add_short(const Left &left, const Right &right, double (&sums)[2][4]) {
    for (int i = 0; i < 4; i += 2)
      for (int half = 0; half < 2; half++) add_half(left, right.row[half], i, sums[half]);
  }

 private:
  // Takes values i and i + 1 of each lane.
  __device__ static void add_half(const Left &a, const Quad<double> &b, int i, double (&sum)[4]) {
#if DPF_MMA_ARCH >= 900
    asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
        "{%0,%1,%2,%3};"
        : "+d"(sum[0]), "+d"(sum[1]), "+d"(sum[2]), "+d"(sum[3])
        : "d"(a.row[0][i]), "d"(a.row[1][i]), "d"(a.row[0][i + 1]), "d"(a.row[1][i + 1]), "d"(b[i]),
          "d"(b[i + 1]));
#elif DPF_MMA_ARCH >= 800
    for (int k = i; k < i + 2; k++)
      for (int h = 0; h < 2; h++)
        asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
            : "+d"(sum[2 * h]), "+d"(sum[2 * h + 1])
            : "d"(a.row[h][k]), "d"(b[k]));
#else
    if (i == 0) emulate_product(a, b, sum);
#endif
  }
};

// A float is a high and a low FP16 part, and a product is the three largest of the four terms.
// Both operands are scaled up first, so that their low parts keep their bits.
template <>
struct Mma<float> {
  struct Left {
    unsigned high[4], low[4];
  };
  struct Right {
    uint4 half[2];
  };
  static constexpr int kVectors = 2 * kWarp;

  static double scale_for(double largest) {
    return largest > 1e-20 ? exp2(14 - ceil(log2(largest))) : 1;
  }
  static void pack(const double (&weights)[4], int lane, int half, uint4 *block) {
    __half_raw parts[8];
    for (int i = 0; i < 4; i++) {
      const __half high = __float2half_rn(static_cast<float>(weights[i]));
      parts[i] = high;
      parts[4 + i] = __float2half_rn(static_cast<float>(weights[i] - __half2float(high)));
    }
    memcpy(block + half * kWarp + lane, parts, sizeof parts);
  }
  __device__ static unsigned bits(__half2 pair) { return reinterpret_cast<unsigned &>(pair); }
  __device__ static Left left(const Fragment<float> &values) {
    Left split;
    for (int r = 0; r < 4; r++) {
      const float x = values.row[r % 2][r / 2 * 2], y = values.row[r % 2][r / 2 * 2 + 1];
      const __half2 high = __floats2half2_rn(x, y);
      const float2 kept = __half22float2(high);
      split.high[r] = bits(high);
      split.low[r] = bits(__floats2half2_rn(x - kept.x, y - kept.y));
    }
    return split;
  }
  // Undoes `left`, and a scale that came before it.
  __device__ static Fragment<float> values_of(Left left, float scale) {
    Fragment<float> values;
    for (int r = 0; r < 4; r++) {
      const float2 high = __half22float2(reinterpret_cast<__half2 &>(left.high[r]));
      const float2 low = __half22float2(reinterpret_cast<__half2 &>(left.low[r]));
      values.row[r % 2][r / 2 * 2] = (high.x + low.x) * (1 / scale);
      values.row[r % 2][r / 2 * 2 + 1] = (high.y + low.y) * (1 / scale);
    }
    return values;
  }
  // Both parts in the bits of one float.
  __device__ static Quad<float> encode(Quad<float> values) {
    const Left split = left({{values, values}});
    for (int i = 0; i < 4; i++)
      values[i] = __uint_as_float(
          __byte_perm(split.high[i / 2 * 2], split.low[i / 2 * 2], i % 2 ? kUppers : kLowers));
    return values;
  }
  __device__ static Quad<float> decode(Quad<float> values) {
    for (int i = 0; i < 4; i++) {
      const float2 parts = __half22float2(reinterpret_cast<__half2 &>(values[i]));
      values[i] = parts.x + parts.y;
    }
    return values;
  }
  __device__ static Left encoded_left(const Fragment<float> &values) {
    Left split;
    for (int r = 0; r < 4; r++) {
      const unsigned x = __float_as_uint(values.row[r % 2][r / 2 * 2]);
      const unsigned y = __float_as_uint(values.row[r % 2][r / 2 * 2 + 1]);
      split.high[r] = __byte_perm(x, y, kLowers);
      split.low[r] = __byte_perm(x, y, kUppers);
    }
    return split;
  }
  __device__ static Right encoded_right(const Fragment<float> &values) {
    const Left split = encoded_left(values);
    return {{{split.high[0], split.high[2], split.low[0], split.low[2]},
             {split.high[1], split.high[3], split.low[1], split.low[3]}}};
  }
  __device__ static Right right(const uint4 *block) {
    return {{block[lane_index()], block[kWarp + lane_index()]}};
  }
  // Tensor cores round sums toward zero. Over a long row that is a bias, so the running sums are
  // kept outside them.
  template <int kTiles, int kColumns>
  __device__ static void add(const Left (&left)[kTiles], const Right &right,
                             float (&sums)[kTiles][kColumns][2][4], int column) {
    float parts[kTiles][2][4] = {};
#if DPF_MMA_ARCH >= 750
    for (int term = 0; term < 3; term++)
      for (int t = 0; t < kTiles; t++) add_term(left[t], right, term, parts[t]);
#else
#pragma unroll
    for (int t = 0; t < kTiles; t++) add_short(left[t], right, parts[t]);
#endif
    for (int t = 0; t < kTiles; t++)
      for (int i = 0; i < 8; i++) sums[t][column][i / 4][i % 4] += parts[t][i / 4][i % 4];
  }
  __device__ static void add_short(const Left &left, const Right &right, float (&sums)[2][4]) {
#if DPF_MMA_ARCH >= 750
    for (int term = 0; term < 3; term++) add_term(left, right, term, sums);
#else
    const volta::Left high(left.high), low(left.low);  // shuffled once for all terms
#pragma unroll
    for (int half = 0; half < 2; half++) {
      const uint4 b = right.half[half];
      const volta::Right right_high(b.x, b.y);
      volta::add_product(low, right_high, sums[half]);
      volta::add_product(high, volta::Right(b.z, b.w), sums[half]);
      volta::add_product(high, right_high, sums[half]);
    }
#endif
  }
  // One product of plain FP16 operands, for eight columns.
  __device__ static void add_halves(const unsigned (&a)[4], const unsigned (&b)[2],
                                    float (&sum)[4]) {
#if DPF_MMA_ARCH >= 800
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
        "{%0,%1,%2,%3};"
        : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#elif DPF_MMA_ARCH >= 750
    for (int k = 0; k < 2; k++)
      asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, "
          "{%0,%1,%2,%3};"
          : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
          : "r"(a[2 * k]), "r"(a[2 * k + 1]), "r"(b[k]));
#else
    volta::add_product(volta::Left(a), volta::Right(b[0], b[1]), sum);
#endif
  }

 private:
  static constexpr unsigned kLowers = 0x5410, kUppers = 0x7632;  // halves of two words

  __device__ static void add_term(const Left &left, const Right &right, int term,
                                  float (&sums)[2][4]) {
    for (int half = 0; half < 2; half++) {
      const uint4 b = right.half[half];
      const unsigned high[2] = {b.x, b.y}, low[2] = {b.z, b.w};
      add_halves(term == 0 ? left.low : left.high, term == 1 ? low : high, sums[half]);
    }
  }
};

}  // namespace dpf
