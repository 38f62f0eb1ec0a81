/* The library overflows, divides by zero and compares NaN on purpose, and then tests the result. So
 * each public call, and each thread that it starts, computes in the default floating-point
 * environment, and then puts back the one that it found, flags included. */
#ifndef DPF_BASE_FLOAT_TRAPS_H
#define DPF_BASE_FLOAT_TRAPS_H

#include <fenv.h>

static inline fenv_t dpf_suspend_traps(void) {
  fenv_t callers;
  (void)fegetenv(&callers);
  (void)fesetenv(FE_DFL_ENV);
  return callers;
}

static inline void dpf_restore_traps(const fenv_t *callers) { (void)fesetenv(callers); }

#endif
