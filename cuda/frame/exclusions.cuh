// Takes excluded pairs out of the candidates that the GPU has found.
#pragma once

#include "formulas/exclusions.h"
#include "frame/atoms.cuh"

namespace dpf {

class Exclusions {
 public:
  // `type_count` is of the caller's types.
  Exclusions(const Atoms &atoms, int type_count) : atoms_(atoms), type_count_(type_count) {}

  // Copies a frame's exclusions to the device. No argument of the kernel changes with them.
  void stage(const dpf_frame &frame, cudaStream_t stream);
  void enqueue(cudaStream_t stream) const;

 private:
  const Atoms &atoms_;
  const int type_count_;
  PinnedBuffer<dpf_labels> host_labels_;
  Buffer<dpf_labels> labels_;
  Buffer<bool> type_pairs_;
  Buffer<dpf_group_rule> rules_;
  Buffer<dpf_pair_test> test_;
};

}  // namespace dpf
