#include "trials/atom_rows.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/gather.h"

#define ROUNDING 1e-12 /* A */

dpp_atom_rows dpp_rows_of_frame(const dpf_frame *frame, int aparam_count) {
  static const dpf_exclusions none = {0};
  const dpf_exclusions *exclusions = frame->exclusions ? frame->exclusions : &none;
  const dpf_atoms *atoms = &frame->atoms;
  const size_t id_size = atoms->id_size;
  dpp_atom_rows rows = {
      {(char *)atoms->positions, (char *)atoms->types, (char *)atoms->ids,
       (char *)exclusions->groups, (char *)exclusions->molecules, (char *)frame->aparam},
      {sizeof(double[3]), sizeof(int), id_size, sizeof(int), id_size,
       aparam_count * sizeof(double)}};
  for (int c = 0; c < DPP_COLUMN_COUNT; c++)
    if (!rows.columns[c]) rows.widths[c] = 0;
  return rows;
}

void dpp_frame_from_rows(const dpp_atom_rows *rows, dpf_frame *frame, dpf_exclusions *exclusions) {
  frame->atoms.positions = rows->columns[DPP_POSITIONS];
  frame->atoms.types = (const int *)rows->columns[DPP_TYPES];
  frame->atoms.ids = rows->columns[DPP_IDS];
  frame->aparam = (const double *)rows->columns[DPP_APARAM];
  exclusions->groups = (const int *)rows->columns[DPP_GROUPS];
  exclusions->molecules = rows->columns[DPP_MOLECULES];
}

bool dpp_rows_create(dpp_atom_rows *rows, const dpp_atom_rows *like, size_t capacity) {
  bool ok = true;
  for (int c = 0; c < DPP_COLUMN_COUNT; c++) {
    rows->widths[c] = like->widths[c];
    rows->columns[c] = like->widths[c] ? malloc(capacity * like->widths[c]) : NULL;
    ok &= rows->columns[c] || !like->widths[c];
  }
  return ok;
}

void dpp_rows_free(dpp_atom_rows *rows) {
  for (int c = 0; c < DPP_COLUMN_COUNT; c++) free(rows->columns[c]);
  *rows = (dpp_atom_rows){0};
}

static bool has_column(const dpp_atom_rows *rows, int column, dpp_span span) {
  return rows->widths[column] && (span.owned || column != DPP_APARAM);
}

static char *entry(const dpp_atom_rows *rows, int column, int row) {
  return rows->columns[column] + row * rows->widths[column];
}

void dpp_rows_copy(const dpp_atom_rows *to, int to_row, const dpp_atom_rows *from, int from_row,
                   dpp_span span) {
  for (int c = 0; c < DPP_COLUMN_COUNT; c++)
    if (has_column(to, c, span))
      memcpy(entry(to, c, to_row), entry(from, c, from_row), span.count * to->widths[c]);
}

void dpp_rows_gather(const dpp_atom_rows *to, int to_row, const dpp_atom_rows *from,
                     const int *from_rows, dpp_span span) {
  for (int c = 0; c < DPP_COLUMN_COUNT; c++) {
    if (!has_column(to, c, span)) continue;
    char *first = entry(to, c, to_row);
    const char *source = from->columns[c];
    /* The usual widths are spelled out, so that no row takes a call. */
    if (c == DPP_POSITIONS) dpp_gather(first, source, from_rows, span.count, sizeof(double[3]));
    else if (to->widths[c] == sizeof(int))
      dpp_gather(first, source, from_rows, span.count, sizeof(int));
    else dpp_gather(first, source, from_rows, span.count, to->widths[c]);
  }
}

static bool within_rounding(const double *a, const double *b, int count) {
  for (int i = 0; i < count; i++)
    if (!(fabs(a[i] - b[i]) <= ROUNDING)) return false;
  return true;
}

bool dpp_rows_agree(const dpp_atom_rows *a, int a_row, const dpp_atom_rows *b, int b_row,
                    dpp_span span) {
  for (int c = 0; c < DPP_COLUMN_COUNT; c++) {
    if (!has_column(a, c, span) ||
        memcmp(entry(a, c, a_row), entry(b, c, b_row), span.count * a->widths[c]) == 0)
      continue;
    if (c != DPP_POSITIONS ||
        !within_rounding(dpp_position(a, a_row), dpp_position(b, b_row), 3 * span.count))
      return false;
  }
  return true;
}
