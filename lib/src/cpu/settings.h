/* The instruction set and the number of threads, from the processor and the environment. */
#ifndef DPF_CPU_SETTINGS_H
#define DPF_CPU_SETTINGS_H

#include "kernels.h"

typedef struct {
  const char *name;
  const dpf_kernels *in_double, *in_mixed;
} dpf_instruction_set;

/* The one that DPFORCE_INSTRUCTIONS names, or else the widest that the processor has. */
dpf_status dpf_choose_instruction_set(dpf_instruction_set *chosen, dpf_error *error);

/* What OMP_NUM_THREADS says. One if it says nothing, so that MPI ranks do not fight for cores. */
int dpf_choose_thread_count(void);

#endif
