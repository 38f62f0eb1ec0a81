/* Plain float64 evaluation of one part of the descriptor, for one centre. */
#ifndef DPF_REFERENCE_DESCRIPTOR_H
#define DPF_REFERENCE_DESCRIPTOR_H

#include "formulas/neighbor_geometry.h"
#include "reference/attention.h"

typedef struct {
  int type, atom;
  int copies; /* 1, but in a made-up neighbourhood */
  double d[3], by_d[3];
} dpf_neighbour;

typedef struct {
  const dpf_model *model;
  const dpf_descriptor *part;
  int centre; /* its type */
  int count;
  dpf_neighbour *neighbours;

  /* From dpf_describe, in its pool. */
  double *t, *by_t; /* [width][4]; without DPF_ANGULAR, the entries are t[m][0] */
  int seen_count;
  dpf_neighbour **seen;
  dpf_slot_geometry *slots; /* by seen neighbour, as are these two */
  dpf_slot_gradient *by_slots;
  dpf_attended features;
  double *scratch;
} dpf_description;

/* False if memory has run out. */
bool dpf_describe(dpf_description *self, dpf_pool *pool, double *entries);
/* Turns the gradient by the entries into by_t. */
void dpf_describe_back(dpf_description *self, const double *by_entries);
/* Turns by_t into each neighbour's by_d. */
void dpf_find_neighbour_gradients(dpf_description *self);

/* Makes the R that multiplies G in T. With DPF_RADIAL that is (1, 0, 0, 0). */
dpf_normaliser dpf_normaliser_of(const dpf_descriptor *part, const dpf_type_pair *pair);

/* What a masked slot adds to T is R (x) G / divisor. It is empty, or holds an excluded neighbour.
 * `scratch` is the embedding's. */
void dpf_masked_slot(const dpf_model *model, const dpf_descriptor *part, int centre, int type,
                     bool empty, double normalised[4], double *g, double *scratch);

#endif
