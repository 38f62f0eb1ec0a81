/* Models from outside the project: the cases in the folder that DPFORCE_TEST_CASES names. */
#include <stdlib.h>

#include "support/cases.h"

SUITE(tests) {
  const char *folder = getenv("DPFORCE_TEST_CASES");
  if (folder) run_cases_in(folder);
  else printf("SKIP: DPFORCE_TEST_CASES is not set\n");
}
