// The GEMM with SiLU in its Sink. Compiled once for each precision.
#include "gemm/gemm_launch.cuh"
#include "local/descriptor/dpa4c.cuh"

namespace dpf {
namespace {

using real = DPF_REAL;

__device__ real sigmoid(real x) {
  if constexpr (sizeof(real) == sizeof(float)) return __frcp_rn(1 + __expf(-x));
  else return dpf_reciprocal(1 + exp(x < -80 ? 80 : -x));
}

struct ActivateSilu : Activate<real> {
  __device__ void finish(int tile, int block, Fragment<real> sum, const Fetched &fetched) const {
    for (int h = 0; h < 2; h++)
      for (int i = 0; i < 4; i++) sum.row[h][i] += fetched.bias.row[h][i];
    finish_with(tile, block, sum, fetched, [](real x, real &slope) {
      const real gate = sigmoid(x), value = x * gate;
      slope = fma(value, 1 - gate, gate);
      return value;
    });
  }
};

}  // namespace

template <>
void multiply_silu<real>(const Device &device, const Chunk &chunk, const char *stage,
                         const Dense<real> &inputs, const Matrix &matrix,
                         const Activate<real> &sink) {
  multiply<real>(device, chunk, stage, Stored<real, Dense>{inputs, kScale}, matrix,
                 ActivateSilu{sink});
}

}  // namespace dpf
