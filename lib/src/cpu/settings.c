#include "cpu/settings.h"

#include <omp.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

enum { MAX_INSTRUCTION_SETS = 3, MAX_THREADS = 1024 };

extern const dpf_kernels dpf_kernels_portable_double, dpf_kernels_portable_mixed;
extern const dpf_kernels dpf_kernels_avx2_double, dpf_kernels_avx2_mixed;
extern const dpf_kernels dpf_kernels_avx512_double, dpf_kernels_avx512_mixed;
extern const dpf_op_kernels dpf_op_kernels_portable_double, dpf_op_kernels_portable_mixed;
extern const dpf_op_kernels dpf_op_kernels_avx2_double, dpf_op_kernels_avx2_mixed;
extern const dpf_op_kernels dpf_op_kernels_avx512_double, dpf_op_kernels_avx512_mixed;

#define INSTRUCTION_SET(name)                                           \
  (dpf_instruction_set) {                                               \
#name, &dpf_kernels_##name##_double, &dpf_kernels_##name##_mixed,   \
        &dpf_op_kernels_##name##_double, &dpf_op_kernels_##name##_mixed \
  }

/* Widest first. Returns how many. */
static int find_usable(dpf_instruction_set *sets) {
  int count = 0;
#ifdef __x86_64__
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl"))
    sets[count++] = INSTRUCTION_SET(avx512);
  if (avx2) sets[count++] = INSTRUCTION_SET(avx2);
#endif
  sets[count++] = INSTRUCTION_SET(portable);
  return count;
}

static dpf_status choose_instructions(const char **name, dpf_error *error) {
  dpf_instruction_set usable[MAX_INSTRUCTION_SETS];
  const int count = find_usable(usable);
  const char *wanted = getenv("DPFORCE_INSTRUCTIONS");
  char choices[64] = "";
  for (int i = 0; i < count; i++) {
    *name = usable[i].name;
    if (!wanted || !*wanted || strcmp(wanted, *name) == 0) return DPF_OK;
    const size_t used = strlen(choices);
    (void)snprintf(choices + used, sizeof choices - used, "%s%s", i ? ", " : "", *name);
  }
  return DPF_FAIL(error, DPF_ERROR_ARGUMENT,
                  "DPFORCE_INSTRUCTIONS is '%s'; the choices on this processor are %s", wanted,
                  choices);
}

dpf_instruction_set dpf_instruction_set_of(const dpf_setup *setup) {
  dpf_instruction_set usable[MAX_INSTRUCTION_SETS];
  int index = find_usable(usable) - 1;
  while (index > 0 && strcmp(usable[index].name, setup->instructions) != 0) index--;
  return usable[index];
}

static long count_in(const char *variable) {
  const char *text = getenv(variable);
  return text ? strtol(text, NULL, 10) : 0;
}

/* One if nothing says otherwise, so that MPI ranks do not fight for cores. */
static int choose_thread_count(long count) {
  if (count < 1) count = count_in("OMP_NUM_THREADS");
  if (count < 1) count = count_in("DP_INTRA_OP_PARALLELISM_THREADS");
  return count < 1 ? 1 : count > MAX_THREADS ? MAX_THREADS : (int)count;
}

/* A forked child has none of its parent's threads, but libgomp would wait for them. So they end
 * before a fork, and each process starts its own when it next needs some. */
static void end_idle_threads(void) { (void)omp_pause_resource_all(omp_pause_soft); }

static void prepare_for_forks(void) { (void)pthread_atfork(end_idle_threads, NULL, NULL); }

dpf_status dpf_choose_cpu_settings(int threads, dpf_setup *setup, dpf_error *error) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  setup->thread_count = choose_thread_count(threads);
  if (setup->thread_count > 1) (void)pthread_once(&once, prepare_for_forks);
  return choose_instructions(&setup->instructions, error);
}

void dpf_start_threads(const dpf_setup *setup) {
#pragma omp parallel num_threads(setup->thread_count)
  {
#pragma omp barrier /* an empty region would be compiled away */
  }
}
