/* Places the arrays of stages. One that is read only by its own stage and center needs room for a
 * chunk's rows, in memory that each thread has to itself. The others lie in the workspace. */
#ifndef DPF_HOST_STAGE_LAYOUT_H
#define DPF_HOST_STAGE_LAYOUT_H

#include "graph/planner.h"
#include "host/stages.h"

/* All zeros is empty. */
typedef struct {
  dpf_layout layout; /* its bytes are the workspace's, and each extent is in the array's memory */
  const dpf_stages *staged;
  bool *in_chunk; /* by array */
  size_t chunk_bytes;
} dpf_stage_layout;

/* For at most `capacities` rows of each kind, and `chunk_capacities` in a chunk. Release it with
 * dpf_layout_free. */
dpf_status dpf_plan_stage_layout(const dpf_stages *staged, const int capacities[DPF_ROW_KINDS],
                                 const int chunk_capacities[DPF_ROW_KINDS], size_t real_size,
                                 dpf_stage_layout *planned, dpf_error *error);

#endif
