#include "tensors/dplr_checks.h"

#include <inttypes.h>
#include <math.h>

/* It allows for a float32 in the file, and for six digits in the deck. */
static bool agree(double a, double b) { return fabs(a - b) <= 1e-5 * fmax(fabs(a), fabs(b)); }

bool dpp_dplr_check_gewald(const dpp_dplr_file *file, double gewald, dpf_error *error) {
  const double beta = file->long_range->ewald_beta;
  return agree(beta, gewald) ||
         DPP_FAIL(error, "gewald is %g per A, but %s was trained with an ewald_beta of %g", gewald,
                  file->path, beta);
}

bool dpp_dplr_check_types(const dpp_dplr_file *file, const dpp_dplr_keywords *keywords,
                          const double *present, dpf_error *error) {
  const bool *has_dipole = dpf_model_describe(file->long_range->dipole).sel_type;
  for (int type = 1; type <= file->type_map->type_count; type++) {
    if (present[type] == 0) continue;
    const int element = file->type_map->model_types[type];
    const bool needs_sites = element >= 0 && has_dipole[element];
    if (keywords->is_site_type[type] && element >= 0)
      return DPP_FAIL(error,
                      "type %d is for sites, but is also an element of %s; write NULL for it in "
                      "pair_coeff",
                      type, file->path);
    if (needs_sites != (keywords->site_type_of[type] != 0))
      return DPP_FAIL(error, "%s gives %s to the atoms of type %d, but type_associate %s",
                      file->path, needs_sites ? "a site" : "no site", type,
                      needs_sites ? "does not" : "does");
  }
  return true;
}

static bool check_charge(const dpp_dplr_file *file, const dpp_bonded_atoms *atoms, int atom,
                         double trained, double electron, dpf_error *error) {
  const double charge = atoms->charges[atom] / electron;
  return agree(charge, trained) ||
         DPP_FAIL(error,
                  "atom %" PRId64 ", of type %d, has a charge of %g e, but %s was trained with %g",
                  dpp_id_of(atoms->ids, atoms->id_size, atom), atoms->types[atom], charge,
                  file->path, trained);
}

bool dpp_dplr_check_charges(const dpp_dplr_file *file, const dpp_sites *sites,
                            const dpp_bonded_atoms *atoms, double electron, dpf_error *error) {
  const dpf_long_range *trained = file->long_range;
  const int *elements = file->type_map->model_types;
  for (int i = 0; i < atoms->count; i++) {
    const int element = elements[atoms->types[i]];
    if (element >= 0 &&
        !check_charge(file, atoms, i, trained->atom_charges[element], electron, error))
      return false;
  }
  for (const dpp_link *link = sites->links; link < sites->links + sites->count; link++) {
    const int element = elements[atoms->types[link->owner]];
    if (element >= 0 &&
        !check_charge(file, atoms, link->site, trained->site_charges[element], electron, error))
      return false;
  }
  return true;
}
