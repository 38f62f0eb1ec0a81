/* Batches of frames for tests. */
#ifndef FRAMES_H
#define FRAMES_H

#include "support/cases.h"

/* A dpf_frame_batch that a test may edit. */
typedef struct {
  dpf_frame_batch batch;
  int *counts, *starts; /* starts: [frame_count + 1] each frame's first atom */
  int *types;
  vector *x, (*cells)[3];
  double *fparam, *aparam, *charge_spin;
  int fparam_count, aparam_count;
} frames;

/* Shaken parts of a case's cell, of all sizes from none on, with every mix of periods and with
 * parameters of their own. */
frames varied_frames(const test_case *from, int frame_count);
/* Of the samples' owned atoms, with the model's own charge and spin. */
frames frames_of(const sample *samples, int frame_count, const dpf_model *model);
frames copied_frames(const sample *cell, const dpf_model *model, int frame_count);
dpf_cell cell_of_frame(const frames *all, int frame);

/* With every array, full of NaN. */
dpf_batch_result new_batch_result(const frames *all);
/* From dpf_evaluate_cell. */
outcome outcome_alone(dpf_engine *engine, const frames *all, int frame);
/* In the arrays that `got` has, and for as many atoms as `expected` has. */
bool frame_agrees(const frames *all, int frame, const dpf_batch_result *got,
                  const outcome *expected, tolerance limit);
/* Whether the first `frames_done` frames have what the reference gives each alone. */
bool frames_agree(const dpf_model *model, const frames *all, const dpf_batch_result *got);
/* Evaluates them first. */
bool batch_agrees(dpf_engine *engine, const dpf_model *model, const frames *all);

#endif
