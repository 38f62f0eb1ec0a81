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

/* If either is NaN, b. */
static inline simd simd_max(simd a, simd b) {
  const simd_bits takes_a = (simd_bits)(a > b);
  return (simd)((takes_a & (simd_bits)a) | (~takes_a & (simd_bits)b));
}

/* The sum of the lanes. */
ALWAYS_INLINE real total(simd x) {
  typedef real narrow __attribute__((vector_size(16)));
  enum { NARROW_LANES = sizeof(narrow) / sizeof(real) };
  const union {
    simd whole;
    narrow parts[LANES / NARROW_LANES];
  } split = {x};
  narrow sum = split.parts[0];
  for (int p = 1; p < LANES / NARROW_LANES; p++) sum += split.parts[p];
  real result = sum[0];
  for (int l = 1; l < NARROW_LANES; l++) result += sum[l];
  return result;
}

static inline void fill(line *target, real x) {
  for (int v = 0; v < LINE_VECTORS; v++) target->vectors[v] = broadcast(x);
}

#endif
