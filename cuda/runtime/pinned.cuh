// The caller's host arrays, page-locked where they lie so that kernels can use them in place.
#pragma once

#include <utility>

#include "runtime/runtime.cuh"

namespace dpf {

class PinnedArrays {
 public:
  // Call before any copy: a lock on memory that has been freed may now cover something else.
  void offer(const dpf_allocation (&allocations)[DPF_MAX_LOCKABLE]) {
    for (int i = 0; i < DPF_MAX_LOCKABLE; i++) {
      const dpf_allocation &offered = allocations[i], &held = pinned_[i].allocation;
      if (offered.start != held.start || offered.bytes != held.bytes) pinned_[i] = {offered};
    }
  }
  void release() { offer({}); }

  // These values as kernels see them, or NULL if they must be copied.
  template <typename T>
  T *in_place(T *values, size_t count) {
    constexpr size_t kLeastBytes = 192 << 10;  // fewer are as quick to copy
    const size_t bytes = count * sizeof(T);
    for (Pin &pin : pinned_) {
      const size_t offset =
          reinterpret_cast<uintptr_t>(values) - reinterpret_cast<uintptr_t>(pin.allocation.start);
      if (bytes < kLeastBytes || offset >= pin.allocation.bytes ||
          bytes > pin.allocation.bytes - offset)
        continue;
      char *start = pin.on_device();
      return start ? reinterpret_cast<T *>(start + offset) : nullptr;
    }
    return nullptr;
  }

 private:
  struct Pin {
    dpf_allocation allocation = {};
    Owned<void *, cudaHostUnregister> owner = nullptr;
    void *mapped = nullptr;
    bool tried = false;

    // NULL if it cannot be locked; another engine may have it.
    char *on_device() {
      void *start = const_cast<void *>(allocation.start);
      if (!std::exchange(tried, true)) {
        if (cudaHostRegister(start, allocation.bytes, cudaHostRegisterMapped) == cudaSuccess) {
          owner.reset(start);
          check(cudaHostGetDevicePointer(&mapped, start, 0), "mapping an array");
        }
        (void)cudaGetLastError();
      }
      return static_cast<char *>(mapped);
    }
  } pinned_[DPF_MAX_LOCKABLE];
};

}  // namespace dpf
