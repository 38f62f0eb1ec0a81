/* Arrays that are released together. */
#ifndef DPF_BASE_POOL_H
#define DPF_BASE_POOL_H

#include <stdbool.h>
#include <stddef.h>

#include "base/portable.h"

DPF_BEGIN_C

/* All zeros is empty. */
typedef struct {
  void *latest;
  bool exhausted; /* some request has failed */
} dpf_pool;

/* Zeroed, and aligned to a cache line. NULL if memory has run out. */
void *dpf_pool_take(dpf_pool *pool, size_t count, size_t item_size);
void dpf_pool_free(dpf_pool *pool);

DPF_END_C

#endif
