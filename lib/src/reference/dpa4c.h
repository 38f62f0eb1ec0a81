/* Plain float64 evaluation of DPA4C, for one center. */
#ifndef DPF_REFERENCE_DPA4C_H
#define DPF_REFERENCE_DPA4C_H

#include "model/dpa4c.h"
#include "reference/center.h"

/* The center's first part holds its neighbors, whose types index `state`, as `own_type` does.
 * Finds the energy and each neighbor's grad_d. False if memory has run out. */
bool dpf_evaluate_dpa4c_center(dpf_center *center, const dpf_dpa4c_state *state, int own_type,
                               dpf_pool *pool);

#endif
