/* Plain float64 evaluation of what the nets give for one center. */
#ifndef DPF_REFERENCE_CENTER_H
#define DPF_REFERENCE_CENTER_H

#include "reference/descriptor.h"

typedef struct {
  const dpf_model *model;
  int type;
  const double *fparam, *aparam;            /* NULL stands for zeros */
  const double *tensor_weights;             /* a tensor model's; NULL stands for ones */
  dpf_descriptor_work parts[DPF_MAX_PARTS]; /* the caller gives their neighbors; zeros mean none */

  double *inputs; /* of the fitting net */
  const double *grad_fparam;
  double energy, tensor[DPF_MOST_TENSOR_SIZE];
} dpf_center;

/* Finds the energy, and each part's grad_t. False if memory has run out. */
bool dpf_evaluate_center(dpf_center *center, dpf_pool *pool);

#endif
