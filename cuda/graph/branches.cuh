// Spreads a phase's ops over several streams. In the captured graph, ops that do not touch each
// other's memory then run side by side, which hides the latency of small ones.
#pragma once

#include <array>

#include "graph/bound_op.h"
#include "runtime/runtime.cuh"

namespace dpf::graph {

class Branches {
 public:
  static constexpr int kStreams = 5;

  // The ops come after what `trunk` holds.
  Branches(cudaStream_t trunk, const dpf_layout &layout) : layout_(layout) {
    streams_[0] = trunk;
    tips_.fill(-1);
    for (int s = 1; s < kStreams; s++) streams_[s] = (owned_[s] = make_stream()).get();
    const Event start = mark(trunk);
    for (int s = 1; s < kStreams; s++) wait(streams_[s], start);
  }

  // Calls enqueue(stream) with one that has waited for all that the op must follow.
  template <typename Enqueue>
  void add(const dpf_op &op, Enqueue enqueue) {
    std::array<int, kStreams> needed;  // the latest such op in each stream
    needed.fill(-1);
    for (size_t o = 0; o < added_.size(); o++)
      if (writes_over(*added_[o].op, op) || writes_over(op, *added_[o].op))
        needed[added_[o].stream] = static_cast<int>(o);
    // Best is a stream whose last op it follows anyway, and otherwise the one longest unused.
    const auto merit = [&](int s) { return needed[s] == tips_[s] ? 1 + tips_[s] : -1 - tips_[s]; };
    int chosen = 0;
    for (int s = 1; s < kStreams; s++) chosen = merit(s) > merit(chosen) ? s : chosen;
    for (int s = 0; s < kStreams; s++)
      if (s != chosen && needed[s] >= 0) wait(streams_[chosen], added_[needed[s]].done);
    enqueue(streams_[chosen]);
    tips_[chosen] = static_cast<int>(added_.size());
    added_.push_back({&op, chosen, mark(streams_[chosen])});
  }

  void join() const {
    for (int s = 1; s < kStreams; s++) wait(streams_[0], mark(streams_[s]));
  }

 private:
  struct Added {
    const dpf_op *op;
    int stream;
    Event done;
  };

  static Event mark(cudaStream_t stream) {
    Event event = make_event();
    check(cudaEventRecord(event.get(), stream), "joining streams");
    return event;
  }
  static void wait(cudaStream_t stream, const Event &event) {
    check(cudaStreamWaitEvent(stream, event.get()), "joining streams");
  }

  bool overlap(dpf_array a, dpf_array b) const {
    const dpf_extent *extents = layout_.extents;
    return a && b && extents[a].begin < extents[b].end && extents[b].begin < extents[a].end;
  }
  bool writes_over(const dpf_op &writer, const dpf_op &other) const {
    for (const dpf_array written : writer.out)
      for (int i = 0; written && i < DPF_OP_SLOTS; i++)
        if (overlap(written, other.in[i].array) || overlap(written, other.residuals[i]) ||
            overlap(written, other.out[i]))
          return true;
    return false;
  }

  const dpf_layout &layout_;
  Stream owned_[kStreams];
  cudaStream_t streams_[kStreams];
  std::array<int, kStreams> tips_;  // each stream's last op
  std::vector<Added> added_;
};

}  // namespace dpf::graph
