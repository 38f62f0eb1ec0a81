#include "api/images.h"

#include <limits.h>
#include <string.h>

#include "base/arguments.h"

#define MAX_IMAGES_OF_AN_ATOM 1e6

/* One lattice vector's direction. It is all zeros where there is no period. */
typedef struct {
  double reciprocal[3]; /* gives a position's coordinate, in cells */
  double margin;        /* the reach, in cells */
} axis;

static double dot(const double a[3], const double b[3]) {
  return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

static void remove_part_along(const double direction[3], double v[3]) {
  const double square = dot(direction, direction);
  const double share = square > 0 ? dot(v, direction) / square : 0;
  for (int c = 0; c < 3; c++) v[c] -= share * direction[c];
}

static axis axis_of(const double vectors[3][3], int v, double reach) {
  axis result = {.margin = 0};
  if (dot(vectors[v], vectors[v]) == 0) return result;
  const double *first = vectors[(v + 1) % 3];
  double second[3], height[3];
  memcpy(second, vectors[(v + 2) % 3], sizeof second);
  memcpy(height, vectors[v], sizeof height);
  remove_part_along(first, second);
  remove_part_along(first, height);
  remove_part_along(second, height);
  const double square = dot(height, height);
  for (int c = 0; c < 3; c++) result.reciprocal[c] = height[c] / square;
  result.margin = reach / sqrt(square);
  return result;
}

static dpf_status find_axes(const double vectors[3][3], double reach, axis axes[3],
                            dpf_error *error) {
  for (int c = 0; c < 9; c++)
    DPF_REQUIRE(fabs(vectors[c / 3][c % 3]) <= DPF_MAX_COORDINATE, error,
                "lattice vector %d holds %g", c / 3, vectors[c / 3][c % 3]);
  double images = 1;
  for (int v = 0; v < 3; v++) {
    axes[v] = axis_of(vectors, v, reach);
    images *= 1 + 2 * axes[v].margin;
  }
  DPF_REQUIRE(images <= MAX_IMAGES_OF_AN_ATOM, error,
              "the cell is flat or too small: an atom would have over a million images within %g A",
              reach);
  return DPF_OK;
}

/* An atom lies in cell `home`. Its images are `low` to `low + span - 1` cells from where it lands.
 */
typedef struct {
  double home[3];
  int low[3], span[3], count;
} image_range;

static image_range range_of(const axis axes[3], const double position[3]) {
  image_range range = {.count = 1};
  for (int v = 0; v < 3; v++) {
    const double coordinate = dot(axes[v].reciprocal, position), margin = axes[v].margin;
    range.home[v] = floor(coordinate);
    const double fraction = coordinate - range.home[v];
    range.low[v] = (int)ceil(-margin - fraction);
    range.span[v] = (margin > 0 ? (int)floor(1 + margin - fraction) : 0) - range.low[v] + 1;
    range.count *= range.span[v];
  }
  return range;
}

static dpf_status count_images(const axis axes[3], const double *positions, int atom_count,
                               int *count, dpf_error *error) {
  *count = 0;
  for (int i = 0; i < atom_count; i++, positions += 3) {
    for (int c = 0; c < 3; c++)
      if (!(fabs(positions[c]) <= DPF_MAX_COORDINATE))
        return dpf_report_fault(DPF_FAULT_POSITION, i, error);
    const int more = range_of(axes, positions).count;
    DPF_REQUIRE(more <= INT_MAX - *count, error,
                "with their periodic images, the atoms are more than %d", INT_MAX);
    *count += more;
  }
  return DPF_OK;
}

/* Returns the place after the atom's last ghost. */
static int list_images(const double vectors[3][3], image_range range, int atom, int ghost,
                       const dpf_images *images) {
  int *owners = images->owners.data;
  double(*offsets)[3] = images->offsets.data;
  for (int n = 0; n < range.count; n++) {
    const int shift[3] = {range.low[0] + n % range.span[0],
                          range.low[1] + n / range.span[0] % range.span[1],
                          range.low[2] + n / range.span[0] / range.span[1]};
    const int image = shift[0] || shift[1] || shift[2] ? ghost++ : atom;
    owners[image] = atom;
    for (int c = 0; c < 3; c++) {
      offsets[image][c] = 0;
      for (int v = 0; v < 3; v++) offsets[image][c] += (shift[v] - range.home[v]) * vectors[v][c];
    }
  }
  return ghost;
}

dpf_status dpf_find_images(const double vectors[3][3], const double *positions, int atom_count,
                           double reach, dpf_images *images, dpf_error *error) {
  axis axes[3];
  DPF_TRY(find_axes(vectors, reach, axes, error));
  DPF_TRY(count_images(axes, positions, atom_count, &images->count, error));
  DPF_TRY(dpf_reserve(&images->owners, images->count, sizeof(int), error));
  DPF_TRY(dpf_reserve(&images->offsets, images->count, sizeof(double[3]), error));
  DPF_TRY(dpf_reserve(&images->first_ghosts, (size_t)atom_count + 1, sizeof(int), error));
  int *first_ghosts = images->first_ghosts.data;
  first_ghosts[0] = atom_count;
  for (int i = 0; i < atom_count; i++, positions += 3)
    first_ghosts[i + 1] =
        list_images(vectors, range_of(axes, positions), i, first_ghosts[i], images);
  return DPF_OK;
}

void dpf_images_free(dpf_images *images) {
  free(images->owners.data);
  free(images->offsets.data);
  free(images->first_ghosts.data);
}
