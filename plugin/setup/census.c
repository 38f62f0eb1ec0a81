#include "setup/census.h"

#include <stdlib.h>
#include <string.h>

bool dpp_census_create(dpp_census *census, const dpp_type_map *map, dpf_error *error) {
  const size_t size = (size_t)map->type_count + 1;
  *census = (dpp_census){.in_use = calloc(size, sizeof(bool)),
                         .forbidden = calloc(size, sizeof(bool)),
                         .present = calloc(size, sizeof(double))};
  return (census->in_use && census->forbidden && census->present) || DPP_OUT_OF_MEMORY(error);
}

static bool lacks_tables(const dpp_census *census, const dpp_type_map *map, int type) {
  return map->model_types[type] >= 0 && !census->in_use[type];
}

bool dpp_census_is_open(const dpp_census *census, const dpp_type_map *map) {
  for (int t = 1; t <= map->type_count; t++)
    if (census->forbidden[t] || lacks_tables(census, map, t)) return true;
  return false;
}

static void use_element(dpp_census *census, const dpp_type_map *map, int element) {
  for (int t = 1; t <= map->type_count; t++)
    if (map->model_types[t] == element) census->in_use[t] = true;
}

bool dpp_census_take(dpp_census *census, const dpp_type_map *map, const int *types, int owned_count,
                     const dpp_host *host, bool *grew, dpf_error *error) {
  double *present = census->present;
  memset(present, 0, ((size_t)map->type_count + 1) * sizeof *present);
  for (int i = 0; i < owned_count; i++)
    if (types[i] >= 1 && types[i] <= map->type_count) present[types[i]] = 1;
  host->max(host->context, present + 1, map->type_count);

  for (int t = 1; t <= map->type_count; t++)
    if (present[t] != 0 && census->forbidden[t])
      return DPP_FAIL(error, "%s", dpp_type_map_describe_gap(map, t).chars);
  *grew = false;
  for (int t = 1; t <= map->type_count; t++) {
    if (present[t] == 0 || !lacks_tables(census, map, t)) continue;
    use_element(census, map, map->model_types[t]);
    *grew = true;
  }
  return true;
}

void dpp_census_clear(dpp_census *census) {
  free(census->in_use);
  free(census->forbidden);
  free(census->present);
  *census = (dpp_census){0};
}
