/* Plain float64 evaluation of what the nets give for one centre. */
#ifndef DPF_REFERENCE_CENTER_H
#define DPF_REFERENCE_CENTER_H

#include "reference/descriptor.h"

typedef struct {
  const dpf_model *model;
  int type;
  const double *fparam, *aparam;        /* NULL stands for zeros */
  dpf_description parts[DPF_MAX_PARTS]; /* the caller gives their neighbours; zeros mean none */

  double *inputs; /* of the fitting net */
  double energy;
} dpf_centre;

/* Finds the energy, and each part's by_t. False if memory has run out. */
bool dpf_evaluate_centre(dpf_centre *centre, dpf_pool *pool);

#endif
