// Hopper's wgmma, for mixed precision: four warps multiply a tile each by one row of blocks of
// weights in shared memory. Lanes hold the left blocks and the sums as in mma.cuh.
#pragma once

#include "gemm/mma.cuh"

namespace dpf {

struct WarpgroupMma : Mma<float> {
  static constexpr int kColumns = 8;
  using Sums = float[kColumns][2][4];

  // A block is [half][high, low][first or last eight rows] of wgmma's 128-byte core matrices.
  static void pack(const double (&weights)[4], int lane, int half, uint4 *block) {
    uint4 own;
    Mma<float>::pack(weights, 0, 0, &own);
    unsigned *words = reinterpret_cast<unsigned *>(block) + 4 * half * kWarp + lane;
    for (const unsigned word : {own.x, own.y, own.z, own.w}) *words = word, words += kWarp;
  }

#if DPF_WARPGROUPS
  // Products run from `begin` until `await` has seen their `commit`.
  __device__ static void begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
  __device__ static void commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
  template <int kCommitsLeft>
  __device__ static void await() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kCommitsLeft) : "memory");
  }
  // Keeps the compiler from reading the sums before this point.
  __device__ static void settle(Sums &sums) {
#pragma unroll
    for (int i = 0; i < 8 * kColumns; i++)
      asm volatile("" : "+f"(sums[i / 8][i / 4 % 2][i % 4])::"memory");
  }

  // The two terms with a low part. Without `adds`, they replace the sums.
  __device__ static void add_low(const Left &left, const uint4 *weights, Sums &sums, bool adds) {
    add_term(left.low, describe(weights), sums, adds);
    add_term(left.high, describe(weights + kLowPart), sums, true);
  }
  __device__ static void add_high(const Left &left, const uint4 *weights, Sums &sums) {
    add_term(left.high, describe(weights), sums, true);
  }

 private:
  // In units of 16 bytes.
  static constexpr uint64_t kNextRows = 8, kLowPart = 16, kNextColumns = 32;

  __device__ static uint64_t describe(const uint4 *weights) {
    const unsigned address = __cvta_generic_to_shared(weights);
    return (address / 16 + unsigned{kNextRows << 16}) | kNextColumns << 32;
  }

#define DPF_HALF(j, h) \
  "+f"(sums[j][h][0]), "+f"(sums[j][h][1]), "+f"(sums[j][h][2]), "+f"(sums[j][h][3])
#define DPF_TWO(j) DPF_HALF(j, 0), DPF_HALF(j, 1), DPF_HALF(j + 1, 0), DPF_HALF(j + 1, 1)
  __device__ static void add_term(const unsigned (&a)[4], uint64_t weights, Sums &sums, bool adds) {
    asm volatile(
        "{.reg .pred p; setp.ne.b32 p, %69, 0;"
        "wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 {"
        "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,"
        "%24,%25,%26,%27,%28,%29,%30,%31,%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,"
        "%46,%47,%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63},"
        "{%64,%65,%66,%67}, %68, p, 1, 1, 0;}"
        : DPF_TWO(0), DPF_TWO(2), DPF_TWO(4), DPF_TWO(6)
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(weights), "r"(int{adds}));
  }
#undef DPF_HALF
#undef DPF_TWO
#endif
};

#if DPF_WARPGROUPS
// Double has no wgmma. This is Mma<double>::add in Hopper's largest shape, which is a little faster
// where registers allow it.
__device__ inline void add_whole_block(const Fragment<double> &a, const Fragment<double> &right,
                                       double (&sums)[2][4]) {
  for (int half = 0; half < 2; half++) {
    const Quad<double> &b = right.row[half];
    double(&sum)[4] = sums[half];
    asm("mma.sync.aligned.m16n8k16.row.col.f64.f64.f64.f64 {%0,%1,%2,%3},"
        "{%4,%5,%6,%7,%8,%9,%10,%11}, {%12,%13,%14,%15}, {%0,%1,%2,%3};"
        : "+d"(sum[0]), "+d"(sum[1]), "+d"(sum[2]), "+d"(sum[3])
        : "d"(a.row[0][0]), "d"(a.row[1][0]), "d"(a.row[0][1]), "d"(a.row[1][1]), "d"(a.row[0][2]),
          "d"(a.row[1][2]), "d"(a.row[0][3]), "d"(a.row[1][3]), "d"(b[0]), "d"(b[1]), "d"(b[2]),
          "d"(b[3]));
  }
}
#endif

}  // namespace dpf
