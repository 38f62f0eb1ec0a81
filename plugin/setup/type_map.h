/* From LAMMPS's atom types to a model's, as pair_coeff gives them. */
#ifndef DPP_SETUP_TYPE_MAP_H
#define DPP_SETUP_TYPE_MAP_H

#include "support/host.h"
#include "support/text.h"

typedef struct {
  int *model_types; /* [type_count + 1] by LAMMPS type; -1 for NULL, and in entry 0 */
  int type_count;
  int given_count; /* types past this are -1 only because the names or the model's types ran out */
  bool by_name, can_name;
} dpp_type_map;

/* With no names, LAMMPS type t is model type t - 1. */
bool dpp_type_map_build(dpp_type_map *map, int type_count, const dpp_words *names,
                        const dpf_model_info *model, const dpp_host *host, dpf_error *error);
dpp_text dpp_type_map_describe(const dpp_type_map *map, const dpf_model_info *model);
/* What is wrong with atoms of a type past given_count, and the cure. */
dpp_text dpp_type_map_describe_gap(const dpp_type_map *map, int type);
/* Warns, and returns true, if a mass cannot be that of its type's element. `masses` is by LAMMPS
 * type, and `dalton` is 1 g/mol in its unit. */
bool dpp_type_map_doubts_masses(const dpp_type_map *map, const dpf_model_info *model,
                                const double *masses, double dalton, const dpp_host *host);
void dpp_type_map_clear(dpp_type_map *map);

#endif
