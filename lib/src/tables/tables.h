/* A model's descriptor as tables, for the active types in use. The CPU and GPU back ends run on
 * these.
 *
 * Here every part makes a T of 4 x width, and its entries are T' T[:, :axis]. A part that is not
 * DPF_ANGULAR gets a first column that is always (1, 0, 0, 0), and an axis of 1. Then
 *   T = constants + sum over active types of (empty slots) empty_row (x) empty_g + the neighbors'
 * terms, and a part's embedding method says how to find those. */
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
  /* G / divisor is a B-spline in dpf_spline_argument. A neighbor adds basis_k R to moment k of its
   * pair of active types, and T takes the sum of moment[k] (x) coefficient[k]. The coefficients for
   * close contact, which few atoms reach, come last. */
  DPF_SPLINE_MOMENTS,
  /* G is a piecewise polynomial of s, times 1 + gate w. After any attention, T takes R (x) G /
     divisor. */
  DPF_PER_NEIGHBOR,
  /* Each unordered pair of seen neighbors adds theta poly(theta) to T's first row. So does each
   * with itself. Two distinct neighbors of one active type count twice. */
  DPF_PER_TRIPLET
} dpf_embedding_method;

/* How a center of one active type sees neighbors of another. Vectors are [width]. */
typedef struct {
  dpf_normaliser normaliser;
  /* An excluded neighbor is not seen. Its normaliser has scale 0, and it adds R (x) masked_g. A
   * spline covers that case too, by being constant. */
  bool seen;
  double *masked_g;
  /* The empty slots number this, less the neighbors of this active type or, where active types
   * share slots, less all neighbors. */
  int slots;
  double empty_row[4], *empty_g;

  dpf_spline spline;
  /* Slopes come from differences of the gradients by nearby moments, which loses digits.
   * Subtracting the pivot from every coefficient on the way back, and treating it as one more,
   * keeps them. */
  double *pivot;
  dpf_slope_correction correction; /* only in mixed precision */

  int poly;     /* of a seen pair. With DPF_PER_TRIPLET, for two neighbors of these active types. */
  double *gate; /* zeros if the model has none */
} dpf_pair_table;

typedef struct {
  const dpf_descriptor *part;
  dpf_embedding_method method;
  int width, axis;
  int first_input;       /* of the fitting net */
  double argument_shift; /* for dpf_spline_argument */
  bool corrects_slopes;  /* some pair's has terms */
  dpf_pair_table *pairs; /* [active type of center][of neighbor] */
  double *constants;     /* [active type][width][4] */
  bool has_constants;    /* some are not 0 */
  int poly_count;
  dpf_piecewise_poly *polys;
} dpf_part_tables;

typedef struct {
  int active_count, part_count;
  /* The tables reach this 1 / r. Closer pairs are coincident or, in mixed precision, need double.
   */
  double largest_inverse_r;
  dpf_part_tables parts[DPF_MAX_PARTS];
  const struct dpf_dpa4c_tables *dpa4c; /* if that is the descriptor */
  dpf_pool memory;
} dpf_tables;

/* The tables never depend on a frame. Free them whatever the status. */
dpf_status dpf_tables_build(const dpf_model *model, const dpf_active_types *active_types,
                            dpf_precision precision, dpf_tables *tables, dpf_error *error);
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
