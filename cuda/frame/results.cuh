// Hands the sums over to the caller's arrays.
#pragma once

#include "frame/atoms.cuh"
#include "runtime/sums.cuh"

namespace dpf {

class Results {
 public:
  explicit Results(const Atoms &atoms) : atoms_(atoms) {}

  // Points the step at the caller's arrays, or at stand-ins where kernels cannot reach those.
  // Returns true if the sums have moved.
  bool stage(const dpf_model &model, const dpf_frame &frame, const dpf_result &result,
             PinnedArrays &pinned, cudaStream_t stream);
  // The last kernel of a call. It also clears the sums, and sends the report.
  void enqueue(cudaStream_t stream) const;
  // After synchronising: empties the stand-ins.
  void deliver(const dpf_frame &frame, const dpf_result &result) const;

  Sums sums() const {
    return {forces_.get(), by_owned_[kEnergies].get(), atom_virials_.get(),
            by_owned_[kTensors].get(), by_owned_[kFparamGradients].get()};
  }

 private:
  const Atoms &atoms_;
  Buffer<Fixed> forces_, atom_virials_;
  Buffer<double> by_owned_[kOwnedResults];
  PinnedBuffer<double> host_forces_, host_by_owned_[kOwnedResults], host_virials_;
};

}  // namespace dpf
