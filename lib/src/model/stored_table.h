/* Evaluates the table that a compressed model holds in place of an embedding net. */
#ifndef DPF_MODEL_STORED_TABLE_H
#define DPF_MODEL_STORED_TABLE_H

#include "model/model.h"

/* Fills `values` and `slopes`, which are [width]. */
void dpf_stored_table_evaluate(const dpf_stored_table *table, double input, double *values,
                               double *slopes);

/* -1 below the table, and row_count above it. */
int dpf_stored_table_row(const dpf_stored_table *table, double input);

/* Where a row meets the one before it. The two agree up to their second derivatives. */
typedef struct {
  double input;
  double step;  /* the wider of the two rows */
  double bulge; /* how far (2-norm) the rows stray from a smooth function */
} dpf_seam;

/* For a row from 1 to row_count - 1. */
dpf_seam dpf_stored_table_seam(const dpf_stored_table *table, int row);

#endif
