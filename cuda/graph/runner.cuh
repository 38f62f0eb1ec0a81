// Runs the programs of models that pass messages. Exchanges between ranks cut a program into
// phases, and each phase is one CUDA graph.
#pragma once

#include <functional>
#include <map>

#include "frame/atoms.cuh"
#include "graph/ops.h"
#include "runtime/stages.cuh"
#include "runtime/sums.cuh"

namespace dpf::graph {

// What the back end does around a program.
struct Surroundings {
  std::function<void()> enqueue_atoms;  // begins an attempt: loads atoms, and finds candidates
  std::function<void(const Report &)> grow_candidates;
  const double *fparam, *aparam;  // on the device
};

class Runner {
 public:
  Runner(const dpf_setup &setup, const Device &device, Atoms &atoms, StageClock &clock);
  ~Runner();

  // Call when a buffer of the atoms' or of the parameters' has moved.
  void forget_graphs();
  // Call with each DPF_ATOMS_NEW, of whatever model.
  void forget_owners() { has_owners_ = false; }

  // Up to the gradient by each edge, in the precision that all ranks agree on. Then the atoms'
  // report is sound.
  void run(int model, const dpf_frame &frame, const Surroundings &around);
  void enqueue_tally(const Sums &sums) const;

 private:
  struct Prepared;

  void stage(const dpf_model &model, const dpf_frame &frame);
  Prepared &prepare(int model, bool mixed, bool exchanges);
  void ensure_capacity(Prepared &prepared);
  void run_pass(Prepared &prepared, const dpf_frame &frame, const Surroundings &around);
  void run_phase(Prepared &prepared, size_t phase);
  void enqueue_op(const Prepared &prepared, int index, int chunk, cudaStream_t stream) const;
  void enqueue_phase(const Prepared &prepared, size_t phase) const;
  void exchange(const Prepared &prepared, const dpf_op &op, const dpf_frame &frame);

  const dpf_setup &setup_;
  const Device &device_;
  Atoms &atoms_;
  StageClock &clock_;
  std::map<std::pair<int, bool>, std::unique_ptr<Prepared>> programs_;  // by model, and if mixed
  const Prepared *last_ = nullptr;
  Buffer<char> workspace_, summed_;
  Buffer<int> owners_, chunk_counts_;
  bool has_owners_ = false;
  const int *owners_in_use_ = nullptr;
  Buffer<double> charge_spin_;
  PinnedBuffer<char> features_;
  PinnedBuffer<int> overflowed_;
};

}  // namespace dpf::graph
