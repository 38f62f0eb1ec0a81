// The CUDA runtime as this folder uses it: failures, owned resources and the choice of a device.
// A failure is thrown inside cuda/, and `guarded` turns it into a status at the C interface.
#pragma once

#include <cuda_runtime.h>

#include <functional>
#include <memory>
#include <new>
#include <type_traits>
#include <vector>

#include "backend/backend.h"
#include "runtime/step.cuh"

namespace dpf {

struct Failure {
  dpf_status status;
  dpf_error error;
};

template <typename... Arguments>
[[noreturn]] void fail(dpf_status status, const char *format, Arguments... arguments) {
  Failure failure{status, {}};
  dpf_set_message(&failure.error, format, arguments...);
  throw failure;
}

// `doing` completes "the GPU failed while ...".
void check(cudaError_t code, const char *doing);

template <typename Body>
dpf_status guarded(dpf_error *error, Body body) {
  try {
    body();
    return DPF_OK;
  } catch (const Failure &failure) {
    return DPF_FAIL(error, failure.status, "%s", failure.error.message);
  } catch (const std::bad_alloc &) {
    return DPF_OUT_OF_MEMORY(error);
  }
}

// The other way: `call` takes a dpf_error, and returns a status.
template <typename Call>
void throw_unless_ok(Call call) {
  Failure failure;
  failure.status = call(&failure.error);
  if (failure.status != DPF_OK) throw failure;
}

template <typename Handle, cudaError_t (*destroy)(Handle)>
struct Destroyer {
  void operator()(Handle handle) const { (void)destroy(handle); }
};
template <typename Handle, cudaError_t (*destroy)(Handle)>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Handle, destroy>>;

// In Clang's device pass the runtime's own two are static, which would make these types local.
inline cudaError_t destroy_stream(cudaStream_t stream) { return cudaStreamDestroy(stream); }
inline cudaError_t destroy_event(cudaEvent_t event) { return cudaEventDestroy(event); }
using Stream = Owned<cudaStream_t, destroy_stream>;
using Event = Owned<cudaEvent_t, destroy_event>;

inline cudaError_t destroy_graph(cudaGraphExec_t graph) { return cudaGraphExecDestroy(graph); }
using Graph = Owned<cudaGraphExec_t, destroy_graph>;

Stream make_stream();
Event make_event(unsigned flags = cudaEventDisableTiming);

// Memory on the device or, if `pinned`, in the host's, where kernels can reach it too.
template <typename T, bool pinned = false>
class Buffer {
 public:
  T *get() const { return static_cast<T *>(memory_.get()); }
  T &operator[](size_t index) const { return get()[index]; }
  size_t capacity() const { return capacity_; }

  // Returns true if the buffer had to move, which loses its contents.
  bool reserve(size_t count) {
    if (memory_ && count <= capacity_) return false;
    if (memory_) count += count / 16;  // what has grown once will grow again
    memory_.reset();
    capacity_ = 0;
    void *memory = nullptr;
    const size_t bytes = (count + 1) * sizeof(T);
    const cudaError_t code = pinned ? cudaMallocHost(&memory, bytes) : cudaMalloc(&memory, bytes);
    if (code == cudaErrorMemoryAllocation) {
      (void)cudaGetLastError();
      fail(DPF_ERROR_MEMORY, "out of %s memory: could not get %.0f MB more",
           pinned ? "page-locked host" : "GPU", bytes / 1e6);
    }
    check(code, "allocating memory");
    memory_.reset(memory);
    capacity_ = count;
    return true;
  }

  // Pageable `values` may be reused at once; pinned ones only after the stream is synchronised.
  bool upload(const T *values, size_t count, cudaStream_t stream) {
    const bool moved = reserve(count);
    if (count > 0)
      check(cudaMemcpyAsync(get(), values, count * sizeof(T), cudaMemcpyDefault, stream),
            "copying to the device");
    return moved;
  }
  bool upload(const std::vector<T> &values, cudaStream_t stream) {
    return upload(values.data(), values.size(), stream);
  }

 private:
  std::conditional_t<pinned, Owned<void *, cudaFreeHost>, Owned<void *, cudaFree>> memory_;
  size_t capacity_ = 0;
};

template <typename T>
using PinnedBuffer = Buffer<T, true>;

class Device {
 public:
  Device(int slot, void *caller_stream);
  // Makes this the thread's device. If the call's arrays lie on it, waits for the caller's stream.
  void enter(bool arrays_on_device) const;
  void synchronise() const;
  cudaStream_t stream() const { return stream_.get(); }

  int index, count;  // among the visible GPUs
  cudaDeviceProp properties;
  // These follow the code that the build holds for the card, which may be an older card's.
  bool has_clusters, has_warpgroups, overlaps_launches;

 private:
  cudaStream_t caller_stream_;
  Stream stream_;
  Event caller_done_;
};

// What `enqueue` puts in the device's stream, as a graph. With `overlapped`, kernels are launched
// while those before them run, where the card can. That pays if they are short.
Graph capture(const Device &device, bool overlapped, const std::function<void()> &enqueue);

struct Grid {
  dim3 blocks, threads;
  size_t shared_bytes = 0;
  unsigned cluster_size = 1;
};

void launch_kernel(const void *kernel, const Grid &grid, cudaStream_t stream, void **arguments);

template <typename... Parameters>
void launch(void (*kernel)(Parameters...), const Grid &grid, cudaStream_t stream,
            std::remove_const_t<Parameters>... arguments) {
  void *addresses[] = {&arguments..., nullptr};
  launch_kernel(reinterpret_cast<const void *>(kernel), grid, stream, addresses);
}

template <typename Kernel, typename... Arguments>
void launch(Kernel kernel, dim3 blocks, dim3 threads, cudaStream_t stream, Arguments... arguments) {
  launch(kernel, Grid{blocks, threads}, stream, arguments...);
}

// No launch of this kernel, in any live graph, may take more than `most_bytes`.
template <typename Kernel>
void allow_shared(Kernel kernel, size_t most_bytes) {
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             static_cast<int>(most_bytes)),
        "asking for shared memory");
}

template <typename Kernel, typename... Arguments>
void launch_with_shared(Kernel kernel, dim3 blocks, unsigned threads, size_t bytes,
                        size_t most_bytes, cudaStream_t stream, Arguments... arguments) {
  allow_shared(kernel, most_bytes);
  launch(kernel, Grid{blocks, threads, bytes}, stream, arguments...);
}

}  // namespace dpf
