/* Working memory that is kept from step to step. */
#ifndef DPP_SUPPORT_BUFFER_H
#define DPP_SUPPORT_BUFFER_H

#include "dpforce.h"

/* Start from {0}. */
typedef struct {
  double *values;
  size_t capacity;
} dpp_buffer;

/* Makes room for `count` values. The old ones may be lost. */
bool dpp_buffer_reserve(dpp_buffer *buffer, size_t count, dpf_error *error);
void dpp_buffer_free(dpp_buffer *buffer);

#endif
