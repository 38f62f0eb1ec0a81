// The FP16 product of mma.cuh, 16 x 16 by 16 x 8, on Volta's tensor cores.
//
// Their instruction makes four products of 8 x 4 by 4 x 8, one in each pair of quads 16 lanes
// apart. A lane, whose bits are (u, q1, q0, t1, t0), gives a row and a column. Its sum (i2, i1, i0)
// is of the row from lane (u, q1, q0, i1, t0) and the column from lane (i2, q1, q0, t1, i0). So
// lane (g, t) gives row g + 8 t1 and column (t1, u, t0), and its own sums are those with i2 = t0.
#pragma once

#include "runtime/step.cuh"

namespace dpf::volta {

// A lane's row, as [step][pair of values].
struct Left {
  unsigned pairs[4][2];

  __device__ explicit Left(const unsigned (&a)[4]) {
    const int lane = lane_index();
    const bool t1 = lane & 2;
#pragma unroll
    for (int p = 0; p < 2; p++) {
      const unsigned own = t1 ? a[2 * p + 1] : a[2 * p];
      const unsigned far = __shfl_xor_sync(kAllLanes, t1 ? a[2 * p] : a[2 * p + 1], 2);
#pragma unroll
      for (int k = 0; k < 4; k++)
        pairs[k][p] = __shfl_sync(kAllLanes, (k / 2 == t1) ? own : far, lane / 2 * 2 + k % 2);
    }
  }
};

// A lane's column, likewise.
struct Right {
  unsigned pairs[4][2];

  __device__ Right(unsigned first, unsigned second) {
    const int lane = lane_index(), column = 2 * (lane & 2) + 2 * (lane / 16) + lane % 2;
#pragma unroll
    for (int k = 0; k < 4; k++) {
      pairs[k][0] = __shfl_sync(kAllLanes, first, 4 * column + k);
      pairs[k][1] = __shfl_sync(kAllLanes, second, 4 * column + k);
    }
  }
};

__device__ inline void add_product(const Left &left, const Right &right, float (&sum)[4]) {
  float d[8] = {sum[0], sum[1], sum[2], sum[3], sum[0], sum[1], sum[2], sum[3]};
#pragma unroll
  for (int k = 0; k < 4; k++)
    asm("mma.sync.aligned.m8n8k4.row.col.f32.f16.f16.f32 {%0,%1,%2,%3,%4,%5,%6,%7}, {%8,%9}, "
        "{%10,%11}, {%0,%1,%2,%3,%4,%5,%6,%7};"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]), "+f"(d[4]), "+f"(d[5]), "+f"(d[6]),
          "+f"(d[7])
        : "r"(left.pairs[k][0]), "r"(left.pairs[k][1]), "r"(right.pairs[k][0]),
          "r"(right.pairs[k][1]));
  for (int i = 0; i < 4; i++) sum[i] = lane_index() % 2 ? d[4 + i] : d[i];
}

}  // namespace dpf::volta
