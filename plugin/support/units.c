#include "support/units.h"

#include <string.h>

#include "support/text.h"

#define METAL_BOLTZMANN 8.617343e-5 /* eV/K, as LAMMPS rounds it */
#define DALTON_IN_GRAMS 1.66053907e-24

static double dalton_in(const char *style) {
  if (strcmp(style, "si") == 0) return DALTON_IN_GRAMS * 1e-3;
  if (strcmp(style, "cgs") == 0) return DALTON_IN_GRAMS;
  if (strcmp(style, "micro") == 0) return DALTON_IN_GRAMS * 1e12;
  if (strcmp(style, "nano") == 0) return DALTON_IN_GRAMS * 1e18;
  return 1;
}

bool dpp_units_of(const char *style, double boltzmann, double angstrom, dpp_units *units,
                  dpf_error *error) {
  if (strcmp(style, "lj") == 0)
    return DPP_FAIL(error,
                    "units lj has no physical scale; use one of: metal real si cgs electron micro "
                    "nano");
  const double energy = boltzmann / METAL_BOLTZMANN;
  *units = (dpp_units){energy, angstrom, energy / angstrom, dalton_in(style)};
  return true;
}
