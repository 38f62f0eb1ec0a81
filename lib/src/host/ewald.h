/* The reciprocal part of an Ewald sum, as DeePMD-kit's DPLR models were trained against: with no
 * self term, over a box of wave vectors that reaches length / (2 h) along each lattice vector. */
#ifndef DPF_HOST_EWALD_H
#define DPF_HOST_EWALD_H

#include "base/buffer.h"
#include "formulas/images.h"

typedef struct {
  double x[3], charge; /* A, e */
  double force[3];     /* an output */
} dpf_point_charge;

typedef struct {
  const dpf_lattice *lattice; /* with three periods */
  double beta, h;             /* 1/A, A */
  dpf_point_charge *charges;
  size_t count;

  double energy, virial[3][3];
} dpf_ewald_sum;

/* Overwrites the outputs. It takes time in proportion to the charges times the cell's volume. */
dpf_status dpf_sum_ewald(dpf_ewald_sum *sum, dpf_buffer *scratch, dpf_error *error);

#endif
