/* Atoms for tests: periodic cells, their ghosts, and lists made by brute force. */
#ifndef ATOMS_H
#define ATOMS_H

#include "support/harness.h"

typedef double vector[3];

/* Owned atoms, then ghosts. */
typedef struct {
  int owned_count, count;
  vector cell[3]; /* lattice vectors */
  vector *x;
  int *types;
  int32_t *ids; /* a ghost has its owner's */
  int *owners;  /* an owned atom is its own */
  double *fparam, *aparam;
  int aparam_count;
} sample;

enum { FIRST_ID = 1001 };
#define SKIN 1.0 /* A */

/* Owned atoms of type 0, all at the origin. */
sample new_sample(int count);
/* The owned atoms with these indices, and their IDs. */
sample pick_atoms(const sample *from, const int *indices, int count);
/* Atom i of the result is an image of atom i % owned_count. */
sample replicate(const sample *from, const int copies[3]);
/* The same, with at least `count` atoms, and about as many copies along each vector. */
sample replicate_to(const sample *from, int count);
/* The owned atoms, and at least all their images within `reach` of them. */
sample with_ghosts(const sample *from, double reach);
/* Moves each owned atom, and its ghosts, by up to `step` along each axis. */
void shake(sample *atoms, double step);
/* Stretches the owned atoms and the lattice vectors alike. */
void scale_cell(sample *cell, double factor);
/* The positions as floats. Rounds the sample's own to match. */
float *narrowed_positions(const sample *atoms);

/* A dpf_list that a test may edit. Rows are in random order. */
typedef struct {
  dpf_list view;
  int *centers, *row_lengths, **rows;
} test_list;

test_list *new_list(int owned_count);
test_list *list_within(const sample *atoms, double reach);

/* `list` may be NULL. */
dpf_frame frame_of(const sample *atoms, const test_list *list);
/* Of the owned atoms. */
dpf_cell cell_of(const sample *atoms);

/* Moves an atom to this distance from the one before it. */
void bring_close(const sample *atoms, int atom, double distance);

#endif
