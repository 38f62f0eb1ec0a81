#include <algorithm>
#include <cub/device/device_radix_sort.cuh>

#include "formulas/columns.h"
#include "frame/centers_by_type.cuh"

namespace dpf {
namespace {

constexpr int kThreads = 256;
constexpr int kColumnKeyBits = 2 * DPF_COLUMN_BITS + DPF_COLUMN_X_BITS;
constexpr uint64_t kLastKey = UINT64_MAX / 2;

// Entries past the count get the largest key, and so end up last.
__global__ void make_column_keys(const Step *step, const dpf_site *sites, int capacity,
                                 uint64_t *keys, int *order) {
  await_earlier_kernels();
  const int atom = blockIdx.x * kThreads + threadIdx.x;
  if (atom >= capacity) return;
  keys[atom] = atom < step->count ? dpf_column_key(sites[atom].x, step->reach) : kLastKey;
  order[atom] = atom;
}

// Up to this many atoms, comparing every pair in one kernel beats a radix sort's dozen launches.
constexpr int kMostRanked = 16384, kRankedByWarp = 4;

// A stable sort. A warp counts the keys that go before each of a few. Those from `used` on are
// already in place.
__global__ void sort_by_ranks(const uint64_t *keys, const int *order, int count, const int *used,
                              uint64_t *sorted_keys, int *sorted_order) {
  await_earlier_kernels();
  const int first = (blockIdx.x * (kThreads / kWarp) + warp_index()) * kRankedByWarp;
  if (first >= count) return;
  uint64_t own[kRankedByWarp];
  int ranks[kRankedByWarp] = {};
  for (int i = 0; i < kRankedByWarp; i++) own[i] = keys[min(first + i, count - 1)];
  const int end = first < *used ? min(*used, count) : 0, earlier = min(first, end);
#pragma unroll 8
  for (int other = lane_index(); other < earlier; other += kWarp)
    for (int i = 0; i < kRankedByWarp; i++) ranks[i] += keys[other] <= own[i];
#pragma unroll 8
  for (int other = first + lane_index(); other < end; other += kWarp)
    for (int i = 0; i < kRankedByWarp; i++) ranks[i] += keys[other] < own[i];
  for (int i = 0; i < kRankedByWarp; i++) {
    int rank = warp_sum(ranks[i]);
    for (int before = 0; before < i; before++) rank += own[before] == own[i];
    if (first + i >= end) rank = first + i;
    if (lane_index() != i || first + i >= count) continue;
    sorted_keys[rank] = own[i];
    sorted_order[rank] = order[first + i];
  }
}

struct CandidateRows {
  int *entries, *counts;
  const int **rows;
  int capacity;
};

// One warp for each owned atom.
__global__ void find_candidates(const Step *step, const dpf_site *sites, const uint64_t *keys,
                                const int *order, CandidateRows out) {
  await_earlier_kernels();
  const int center = blockIdx.x * (kThreads / kWarp) + warp_index(), lane = lane_index();
  if (center >= step->owned_count) return;
  const dpf_site origin = load_site(sites, center);
  const double reach = step->reach;
  int bound = 0;
  if (lane < 2 * DPF_COLUMN_RUNS)
    bound = dpf_column_run_bound(keys, step->count, origin.x, reach, lane / 2, lane % 2);
  // Lane 2 r keeps how many atoms lie in the runs up to r, so that all nine form one sequence.
  const int end = __shfl_down_sync(kAllLanes, bound, 1);
  int passed = lane % 2 ? 0 : end - bound;
  for (int gap = 2; gap < 2 * DPF_COLUMN_RUNS; gap *= 2) {
    const int before = __shfl_up_sync(kAllLanes, passed, gap);
    if (lane >= gap) passed += before;
  }
  int limits[DPF_COLUMN_RUNS], shifts[DPF_COLUMN_RUNS];
#pragma unroll
  for (int run = 0; run < DPF_COLUMN_RUNS; run++) {
    limits[run] = __shfl_sync(kAllLanes, passed, 2 * run);
    shifts[run] = __shfl_sync(kAllLanes, end - passed, 2 * run);
  }

  constexpr int kInFlight = 4;
  const int total = limits[DPF_COLUMN_RUNS - 1];
  int *row = out.entries + static_cast<size_t>(center) * out.capacity, count = 0;
  for (int first = 0; first < total; first += kInFlight * kWarp) {
    int others[kInFlight];
    bool near[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; i++) {
      const int place = first + i * kWarp + lane;
      int shift = shifts[0];
#pragma unroll
      for (int run = 1; run < DPF_COLUMN_RUNS; run++)
        if (place >= limits[run - 1]) shift = shifts[run];
      others[i] = place < total ? __ldg(order + place + shift) : center;
    }
#pragma unroll
    for (int i = 0; i < kInFlight; i++) {
      const dpf_site other = load_site(sites, others[i]);
      double d[3];
      near[i] = dpf_separation(&origin, &other, d) <= reach * reach && others[i] != center;
    }
#pragma unroll
    for (int i = 0; i < kInFlight; i++) {
      const unsigned kept = __ballot_sync(kAllLanes, near[i]);
      const int place = count + __popc(kept & ((1u << lane) - 1));
      if (near[i] && place < out.capacity) row[place] = others[i];
      count += __popc(kept);
    }
  }
  if (lane > 0) return;
  out.rows[center] = row;
  out.counts[center] = min(count, out.capacity);
  Report &report = step->tallies->report;
  if (count > out.capacity) report.ask_for(&report.longest_candidates, count);
}

// A center that the model does not see gets the key active_count, and so no row.
__global__ void make_type_keys(const Step *step, const dpf_site *sites, int active_count,
                               int capacity, uint64_t *keys, int *order) {
  await_earlier_kernels();
  const int c = blockIdx.x * kThreads + threadIdx.x;
  if (c >= capacity) return;
  int atom = -1, active_type = -1;
  if (c < step->list.centre_count) {
    atom = step->list.centres ? step->list.centres[c] : c;
    if (atom >= 0 && atom < step->owned_count) active_type = sites[atom].type;
    else step->tallies->report.blame(DPF_FAULT_LIST, atom);
  }
  keys[c] = active_type < 0 ? active_count : active_type;
  order[c] = atom;
}

__global__ void place_rows(const uint64_t *active_types, const int *order, int capacity,
                           int active_count, int tile_rows, Row *rows, int row_count) {
  await_earlier_kernels();
  __shared__ int starts[DPF_MAX_TYPES + 1];
  if (static_cast<int>(threadIdx.x) <= active_count)
    starts[threadIdx.x] = dpf_count_below(active_types, capacity, threadIdx.x);
  __syncthreads();
  const int row = blockIdx.x * kThreads + threadIdx.x;
  if (row >= row_count) return;
  Row placed = {-1, -1};
  for (int active_type = 0, place = row; active_type < active_count && place >= 0; active_type++) {
    const int size = starts[active_type + 1] - starts[active_type],
              padded = round_up(size, tile_rows);
    if (place < padded)
      placed = {place < size ? order[starts[active_type] + place] : -1, active_type};
    place -= padded;
  }
  rows[row] = placed;
}

}  // namespace

void CentersByType::reserve(int tile_rows, bool own_candidates) {
  const size_t capacity = atoms_.capacity(), owned = atoms_.owned_capacity();
  tile_rows_ = tile_rows;
  row_count_ = static_cast<int>(round_up(owned, tile_rows)) + (active_count_ - 1) * tile_rows;
  rows_.reserve(row_count_);
  for (KeyedAtoms *atoms : {&unsorted_, &sorted_}) {
    atoms->keys.reserve(capacity);
    atoms->order.reserve(capacity);
  }
  sort_scratch_.reserve(
      std::max(sort(nullptr, atoms_.capacity(), nullptr, kColumnKeyBits, nullptr),
               sort(nullptr, atoms_.owned_capacity(), nullptr, DPF_KEY_TYPE_BITS, nullptr)));
  if (!own_candidates) return;
  candidates_.reserve(owned * candidate_capacity_);
  candidate_counts_.reserve(owned);
  candidate_rows_.reserve(owned);
}

void CentersByType::ensure_candidate_capacity(int longest) {
  if (longest > candidate_capacity_) candidate_capacity_ = round_up(longest + longest / 16, 8);
}

dpf_list CentersByType::candidate_list(int owned_count) const {
  return {owned_count, nullptr, candidate_counts_.get(), candidate_rows_.get(), 0};
}

// Not DeviceMergeSort, which has a data race from sm_90 on in CUDA 12.9 and 13.0 (NVIDIA/cccl
// #5297).
size_t CentersByType::sort(void *scratch, int count, const int *used, int key_bits,
                           cudaStream_t stream) const {
  if (count <= kMostRanked) {
    if (scratch)
      launch(sort_by_ranks, divide_up(count, kThreads / kWarp * kRankedByWarp), kThreads, stream,
             unsorted_.keys.get(), unsorted_.order.get(), count, used, sorted_.keys.get(),
             sorted_.order.get());
    return 0;
  }
  size_t bytes = sort_scratch_.capacity();
  check(cub::DeviceRadixSort::SortPairs(scratch, bytes, unsorted_.keys.get(), sorted_.keys.get(),
                                        unsorted_.order.get(), sorted_.order.get(), count, 0,
                                        key_bits, stream),
        "sorting atoms");
  return bytes;
}

void CentersByType::enqueue_candidates(cudaStream_t stream) const {
  const int capacity = atoms_.capacity();
  launch(make_column_keys, divide_up(capacity, kThreads), kThreads, stream, atoms_.device_step(),
         atoms_.sites(), capacity, unsorted_.keys.get(), unsorted_.order.get());
  sort(sort_scratch_.get(), capacity, &atoms_.device_step()->count, kColumnKeyBits, stream);
  launch(find_candidates, divide_up(atoms_.owned_capacity(), kThreads / kWarp), kThreads, stream,
         atoms_.device_step(), atoms_.sites(), sorted_.keys.get(), sorted_.order.get(),
         CandidateRows{candidates_.get(), candidate_counts_.get(), candidate_rows_.get(),
                       candidate_capacity_});
}

void CentersByType::enqueue_rows(cudaStream_t stream) const {
  const int capacity = atoms_.owned_capacity();
  launch(make_type_keys, divide_up(capacity, kThreads), kThreads, stream, atoms_.device_step(),
         atoms_.sites(), active_count_, capacity, unsorted_.keys.get(), unsorted_.order.get());
  sort(sort_scratch_.get(), capacity, &atoms_.device_step()->list.centre_count, DPF_KEY_TYPE_BITS,
       stream);
  launch(place_rows, divide_up(row_count_, kThreads), kThreads, stream, sorted_.keys.get(),
         sorted_.order.get(), capacity, active_count_, tile_rows_, rows_.get(), row_count_);
}

}  // namespace dpf
