// The few centers of a large system that are beyond mixed precision, as rows for a pass in double.
#pragma once

#include "frame/centers_by_type.cuh"

namespace dpf {

class FallbackRows {
 public:
  static constexpr int kTileRows = 64;

  FallbackRows(const Atoms &atoms, const CentersByType &centers_by_type, int active_count)
      : atoms_(atoms), centers_by_type_(centers_by_type), active_count_(active_count) {}

  void reserve();
  // Takes the most centers of one active type that a call has handed over.
  void ensure_capacity(int most);

  // Kernels set a center's mark between these two.
  void enqueue_clearing(cudaStream_t stream) const;
  void enqueue_rows(cudaStream_t stream) const;

  int *marks() const { return marks_.get() + active_count_; }  // by atom
  const Row *rows() const { return rows_.get(); }
  int row_count() const { return active_count_ * capacity_; }

 private:
  const Atoms &atoms_;
  const CentersByType &centers_by_type_;
  const int active_count_;
  int capacity_ = kTileRows;  // for each active type
  Buffer<int> marks_;         // after a count for each active type
  Buffer<Row> rows_;
};

}  // namespace dpf
