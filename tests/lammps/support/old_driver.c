/* Stands in for libcuda.so.1 of a driver that is older than the CUDA runtime needs. As the real
 * one, it finds no card if CUDA_VISIBLE_DEVICES is empty. */
#include <stdlib.h>

enum { CUDA_SUCCESS = 0, CUDA_ERROR_NO_DEVICE = 100, CUDA_ERROR_INVALID_CONTEXT = 201 };

int current_gpu = -1; /* a test sets it */

int cuInit(unsigned flags) {
  (void)flags;
  const char *visible = getenv("CUDA_VISIBLE_DEVICES");
  return visible && !*visible ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}

int cuDriverGetVersion(int *version) {
  *version = 10020;
  return CUDA_SUCCESS;
}

int cuCtxGetDevice(int *device) {
  if (current_gpu < 0) return CUDA_ERROR_INVALID_CONTEXT;
  *device = current_gpu;
  return CUDA_SUCCESS;
}
