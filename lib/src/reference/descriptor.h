/* Plain float64 evaluation of one part of the descriptor, for one center. */
#ifndef DPF_REFERENCE_DESCRIPTOR_H
#define DPF_REFERENCE_DESCRIPTOR_H

#include "formulas/neighbor_geometry.h"
#include "reference/attention.h"

typedef struct {
  int type, atom;
  int copies; /* 1, but in a made-up neighborhood */
  double d[3], grad_d[3];
} dpf_neighbor;

typedef struct {
  const dpf_model *model;
  const dpf_descriptor *part;
  int center; /* its type */
  int count;
  dpf_neighbor *neighbors;

  /* From dpf_descriptor_forward, in its pool. */
  double *t, *grad_t; /* [width][4]; without DPF_ANGULAR, the entries are t[m][0] */
  int seen_count;
  dpf_neighbor **seen;
  dpf_slot_geometry *slots; /* by seen neighbor, as are these two */
  dpf_slot_gradient *grad_slots;
  dpf_attended features;
  double *scratch;
} dpf_descriptor_work;

/* False if memory has run out. */
bool dpf_descriptor_forward(dpf_descriptor_work *self, dpf_pool *pool, double *entries);
/* Turns the gradient by the entries into grad_t. */
void dpf_descriptor_backward(dpf_descriptor_work *self, const double *grad_entries);
/* Turns grad_t into each neighbor's grad_d. */
void dpf_find_neighbor_gradients(dpf_descriptor_work *self);

/* Makes the R that multiplies G in T. With DPF_RADIAL that is (1, 0, 0, 0). */
dpf_normaliser dpf_normaliser_of(const dpf_descriptor *part, const dpf_type_pair *pair);

/* What a masked slot adds to T is R (x) G / divisor. It is empty, or holds an excluded neighbor.
 * `scratch` is the embedding's. */
void dpf_masked_slot(const dpf_model *model, const dpf_descriptor *part, int center, int type,
                     bool empty, double normalised[4], double *g, double *scratch);

#endif
