// How kernels reach an op's rows: in pieces of four columns where the width allows, or of one.
#pragma once

#include "graph/row_ops.h"
#include "runtime/step.cuh"

// Lets a kernel point into its argument without a copy for each thread.
#ifdef __clang__
#define DPF_OP_ARGUMENT const dpf_bound_op
#else
#define DPF_OP_ARGUMENT const __grid_constant__ dpf_bound_op
#endif

namespace dpf::graph {

template <typename real, int kSize>
struct alignas(kSize == 4 ? 16 : sizeof(real)) Piece {
  real v[kSize];
  __device__ real &operator[](int i) { return v[i]; }
  __device__ const real &operator[](int i) const { return v[i]; }
};

template <int kSize, typename real>
__device__ Piece<real, kSize> load(const real *values) {
  return *reinterpret_cast<const Piece<real, kSize> *>(values);
}

template <int kSize, typename real>
__device__ void store(real *values, const Piece<real, kSize> &piece) {
  *reinterpret_cast<Piece<real, kSize> *>(values) = piece;
}

// `otherwise` in each place, if there is no row.
template <int kSize, typename real>
__device__ Piece<real, kSize> load_or(const real *row, size_t column, real otherwise) {
  Piece<real, kSize> piece;
  for (int i = 0; i < kSize; i++) piece[i] = otherwise;
  return row ? load<kSize>(row + column) : piece;
}

// These two are predicated, where a branch would cut a block of code that the compiler can reorder.
template <typename real>
__device__ Piece<real, 4> load_if(bool wanted, const real *values) {
  Piece<real, 4> piece = {};
  if constexpr (sizeof(real) == sizeof(float))
    asm volatile(
        "{ .reg .pred p; setp.ne.b32 p, %5, 0; @p ld.global.v4.f32 {%0, %1, %2, %3}, [%4]; }"
        : "+f"(piece[0]), "+f"(piece[1]), "+f"(piece[2]), "+f"(piece[3])
        : "l"(values), "r"(int{wanted}));
  else if (wanted) piece = load<4>(values);
  return piece;
}

template <typename real>
__device__ void store_if(bool wanted, real *values, const Piece<real, 4> &piece) {
  if constexpr (sizeof(real) == sizeof(float))
    asm volatile(
        "{ .reg .pred p; setp.ne.b32 p, %5, 0; @p st.global.v4.f32 [%4], {%0, %1, %2, %3}; }" ::"f"(
            piece[0]),
        "f"(piece[1]), "f"(piece[2]), "f"(piece[3]), "l"(values), "r"(int{wanted}));
  else if (wanted) store(values, piece);
}

template <typename real>
__device__ const real *data_of(const dpf_input &input) {
  return static_cast<const real *>(input.data);
}

template <typename real>
__device__ const real *constant_of(const dpf_bound_op &op, int slot) {
  return static_cast<const real *>(op.constants[slot]);
}

// Adds the residual. `at` counts from the start of the array.
template <int kSize, typename real>
__device__ void put(const dpf_output &out, size_t at, Piece<real, kSize> piece) {
  if (!out.data) return;
  const auto before = load_or<kSize>(static_cast<const real *>(out.residual), at, real{0});
  for (int i = 0; i < kSize; i++) piece[i] += before[i];
  store(static_cast<real *>(out.data) + at, piece);
}

// Four columns of a row of any width, with zeros past its end, or if there is no row.
template <typename real>
__device__ Piece<real, 4> load_within(const real *row, int column, int width) {
  Piece<real, 4> piece = {};
  if (!row || column >= width) return piece;
  if (width % 4 == 0) return load<4>(row + column);
  for (int i = 0; i < 4; i++)
    if (column + i < width) piece[i] = row[column + i];
  return piece;
}

template <typename real>
__device__ void put_within(const dpf_output &out, size_t row, int column,
                           const Piece<real, 4> &piece) {
  if (column >= out.width) return;
  if (out.width % 4 == 0) return put(out, row * out.width + column, piece);
  for (int i = 0; i < 4; i++)
    if (column + i < out.width) dpf_store(&out, row, column + i, piece[i]);
}

__device__ inline int item_count(const dpf_bound_op &op) { return op.frame.counts[op.items]; }

// Counts and maps are complete before any op starts, so reading them need not wait.
__device__ inline int item_count_after_waiting(const dpf_bound_op &op) {
  const int count = item_count(op);
  await_earlier_kernels();
  return count;
}

__device__ inline dpf_span edges_of(const dpf_bound_op &op, int center) {
  return op.edges.maps[DPF_TO_CENTER].spans[center];
}

__device__ inline size_t thread_in_grid() { return size_t{blockIdx.x} * blockDim.x + threadIdx.x; }

template <typename T>
__device__ T *dynamic_shared() {
  extern __shared__ uint4 shared_words[];
  return reinterpret_cast<T *>(shared_words);
}

// Keeps the compiler from working a pointer out again at each use.
template <typename T>
__device__ T *opaque(T *pointer) {
  asm("" : "+l"(pointer));
  __builtin_assume(__isGlobal(pointer));
  return pointer;
}

__device__ inline void prefetch_line(const void *address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// The sum over the lanes whose numbers differ only in the bits from `least` up to below `bound`.
template <typename real>
__device__ real sum_across(real value, int least, int bound) {
  for (int gap = least; gap < bound; gap *= 2) value += __shfl_xor_sync(kAllLanes, value, gap);
  return value;
}

}  // namespace dpf::graph
