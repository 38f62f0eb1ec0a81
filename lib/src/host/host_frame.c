#include "host/host_frame.h"

#include <string.h>

#include "base/arguments.h"
#include "host/exclusions.h"

/* The sites' types are still the caller's after this. */
static dpf_status make_sites(dpf_host_frame *host_frame, const dpf_atoms *atoms, bool float32,
                             dpf_error *error) {
  DPF_TRY(dpf_reserve(&host_frame->site_buffer, (size_t)atoms->count, sizeof(dpf_site), error));
  dpf_site *sites = host_frame->site_buffer.data;
  host_frame->sites = sites;
  host_frame->count = atoms->count;
  host_frame->ids = atoms->ids;
  host_frame->id_size = atoms->id_size;
  const float *narrow = atoms->positions;
  const double *wide = atoms->positions;
  for (int i = 0; i < atoms->count; i++) {
    sites[i] = (dpf_site){.type = atoms->types[i]};
    for (size_t c = 0, at = 3 * (size_t)i; c < 3; c++, at++) {
      sites[i].x[c] = float32 ? narrow[at] : wide[at];
      if (!(fabs(sites[i].x[c]) <= DPF_MAX_COORDINATE))
        return dpf_host_frame_fault(host_frame, DPF_FAULT_POSITION, i, error);
    }
  }
  return DPF_OK;
}

static dpf_status map_to_active_types(dpf_host_frame *host_frame,
                                      const dpf_active_types *active_types, dpf_error *error) {
  dpf_site *sites = host_frame->site_buffer.data;
  for (int i = 0; i < host_frame->count; i++) {
    if (sites[i].type < 0 || sites[i].type >= active_types->map_size)
      return dpf_host_frame_fault(host_frame, DPF_FAULT_TYPE, i, error);
    sites[i].type = active_types->active_of_caller_type[sites[i].type];
  }
  return DPF_OK;
}

static dpf_status take_list(dpf_host_frame *host_frame, const dpf_list *list, int owned_count,
                            dpf_error *error) {
  host_frame->list = *list;
  host_frame->longest_row = 0;
  for (int c = 0; c < list->centre_count; c++) {
    const int center = list->centres[c];
    DPF_REQUIRE(center >= 0 && center < owned_count, error,
                "the list's center %d is not one of the %d owned atoms", center, owned_count);
    const int length = list->row_lengths[center];
    if (length < 0 || (length > 0 && !list->rows[center]))
      return dpf_host_frame_fault(host_frame, DPF_FAULT_LIST, center, error);
    if (length > host_frame->longest_row) host_frame->longest_row = length;
  }
  return DPF_OK;
}

static bool moved_past(const dpf_host_frame *host_frame, int owned_count, double distance) {
  const dpf_site *origins = host_frame->origins.data;
  for (int i = 0; i < owned_count; i++) {
    double d[3];
    if (dpf_separation(&origins[i], &host_frame->sites[i], d) > distance * distance) return true;
  }
  return false;
}

dpf_status dpf_host_frame_update(dpf_host_frame *host_frame, const dpf_setup *setup,
                                 const dpf_frame *frame, dpf_result *result, dpf_error *error) {
  const dpf_atoms *atoms = &frame->atoms;
  const int owned_count = atoms->owned_count;
  host_frame->joined = host_frame->candidates.joined = setup->joined;
  DPF_TRY(make_sites(host_frame, atoms, false, error));
  DPF_TRY(map_to_active_types(host_frame, &setup->active_types, error));
  if (frame->change != DPF_ATOMS_NEW) {
    result->moved_past_half_skin = moved_past(host_frame, owned_count, frame->skin / 2);
    if (!host_frame->list_is_callers || !atoms->list) return DPF_OK;
    return take_list(host_frame, atoms->list, owned_count, error);
  }
  DPF_TRY(dpf_reserve(&host_frame->origins, (size_t)owned_count, sizeof(dpf_site), error));
  memcpy(host_frame->origins.data, host_frame->sites, (size_t)owned_count * sizeof(dpf_site));
  host_frame->list_is_callers = atoms->list != NULL;
  if (atoms->list) return take_list(host_frame, atoms->list, owned_count, error);
  DPF_TRY(dpf_find_candidates(&host_frame->candidates, host_frame->sites, owned_count, atoms->count,
                              setup->rcut + frame->skin, error));
  if (frame->exclusions)
    DPF_TRY(dpf_drop_excluded(&host_frame->candidates, frame, setup->active_types.map_size,
                              &host_frame->labels, error));
  return take_list(host_frame, &host_frame->candidates.list, owned_count, error);
}

dpf_status dpf_host_frame_from_atoms(dpf_host_frame *host_frame, const dpf_atoms *atoms,
                                     bool float32, int type_count, dpf_error *error) {
  DPF_TRY(make_sites(host_frame, atoms, float32, error));
  for (int i = 0; i < atoms->count; i++)
    if (atoms->types[i] >= type_count)
      return dpf_host_frame_fault(host_frame, DPF_FAULT_TYPE, i, error);
  return take_list(host_frame, atoms->list, atoms->owned_count, error);
}

void dpf_host_frame_free(dpf_host_frame *host_frame) {
  dpf_candidates_free(&host_frame->candidates);
  free(host_frame->site_buffer.data);
  free(host_frame->origins.data);
  free(host_frame->labels.data);
}
