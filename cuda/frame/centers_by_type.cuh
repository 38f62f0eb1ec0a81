// The work that follows a change of atoms or types: finding candidates, and grouping centers into
// rows by active type, since each active type has its own matrices.
#pragma once

#include "frame/atoms.cuh"
#include "runtime/rows.cuh"

namespace dpf {

class CentersByType {
 public:
  CentersByType(const Atoms &atoms, int active_count)
      : atoms_(atoms), active_count_(active_count) {}

  // Sizes the buffers for the atoms' capacity, with each active type padded to a multiple of
  // `tile_rows`.
  void reserve(int tile_rows, bool own_candidates);
  void ensure_candidate_capacity(int longest);
  dpf_list candidate_list(int owned_count) const;

  void enqueue_candidates(cudaStream_t stream) const;
  void enqueue_rows(cudaStream_t stream) const;

  const Row *rows() const { return rows_.get(); }
  int row_count() const { return row_count_; }

 private:
  struct KeyedAtoms {
    Buffer<uint64_t> keys;
    Buffer<int> order;
  };

  // A stable sort of the first `count` atoms by their keys' lowest bits. Those from `*used` on, a
  // number on the device, have the largest key. With no scratch, it only returns how many bytes of
  // that it needs.
  size_t sort(void *scratch, int count, const int *used, int key_bits, cudaStream_t stream) const;

  const Atoms &atoms_;
  const int active_count_;
  int tile_rows_ = 0, row_count_ = 0;
  int candidate_capacity_ = 0;  // in each row
  KeyedAtoms unsorted_, sorted_;
  Buffer<char> sort_scratch_;
  Buffer<Row> rows_;
  Buffer<int> candidates_, candidate_counts_;
  Buffer<const int *> candidate_rows_;
};

}  // namespace dpf
