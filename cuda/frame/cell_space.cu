// Cells' images, for arrays in GPU memory.
#include <cub/device/device_scan.cuh>

#include "backend/cell_space.h"
#include "runtime/runtime.cuh"

namespace dpf {
namespace {

constexpr int kThreads = 256;

__device__ size_t thread_index() { return size_t{blockIdx.x} * kThreads + threadIdx.x; }

__global__ void count_ghosts(dpf_cell_arrays arrays) {
  await_earlier_kernels();
  const size_t atom = thread_index();
  if (atom == 0) arrays.first_ghosts[0] = arrays.atoms.count;
  if (atom < static_cast<size_t>(arrays.atoms.count)) dpf_count_ghosts(&arrays, atom);
}

struct AddCounts {
  __host__ __device__ int operator()(int a, int b) const { return dpf_add_counts(a, b); }
};

__global__ void list_images(dpf_cell_arrays arrays) {
  await_earlier_kernels();
  const size_t atom = thread_index();
  if (atom < static_cast<size_t>(arrays.atoms.count)) dpf_list_images(&arrays, atom);
}

__global__ void place_images(dpf_cell_arrays arrays) {
  await_earlier_kernels();
  const size_t image = thread_index();
  if (image < static_cast<size_t>(arrays.images.count)) dpf_place_image(&arrays, image);
}

__global__ void fold_images(dpf_cell_arrays arrays) {
  await_earlier_kernels();
  const size_t atom = thread_index();
  if (atom < static_cast<size_t>(arrays.atoms.count)) dpf_fold_images(&arrays, atom);
}

// A thread block for each frame.
__global__ void sum_frames(dpf_cell_arrays arrays) {
  await_earlier_kernels();
  __shared__ double by_warp[kThreads / kWarp][DPF_FRAME_TOTALS];
  double totals[DPF_FRAME_TOTALS] = {};
  dpf_sum_frame(&arrays, blockIdx.x, threadIdx.x, kThreads, totals);
#pragma unroll
  for (int t = 0; t < DPF_FRAME_TOTALS; t++) {
    const double total = warp_sum(totals[t]);
    if (lane_index() == t) by_warp[warp_index()][t] = total;
  }
  __syncthreads();
  if (threadIdx.x >= DPF_FRAME_TOTALS) return;
  double total = 0;
  for (const auto &part : by_warp) total += part[threadIdx.x];
  arrays.frame_totals[size_t{blockIdx.x} * DPF_FRAME_TOTALS + threadIdx.x] = total;
}

class CellSpace : public dpf_cell_space {
 public:
  explicit CellSpace(const dpf_setup &setup)
      : dpf_cell_space{}, device_(setup.gpu_slot, setup.stream) {
    reserve = [](dpf_cell_space *self, dpf_cell_block block, size_t bytes, void **start,
                 dpf_error *error) {
      return inside(self, error, [&](CellSpace &space) { *start = space.take(block, bytes); });
    };
    copy = [](dpf_cell_space *self, void *to, const void *from, size_t bytes, dpf_error *error) {
      return inside(self, error, [&](CellSpace &space) {
        if (bytes == 0) return;
        check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, space.device_.stream()),
              "copying a cell");
      });
    };
    run = [](dpf_cell_space *self, dpf_cell_task task, const dpf_cell_arrays *arrays,
             dpf_error *error) {
      return inside(self, error, [&](CellSpace &space) { space.enqueue(task, *arrays); });
    };
    wait = [](dpf_cell_space *self, dpf_error *error) {
      return guarded(error, [&] {
        CellSpace &space = *static_cast<CellSpace *>(self);
        space.follows_caller_ = false;
        space.device_.synchronise();
      });
    };
    destroy = [](dpf_cell_space *self) { delete static_cast<CellSpace *>(self); };
  }

 private:
  template <typename Work>
  static dpf_status inside(dpf_cell_space *self, dpf_error *error, Work work) {
    CellSpace &space = *static_cast<CellSpace *>(self);
    const dpf_status status = guarded(error, [&] {
      space.device_.enter(!space.follows_caller_);
      work(space);
    });
    space.follows_caller_ = status == DPF_OK;
    return status;
  }

  void *take(dpf_cell_block block, size_t bytes) {
    if (block == DPF_HOST_ATOMS_BLOCK) {
      host_atoms_.reserve(bytes);
      return host_atoms_.get();
    }
    blocks_[block].reserve(bytes);
    return blocks_[block].get();
  }

  void enqueue(dpf_cell_task task, const dpf_cell_arrays &arrays) {
    const auto for_each = [&](size_t count, void (*kernel)(dpf_cell_arrays)) {
      if (count > 0) launch(kernel, divide_up(count, kThreads), kThreads, device_.stream(), arrays);
    };
    switch (task) {
      case DPF_COUNT_GHOSTS:
        for_each(size_t{1} + arrays.atoms.count, count_ghosts);
        scan_scratch_.reserve(sum_counts(nullptr, arrays));
        sum_counts(scan_scratch_.get(), arrays);
        return;
      case DPF_LIST_IMAGES:
        return for_each(arrays.atoms.count, list_images);
      case DPF_PLACE_IMAGES:
        return for_each(arrays.images.count, place_images);
      case DPF_FOLD_IMAGES:
        return for_each(arrays.atoms.count, fold_images);
      case DPF_SUM_FRAMES:
        return for_each(size_t{kThreads} * arrays.frame_count, sum_frames);
    }
  }

  // With no scratch, it only returns how many bytes of that it needs.
  size_t sum_counts(void *scratch, const dpf_cell_arrays &arrays) const {
    size_t bytes = scan_scratch_.capacity();
    check(cub::DeviceScan::InclusiveScan(scratch, bytes, arrays.first_ghosts, arrays.first_ghosts,
                                         AddCounts(), arrays.atoms.count + 1, device_.stream()),
          "counting images");
    return bytes;
  }

  Device device_;
  bool follows_caller_ = false;  // the stream has waited for the caller's, since the last `wait`
  Buffer<char> blocks_[DPF_BLOCK_COUNT], scan_scratch_;
  PinnedBuffer<char> host_atoms_;
};

}  // namespace
}  // namespace dpf

dpf_status dpf_gpu_cell_space_create(const dpf_setup *setup, dpf_cell_space **space,
                                     dpf_error *error) {
  return dpf::guarded(error, [&] { *space = new dpf::CellSpace(*setup); });
}
