/* One centre's short-range term, on the host. */
#ifndef DPF_BLEND_H
#define DPF_BLEND_H

#include "scene.h"
#include "tally.h"

typedef struct {
  const dpf_model *model;
  const dpf_kinds *kinds;
  const dpf_scene *scene;
  int centre;
  int count;
  const int *neighbours; /* those that the short-range table's part keeps */
} dpf_close_range;

/* Blends the nets' `energy` with the table's, and tallies the forces of the table and the blend.
 * The nets' own forces must then be multiplied by `nets_share`. */
dpf_status dpf_blend_centre(const dpf_close_range *range, double *energy, double *nets_share,
                            dpf_centre_sums *sums, dpf_result *result, dpf_error *error);

#endif
