/* The model types that the engine has met are the "kinds", numbered in the model's order.
 * Tables and kernels know only kinds: a model may name far more types than a run uses. */
#ifndef DPF_MODEL_ACTIVE_TYPES_H
#define DPF_MODEL_ACTIVE_TYPES_H

#include "dpforce.h"

typedef struct {
  int kind_count;
  int type_of_kind[DPF_MAX_TYPES];
  int map_size;
  int *kind_of_caller_type; /* [map_size]; -1 for an atom that the model does not see */
} dpf_kinds;

#endif
