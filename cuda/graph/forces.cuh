// From a program's last arrays to energies and forces. A warp takes a center.
#pragma once

#include "frame/tally.cuh"
#include "graph/edges.h"

namespace dpf::graph {

template <typename real>
struct Ending {
  const Step *step;
  const dpf_site *sites;
  const int *counts;
  dpf_edges edges;
  const real *gradients;         // [edge][3] or NULL
  const real *fparam_gradients;  // [owned][fparam_count] or NULL
  const real *features;          // [owned][width]
  int width;
  const double *weights, *biases;  // of the last layer, by active type
  bool halves_virials;

  // -1 if this warp has none.
  __device__ int center() const {
    const int c = blockIdx.x * kRowsPerBlock + warp_index();
    if (counts[DPF_OWNED] == 0 || c >= step->list.centre_count) return -1;
    const int atom = step->list.centres ? step->list.centres[c] : c;
    return sites[atom].type < 0 ? -1 : atom;
  }
  __device__ double energy(int center) const {
    const int active_type = sites[center].type;
    double sum = 0;
    for (int n = lane_index(); n < width; n += kWarp)
      sum += features[static_cast<size_t>(center) * width + n] * weights[active_type * width + n];
    return warp_sum(sum) + biases[active_type];
  }
};

// `overflowed` is in host memory.
__global__ void find_overflow(Ending<float> ending, int *overflowed) {
  await_earlier_kernels();
  const int center = ending.center();
  if (center < 0) return;
  const dpf_span edges = ending.edges.maps[DPF_TO_CENTER].spans[center];
  double sum = ending.energy(center);
  for (int i = lane_index(); ending.gradients && i < 3 * edges.count; i += kWarp)
    sum += ending.gradients[size_t{3} * edges.first + i];
  if (!isfinite(sum)) *overflowed = 1;
}

template <typename real>
__global__ void __launch_bounds__(kRowsPerBlock *kWarp)
    tally_edges(Ending<real> ending, Sums sums) {
  await_earlier_kernels();
  using Adder = Tally<double, Virial::kPerAtom>;
  __shared__ typename Adder::Shared shared;
  const int center = ending.center();
  if (center < 0) return;
  const size_t fparam_count = ending.step->by_owned[kFparamGradients].width;
  for (size_t p = lane_index(); ending.fparam_gradients && p < fparam_count; p += kWarp)
    sums.fparam_gradients[center * fparam_count + p] =
        ending.fparam_gradients[center * fparam_count + p];
  Adder tally(ending.step, sums, shared);
  const dpf_span edges = ending.edges.maps[DPF_TO_CENTER].spans[center];
  const dpf_site origin = load_site(ending.sites, center);
  for (int first = 0; ending.gradients && first < edges.count; first += kWarp) {
    const size_t edge = edges.first + first + lane_index();
    const int atom = first + lane_index() < edges.count ? ending.edges.neighbors[edge] : -1;
    const dpf_site other = load_site(ending.sites, atom < 0 ? center : atom);
    double d[3], force[3];
    dpf_separation(&origin, &other, d);
    for (int c = 0; c < 3; c++) force[c] = atom < 0 ? 0 : -ending.gradients[3 * edge + c];
    tally.add_force(atom, d, d, force);
    if (ending.halves_virials) {
      for (double &component : force) component /= 2;
      tally.add_atom_virial(atom < 0 ? -1 : center, d, force);
    }
    tally.add_atom_virial(atom, d, force);
  }
  tally.finish(center, center, true, ending.energy(center));
}

}  // namespace dpf::graph
