#include "formulas/fp64_fallback.h"
#include "local/fallback_rows.cuh"

namespace dpf {
namespace {

constexpr int kThreads = 256;

// The order is left to chance, since a row's results do not depend on its place.
__global__ void gather_marked(const Row *all, int count, const int *marks, int *counts, Row *rows,
                              int capacity) {
  await_earlier_kernels();
  const int index = blockIdx.x * kThreads + threadIdx.x;
  const Row row = index < count ? all[index] : Row{-1, -1};
  if (row.atom < 0 || !marks[row.atom]) return;
  const int place = atomicAdd(counts + row.active_type, 1);
  if (place < capacity) rows[row.active_type * capacity + place] = row;
}

// A thread block for each active type. Too many centers get no rows, and fail the attempt.
__global__ void pad_rows(const Step *step, const int *counts, Row *rows, int capacity) {
  await_earlier_kernels();
  int total = 0;
  for (unsigned active_type = 0; active_type < gridDim.x; active_type++)
    total += counts[active_type];
  const bool too_many = dpf_too_many_fallbacks(total, step->list.centre_count);
  const int active_type = blockIdx.x, count = too_many ? 0 : counts[active_type];
  for (int place = count + threadIdx.x; place < capacity; place += kThreads)
    rows[active_type * capacity + place] = {
        -1, place < round_up(count, FallbackRows::kTileRows) ? active_type : -1};
  Report &report = step->tallies->report;
  if (threadIdx.x > 0) return;
  if (too_many) report.blame(DPF_FAULT_FORCE, 0);
  else if (count > capacity) report.ask_for(&report.most_fallbacks, count);
  else atomicMax(&report.most_fallbacks, count);
}

}  // namespace

void FallbackRows::reserve() {
  marks_.reserve(active_count_ + atoms_.owned_capacity());
  rows_.reserve(row_count());
}

void FallbackRows::ensure_capacity(int most) {
  if (most > capacity_) capacity_ = round_up(most + most / 2, kTileRows);
}

void FallbackRows::enqueue_clearing(cudaStream_t stream) const {
  check(cudaMemsetAsync(marks_.get(), 0, marks_.capacity() * sizeof(int), stream),
        "clearing marks");
}

void FallbackRows::enqueue_rows(cudaStream_t stream) const {
  const int count = centers_by_type_.row_count();
  launch(gather_marked, divide_up(count, kThreads), kThreads, stream, centers_by_type_.rows(),
         count, marks(), marks_.get(), rows_.get(), capacity_);
  launch(pad_rows, active_count_, kThreads, stream, atoms_.device_step(), marks_.get(), rows_.get(),
         capacity_);
}

}  // namespace dpf
