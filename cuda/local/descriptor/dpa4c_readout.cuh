// DPA4C's readout, from the sums over edges to the fitting net's inputs, and its way back. A thread
// block takes some centers, and a thread four of them. Each warp moves its own four in and out.
#pragma once

#include <cuda_pipeline_primitives.h>

#include "local/descriptor/dpa4c.cuh"
#include "tables/dpa4c.h"

namespace dpf {

// Two terms of one of the readout's rows. A word holds a term's two operands, and above those half
// of the row that the sum then goes to; or of 0, if the row has more terms.
template <typename real>
struct alignas(16) ReadoutStep {
  static constexpr int kRowBits = 11, kHalfBits = 6;
  real factors[2];
  unsigned words[2];
};

// Within a level, each of this many workers sums its own share of the rows.
constexpr int kReadoutWorkers = kWarp, kStepsAhead = 3;

template <typename real>
struct ReadoutProgram {
  const ReadoutStep<real> *steps;  // [step][worker], with kStepsAhead to spare
  int level_ends[DPF_READOUT_LEVELS - 1];
};

template <typename real>
struct ReadoutTables {
  int first_vector, moment_end, first_entry, variable_count;
  const real *tails;  // [active type][tail_count]
  int tail_count;
  ReadoutProgram<real> program;  // of the kernel in hand
};

// The rows of the readout in shared memory, as [row][quad of centers].
template <typename real>
class ReadoutRows {
  using Step = ReadoutStep<real>;

 public:
  __host__ __device__ static int stride(int quads) { return quads | 1; }

  __device__ explicit ReadoutRows(const ReadoutProgram<real> &program)
      : program_(program), quads_(blockDim.x / kWarp), stride_(stride(quads_)) {
    extern __shared__ __align__(16) char readout_shared[];
    rows_ = reinterpret_cast<Quad<real> *>(readout_shared);
    next_ = program.steps + (threadIdx.x >> (__ffs(quads_) - 1));
    for (Step &step : ahead_) step = fetch();
  }

  __device__ int first_center() const { return 4 * (blockIdx.x * quads_ + warp_index()); }
  __device__ Quad<real> &operator[](int row) const { return rows_[row * stride_ + warp_index()]; }

  // Starts to copy the warp's four rows of `from` to the rows from `first` on.
  __device__ void load(int first, const real *from, int from_stride, int count) const {
    from += static_cast<size_t>(first_center() + lane_index() % 4) * from_stride;
#pragma unroll 4
    for (int v = lane_index() / 4; v < count; v += kWarp / 4)
      __pipeline_memcpy_async(&(*this)[first + v][lane_index() % 4], from + v, sizeof(real));
  }
  __device__ static void await_loads() {
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncwarp();
  }
  __device__ void store(real *to, int to_stride, int column, const Quad<real> &values) const {
    for (int i = 0; i < 4; i++)
      to[static_cast<size_t>(first_center() + i) * to_stride + column] = values[i];
  }

  __device__ void run() {
    constexpr int kBits = Step::kRowBits, kMask = (1 << kBits) - 1;
    Quad<real> *rows = rows_ + (threadIdx.x & (quads_ - 1));
    int step = 0;
#pragma unroll
    for (const int end : program_.level_ends) {
      Quad<real> sum = {};
      __syncthreads();
#pragma unroll kStepsAhead
      for (; step < end; step++) {
        const Step own = ahead_[0];
        for (int a = 1; a < kStepsAhead; a++) ahead_[a - 1] = ahead_[a];
        ahead_[kStepsAhead - 1] = fetch();
        for (int t = 0; t < 2; t++) {
          const Quad<real> a = rows[(own.words[t] & kMask) * stride_];
          const Quad<real> b = rows[(own.words[t] >> kBits & kMask) * stride_];
          for (int i = 0; i < 4; i++) sum[i] = fma(own.factors[t] * a[i], b[i], sum[i]);
        }
        const int row = own.words[0] >> 2 * kBits | own.words[1] >> 2 * kBits << Step::kHalfBits;
        if (row) rows[row * stride_] = sum;
        if (row) sum = {};
      }
    }
    __syncthreads();
  }

 private:
  __device__ Step fetch() {
    constexpr int kCount = sizeof(Step) / sizeof(uint4);
    uint4 pieces[kCount];
    for (int i = 0; i < kCount; i++) pieces[i] = __ldg(reinterpret_cast<const uint4 *>(next_) + i);
    next_ += kReadoutWorkers;
    Step own;
    memcpy(&own, pieces, sizeof own);
    return own;
  }

  const ReadoutProgram<real> &program_;
  const int quads_, stride_;
  Quad<real> *rows_;
  const Step *next_;
  Step ahead_[kStepsAhead];
};

constexpr int kMostReadoutQuads = 8;

template <typename real>
__global__ void __launch_bounds__(kMostReadoutQuads *kWarp)
    dpa4c_read_out(const Row *centers, ReadoutTables<real> in, Dpa4cArrays<real> arrays) {
  await_earlier_kernels();
  ReadoutRows<real> rows(in.program);
  const int lane = lane_index();
  rows.load(0, arrays.variables, in.first_entry, in.moment_end);
  rows.await_loads();
  const int k = lane / 4 % 2;
  const real divisor = sqrt(rows[DPF_FIRST_DIVISOR + k][lane % 4] + real{DPF_DIVISOR_FLOOR});
  __syncwarp();
  if (lane < 8) rows[DPF_FIRST_DIVISOR + k][lane % 4] = divisor;
  if (lane < 4) rows[DPF_ONE][lane] = 1;
  const real inverses[] = {__shfl_sync(kAllLanes, 1 / divisor, lane % 4),
                           __shfl_sync(kAllLanes, 1 / divisor, lane % 4 + 4)};
#pragma unroll 4
  for (int v = DPF_FIRST_MOMENT + lane / 4; v < in.moment_end; v += kWarp / 4)
    rows[v][lane % 4] *= v < in.first_vector ? inverses[0] : inverses[1];
  rows.run();

#pragma unroll 1
  for (int v = lane; v < in.first_entry; v += kWarp)
    rows.store(arrays.variables, in.first_entry, v, rows[v]);
  const int count = in.variable_count - in.first_entry;
#pragma unroll 1
  for (int e = lane; e < arrays.entries.row_stride; e += kWarp) {
    Quad<real> values = {};
    if (e < count) {
      values = rows[in.first_entry + e];
    } else if (e < count + in.tail_count) {  // the four centers are of one type
      const int active_type = max(centers[rows.first_center()].active_type, 0);
      for (real &value : values.v) value = in.tails[active_type * in.tail_count + e - count];
    }
    rows.store(arrays.entries.data, arrays.entries.row_stride, e, values);
  }
}

// The rows are the gradients and then the variables.
template <typename real>
__global__ void __launch_bounds__(kMostReadoutQuads *kWarp)
    dpa4c_read_out_backward(const Row *, ReadoutTables<real> in, Dpa4cArrays<real> arrays) {
  await_earlier_kernels();
  ReadoutRows<real> rows(in.program);
  const int lane = lane_index(), n = in.variable_count;
  rows.load(in.first_entry, arrays.entries.data, arrays.entries.row_stride, n - in.first_entry);
  rows.load(n, arrays.variables, in.first_entry, in.first_entry);
  rows.await_loads();
  rows.run();

  const int bounds[] = {DPF_FIRST_MOMENT, in.first_vector, in.moment_end};
  real *out =
      arrays.variables + static_cast<size_t>(rows.first_center() + lane % 4) * in.first_entry;
#pragma unroll
  for (int k = 0; k < 2; k++) {
    const real inverse = 1 / rows[n + DPF_FIRST_DIVISOR + k][lane % 4];
    real through_moments = 0;
#pragma unroll 4
    for (int v = bounds[k] + lane / 4; v < bounds[k + 1]; v += kWarp / 4) {
      const real gradient = rows[v][lane % 4] * inverse;
      through_moments = fma(gradient, rows[n + v][lane % 4], through_moments);
      out[v] = gradient;
    }
    for (int gap = 4; gap < kWarp; gap *= 2)
      through_moments += __shfl_xor_sync(kAllLanes, through_moments, gap);
    if (lane < 4)
      out[DPF_FIRST_DIVISOR + k] =
          (rows[DPF_FIRST_DIVISOR + k][lane] - through_moments) * inverse / 2;
  }
}

}  // namespace dpf
