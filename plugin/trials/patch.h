/* The centers that can see a change, with their neighbors, as a small frame of their own.
 *
 * It holds them twice, side by side: as they are after the change, and as they were before. The
 * second copy's forces are what the known forces hold of those centers, and are taken off. If no
 * forces are known, that copy is left out. */
#ifndef DPP_TRIALS_PATCH_H
#define DPP_TRIALS_PATCH_H

#include "trials/known_atoms.h"

/* The slots of atoms that have gone, then of those that have come. */
typedef struct {
  int *slots;
  int gone_count, count;
} dpp_change;

/* The parts of a patch's rows, in order. The first two are its owned atoms. */
enum { DPP_CENTERS_AFTER, DPP_CENTERS_BEFORE, DPP_OTHERS_AFTER, DPP_OTHERS_BEFORE, DPP_PART_COUNT };

/* Start from {0}. */
typedef struct {
  int starts[DPP_PART_COUNT + 1];
  int *slots; /* these five are by row */
  dpp_atom_rows rows;
  double (*forces)[3], *energies, (*virials)[3][3];
  double energy_change, virial_change[3][3]; /* the second if the known atoms have a virial */

  int capacity;         /* of the known atoms */
  unsigned char *roles; /* by slot; all zeros between calls */
  int *near;            /* the slots that have a role */
} dpp_patch;

static inline int dpp_patch_center_count(const dpp_patch *patch) {
  return patch->starts[DPP_OTHERS_AFTER];
}

/* Empties the patch, and makes room for any of these atoms. False if memory has run out. */
bool dpp_patch_start(dpp_patch *patch, const dpp_known_atoms *known);
void dpp_patch_free(dpp_patch *patch);

/* Starts the totals' change. False if it would have over `most_centers`. */
bool dpp_patch_cut(dpp_patch *patch, const dpp_known_atoms *known, const dpp_change *change,
                   double rcut, int most_centers);
/* `whole` gives the parameters and the rules of exclusions. `told` gets the diagnostics, with a
 * slot for closest_centre. */
bool dpp_patch_evaluate(dpp_patch *patch, const dpp_known_atoms *known, dpf_engine *engine,
                        const dpf_frame *whole, dpf_result *told);

/* Both change any forces that are wanted, and overwrite the centers' energies. The first is by
 * slot. The second is for the frame that was matched last. */
void dpp_patch_apply_to_known(const dpp_patch *patch, dpp_known_atoms *known);
void dpp_patch_apply_to_result(const dpp_patch *patch, const dpp_known_atoms *known,
                               bool energy_only, dpf_result *result);

#endif
