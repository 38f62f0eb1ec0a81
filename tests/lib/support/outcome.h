/* Running engines, and comparing what they give. */
#ifndef OUTCOME_H
#define OUTCOME_H

#include "support/atoms.h"

/* A result with all its arrays, and their lengths. */
typedef struct {
  int owned_count, count;
  dpf_result result;
} outcome;

dpf_model *load_model(const char *path);
/* The cutoff and the skin. */
double reach_of(const dpf_model *model);

dpf_engine_options tested_options(void);
dpf_engine *engine_with(const dpf_model *const *models, int count, dpf_engine_options options);
dpf_engine *tested_engine(const dpf_model *model);
dpf_engine *reference_engine(const dpf_model *model);

/* Forces are zero, and all that a call must overwrite is rubbish. */
outcome new_outcome(int owned_count, int count);
outcome evaluate_model(dpf_engine *engine, int model, const dpf_frame *frame);
outcome evaluate(dpf_engine *engine, const sample *atoms, const test_list *list);
/* From the reference back end, with a list made by brute force. */
outcome reference_outcome(const dpf_model *model, const sample *atoms);
/* Adds each ghost's force and virial to its owner's. */
outcome fold_ghosts(const sample *atoms, const outcome *from);
/* Row i of the result is row indices[i]. The totals are those of `from`. */
outcome pick_rows(const outcome *from, const int *indices, int count);
/* What `count` atoms in copies of a cell get, from what the cell gets. */
outcome repeat_outcome(const outcome *one_cell, int count);

/* docs/accuracy.md defines these. */
typedef struct {
  double force, rms_force, energy; /* eV/A, eV/A, eV per atom */
} tolerance;

tolerance tolerance_against_reference(void);
tolerance tolerance_against_deepmd(const dpf_model *model);

/* Prints the errors if they are too large, or if `verbose`. */
bool agree_within(const outcome *expected, const outcome *got, tolerance limit, bool verbose);
bool agree_on_sel(const outcome *expected, const outcome *got);
/* At the tolerance against the reference, and on sel_needed too. */
bool agree(const outcome *expected, const outcome *got);
bool same_bits(const outcome *a, const outcome *b);

#endif
