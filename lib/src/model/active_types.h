/* The model types that the engine has met are its active types, numbered from 0 in the model's
 * order. Tables and kernels know only those: a model may name far more types than a run uses. */
#ifndef DPF_MODEL_ACTIVE_TYPES_H
#define DPF_MODEL_ACTIVE_TYPES_H

#include "dpforce.h"

typedef struct {
  int active_count;
  int model_type_of[DPF_MAX_TYPES]; /* by active type */
  int map_size;
  int *active_of_caller_type; /* [map_size]; -1 for an atom that the model does not see */
} dpf_active_types;

#endif
