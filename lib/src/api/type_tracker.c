#include "api/type_tracker.h"

#include <stdlib.h>

#include "base/arguments.h"

dpf_status dpf_type_tracker_start(dpf_type_tracker *active, const dpf_engine_options *options,
                                  int type_count, dpf_error *error) {
  active->map_size = options->type_map ? options->type_map_size : type_count;
  DPF_REQUIRE(active->map_size > 0, error, "the type map is empty");
  active->map = calloc(active->map_size, sizeof *active->map);
  active->is_unmet = calloc(active->map_size, sizeof *active->is_unmet);
  if (!active->map || !active->is_unmet) return DPF_OUT_OF_MEMORY(error);
  for (int c = 0; c < active->map_size; c++) {
    const int type = options->type_map ? options->type_map[c] : c;
    DPF_REQUIRE(type >= -1 && type < type_count, error,
                "the type map holds %d, but the model has %d types", type, type_count);
    active->map[c] = type;
    active->is_unmet[c] = type >= 0;
    active->unmet_count += type >= 0;
  }
  DPF_REQUIRE(active->unmet_count > 0, error, "the type map reaches none of the model's types");
  return DPF_OK;
}

static void activate(dpf_type_tracker *active, int model_type) {
  active->is_active[model_type] = true;
  active->active_count++;
  for (int c = 0; c < active->map_size; c++) {
    if (active->map[c] != model_type) continue;
    active->is_unmet[c] = false;
    active->unmet_count--;
  }
}

bool dpf_meet_types(dpf_type_tracker *active, const int *types, int count) {
  const int count_before = active->active_count;
  const unsigned map_size = active->map_size;
  const bool *is_unmet = active->is_unmet;
  for (int i = 0; i < count; i++)
    if ((unsigned)types[i] < map_size && is_unmet[types[i]])
      activate(active, active->map[types[i]]);
  return active->active_count > count_before;
}

void dpf_number_kinds(const dpf_type_tracker *active, dpf_kinds *kinds) {
  int kind_of_type[DPF_MAX_TYPES];
  kinds->kind_count = 0;
  for (int type = 0; type < DPF_MAX_TYPES; type++) {
    kind_of_type[type] = active->is_active[type] ? kinds->kind_count : -1;
    if (active->is_active[type]) kinds->type_of_kind[kinds->kind_count++] = type;
  }
  kinds->map_size = active->map_size;
  for (int c = 0; c < active->map_size; c++) {
    const int type = active->map[c];
    kinds->kind_of_caller_type[c] = type < 0 ? -1 : kind_of_type[type];
    if (type >= 0 && kinds->kind_count == 0) kinds->type_of_kind[kinds->kind_count++] = type;
  }
}

void dpf_type_tracker_free(dpf_type_tracker *active) {
  free(active->map);
  free(active->is_unmet);
}
