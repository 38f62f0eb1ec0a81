/* One call's atoms as the host back ends and the host formatter read them: checked sites, and a
 * list of candidates. */
#ifndef DPF_HOST_HOST_FRAME_H
#define DPF_HOST_HOST_FRAME_H

#include "backend/backend.h"
#include "host/candidates.h"

/* All zeros is empty. Between updates it is only read, so threads may share it. */
typedef struct {
  int count;
  const dpf_site *sites;
  const void *ids;
  int id_size;
  dpf_list list; /* its centers and row lengths have been checked, but not its entries */
  int longest_row;
  dpf_joined joined;

  bool list_is_callers;
  dpf_candidates candidates;
  dpf_buffer site_buffer, origins; /* origins: the owned sites at the last DPF_ATOMS_NEW */
  dpf_buffer labels;               /* for exclusions */
} dpf_host_frame;

/* For a back end: a site's type is its active type. Sets the result's moved_past_half_skin. */
dpf_status dpf_host_frame_update(dpf_host_frame *host_frame, const dpf_setup *setup,
                                 const dpf_frame *frame, dpf_result *result, dpf_error *error);
/* For a formatter: a site's type is the caller's, and the caller gives the list. */
dpf_status dpf_host_frame_from_atoms(dpf_host_frame *host_frame, const dpf_atoms *atoms,
                                     bool float32, int type_count, dpf_error *error);
void dpf_host_frame_free(dpf_host_frame *host_frame);

static inline int dpf_host_centers_in_frame(const dpf_host_frame *host_frame, int center) {
  return dpf_centers_in_frame(&host_frame->joined, center, host_frame->list.centre_count);
}

static inline dpf_status dpf_host_frame_fault(const dpf_host_frame *host_frame, dpf_fault fault,
                                              int atom, dpf_error *error) {
  return dpf_report_fault(fault, dpf_atom_id(host_frame->ids, host_frame->id_size, atom), error);
}

#endif
