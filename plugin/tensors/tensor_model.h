/* A dipole or polarizability model with an engine of its own, for a compute or a fix. Every rank
 * must call these functions. All succeed or fail together, unless the function says otherwise. */
#ifndef DPP_TENSORS_TENSOR_MODEL_H
#define DPP_TENSORS_TENSOR_MODEL_H

#include "output/warnings.h"
#include "setup/census.h"
#include "setup/committee.h"
#include "support/units.h"

/* Start from {0} with `host`, `units` and `style` set. */
typedef struct {
  dpp_host host;
  dpp_units units;
  const char *style;     /* for the banner */
  dpp_keywords keywords; /* the path, and the environment's device */
  dpp_committee file;
  const dpf_model *model; /* the file's own, or a DPLR file's dipole model */
  dpf_model_info info;

  dpp_words names;
  dpp_type_map type_map;
  dpp_census census;
  dpf_engine *engine;
  dpp_warnings warnings;

  dpf_frame frame; /* of the last call */
  bool has_candidates;
  dpp_buffer positions, zero_forces;
} dpp_tensor_model;

/* In the deck's units. */
typedef struct {
  int64_t step;
  dpf_atoms atoms;
  bool reneighbored; /* since the last call */
  bool just_built;   /* and the atoms are still where that found them */
  double skin;
} dpp_tensor_call;

bool dpp_tensor_model_load(dpp_tensor_model *model, const char *path, dpf_error *error);
static inline const char *dpp_tensor_model_path(const dpp_tensor_model *model) {
  return model->keywords.arguments.words[0];
}
/* Before each run. With no names, LAMMPS type t is model type t - 1. `masses` may be NULL. Of the
 * options, only the device, gpu_slot and threads count. */
bool dpp_tensor_model_start(dpp_tensor_model *model, const dpp_words *names, int type_count,
                            const double *masses, dpf_engine_options options, dpf_error *error);
/* Before a call whose atoms are new. */
bool dpp_tensor_model_meet_types(dpp_tensor_model *model, const dpf_atoms *atoms, dpf_error *error);
/* Lets a GPU page-lock the array that the tensors will go to. Call it with no array before freeing
 * that one. It concerns only this rank. */
void dpp_tensor_model_offer(dpp_tensor_model *model, dpf_allocation tensors);
/* Fills [owned_count][tensor_size]. A failure may be this rank's alone. */
bool dpp_tensor_model_evaluate(dpp_tensor_model *model, const dpp_tensor_call *call,
                               double *tensors, dpf_error *error);
/* After that, for the same atoms: adds the forces of the energy sum(weights . tensors), and gives
 * its virial unless that is NULL. The weights are in eV/A. A failure may be this rank's alone. */
bool dpp_tensor_model_pull_back(dpp_tensor_model *model, const double *weights, double *forces,
                                double virial[3][3], dpf_error *error);
void dpp_tensor_model_free(dpp_tensor_model *model);

#endif
