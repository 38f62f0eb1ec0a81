/* LAMMPS's unit styles, converted with the factors that DeePMD-kit uses. */
#ifndef DPP_SUPPORT_UNITS_H
#define DPP_SUPPORT_UNITS_H

#include "dpforce.h"

/* One eV, angstrom, eV per angstrom and g/mol in the deck's units. */
typedef struct {
  double energy, length, force, mass;
} dpp_units;

bool dpp_units_of(const char *style, double boltzmann, double angstrom, dpp_units *units,
                  dpf_error *error);

#endif
