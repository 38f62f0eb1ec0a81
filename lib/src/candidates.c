#include "candidates.h"

#include "columns.h"

typedef struct {
  uint64_t key;
  int index;
} placed_atom;

static int compare_placed(const void *left, const void *right) {
  const placed_atom *a = left, *b = right;
  return a->key != b->key ? (a->key > b->key) - (a->key < b->key) : a->index - b->index;
}

static dpf_status sort_into_columns(dpf_candidates *self, const dpf_site *sites, int count,
                                    double reach, dpf_error *error) {
  DPF_TRY(dpf_reserve(&self->placed, (size_t)count, sizeof(placed_atom), error));
  DPF_TRY(dpf_reserve(&self->column_keys, (size_t)count, sizeof(uint64_t), error));
  placed_atom *placed = self->placed.data;
  uint64_t *keys = self->column_keys.data;
  for (int i = 0; i < count; i++) placed[i] = (placed_atom){dpf_column_key(sites[i].x, reach), i};
  qsort(placed, (size_t)count, sizeof *placed, compare_placed);
  for (int p = 0; p < count; p++) keys[p] = placed[p].key;
  return DPF_OK;
}

/* Puts one centre's row after the `used` entries that there are. */
static dpf_status append_row(dpf_candidates *self, const dpf_site *sites, int count, int centre,
                             double reach, size_t *used, dpf_error *error) {
  const placed_atom *placed = self->placed.data;
  const uint64_t *keys = self->column_keys.data;
  for (int run = 0; run < DPF_COLUMN_RUNS; run++) {
    const int begin = dpf_column_run_bound(keys, count, sites[centre].x, reach, run, 0);
    const int end = dpf_column_run_bound(keys, count, sites[centre].x, reach, run, 1);
    DPF_TRY(dpf_reserve(&self->entries, *used + (size_t)(end - begin), sizeof(int), error));
    int *entries = self->entries.data;
    for (int p = begin; p < end; p++) {
      const int other = placed[p].index;
      double d[3];
      if (other != centre && dpf_separation(&sites[centre], &sites[other], d) <= reach * reach)
        entries[(*used)++] = other;
    }
  }
  return DPF_OK;
}

dpf_status dpf_find_candidates(dpf_candidates *candidates, const dpf_site *sites, int owned_count,
                               int count, double reach, dpf_error *error) {
  DPF_TRY(sort_into_columns(candidates, sites, count, reach, error));
  DPF_TRY(dpf_reserve(&candidates->centres, (size_t)owned_count, sizeof(int), error));
  DPF_TRY(dpf_reserve(&candidates->row_lengths, (size_t)owned_count, sizeof(int), error));
  DPF_TRY(dpf_reserve(&candidates->rows, (size_t)owned_count, sizeof(int *), error));
  int *centres = candidates->centres.data, *row_lengths = candidates->row_lengths.data;
  size_t used = 0;
  for (int i = 0; i < owned_count; i++) {
    const size_t start = used;
    DPF_TRY(append_row(candidates, sites, count, i, reach, &used, error));
    centres[i] = i;
    row_lengths[i] = (int)(used - start);
  }
  const int **rows = candidates->rows.data;
  for (int i = 0; i < owned_count; i++)
    rows[i] = i == 0 ? candidates->entries.data : rows[i - 1] + row_lengths[i - 1];
  candidates->list = (dpf_list){owned_count, centres, row_lengths, rows, 0};
  return DPF_OK;
}

void dpf_candidates_free(dpf_candidates *candidates) {
  free(candidates->centres.data);
  free(candidates->row_lengths.data);
  free(candidates->rows.data);
  free(candidates->entries.data);
  free(candidates->placed.data);
  free(candidates->column_keys.data);
}
