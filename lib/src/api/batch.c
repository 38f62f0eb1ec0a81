/* Many frames in one call. */
#include <stdlib.h>
#include <string.h>

#include "api/engine.h"
#include "base/arguments.h"
#include "base/buffer.h"

#define FROM(array, place) ((array) ? (array) + (place) : NULL)

static dpf_status check_batch(const dpf_setup *setup, const dpf_frame_batch *batch,
                              const dpf_batch_result *results, dpf_error *error) {
  DPF_REQUIRE_KNOWN_FIELDS(dpf_frame_batch, batch, error);
  for (int m = 0; m < setup->model_count; m++)
    DPF_REQUIRE_KNOWN_FIELDS(dpf_batch_result, &results[m], error);
  DPF_REQUIRE(batch->frame_count >= 0, error, "frame_count is %d", batch->frame_count);
  DPF_REQUIRE(batch->counts || batch->frame_count == 0, error, "the batch has no counts");
  return DPF_OK;
}

static dpf_status evaluate_frame(dpf_engine *engine, int m, const dpf_frame_batch *batch,
                                 size_t frame, size_t atom, dpf_buffer *spare,
                                 dpf_batch_result *out, dpf_error *error) {
  const dpf_model *model = dpf_engine_setup(engine)->models[m];
  dpf_cell cell = {.count = batch->counts[frame],
                   .positions = FROM(batch->positions, 3 * atom),
                   .types = FROM(batch->types, atom),
                   .change = m == 0 ? DPF_ATOMS_NEW : DPF_ATOMS_SAME,
                   .fparam = FROM(batch->fparam, frame * model->fparam_count),
                   .aparam = FROM(batch->aparam, atom * model->aparam_count),
                   .charge_spin = FROM(batch->charge_spin, 2 * frame)};
  DPF_REQUIRE(cell.count >= 0, error, "it has %d atoms", cell.count);
  if (batch->vectors) memcpy(cell.vectors, batch->vectors + 9 * frame, sizeof cell.vectors);
  DPF_TRY(dpf_reserve(spare, cell.count, sizeof(double[3]), error));
  dpf_result result = {.forces = out->forces ? out->forces + 3 * atom : spare->data,
                       .force_scale = 1,
                       .atom_energies = FROM(out->atom_energies, atom),
                       .atom_virials = FROM(out->atom_virials, 9 * atom),
                       .want_virial = out->virials != NULL};
  memset(result.forces, 0, cell.count * sizeof(double[3]));
  DPF_TRY(dpf_evaluate_cell(engine, m, &cell, &result, error));
  if (out->energies) out->energies[frame] = result.energy;
  if (out->virials) memcpy(out->virials + 9 * frame, result.virial, sizeof result.virial);
  for (int t = 0; t < DPF_MAX_TYPES; t++)
    if (result.sel_needed[t] > out->sel_needed[t]) out->sel_needed[t] = result.sel_needed[t];
  if (result.shared_sel_needed > out->shared_sel_needed)
    out->shared_sel_needed = result.shared_sel_needed;
  return DPF_OK;
}

static dpf_status evaluate_frames(dpf_engine *engine, const dpf_frame_batch *batch,
                                  dpf_buffer *spare, dpf_batch_result *results, dpf_error *error) {
  const int model_count = dpf_engine_setup(engine)->model_count;
  size_t atom = 0;
  for (int frame = 0; frame < batch->frame_count; atom += batch->counts[frame++]) {
    if (frame > 0 && batch->progress && !batch->progress(batch->context, frame))
      return DPF_FAIL(error, DPF_ERROR_INTERRUPTED, "interrupted after %d of %d frames", frame,
                      batch->frame_count);
    for (int m = 0; m < model_count; m++) {
      dpf_error cause;
      const dpf_status status =
          evaluate_frame(engine, m, batch, frame, atom, spare, &results[m], &cause);
      if (status != DPF_OK) return DPF_FAIL(error, status, "frame %d: %s", frame, cause.message);
    }
    for (int m = 0; m < model_count; m++) results[m].frames_done++;
  }
  return DPF_OK;
}

dpf_status dpf_evaluate_batch(dpf_engine *engine, const dpf_frame_batch *batch,
                              dpf_batch_result *results, dpf_error *error) {
  DPF_REQUIRE(engine && batch && results, error, "dpf_evaluate_batch was given a null pointer");
  const dpf_setup *setup = dpf_engine_setup(engine);
  for (dpf_batch_result *result = results; result < results + setup->model_count; result++) {
    result->frames_done = result->shared_sel_needed = 0;
    memset(result->sel_needed, 0, sizeof result->sel_needed);
  }
  DPF_TRY(check_batch(setup, batch, results, error));
  dpf_buffer spare = {0};
  const dpf_status status = evaluate_frames(engine, batch, &spare, results, error);
  free(spare.data);
  return status;
}
