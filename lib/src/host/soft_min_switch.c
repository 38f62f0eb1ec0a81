#include "host/soft_min_switch.h"

static int type_of(const dpf_close_range *range, int atom) {
  return range->active_types->model_type_of[range->host_frame->sites[atom].type];
}

/* The cubics for neighbor n, or NULL if it is ignored. */
static const double *place(const dpf_close_range *range, int n, double d[3], double *r) {
  const dpf_short_range *table = &range->model->short_range;
  const dpf_site *sites = range->host_frame->sites;
  const size_t pair = (size_t)type_of(range, range->center) * range->model->type_count +
                      type_of(range, range->neighbors[n]);
  *r = sqrt(dpf_separation(&sites[range->center], &sites[range->neighbors[n]], d));
  return table->ignored[pair] ? NULL : table->cubics + pair * table->row_count * 4;
}

dpf_status dpf_find_soft_min(const dpf_close_range *range, double from_nets, dpf_soft_min *soft_min,
                             dpf_error *error) {
  const dpf_short_range *table = &range->model->short_range;
  dpf_close_sums close = {0};
  double d[3], r;
  for (int n = 0; n < range->count; n++) {
    const double *cubics = place(range, n, d, &r);
    if (!cubics) continue;
    if (r < table->start)
      return dpf_host_frame_fault(range->host_frame, DPF_FAULT_BELOW_TABLE, range->center, error);
    const dpf_close_pair pair = dpf_look_up_pair(table, cubics, r);
    dpf_add_close_pair(&close, &pair, r);
  }
  *soft_min =
      dpf_switch_energies(table, &close, table->biases[type_of(range, range->center)], from_nets);
  return DPF_OK;
}

void dpf_tally_soft_min(const dpf_close_range *range, const dpf_soft_min *soft_min,
                        dpf_center_sums *sums, dpf_result *result) {
  const dpf_short_range *table = &range->model->short_range;
  double d[3], r;
  for (int n = 0; soft_min->share > 0 && n < range->count; n++) {
    const double *cubics = place(range, n, d, &r);
    if (!cubics) continue;
    const dpf_close_pair pair = dpf_look_up_pair(table, cubics, r);
    const double own = soft_min->share * pair.slope / r;
    const double all = own + dpf_soft_min_slope(table, soft_min, &pair, r) / r;
    dpf_tally_pair(result, sums, range->neighbors[n], d,
                   (const double[3]){all * d[0], all * d[1], all * d[2]});
    if (table->halves_virial)
      dpf_halve_virial(result, range->center, range->neighbors[n], d,
                       (const double[3]){own * d[0], own * d[1], own * d[2]});
  }
}
