/* What batches need of the engine. */
#ifndef DPF_API_ENGINE_H
#define DPF_API_ENGINE_H

#include "backend/backend.h"

/* What dpf_evaluate_batch keeps between calls. */
typedef struct dpf_batch_state dpf_batch_state;
void dpf_batch_state_free(dpf_batch_state *state);

/* The engine's own, which starts as NULL. */
dpf_batch_state **dpf_engine_batch_state(dpf_engine *engine);
const dpf_setup *dpf_engine_setup(const dpf_engine *engine);
/* With the same options, for as many other models. */
dpf_status dpf_engine_create_like(const dpf_engine *engine, const dpf_model *const *models,
                                  dpf_engine **other, dpf_error *error);

/* Gives a frame the model's defaults for the parameters that it lacks, and checks them all. */
dpf_status dpf_complete_parameters(const dpf_model *model, dpf_frame *frame, dpf_error *error);
/* `types` are the caller's, in host memory. */
void dpf_engine_meet_types(dpf_engine *engine, const int *types, int count);

/* As dpf_evaluate, for one or more frames whose types the engine has met. */
dpf_status dpf_evaluate_joined(dpf_engine *engine, int model, const dpf_frame *frame,
                               dpf_joined joined, dpf_result *result, dpf_error *error);
/* Whether the next such call may be other than DPF_ATOMS_NEW. */
bool dpf_engine_knows_joined(const dpf_engine *engine);

#endif
