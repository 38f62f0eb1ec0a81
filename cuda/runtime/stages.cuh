// Times the stages of a call, for the benchmark.
#pragma once

#include <cstring>

#include "runtime/runtime.cuh"

namespace dpf {

class StageClock {
 public:
  // With no `times` to add to, the clock does nothing.
  explicit StageClock(dpf_stage_times *times) : times_(times) {}
  bool running() const { return times_ != nullptr; }

  // Marks the end of the stage `name`, which began at the mark before. NULL marks the very start.
  void mark(const char *name, cudaStream_t stream) {
    if (!times_) return;
    if (used_ == marks_.size()) marks_.push_back({nullptr, make_event(cudaEventDefault)});
    marks_[used_].name = name;
    check(cudaEventRecord(marks_[used_++].event.get(), stream), "timing a stage");
  }

  // After synchronising.
  void collect() {
    for (size_t m = 1; m < used_; m++) {
      if (!marks_[m].name) continue;
      float milliseconds;
      check(cudaEventElapsedTime(&milliseconds, marks_[m - 1].event.get(), marks_[m].event.get()),
            "timing a stage");
      int stage = 0;
      while (stage < times_->count && std::strcmp(times_->names[stage], marks_[m].name)) stage++;
      if (stage == static_cast<int>(std::size(times_->names))) continue;
      if (stage == times_->count) times_->names[times_->count++] = marks_[m].name;
      times_->seconds[stage] += 1e-3 * milliseconds;
    }
    used_ = 0;
  }

 private:
  struct Mark {
    const char *name;
    Event event;
  };
  dpf_stage_times *const times_;
  std::vector<Mark> marks_;
  size_t used_ = 0;
};

}  // namespace dpf
