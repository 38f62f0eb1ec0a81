/* Which atom types exist, on any rank. An engine's tables cover only those, and must be the same on
 * every rank for results not to depend on the decomposition. */
#ifndef DPP_SETUP_CENSUS_H
#define DPP_SETUP_CENSUS_H

#include "setup/type_map.h"

/* The arrays are by LAMMPS type. Start from {0}. */
typedef struct {
  bool *in_use;    /* the engine has tables for its element */
  bool *forbidden; /* no pair style acts on it, and the deck has not said NULL */
  double *present; /* working memory */
} dpp_census;

bool dpp_census_create(dpp_census *census, const dpp_type_map *map, dpf_error *error);
/* Whether some type that has not been met would matter. The same on every rank. */
bool dpp_census_is_open(const dpp_census *census, const dpp_type_map *map);
/* Adds the types of all ranks' owned atoms to those in use, and says whether any was new. Every
 * rank must call, and all fail together if an atom's type is forbidden. */
bool dpp_census_take(dpp_census *census, const dpp_type_map *map, const int *types, int owned_count,
                     const dpp_host *host, bool *grew, dpf_error *error);
void dpp_census_clear(dpp_census *census);

#endif
