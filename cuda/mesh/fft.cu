#include <dlfcn.h>

#include "mesh/fft.cuh"

namespace dpf {
namespace {

constexpr const char *kLibrary = CUDART_VERSION >= 13000 ? "libcufft.so.12" : "libcufft.so.11";

// Declared here, so that the build needs no cuFFT either. Each returns a cufftResult.
struct Cufft {
  int (*plan_many)(int *plan, int rank, int *size, int *in_embed, int in_stride, int in_distance,
                   int *out_embed, int out_stride, int out_distance, int type, int batch);
  int (*set_stream)(int plan, cudaStream_t stream);
  int (*to_spectrum)(int plan, double *in, double2 *out);
  int (*to_mesh)(int plan, double2 *in, double *out);
  int (*destroy)(int plan);
};

template <typename Function>
void find(void *library, const char *name, Function &function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  if (!function) fail(DPF_ERROR_UNSUPPORTED, "%s lacks %s", kLibrary, name);
}

Cufft open_cufft() {
  void *library = dlopen(kLibrary, RTLD_LAZY | RTLD_NODELETE);
  if (!library) fail(DPF_ERROR_UNSUPPORTED, "cannot open cuFFT: %s", dlerror());
  Cufft calls;
  find(library, "cufftPlanMany", calls.plan_many);
  find(library, "cufftSetStream", calls.set_stream);
  find(library, "cufftExecD2Z", calls.to_spectrum);
  find(library, "cufftExecZ2D", calls.to_mesh);
  find(library, "cufftDestroy", calls.destroy);
  return calls;
}

const Cufft &cufft() {
  static const Cufft calls = open_cufft();
  return calls;
}

void check_cufft(int code, const char *doing) {
  constexpr int kAllocationFailed = 2;
  if (code == kAllocationFailed) fail(DPF_ERROR_MEMORY, "out of GPU memory while %s", doing);
  if (code != 0) fail(DPF_ERROR_DEVICE, "cuFFT failed while %s, with code %d", doing, code);
}

}  // namespace

Fft::Fft(Direction direction, const int size[3], int mesh_count, cudaStream_t stream)
    : direction_(direction) {
  int slowest_first[3] = {size[2], size[1], size[0]};
  check_cufft(cufft().plan_many(&plan_, 3, slowest_first, nullptr, 1, 0, nullptr, 1, 0, direction,
                                mesh_count),
              "planning a transform");
  const int code = cufft().set_stream(plan_, stream);
  if (code != 0) cufft().destroy(plan_);
  check_cufft(code, "planning a transform");
}

Fft::~Fft() { cufft().destroy(plan_); }

void Fft::run(double *meshes, double2 *spectra) const {
  check_cufft(direction_ == kToSpectrum ? cufft().to_spectrum(plan_, meshes, spectra)
                                        : cufft().to_mesh(plan_, spectra, meshes),
              "transforming a mesh");
}

}  // namespace dpf
