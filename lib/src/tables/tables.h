/* A model's descriptor as tables, for the kinds in use. The CPU and GPU back ends run on these.
 *
 * Here every part makes a T of 4 x width, and its entries are T' T[:, :axis]. A part that is not
 * DPF_ANGULAR gets a first column that is always (1, 0, 0, 0), and an axis of 1. Then
 *   T = constants + sum over kinds of (empty slots) empty_row (x) empty_g + the neighbours' terms,
 * and a part's route says how to find those. */
#ifndef DPF_TABLES_TABLES_H
#define DPF_TABLES_TABLES_H

#include "base/error.h"
#include "formulas/neighbor_geometry.h"
#include "model/active_types.h"
#include "model/model.h"
#include "tables/piecewise_poly.h"
#include "tables/slope_correction.h"
#include "tables/spline_fit.h"

DPF_BEGIN_C

typedef enum {
  /* G / divisor is a B-spline in dpf_spline_argument. A neighbour adds basis_k R to moment k of its
   * pair of kinds, and T takes the sum of moment[k] (x) coefficient[k]. The coefficients for close
   * contact, which few atoms reach, come last. */
  DPF_BY_MOMENTS,
  /* G is a curve of s, times 1 + gate w. After any attention, T takes R (x) G / divisor. */
  DPF_BY_SLOTS,
  /* Each unordered pair of seen neighbours adds theta curve(theta) to T's first row. So does each
   * with itself. Two distinct neighbours of one kind count twice. */
  DPF_BY_TRIPLETS
} dpf_route;

/* How a centre of one kind sees neighbours of another. Vectors are [width]. */
typedef struct {
  dpf_normaliser normaliser;
  /* An excluded neighbour is not seen. Its normaliser has scale 0, and it adds R (x) masked_g. A
   * spline covers that case too, by being constant. */
  bool seen;
  double *masked_g;
  /* The empty slots number this, less the neighbours of this kind or, where kinds share slots,
   * less all neighbours. */
  int slots;
  double empty_row[4], *empty_g;

  dpf_spline spline;
  /* Slopes come from differences of the gradients by nearby moments, which loses digits.
   * Subtracting the pivot from every coefficient on the way back, and treating it as one more,
   * keeps them. */
  double *pivot;
  dpf_ripple ripple; /* only in mixed precision */

  int curve;    /* of a seen pair. With DPF_BY_TRIPLETS, for two neighbours of these kinds. */
  double *gate; /* zeros if the model has none */
} dpf_pair_table;

typedef struct {
  const dpf_descriptor *part;
  dpf_route route;
  int width, axis;
  int first_input;       /* of the fitting net */
  double argument_shift; /* for dpf_spline_argument */
  bool has_ripples;      /* some pair's has terms */
  dpf_pair_table *pairs; /* [centre kind][neighbour kind] */
  double *constants;     /* [centre kind][width][4] */
  bool has_constants;    /* some are not 0 */
  int curve_count;
  dpf_curve *curves;
} dpf_part_tables;

typedef struct {
  int kind_count, part_count;
  /* The tables reach this 1 / r. Closer pairs are coincident or, in mixed precision, need double.
   */
  double largest_inverse_r;
  dpf_part_tables parts[DPF_MAX_PARTS];
  dpf_pool memory;
} dpf_tables;

/* The tables never depend on a frame. Free them whatever the status. */
dpf_status dpf_tables_build(const dpf_model *model, const dpf_kinds *kinds, dpf_precision precision,
                            dpf_tables *tables, dpf_error *error);
void dpf_tables_free(dpf_tables *tables);

/* The first fitting layer's weight from a part's entry [m][a] to output n. The entries [m][a] and
 * [a][m] are equal, so both weights go to the one with m > a, and m < a need not be formed. */
DPF_INLINE double dpf_folded_weight(const dpf_layer *first, const dpf_part_tables *tables, int m,
                                    int a, int n) {
  const double *column = first->weights + (size_t)tables->first_input * first->outputs + n;
  const size_t stride = first->outputs;
  const int axis = tables->axis;
  if (tables->part->form != DPF_ANGULAR) return m == 0 ? 0 : column[(m - 1) * stride];
  if (m < a) return 0;
  const double weight = column[(m * axis + a) * stride];
  return m == a || m >= axis ? weight : weight + column[(a * axis + m) * stride];
}

DPF_END_C

#endif
