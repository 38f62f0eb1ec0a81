// The few centres of a large system that are beyond mixed precision, as rows for a pass in double.
#pragma once

#include "frame/centers_by_type.cuh"

namespace dpf {

class Deferral {
 public:
  static constexpr int kTileRows = 64;

  Deferral(const Atoms &atoms, const Arrangement &arrangement, int kind_count)
      : atoms_(atoms), arrangement_(arrangement), kind_count_(kind_count) {}

  void reserve();
  // Takes the most centres of one kind that a call has deferred.
  void make_room(int most);

  // Kernels set a centre's mark between these two.
  void enqueue_clearing(cudaStream_t stream) const;
  void enqueue_rows(cudaStream_t stream) const;

  int *marks() const { return marks_.get() + kind_count_; }  // by atom
  const Row *rows() const { return rows_.get(); }
  int row_count() const { return kind_count_ * room_; }

 private:
  const Atoms &atoms_;
  const Arrangement &arrangement_;
  const int kind_count_;
  int room_ = kTileRows;  // for each kind
  Buffer<int> marks_;     // after a count for each kind
  Buffer<Row> rows_;
};

}  // namespace dpf
