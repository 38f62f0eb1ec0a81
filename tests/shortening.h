/* DPFORCE_TEST_SHORTEN=N takes one step in N of long runs and scans, for slow tools. */
#ifndef SHORTENING_H
#define SHORTENING_H

#include <stdlib.h>

static inline int shortening(void) {
  const char *setting = getenv("DPFORCE_TEST_SHORTEN");
  const long divisor = setting ? strtol(setting, NULL, 10) : 1;
  return divisor > 1 ? (int)divisor : 1;
}

#endif
