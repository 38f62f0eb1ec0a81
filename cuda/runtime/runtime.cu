#include <cuda.h>
#include <dlfcn.h>

#include "runtime/runtime.cuh"

namespace dpf {

void check(cudaError_t code, const char *doing) {
  if (code == cudaSuccess) return;
  (void)cudaGetLastError();
  fail(code == cudaErrorMemoryAllocation ? DPF_ERROR_MEMORY : DPF_ERROR_DEVICE,
       "the GPU failed while %s: %s", doing, cudaGetErrorString(code));
}

Stream make_stream() {
  cudaStream_t stream;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
  return Stream(stream);
}

Event make_event(unsigned flags) {
  cudaEvent_t event;
  check(cudaEventCreateWithFlags(&event, flags), "creating an event");
  return Event(event);
}

namespace {

__global__ void probe() {}

void check_usable(cudaError_t code) {
  if (code == cudaSuccess) return;
  (void)cudaGetLastError();
  fail(DPF_ERROR_DEVICE, "cannot use the GPU: %s; to run on the CPU, use `device cpu`",
       cudaGetErrorString(code));
}

// The runtime will not talk to a driver that is too old for it, so this asks the driver itself.
bool old_driver_finds_no_card() {
  void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NODELETE);
  if (!driver) return false;
  const auto start = reinterpret_cast<decltype(&cuInit)>(dlsym(driver, "cuInit"));
  const bool no_card = start && start(0) == CUDA_ERROR_NO_DEVICE;
  dlclose(driver);
  return no_card;
}

}  // namespace

Device::Device(int slot, void *caller_stream)
    : caller_stream_(static_cast<cudaStream_t>(caller_stream)) {
  if (const char *absence = dpf_gpu_absence())
    fail(DPF_ERROR_DEVICE, "cannot use a GPU: %s; to run on the CPU, use `device cpu`", absence);
  check_usable(cudaGetDeviceCount(&count));
  index = slot % count;
  check_usable(cudaSetDevice(index));
  check_usable(cudaGetDeviceProperties(&properties, index));
#ifdef DPF_MULTIPROCESSORS  // lets a few atoms test the kernels of large systems
  properties.multiProcessorCount = DPF_MULTIPROCESSORS;
#endif
  cudaFuncAttributes attributes;  // fails if the build holds no code for this card
  check_usable(cudaFuncGetAttributes(&attributes, probe));
  stream_ = make_stream();
  caller_done_ = make_event();
}

void Device::enter(bool arrays_on_device) const {
  check(cudaSetDevice(index), "being selected");
  if (!arrays_on_device) return;
  check(cudaEventRecord(caller_done_.get(), caller_stream_), "joining the caller's stream");
  check(cudaStreamWaitEvent(stream(), caller_done_.get()), "joining the caller's stream");
}

void Device::synchronise() const { check(cudaStreamSynchronize(stream()), "running kernels"); }

}  // namespace dpf

const char *dpf_gpu_absence(void) {
  int driver = 0, count = 0;
  if (cudaDriverGetVersion(&driver) == cudaSuccess && driver == 0) return "no NVIDIA driver found";
  const cudaError_t code = cudaGetDeviceCount(&count);
  (void)cudaGetLastError();
  if (code == cudaErrorStubLibrary) return "no NVIDIA driver found";
  const bool no_card = code == cudaErrorNoDevice ||
                       (code == cudaErrorInsufficientDriver && dpf::old_driver_finds_no_card());
  return no_card ? "no GPU found" : nullptr;
}
