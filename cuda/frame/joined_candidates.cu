#include "frame/joined_candidates.cuh"

namespace dpf {
namespace {

constexpr int kThreads = 64;

// A thread for each center. A warp's are mostly of one frame, and so share every load.
__global__ void find_in_own_frame(const Step *step, const dpf_site *sites, int *entries,
                                  int capacity, int *counts, const int **rows) {
  constexpr int kInFlight = 8;
  const int center = blockIdx.x * kThreads + threadIdx.x;
  if (center >= step->owned_count) return;
  const dpf_joined joined = step->joined;
  const dpf_site origin = load_site(sites, center);
  const double reach2 = step->reach * step->reach;
  int *row = entries + static_cast<size_t>(center) * capacity, count = 0;
  for (int ghosts = 0; ghosts < 2; ghosts++) {
    const dpf_run run = dpf_run_of_frame(&joined, joined.frames[center], ghosts);
    for (int first = run.begin; first < run.end; first += kInFlight) {
      unsigned near = 0;
#pragma unroll
      for (int i = 0; i < kInFlight; i++) {
        const dpf_site other = load_site(sites, min(first + i, run.end - 1));
        double d[3];
        near |= unsigned{dpf_separation(&origin, &other, d) <= reach2} << i;
      }
      for (; near; near &= near - 1) {
        const int other = first + __ffs(near) - 1;
        if (other == center || other >= run.end) continue;
        if (count < capacity) row[count] = other;
        count++;
      }
    }
  }
  rows[center] = row;
  counts[center] = min(count, capacity);
  Report &report = step->tallies->report;
  if (count > capacity) report.ask_for(&report.longest_candidates, count);
}

}  // namespace

void JoinedCandidates::reserve() {
  const size_t owned = atoms_.owned_capacity();
  entries_.reserve(owned * capacity_);
  counts_.reserve(owned);
  rows_.reserve(owned);
}

void JoinedCandidates::ensure_capacity(int longest) {
  if (longest > capacity_) capacity_ = round_up(longest + longest / 8, 8);
}

dpf_list JoinedCandidates::list(int owned_count) const {
  return {owned_count, nullptr, counts_.get(), rows_.get(), 0};
}

void JoinedCandidates::enqueue(cudaStream_t stream) const {
  launch(find_in_own_frame, divide_up(atoms_.owned_capacity(), kThreads), kThreads, stream,
         atoms_.device_step(), atoms_.sites(), entries_.get(), capacity_, counts_.get(),
         rows_.get());
}

}  // namespace dpf
