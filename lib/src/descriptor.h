/* From T, stored as [width][4], to the descriptor and back, in plain float64. */
#ifndef DPF_DESCRIPTOR_H
#define DPF_DESCRIPTOR_H

#include "model.h"

/* `entries` is [width][axis]. */
void dpf_describe(const dpf_descriptor *descriptor, const double *t, double *entries);
void dpf_describe_gradient(const dpf_descriptor *descriptor, const double *t,
                           const double *by_entries, double *by_t);

#endif
