/* Each kind of supported model, against DeePMD-kit and against the reference back end. */
#include "support/cases.h"

SUITE(tests) {
  run_cases_in(FIXTURES "cases");
  run_cases_in(FIXTURES "cases/passing");
}
