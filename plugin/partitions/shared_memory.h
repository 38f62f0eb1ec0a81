/* Memory that a user's processes on one node find by a key, with no word between them. It starts as
 * zeros. The last to close it removes it, and so does any later job if they were killed. */
#ifndef DPP_PARTITIONS_SHARED_MEMORY_H
#define DPP_PARTITIONS_SHARED_MEMORY_H

#include "dpforce.h"

/* Start from {0}. */
typedef struct {
  char *bytes; /* NULL unless it is open */
  size_t size;
  int descriptor;
} dpp_shared_memory;

/* All who give one key must give one size. That is only address space, until it is reserved. */
bool dpp_shared_open(dpp_shared_memory *memory, uint64_t key, size_t size, dpf_error *error);
/* Touching other bytes would end the process if /dev/shm is full. */
bool dpp_shared_reserve(const dpp_shared_memory *memory, size_t first, size_t count,
                        dpf_error *error);
void dpp_shared_close(dpp_shared_memory *memory);

#endif
