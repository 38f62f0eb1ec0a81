/* The CPU back end evaluates the networks directly, as the reference does. */
#include "../backend.h"

dpf_status dpf_cpu_create(const dpf_setup *setup, dpf_backend **backend, dpf_error *error) {
  return dpf_reference_create(setup, backend, error);
}
