// From sorted keys to each center's moments (see tables.h).
#pragma once

#include "formulas/env_mat.h"
#include "formulas/spline.h"
#include "frame/sorted_keys.cuh"
#include "gemm/block_mask.cuh"
#include "runtime/rows.cuh"

namespace dpf {

// A pair of active types. Only the first `active` intervals, those that atoms have reached, have
// moments. Later active types come first in a row of moments, so sorted neighbors walk down the
// row. The moment before a pair's first is for its empty slots and, on the way back, for its pivot.
template <typename real>
struct PairTable {
  Quad<real> scale, offset, empty_row;
  const real *knots;
  int first_moment, active;
  int interval_count, slots;

  __device__ Quad<real> normalise(const real (&row)[4]) const {
    const Quad<real> scales = scale;
    Quad<real> normalised = offset;
    for (int c = 0; c < 4; c++) normalised[c] = fma(row[c], scales[c], normalised[c]);
    return normalised;
  }
};

template <typename real>
struct MomentRows {
  const Row *rows;
  dpf_cutoff cutoff;
  real argument_shift, largest_inverse_r;
  const PairTable<real> *pairs;  // [active type of center][of neighbor]
  int active_count;
  Quad<real> *moments;  // [row][moment_stride]; later, the gradient by them
  int moment_stride;
  const int *moment_counts;  // [active type]
  BlockMasks block_masks;
  NeighborRows kept;
  real *slope_corrections;  // by s, laid out as `kept`; NULL without slope corrections
};

// What both passes work out about a neighbor.
template <typename real>
struct Geometry {
  int active_type;
  double wide[3];
  real d[3], row[4], inverse_r, s_slope, argument, argument_slope;

  __device__ Geometry(const dpf_site &origin, const dpf_site &other, const MomentRows<real> &part)
      : active_type(other.type) {
    dpf_separation(&origin, &other, wide);
    for (int c = 0; c < 3; c++) d[c] = static_cast<real>(wide[c]);
    dpf_environment(&part.cutoff, d, row, &inverse_r, &s_slope);
    argument =
        dpf_spline_argument(part.argument_shift, row[0], inverse_r, s_slope, &argument_slope);
  }
};

template <typename real>
struct Basis {
  real values[DPF_SPLINE_ORDER], steps[DPF_SPLINE_DEGREE];
  Quad<real> normalised;

  __device__ Basis(const PairTable<real> &pair, int interval, const Geometry<real> &geometry) {
    real near[2 * DPF_SPLINE_DEGREE];
    for (int i = 0; i < 2 * DPF_SPLINE_DEGREE; i++) near[i] = __ldg(pair.knots + interval + 1 + i);
    dpf_spline_basis(near, geometry.argument, values, steps);
    normalised = pair.normalise(geometry.row);
  }
};

// 32 neighbors, by lane, as the summing lanes read them. Rows are padded against bank conflicts.
template <typename real>
struct Batch {
  static constexpr int kStride = kWarp + 16 / sizeof(real);
  alignas(16) real basis[DPF_SPLINE_ORDER][kStride];  // by moment index modulo 8
  alignas(16) real normalised[4][kStride];
  alignas(16) int first_moments[kWarp];
};

// Lane (i, c) holds component c of the one moment, among the eight that the current neighbor
// touches, whose index is i modulo 8. It stores that moment when the neighbors have passed it.
template <typename real>
class MomentWindow {
 public:
  __device__ MomentWindow(Quad<real> *moments)
      : component_(__cvta_generic_to_global(&moments[phase()][lane_index() % 4])) {}

  __device__ void start_at(int first_moment) { held_ = octet(first_moment); }
  __device__ void store(bool wanted = true) const {
    // A branch here would double the cost of a neighbor.
    const size_t address = component_ + size_t{sizeof(Quad<real>)} * held_;
    if constexpr (sizeof(real) == sizeof(float))
      asm volatile(
          "{.reg .pred p; setp.ne.b32 p, %2, 0; @p st.global.f32 [%0], %1;}" ::"l"(address),
          "f"(sum_), "r"(int{wanted}));
    else
      asm volatile(
          "{.reg .pred p; setp.ne.b32 p, %2, 0; @p st.global.f64 [%0], %1;}" ::"l"(address),
          "d"(sum_), "r"(int{wanted}));
  }
  __device__ void add(const Batch<real> &batch, int count) {
    const auto *firsts = reinterpret_cast<const Quad<int> *>(batch.first_moments);
    const auto *bases = reinterpret_cast<const Quad<real> *>(batch.basis[phase()]);
    const auto *rows = reinterpret_cast<const Quad<real> *>(batch.normalised[lane_index() % 4]);
    DPF_UNROLL_TWICE
    for (int quad = 0; 4 * quad < count; quad++) {
      const Quad<int> first = firsts[quad];
      const Quad<real> basis = bases[quad], row = rows[quad];
      for (int n = 0; n < 4; n++) {
        const unsigned wanted = octet(first[n]);
        store(wanted != held_);
        sum_ = fma(basis[n], row[n], wanted != held_ ? 0 : sum_);
        held_ = wanted;
      }
    }
  }

 private:
  __device__ static int phase() { return lane_index() / 4; }
  // This lane's moment, less its phase.
  __device__ static unsigned octet(int first_moment) { return (first_moment + 7 - phase()) & ~7; }
  const size_t component_;
  unsigned held_ = 0;
  real sum_ = 0;
};

template <typename real>
__device__ int find_interval(const PairTable<real> &pair, real argument, int *intervals_needed,
                             Report &report) {
  if (argument >= __ldg(pair.knots + DPF_SPLINE_DEGREE + pair.active)) {
    const int needed = dpf_spline_interval(pair.knots, pair.interval_count, argument) + 1;
    if (needed > pair.active) report.ask_for(intervals_needed, needed);
  }
  return dpf_spline_interval(pair.knots, pair.active, argument);
}

// The warps that share a row: one, or with few rows a whole thread block. They work out a batch of
// neighbors each, and their leader does the rest.
template <int kShares>
struct RowTeam {
  __device__ static int row() {
    return kShares > 1 ? blockIdx.x : blockIdx.x * kRowsPerBlock + warp_index();
  }
  __device__ static int share() { return kShares > 1 ? warp_index() : 0; }
  __device__ static void meet() { kShares > 1 ? __syncthreads() : __syncwarp(); }

  __device__ static Keys leaders(const Keys &keys) {
    if constexpr (kShares == 1) {
      return keys;
    } else {
      __shared__ Keys told;
      if (threadIdx.x == 0) told = keys;
      meet();
      return told;
    }
  }

  // Keys order neighbors only to within rounding, and a window must never move back. A spline
  // piece is as good a hair outside its interval as inside. `ceiling` follows the last neighbor.
  __device__ static int never_rising(int value, int &ceiling) {
    for (int gap = 1; gap < kWarp; gap *= 2)
      value = min(value, __shfl_up_sync(kAllLanes, value, gap));
    value = min(value, ceiling);
    ceiling = __shfl_sync(kAllLanes, value, kWarp - 1);
    if constexpr (kShares > 1) {
      __shared__ int ceilings[kShares];
      if (lane_index() == 0) ceilings[share()] = ceiling;
      meet();
      for (int other = 0; other < kShares; other++) {
        if (other < share()) value = min(value, ceilings[other]);
        ceiling = min(ceiling, ceilings[other]);
      }
    }
    return value;
  }
};

template <typename real, int kShares>
__global__ void __launch_bounds__(kRowsPerBlock *kWarp, sizeof(real) == sizeof(float) ? 7 : 5)
    sum_moments(KeySource source, MomentRows<real> out, int *intervals_needed) {
  await_earlier_kernels();
  using Team = RowTeam<kShares>;
  __shared__ KeyTile tiles[kRowsPerBlock / kShares];
  __shared__ Batch<real> batches[kRowsPerBlock];
  const int row = Team::row(), lane = lane_index();
  const bool leads = Team::share() == 0;
  const auto [center, active_type] = out.rows[row];
  if (active_type < 0 || (center < 0 && !leads)) return;
  Quad<real> *moments = out.moments + row * out.moment_stride;
  const int to_clear = leads ? out.moment_counts[active_type] : 0;
  if (center < 0) return RowClaims<real>(out.block_masks, moments, to_clear).store(row);

  const Keys keys =
      Team::leaders(leads ? format_row(source, center, row, tiles[warp_index()]) : Keys{});
  RowClaims<real> claims(out.block_masks, moments, to_clear);
  const dpf_site origin = load_site(source.sites, center);
  const PairTable<real> *pairs = out.pairs + active_type * out.active_count;
  Batch<real> &batch = batches[warp_index()];
  MomentWindow<real> window(moments);
  for (int first = 0, ceiling = INT_MAX; first < keys.count; first += kShares * kWarp) {
    const int place = first + Team::share() * kWarp + lane;
    const bool present = place < keys.count;
    const int atom = DPF_KEY_INDEX(keys.keys[min(place, keys.count - 1)]);
    const Geometry<real> geometry(origin, load_site(source.sites, atom), out);
    const PairTable<real> &pair = pairs[geometry.active_type];
    const bool too_close = geometry.inverse_r > out.largest_inverse_r;
    if (too_close) give_up_on(center, *source.step, source.marks);
    const int found = too_close ? pair.active - 1
                                : find_interval(pair, geometry.argument,
                                                intervals_needed + active_type * out.active_count +
                                                    geometry.active_type,
                                                source.step->tallies->report);
    const int first_moment = Team::never_rising(pair.first_moment + found, ceiling);
    const int interval = first_moment - pair.first_moment;
    if (present) out.kept.of(row)[place] = {atom, interval};

    const Basis<real> basis(pair, interval, geometry);
    __syncwarp();
    for (int i = 0; i < DPF_SPLINE_ORDER; i++)
      batch.basis[(first_moment + i) & 7][lane] = basis.values[i];
    for (int c = 0; c < 4; c++) batch.normalised[c][lane] = present ? basis.normalised[c] : 0;
    batch.first_moments[lane] = first_moment;
    Team::meet();
#pragma unroll 1
    for (int b = 0; leads && b < kShares && first + b * kWarp < keys.count; b++) {
      const Batch<real> &next = (&batch)[b];
      const int own_first = kShares > 1 ? next.first_moments[lane] : first_moment;
      claims.claim(own_first, own_first + DPF_SPLINE_DEGREE);
      __syncwarp();
      if (first + b == 0) window.start_at(next.first_moments[0]);
      window.add(next, min(kWarp, keys.count - first - b * kWarp));
    }
  }
  if (!leads) return;
  if (keys.count > 0) window.store();
  if (lane == 0) out.kept.counts[row] = keys.count;

  for (int first = 0; out.block_masks.masks && first < out.active_count; first += kWarp) {
    const int of_empty_slots = pairs[min(first + lane, out.active_count - 1)].first_moment - 1;
    claims.claim(of_empty_slots, of_empty_slots);
  }
  claims.store(row);
  __syncwarp();
  for (int first = 0; first < out.active_count; first += kWarp / 4) {
    const int other = first + lane / 4, c = lane % 4;
    const PairTable<real> &pair = pairs[min(other, out.active_count - 1)];
    const int taken = source.shares_slots ? keys.count : keys.count_together(first);
    if (other < out.active_count)
      moments[pair.first_moment - 1][c] = (pair.slots - taken) * pair.empty_row[c];
  }
}

}  // namespace dpf
