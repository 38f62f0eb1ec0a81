/* Groups a sequence's ops into stages. Within one, no center reads what another has written, so a
 * chunk of centers can go through all its ops while their rows are in a core's cache. */
#ifndef DPF_HOST_STAGES_H
#define DPF_HOST_STAGES_H

#include "graph/program.h"

typedef enum { DPF_BY_CENTERS, DPF_BY_SOURCES, DPF_AMONG_RANKS } dpf_stage_kind;

/* Its scatters come last: products that sum by source, and have no residual. An exchange is alone
 * in its stage. */
typedef struct {
  dpf_stage_kind kind;
  int first_op, first_scatter, end_op;
} dpf_stage;

typedef struct {
  dpf_sequence sequence;
  int stage_count;
  dpf_stage *stages;
} dpf_stages;

static inline bool dpf_is_scatter(const dpf_op *op) { return op->map == DPF_TO_SOURCE; }

/* The result lies in the pool. Returns false if memory has run out. */
bool dpf_find_stages(const dpf_sequence *sequence, dpf_pool *pool, dpf_stages *staged);

#endif
