/* Checks a cell's vectors, and derives from them what finding images needs. */
#ifndef DPF_API_LATTICE_H
#define DPF_API_LATTICE_H

#include "formulas/images.h"

/* For all images within `reach` of the cell, and some more. `vectors` is [3][3], or NULL for no
 * period. */
dpf_status dpf_make_lattice(const double *vectors, double reach, dpf_lattice *lattice,
                            dpf_error *error);
/* On average, and counting the atom itself. */
double dpf_images_of_an_atom(const dpf_lattice *lattice);
bool dpf_same_vectors(const dpf_lattice *lattice, const double vectors[3][3]);

#endif
