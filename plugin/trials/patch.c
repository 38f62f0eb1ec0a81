#include "trials/patch.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MARGIN 1e-5 /* A: over any rounding of a distance */

enum { NO_ROLE, OTHER, CENTER };

static void clear_totals(dpp_patch *patch) {
  patch->energy_change = 0;
  memset(patch->virial_change, 0, sizeof patch->virial_change);
}

bool dpp_patch_start(dpp_patch *patch, const dpp_known_atoms *known) {
  memset(patch->starts, 0, sizeof patch->starts);
  clear_totals(patch);
  if (patch->capacity >= known->capacity &&
      memcmp(patch->rows.widths, known->rows.widths, sizeof known->rows.widths) == 0)
    return true;
  dpp_patch_free(patch);
  const size_t slots = known->capacity, rows = 2 * slots + 1; /* few are ever touched */
  *patch = (dpp_patch){.slots = malloc(rows * sizeof(int)),
                       .forces = malloc(rows * sizeof(double[3])),
                       .energies = malloc(rows * sizeof(double)),
                       .virials = malloc(rows * sizeof(double[3][3])),
                       .roles = calloc(slots, 1),
                       .near = malloc(slots * sizeof(int))};
  if (!dpp_rows_create(&patch->rows, &known->rows, rows) || !patch->slots || !patch->forces ||
      !patch->energies || !patch->virials || !patch->roles || !patch->near)
    return false;
  patch->capacity = known->capacity;
  return true;
}

void dpp_patch_free(dpp_patch *patch) {
  dpp_rows_free(&patch->rows);
  free(patch->slots);
  free(patch->forces);
  free(patch->energies);
  free(patch->virials);
  free(patch->roles);
  free(patch->near);
  *patch = (dpp_patch){0};
}

typedef struct {
  const dpp_patch *patch;
  const dpp_known_atoms *known;
  double reach2, energy_before;
  int near_count, center_count;
} search;

static void give_role(void *context, int slot, double r2) {
  search *self = context;
  unsigned char *role = &self->patch->roles[slot];
  if (*role == CENTER) return;
  if (*role == NO_ROLE) self->patch->near[self->near_count++] = slot;
  *role = r2 <= self->reach2 && self->known->kinds[slot] == DPP_OWNED ? CENTER : OTHER;
  if (*role != CENTER) return;
  const int sides = self->known->sides[slot];
  self->center_count += sides == DPP_THROUGHOUT && self->known->has_forces ? 2 : 1;
  if (sides & DPP_BEFORE) self->energy_before += self->known->energies[slot];
}

/* As after a swap of types, where the k-th atom to come is at the place of the k-th to go. */
static bool repeats_a_place(const dpp_known_atoms *known, const dpp_change *change, int c) {
  const int k = c - change->gone_count;
  if (k < 0 || k >= change->gone_count) return false;
  const double *x = dpp_position(&known->rows, change->slots[c]);
  const double *y = dpp_position(&known->rows, change->slots[k]);
  return x[0] == y[0] && x[1] == y[1] && x[2] == y[2];
}

static bool is_after(int part) { return part == DPP_CENTERS_AFTER || part == DPP_OTHERS_AFTER; }

static void fill_part(dpp_patch *patch, const dpp_known_atoms *known, int part, int near_count) {
  const int role = part < DPP_OTHERS_AFTER ? CENTER : OTHER, start = patch->starts[part];
  const int side = is_after(part) ? DPP_AFTER : DPP_BEFORE;
  int end = start;
  for (const int *slot = patch->near; slot < patch->near + near_count; slot++) {
    patch->slots[end] = *slot;
    end += (patch->roles[*slot] == role) & ((known->sides[*slot] & side) != 0);
  }
  patch->starts[part + 1] = end;
  dpp_rows_gather(&patch->rows, start, &known->rows, patch->slots + start,
                  (dpp_span){end - start, role == CENTER});
}

/* Moves the copy from before the change along x, out of the other's reach. */
static void set_apart(const dpp_patch *patch, double rcut) {
  double low = INFINITY, high = -INFINITY;
  for (int row = 0; row < patch->starts[DPP_PART_COUNT]; row++) {
    const double x = *dpp_position(&patch->rows, row);
    low = x < low ? x : low;
    high = x > high ? x : high;
  }
  const double shift = copysign(ceil(high - low + 2 * rcut), -low - high);
  for (int part = 0; part < DPP_PART_COUNT; part++)
    for (int row = patch->starts[part]; !is_after(part) && row < patch->starts[part + 1]; row++)
      *dpp_position(&patch->rows, row) += shift;
}

bool dpp_patch_cut(dpp_patch *patch, const dpp_known_atoms *known, const dpp_change *change,
                   double rcut, int most_centers) {
  const double reach = rcut + MARGIN;
  search found = {patch, known, reach * reach, 0, 0, 0};
  for (int c = 0; c < change->count && found.center_count <= most_centers; c++)
    if (!repeats_a_place(known, change, c))
      dpp_known_visit_near(known, dpp_position(&known->rows, change->slots[c]), 2 * reach,
                           give_role, &found);
  const bool is_small = found.center_count <= most_centers;
  const int taken = is_small && found.center_count > 0 ? found.near_count : 0;
  for (int part = 0; part < DPP_PART_COUNT; part++)
    fill_part(patch, known, part, is_after(part) || known->has_forces ? taken : 0);
  if (taken > 0 && known->has_forces) set_apart(patch, rcut);
  clear_totals(patch);
  /* Not the second copy's, so that the total remains the sum of the known energies. */
  patch->energy_change = -found.energy_before;
  for (int n = 0; n < found.near_count; n++) patch->roles[patch->near[n]] = NO_ROLE;
  return is_small;
}

static void add_tensor(double to[3][3], double factor, const void *tensor) {
  const double *from = tensor;
  for (int i = 0; i < 9; i++) to[i / 3][i % 3] += factor * from[i];
}

static void sum_totals(dpp_patch *patch, const dpp_known_atoms *known) {
  for (int row = 0; row < patch->starts[DPP_CENTERS_BEFORE]; row++)
    patch->energy_change += patch->energies[row];
  for (int part = 0; known->has_virial && part < DPP_PART_COUNT; part++)
    for (int row = patch->starts[part]; row < patch->starts[part + 1]; row++)
      add_tensor(patch->virial_change, is_after(part) ? 1 : -1, patch->virials[row]);
}

bool dpp_patch_evaluate(dpp_patch *patch, const dpp_known_atoms *known, dpf_engine *engine,
                        const dpf_frame *whole, dpf_result *told) {
  const int center_count = dpp_patch_center_count(patch), count = patch->starts[DPP_PART_COUNT];
  *told = (dpf_result){.forces = *patch->forces,
                       .force_scale = 1,
                       .atom_energies = patch->energies,
                       .atom_virials = known->has_virial ? **patch->virials : NULL};
  if (center_count == 0) return true;
  dpf_exclusions exclusions = whole->exclusions ? *whole->exclusions : (dpf_exclusions){0};
  dpf_frame frame = {
      .atoms = {.owned_count = center_count, .count = count, .id_size = whole->atoms.id_size},
      .fparam = whole->fparam,
      .charge_spin = whole->charge_spin,
      .exclusions = whole->exclusions ? &exclusions : NULL};
  dpp_frame_from_rows(&patch->rows, &frame, &exclusions);
  memset(patch->forces, 0, count * sizeof *patch->forces);
  dpf_error unused;
  if (dpf_evaluate(engine, 0, &frame, told, &unused) != DPF_OK) return false;
  if (told->closest_centre >= patch->starts[DPP_CENTERS_BEFORE]) told->closest_distance = 0;
  told->closest_centre = patch->slots[told->closest_centre];
  sum_totals(patch, known);
  return true;
}

/* `places` takes slots to the arrays' rows, or is NULL. */
static void apply(const dpp_patch *patch, const int *places, double *forces, double scale,
                  double *energies) {
  for (int part = 0; part < (forces ? DPP_PART_COUNT : DPP_CENTERS_BEFORE); part++)
    for (int row = patch->starts[part]; row < patch->starts[part + 1]; row++) {
      const int to = places ? places[patch->slots[row]] : patch->slots[row];
      if (to < 0) continue;
      for (int c = 0; forces && c < 3; c++)
        forces[3 * (size_t)to + c] += (is_after(part) ? scale : -scale) * patch->forces[row][c];
      if (energies && part == DPP_CENTERS_AFTER) energies[to] = patch->energies[row];
    }
}

void dpp_patch_apply_to_known(const dpp_patch *patch, dpp_known_atoms *known) {
  apply(patch, NULL, known->has_forces ? *known->forces : NULL, 1, known->energies);
  known->energy += patch->energy_change;
  add_tensor(known->virial, 1, patch->virial_change);
}

void dpp_patch_apply_to_result(const dpp_patch *patch, const dpp_known_atoms *known,
                               bool energy_only, dpf_result *result) {
  apply(patch, known->places, energy_only ? NULL : result->forces, result->force_scale,
        result->atom_energies);
  result->energy += patch->energy_change;
  add_tensor(result->virial, 1, patch->virial_change);
}
