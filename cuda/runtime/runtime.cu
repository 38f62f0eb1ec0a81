#include <cuda.h>
#include <dlfcn.h>

#include <algorithm>

#include "runtime/runtime.cuh"
#include "runtime/step.cuh"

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

// Its attributes tell what the card's code was compiled for.
__global__ void __launch_bounds__(DPF_WARPGROUPS ? 4 * kWarp : kWarp) probe() {
  await_earlier_kernels();
}

thread_local bool capturing_overlapped = false;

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
  int driver;
  check_usable(cudaDriverGetVersion(&driver));
  has_clusters = attributes.ptxVersion >= 90 && properties.clusterLaunch;
  has_warpgroups = attributes.maxThreadsPerBlock > kWarp;
  overlaps_launches = attributes.ptxVersion >= 90 && std::min(driver, CUDART_VERSION) >= 12030;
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

Graph capture(const Device &device, bool overlapped, const std::function<void()> &enqueue) {
  check(cudaStreamBeginCapture(device.stream(), cudaStreamCaptureModeRelaxed), "making a graph");
  capturing_overlapped = overlapped && device.overlaps_launches;
  Failure failure;
  failure.status = guarded(&failure.error, enqueue);
  capturing_overlapped = false;
  cudaGraph_t captured = nullptr;
  const cudaError_t ended = cudaStreamEndCapture(device.stream(), &captured);
  const Owned<cudaGraph_t, cudaGraphDestroy> owner(captured);
  if (failure.status != DPF_OK) throw failure;
  check(ended, "making a graph");
  cudaGraphExec_t graph;
  check(cudaGraphInstantiateWithFlags(&graph, captured, 0), "making a graph");
  return Graph(graph);
}

void launch_kernel(const void *kernel, const Grid &grid, cudaStream_t stream, void **arguments) {
  cudaLaunchAttribute attributes[2] = {};
  unsigned count = 0;
  if (capturing_overlapped) {
    attributes[count].id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attributes[count++].val.programmaticStreamSerializationAllowed = 1;
  }
  if (grid.cluster_size > 1) {
    attributes[count].id = cudaLaunchAttributeClusterDimension;
    attributes[count++].val.clusterDim = {grid.cluster_size, 1, 1};
  }
  const cudaLaunchConfig_t config = {grid.blocks, grid.threads, grid.shared_bytes,
                                     stream,      attributes,   count};
  check(cudaLaunchKernelExC(&config, kernel, arguments), "launching a kernel");
}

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
