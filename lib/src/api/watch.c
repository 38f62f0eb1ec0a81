#include "api/watch.h"

#include <string.h>

static dpf_status bring_to_host(dpf_watch *watch, const dpf_atoms *atoms, const void **array,
                                size_t bytes, dpf_error *error) {
  if (!atoms->on_device) return DPF_OK;
  if (!watch->gpu) DPF_TRY(dpf_gpu_cell_space_create(watch->setup, &watch->gpu, error));
  DPF_TRY(dpf_reserve(&watch->copy, bytes, 1, error));
  DPF_TRY(watch->gpu->copy(watch->gpu, watch->copy.data, *array, bytes, error));
  *array = watch->copy.data;
  return watch->gpu->wait(watch->gpu, error);
}

dpf_status dpf_types_on_host(dpf_watch *watch, const dpf_atoms *atoms, const int **types,
                             dpf_error *error) {
  const void *array = atoms->types;
  DPF_TRY(bring_to_host(watch, atoms, &array, atoms->count * sizeof(int), error));
  *types = array;
  return DPF_OK;
}

dpf_status dpf_note_origins(dpf_watch *watch, const dpf_atoms *atoms, dpf_error *error) {
  const size_t bytes = atoms->owned_count * sizeof(double[3]);
  const void *positions = atoms->positions;
  DPF_TRY(bring_to_host(watch, atoms, &positions, bytes, error));
  DPF_TRY(dpf_reserve(&watch->origins, bytes, 1, error));
  if (bytes > 0) memcpy(watch->origins.data, positions, bytes);
  return DPF_OK;
}

dpf_status dpf_check_moves(dpf_watch *watch, const dpf_atoms *atoms, double distance,
                           bool *moved_past, dpf_error *error) {
  const void *positions = atoms->positions;
  DPF_TRY(bring_to_host(watch, atoms, &positions, atoms->owned_count * sizeof(double[3]), error));
  const double *now = positions, *then = watch->origins.data;
  *moved_past = false;
  for (int i = 0; i < atoms->owned_count; i++, now += 3, then += 3) {
    const double d[3] = {now[0] - then[0], now[1] - then[1], now[2] - then[2]};
    *moved_past |= d[0] * d[0] + d[1] * d[1] + d[2] * d[2] > distance * distance;
  }
  return DPF_OK;
}

void dpf_watch_free(dpf_watch *watch) {
  if (watch->gpu) watch->gpu->destroy(watch->gpu);
  free(watch->copy.data);
  free(watch->origins.data);
}
