#include "host/host_frame.h"

#include <string.h>

#include "base/arguments.h"

/* The sites' types are still the caller's after this. */
static dpf_status make_sites(dpf_scene *scene, const dpf_atoms *atoms, bool float32,
                             dpf_error *error) {
  DPF_TRY(dpf_reserve(&scene->site_buffer, (size_t)atoms->count, sizeof(dpf_site), error));
  dpf_site *sites = scene->site_buffer.data;
  scene->sites = sites;
  scene->count = atoms->count;
  scene->ids = atoms->ids;
  scene->id_size = atoms->id_size;
  const float *narrow = atoms->positions;
  const double *wide = atoms->positions;
  for (int i = 0; i < atoms->count; i++) {
    sites[i] = (dpf_site){.type = atoms->types[i]};
    for (size_t c = 0, at = 3 * (size_t)i; c < 3; c++, at++) {
      sites[i].x[c] = float32 ? narrow[at] : wide[at];
      if (!(fabs(sites[i].x[c]) <= DPF_MAX_COORDINATE))
        return dpf_scene_fault(scene, DPF_FAULT_POSITION, i, error);
    }
  }
  return DPF_OK;
}

static dpf_status turn_types_into_kinds(dpf_scene *scene, const dpf_kinds *kinds,
                                        dpf_error *error) {
  dpf_site *sites = scene->site_buffer.data;
  for (int i = 0; i < scene->count; i++) {
    if (sites[i].type < 0 || sites[i].type >= kinds->map_size)
      return dpf_scene_fault(scene, DPF_FAULT_TYPE, i, error);
    sites[i].type = kinds->kind_of_caller_type[sites[i].type];
  }
  return DPF_OK;
}

static dpf_status take_list(dpf_scene *scene, const dpf_list *list, int owned_count,
                            dpf_error *error) {
  scene->list = *list;
  scene->longest_row = 0;
  for (int c = 0; c < list->centre_count; c++) {
    const int centre = list->centres[c];
    DPF_REQUIRE(centre >= 0 && centre < owned_count, error,
                "the list's centre %d is not one of the %d owned atoms", centre, owned_count);
    const int length = list->row_lengths[centre];
    if (length < 0 || (length > 0 && !list->rows[centre]))
      return dpf_scene_fault(scene, DPF_FAULT_LIST, centre, error);
    if (length > scene->longest_row) scene->longest_row = length;
  }
  return DPF_OK;
}

static bool moved_past(const dpf_scene *scene, int owned_count, double distance) {
  const dpf_site *origins = scene->origins.data;
  for (int i = 0; i < owned_count; i++) {
    double d[3];
    if (dpf_separation(&origins[i], &scene->sites[i], d) > distance * distance) return true;
  }
  return false;
}

dpf_status dpf_scene_from_frame(dpf_scene *scene, const dpf_setup *setup, const dpf_frame *frame,
                                dpf_result *result, dpf_error *error) {
  const dpf_atoms *atoms = &frame->atoms;
  const int owned_count = atoms->owned_count;
  DPF_TRY(make_sites(scene, atoms, false, error));
  DPF_TRY(turn_types_into_kinds(scene, &setup->kinds, error));
  if (frame->change != DPF_ATOMS_NEW) {
    result->moved_past_half_skin = moved_past(scene, owned_count, frame->skin / 2);
    if (!scene->list_is_callers || !atoms->list) return DPF_OK;
    return take_list(scene, atoms->list, owned_count, error);
  }
  DPF_TRY(dpf_reserve(&scene->origins, (size_t)owned_count, sizeof(dpf_site), error));
  memcpy(scene->origins.data, scene->sites, (size_t)owned_count * sizeof(dpf_site));
  scene->list_is_callers = atoms->list != NULL;
  if (atoms->list) return take_list(scene, atoms->list, owned_count, error);
  DPF_TRY(dpf_find_candidates(&scene->candidates, scene->sites, owned_count, atoms->count,
                              setup->rcut + frame->skin, error));
  return take_list(scene, &scene->candidates.list, owned_count, error);
}

dpf_status dpf_scene_from_atoms(dpf_scene *scene, const dpf_atoms *atoms, bool float32,
                                int type_count, dpf_error *error) {
  DPF_TRY(make_sites(scene, atoms, float32, error));
  for (int i = 0; i < atoms->count; i++)
    if (atoms->types[i] >= type_count) return dpf_scene_fault(scene, DPF_FAULT_TYPE, i, error);
  return take_list(scene, atoms->list, atoms->owned_count, error);
}

void dpf_scene_free(dpf_scene *scene) {
  dpf_candidates_free(&scene->candidates);
  free(scene->site_buffer.data);
  free(scene->origins.data);
}
