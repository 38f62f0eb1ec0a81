#include <algorithm>
#include <cub/block/block_scan.cuh>

#include "frame/sorted_keys.cuh"
#include "graph/edge_finder.cuh"

namespace dpf::graph {
namespace {

constexpr int kWarpsPerBlock = 4, kThreads = kWarpsPerBlock * kWarp;
constexpr int kScanThreads = 1024;

using CenterRows = dpf_center_rows[DPF_MAX_EDGE_SETS];
constexpr size_t kCenterWords = DPF_MAX_EDGE_SETS * sizeof(dpf_center_rows) / sizeof(int);

struct Search {
  const Step *step;
  const dpf_site *sites;
  const int *owners;
  bool exchanges;
  dpf_edge_rule rule;
  Capacities capacities;
  dpf_edges sets[DPF_MAX_EDGE_SETS];
  int *neighbors;  // [owned][capacities.center_edges]
  CenterRows *rows;
  int *source_counts;  // [set][sources]
  int *unsorted;       // [set][edges of set 0]: by source, in the order of arrival

  __device__ int source_count() const { return exchanges ? step->count : step->owned_count; }
  __device__ int *neighbors_of(int center) const {
    return neighbors + static_cast<size_t>(center) * capacities.center_edges;
  }
  __device__ int &count_by_source(int set, int source) const {
    return source_counts[static_cast<size_t>(set) * capacities.rows[DPF_SOURCES] + source];
  }
  __device__ int *unsorted_of(int set) const {
    return unsorted + static_cast<size_t>(set) * capacities.rows[DPF_EDGES];
  }
};

__device__ void keep_edges(const Search &search, int center, const Keys &row) {
  const Step &step = *search.step;
  Report &report = step.tallies->report;
  int counts[DPF_MAX_EDGE_SETS] = {};
  __syncwarp();
  if (lane_index() == 0) {
    const int needed = dpf_cut_edge_sets(&search.rule, row.keys, row.count, center, search.sites,
                                         step.ids, step.id_size, counts);
    if (needed) atomicMax(&report.shared_sel_needed, needed);
    if (counts[0] > search.capacities.center_edges) report.ask_for(&report.most_slots, counts[0]);
    for (int s = 0; s < DPF_MAX_EDGE_SETS; s++) search.rows[center][s].count = counts[s];
  }
  __syncwarp();
  for (int s = 0; s < DPF_MAX_EDGE_SETS; s++) counts[s] = __shfl_sync(kAllLanes, counts[s], 0);
  for (int j = lane_index(); j < min(counts[0], search.capacities.center_edges); j += kWarp) {
    const int atom = search.neighbors_of(center)[j] = DPF_KEY_INDEX(row.keys[j]);
    const unsigned source = search.owners ? search.owners[atom] : atom;
    for (int s = 0; s < DPF_MAX_EDGE_SETS; s++)
      if (j < counts[s] && search.sets[s].maps[DPF_TO_SOURCE].rows &&
          source < static_cast<unsigned>(search.source_count()))
        atomicAdd(&search.count_by_source(s, source), 1);
  }
  __syncwarp();
}

__global__ void __launch_bounds__(kThreads) select_edges(Search search, KeySource keys) {
  await_earlier_kernels();
  __shared__ KeyTile tiles[kWarpsPerBlock];
  const Step &step = *search.step;
  for (int i = blockIdx.x * kThreads + threadIdx.x; search.owners && i < step.count;
       i += gridDim.x * kThreads)
    if (!dpf_is_owner(search.owners[i], i, step.owned_count, search.sites))
      step.tallies->report.blame(DPF_FAULT_OWNER, i);
  const int warp = blockIdx.x * kWarpsPerBlock + warp_index();
  for (int c = warp; c < step.list.centre_count; c += gridDim.x * kWarpsPerBlock) {
    const int center = step.list.centres ? step.list.centres[c] : c;
    if (center < 0 || center >= step.owned_count)
      step.tallies->report.blame(DPF_FAULT_LIST, center);
    else keep_edges(search, center, format_row(keys, center, warp, tiles[warp_index()]));
  }
}

// Calls place(i, the sum of size(j) for j < i) for each i below `count`. Returns the whole sum.
template <typename Size, typename Place>
__device__ int64_t scan(int count, Size size, Place place) {
  using Scan = cub::BlockScan<int64_t, kScanThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ typename Scan::TempStorage storage;
  int64_t total = 0;
  for (int first = 0; first < count; first += kScanThreads) {
    const int i = first + threadIdx.x;
    int64_t before, tile;
    Scan(storage).ExclusiveSum(i < count ? size(i) : 0, before, tile);
    if (i < count) place(i, static_cast<int>(total + before));
    total += tile;
    __syncthreads();
  }
  return total;
}

// A block for each set's edges, angles and sources. `totals` is in host memory.
__global__ void __launch_bounds__(kScanThreads)
    number_rows(Search search, int *counts, int64_t *totals) {
  await_earlier_kernels();
  const int set = blockIdx.y, owned_count = search.step->owned_count;
  if (blockIdx.x == 2) {
    dpf_span *spans = search.sets[set].maps[DPF_TO_SOURCE].spans;
    scan(
        spans ? search.source_count() : 0,
        [&](int i) { return int64_t{search.count_by_source(set, i)}; },
        [&](int i, int first) {
          spans[i] = {first, search.count_by_source(set, i), 1};
        });
    return;
  }
  const bool angles = blockIdx.x == 1;
  const int64_t total = scan(
      angles && !search.rule.has_angles[set] ? 0 : owned_count,
      [&](int i) {
        const int64_t edges = search.rows[i][set].count;
        return angles ? edges * edges : edges;
      },
      [&](int i, int first) {
        (angles ? search.rows[i][set].first_angle : search.rows[i][set].first_edge) = first;
      });
  if (threadIdx.x > 0) return;
  const int rows = (angles ? DPF_ANGLES : DPF_EDGES) + set;
  totals[rows] = total;
  counts[rows] = static_cast<int>(total);
  if (total > search.capacities.rows[rows]) search.step->tallies->report.retry = 1;
}

// A warp for each center and set.
__global__ void __launch_bounds__(kThreads) fill_maps(Search search, int *counts) {
  await_earlier_kernels();
  const Step &step = *search.step;
  const bool sound = step.tallies->report.sound();
  const int center = blockIdx.x * kWarpsPerBlock + warp_index(), set = blockIdx.y;
  if (blockIdx.x == 0 && set == 0 && threadIdx.x < DPF_ROW_KINDS) {
    if (!sound) counts[threadIdx.x] = 0;
    else if (threadIdx.x < DPF_EDGES)
      counts[threadIdx.x] = threadIdx.x == DPF_OWNED ? step.owned_count : search.source_count();
  }
  if (!sound || center >= step.owned_count) return;
  const dpf_center_rows own = search.rows[center][set];
  const dpf_edges edges = search.sets[set];
  dpf_fill_edges(&edges, center, own, search.rows[center][0], search.neighbors_of(center),
                 search.owners, lane_index(), kWarp);
  const dpf_map &to_source = edges.maps[DPF_TO_SOURCE];
  for (int j = lane_index(); to_source.rows && j < own.count; j += kWarp) {
    const int edge = own.first_edge + j, source = to_source.targets[edge];
    const int place = atomicSub(&search.count_by_source(set, source), 1) - 1;
    search.unsorted_of(set)[to_source.spans[source].first + place] = edge;
  }
}

// A warp for each source puts its edges in order, so that sums over them give the same bits.
__global__ void __launch_bounds__(kThreads)
    sort_by_source(dpf_map to_source, const int *unsorted, const int *counts) {
  await_earlier_kernels();
  const int source = blockIdx.x * kWarpsPerBlock + warp_index();
  if (source >= counts[DPF_SOURCES]) return;
  const dpf_span span = to_source.spans[source];
  for (int i = lane_index(); i < span.count; i += kWarp) {
    const int edge = unsorted[span.first + i];
    int rank = 0;
#pragma unroll 8
    for (int other = 0; other < span.count; other++) rank += unsorted[span.first + other] < edge;
    to_source.rows[span.first + rank] = edge;
  }
}

}  // namespace

EdgeFinder::EdgeFinder(const Device &device, const Atoms &atoms, const dpf_model &model,
                       const dpf_program &program)
    : device_(device),
      atoms_(atoms),
      program_(program),
      rcut_(model.rcut),
      rule_(dpf_edge_rule_of(&model, &program)) {
  if (program.excluded) {
    excluded_.upload(program.excluded,
                     static_cast<size_t>(program.active_count) * program.active_count,
                     device.stream());
    rule_.excluded = excluded_.get();
  }
  sel_.upload(rule_.sel, 1, device.stream());
  counts_.upload(std::vector<int>(DPF_ROW_KINDS), device.stream());
  totals_.reserve(DPF_ROW_KINDS);
  std::fill_n(totals_.get(), DPF_ROW_KINDS, 0);
}

int EdgeFinder::source_capacity() const {
  return program_.options.exchanges ? atoms_.capacity() : atoms_.owned_capacity();
}

int EdgeFinder::warp_count() const {
  return std::min(round_up(atoms_.owned_capacity(), kWarpsPerBlock),
                  32 * device_.properties.multiProcessorCount);
}

bool EdgeFinder::fits_atoms() const {
  return capacities_.rows[DPF_OWNED] == atoms_.owned_capacity() &&
         capacities_.rows[DPF_SOURCES] == source_capacity();
}

void EdgeFinder::reserve() {
  const size_t owned = capacities_.rows[DPF_OWNED] = atoms_.owned_capacity();
  const size_t sources = capacities_.rows[DPF_SOURCES] = source_capacity();
  neighbors_.reserve(owned * capacities_.center_edges);
  tallied_.reserve(owned * kCenterWords + rule_.set_count * sources);
  unsorted_.reserve(static_cast<size_t>(rule_.set_count) * capacities_.rows[DPF_EDGES]);
  spill_.reserve(size_t{2} * spill_size_ * warp_count());
  maps_.reserve(dpf_lay_out_edges(&program_, rule_.set_count, capacities_.rows, nullptr, sets_));
  dpf_lay_out_edges(&program_, rule_.set_count, capacities_.rows, maps_.get(), sets_);
}

void EdgeFinder::grow(const Report &report) {
  const auto raise = [](int &size, int needed) {
    size = std::max(size, round_up(needed + needed / 8, 8));
  };
  raise(spill_size_, report.longest_keys);
  raise(capacities_.center_edges, report.most_slots);
  throw_unless_ok([&](dpf_error *error) { return dpf_check_row_counts(totals_.get(), error); });
  dpf_grow_capacities(totals_.get(), capacities_.rows);
}

void EdgeFinder::enqueue(const int *owners, cudaStream_t stream) const {
  const size_t owned = capacities_.rows[DPF_OWNED], sources = capacities_.rows[DPF_SOURCES];
  const unsigned set_count = rule_.set_count;
  Search search = {atoms_.device_step(),
                   atoms_.sites(),
                   owners,
                   program_.options.exchanges,
                   rule_,
                   capacities_,
                   {},
                   neighbors_.get(),
                   reinterpret_cast<CenterRows *>(tallied_.get()),
                   tallied_.get() + owned * kCenterWords,
                   unsorted_.get()};
  std::copy_n(sets_, set_count, search.sets);
  KeySource keys = {atoms_.device_step(), atoms_.sites(),
                    sel_.get(),           1,
                    rcut_ * rcut_,        DPF_KEY_STEPS / (rcut_ * rcut_),
                    spill_.get(),         spill_size_,
                    rule_.sel[0],         true};
  keys.type_mask = 0;
  check(cudaMemsetAsync(tallied_.get(), 0,
                        (owned * kCenterWords + set_count * sources) * sizeof(int), stream),
        "clearing counts");
  launch(select_edges, warp_count() / kWarpsPerBlock, kThreads, stream, search, keys);
  launch(number_rows, {3, set_count}, kScanThreads, stream, search, counts_.get(), totals_.get());
  launch(fill_maps, {static_cast<unsigned>(divide_up(owned, kWarpsPerBlock)), set_count}, kThreads,
         stream, search, counts_.get());
  for (size_t s = 0; s < set_count; s++)
    if (sets_[s].maps[DPF_TO_SOURCE].rows)
      launch(sort_by_source, divide_up(sources, kWarpsPerBlock), kThreads, stream,
             sets_[s].maps[DPF_TO_SOURCE], unsorted_.get() + s * capacities_.rows[DPF_EDGES],
             counts_.get());
}

}  // namespace dpf::graph
