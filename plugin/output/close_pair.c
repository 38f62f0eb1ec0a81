#include "output/close_pair.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#define ADVICE "unless that was a collision or a Monte Carlo trial, the model is collapsing"

static int nearest_to(int center, const dpf_atoms *atoms, const dpp_type_map *map) {
  const double *x = atoms->positions, *origin = x + 3 * (size_t)center;
  int nearest = center;
  double least = INFINITY;
  for (int i = 0; i < atoms->count; i++, x += 3) {
    double squared = 0;
    for (int c = 0; c < 3; c++) squared += (x[c] - origin[c]) * (x[c] - origin[c]);
    if (squared >= least || i == center || map->model_types[atoms->types[i]] < 0) continue;
    least = squared;
    nearest = i;
  }
  return nearest;
}

void dpp_close_pair_note(dpp_close_pair *pair, const dpf_result *result, const dpf_atoms *atoms,
                         const dpp_type_map *map, int64_t step) {
  const double distance = result->closest_distance;
  if (distance == 0 || (pair->distance > 0 && pair->distance <= distance)) return;
  const int center = result->closest_centre;
  const int64_t a = dpp_id_of(atoms->ids, atoms->id_size, center);
  const int64_t b = dpp_id_of(atoms->ids, atoms->id_size, nearest_to(center, atoms, map));
  pair->distance = distance;
  dpp_set_error(&pair->description,
                "atoms %" PRId64 " and %" PRId64 " were %.3g A apart at step %" PRId64 "; " ADVICE,
                a < b ? a : b, a < b ? b : a, distance, step);
  if (!pair->told) (void)fprintf(stderr, "WARNING: dpforce: %s\n", pair->description.message);
  pair->told = true;
}

void dpp_close_pair_summarise(dpp_close_pair *pair, const dpp_host *host) {
  const double closeness = pair->distance > 0 ? 1 / pair->distance : 0;
  double most = closeness;
  host->max(host->context, &most, 1);
  pair->distance = 0;
  if (most == 0) return;
  (void)dpp_any_failed(host, closeness < most, &pair->description); /* shares that rank's text */
  dpp_text text = {0};
  dpp_append(&text, "in this run, %s", pair->description.message);
  host->warn(host->context, text.chars);
}
