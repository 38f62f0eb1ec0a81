/* Arrays that are released together. */
#ifndef DPF_CPU_POOL_H
#define DPF_CPU_POOL_H

#include <stddef.h>

/* All zeros is empty. */
typedef struct {
  void *latest;
} dpf_pool;

/* Zeroed, and aligned to a cache line. NULL if memory has run out. */
void *dpf_pool_take(dpf_pool *pool, size_t count, size_t item_size);
void dpf_pool_free(dpf_pool *pool);

#endif
