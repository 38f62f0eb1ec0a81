/* Adding energies, forces and virials to a result in host memory. */
#ifndef DPF_TALLY_H
#define DPF_TALLY_H

#include <string.h>

#include "dpforce.h"
#include "portable.h"

/* Zeroes the arrays that a call overwrites. */
static inline void dpf_tally_begin(dpf_result *result, const dpf_atoms *atoms) {
  if (result->atom_energies)
    memset(result->atom_energies, 0, (size_t)atoms->owned_count * sizeof(double));
  if (result->atom_virials)
    memset(result->atom_virials, 0, (size_t)atoms->count * 9 * sizeof(double));
}

/* Both calls below return false if what they add is not finite. */
static inline bool dpf_tally_energy(dpf_result *result, int centre, double energy) {
  result->energy += energy;
  if (result->atom_energies) result->atom_energies[centre] = energy;
  return isfinite(result->energy);
}

/* `d` is the vector from the centre to the neighbour, and `by_d` the centre's dE/dd. */
static inline bool dpf_tally_pair(dpf_result *result, int centre, int neighbour, const double d[3],
                                  const double by_d[3]) {
  for (int c = 0; c < 3; c++) {
    result->forces[3 * (size_t)centre + c] += result->force_scale * by_d[c];
    result->forces[3 * (size_t)neighbour + c] -= result->force_scale * by_d[c];
  }
  for (int a = 0; a < 3 && result->want_virial; a++)
    for (int b = 0; b < 3; b++) result->virial[a][b] -= d[a] * by_d[b];
  for (int ab = 0; ab < 9 && result->atom_virials; ab++)
    result->atom_virials[9 * (size_t)neighbour + ab] -= d[ab / 3] * by_d[ab % 3];
  return isfinite(by_d[0] + by_d[1] + by_d[2]);
}

#endif
