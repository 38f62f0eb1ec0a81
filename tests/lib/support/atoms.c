#include "support/atoms.h"

sample new_sample(int count) {
  sample atoms = {.owned_count = count,
                  .count = count,
                  .x = zeros(count, sizeof(vector)),
                  .types = zeros(count, sizeof(int)),
                  .ids = zeros(count, sizeof(int32_t)),
                  .owners = zeros(count, sizeof(int))};
  for (int i = 0; i < count; i++) {
    atoms.ids[i] = FIRST_ID + i;
    atoms.owners[i] = i;
  }
  return atoms;
}

/* Room for `count` atoms, with the cell and fparam of `from`. */
static sample like(const sample *from, int count) {
  sample atoms = new_sample(count);
  memcpy(atoms.cell, from->cell, sizeof atoms.cell);
  atoms.fparam = from->fparam;
  atoms.aparam_count = from->aparam_count;
  atoms.aparam = zeros((size_t)count * from->aparam_count, sizeof(double));
  return atoms;
}

static void place_image(sample *to, int place, const sample *from, int atom, const int shift[3]) {
  for (int c = 0; c < 3; c++) {
    to->x[place][c] = from->x[atom][c];
    for (int v = 0; v < 3; v++) to->x[place][c] += shift[v] * from->cell[v][c];
  }
  to->types[place] = from->types[atom];
  for (int p = 0; p < from->aparam_count; p++)
    to->aparam[place * from->aparam_count + p] = from->aparam[atom * from->aparam_count + p];
}

sample pick_atoms(const sample *from, const int *indices, int count) {
  sample atoms = like(from, count);
  for (int i = 0; i < count; i++) {
    place_image(&atoms, i, from, indices[i], (int[3]){0});
    atoms.ids[i] = from->ids[indices[i]];
  }
  return atoms;
}

sample replicate(const sample *from, const int copies[3]) {
  sample atoms = like(from, from->owned_count * copies[0] * copies[1] * copies[2]);
  for (int i = 0; i < atoms.count; i++) {
    const int copy = i / from->owned_count;
    const int shift[3] = {copy % copies[0], copy / copies[0] % copies[1],
                          copy / copies[0] / copies[1]};
    place_image(&atoms, i, from, i % from->owned_count, shift);
  }
  for (int v = 0; v < 3; v++)
    for (int c = 0; c < 3; c++) atoms.cell[v][c] *= copies[v];
  return atoms;
}

static double dot(const vector a, const vector b) {
  return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

/* Where ghosts are needed along one lattice vector, in units of it. */
typedef struct {
  vector reciprocal;
  double low, high;
} slab;

static slab slab_along(const sample *atoms, int v, double reach) {
  const double *a = atoms->cell[(v + 1) % 3], *b = atoms->cell[(v + 2) % 3];
  const vector normal = {a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2],
                         a[0] * b[1] - a[1] * b[0]};
  slab result = {.low = INFINITY, .high = -INFINITY};
  for (int c = 0; c < 3; c++) result.reciprocal[c] = normal[c] / dot(normal, atoms->cell[v]);
  const double margin = reach * sqrt(dot(result.reciprocal, result.reciprocal));
  for (int i = 0; i < atoms->owned_count; i++) {
    result.low = fmin(result.low, dot(atoms->x[i], result.reciprocal) - margin);
    result.high = fmax(result.high, dot(atoms->x[i], result.reciprocal) + margin);
  }
  return result;
}

/* Returns the number of atoms with their ghosts. With `to` NULL, only counts. */
static int place_ghosts(sample *to, const sample *from, const slab slabs[3]) {
  int count = from->owned_count;
  for (int i = 0; i < from->owned_count; i++) {
    int first[3], last[3], shift[3];
    for (int v = 0; v < 3; v++) {
      first[v] = (int)ceil(slabs[v].low - dot(from->x[i], slabs[v].reciprocal));
      last[v] = (int)floor(slabs[v].high - dot(from->x[i], slabs[v].reciprocal));
    }
    for (shift[0] = first[0]; shift[0] <= last[0]; shift[0]++)
      for (shift[1] = first[1]; shift[1] <= last[1]; shift[1]++)
        for (shift[2] = first[2]; shift[2] <= last[2]; shift[2]++) {
          const int place = shift[0] || shift[1] || shift[2] ? count++ : i;
          if (!to) continue;
          place_image(to, place, from, i, shift);
          to->ids[place] = from->ids[i];
          to->owners[place] = i;
        }
  }
  return count;
}

sample replicate_to(const sample *from, int count) {
  int copies[3] = {1, 1, 1};
  for (int v = 0; from->count * copies[0] * copies[1] * copies[2] < count; v++) copies[v % 3]++;
  return replicate(from, copies);
}

sample with_ghosts(const sample *from, double reach) {
  slab slabs[3];
  for (int v = 0; v < 3; v++) slabs[v] = slab_along(from, v, reach);
  sample atoms = like(from, place_ghosts(NULL, from, slabs));
  atoms.owned_count = from->owned_count;
  place_ghosts(&atoms, from, slabs);
  return atoms;
}

void shake(sample *atoms, double step) {
  vector *moves = zeros(atoms->owned_count, sizeof(vector));
  for (int i = 0; i < atoms->count; i++)
    for (int c = 0; c < 3; c++) {
      if (i < atoms->owned_count) moves[i][c] = random_between(-step, step);
      atoms->x[i][c] += moves[atoms->owners[i]][c];
    }
}

static double squared_distance(const vector a, const vector b) {
  const vector d = {b[0] - a[0], b[1] - a[1], b[2] - a[2]};
  return dot(d, d);
}

void scale_cell(sample *cell, double factor) {
  for (int v = 0; v < 3 * cell->owned_count; v++) cell->x[v / 3][v % 3] *= factor;
  for (int v = 0; v < 9; v++) cell->cell[v / 3][v % 3] *= factor;
}

float *narrowed_positions(const sample *atoms) {
  float *narrow = zeros(atoms->count, sizeof(float[3]));
  for (int v = 0; v < 3 * atoms->count; v++) narrow[v] = (float)atoms->x[v / 3][v % 3];
  for (int v = 0; v < 3 * atoms->count; v++) atoms->x[v / 3][v % 3] = narrow[v];
  return narrow;
}

test_list *new_list(int owned_count) {
  test_list *list = zeros(1, sizeof *list);
  list->centers = random_order(owned_count);
  list->row_lengths = zeros(owned_count, sizeof(int));
  list->rows = zeros(owned_count, sizeof(int *));
  list->view =
      (dpf_list){owned_count, list->centers, list->row_lengths, (const int *const *)list->rows, 0};
  return list;
}

test_list *list_within(const sample *atoms, double reach) {
  test_list *list = new_list(atoms->owned_count);
  const int *order = random_order(atoms->count);
  vector *shuffled = zeros(atoms->count, sizeof(vector));
  for (int n = 0; n < atoms->count; n++) memcpy(shuffled[n], atoms->x[order[n]], sizeof(vector));
  int *row = zeros(atoms->count, sizeof *row);
  for (int i = 0; i < atoms->owned_count; i++) {
    int length = 0;
    for (int n = 0; n < atoms->count; n++)
      if (squared_distance(atoms->x[i], shuffled[n]) <= reach * reach && order[n] != i)
        row[length++] = order[n];
    list->row_lengths[i] = length;
    list->rows[i] = copy_of(row, length, sizeof *row);
  }
  return list;
}

dpf_frame frame_of(const sample *atoms, const test_list *list) {
  return (dpf_frame){.atoms = {.owned_count = atoms->owned_count,
                               .count = atoms->count,
                               .positions = atoms->x,
                               .types = atoms->types,
                               .ids = atoms->ids,
                               .id_size = sizeof *atoms->ids,
                               .list = list ? &list->view : NULL},
                     .skin = SKIN,
                     .fparam = atoms->fparam,
                     .aparam = atoms->aparam,
                     .owners = atoms->owners};
}

dpf_cell cell_of(const sample *atoms) {
  dpf_cell cell = {.count = atoms->owned_count,
                   .positions = (const double *)atoms->x,
                   .types = atoms->types,
                   .skin = SKIN,
                   .fparam = atoms->fparam,
                   .aparam = atoms->aparam};
  memcpy(cell.vectors, atoms->cell, sizeof cell.vectors);
  return cell;
}

void bring_close(const sample *atoms, int atom, double distance) {
  for (int c = 0; c < 3; c++) atoms->x[atom][c] = atoms->x[atom - 1][c] + distance / sqrt(3);
}
