/* Whether a deck agrees with what its DPLR model was trained with. */
#ifndef DPP_TENSORS_DPLR_CHECKS_H
#define DPP_TENSORS_DPLR_CHECKS_H

#include "setup/type_map.h"
#include "tensors/sites.h"

/* A DPLR file in use, by the fix or by the pair style. */
typedef struct {
  const char *path;
  const dpf_long_range *long_range;
  const dpp_type_map *type_map;
} dpp_dplr_file;

/* `gewald` is in 1/A. */
bool dpp_dplr_check_gewald(const dpp_dplr_file *file, double gewald, dpf_error *error);
/* Sites must be no element, and belong to just the types that have dipoles. `present` is by atom
 * type, as in dpp_census. */
bool dpp_dplr_check_types(const dpp_dplr_file *file, const dpp_dplr_keywords *keywords,
                          const double *present, dpf_error *error);
/* `electron` is the elementary charge in the deck's units. */
bool dpp_dplr_check_charges(const dpp_dplr_file *file, const dpp_sites *sites,
                            const dpp_bonded_atoms *atoms, double electron, dpf_error *error);

#endif
