// Measures each row's dpf_crowding, in mixed precision.
#pragma once

#include "formulas/fp64_fallback.h"
#include "runtime/step.cuh"

namespace dpf {

// For one part of the descriptor. kLanes lanes take a row, which is not `wanted` if it is padding.
struct CrowdingGauge {
  const float *squares;  // [row][quad_count], from the first layer
  int quad_count;
  float per_neuron;
  const int *neighbor_counts;  // by row
  dpf_crowding *crowdings;     // by row; each part adds to it
  bool first_part;

  // What a lane reads before its other work, so that it does not wait for it afterwards.
  struct Fetched {
    float squares, neighbor_count, response2;
  };

  template <int kLanes = kWarp>
  __device__ Fetched fetch(int row, bool wanted) const {
    if (!wanted) return {};
    Fetched fetched = {0, static_cast<float>(neighbor_counts[row]),
                       first_part ? 0 : crowdings[row].response2};
    for (int quad = lane_index() % kLanes; quad < quad_count; quad += kLanes)
      fetched.squares += squares[row * quad_count + quad];
    return fetched;
  }

  // `grad_log_t2` is the lane's share of the sum of (T dE/dT)^2.
  template <int kLanes = kWarp>
  __device__ void store(int row, bool wanted, const Fetched &fetched, float grad_log_t2) const {
    const dpf_crowding crowding = {
        per_neuron * warp_sum<kLanes>(fetched.squares),
        fetched.response2 + fetched.neighbor_count * warp_sum<kLanes>(grad_log_t2)};
    if (wanted && lane_index() % kLanes == 0) crowdings[row] = crowding;
  }
};

}  // namespace dpf
