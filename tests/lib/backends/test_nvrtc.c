/* The kernels' headers must stay free of anything that NVRTC cannot compile. */
#include <nvrtc.h>

#include "support/harness.h"

TEST kernels_compile(const char *real) {
  /* NVRTC has no C library, so cuda/std stands in for the three headers of dpforce.h. */
  const char *const names[] = {"stdbool.h", "stddef.h", "stdint.h"};
  const char *const headers[] = {"", "#include <cuda/std/cstddef>\n",
                                 "#include <cuda/std/climits>\n#include <cuda/std/cstdint>\n"
                                 "using cuda::std::int32_t, cuda::std::int64_t;\n"
                                 "using cuda::std::uint64_t;\n"};
  const char *source = text(
      "#include <gemm/gemm.cuh>\n#include <local/descriptor/forces.cuh>\n"
      "#include <local/descriptor_gradient.cuh>\n"
      "using namespace dpf;\nusing real = %s;\n",
      real);
  const char *const kernels[] = {
      "sum_moments<real, kRowsPerBlock>",
      "add_forces<real, Virial::kPerAtom>",
      "descriptor_gradient<real, 2>",
      "gemm<real, Shape<4, 1, 1, 8, 2>, Descriptor<real>, Activate<real>>",
      "gemm<real, Shape<1, 8, 1, 1, 1>, Stored<real, Dense>, PassBackward<real>>",
      "gemm<real, Shape<1, 4, 1, 2, 2>, Sparse<Stored<real, Interleaved>>, AddConstant<real>>"};
  const char *const options[] = {"-arch=compute_90",
                                 "-std=c++17",
                                 "-default-device",
                                 "-Icuda",
                                 "-Ilib/src",
                                 "-Ilib/include",
                                 text("-I%s", CUDA_INCLUDE),
                                 text("-I%s/cccl", CUDA_INCLUDE)};
  nvrtcProgram program;
  ASSERT_EQ(NVRTC_SUCCESS,
            nvrtcCreateProgram(&program, source, "kernels.cu", COUNT_OF(names), headers, names));
  for (int k = 0; k < COUNT_OF(kernels); k++)
    ASSERT_EQ(NVRTC_SUCCESS, nvrtcAddNameExpression(program, kernels[k]));
  const nvrtcResult compiled = nvrtcCompileProgram(program, COUNT_OF(options), options);
  size_t log_size = 0;
  nvrtcGetProgramLogSize(program, &log_size);
  char *log = zeros(log_size + 1, 1);
  nvrtcGetProgramLog(program, log);
  nvrtcDestroyProgram(&program);
  printf("%s", log);
  ASSERT_EQ(NVRTC_SUCCESS, compiled);
  PASS();
}

SUITE(tests) {
  RUN_NAMED(kernels_compile, "double");
  RUN_NAMED(kernels_compile, "float");
}
