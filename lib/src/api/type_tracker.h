/* Tracks the model types that an engine has met. Tables cost the square of their number, and a type
 * map may name a hundred elements for a run that has two. */
#ifndef DPF_API_TYPE_TRACKER_H
#define DPF_API_TYPE_TRACKER_H

#include "base/error.h"
#include "model/active_types.h"

/* All zeros may be freed. */
typedef struct {
  int map_size;
  int *map;        /* [map_size] from the caller's type to the model's, or to -1 */
  bool *is_unmet;  /* [map_size] mapped to a type that is not active */
  int unmet_count; /* of those */
  int active_count;
  bool is_active[DPF_MAX_TYPES]; /* by model type */
} dpf_type_tracker;

/* Checks and copies the options' type map. No type is active yet. */
dpf_status dpf_type_tracker_start(dpf_type_tracker *tracker, const dpf_engine_options *options,
                                  int type_count, dpf_error *error);
/* Activates these types of the caller's, but for any outside the map. True if one was new. */
bool dpf_meet_types(dpf_type_tracker *tracker, const int *types, int count);
/* Numbers the types that have been met. If there is none, the first that is mapped stands in, as a
 * back end needs one. `active_types` has its array. */
void dpf_number_active_types(const dpf_type_tracker *tracker, dpf_active_types *active_types);
void dpf_type_tracker_free(dpf_type_tracker *tracker);

#endif
