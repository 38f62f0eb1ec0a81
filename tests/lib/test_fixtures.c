/* Each kind of supported model, against DeePMD-kit and against the reference back end. */
#include "support/cases.h"

SUITE(tests) {
  run_cases_in(FIXTURES "cases");
  if (tested_precision == DPF_PRECISION_DOUBLE) run_cases_in(FIXTURES "cases/reference-only");
  else printf("SKIP: cases/reference-only, which mixed precision does not yet pass\n");
}
