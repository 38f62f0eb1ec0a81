// Brings weights into a ring in shared memory by Hopper's bulk copies, in the order of their use.
// Two warpgroups read every stage, each warp at its own pace. A third only starts the copies.
#pragma once

#include "gemm/warpgroup.cuh"

namespace dpf {

constexpr int kGroupWarps = 4, kReaderWarps = 2 * kGroupWarps;
constexpr int kStreamThreads = (kReaderWarps + kGroupWarps) * kWarp;
constexpr int kStageVectors = 1024;  // 16 kB

struct StreamBarriers {
  static constexpr int kMostStages = 12;
  uint64_t filled[kMostStages], emptied[kMostStages];
};

#if DPF_WARPGROUPS
class WeightStream {
 public:
  __device__ WeightStream(StreamBarriers &barriers, uint4 *ring, int stage_count)
      : barriers_(address(&barriers)), ring_(ring), stage_count_(stage_count) {
    if (const int stage = threadIdx.x; stage < stage_count) {
      initialise(filled(stage), 1);
      initialise(emptied(stage), kReaderWarps);
      fence_copies();
    }
    __syncthreads();
  }

  __device__ static bool is_reader() { return warp_index() < kReaderWarps; }

  // The third warpgroup hands its registers over to the readers.
  __device__ static void take_registers() { asm volatile("setmaxnreg.inc.sync.aligned.u32 240;"); }
  __device__ void copy(const uint4 *weights, int length) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 24;");
    if (threadIdx.x != kReaderWarps * kWarp) return;
#pragma unroll 1
    for (; length > 0; length--, weights += kStageVectors, advance(next_)) {
      await(emptied(next_.stage), next_.parity ^ 1);  // the first round passes at once
      asm volatile(
          "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %3;"
          "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%1], [%2], %3, [%0];"
          :
          : "r"(filled(next_.stage)), "r"(address(ring_ + next_.stage * kStageVectors)),
            "l"(weights), "n"(kStageVectors * sizeof(uint4))
          : "memory");
    }
  }

  // Waits for the next stage.
  __device__ const uint4 *acquire() {
    const int stage = next_.stage;
    await(filled(stage), next_.parity);
    advance(next_);
    return ring_ + stage * kStageVectors;
  }

  // For a warp that reads with plain loads, which a copy could overtake. They have all been used
  // by the time that it has waited for the next stage. The last stage takes a fence, which is slow.
  __device__ const uint4 *acquire_in_place_of_last() {
    const uint4 *stage = acquire();
    if (holds_one_) release();
    holds_one_ = true;
    return stage;
  }
  __device__ void release_last() {
    fence_copies();
    release();
    holds_one_ = false;
  }

  // The warp is done with the oldest stage that it holds.
  __device__ void release() {
    __syncwarp();
    asm volatile("{.reg .pred p; setp.eq.b32 p, %1, 0; @p mbarrier.arrive.shared::cta.b64 _, [%0];}"
                 :
                 : "r"(emptied(oldest_.stage)), "r"(lane_index())
                 : "memory");
    advance(oldest_);
  }

 private:
  struct Place {
    int stage = 0, parity = 0;
  };

  __device__ void advance(Place &place) const {
    const bool wraps = place.stage + 1 == stage_count_;
    place = {wraps ? 0 : place.stage + 1, place.parity ^ wraps};
  }
  __device__ static unsigned address(const void *shared) {
    return __cvta_generic_to_shared(shared);
  }
  __device__ unsigned filled(int stage) const { return barriers_ + stage * 8; }
  __device__ unsigned emptied(int stage) const {
    return filled(stage + StreamBarriers::kMostStages);
  }
  __device__ static void fence_copies() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  }
  __device__ static void initialise(unsigned barrier, int count) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(count) : "memory");
  }
  __device__ static void await(unsigned barrier, int parity) {
    asm volatile(
        "{.reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1;"
        "@!p bra again;}"
        :
        : "r"(barrier), "r"(parity)
        : "memory");
  }

  const unsigned barriers_;
  uint4 *const ring_;
  const int stage_count_;
  Place next_, oldest_;
  bool holds_one_ = false;
};
#endif

}  // namespace dpf
