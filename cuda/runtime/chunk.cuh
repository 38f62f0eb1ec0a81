// Consecutive rows that go through a model together, with all that their kernels need of the call.
#pragma once

#include "runtime/rows.cuh"
#include "runtime/runtime.cuh"
#include "runtime/stages.cuh"
#include "runtime/sums.cuh"

namespace dpf {

struct Chunk {
  const Row *rows;
  int row_count, tile_rows;
  int stream_count;  // chunks that run side by side
  const Step *step;
  const dpf_site *sites;
  const double *fparam, *aparam;
  Sums sums;
  Virial virial;
  char *workspace;
  cudaStream_t stream;
  StageClock *clock;
  const double *tensor_weights = nullptr;
};

// With a warp for each row, no warp would then have another to hide its waits.
inline bool has_few_rows(const Device &device, const Chunk &chunk) {
  return chunk.row_count * chunk.stream_count <= 4 * device.properties.multiProcessorCount;
}

// Enough to keep the card busy if each thread block takes its rows through several layers.
inline bool has_many_rows(const Device &device, const Chunk &chunk) {
  return chunk.row_count * chunk.stream_count >= 32 * device.properties.multiProcessorCount;
}

}  // namespace dpf
