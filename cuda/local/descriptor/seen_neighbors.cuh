// What DPF_PER_NEIGHBOR and DPF_PER_TRIPLET share: a slot for each neighbor that a center sees, and
// the way back from a slot's gradients to forces.
#pragma once

#include "formulas/neighbor_geometry.h"
#include "frame/sorted_keys.cuh"
#include "frame/tally.cuh"
#include "tables/piecewise_poly.h"

namespace dpf {

// As dpf_pair_table.
template <typename real>
struct SlotPair {
  dpf_normaliser normaliser;
  double empty_row[4];
  const real *gate, *empty_g, *masked_g;
  int first_piece, piece_count;  // its piecewise polynomial
  int slots;
  bool seen;
};

template <typename real>
struct PolyTables {
  static constexpr int kLeastTerms = 6;  // those of a stored table
  dpf_cutoff cutoff;
  dpf_smoothing smoothing;
  double largest_inverse_r;
  double direction_floor;  // 0 if directions are not needed
  real per_divisor;
  bool by_triplets;
  int active_count;
  const SlotPair<real> *pairs;  // [active type of center][of neighbor]
  const real *constants;        // [active type][column of T][4]
  const dpf_poly_piece *pieces;
  const real *terms;  // [piece][power][kBlock * blocks]
  int blocks, term_count;

  // A place on a piecewise polynomial.
  struct Point {
    int piece;
    real u, u_slope;
  };
  __device__ Point locate(const SlotPair<real> &pair, double x) const {
    const int piece =
        pair.first_piece + dpf_poly_piece_at(pieces + pair.first_piece, pair.piece_count, x);
    const double per_half_width = pieces[piece].per_half_width;
    return {piece, static_cast<real>((x - pieces[piece].middle) * per_half_width),
            static_cast<real>(per_half_width)};
  }

  // This lane's quad of a block of the piecewise polynomial. The slope is by u.
  __device__ Quad<real> evaluate(int piece, real u, int block, Quad<real> *slope = nullptr) const {
    const Quad<real> *first = reinterpret_cast<const Quad<real> *>(terms) +
                              (size_t{1} * term_count * piece * blocks + block) * 4 +
                              lane_index() % 4;
    Quad<real> by_power[DPF_POLY_TERMS] = {}, grad_u = {};
    for (int power = 0; power < DPF_POLY_TERMS; power++)
      if (power < kLeastTerms || power < term_count) by_power[power] = first[4 * blocks * power];
    Quad<real> value = by_power[DPF_POLY_TERMS - 1];
    for (int power = DPF_POLY_TERMS - 2; power >= 0; power--)
      for (int i = 0; i < 4; i++) {
        grad_u[i] = fma(grad_u[i], u, value[i]);
        value[i] = fma(value[i], u, by_power[power][i]);
      }
    if (slope) *slope = grad_u;
    return value;
  }
};

// Each has a number for each slot. Slots past the last, up to a whole tile, hold zeros.
enum Field {
  kNormalised,
  kWeight = kNormalised + 4,
  kDirection,
  kU = kDirection + 3,
  kUSlope,
  kPiece,  // these two are ints
  kActiveType,
  kGradNormalised,
  kGradWeight = kGradNormalised + 4,
  kGradDirection,
  kGradS = kGradDirection + 3,
  kFieldCount
};

// One center's fields. The method's further arrays follow them.
template <typename real>
struct Slots {
  real *data;
  int capacity;

  __device__ real &at(int field, int slot) const { return data[field * capacity + slot]; }
  __device__ int &int_at(int field, int slot) const {
    return reinterpret_cast<int &>(at(field, slot));
  }
};

template <typename real>
struct SlotRows {
  const Row *rows;
  int *counts;  // [row]: of slots
  real *data;
  size_t row_stride;
  int capacity;  // for slots; a multiple of kBlock

  __device__ Slots<real> of(int row) const { return {data + row * row_stride, capacity}; }
};

// T without the seen neighbors' terms.
template <typename real>
__device__ void start_t(const PolyTables<real> &tables, int active_type, const Keys &keys,
                        bool shares_slots, real *t, int size) {
  const int c = lane_index() % 4;
  for (int i = lane_index(); i < size; i += kWarp) t[i] = tables.constants[active_type * size + i];
  for (int other = 0; !tables.by_triplets && other < tables.active_count; other++) {
    const SlotPair<real> &pair = tables.pairs[active_type * tables.active_count + other];
    if (pair.seen && shares_slots && other > 0) continue;
    const int count = keys.count_of_type(other);
    const real empty = (pair.slots - (shares_slots ? keys.count : count)) * pair.empty_row[c];
    const real masked = pair.seen ? 0 : count * pair.normaliser.offset[c];
    for (int i = lane_index(); i < size; i += kWarp)
      t[i] += empty * pair.empty_g[i / 4] + masked * pair.masked_g[i / 4];
  }
}

template <typename real>
__device__ void fill_slot(const PolyTables<real> &tables, const SlotPair<real> &pair,
                          const dpf_slot_geometry &geometry, const Slots<real> &slots, int slot) {
  for (int c = 0; c < 4; c++) slots.at(kNormalised + c, slot) = geometry.normalised[c];
  if (tables.by_triplets) return;
  double direction[3] = {};
  if (tables.direction_floor > 0) dpf_slot_direction(&geometry, tables.direction_floor, direction);
  for (int c = 0; c < 3; c++) slots.at(kDirection + c, slot) = direction[c];
  const auto point = tables.locate(pair, geometry.s);
  slots.at(kWeight, slot) = geometry.weight;
  slots.at(kU, slot) = point.u;
  slots.at(kUSlope, slot) = point.u_slope;
  slots.int_at(kPiece, slot) = point.piece;
}

// One warp for each row.
template <typename real>
__global__ void __launch_bounds__(kRowsPerBlock *kWarp, 6)
    place_slots(KeySource source, PolyTables<real> tables, NeighborRows kept, SlotRows<real> out,
                Interleaved<real> t) {
  await_earlier_kernels();
  __shared__ KeyTile tiles[kRowsPerBlock];
  const int row = blockIdx.x * kRowsPerBlock + warp_index(), lane = lane_index();
  const auto [center, active_type] = out.rows[row];
  Report &report = source.step->tallies->report;
  Keys keys = center < 0 ? Keys{} : format_row(source, center, row, tiles[warp_index()]);
  if (keys.count > out.capacity) {
    if (lane == 0) report.ask_for(&report.most_slots, keys.count);
    keys.count = 0;
  }
  if (active_type >= 0)
    start_t(tables, active_type, keys, source.shares_slots, t.data + row * t.row_stride,
            t.row_stride);

  const Slots<real> slots = out.of(row);
  for (int slot = lane; slot < round_up(keys.count, kBlock); slot += kWarp)
    for (int field = 0; field < kFieldCount; field++) slots.at(field, slot) = 0;
  __syncwarp();
  int count = 0;
  for (int first = 0; first < keys.count; first += kWarp) {
    const dpf_key key = keys.keys[min(first + lane, keys.count - 1)];
    const SlotPair<real> &pair =
        tables.pairs[active_type * tables.active_count + DPF_KEY_TYPE(key)];
    const bool present = first + lane < keys.count, seen = present && pair.seen;
    const unsigned all_seen = __ballot_sync(kAllLanes, seen);
    const int slot = count + __popc(all_seen & ((1u << lane) - 1));
    count += __popc(all_seen);
    if (present) kept.of(row)[first + lane] = {DPF_KEY_INDEX(key), seen ? slot : -1};
    if (!seen) continue;
    const dpf_site origin = load_site(source.sites, center);
    const dpf_site other = load_site(source.sites, DPF_KEY_INDEX(key));
    double d[3];
    dpf_separation(&origin, &other, d);
    const dpf_slot_geometry geometry =
        dpf_place_slot(&tables.cutoff, &tables.smoothing, &pair.normaliser, d);
    if (geometry.inverse_r > tables.largest_inverse_r)
      give_up_on(center, *source.step, source.marks);
    fill_slot(tables, pair, geometry, slots, slot);
    slots.int_at(kActiveType, slot) = other.type;
  }
  if (lane > 0) return;
  kept.counts[row] = keys.count;
  out.counts[row] = count;
}

template <typename real>
__device__ void slot_force(const PolyTables<real> &tables, const SlotPair<real> &pair,
                           const Slots<real> &slots, int slot, const double d[3],
                           double grad_d[3]) {
  const dpf_slot_geometry geometry =
      dpf_place_slot(&tables.cutoff, &tables.smoothing, &pair.normaliser, d);
  dpf_slot_gradient grad = {{}, slots.at(kGradS, slot), slots.at(kGradWeight, slot)};
  for (int c = 0; c < 4; c++) grad.normalised[c] = slots.at(kGradNormalised + c, slot);
  if (tables.direction_floor > 0) {
    double grad_direction[3];
    for (int c = 0; c < 3; c++) grad_direction[c] = slots.at(kGradDirection + c, slot);
    dpf_slot_direction_backward(&geometry, tables.direction_floor, grad_direction, &grad);
  }
  dpf_slot_force(&tables.cutoff, &pair.normaliser, d, &geometry, &grad, grad_d);
}

// One warp for each row.
template <typename real>
__global__ void __launch_bounds__(kRowsPerBlock *kWarp, 5)
    add_slot_forces(const Step *step, const dpf_site *sites, PolyTables<real> tables,
                    NeighborRows kept, SlotRows<real> in, Sums sums) {
  await_earlier_kernels();
  __shared__ typename Tally<real, Virial::kPerAtom>::Shared shared;
  const int row = blockIdx.x * kRowsPerBlock + warp_index(), lane = lane_index();
  const auto [center, active_type] = in.rows[row];
  if (sums.skips(center)) return;
  const int count = kept.counts[row];
  const dpf_site origin = load_site(sites, center);
  Tally<real, Virial::kPerAtom> tally(step, sums, shared);
  for (int first = 0; first < count; first += kWarp) {
    const Neighbor neighbor = first + lane < count ? kept.of(row)[first + lane] : Neighbor{-1, -1};
    double wide[3] = {}, grad_d[3] = {};
    if (neighbor.place >= 0) {
      const dpf_site other = load_site(sites, neighbor.atom);
      dpf_separation(&origin, &other, wide);
      slot_force(tables, tables.pairs[active_type * tables.active_count + other.type], in.of(row),
                 neighbor.place, wide, grad_d);
    }
    real d[3], force[3];
    for (int c = 0; c < 3; c++) {
      d[c] = static_cast<real>(wide[c]);
      force[c] = static_cast<real>(-grad_d[c]);
    }
    tally.add_force(neighbor.atom, wide, d, force);
    tally.add_atom_virial(neighbor.atom, d, force);
  }
  tally.finish(row, center);
}

}  // namespace dpf
