/* All that a model reads of each atom, as columns of bytes that are copied and compared alike. */
#ifndef DPP_TRIALS_ATOM_ROWS_H
#define DPP_TRIALS_ATOM_ROWS_H

#include "dpforce.h"

/* Ghosts have all but the last. */
enum { DPP_POSITIONS, DPP_TYPES, DPP_IDS, DPP_GROUPS, DPP_MOLECULES, DPP_APARAM, DPP_COLUMN_COUNT };

typedef struct {
  char *columns[DPP_COLUMN_COUNT];
  size_t widths[DPP_COLUMN_COUNT]; /* bytes in a row; 0 for a column that is absent */
} dpp_atom_rows;

static inline double *dpp_position(const dpp_atom_rows *rows, int row) {
  return (double *)rows->columns[DPP_POSITIONS] + 3 * (size_t)row;
}

/* The frame's own arrays, which must only be read. */
dpp_atom_rows dpp_rows_of_frame(const dpf_frame *frame, int aparam_count);
/* Points a frame and its exclusions at the rows. */
void dpp_frame_from_rows(const dpp_atom_rows *rows, dpf_frame *frame, dpf_exclusions *exclusions);

/* With the columns of `like`. Even after a failure, the rows need dpp_rows_free. */
bool dpp_rows_create(dpp_atom_rows *rows, const dpp_atom_rows *like, size_t capacity);
void dpp_rows_free(dpp_atom_rows *rows);

/* `count` rows, all of owned atoms or all of ghosts. */
typedef struct {
  int count;
  bool owned;
} dpp_span;

void dpp_rows_copy(const dpp_atom_rows *to, int to_row, const dpp_atom_rows *from, int from_row,
                   dpp_span span);
void dpp_rows_gather(const dpp_atom_rows *to, int to_row, const dpp_atom_rows *from,
                     const int *from_rows, dpp_span span);
/* Positions may differ by the rounding of a way to fractional coordinates and back, which Monte
 * Carlo fixes take for each trial in a triclinic box. */
bool dpp_rows_agree(const dpp_atom_rows *a, int a_row, const dpp_atom_rows *b, int b_row,
                    dpp_span span);

#endif
