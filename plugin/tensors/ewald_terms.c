#include "tensors/ewald_terms.h"

#include <math.h>

#define PI 3.14159265358979323846

/* LAMMPS's lattice vectors form a triangle. */
static double volume_of(const dpf_charges *charges) {
  return charges->vectors[0][0] * charges->vectors[1][1] * charges->vectors[2][2];
}

double dpp_self_energy(const dpf_charges *charges, int atom, double net_charge) {
  const double q = charges->charges[atom], beta = charges->beta;
  return charges->coulomb_constant * q *
         (q * beta / sqrt(PI) + PI / 2 * net_charge / (beta * beta * volume_of(charges)));
}

void dpp_correct_for_slab(const dpf_charges *charges, dpf_mesh_result *result) {
  const size_t count = charges->count;
  double net = 0, dipole = 0, second_moment = 0;
  for (size_t i = 0; i < count; i++) {
    const double q = charges->charges[i], z = charges->positions[3 * i + 2];
    net += q;
    dipole += q * z;
    second_moment += q * z * z;
  }
  const double factor = 2 * PI * charges->coulomb_constant / volume_of(charges);
  const double height = charges->vectors[2][2];
  result->energy += factor * (dipole * dipole - net * (second_moment + net * height * height / 12));
  for (size_t i = 0; i < count; i++)
    result->forces[3 * i + 2] -=
        2 * factor * charges->charges[i] * (dipole - net * charges->positions[3 * i + 2]);
}
