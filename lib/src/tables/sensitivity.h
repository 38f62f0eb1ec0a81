/* How strongly a center's energy answers to an error in T. */
#ifndef DPF_TABLES_SENSITIVITY_H
#define DPF_TABLES_SENSITIVITY_H

#include "model/model.h"

/* The RMS of dE/dT / divisor, in T's radial row and in its angular rows. */
typedef struct {
  double radial, angular;
} dpf_sensitivity;

/* Fills `by_part`. Tables may not depend on a frame, so this is a mean over made-up neighborhoods.
 * False if memory has run out. */
bool dpf_estimate_sensitivity(const dpf_model *model, int center_type, dpf_sensitivity *by_part);

#endif
