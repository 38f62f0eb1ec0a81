#include "host/exclusions.h"

#include "formulas/exclusions.h"

/* Returns the row's new length. */
static int drop_from_row(dpf_pair_test test, int center, int *row, int length) {
  const dpf_labels own = test.labels[center];
  int kept = 0;
  for (int e = 0; e < length; e++) {
    const int other = row[kept] = row[e];
    kept += !dpf_is_excluded(&test, own, test.labels[other]);
  }
  return kept;
}

dpf_status dpf_drop_excluded(dpf_candidates *candidates, const dpf_frame *frame, int type_count,
                             dpf_buffer *labels, dpf_error *error) {
  DPF_TRY(dpf_reserve(labels, (size_t)frame->atoms.count, sizeof(dpf_labels), error));
  dpf_labels *by_atom = labels->data;
  for (int i = 0; i < frame->atoms.count; i++) by_atom[i] = dpf_labels_of(frame, type_count, i);
  const dpf_exclusions *given = frame->exclusions;
  const dpf_pair_test test = {by_atom, given->type_pairs, given->rules, type_count,
                              given->rule_count};
  int *lengths = candidates->row_lengths.data, **rows = candidates->rows.data;
#pragma omp parallel for num_threads(candidates->thread_count > 0 ? candidates->thread_count : 1)
  for (int i = 0; i < frame->atoms.owned_count; i++)
    lengths[i] = drop_from_row(test, i, rows[i], lengths[i]);
  return DPF_OK;
}
