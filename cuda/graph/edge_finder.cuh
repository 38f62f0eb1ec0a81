// Finds a call's edges and angles, and the maps between them, from sorted keys.
#pragma once

#include "frame/atoms.cuh"
#include "graph/kernels.cuh"

namespace dpf::graph {

class EdgeFinder {
 public:
  EdgeFinder(const Device &device, const Atoms &atoms, const dpf_model &model,
             const dpf_program &program);

  // Sizes the buffers for the atoms' capacity, and for what `grow` has asked.
  void reserve();
  bool fits_atoms() const;
  // Where something is too small, this asks for a retry and leaves every count at 0. `owners` is
  // NULL where a neighbor is its own source.
  void enqueue(const int *owners, cudaStream_t stream) const;
  // After synchronising. Needs `reserve` next.
  void grow(const Report &report);

  const Capacities &capacities() const { return capacities_; }
  const dpf_edges *sets() const { return sets_; }
  const int *counts() const { return counts_.get(); }

 private:
  int source_capacity() const;
  int warp_count() const;

  const Device &device_;
  const Atoms &atoms_;
  const dpf_program &program_;
  const double rcut_;
  dpf_edge_rule rule_;
  Capacities capacities_ = {};
  int spill_size_ = 0;
  dpf_edges sets_[DPF_MAX_EDGE_SETS] = {};
  Buffer<bool> excluded_;
  Buffer<int> sel_, counts_, neighbors_, unsorted_;
  Buffer<int> tallied_;  // each center's rows, then each set's edges by source
  Buffer<dpf_key> spill_;
  Buffer<char> maps_;
  PinnedBuffer<int64_t> totals_;
};

}  // namespace dpf::graph
