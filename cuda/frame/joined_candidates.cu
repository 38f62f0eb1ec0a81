#include "frame/joined_candidates.cuh"

namespace dpf {
namespace {

constexpr int kThreads = 256, kLeastTeam = 8;

// A team of lanes for each center. A warp's centers are mostly of one frame, and so share loads.
template <int kTeam>
__global__ void find_in_own_frame(const Step *step, const dpf_site *sites, int *entries,
                                  int capacity, int *counts, const int **rows) {
  await_earlier_kernels();
  constexpr int kInFlight = 4;
  const int center = blockIdx.x * (kThreads / kTeam) + threadIdx.x / kTeam;
  if (center >= step->owned_count) return;
  const int member = threadIdx.x % kTeam;
  const unsigned team = kAllLanes >> (kWarp - kTeam) << (lane_index() - member);
  const unsigned earlier = team & ((1u << lane_index()) - 1);
  const dpf_joined joined = step->joined;
  const dpf_site origin = load_site(sites, center);
  const double reach2 = step->reach * step->reach;
  int *row = entries + static_cast<size_t>(center) * capacity, count = 0;
  for (int ghosts = 0; ghosts < 2; ghosts++) {
    const dpf_run run = dpf_run_of_frame(&joined, joined.frames[center], ghosts);
    for (int first = run.begin; first < run.end; first += kInFlight * kTeam) {
      bool near[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; i++) {
        const int place = first + i * kTeam + member, other = place < run.end ? place : center;
        const dpf_site site = load_site(sites, other);
        double d[3];
        near[i] = dpf_separation(&origin, &site, d) <= reach2 && other != center;
      }
#pragma unroll
      for (int i = 0; i < kInFlight; i++) {
        const unsigned kept = __ballot_sync(team, near[i]) & team;
        const int place = count + __popc(kept & earlier);
        if (near[i] && place < capacity) row[place] = first + i * kTeam + member;
        count += __popc(kept);
      }
    }
  }
  if (member > 0) return;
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
  // Few centers would leave the card idle with small teams.
  constexpr int kFewCenters = 16384;
  const bool few = atoms_.owned_capacity() < kFewCenters;
  launch(few ? find_in_own_frame<kWarp> : find_in_own_frame<kLeastTeam>,
         divide_up(atoms_.owned_capacity(), kThreads / (few ? kWarp : kLeastTeam)), kThreads,
         stream, atoms_.device_step(), atoms_.sites(), entries_.get(), capacity_, counts_.get(),
         rows_.get());
}

}  // namespace dpf
