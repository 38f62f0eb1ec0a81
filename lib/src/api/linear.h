/* Runs linear_ener models on any back end: that gets all their members as models of its own. */
#ifndef DPF_API_LINEAR_H
#define DPF_API_LINEAR_H

#include "backend/backend.h"

typedef dpf_status dpf_backend_creator(const dpf_setup *setup, dpf_backend **backend,
                                       dpf_error *error);

/* Where no model has members, this is only `create`. */
dpf_status dpf_create_with_members(dpf_backend_creator *create, const dpf_setup *setup,
                                   dpf_backend **backend, dpf_error *error);

#endif
