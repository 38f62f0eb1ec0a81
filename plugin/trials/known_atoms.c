#include "trials/known_atoms.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define FARTHEST 1e9 /* A; the library refuses more */

enum { BLOCK = 128, SLOTS_IN_BUCKET = 4 };

/* ---- The grid ---- */

static bool is_valid(const double x[3]) {
  return fabs(x[0]) <= FARTHEST && fabs(x[1]) <= FARTHEST && fabs(x[2]) <= FARTHEST;
}

static int64_t cell_of(const dpp_known_atoms *known, double x) {
  const double scaled = x * known->per_cell;
  const int64_t whole = (int64_t)scaled;
  return whole - (scaled < (double)whole);
}

static int *bucket_of(const dpp_known_atoms *known, int64_t x, int64_t y, int64_t z) {
  const uint64_t odd = 0x9e3779b97f4a7c15, hash = ((x * odd + y) * odd + z) * odd;
  return &known->firsts[hash >> 32 & known->bucket_mask];
}

static int *bucket_at(const dpp_known_atoms *known, const double x[3]) {
  return bucket_of(known, cell_of(known, x[0]), cell_of(known, x[1]), cell_of(known, x[2]));
}

static void link_slot(const dpp_known_atoms *known, int slot) {
  int *first = bucket_at(known, dpp_position(&known->rows, slot));
  known->nexts[slot] = *first;
  *first = slot;
}

void dpp_known_make_grid(dpp_known_atoms *known, double rcut) {
  known->per_cell = 1 / fmax(rcut, 1);
  memset(known->firsts, -1, (known->bucket_mask + (size_t)1) * sizeof *known->firsts);
  for (int slot = 0; slot < known->count; slot++) link_slot(known, slot);
}

enum { MOST_ACROSS = 6, MOST_CELLS = MOST_ACROSS * MOST_ACROSS * MOST_ACROSS };

/* The first slots of the cells that a sphere touches. Returns how many. */
static int list_chains(const dpp_known_atoms *known, const double x[3], double radius,
                       int firsts[MOST_CELLS]) {
  int64_t low[3];
  double gaps2[3][MOST_ACROSS]; /* in cells */
  for (int c = 0; c < 3; c++) {
    low[c] = cell_of(known, x[c] - radius);
    for (int i = 0; i < MOST_ACROSS; i++) {
      const double inside = x[c] * known->per_cell - (double)(low[c] + i);
      gaps2[c][i] = pow(inside < 0 ? inside : inside > 1 ? inside - 1 : 0, 2);
    }
  }
  const double reach2 = pow(radius * known->per_cell, 2);
  int count = 0;
  for (int i = 0; i < MOST_ACROSS; i++)
    for (int j = 0; j < MOST_ACROSS; j++)
      for (int k = 0; k < MOST_ACROSS; k++) {
        firsts[count] = *bucket_of(known, low[0] + i, low[1] + j, low[2] + k);
        count += firsts[count] >= 0 && gaps2[0][i] + gaps2[1][j] + gaps2[2][k] <= reach2;
      }
  return count;
}

/* All chains advance together and with no branch, so that their waits for memory overlap. */
void dpp_known_visit_near(const dpp_known_atoms *known, const double x[3], double radius,
                          void (*visit)(void *context, int slot, double r2), void *context) {
  int chains[MOST_CELLS], near[MOST_CELLS] = {0};
  double r2[MOST_CELLS] = {0};
  for (int count = list_chains(known, x, radius, chains); count > 0;) {
    int near_count = 0, left = 0;
    for (int c = 0; c < count; c++) {
      const int slot = near[near_count] = chains[c];
      const double *y = dpp_position(&known->rows, slot);
      r2[near_count] = pow(y[0] - x[0], 2) + pow(y[1] - x[1], 2) + pow(y[2] - x[2], 2);
      near_count += r2[near_count] <= radius * radius;
      chains[left] = known->nexts[slot];
      left += chains[left] >= 0;
    }
    for (int n = 0; n < near_count; n++) visit(context, near[n], r2[n]);
    count = left;
  }
}

/* ---- Slots ---- */

static bool create(dpp_known_atoms *known, const dpp_atom_rows *like, size_t capacity) {
  dpp_known_free(known);
  size_t buckets = 1;
  while (buckets * SLOTS_IN_BUCKET < capacity) buckets *= 2;
  *known = (dpp_known_atoms){.kinds = malloc(capacity * sizeof(int)),
                             .places = malloc(capacity * sizeof(int)),
                             .sides = malloc(capacity),
                             .forces = malloc(capacity * sizeof(double[3])),
                             .energies = malloc(capacity * sizeof(double)),
                             .bucket_mask = (unsigned)(buckets - 1),
                             .firsts = malloc(buckets * sizeof(int)),
                             .nexts = malloc(capacity * sizeof(int))};
  if (!dpp_rows_create(&known->rows, like, capacity) || !known->kinds || !known->places ||
      !known->sides || !known->forces || !known->energies || !known->firsts || !known->nexts)
    return false;
  known->capacity = (int)capacity;
  return true;
}

bool dpp_known_start(dpp_known_atoms *known, const dpp_atom_rows *rows, const dpf_atoms *atoms) {
  const size_t count = atoms->count, spare = count / 16 + 512;
  const bool fits = count + spare <= (size_t)known->capacity &&
                    memcmp(known->rows.widths, rows->widths, sizeof rows->widths) == 0;
  if (count + 2 * spare > INT_MAX / 2 || !(fits || create(known, rows, count + 2 * spare)))
    return false;
  const int owned = atoms->owned_count;
  known->count = atoms->count;
  dpp_rows_copy(&known->rows, 0, rows, 0, (dpp_span){owned, true});
  dpp_rows_copy(&known->rows, owned, rows, owned, (dpp_span){atoms->count - owned, false});
  for (int slot = 0; slot < atoms->count; slot++) {
    known->kinds[slot] = slot < owned ? DPP_OWNED : DPP_GHOST;
    known->places[slot] = slot;
  }
  memset(known->sides, DPP_THROUGHOUT, count);
  memset(known->forces, 0, count * sizeof *known->forces);
  memset(known->energies, 0, count * sizeof *known->energies);
  return true;
}

void dpp_known_free(dpp_known_atoms *known) {
  dpp_rows_free(&known->rows);
  free(known->kinds);
  free(known->places);
  free(known->sides);
  free(known->forces);
  free(known->energies);
  free(known->firsts);
  free(known->nexts);
  *known = (dpp_known_atoms){0};
}

int dpp_known_add(dpp_known_atoms *known, const dpp_atom_rows *rows, int atom, bool owned) {
  if (known->count == known->capacity || !is_valid(dpp_position(rows, atom))) return -1;
  const int slot = known->count++;
  dpp_rows_copy(&known->rows, slot, rows, atom, (dpp_span){1, owned});
  known->kinds[slot] = owned ? DPP_OWNED : DPP_GHOST;
  known->places[slot] = atom;
  known->sides[slot] = DPP_AFTER;
  memset(known->forces[slot], 0, sizeof *known->forces);
  known->energies[slot] = 0;
  link_slot(known, slot);
  return slot;
}

void dpp_known_erase(dpp_known_atoms *known, int slot) {
  int *link = bucket_at(known, dpp_position(&known->rows, slot));
  while (*link != slot) link = &known->nexts[*link];
  *link = known->nexts[slot];
  known->kinds[slot] = known->places[slot] = DPP_NO_ATOM;
  while (known->count > 0 && known->kinds[known->count - 1] == DPP_NO_ATOM) known->count--;
}

void dpp_known_move(dpp_known_atoms *known, int to, int from) {
  dpp_rows_copy(&known->rows, to, &known->rows, from,
                (dpp_span){1, known->kinds[from] == DPP_OWNED});
  known->kinds[to] = known->kinds[from];
  known->places[to] = known->places[from];
  known->sides[to] = known->sides[from];
  memcpy(known->forces[to], known->forces[from], sizeof *known->forces);
  known->energies[to] = known->energies[from];
  link_slot(known, to);
  dpp_known_erase(known, from);
}

/* ---- Matching ---- */

/* If these slots hold these atoms, and none has been matched yet, matches them. */
static bool claim(const dpp_known_atoms *known, int slot, const dpp_atom_rows *rows, int atom,
                  dpp_span span) {
  if (slot + span.count > known->count) return false;
  int *places = known->places + slot, differing = 0;
  for (int i = 0; i < span.count; i++)
    differing |= places[i] ^ (span.owned ? DPP_OWNED : DPP_GHOST);
  if (differing || !dpp_rows_agree(&known->rows, slot, rows, atom, span)) return false;
  for (int i = 0; i < span.count; i++) places[i] = atom + i;
  return true;
}

/* Returns the slot, or -1. */
static int claim_anywhere(const dpp_known_atoms *known, const dpp_atom_rows *rows, int atom,
                          bool owned) {
  const double *x = dpp_position(rows, atom);
  int slot = is_valid(x) ? *bucket_at(known, x) : -1;
  while (slot >= 0 && !claim(known, slot, rows, atom, (dpp_span){1, owned}))
    slot = known->nexts[slot];
  return slot;
}

/* Most atoms follow the same one as before, so they go in blocks, which halve near a difference. */
int dpp_known_match(const dpp_known_atoms *known, const dpp_atom_rows *rows, const dpf_atoms *atoms,
                    int *unknown, int most) {
  memcpy(known->places, known->kinds, known->count * sizeof *known->places);
  int unknown_count = 0, block = BLOCK;
  for (int atom = 0, slot = 0; atom < atoms->count;) {
    const bool owned = atom < atoms->owned_count;
    const int rest = (owned ? atoms->owned_count : atoms->count) - atom;
    const dpp_span span = {block < rest ? block : rest, owned};
    if (claim(known, slot, rows, atom, span)) {
      if (block < BLOCK) block *= 2;
    } else if (block > 1) {
      block /= 2;
      continue;
    } else {
      const int found = claim_anywhere(known, rows, atom, owned);
      if (found >= 0) slot = found;
      else if (unknown_count == most) return -1;
      else unknown[unknown_count++] = atom;
    }
    atom += span.count;
    slot += span.count;
  }
  return unknown_count;
}

static bool any_gone(const int *places, int count) {
  int gone = 0;
  for (int i = 0; i < count; i++) gone |= places[i] < DPP_NO_ATOM;
  return gone;
}

int dpp_known_next_gone(const dpp_known_atoms *known, int slot) {
  while (slot + BLOCK <= known->count && !any_gone(known->places + slot, BLOCK)) slot += BLOCK;
  while (slot < known->count && !any_gone(known->places + slot, 1)) slot++;
  return slot;
}
