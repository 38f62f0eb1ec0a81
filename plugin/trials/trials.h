/* Evaluates only what has changed, for force calls that differ in a few atoms, as Monte Carlo
 * trials and finite differences do.
 *
 * A whole evaluation is kept. A trial's result is that plus a patch, and leaves it untouched, so a
 * rejected trial leaves no trace. What the next call still has of a trial was accepted, and is then
 * kept. Each rank decides for itself; nothing here communicates. */
#ifndef DPP_TRIALS_TRIALS_H
#define DPP_TRIALS_TRIALS_H

#include "trials/patch.h"

/* Start from {0}, and set the first three. They must outlive it. */
typedef struct {
  const dpf_model *model;     /* a local one */
  dpf_engine_options options; /* of the engine for whole frames, with its actual device */
  const bool *used_types;     /* as for dpf_engine_use_types */

  int64_t answered; /* calls that took no whole evaluation; the caller may reset it */

  dpf_engine *engine; /* for patches, since an engine sizes its work for its largest frame */
  bool has_known, has_paid;
  dpp_known_atoms known;
  double *fparam;
  dpp_change change; /* the last call's */
  dpp_patch patch;
  int *unknown;
  int64_t patched_centers; /* in the known forces */
  int64_t wasted_centers;  /* evaluated for forces, since those were last wanted */
  int pause, calls_to_skip;
} dpp_trials;

/* Evaluates all of a frame, as dpf_evaluate does. */
typedef dpf_status dpp_evaluate_whole(void *context, dpf_result *result, dpf_error *error);

/* As dpf_evaluate, for a frame with no list and a result with no atom_virials. The rules of its
 * exclusions, its charge and its spin must be the same until dpp_trials_forget. With
 * `energy_only`, the result's forces and virial may get anything. */
dpf_status dpp_trials_evaluate(dpp_trials *trials, const dpf_frame *frame, bool energy_only,
                               dpf_result *result, dpp_evaluate_whole *whole, void *context,
                               dpf_error *error);
void dpp_trials_forget(dpp_trials *trials);
void dpp_trials_free(dpp_trials *trials);

#endif
