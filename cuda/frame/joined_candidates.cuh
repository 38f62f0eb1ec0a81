// The search for candidates among joined frames. Those are small, so each center tests all the
// atoms of its own, and nothing is sorted.
#pragma once

#include "frame/atoms.cuh"

namespace dpf {

class JoinedCandidates {
 public:
  explicit JoinedCandidates(const Atoms &atoms) : atoms_(atoms) {}

  // Sizes the buffers for the atoms' capacity.
  void reserve();
  void ensure_capacity(int longest);
  dpf_list list(int owned_count) const;
  void enqueue(cudaStream_t stream) const;

 private:
  const Atoms &atoms_;
  int capacity_ = 0;  // in each row
  Buffer<int> entries_, counts_;
  Buffer<const int *> rows_;
};

}  // namespace dpf
