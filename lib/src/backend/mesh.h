/* What the GPU provides for dpf_mesh_sum. The arguments have been checked. */
#ifndef DPF_BACKEND_MESH_H
#define DPF_BACKEND_MESH_H

#include "backend/backend.h"

DPF_BEGIN_C

struct dpf_mesh {
  /* `total_charge` is the sum of the charges' magnitudes. */
  dpf_status (*sum)(dpf_mesh *self, const dpf_charges *charges, double total_charge,
                    dpf_mesh_result *result, dpf_error *error);
  void (*destroy)(dpf_mesh *self);
};

dpf_status dpf_gpu_mesh_create(const dpf_mesh_options *options, dpf_mesh **mesh, dpf_error *error);

DPF_END_C

#endif
