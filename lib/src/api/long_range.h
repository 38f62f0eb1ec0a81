/* Adds to a batch's results what DPLR models have besides their short-range energy. */
#ifndef DPF_API_LONG_RANGE_H
#define DPF_API_LONG_RANGE_H

#include "api/group.h"

/* All zeros is empty. */
typedef struct {
  dpf_engine *dipoles; /* numbers them as the engine numbers their models */
  dpf_buffer by_atom, charges, waves;
} dpf_long_range_state;

/* For a group that `engine` has just evaluated. It leaves other models' results as they are. */
dpf_status dpf_add_long_range(const dpf_engine *engine, dpf_long_range_state *state,
                              const dpf_group *group, const dpf_batch_result *results,
                              dpf_error *error);
void dpf_long_range_state_free(dpf_long_range_state *state);

#endif
