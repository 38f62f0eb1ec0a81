/* LAMMPS's unit styles, converted with the factors that DeePMD-kit uses. */
#ifndef DPP_SUPPORT_UNITS_H
#define DPP_SUPPORT_UNITS_H

#include "support/buffer.h"

/* One eV, angstrom, eV per angstrom and g/mol in the deck's units. */
typedef struct {
  double energy, length, force, mass;
} dpp_units;

bool dpp_units_of(const char *style, double boltzmann, double angstrom, dpp_units *units,
                  dpf_error *error);
/* Points the atoms at a copy in `buffer`, unless `angstrom` is 1. */
bool dpp_positions_in_angstrom(dpf_atoms *atoms, double angstrom, dpp_buffer *buffer,
                               dpf_error *error);

#endif
