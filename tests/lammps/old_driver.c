/* Stands in for libcuda.so.1 of a driver that is older than the CUDA runtime needs. */
int cuInit(unsigned flags) {
  (void)flags;
  return 0;
}

int cuDriverGetVersion(int *version) {
  *version = 10020;
  return 0;
}
