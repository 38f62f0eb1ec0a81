/* Memory for arrays whose sizes follow a center's neighbors. Use it as
 *
 *     do { first = carve(arena, ...); second = carve(arena, ...); } while (outgrows(arena, pool));
 *
 * Then the arrays are valid unless the pool is exhausted. They hold rubbish, and last until the
 * arena is carved again. */
#ifndef DPF_CPU_SIMD_ARENA_H
#define DPF_CPU_SIMD_ARENA_H

#include "base/pool.h"
#include "cpu/simd/vectors.h"

/* All zeros is empty. */
typedef struct {
  char *start;
  size_t capacity, used; /* bytes */
} arena;

static inline void *carve(arena *from, size_t count, size_t item_size) {
  const size_t offset = from->used;
  from->used += (count * item_size / CACHE_LINE + 1) * CACHE_LINE;
  return from->used <= from->capacity ? from->start + offset : NULL;
}

/* The pool keeps outgrown memory, which comes to at most twice the arena's own. */
static inline bool outgrows(arena *carved, dpf_pool *pool) {
  const size_t used = carved->used, capacity = used + used / 2;
  carved->used = 0;
  if (used <= carved->capacity) return false;
  char *start = dpf_pool_take(pool, capacity, 1);
  if (start) *carved = (arena){start, capacity, 0};
  return start;
}

#endif
