/* Lets one formula serve C and CUDA, in either precision.
 *
 * A DPF_FORMULA is written in terms of `real`. In CUDA that is a template parameter. In C it is
 * double, or float in a file compiled with DPF_SINGLE. */
#ifndef DPF_BASE_PORTABLE_H
#define DPF_BASE_PORTABLE_H

#ifdef __CUDACC__
#define DPF_INLINE __host__ __device__ inline
#define DPF_FORMULA        \
  template <typename real> \
  __host__ __device__ inline
#ifdef __CUDA_ARCH__
#define DPF_UNROLL _Pragma("unroll")
#else
#define DPF_UNROLL
#endif
#else
#include <tgmath.h>
#ifdef DPF_SINGLE
typedef float real;
#else
typedef double real;
#endif
#define DPF_INLINE static inline
#define DPF_FORMULA static inline
#define DPF_UNROLL _Pragma("GCC unroll 16")
#endif

#ifdef __cplusplus
#define DPF_BEGIN_C extern "C" {
#define DPF_END_C }
#else
#define DPF_BEGIN_C
#define DPF_END_C
#endif

#endif
