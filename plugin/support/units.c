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

bool dpp_positions_in_angstrom(dpf_atoms *atoms, double angstrom, dpp_buffer *buffer,
                               dpf_error *error) {
  if (angstrom == 1) return true;
  const size_t length = 3 * (size_t)atoms->count;
  if (!dpp_buffer_reserve(buffer, length, error)) return false;
  const double *positions = atoms->positions;
  for (size_t k = 0; k < length; k++) buffer->values[k] = positions[k] / angstrom;
  atoms->positions = buffer->values;
  return true;
}
