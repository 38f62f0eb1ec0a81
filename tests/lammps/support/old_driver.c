/* Stands in for libcuda.so.1 of a driver that is older than the CUDA runtime needs. As the real
 * one, it finds no card if CUDA_VISIBLE_DEVICES is empty. */
#include <stdlib.h>

enum { CUDA_SUCCESS = 0, CUDA_ERROR_NO_DEVICE = 100 };

int cuInit(unsigned flags) {
  (void)flags;
  const char *visible = getenv("CUDA_VISIBLE_DEVICES");
  return visible && !*visible ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}

int cuDriverGetVersion(int *version) {
  *version = 10020;
  return CUDA_SUCCESS;
}
