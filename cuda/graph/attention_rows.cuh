// DPF_ATTENTION and its way back, for any size. A thread block takes a center. A thread holds one
// query or one edge in registers, and all of a warp reads the same other row at a time.
#pragma once

#include "graph/op_rows.cuh"
#include "model/model.h"

namespace dpf::graph {

constexpr int kAttentionWarps = 4, kAttentionThreads = kAttentionWarps * kWarp;

// With kExact, the width is kWidth. Otherwise it is at most that, and zeros fill the row up.
template <typename real, int kWidth, bool kExact>
struct Features {
  Piece<real, 4> pieces[kWidth / 4];

  __device__ static Features of(const dpf_input &input, size_t row, int width) {
    const real *values = data_of<real>(input) + row * (kExact ? kWidth : width);
    Features features;
    for (int p = 0; p < kWidth / 4; p++)
      features.pieces[p] = kExact ? load<4>(values + 4 * p) : load_within(values, 4 * p, width);
    return features;
  }
  __device__ real &operator[](int c) { return pieces[c / 4][c % 4]; }
  __device__ real operator[](int c) const { return pieces[c / 4][c % 4]; }
  __device__ real dot(const Features &other) const {
    real sums[2] = {};
    for (int c = 0; c < kWidth; c++) sums[c % 2] += (*this)[c] * other[c];
    return sums[0] + sums[1];
  }
  __device__ void add(real factor, const Features &other) {
    for (int c = 0; c < kWidth; c++) (*this)[c] += factor * other[c];
  }
  // `row` counts rows of `width`, also where the output has several heads.
  __device__ void put(dpf_output out, size_t row, int width, real factor = 1) const {
    out.width = kExact ? kWidth : width;
    for (int p = 0; p < kWidth / 4; p++) {
      Piece<real, 4> piece = pieces[p];
      for (int i = 0; i < 4; i++) piece[i] *= factor;
      put_within(out, row, 4 * p, piece);
    }
  }
};

// An edge's VECTOR and WEIGHT, or the gradient by them.
template <typename real>
using EdgeFactors = Piece<real, 4>;

template <typename real>
__device__ EdgeFactors<real> factors_of(const dpf_bound_op &op, size_t edge) {
  const real *vector = data_of<real>(op.in[DPF_VECTOR]) + 3 * edge;
  return {{vector[0], vector[1], vector[2], data_of<real>(op.in[DPF_WEIGHT])[edge]}};
}

template <typename real>
__device__ void store_factor_gradient(const dpf_bound_op &op, size_t edge, EdgeFactors<real> sum) {
  const auto *earlier = static_cast<const real *>(op.out[DPF_VECTOR].residual);
  for (int c = 0; earlier && c < 3; c++) sum[c] += earlier[3 * edge + c];
  dpf_store(&op.out[DPF_WEIGHT], edge, 0, sum[3]);
  for (int c = 0; op.out[DPF_VECTOR].data && c < 3; c++)
    static_cast<real *>(op.out[DPF_VECTOR].data)[3 * edge + c] = sum[c];
}

template <typename real>
__device__ EdgeFactors<real> *stage_factors(const dpf_bound_op &op, dpf_span edges) {
  auto *factors = dynamic_shared<EdgeFactors<real>>();
#pragma unroll 1
  for (int j = threadIdx.x; j < edges.count; j += kAttentionThreads)
    factors[j] = factors_of<real>(op, edges.first + j);
  __syncthreads();
  return factors;
}

// One query with one edge.
template <typename real>
struct Score {
  real p, s, dot, gate, logit;

  __device__ Score(const dpf_bound_op &op, const EdgeFactors<real> &a, const EdgeFactors<real> &b,
                   real product)
      : p(a[0] * b[0] + a[1] * b[1] + a[2] * b[2]),
        s(a[3] * b[3]),
        dot(product),
        gate(op.op.gated ? p : 1),
        logit((dot * gate + DPF_LOGIT_SHIFT) * s) {}
};

// A softmax's denominator, as its terms come.
template <typename real>
struct Denominator {
  real largest, total;

  __device__ explicit Denominator(int empty_slots)
      : largest(empty_slots > 0 ? 0 : -INFINITY), total(empty_slots) {}
  // Returns the new term, and in `earlier` the factor for sums of the earlier terms.
  __device__ real add(real logit, real &earlier) {
    const real ratio = exp(-fabs(logit - largest));
    const bool rises = logit > largest;
    const real term = rises ? 1 : ratio;
    earlier = rises ? ratio : 1;
    largest = rises ? logit : largest;
    total = fma(total, earlier, term);
    return term;
  }
};

template <typename real, int kWidth, bool kExact>
__global__ void __launch_bounds__(kAttentionThreads) self_attention(DPF_OP_ARGUMENT op) {
  await_earlier_kernels();
  using Row = Features<real, kWidth, kExact>;
  if (static_cast<int>(blockIdx.x) >= item_count(op)) return;
  const dpf_span edges = edges_of(op, blockIdx.x);
  const int width = op.in[DPF_X].width, heads = op.in[DPF_Y].width / width;
  const EdgeFactors<real> *factors = stage_factors<real>(op, edges);
  for (int q = threadIdx.x; q < edges.count * heads; q += kAttentionThreads) {
    const size_t row = static_cast<size_t>(edges.first) * heads + q;
    const Row query = Row::of(op.in[DPF_Y], row, width);
    const EdgeFactors<real> own = factors[q / heads];
    Row sum = {};
    Denominator<real> denominator(op.set.sel - edges.count);
    for (int k = 0; k < edges.count; k++) {
      const Row x = Row::of(op.in[DPF_X], edges.first + k, width);
      const Score<real> score(op, own, factors[k], query.dot(x));
      real earlier;
      const real term = denominator.add(score.logit, earlier);
      if (earlier != 1)
        for (int c = 0; c < kWidth; c++) sum[c] *= earlier;
      sum.add(term * score.s * score.p, x);
    }
    sum.put(op.out[0], row, width, 1 / denominator.total);
  }
}

template <typename real>
struct alignas(16) QueryRecord {
  EdgeFactors<real> gradient;
  real largest, per_total;
  real mean;  // of the gradient by the softmax, weighted by it
};

// The way back through one score. `grad_weight` is the gradient by the edge's weight in the sum.
template <typename real>
struct ScoreGradient {
  real weight, grad_dot, grad_p, grad_s;

  __device__ ScoreGradient(const dpf_bound_op &op, const Score<real> &score,
                           const QueryRecord<real> &query, real grad_weight)
      : ScoreGradient(op, score, exp(score.logit - query.largest) * query.per_total, query.mean,
                      grad_weight) {}
  __device__ ScoreGradient(const dpf_bound_op &op, const Score<real> &score, real softmax,
                           real mean, real grad_weight) {
    const real grad_logit = softmax * (grad_weight * score.s * score.p - mean);
    weight = softmax * score.s * score.p;
    grad_dot = grad_logit * score.s * score.gate;
    grad_p = score.s * (grad_weight * softmax + (op.op.gated ? grad_logit * score.dot : 0));
    grad_s =
        grad_weight * score.p * softmax + grad_logit * (score.dot * score.gate + DPF_LOGIT_SHIFT);
  }
  __device__ void add_to(EdgeFactors<real> &gradient, const EdgeFactors<real> &other) const {
    for (int c = 0; c < 4; c++) gradient[c] += (c < 3 ? grad_p : grad_s) * other[c];
  }
};

template <typename real, int kWidth, bool kExact>
__device__ void reverse_queries(const dpf_bound_op &op, dpf_span edges,
                                const EdgeFactors<real> *factors, QueryRecord<real> *records) {
  using Row = Features<real, kWidth, kExact>;
  const int width = op.in[DPF_X].width, heads = op.in[DPF_Y].width / width;
  for (int q = threadIdx.x; q < edges.count * heads; q += kAttentionThreads) {
    const size_t row = static_cast<size_t>(edges.first) * heads + q;
    const Row query = Row::of(op.in[DPF_Y], row, width),
              grad_sum = Row::of(op.in[DPF_GRADIENT], row, width);
    const EdgeFactors<real> own = factors[q / heads];
    Denominator<real> denominator(op.set.sel - edges.count);
    real mean = 0;
    for (int k = 0; k < edges.count; k++) {
      const Row x = Row::of(op.in[DPF_X], edges.first + k, width);
      const Score<real> score(op, own, factors[k], query.dot(x));
      real earlier;
      const real term = denominator.add(score.logit, earlier);
      mean = mean * earlier + term * score.s * score.p * grad_sum.dot(x);
    }
    QueryRecord<real> record = {
        {}, denominator.largest, 1 / denominator.total, mean / denominator.total};
    Row grad_query = {};
    for (int k = 0; k < edges.count; k++) {
      const Row x = Row::of(op.in[DPF_X], edges.first + k, width);
      const ScoreGradient<real> backward(op, Score<real>(op, own, factors[k], query.dot(x)), record,
                                         grad_sum.dot(x));
      backward.add_to(record.gradient, factors[k]);
      grad_query.add(backward.grad_dot, x);
    }
    grad_query.put(op.out[DPF_Y], row, width);
    records[q] = record;
  }
}

// Each lane has an edge, and each warp some of the queries.
template <typename real, int kWidth, bool kExact>
__device__ void reverse_edges(const dpf_bound_op &op, dpf_span edges, int first,
                              const EdgeFactors<real> *factors, const QueryRecord<real> *records) {
  using Row = Features<real, kWidth, kExact>;
  __shared__ real handed_on[kWidth + 4][kWarp];
  const int width = op.in[DPF_X].width, heads = op.in[DPF_Y].width / width, lane = lane_index();
  const int k = min(first + lane, edges.count - 1);
  const Row x = Row::of(op.in[DPF_X], edges.first + k, width);
  const EdgeFactors<real> own = factors[k];
  Row grad_x = {};
  EdgeFactors<real> grad_own = {};
  for (int head = warp_index(); head < heads; head += kAttentionWarps) {
    for (int c = 0; c < 4; c++) grad_own[c] += records[k * heads + head].gradient[c];
    for (int j = 0; j < edges.count; j++) {
      const size_t row = static_cast<size_t>(edges.first + j) * heads + head;
      const Row query = Row::of(op.in[DPF_Y], row, width),
                grad_sum = Row::of(op.in[DPF_GRADIENT], row, width);
      const ScoreGradient<real> backward(op, Score<real>(op, factors[j], own, query.dot(x)),
                                         records[j * heads + head], grad_sum.dot(x));
      backward.add_to(grad_own, factors[j]);
      grad_x.add(backward.grad_dot, query);
      grad_x.add(backward.weight, grad_sum);
    }
  }
  for (int warp = 0; warp < kAttentionWarps; warp++) {
#pragma unroll
    for (int c = 0; c < kWidth + 4; c++) {
      if (warp != warp_index()) break;
      real &sum = c < kWidth ? grad_x[c] : grad_own[c - kWidth];
      handed_on[c][lane] = sum += warp ? handed_on[c][lane] : 0;
    }
    __syncthreads();
  }
  if (warp_index() < kAttentionWarps - 1 || first + lane >= edges.count) return;
  grad_x.put(op.out[DPF_X], edges.first + k, width);
  store_factor_gradient(op, edges.first + k, grad_own);
}

template <typename real, int kWidth, bool kExact>
__global__ void __launch_bounds__(kAttentionThreads) self_attention_backward(DPF_OP_ARGUMENT op) {
  await_earlier_kernels();
  if (static_cast<int>(blockIdx.x) >= item_count(op)) return;
  const dpf_span edges = edges_of(op, blockIdx.x);
  EdgeFactors<real> *factors = stage_factors<real>(op, edges);
  auto *records = reinterpret_cast<QueryRecord<real> *>(factors + edges.count);
  reverse_queries<real, kWidth, kExact>(op, edges, factors, records);
  __syncthreads();
  for (int first = 0; first < edges.count; first += kWarp)
    reverse_edges<real, kWidth, kExact>(op, edges, first, factors, records);
}

}  // namespace dpf::graph
