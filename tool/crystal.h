/* A made-up frame for any model: a shaken face-centered cubic crystal of randomly mixed types. */
#ifndef TOOL_CRYSTAL_H
#define TOOL_CRYSTAL_H

#include "dpforce.h"

typedef struct {
  int count;
  int model_types[DPF_MAX_TYPES];
} type_list;

#define CRYSTAL_COUNT(side) (4 * (side) * (side) * (side))

/* The distance between nearest neighbors at which the model holds the crystal as it would a real
 * one, by the forces and energies that `engine` gives. */
bool choose_spacing(const dpf_model_info *model, const type_list *types, dpf_engine *engine,
                    double *spacing, dpf_error *error);

/* It has `side` cubes along each edge. Its types are places in `types`, and its
 * parameters are the model's defaults, or 0, or a neutral singlet. Returns false if memory runs
 * out; free it in either case. */
bool make_crystal(const dpf_model_info *model, const type_list *types, double spacing, int side,
                  dpf_cell *crystal);
void free_crystal(const dpf_cell *crystal);

#endif
