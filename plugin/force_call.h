/* One call of Pair::compute: from LAMMPS's arrays to the engine and back. */
#ifndef DPP_FORCE_CALL_H
#define DPP_FORCE_CALL_H

#include "style.h"

enum { DPP_LAMMPS_ALLOCATIONS = DPF_MAX_LOCKABLE - 2 }; /* x, f, eatom and cvatom */

/* Everything is in the deck's units, and tensors are in LAMMPS's order. */
typedef struct {
  int64_t step;
  dpf_atoms atoms;
  const dpf_exclusions *exclusions;
  const int *owners; /* as in dpf_frame, where a model on one rank passes messages */
  dpf_allocation allocations[DPP_LAMMPS_ALLOCATIONS];
  bool reneighbored;   /* since the last call */
  bool just_built;     /* and the atoms are still where that found them */
  bool first_of_run;   /* the same on every rank */
  bool may_be_trial;   /* few atoms are likely to have changed */
  bool energy_only;    /* nothing will use the forces */
  bool skin_unchecked; /* LAMMPS does not watch how far atoms move */
  bool needs_ghosts;   /* the box's images cannot stand in for them */
  bool newton;         /* LAMMPS adds ghosts' forces and virials to their owners' */
  double skin, scale;
  double vectors[3][3]; /* of the box, a row each; zeros where there is no period */
  const double *fparam, *aparam;

  double *forces; /* [count][3]; added to */
  bool want_virial;
  double *atom_energies;    /* [count] or NULL; overwritten, as are the next two */
  double *atom_virials;     /* [count][6] or NULL: the symmetric part */
  double *centroid_virials; /* [count][9] or NULL */
  double energy, virial[6];
  bool failed_everywhere; /* and with one message */
  bool in_batch;          /* which has evaluated the models already */
} dpp_force_call;

/* Every rank must call, but a failure may be this rank's alone, and must then end them all. */
bool dpp_compute(dpp_style *style, dpp_force_call *call, dpf_error *error);
/* Likewise, for a model with one fparam: the derivative by it of all ranks' energy. It touches none
 * of the call's outputs. */
bool dpp_slope_by_fparam(dpp_style *style, dpp_force_call *call, double *slope, dpf_error *error);

#endif
