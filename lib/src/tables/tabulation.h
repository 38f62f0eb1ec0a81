/* What the table builder's files share: one embedding as the tables see it. */
#ifndef DPF_TABLES_TABULATION_H
#define DPF_TABLES_TABULATION_H

#include "model/embedding.h"
#include "tables/sensitivity.h"
#include "tables/tables.h"

/* What one neighbor's table error may cost. With some 200 terms in each force, the sums stay
 * several times below the tolerances in docs/accuracy.md. */
typedef struct {
  double force;    /* eV/A, at 1 A or less; it falls as 1 / r, since far neighbors are many */
  double energy;   /* eV */
  double relative; /* of |G|: the floor at close range, where forces are huge */
  double of_poly;  /* of |G|: the only limit on a piecewise polynomial */
  double largest_inverse_r;
  double rounding; /* of |G|: how far a spline may stray from a table in float32, if at all */
} dpf_error_budget;

typedef struct {
  const dpf_part_tables *tables;
  const dpf_error_budget *budget;
  dpf_embedder embedder;
  double avg, std; /* the embedding's input is (x - avg) / std */
  double factor;   /* multiplies G */
  double *scratch; /* the embedding's */
  double *g;       /* [tables->width] */
} dpf_tabulation;

/* The columns of the tables that the part's own G fills. */
static inline double *dpf_own_columns(const dpf_part_tables *tables, double *vector) {
  return vector + (tables->width - tables->part->width);
}

/* Returns `g`, with the gate applied for this w. */
static inline const double *dpf_tabulated(const dpf_tabulation *self, double x, double weight) {
  const double *plain = dpf_embed(&self->embedder, (x - self->avg) / self->std, self->scratch);
  const double *gate = self->embedder.gate;
  double *g = dpf_own_columns(self->tables, self->g);
  for (int m = 0; m < self->tables->part->width; m++)
    g[m] = self->factor * plain[m] * (gate ? 1 + gate[m] * weight : 1);
  return self->g;
}

/* Fills the pair's spline, pivot and slope correction. DPF_ERROR_UNSUPPORTED, with no message, if G
 * is too rough. */
dpf_status dpf_fit_pair_spline(const dpf_tabulation *tabulation, dpf_sensitivity sensitivity,
                               dpf_pair_table *pair, dpf_error *error);

#endif
