#ifndef DPP_SUPPORT_GATHER_H
#define DPP_SUPPORT_GATHER_H

#include <string.h>

/* Row i of `to` becomes row rows[i] of `from`. A constant width, in bytes, saves a call a row. */
static inline void dpp_gather(void *to, const void *from, const int *rows, int count,
                              size_t width) {
  for (int i = 0; width > 0 && i < count; i++)
    memcpy((char *)to + i * width, (const char *)from + rows[i] * width, width);
}

#endif
