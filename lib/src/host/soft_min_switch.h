/* One centre's short-range term, on the host. */
#ifndef DPF_HOST_SOFT_MIN_SWITCH_H
#define DPF_HOST_SOFT_MIN_SWITCH_H

#include "host/host_frame.h"
#include "host/tally.h"

typedef struct {
  const dpf_model *model;
  const dpf_kinds *kinds;
  const dpf_scene *scene;
  int centre;
  int count;
  const int *neighbours; /* those that the short-range table's part keeps */
} dpf_close_range;

/* Blends the nets' energy with the table's. The nets' forces must be multiplied by 1 - share. */
dpf_status dpf_find_blend(const dpf_close_range *range, double from_nets, dpf_blend *blend,
                          dpf_error *error);

/* Tallies the forces of the table and of the share. */
void dpf_tally_blend(const dpf_close_range *range, const dpf_blend *blend, dpf_centre_sums *sums,
                     dpf_result *result);

#endif
