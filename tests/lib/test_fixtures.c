/* Each kind of supported model, against DeePMD-kit and against the reference back end. */
#include "support/cases.h"

SUITE(tests) {
  run_cases_in(FIXTURES "cases");
  if (tested_device != DPF_DEVICE_CPU) run_cases_in(FIXTURES "cases/reference-only");
}
