/* The instruction set and the number of threads, from the processor and the environment. */
#ifndef DPF_CPU_SETTINGS_H
#define DPF_CPU_SETTINGS_H

#include "cpu/local/kernels.h"
#include "host/graph_runner.h"

typedef struct {
  const char *name;
  const dpf_kernels *in_double, *in_mixed;
  const dpf_op_kernels *ops_in_double, *ops_in_mixed;
} dpf_instruction_set;

/* Fills the setup's `instructions` and `thread_count`. The first is what DPFORCE_INSTRUCTIONS
 * names, or else the widest that the processor has. `threads` is as in dpf_engine_options. */
dpf_status dpf_choose_cpu_settings(int threads, dpf_setup *setup, dpf_error *error);
dpf_instruction_set dpf_instruction_set_of(const dpf_setup *setup);
/* A new thread inherits the floating-point environment, and the caller's own OpenMP loops will
 * share it. So call this while the environment is the caller's. */
void dpf_start_threads(const dpf_setup *setup);

#endif
