/* Atoms whose energies and forces are known, and which of them a frame still has.
 *
 * Each lies in a slot, which it keeps however LAMMPS renumbers its atoms. Ghosts are atoms like any
 * other. An atom that has moved or changed type is one that has gone, and another that has come. */
#ifndef DPP_TRIALS_KNOWN_ATOMS_H
#define DPP_TRIALS_KNOWN_ATOMS_H

#include "trials/atom_rows.h"

/* What a slot holds. All are negative, to differ from a frame's indices. */
enum { DPP_NO_ATOM = -1, DPP_GHOST = -2, DPP_OWNED = -3 };
/* On which sides of a change an atom exists. */
enum { DPP_BEFORE = 1, DPP_AFTER = 2, DPP_THROUGHOUT = DPP_BEFORE | DPP_AFTER };

/* Start from {0}. The arrays are by slot. */
typedef struct {
  int count, capacity; /* of slots */
  dpp_atom_rows rows;
  int *kinds;
  int *places; /* the atom's index in the frame that was matched last, or else its kind */
  unsigned char *sides;
  double (*forces)[3], *energies; /* these and the totals are from before the change */
  double energy, virial[3][3];
  bool has_forces, has_virial;

  /* A hashed grid, with a chain of slots in each bucket. */
  double per_cell; /* 1 / A */
  unsigned bucket_mask;
  int *firsts, *nexts;
} dpp_known_atoms;

/* Takes the frame's atoms in their order, with no forces. False if memory has run out. */
bool dpp_known_start(dpp_known_atoms *known, const dpp_atom_rows *rows, const dpf_atoms *atoms);
/* Once the positions are known to be valid. */
void dpp_known_make_grid(dpp_known_atoms *known, double rcut);
void dpp_known_free(dpp_known_atoms *known);

/* Sets `places`, and lists the frame's atoms that have no slot. Returns how many, or -1 if there
 * are over `most`. */
int dpp_known_match(const dpp_known_atoms *known, const dpp_atom_rows *rows, const dpf_atoms *atoms,
                    int *unknown, int most);

/* The first slot from this one on whose atom the matched frame lacks, or else `count`. */
int dpp_known_next_gone(const dpp_known_atoms *known, int slot);

/* Gives a frame's atom the next slot, as one that exists after the change. Returns that slot, or -1
 * if there is none or the position is not valid. */
int dpp_known_add(dpp_known_atoms *known, const dpp_atom_rows *rows, int atom, bool owned);
void dpp_known_erase(dpp_known_atoms *known, int slot);
/* `to` must be empty. */
void dpp_known_move(dpp_known_atoms *known, int to, int from);

/* Calls `visit` for the slots within `radius` of x, some more than once. The radius is at most a
 * little over twice the grid's `rcut`. */
void dpp_known_visit_near(const dpp_known_atoms *known, const double x[3], double radius,
                          void (*visit)(void *context, int slot, double r2), void *context);

#endif
