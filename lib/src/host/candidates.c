#include "host/candidates.h"

#include "base/float_traps.h"

#include "formulas/columns.h"

typedef struct {
  uint64_t *keys;
  int *indices;
} ordering;

typedef struct {
  const dpf_site *sites;
  int owned_count, count;
  dpf_joined joined;
  double reach;
  ordering sorted, spare;
} columns;

/* One pass of a radix sort. False, with `to` untouched, if all keys have the same byte there. */
static bool deal_by_byte(ordering from, ordering to, int count, int shift) {
  int starts[256] = {0};
  for (int i = 0; i < count; i++) starts[from.keys[i] >> shift & 255]++;
  for (int byte = 0, start = 0; byte < 256; byte++) {
    const int size = starts[byte];
    if (size == count) return false;
    starts[byte] = start;
    start += size;
  }
  for (int i = 0; i < count; i++) {
    const int place = starts[from.keys[i] >> shift & 255]++;
    to.keys[place] = from.keys[i];
    to.indices[place] = from.indices[i];
  }
  return true;
}

static ordering from_place(ordering all, int place) {
  return (ordering){all.keys + place, all.indices + place};
}

/* A frame's share of the ordering, which holds them one after another. */
static dpf_run places_of(const columns *all, int frame) {
  const dpf_run owned = dpf_run_of_frame(&all->joined, frame, false),
                ghosts = dpf_run_of_frame(&all->joined, frame, true);
  return (dpf_run){ghosts.begin - all->owned_count + owned.begin,
                   ghosts.end - all->owned_count + owned.end};
}

/* Sorts these places, which hold the atoms' indices. */
static void sort_into_columns(const columns *all, dpf_run places) {
  const int count = places.end - places.begin;
  const ordering home = from_place(all->sorted, places.begin);
  ordering sorted = home, spare = from_place(all->spare, places.begin);
  for (int i = 0; i < count; i++)
    sorted.keys[i] = dpf_column_key(all->sites[sorted.indices[i]].x, all->reach);
  for (int shift = 0; shift < 2 * DPF_COLUMN_BITS + DPF_COLUMN_X_BITS; shift += 8) {
    if (!deal_by_byte(sorted, spare, count, shift)) continue;
    const ordering dealt = spare;
    spare = sorted;
    sorted = dealt;
  }
  if (sorted.keys == home.keys) return;
  memcpy(home.keys, sorted.keys, count * sizeof *home.keys);
  memcpy(home.indices, sorted.indices, count * sizeof *home.indices);
}

static void sort_frame(const columns *all, int frame) {
  const dpf_run places = places_of(all, frame);
  int *next = all->sorted.indices + places.begin;
  for (int ghosts = 0; ghosts < 2; ghosts++) {
    const dpf_run atoms = dpf_run_of_frame(&all->joined, frame, ghosts);
    for (int i = atoms.begin; i < atoms.end; i++) *next++ = i;
  }
  sort_into_columns(all, places);
}

static dpf_status sort_all(columns *all, int threads, dpf_buffer *buffer, dpf_error *error) {
  const size_t count = all->count;
  DPF_TRY(dpf_reserve(buffer, 2 * count, sizeof(uint64_t) + sizeof(int), error));
  uint64_t *keys = buffer->data;
  all->sorted = (ordering){keys, (int *)(keys + 2 * count)};
  all->spare = from_place(all->sorted, all->count);
  if (all->joined.frame_count <= 1) {
    for (int i = 0; i < all->count; i++) all->sorted.indices[i] = i;
    sort_into_columns(all, (dpf_run){0, all->count});
    return DPF_OK;
  }
#pragma omp parallel for num_threads(threads)
  for (int frame = 0; frame < all->joined.frame_count; frame++) {
    const fenv_t traps = dpf_suspend_traps();
    sort_frame(all, frame);
    dpf_restore_traps(&traps);
  }
  return DPF_OK;
}

/* As if the center's frame were the only one. */
static columns seen_from(columns all, int center) {
  if (all.joined.frame_count <= 1) return all;
  const dpf_run places = places_of(&all, all.joined.frames[center]);
  all.sorted = from_place(all.sorted, places.begin);
  all.count = places.end - places.begin;
  return all;
}

/* Puts one center's row after the `used` entries that there are. It does not branch on the
 * distance, which is unpredictable. False if memory has run out. */
static bool append_row(columns all, int center, dpf_buffer *entries, size_t *used) {
  const dpf_site own = all.sites[center];
  int bounds[DPF_COLUMN_RUNS][2];
  size_t most = 0;
  for (int run = 0; run < DPF_COLUMN_RUNS; run++) {
    for (int side = 0; side < 2; side++)
      bounds[run][side] =
          dpf_column_run_bound(all.sorted.keys, all.count, own.x, all.reach, run, side);
    most += bounds[run][1] - bounds[run][0];
  }
  if (dpf_reserve(entries, *used + most, sizeof(int), NULL) != DPF_OK) return false;
  int *first = entries->data, *next = first + *used;
  for (int run = 0; run < DPF_COLUMN_RUNS; run++)
    for (int p = bounds[run][0], end = bounds[run][1]; p < end; p++) {
      const int other = *next = all.sorted.indices[p];
      double d[3];
      next +=
          (other != center) & (dpf_separation(&own, &all.sites[other], d) <= all.reach * all.reach);
    }
  *used = next - first;
  return true;
}

static bool find_rows(const dpf_candidates *self, const columns *all, int begin, int end,
                      dpf_buffer *entries) {
  int *centers = self->centers.data, *row_lengths = self->row_lengths.data;
  size_t used = 0;
  for (int i = begin; i < end; i++) {
    const size_t start = used;
    if (!append_row(seen_from(*all, i), i, entries, &used)) return false;
    centers[i] = i;
    row_lengths[i] = (int)(used - start);
  }
  const int **rows = self->rows.data;
  for (int i = begin; i < end; i++)
    rows[i] = i == begin ? entries->data : rows[i - 1] + row_lengths[i - 1];
  return true;
}

static int threads_of(const dpf_candidates *self) {
  return self->thread_count > 0 ? self->thread_count : 1;
}

dpf_status dpf_find_candidates(dpf_candidates *candidates, const dpf_site *sites, int owned_count,
                               int count, double reach, dpf_error *error) {
  const int threads = threads_of(candidates);
  if (!candidates->entries) candidates->entries = calloc(threads, sizeof *candidates->entries);
  if (!candidates->entries) return DPF_OUT_OF_MEMORY(error);
  columns all = {.sites = sites,
                 .owned_count = owned_count,
                 .count = count,
                 .joined = candidates->joined,
                 .reach = reach};
  DPF_TRY(sort_all(&all, threads, &candidates->columns, error));
  DPF_TRY(dpf_reserve(&candidates->centers, (size_t)owned_count, sizeof(int), error));
  DPF_TRY(dpf_reserve(&candidates->row_lengths, (size_t)owned_count, sizeof(int), error));
  DPF_TRY(dpf_reserve(&candidates->rows, (size_t)owned_count, sizeof(int *), error));
  bool ok = true;
#pragma omp parallel for reduction(& : ok) num_threads(threads)
  for (int t = 0; t < threads; t++) {
    const fenv_t traps = dpf_suspend_traps();
    ok &= find_rows(candidates, &all, (int)((int64_t)owned_count * t / threads),
                    (int)((int64_t)owned_count * (t + 1) / threads), &candidates->entries[t]);
    dpf_restore_traps(&traps);
  }
  if (!ok) return DPF_OUT_OF_MEMORY(error);
  candidates->list = (dpf_list){owned_count, candidates->centers.data, candidates->row_lengths.data,
                                candidates->rows.data, 0};
  return DPF_OK;
}

void dpf_candidates_free(dpf_candidates *candidates) {
  for (int t = 0; candidates->entries && t < threads_of(candidates); t++)
    free(candidates->entries[t].data);
  free(candidates->entries);
  free(candidates->centers.data);
  free(candidates->row_lengths.data);
  free(candidates->rows.data);
  free(candidates->columns.data);
}
