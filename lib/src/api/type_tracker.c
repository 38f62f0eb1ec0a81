#include "api/type_tracker.h"

#include <stdlib.h>

#include "base/arguments.h"

dpf_status dpf_type_tracker_start(dpf_type_tracker *tracker, const dpf_engine_options *options,
                                  int type_count, dpf_error *error) {
  tracker->map_size = options->type_map ? options->type_map_size : type_count;
  DPF_REQUIRE(tracker->map_size > 0, error, "the type map is empty");
  tracker->map = calloc(tracker->map_size, sizeof *tracker->map);
  tracker->is_unmet = calloc(tracker->map_size, sizeof *tracker->is_unmet);
  if (!tracker->map || !tracker->is_unmet) return DPF_OUT_OF_MEMORY(error);
  for (int c = 0; c < tracker->map_size; c++) {
    const int type = options->type_map ? options->type_map[c] : c;
    DPF_REQUIRE(type >= -1 && type < type_count, error,
                "the type map holds %d, but the model has %d types", type, type_count);
    tracker->map[c] = type;
    tracker->is_unmet[c] = type >= 0;
    tracker->unmet_count += type >= 0;
  }
  DPF_REQUIRE(tracker->unmet_count > 0, error, "the type map reaches none of the model's types");
  return DPF_OK;
}

static void activate(dpf_type_tracker *tracker, int model_type) {
  tracker->is_active[model_type] = true;
  tracker->active_count++;
  for (int c = 0; c < tracker->map_size; c++) {
    if (tracker->map[c] != model_type) continue;
    tracker->is_unmet[c] = false;
    tracker->unmet_count--;
  }
}

bool dpf_meet_types(dpf_type_tracker *tracker, const int *types, int count) {
  const int count_before = tracker->active_count;
  const unsigned map_size = tracker->map_size;
  const bool *is_unmet = tracker->is_unmet;
  for (int i = 0; i < count; i++)
    if ((unsigned)types[i] < map_size && is_unmet[types[i]])
      activate(tracker, tracker->map[types[i]]);
  return tracker->active_count > count_before;
}

void dpf_number_active_types(const dpf_type_tracker *tracker, dpf_active_types *active_types) {
  int active_of_type[DPF_MAX_TYPES];
  active_types->active_count = 0;
  for (int type = 0; type < DPF_MAX_TYPES; type++) {
    active_of_type[type] = tracker->is_active[type] ? active_types->active_count : -1;
    if (tracker->is_active[type]) active_types->model_type_of[active_types->active_count++] = type;
  }
  active_types->map_size = tracker->map_size;
  for (int c = 0; c < tracker->map_size; c++) {
    const int type = tracker->map[c];
    active_types->active_of_caller_type[c] = type < 0 ? -1 : active_of_type[type];
    if (type >= 0 && active_types->active_count == 0)
      active_types->model_type_of[active_types->active_count++] = type;
  }
}

void dpf_type_tracker_free(dpf_type_tracker *tracker) {
  free(tracker->map);
  free(tracker->is_unmet);
}
