// DPA4C's many channels of degree 0 in mixed precision, on the tensor cores.
//
// A block of the table is 16 channels by the 8 powers of two pieces. It multiplies a column for
// each type of neighbor. So a warp reads each piece that it needs once, and no lane evaluates a
// channel.
#pragma once

#include <algorithm>

#include "local/descriptor/dpa4c_edges.cuh"

namespace dpf {

// As [pair of pieces][block of channels][high or low part][lane]. Lane (g, t) has columns 4t to
// 4t + 3 of rows 2g and 2g + 1. The rows are channels forward, and powers backward.
template <typename Term>
std::vector<uint4> pack_blocks(int pair_count, int block_count, bool backward, Term term) {
  std::vector<uint4> packed(size_t{2} * kWarp * pair_count * block_count);
  for (int i = 0; i < kWarp * pair_count * block_count; i++) {
    const int lane = i % kWarp, block = i / kWarp % block_count, pair = i / kWarp / block_count;
    __half_raw parts[2][8];
    for (int e = 0; e < 8; e++) {
      const int row = lane / 4 * 2 + e / 2 % 2, column = lane % 4 * 4 + e / 4 * 2 + e % 2;
      const double value = term(kBlock * pair + (backward ? row : column),
                                kBlock * block + (backward ? column : row));
      const __half high = __float2half_rn(static_cast<float>(value));
      parts[0][e] = high;
      parts[1][e] = __float2half_rn(static_cast<float>(value - __half2float(high)));
    }
    for (int p = 0; p < 2; p++) memcpy(&packed[2 * i - lane + p * kWarp], parts[p], sizeof(uint4));
  }
  return packed;
}

template <>
inline std::vector<uint4> pack_scalars<float>(const dpf_dpa4c &descriptor,
                                              const dpf_dpa4c_tables &tables, bool backward,
                                              float &unscale) {
  const int width = descriptor.channels + descriptor.mode_count;
  const int rows = DPF_POLY_TERMS * tables.piece_count;
  double largest = 0;
  for (int i = 0; i < rows * width; i++) largest = std::max(largest, fabs(tables.terms[i]));
  const double scale = Mma<float>::scale_for(largest);
  unscale = static_cast<float>(1 / scale);
  return pack_blocks(divide_up(rows, kBlock), descriptor.channels / kBlock, backward,
                     [&](int row, int channel) {
                       return row < rows ? scale * tables.terms[row * width + channel] : 0;
                     });
}

// Four values of a column, as their high parts and then their low ones.
__device__ inline uint4 split_column(const Quad<float> &values) {
  const Mma<float>::Left parts = Mma<float>::left({{values, values}});
  return {parts.high[0], parts.high[2], parts.low[0], parts.low[2]};
}

// The blocks of a pair of pieces, in registers.
template <typename Sizes>
struct PairBlocks {
  static constexpr int kCount = divide_up(Sizes::kChannels, kBlock);
  uint4 parts[kCount][2];

  template <typename Body>
  __device__ static void for_each(Body body) {
#pragma unroll
    for (int b = 0; b < kCount; b++) body(b);
  }

  __device__ PairBlocks(const Dpa4cTables<float> &in, int pair) {
    const uint4 *stored = in.scalars + (pair * kCount * 2 * kWarp + lane_index());
    for_each([&](int b) {
      for (int p = 0; p < 2; p++) parts[b][p] = __ldg(stored + (2 * b + p) * kWarp);
    });
  }

  // Sums are {row 2g: columns 2t and 2t + 1, row 2g + 1: the same}.
  __device__ void multiply(int b, const uint4 &column, float (&small)[4], float (&large)[4]) const {
    const uint4 &high = parts[b][0], &low = parts[b][1];
    Mma<float>::add_halves({low.x, low.y, low.z, low.w}, {column.x, column.y}, small);
    Mma<float>::add_halves({high.x, high.y, high.z, high.w}, {column.z, column.w}, small);
    Mma<float>::add_halves({high.x, high.y, high.z, high.w}, {column.x, column.y}, large);
  }
};

// Calls visit(pair of pieces, its lanes) for those that the `pending` lanes lie on.
template <typename Visit>
__device__ void for_each_pair(unsigned pending, int piece, Visit visit) {
#pragma unroll 1
  while (pending) {
    const int pair = __shfl_sync(kAllLanes, piece / 2, __ffs(pending) - 1);
    const unsigned lanes = pending & __ballot_sync(kAllLanes, piece / 2 == pair);
    pending ^= lanes;
    visit(pair, lanes);
  }
}

// The sums of degree 0 over a batch's edges, for kTypeColumns types. A column holds the sums of
// x u^power. With fewer types than columns, several share out one type's edges.
template <typename Sizes>
class ScalarSums {
  using Blocks = PairBlocks<Sizes>;
  static constexpr float kPowerScale = 1024;

 public:
  __device__ ScalarSums(const Dpa4cTables<float> &in, const Batch<float, false> &batch, int count,
                        int first_type)
      : in_(in),
        batch_(batch),
        count_(count),
        first_type_(first_type),
        type_mask_(in.active_count > 4   ? 7
                   : in.active_count > 2 ? 3
                                         : in.active_count - 1) {}

  __device__ void add_to_moments(int center_type) {
    bool any = false;
#pragma unroll 1
    for (int first = 0; first < count_; first += kWarp) any |= add_round(first);
    if (!any) return;
    const float *films[2];
    for (int j = 0; j < 2; j++) {
      const int type = first_type_ + ((2 * lane_index() + j) & 7 & type_mask_);
      films[j] = in_.film(center_type, min(type, in_.active_count - 1))->v + lane_index() / 4 * 2;
    }
    float totals[Blocks::kCount][2] = {};
    const auto add = [&](int film_row, auto weight) {
      Blocks::for_each([&](int b) {
        for (int j = 0; j < 2; j++) {
          const float2 film = __ldg(
              reinterpret_cast<const float2 *>(films[j] + 4 * in_.quads * film_row + kBlock * b));
          totals[b][0] = fmaf(film.x, weight(b, j), totals[b][0]);
          totals[b][1] = fmaf(film.y, weight(b, 2 + j), totals[b][1]);
        }
      });
    };
    add(0, [&](int b, int i) { return sums_[b][i] * (in_.scalar_unscale / kPowerScale); });
#pragma unroll 1
    for (int k = -1; k < in_.mode_count; k++) {
      const float2 sums = sum_by_type(k);
      add(2 + k, [&](int, int i) { return i % 2 ? sums.y : sums.x; });
    }
    Blocks::for_each([&](int b) {
      const float total = warp_sums<2, 2>(totals[b]);
      if (lane_index() % 2 == 0)
        batch_.moments[DPF_FIRST_MOMENT + kBlock * b + lane_index() / 2] += total;
    });
  }

 private:
  __device__ unsigned type_of(int e) const { return (batch_.places[e] >> 16) - first_type_; }

  // Returns whether any of the 32 edges has one of the types.
  __device__ bool add_round(int first) {
    const int lane = lane_index(), piece = batch_.places[first + lane] & 0xffff;
    const unsigned type = type_of(first + lane);
    const unsigned pending = __ballot_sync(kAllLanes, first + lane < count_ && type < kTypeColumns);
    // An edge goes to the lanes whose upper four bits are its column and the parity of its piece.
    const unsigned target = 2 * (type | lane * (type_mask_ + 1)) + piece % 2;
    unsigned own_edges = kAllLanes;
    for (int bit = 0; bit < 4; bit++)
      own_edges &= __ballot_sync(kAllLanes, target >> bit & 1) ^ ((lane >> (bit + 1) & 1) - 1);
    for_each_pair(pending, piece, [&](int pair, unsigned lanes) {
      const Blocks blocks(in_, pair);
      const uint4 column = split_column(sum_powers(first, lanes & own_edges));
      Blocks::for_each([&](int b) {
        float part[4] = {};  // see Mma::add
        blocks.multiply(b, column, part, part);
        for (int i = 0; i < 4; i++) sums_[b][i] += part[i];
      });
    });
    return pending;
  }

  // The lower four powers in even lanes, and the upper four in odd ones.
  __device__ Quad<float> sum_powers(int first, unsigned edges) const {
    Quad<float> sums = {};
#pragma unroll 1
    for (; edges; edges &= edges - 1) {
      const auto [u, x] = batch_.arguments[first + __ffs(edges) - 1];
      const float u2 = u * u, least = x * kPowerScale * (lane_index() % 2 ? u2 * u2 : 1);
      sums[0] += least;
      sums[1] = fmaf(least, u, sums[1]);
      sums[2] = fmaf(least, u2, sums[2]);
      sums[3] = fmaf(least * u, u2, sums[3]);
    }
    return sums;
  }

  // Of x times mode k, or of x alone if k is -1, for types 2t and 2t + 1.
  __device__ float2 sum_by_type(int k) const {
    float sums[kTypeColumns] = {};
#pragma unroll 1
    for (int e = lane_index(); e < count_; e += kWarp) {
      const float term = batch_.arguments[e].x * (k < 0 ? 1 : batch_.mode(k, e));
      const unsigned type = type_of(e);
      for (unsigned column = 0; column < kTypeColumns; column++)
        sums[column] += type == column ? term : 0;
    }
    const float total = warp_sums<kTypeColumns>(sums);
    const int source = lane_index() % 4 * 8;
    return {__shfl_sync(kAllLanes, total, source), __shfl_sync(kAllLanes, total, source + 4)};
  }

  const Dpa4cTables<float> &in_;
  const Batch<float, false> &batch_;
  const int count_, first_type_, type_mask_;
  float sums_[Blocks::kCount][4] = {};
};

// On the way back, a column is the gradient by the sums times one type's scale. So the product
// holds one polynomial for each piece and type.
template <typename Sizes>
class Scalars<float, Sizes> {
  using Blocks = PairBlocks<Sizes>;

 public:
  __device__ static void add_sums(const Dpa4cTables<float> &in, const Batch<float, false> &batch,
                                  int count, int center_type) {
#pragma unroll 1
    for (int type = 0; type < in.active_count; type += kTypeColumns)
      ScalarSums<Sizes>(in, batch, count, type).add_to_moments(center_type);
  }

  __device__ float find_grad_r(const Dpa4cTables<float> &in, const Batch<float, true> &batch,
                               int center_type, const OwnEdge<float> &edge) {
    float value = 0, slope = 0;
    const int group = edge.type / kTypeColumns, column = edge.type % kTypeColumns;
#pragma unroll 1
    for (unsigned pending = kAllLanes; pending;) {
      const int next = __shfl_sync(kAllLanes, group, __ffs(pending) - 1);
      const unsigned lanes = __ballot_sync(kAllLanes, group == next);
      pending ^= lanes;
      if (next != group_) make_columns(in, batch, center_type, next);
      Quad<float> terms[2] = {};
      find_polynomials(in, batch, lanes, edge.piece, column, terms);
      if (group != next) continue;
      const float unscale = in.scalar_unscale / kScale;
      value = evaluate_piece([&](int power) { return terms[power / 4][power % 4]; }, edge.u, slope);
      value = fmaf(value, unscale, batch.shifts[column]);
      slope *= unscale;
      for (int k = 0; k < in.mode_count; k++) {
        const float mix = batch.shifts[(1 + k) * kTypeColumns + column];
        value = fmaf(mix, batch.mode(k, lane_index()), value);
        slope = fmaf(mix, batch.mode_slope(k, lane_index()), slope);
      }
    }
    return edge.x * edge.u_per_r * slope + edge.x_slope * value;
  }

 private:
  // `scales` is [block][lane]. `shifts` is [shift or mix][type], times the gradient and summed.
  __device__ void make_columns(const Dpa4cTables<float> &in, const Batch<float, true> &batch,
                               int center_type, int group) {
    group_ = group;
    const int lane = lane_index(), type = kTypeColumns * group + lane / 4;
    const Quad<float> *film = in.film(center_type, type) + lane % 4;
    const auto load = [&](int row, int b) {
      return type < in.active_count ? film[row * in.quads + 4 * b] : Quad<float>{};
    };
    Quad<float> gradients[Blocks::kCount];
    __syncwarp();
    Blocks::for_each([&](int b) {
      gradients[b] =
          reinterpret_cast<Quad<float> *>(batch.moments + DPF_FIRST_MOMENT)[4 * b + lane % 4];
      Quad<float> scale = load(0, b);
      for (int i = 0; i < 4; i++) scale[i] *= kScale * gradients[b][i];
      batch.scales[b * kWarp + lane] = split_column(scale);
    });
#pragma unroll 1
    for (int k = 0; k <= in.mode_count; k++) {
      float sum = 0;
      Blocks::for_each([&](int b) { sum = dot(gradients[b], load(1 + k, b), sum); });
      sum = quad_sum(sum);
      if (lane % 4 == 0) batch.shifts[k * kTypeColumns + lane / 4] = sum;
    }
  }

  __device__ static void find_polynomials(const Dpa4cTables<float> &in,
                                          const Batch<float, true> &batch, unsigned pending,
                                          int piece, int column, Quad<float> (&terms)[2]) {
    const int lane = lane_index();
    uint4 scales[Blocks::kCount];
    Blocks::for_each([&](int b) { scales[b] = batch.scales[b * kWarp + lane]; });
    auto *results =
        reinterpret_cast<float2 *>(batch.polynomials + lane % 4 * 2 * kColumnStride) + lane / 4;
    const auto *own =
        reinterpret_cast<const Quad<float> *>(batch.polynomials + column * kColumnStride) +
        piece % 2 * 2;
    for_each_pair(pending, piece, [&](int pair, unsigned lanes) {
      const Blocks blocks(in, pair);
      float small[4] = {}, large[4] = {};
      Blocks::for_each([&](int b) { blocks.multiply(b, scales[b], small, large); });
      __syncwarp();
      for (int j = 0; j < 2; j++)
        results[j * kColumnStride / 2] = {small[j] + large[j], small[2 + j] + large[2 + j]};
      __syncwarp();
      if (lanes >> lane & 1) terms[0] = own[0], terms[1] = own[1];
    });
  }

  int group_ = -1;  // of types, whose columns are made
};

}  // namespace dpf
