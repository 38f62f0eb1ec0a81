// A cell's images, for arrays in GPU memory.
#include "backend/cell_space.h"
#include "runtime/runtime.cuh"

namespace dpf {
namespace {

constexpr int kThreads = 256;

__global__ void place_images(dpf_cell_arrays arrays) {
  const size_t image = size_t{blockIdx.x} * kThreads + threadIdx.x;
  if (image < static_cast<size_t>(arrays.images.count)) dpf_place_image(&arrays, image);
}

__global__ void fold_images(dpf_cell_arrays arrays) {
  const size_t atom = size_t{blockIdx.x} * kThreads + threadIdx.x;
  if (atom < static_cast<size_t>(arrays.atoms.count)) dpf_fold_images(&arrays, atom);
}

class CellSpace : public dpf_cell_space {
 public:
  explicit CellSpace(const dpf_setup &setup)
      : dpf_cell_space{}, device_(setup.gpu_slot, setup.stream) {
    reserve = [](dpf_cell_space *self, size_t bytes, void **block, dpf_error *error) {
      return complete(self, error, [&](CellSpace &space) {
        space.block_.reserve(bytes);
        *block = space.block_.get();
      });
    };
    copy = [](dpf_cell_space *self, void *to, const void *from, size_t bytes, dpf_error *error) {
      return complete(self, error, [&](CellSpace &space) {
        if (bytes == 0) return;
        check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, space.device_.stream()),
              "copying a cell");
      });
    };
    place = [](dpf_cell_space *self, const dpf_cell_arrays *arrays, dpf_error *error) {
      return for_each(self, arrays->images.count, place_images, *arrays, error);
    };
    fold = [](dpf_cell_space *self, const dpf_cell_arrays *arrays, dpf_error *error) {
      return for_each(self, arrays->atoms.count, fold_images, *arrays, error);
    };
    destroy = [](dpf_cell_space *self) { delete static_cast<CellSpace *>(self); };
  }

 private:
  template <typename Work>
  static dpf_status complete(dpf_cell_space *self, dpf_error *error, Work work) {
    return guarded(error, [&] {
      CellSpace &space = *static_cast<CellSpace *>(self);
      space.device_.enter(true);
      work(space);
      space.device_.synchronise();
    });
  }

  static dpf_status for_each(dpf_cell_space *self, size_t count, void (*kernel)(dpf_cell_arrays),
                             const dpf_cell_arrays &arrays, dpf_error *error) {
    return complete(self, error, [&](CellSpace &space) {
      if (count > 0)
        launch(kernel, divide_up(count, kThreads), kThreads, space.device_.stream(), arrays);
    });
  }

  Device device_;
  Buffer<char> block_;
};

}  // namespace
}  // namespace dpf

dpf_status dpf_gpu_cell_space_create(const dpf_setup *setup, dpf_cell_space **space,
                                     dpf_error *error) {
  return dpf::guarded(error, [&] { *space = new dpf::CellSpace(*setup); });
}
