// One model on the device: its weights and tables, and the kernels that take a chunk of rows from
// candidates to forces.
#pragma once

#include "rows.cuh"
#include "runtime.cuh"
#include "stages.cuh"
#include "sums.cuh"

namespace dpf {

struct Chunk {
  const Row *rows;
  int row_count, tile_rows;
  int lane_count;  // chunks that run side by side
  const Step *step;
  const dpf_site *sites;
  const double *fparam, *aparam;
  Sums sums;
  Virial virial;
  char *workspace;
  cudaStream_t stream;
  StageClock *clock;
};

class Pipeline {
 public:
  virtual ~Pipeline() = default;
  virtual size_t workspace_bytes(int row_count) const = 0;
  virtual void enqueue(const Chunk &chunk) const = 0;
  // Makes the room that a report asks for.
  virtual void grow(const Report &report) = 0;
  // Drops the parts of the tables that are in use, so that the next call finds them afresh.
  virtual void shrink() = 0;
};

// `real` is double, or float for mixed precision.
template <typename real>
std::unique_ptr<Pipeline> make_pipeline(const Device &device, const dpf_model &model,
                                        const dpf_kinds &kinds);

}  // namespace dpf
