/* DPA4C as the CPU and GPU back ends run it: one table of the radial functions for all types, and
 * the readout and its way back as sums that nothing else adds to. */
#ifndef DPF_TABLES_DPA4C_H
#define DPF_TABLES_DPA4C_H

#include "model/dpa4c.h"
#include "tables/tables.h"

DPF_BEGIN_C

/* With n variables, row v < n gives variable v, and row n + v the gradient by it. A row is the sum
 * of its terms, which name other rows. Levels go up and then down again. */
typedef struct {
  int *firsts; /* [2 n + 1]: each row's first term */
  dpf_readout_term *terms;
} dpf_readout_rows;

typedef struct dpf_dpa4c_tables {
  /* From 0 to rcut, as DPF_DPA4C_STRETCH spaces them. Each is a polynomial in u, from -1 to 1. */
  int piece_count;
  double *terms; /* [piece][DPF_POLY_TERMS][channels + mode_count] */
  dpf_readout_rows rows;
} dpf_dpa4c_tables;

/* Sets tables->dpa4c. */
dpf_status dpf_tabulate_dpa4c(const dpf_model *model, dpf_precision precision, dpf_tables *tables,
                              dpf_error *error);

/* Entry i of a pair's FiLM as [scale, shift, each mode][channel]. */
DPF_INLINE double dpf_film_by_channel(const dpf_dpa4c *descriptor, const double *film, int i) {
  const int channels = descriptor->channels, mode = i / channels - 2;
  return film[mode < 0 ? i : 2 * channels + i % channels * descriptor->mode_count + mode];
}

DPF_END_C

#endif
