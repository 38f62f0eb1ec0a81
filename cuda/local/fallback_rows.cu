#include "formulas/fp64_fallback.h"
#include "local/fallback_rows.cuh"

namespace dpf {
namespace {

constexpr int kThreads = 256;

// The order is left to chance, since a row's results do not depend on its place.
__global__ void gather_marked(const Row *all, int count, const int *marks, int *counts, Row *rows,
                              int room) {
  const int index = blockIdx.x * kThreads + threadIdx.x;
  const Row row = index < count ? all[index] : Row{-1, -1};
  if (row.atom < 0 || !marks[row.atom]) return;
  const int place = atomicAdd(counts + row.kind, 1);
  if (place < room) rows[row.kind * room + place] = row;
}

// A thread block for each kind. Too many centres get no rows, and fail the attempt.
__global__ void pad_rows(const Step *step, const int *counts, Row *rows, int room) {
  int total = 0;
  for (unsigned kind = 0; kind < gridDim.x; kind++) total += counts[kind];
  const bool too_many = dpf_too_many_fallbacks(total, step->list.centre_count);
  const int kind = blockIdx.x, count = too_many ? 0 : counts[kind];
  for (int place = count + threadIdx.x; place < room; place += kThreads)
    rows[kind * room + place] = {-1, place < round_up(count, Deferral::kTileRows) ? kind : -1};
  Report &report = step->tallies->report;
  if (threadIdx.x > 0) return;
  if (too_many) report.blame(DPF_FAULT_FORCE, 0);
  else if (count > room) report.ask_for(&report.most_deferred, count);
  else atomicMax(&report.most_deferred, count);
}

}  // namespace

void Deferral::reserve() {
  marks_.reserve(kind_count_ + atoms_.owned_capacity());
  rows_.reserve(row_count());
}

void Deferral::make_room(int most) {
  if (most > room_) room_ = round_up(most + most / 2, kTileRows);
}

void Deferral::enqueue_clearing(cudaStream_t stream) const {
  check(cudaMemsetAsync(marks_.get(), 0, marks_.capacity() * sizeof(int), stream),
        "clearing marks");
}

void Deferral::enqueue_rows(cudaStream_t stream) const {
  const int count = arrangement_.row_count();
  launch(gather_marked, divide_up(count, kThreads), kThreads, stream, arrangement_.rows(), count,
         marks(), marks_.get(), rows_.get(), room_);
  launch(pad_rows, kind_count_, kThreads, stream, atoms_.device_step(), marks_.get(), rows_.get(),
         room_);
}

}  // namespace dpf
