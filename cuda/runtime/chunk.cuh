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

}  // namespace dpf
