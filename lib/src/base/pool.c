#include "base/pool.h"

#include <stdint.h>
#include <stdlib.h>

enum { CACHE_LINE = 64 };

/* Each allocation starts with a pointer to the one before. calloc leaves large arrays unmapped
 * until they are used, and most rows of a table never are. */
void *dpf_pool_take(dpf_pool *pool, size_t count, size_t item_size) {
  void **allocation = calloc(count * item_size + CACHE_LINE, 1);
  pool->exhausted |= !allocation;
  if (!allocation) return NULL;
  *allocation = pool->latest;
  pool->latest = allocation;
  return (char *)allocation + (CACHE_LINE - (uintptr_t)allocation % CACHE_LINE);
}

void dpf_pool_free(dpf_pool *pool) {
  while (pool->latest) {
    void **allocation = pool->latest;
    pool->latest = *allocation;
    free(allocation);
  }
  pool->exhausted = false;
}
