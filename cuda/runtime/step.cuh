// What the host tells the kernels for one call, and what they report back. Counts and the caller's
// pointers travel here and not as kernel arguments, so that one CUDA graph serves every step.
#pragma once

#include "base/error.h"
#include "formulas/joined.h"
#include "formulas/keys.h"

// For a loop with inline PTX and a count known only at run time, which Clang cannot unroll.
#ifdef __clang__
#define DPF_UNROLL_TWICE
#else
#define DPF_UNROLL_TWICE _Pragma("unroll 2")
#endif

// Only code for sm_90a has wgmma and the instructions that go with it.
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define DPF_WARPGROUPS 1
#else
#define DPF_WARPGROUPS 0
#endif

namespace dpf {

constexpr int kWarp = 32;
constexpr unsigned kAllLanes = 0xffffffffu;

template <typename T>
__host__ __device__ constexpr T divide_up(T value, int divisor) {
  return (value + divisor - 1) / divisor;
}
template <typename T>
__host__ __device__ constexpr T round_up(T value, int multiple) {
  return divide_up(value, multiple) * multiple;
}

// Four values that move in 16-byte accesses.
template <typename T>
struct alignas(16) Quad {
  T v[4];
  __host__ __device__ T &operator[](int i) { return v[i]; }
  __host__ __device__ const T &operator[](int i) const { return v[i]; }
};

// Forces and atomic virials are summed in 64-bit fixed point, so the order does not matter. Terms
// past the limit are faults, so that no sum can wrap. As a rule a step is 1.5e-11 and the limit
// 6.6e4; a call with larger terms runs again with coarser steps.
using Fixed = unsigned long long;
constexpr double kUsualFixedPerUnit = 1ull << 36, kLeastFixedPerUnit = 1 << 20;
constexpr double kLargestFixed = 1ull << 52;

// A total of any size, in two fixed-point parts.
struct Total {
  Fixed coarse, fine;
  static constexpr double kCoarsePerUnit = 1 << 10, kFinePerCoarse = 1ull << 32;

  __device__ void add(double value) {
    const double scaled = value * kCoarsePerUnit, whole = rint(scaled);
    atomicAdd(&coarse, static_cast<Fixed>(static_cast<long long>(whole)));
    atomicAdd(&fine, static_cast<Fixed>(__double2ll_rn((scaled - whole) * kFinePerCoarse)));
  }
  double value() const {
    return (static_cast<long long>(coarse) + static_cast<long long>(fine) / kFinePerCoarse) /
           kCoarsePerUnit;
  }
};

// The energy, then the virial. Some models change under rotation, and theirs is not symmetric.
constexpr int kTotalCount = 10;

// The results that have a row for each owned atom.
enum { kEnergies, kTensors, kFparamGradients, kOwnedResults };

struct Report {
  unsigned long long fault;    // 0, or the complement of the least (dpf_fault << 32 | atom)
  unsigned long long closest;  // likewise of (the bits of a float r^2 << 32 | center)
  // Something was too small, so the results are void: the host grows it and runs the call again.
  int retry;
  int longest_candidates, longest_keys, most_slots;
  int most_fallbacks;  // of one active type; told even if there was room
  int moved_past_half_skin;
  int sel_needed[DPF_MAX_TYPES + 1];  // by active type
  int shared_sel_needed;
  Total totals[kTotalCount];

  __host__ __device__ bool sound() const { return !fault && !retry; }
  dpf_fault fault_kind() const { return static_cast<dpf_fault>(~fault >> 32 & 7); }
  int faulty_atom() const { return static_cast<int>(~fault & UINT32_MAX); }

  __device__ void blame(dpf_fault kind, int atom) {
    atomicMax(&fault, ~(static_cast<unsigned long long>(kind) << 32 | static_cast<unsigned>(atom)));
  }
  __device__ void note_close_pair(float r2, int center) {
    atomicMax(&closest, ~(static_cast<unsigned long long>(__float_as_uint(r2)) << 32 | center));
  }
  __device__ void ask_for(int *size, int needed) {
    atomicMax(size, needed);
    retry = 1;
  }
};

// Warps spread their terms over copies of the totals, so that they do not queue on one address.
struct Tallies {
  Report report;
  Total copies[kWarp][kTotalCount];
};

// Every pointer can be followed on the device.
struct alignas(16) Step {
  int owned_count, count;
  const void *positions;  // either is NULL if it is as in the last call
  const int *types;
  const void *ids;
  int id_size;
  bool new_atoms, want_virial, add_to_forces;
  dpf_list list;  // `centres` is NULL if they are all the owned atoms
  dpf_joined joined;
  double reach, half_skin;
  double force_scale, fixed_per_unit;
  double *forces, *atom_virials;
  struct {
    double *values;
    int width;  // 0 if nothing is to be stored for it
  } by_owned[kOwnedResults];
  Tallies *tallies, *next_tallies;  // they alternate, and each call clears the other one

  __device__ int centers_in_frame(int center) const {
    return dpf_centers_in_frame(&joined, center, list.centre_count);
  }
};

// For a center that the working precision cannot take. `marks` is by atom, or NULL if no pass in
// double follows.
__device__ inline void give_up_on(int center, const Step &step, int *marks) {
  if (marks) marks[center] = 1;
  else step.tallies->report.blame(DPF_FAULT_FORCE, center);
}

struct KeyLess {
  __device__ bool operator()(uint64_t a, uint64_t b) const { return a < b; }
};

// In a graph, a kernel may start while those just before it still run; all earlier ones have ended.
// So every kernel calls this before it reads their results, writes anything, or returns.
__device__ inline void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

__device__ inline int lane_index() { return threadIdx.x % kWarp; }
__device__ inline int warp_index() { return threadIdx.x / kWarp; }

// Over each kLanes lanes.
template <int kLanes = kWarp, typename T>
__device__ T warp_sum(T value) {
  for (int gap = kLanes / 2; gap > 0; gap /= 2) value += __shfl_xor_sync(kAllLanes, value, gap);
  return value;
}

// Halves a vector: lanes `gap` apart each end up with the sums of one half of it.
template <int kCount, typename real>
__device__ void sum_halves(real *values, int gap) {
  const bool upper = lane_index() & gap;
#pragma unroll
  for (int i = 0; i < kCount / 2; i++) {
    const real low = values[i], high = values[i + kCount / 2];
    values[i] = (upper ? high : low) + __shfl_xor_sync(kAllLanes, upper ? low : high, gap);
  }
}

// The sum over each four lanes.
template <typename T>
__device__ T quad_sum(T value) {
  value += __shfl_xor_sync(kAllLanes, value, 1);
  return value + __shfl_xor_sync(kAllLanes, value, 2);
}

// The warp starts memory on its way to the L2 cache.
template <typename T>
__device__ void prefetch(const T *values, int count) {
  constexpr int kLine = 128 / sizeof(T);
  for (int i = lane_index() * kLine; i < count; i += kWarp * kLine)
    asm volatile("prefetch.global.L2 [%0];" ::"l"(values + i));
}

__device__ inline dpf_site load_site(const dpf_site *sites, int index) {
  const auto *halves = reinterpret_cast<const double2 *>(sites + index);
  const double2 xy = __ldg(halves), rest = __ldg(halves + 1);
  return {{xy.x, xy.y, rest.x}, __double2loint(rest.y), 0};
}

// The whole block copies `from`, or zeros if that is NULL.
template <typename T>
__device__ void copy_words(T *to, const T *from) {
  for (unsigned i = threadIdx.x; i < sizeof(T) / sizeof(int); i += blockDim.x)
    reinterpret_cast<int *>(to)[i] = from ? reinterpret_cast<const int *>(from)[i] : 0;
}

constexpr int kReportThreads = 8 * kWarp;

// For one block of a call's last kernel.
__device__ inline void send_report(Tallies &tallies, Report *to_host) {
  for (int i = warp_index(); i < kTotalCount; i += kReportThreads / kWarp) {
    const Total part = tallies.copies[lane_index()][i];
    const Total total = {warp_sum(part.coarse), warp_sum(part.fine)};
    if (lane_index() == 0) tallies.report.totals[i] = total;
  }
  __syncthreads();
  copy_words(to_host, &tallies.report);
}

}  // namespace dpf
