/* The vector types of the instruction set and precision being compiled.
 *
 * Lanes are atoms, unless a file says otherwise: an array of a batch is a column of lines, one line
 * for each feature. So layers of any width fill the vectors, and no sum runs across lanes. */
#ifndef DPF_CPU_SIMD_VECTORS_H
#define DPF_CPU_SIMD_VECTORS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/portable.h"

#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#elif defined(__AVX2__)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif

#if VECTOR_BYTES > 16
#include <immintrin.h>
#endif
#if VECTOR_BYTES == 64 && defined(DPF_SINGLE)
#define X86_INTRINSIC(name) _mm512_##name##_ps
#elif VECTOR_BYTES == 64
#define X86_INTRINSIC(name) _mm512_##name##_pd
#elif VECTOR_BYTES == 32 && defined(DPF_SINGLE)
#define X86_INTRINSIC(name) _mm256_##name##_ps
#elif VECTOR_BYTES == 32
#define X86_INTRINSIC(name) _mm256_##name##_pd
#endif

enum {
  CACHE_LINE = 64,
  LINE_BYTES = 256,
  LANES = VECTOR_BYTES / sizeof(real),
  LINE_VECTORS = LINE_BYTES / VECTOR_BYTES,
  LINE_LANES = LINE_BYTES / sizeof(real)
};

typedef real simd __attribute__((vector_size(VECTOR_BYTES)));
#ifdef DPF_SINGLE
typedef uint32_t real_bits;
#else
typedef uint64_t real_bits;
#endif
typedef real_bits simd_bits __attribute__((vector_size(VECTOR_BYTES)));
/* The four components of a row of the environment matrix. */
typedef real quad __attribute__((vector_size(4 * sizeof(real)), aligned(4 * sizeof(real))));

typedef union {
  simd vectors[LINE_VECTORS];
  quad quads[LINE_LANES / 4];
  real lanes[LINE_LANES];
} line;

typedef union {
  simd whole;
  real lanes[LANES];
} split_vector;

typedef struct {
  int begin, end;
} range;

#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* Before a loop whose turns do not depend on each other, so that the compiler vectorises it. */
#ifdef __clang__
#define INDEPENDENT_LANES _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT_LANES _Pragma("GCC ivdep") _Pragma("GCC unroll 1")
#endif

/* Before a loop whose length is a constant once its function is inlined. Given DPF_UNROLL's count,
 * Clang would unroll it before it knows that length, and keep the sums in memory. */
#ifdef __clang__
#define UNROLL_FULLY _Pragma("clang loop unroll(full)")
#else
#define UNROLL_FULLY DPF_UNROLL
#endif

static inline int smaller(int a, int b) { return a < b ? a : b; }
static inline int larger(int a, int b) { return a > b ? a : b; }
static inline int divide_up(int count, int size) { return (count + size - 1) / size; }
static inline int round_up(int count, int size) { return divide_up(count, size) * size; }

static inline simd broadcast(real x) { return x - (simd){0}; }

/* `takes_a` is the result of a comparison. */
ALWAYS_INLINE simd simd_select(simd_bits takes_a, simd a, simd b) {
  return (simd)((takes_a & (simd_bits)a) | (~takes_a & (simd_bits)b));
}

/* If either is NaN, these give b, as x86 does. Compilers do not find its one instruction. */
#ifdef X86_INTRINSIC
static inline simd simd_max(simd a, simd b) { return X86_INTRINSIC(max)(a, b); }
static inline simd simd_min(simd a, simd b) { return X86_INTRINSIC(min)(a, b); }
#else
static inline simd simd_max(simd a, simd b) { return simd_select((simd_bits)(a > b), a, b); }
static inline simd simd_min(simd a, simd b) { return simd_select((simd_bits)(a < b), a, b); }
#endif

/* Lane l takes lane l ^ distance, which must be a constant. */
ALWAYS_INLINE simd swap_lanes(simd x, int distance) {
  simd swapped;
  UNROLL_FULLY
  for (int l = 0; l < LANES; l++) swapped[l] = x[l ^ distance];
  return swapped;
}

/* The sum of the lanes. */
ALWAYS_INLINE real total(simd x) {
  UNROLL_FULLY
  for (int distance = LANES / 2; distance > 0; distance /= 2) x += swap_lanes(x, distance);
  return x[0];
}

ALWAYS_INLINE real largest_lane(simd x) {
  UNROLL_FULLY
  for (int distance = LANES / 2; distance > 0; distance /= 2)
    x = simd_max(x, swap_lanes(x, distance));
  return x[0];
}

static inline void fill(line *target, real x) {
  for (int v = 0; v < LINE_VECTORS; v++) target->vectors[v] = broadcast(x);
}

#endif
