// One model on the device: its weights and tables, and the kernels that take a chunk of rows from
// candidates to forces.
#pragma once

#include "runtime/chunk.cuh"

namespace dpf {

class Pipeline {
 public:
  virtual ~Pipeline() = default;
  // Prepares for chunks with such tiles. Before workspace_bytes, and outside a graph's capture.
  virtual void expect(int tile_rows) = 0;
  virtual size_t workspace_bytes(int row_count) const = 0;
  // Before any kernels of a call. Graphs that were captured earlier stay valid.
  virtual void condition(const double *charge_spin) = 0;
  virtual void enqueue(const Chunk &chunk) const = 0;
  // Makes the room that a report asks for.
  virtual void grow(const Report &report) = 0;
  // Drops the parts of the tables that are in use, so that the next call finds them afresh.
  virtual void shrink() = 0;
};

// `real` is double, or float for mixed precision.
template <typename real>
std::unique_ptr<Pipeline> make_pipeline(const Device &device, const dpf_model &model,
                                        const dpf_active_types &active_types);

}  // namespace dpf
