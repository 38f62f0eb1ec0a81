// The caller's atoms and list on the device, for the engine and the formatter alike.
#pragma once

#include "runtime/pinned.cuh"
#include "runtime/step.cuh"

namespace dpf {

class Atoms {
 public:
  // A negative type is a fault, unless `negative_types_hide`.
  Atoms(const Device &device, const std::vector<int> &active_of_type, bool negative_types_hide,
        bool float32);

  // Fills in the step's view of the atoms, copying what kernels cannot reach where it lies.
  // Returns true if a buffer that kernels take as an argument has moved.
  bool stage(const dpf_atoms &atoms, dpf_change change, PinnedArrays &pinned);
  // Call before each run of the kernels, of which the load is the first.
  void begin_attempt();
  void enqueue_load(cudaStream_t stream) const;

  // After synchronising.
  const Report &report() const { return host_report_[0]; }
  // Throws if the report holds a fault that a retry could not clear.
  void throw_any_fault(const dpf_atoms &atoms) const;

  Step &step() const { return host_step_[0]; }
  const Step *device_step() const { return device_step_.get(); }
  Report *host_report() const { return host_report_.get(); }
  const dpf_site *sites() const { return sites_.get(); }
  // Launches are sized by these, so that they outlast small changes in the counts.
  int capacity() const { return capacity_; }
  int owned_capacity() const { return owned_capacity_; }

 private:
  void shrink_if_idle(const dpf_atoms &atoms, bool new_atoms);
  bool reserve(const dpf_atoms &atoms);
  void stage_list(const dpf_atoms &atoms);

  const Device &device_;
  const bool negative_types_hide_, float32_;
  const int type_count_;
  int capacity_ = 0, owned_capacity_ = 0;
  int idle_calls_ = 0;  // in a row, that have used little of the capacity
  bool types_staged_ = false;
  Buffer<int> active_of_type_;
  Buffer<dpf_site> sites_;
  Buffer<float4> moves_;  // [owned] each atom's way since the last new atoms
  Buffer<Step> device_step_;
  Buffer<Tallies> tallies_;
  PinnedBuffer<Step> host_step_;
  PinnedBuffer<Report> host_report_;
  PinnedBuffer<char> positions_, ids_;
  PinnedBuffer<int> types_;
  // A host list, packed: the centers, the row lengths, then the rows' entries.
  PinnedBuffer<int> host_list_;
  Buffer<int> list_;
  PinnedBuffer<const int *> host_rows_;
  Buffer<const int *> rows_;
};

}  // namespace dpf
