/* From one center's candidates to its neighbors, as sorted keys: the host's counterpart of the
 * GPU's formatter. */
#ifndef DPF_HOST_NEIGHBORS_H
#define DPF_HOST_NEIGHBORS_H

#include "host/host_frame.h"

/* Which neighbors to keep. "Type" here is a site's, so for a back end it is an active type. */
typedef struct {
  int type_count;
  int sel[DPF_MAX_TYPES];
  int overall_sel; /* these two as in dpf_descriptor */
  bool shares_slots;
  bool ignores_types; /* every key has type 0 */
  double rcut;
} dpf_selection;

dpf_selection dpf_selection_by_active_type(const dpf_descriptor *part,
                                           const dpf_active_types *active_types);

/* Every neighbor within rcut. */
dpf_selection dpf_selection_of_all(double rcut, const dpf_active_types *active_types);

/* All zeros is empty. Each thread needs its own. Release it with free(buffer.data). */
typedef struct {
  struct {
    const dpf_key *keys; /* nearest first */
    int count;           /* at most sel */
    int needed;          /* how many are within rcut, if that is over sel; else 0 */
  } of_type[DPF_MAX_TYPES];
  int all_needed;    /* the same, in place of those, where types share their slots */
  double nearest_r2; /* of all within rcut; rcut^2 if there are none */
  int center;
  dpf_buffer buffer;
} dpf_neighbors;

dpf_status dpf_select_neighbors(const dpf_host_frame *host_frame, const dpf_selection *selection,
                                int center, dpf_neighbors *neighbors, dpf_error *error);

/* Raises the result's counts for sel, where this center's neighbors overflow it, and notes a
 * neighbor that is close. */
void dpf_note_overflow(const dpf_neighbors *neighbors, const dpf_active_types *active_types,
                       dpf_result *result);
/* The same, from what another result has noted. */
void dpf_merge_overflow(const dpf_result *noted, dpf_result *result);

#endif
