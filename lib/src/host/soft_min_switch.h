/* One center's short-range term, on the host. */
#ifndef DPF_HOST_SOFT_MIN_SWITCH_H
#define DPF_HOST_SOFT_MIN_SWITCH_H

#include "host/host_frame.h"
#include "host/tally.h"

typedef struct {
  const dpf_model *model;
  const dpf_active_types *active_types;
  const dpf_host_frame *host_frame;
  int center;
  int count;
  const int *neighbors; /* those that the short-range table's part keeps */
} dpf_close_range;

/* Switches from the nets' energy to the table's. Multiply the nets' forces by 1 - share. */
dpf_status dpf_find_soft_min(const dpf_close_range *range, double from_nets, dpf_soft_min *soft_min,
                             dpf_error *error);

/* Tallies the forces of the table and of the share. */
void dpf_tally_soft_min(const dpf_close_range *range, const dpf_soft_min *soft_min,
                        dpf_center_sums *sums, dpf_result *result);

#endif
