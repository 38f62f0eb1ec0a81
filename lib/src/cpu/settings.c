#include "settings.h"

#include <stdio.h>
#include <string.h>

enum { MAX_INSTRUCTION_SETS = 3, MAX_THREADS = 1024 };

extern const dpf_kernels dpf_kernels_portable_double, dpf_kernels_portable_mixed;
extern const dpf_kernels dpf_kernels_avx2_double, dpf_kernels_avx2_mixed;
extern const dpf_kernels dpf_kernels_avx512_double, dpf_kernels_avx512_mixed;

#define INSTRUCTION_SET(name) \
  (dpf_instruction_set) { #name, &dpf_kernels_##name##_double, &dpf_kernels_##name##_mixed }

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

dpf_status dpf_choose_instruction_set(dpf_instruction_set *chosen, dpf_error *error) {
  dpf_instruction_set usable[MAX_INSTRUCTION_SETS];
  const int count = find_usable(usable);
  const char *wanted = getenv("DPFORCE_INSTRUCTIONS");
  char choices[64] = "";
  for (int i = 0; i < count; i++) {
    *chosen = usable[i];
    if (!wanted || !*wanted || strcmp(wanted, chosen->name) == 0) return DPF_OK;
    const size_t used = strlen(choices);
    (void)snprintf(choices + used, sizeof choices - used, "%s%s", i ? ", " : "", chosen->name);
  }
  return DPF_FAIL(error, DPF_ERROR_ARGUMENT,
                  "DPFORCE_INSTRUCTIONS is '%s'; the choices on this processor are %s", wanted,
                  choices);
}

int dpf_choose_thread_count(void) {
  const char *text = getenv("OMP_NUM_THREADS");
  const long count = text ? strtol(text, NULL, 10) : 1;
  return count < 1 ? 1 : count > MAX_THREADS ? MAX_THREADS : (int)count;
}
