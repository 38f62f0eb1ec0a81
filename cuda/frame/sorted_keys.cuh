// The key formatter: one warp turns a center's row of candidates into sorted keys.
#pragma once

#include <cub/warp/warp_merge_sort.cuh>

#include "runtime/step.cuh"

namespace dpf {

// The most keys that a warp sorts at once. Longer rows are sorted in tiles, in device memory.
constexpr int kTileKeys = 9 * kWarp;

struct KeyTile {
  dpf_key keys[kTileKeys + 2];  // CUB's scratch is one key longer
};

// What the formatter reads, and its room for long rows: two runs of `spill_size` keys a warp.
struct KeySource {
  const Step *step;
  const dpf_site *sites;
  const int *sel;  // [active_count]
  int active_count;
  double rcut2, steps_per_r2;
  dpf_key *spill;
  int spill_size;
  int overall_sel = 0;  // these two as in dpf_descriptor
  bool shares_slots = false;
  int *marks = nullptr;  // for give_up_on
  int type_mask = ~0;    // with 0, every key has type 0
};

struct Keys {
  dpf_key *keys;
  int count;

  __device__ int first_of_type(int active_type) const {
    return dpf_count_below(keys, count,
                           static_cast<dpf_key>(active_type) << (64 - DPF_KEY_TYPE_BITS));
  }
  __device__ int count_of_type(int active_type) const {
    return first_of_type(active_type + 1) - first_of_type(active_type);
  }
  // The same for type `first` + lane / 4, by a whole warp. That is faster than searching.
  __device__ int count_together(int first) const {
    int own = 0;
#pragma unroll 1
    for (int begin = 0; begin < count; begin += kWarp) {
      const int i = begin + lane_index(), place = i < count ? DPF_KEY_TYPE(keys[i]) - first : -1;
      unsigned alike = __ballot_sync(kAllLanes, place >= 0 && place < 8);
      for (int bit = 1; bit < 8; bit *= 2)
        alike &= __ballot_sync(kAllLanes, place & bit) ^ (lane_index() / 4 & bit ? 0 : kAllLanes);
      own += __popc(alike);
    }
    return own;
  }
};

// Stores the keys of the row's atoms within the cutoff, as many as fit. Returns how many there are.
__device__ inline int gather_keys(const KeySource &source, int center, dpf_key *keys,
                                  int capacity) {
  constexpr int kInFlight = 4;
  const Step &step = *source.step;
  const dpf_site origin = load_site(source.sites, center);
  const int listed = __ldg(step.list.row_lengths + center), *row = step.list.rows[center];
  const int length = origin.type < 0 ? 0 : listed;
  prefetch(row, min(length, kWarp * kWarp));
  const int index_mask = ~step.list.flag_bits;
  const unsigned atom_count = step.count, lanes_before = (1u << lane_index()) - 1;
  bool stray = length < 0;
  double closest2 = INFINITY;
  int count = 0;
  for (int first = 0; first < length; first += kInFlight * kWarp) {
    unsigned others[kInFlight];
    dpf_site sites[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; i++)
      others[i] = __ldg(row + min(first + i * kWarp + lane_index(), length - 1)) & index_mask;
#pragma unroll
    for (int i = 0; i < kInFlight; i++)
      sites[i] = load_site(source.sites, min(others[i], atom_count - 1));
#pragma unroll
    for (int i = 0; i < kInFlight; i++) {
      double d[3];
      const double r2 = dpf_separation(&origin, &sites[i], d);
      stray |= others[i] >= atom_count;
      // With no branches, since few lanes would skip anything.
      const bool near = (first + i * kWarp + lane_index() < length) & (others[i] < atom_count) &
                        (sites[i].type >= 0) & (r2 <= source.rcut2);
      const bool apart = r2 >= DPF_MIN_DISTANCE * DPF_MIN_DISTANCE;
      if (near & (r2 < closest2)) closest2 = r2;
      const unsigned kept = __ballot_sync(kAllLanes, near & apart);
      const int place = count + __popc(kept & lanes_before);
      const dpf_key key =
          dpf_make_key(sites[i].type & source.type_mask, r2, source.steps_per_r2, others[i]);
      if (near & apart & (place < capacity)) keys[place] = key;
      count += __popc(kept);
    }
  }
  if (closest2 < DPF_CLOSE_DISTANCE * DPF_CLOSE_DISTANCE)
    step.tallies->report.note_close_pair(static_cast<float>(closest2), center);
  if (stray || closest2 < DPF_MIN_DISTANCE * DPF_MIN_DISTANCE)
    step.tallies->report.blame(stray ? DPF_FAULT_LIST : DPF_FAULT_COINCIDENT, center);
  __syncwarp();
  return count;
}

template <int kPerLane>
__device__ void sort_with(KeyTile &tile, int count) {
  using Sort = cub::WarpMergeSort<dpf_key, kPerLane, kWarp>;
  static_assert(sizeof(typename Sort::TempStorage) <= sizeof(KeyTile));
  dpf_key mine[kPerLane];
  const int first = lane_index() * kPerLane;
#pragma unroll
  for (int i = 0; i < kPerLane; i++)
    mine[i] = first + i < count ? tile.keys[first + i] : DPF_KEY_EMPTY;
  __syncwarp();
  Sort(reinterpret_cast<typename Sort::TempStorage &>(tile)).Sort(mine, KeyLess());
  __syncwarp();
#pragma unroll
  for (int i = 0; i < kPerLane; i++) tile.keys[first + i] = mine[i];
  __syncwarp();
}

// The sort is sized by the count. Odd numbers of keys a lane avoid bank conflicts.
__device__ inline void sort_tile(KeyTile &tile, int count) {
  if (count <= 3 * kWarp) sort_with<3>(tile, count);
  else if (count <= 5 * kWarp) sort_with<5>(tile, count);
  else if (count <= 7 * kWarp) sort_with<7>(tile, count);
  else sort_with<9>(tile, count);
}

// Sorts each tile of `unsorted`, then ranks every key among all the tiles.
__device__ inline void sort_long_row(KeyTile &tile, dpf_key *unsorted, dpf_key *sorted, int count) {
  for (int first = 0; first < count; first += kTileKeys) {
    const int size = min(kTileKeys, count - first);
    for (int i = lane_index(); i < size; i += kWarp) tile.keys[i] = unsorted[first + i];
    __syncwarp();
    sort_with<kTileKeys / kWarp>(tile, size);
    for (int i = lane_index(); i < size; i += kWarp) unsorted[first + i] = tile.keys[i];
    __syncwarp();
  }
  for (int i = lane_index(); i < count; i += kWarp) {
    const dpf_key key = unsorted[i];
    const int own = i - i % kTileKeys;
    int rank = i - own;
    // A list may name an atom twice: the copy in the earlier tile goes first.
    for (int first = 0; first < count; first += kTileKeys)
      if (first != own)
        rank +=
            dpf_count_below(unsorted + first, min(kTileKeys, count - first), key + (first < own));
    sorted[rank] = key;
  }
  __syncwarp();
}

// Drops all but the nearest `sel` of each active type.
__device__ inline void cut_at_sel(const KeySource &source, Keys &row) {
  bool overflows = source.overall_sel > 0 && row.count > source.overall_sel;
  for (int i = lane_index(); i < row.count; i += kWarp) {
    const int active_type = DPF_KEY_TYPE(row.keys[i]), earlier = i - source.sel[active_type];
    overflows |= earlier >= 0 && DPF_KEY_TYPE(row.keys[earlier]) == active_type;
  }
  if (!__any_sync(kAllLanes, overflows)) return;
  const Step &step = *source.step;
  if (source.shares_slots && lane_index() == 0)
    atomicMax(&step.tallies->report.shared_sel_needed, row.count);
  const dpf_key crowded_out = dpf_first_crowded_out(row.keys, row.count, source.overall_sel,
                                                    source.sites, step.ids, step.id_size);
  int kept = 0;
  for (int begin = 0; begin < row.count;) {
    const int active_type = DPF_KEY_TYPE(row.keys[begin]), sel = source.sel[active_type];
    const int found = Keys{row.keys + begin, row.count - begin}.first_of_type(active_type + 1);
    const int staying = dpf_count_staying(row.keys + begin, found, sel, crowded_out, source.sites,
                                          step.ids, step.id_size);
    __syncwarp();
    if (found > staying && lane_index() == 0) {
      dpf_break_tie_at_cut(row.keys + begin, found, staying, source.sites, step.ids, step.id_size);
      if (found > sel && !source.shares_slots)
        atomicMax(&step.tallies->report.sel_needed[active_type], found);
    }
    __syncwarp();
    for (int first = 0; first < staying; first += kWarp) {
      const int i = first + lane_index();
      const dpf_key key = i < staying ? row.keys[begin + i] : 0;
      __syncwarp();
      if (i < staying) row.keys[kept + i] = key;
    }
    __syncwarp();
    kept += staying;
    begin += found;
  }
  row.count = kept;
}

// Returns the neighbors in the order of the list. `warp` numbers this warp within the launch.
__device__ inline Keys gather_row(const KeySource &source, int center, int warp, KeyTile &tile) {
  Keys row{tile.keys, gather_keys(source, center, tile.keys, kTileKeys)};
  if (row.count <= kTileKeys) return row;
  if (row.count <= source.spill_size) {
    row.keys = source.spill + 2 * static_cast<size_t>(source.spill_size) * warp;
    gather_keys(source, center, row.keys, row.count);
    return row;
  }
  Report &report = source.step->tallies->report;
  if (lane_index() == 0) report.ask_for(&report.longest_keys, row.count);
  return {tile.keys, 0};
}

// Returns the kept neighbors in order.
__device__ inline Keys format_row(const KeySource &source, int center, int warp, KeyTile &tile) {
  Keys row = gather_row(source, center, warp, tile);
  if (row.count <= kTileKeys) {
    sort_tile(tile, row.count);
  } else {
    sort_long_row(tile, row.keys, row.keys + source.spill_size, row.count);
    row.keys += source.spill_size;
  }
  cut_at_sel(source, row);
  return row;
}

}  // namespace dpf
