/* Builds the members of a linear_ener model. */
#ifndef DPF_READERS_COMMON_LINEAR_H
#define DPF_READERS_COMMON_LINEAR_H

#include "readers/common/reading.h"

/* Gives a model that has its types this many members, which have nothing else yet. */
bool dpf_begin_members(dpf_reading *file, int64_t count, dpf_model *model);

/* Makes a member a lone pair table, for the nearest `sel` neighbors within `rcut`. The caller then
 * fills in the table's rows, `ignored` and `halves_virial`. Its bias is in the nets and `biases`
 * alike. */
bool dpf_begin_pair_table(dpf_reading *file, double rcut, int64_t sel, dpf_model *member);

/* Once all members are read: folds their weights in, and finds the model's inputs. */
bool dpf_end_members(dpf_reading *file, const double *weights, dpf_model *model);

#endif
