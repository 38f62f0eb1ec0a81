// An edge's spherical harmonics and tabulated functions, worked out where they are used.
#pragma once

#include <type_traits>

#include "graph/function_rows.h"
#include "graph/op_rows.cuh"

namespace dpf::graph {

using Four = Piece<float, 4>;

__device__ inline Four operator+(Four a, const Four &b) {
  for (int i = 0; i < 4; i++) a[i] += b[i];
  return a;
}
__device__ inline Four operator*(Four a, const Four &b) {
  for (int i = 0; i < 4; i++) a[i] *= b[i];
  return a;
}
__device__ inline Four operator*(float factor, Four a) {
  for (int i = 0; i < 4; i++) a[i] *= factor;
  return a;
}
__device__ inline float dot(const Four &a, const Four &b) {
  return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3];
}

__device__ inline Four load_constant(const float *values) {
  const float4 four = __ldg(reinterpret_cast<const float4 *>(values));
  return {{four.x, four.y, four.z, four.w}};
}

__device__ inline float sigmoid(float x) { return __fdividef(1, 1 + __expf(-x)); }

__device__ inline Four silu(Four x, Four &slopes) {
  for (int i = 0; i < 4; i++) {
    const float gate = sigmoid(x[i]);
    slopes[i] = gate + x[i] * gate * (1 - gate);
    x[i] *= gate;
  }
  return x;
}

// An op's table at an edge's length.
class RadialTable {
 public:
  __device__ RadialTable(const dpf_bound_op &op, int width, int edge)
      : width_(width), per_length_(2 * static_cast<float>(op.op.factor)) {
    const int piece =
        dpf_even_piece_at(data_of<float>(op.in[DPF_Y])[edge], per_length_ / 2, op.op.count, &u_);
    terms_ = constant_of<float>(op, DPF_RADIAL_TERMS) + piece * DPF_POLY_TERMS * width;
  }

  __device__ Four at(int column, Four &slopes) const {
    Four values = load_constant(terms_ + (DPF_POLY_TERMS - 1) * width_ + column);
    slopes = {};
#pragma unroll
    for (int power = DPF_POLY_TERMS - 2; power >= 0; power--) {
      slopes = u_ * slopes + values;
      values = u_ * values + load_constant(terms_ + power * width_ + column);
    }
    slopes = per_length_ * slopes;
    return values;
  }

 private:
  const float *terms_;
  int width_;
  float per_length_, u_;
};

// The same, plus what the edge's two atoms add.
class MixingTable {
 public:
  __device__ MixingTable(const dpf_bound_op &op, int width, int edge) : table_(op, width, edge) {
    const int atoms[] = {op.edges.maps[DPF_TO_CENTER].targets[edge], op.edges.neighbors[edge]};
    for (int i = 0; i < 2; i++)
      of_types_[i] = constant_of<float>(op, DPF_TYPE_TERMS) + op.frame.sites[atoms[i]].type * width;
    of_center_ = dpf_row_of<float>(&op.in[DPF_FAR], edge);
  }

  __device__ Four at(int column, Four &slopes) const {
    return table_.at(column, slopes) + load_constant(of_types_[0] + column) +
           load_constant(of_types_[1] + column) + load_or<4>(of_center_, column, 0.0f);
  }

 private:
  RadialTable table_;
  const float *of_types_[2], *of_center_;
};

// A function on the sphere, at the direction u with the axes a and b across it: the first terms of
// its series in t, at u + t (a + i b). The real and imaginary parts of `first` are its slopes
// along a and b. Those of `second` are (f_aa - f_bb) / 2 and f_ab.
struct Series {
  float value, first[2], second[2];
};

__device__ inline Series weighted(float a, const Series &x, float b, const Series &y) {
  Series sum = {a * x.value + b * y.value, {}, {}};
  for (int i = 0; i < 2; i++) {
    sum.first[i] = a * x.first[i] + b * y.first[i];
    sum.second[i] = a * x.second[i] + b * y.second[i];
  }
  return sum;
}

__device__ inline Series times_coordinate(const Series &f, const float (&axes)[3][3], int c) {
  const float u = axes[0][c], a = axes[1][c], b = axes[2][c];
  return {u * f.value,
          {u * f.first[0] + a * f.value, u * f.first[1] + b * f.value},
          {u * f.second[0] + a * f.first[0] - b * f.first[1],
           u * f.second[1] + a * f.first[1] + b * f.first[0]}};
}

__device__ inline const float *direction_of(const dpf_bound_op &op, int edge) {
  return data_of<float>(op.in[DPF_VECTOR]) + size_t{3} * edge;
}

// `totals` are by the two tilts and by the length, all without the weight, and by the weight.
__device__ inline void store_edge_gradients(const dpf_bound_op &op, int edge, float weight,
                                            const Four &totals) {
  const float tilts[] = {weight * totals[0], weight * totals[1]};
  dpf_store_tilts(&op.out[DPF_VECTOR], edge, direction_of(op, edge), tilts);
  dpf_store(&op.out[DPF_Y], edge, 0, weight * totals[2]);
  dpf_store(&op.out[DPF_WEIGHT], edge, 0, totals[3]);
}

// Calls visit(degree, coefficient, series) for each harmonic of graph/harmonics.h. What that does
// not read is never computed.
template <int kLmax, typename Visit>
__device__ void each_harmonic(const float *direction, Visit visit) {
  float axes[3][3];
  dpf_fill_frame(direction, axes);
  Series lowest[2] = {{1, {}, {}}, {}};  // of the orders m and -m
#pragma unroll
  for (int m = 0; m <= kLmax; m++) {
#pragma unroll
    for (int side = 0; side < (m ? 2 : 1); side++) {
      Series now = lowest[side], before = {};
#pragma unroll
      for (int l = m; l <= kLmax; l++) {
        visit(l, l * l + l + (side ? -m : m), now);
        const float scale = 1 / sqrtf((l + 1) * (l + 1) - m * m);
        const Series next = weighted((2 * l + 1) * scale, times_coordinate(now, axes, 2),
                                     -sqrtf(l * l - m * m) * scale, before);
        before = now;
        now = next;
      }
    }
    const float rise = m ? -sqrtf((2 * m + 1.0f) / (2 * m + 2)) : -1;
    const Series plus = lowest[0], minus = lowest[1];
    lowest[0] =
        weighted(rise, times_coordinate(plus, axes, 0), rise, times_coordinate(minus, axes, 1));
    lowest[1] =
        weighted(rise, times_coordinate(minus, axes, 0), -rise, times_coordinate(plus, axes, 1));
  }
}

// Calls run(std::integral_constant<int, lmax>).
template <int kLmax = DPF_MOST_FUSED_DEGREE, typename Run>
void with_lmax(int lmax, Run run) {
  if (lmax == kLmax) run(std::integral_constant<int, kLmax>{});
  else if constexpr (kLmax > 1) with_lmax<kLmax - 1>(lmax, run);
}

}  // namespace dpf::graph
