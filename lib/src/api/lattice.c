#include "api/lattice.h"

#include <string.h>

#include "base/arguments.h"

#define MAX_IMAGES_OF_AN_ATOM 1e6

static double dot(const double a[3], const double b[3]) {
  return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

static void remove_part_along(const double direction[3], double v[3]) {
  const double square = dot(direction, direction);
  const double share = square > 0 ? dot(v, direction) / square : 0;
  for (int c = 0; c < 3; c++) v[c] -= share * direction[c];
}

static void derive_axis(dpf_lattice *lattice, int v, double reach) {
  if (dot(lattice->vectors[v], lattice->vectors[v]) == 0) return;
  const double *first = lattice->vectors[(v + 1) % 3];
  double second[3], height[3];
  memcpy(second, lattice->vectors[(v + 2) % 3], sizeof second);
  memcpy(height, lattice->vectors[v], sizeof height);
  remove_part_along(first, second);
  remove_part_along(first, height);
  remove_part_along(second, height);
  const double square = dot(height, height);
  for (int c = 0; c < 3; c++) lattice->reciprocals[v][c] = height[c] / square;
  lattice->margins[v] = reach / sqrt(square);
}

dpf_status dpf_make_lattice(const double *vectors, double reach, dpf_lattice *lattice,
                            dpf_error *error) {
  *lattice = (dpf_lattice){0};
  if (!vectors) return DPF_OK;
  for (int c = 0; c < 9; c++)
    DPF_REQUIRE(fabs(vectors[c]) <= DPF_MAX_COORDINATE, error, "lattice vector %d holds %g", c / 3,
                vectors[c]);
  memcpy(lattice->vectors, vectors, sizeof lattice->vectors);
  for (int v = 0; v < 3; v++) derive_axis(lattice, v, reach);
  DPF_REQUIRE(dpf_images_of_an_atom(lattice) <= MAX_IMAGES_OF_AN_ATOM, error,
              "the cell is flat or too small: an atom would have over a million images within %g A",
              reach);
  return DPF_OK;
}

double dpf_images_of_an_atom(const dpf_lattice *lattice) {
  double images = 1;
  for (int v = 0; v < 3; v++) images *= 1 + 2 * lattice->margins[v];
  return images;
}

bool dpf_same_vectors(const dpf_lattice *lattice, const double vectors[3][3]) {
  for (int c = 0; c < 9; c++)
    if (lattice->vectors[c / 3][c % 3] != vectors[c / 3][c % 3]) return false;
  return true;
}
