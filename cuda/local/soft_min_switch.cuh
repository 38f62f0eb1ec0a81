// A center's energy, through the soft-min switch to a short-range table if there is one. A warp
// takes a row.
#pragma once

#include "formulas/short_range.h"
#include "frame/tally.cuh"

namespace dpf {

// As the model's, but its arrays lie on the device and go by active type.
struct ShortRange {
  dpf_short_range table;
  int active_count;

  struct Pair {
    int atom;  // -1 if there is none, or it is ignored
    double d[3], r;
    dpf_close_pair values;
  };

  __device__ Pair look_up(const dpf_site *sites, const dpf_site &origin, int atom) const {
    Pair pair{};
    pair.atom = -1;
    if (atom < 0) return pair;
    const dpf_site other = load_site(sites, atom);
    const size_t active_types = origin.type * active_count + other.type;
    if (table.ignored[active_types]) return pair;
    pair.atom = atom;
    pair.r = sqrt(dpf_separation(&origin, &other, pair.d));
    pair.values = dpf_look_up_pair(&table, table.cubics + active_types * table.row_count * 4,
                                   fmax(pair.r, table.start));
    return pair;
  }
};

// Leaves what the nets' forces are to be multiplied by in `shares`, which is by row.
template <typename real>
__global__ void __launch_bounds__(kRowsPerBlock *kWarp)
    switch_energies(const Step *step, const dpf_site *sites, const Row *rows, NeighborRows kept,
                    ShortRange range, OutputLayer<real> output, real *shares, Sums sums) {
  await_earlier_kernels();
  __shared__ Tally<double, Virial::kPerAtom>::Shared shared;
  const int row = blockIdx.x * kRowsPerBlock + warp_index(), lane = lane_index();
  const auto [center, active_type] = rows[row];
  shares[row] = 1;
  if (sums.skips(center)) return;
  Tally<double, Virial::kPerAtom> tally(step, sums, shared);
  const double from_nets = output.energy(row, active_type);
  if (!range.table.cubics) return tally.finish(row, center, true, from_nets);

  const int count = kept.counts[row];
  const dpf_site origin = load_site(sites, center);
  const auto pair_at = [&](int n) {
    return range.look_up(sites, origin, n < count ? kept.of(row)[n].atom : -1);
  };
  dpf_close_sums close = {};
  for (int n = lane; n < count; n += kWarp) {
    const ShortRange::Pair pair = pair_at(n);
    dpf_add_close_pair(&close, &pair.values, pair.r);
    if (pair.atom >= 0 && pair.r < range.table.start)
      step->tallies->report.blame(DPF_FAULT_BELOW_TABLE, center);
  }
  close = {warp_sum(close.energy), warp_sum(close.weight), warp_sum(close.weighted_r)};
  const dpf_soft_min soft_min =
      dpf_switch_energies(&range.table, &close, range.table.biases[active_type], from_nets);
  __syncwarp();
  shares[row] = static_cast<real>(1 - soft_min.share);

  for (int first = 0; soft_min.share > 0 && first < count; first += kWarp) {
    const ShortRange::Pair pair = pair_at(first + lane);
    const double per_r = pair.atom < 0 ? 0 : 1 / pair.r, own = soft_min.share * pair.values.slope;
    const double all = own + dpf_soft_min_slope(&range.table, &soft_min, &pair.values, pair.r);
    double force[3], centers_half[3];
    for (int c = 0; c < 3; c++) {
      force[c] = -all * per_r * pair.d[c];
      centers_half[c] = range.table.halves_virial ? -own / 2 * per_r * pair.d[c] : 0;
    }
    tally.add_force(pair.atom, pair.d, pair.d, force);
    for (int c = 0; c < 3; c++) force[c] -= centers_half[c];
    tally.add_atom_virial(pair.atom, pair.d, force);
    tally.add_atom_virial(center, pair.d, centers_half);
  }
  tally.finish(row, center, true, soft_min.energy);
}

}  // namespace dpf
