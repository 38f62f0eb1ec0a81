/* The public engine calls: they check arguments, choose a back end, and hand over to it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "arguments.h"
#include "backend.h"
#include "cell.h"

struct dpf_engine {
  dpf_setup setup;
  dpf_backend *backend;
  dpf_device device;
  char hardware[256];
  bool knows_atoms; /* the last call succeeded, with these counts */
  int owned_count, count;
  dpf_expansion expansion;
  bool knows_cell; /* and it was a call of dpf_evaluate_cell */
};

static dpf_status check_models(const dpf_model *const *models, int count, dpf_error *error) {
  DPF_REQUIRE(models && count > 0, error, "an engine needs a model");
  for (int m = 0; m < count; m++) {
    const dpf_model *model = models[m], *first = models[0];
    DPF_REQUIRE(model, error, "model %d is a null pointer", m);
    DPF_REQUIRE(model->type_count == first->type_count, error, "%s has %d types, but %s has %d",
                model->name, model->type_count, first->name, first->type_count);
    for (int earlier = 0; earlier < m && model->type_names; earlier++) {
      const dpf_model *other = models[earlier];
      for (int t = 0; other->type_names && t < model->type_count; t++)
        DPF_REQUIRE(strcmp(model->type_names[t], other->type_names[t]) == 0, error,
                    "the type maps differ: %s has %s where %s has %s", model->name,
                    model->type_names[t], other->name, other->type_names[t]);
    }
  }
  return DPF_OK;
}

static dpf_status check_options(const dpf_engine_options *options, dpf_error *error) {
  DPF_REQUIRE((unsigned)options->device <= DPF_DEVICE_REFERENCE, error, "%d is not a device",
              (int)options->device);
  DPF_REQUIRE((unsigned)options->precision <= DPF_PRECISION_MIXED, error, "%d is not a precision",
              (int)options->precision);
  DPF_REQUIRE(options->gpu_slot >= 0, error, "gpu_slot is %d", options->gpu_slot);
  DPF_REQUIRE(!options->type_map || options->type_map_size > 0, error, "the type map is empty");
  return DPF_OK;
}

static dpf_status find_kinds(const dpf_engine_options *options, int type_count, dpf_kinds *kinds,
                             dpf_error *error) {
  const int *map = options->type_map;
  kinds->map_size = map ? options->type_map_size : type_count;
  kinds->kind_of_caller_type = malloc((size_t)kinds->map_size * sizeof(int));
  if (!kinds->kind_of_caller_type) return DPF_OUT_OF_MEMORY(error);
  for (int c = 0; c < kinds->map_size; c++) {
    DPF_REQUIRE(!map || (map[c] >= -1 && map[c] < type_count), error,
                "the type map holds %d, but the model has %d types", map[c], type_count);
    kinds->kind_of_caller_type[c] = -1;
  }
  for (int type = 0; type < type_count; type++) {
    bool used = false;
    for (int c = 0; c < kinds->map_size; c++) {
      if ((map ? map[c] : c) != type) continue;
      kinds->kind_of_caller_type[c] = kinds->kind_count;
      used = true;
    }
    if (used) kinds->type_of_kind[kinds->kind_count++] = type;
  }
  DPF_REQUIRE(kinds->kind_count > 0, error, "the type map reaches none of the model's types");
  return DPF_OK;
}

static dpf_precision choose_precision(const dpf_model *model, const dpf_engine_options *options) {
  if (options->device == DPF_DEVICE_REFERENCE) return DPF_PRECISION_DOUBLE;
  if (options->precision != DPF_PRECISION_MODEL) return options->precision;
  return model->float32 ? DPF_PRECISION_MIXED : DPF_PRECISION_DOUBLE;
}

static dpf_status fill_setup(const dpf_model *const *models, int count,
                             const dpf_engine_options *options, dpf_setup *setup,
                             dpf_error *error) {
  setup->model_count = count;
  setup->gpu_slot = options->gpu_slot;
  setup->stream = options->stream;
  setup->stage_times = options->stage_times;
  setup->models = malloc((size_t)count * sizeof(dpf_model *));
  setup->precisions = malloc((size_t)count * sizeof *setup->precisions);
  if (!setup->models || !setup->precisions) return DPF_OUT_OF_MEMORY(error);
  for (int m = 0; m < count; m++) {
    setup->models[m] = models[m];
    setup->precisions[m] = choose_precision(models[m], options);
    setup->rcut = fmax(setup->rcut, models[m]->rcut);
  }
  return find_kinds(options, models[0]->type_count, &setup->kinds, error);
}

static dpf_status start_backend(dpf_engine *engine, dpf_device device, dpf_error *error) {
  const char *absence = device == DPF_DEVICE_AUTO ? dpf_gpu_absence() : NULL;
  if (device == DPF_DEVICE_AUTO) device = absence ? DPF_DEVICE_CPU : DPF_DEVICE_GPU;
  engine->device = device;
  if (device == DPF_DEVICE_GPU) DPF_TRY(dpf_gpu_create(&engine->setup, &engine->backend, error));
  else if (device == DPF_DEVICE_CPU)
    DPF_TRY(dpf_cpu_create(&engine->setup, &engine->backend, error));
  else DPF_TRY(dpf_reference_create(&engine->setup, &engine->backend, error));
  const char *hardware = engine->backend->hardware;
  if (absence)
    (void)snprintf(engine->hardware, sizeof engine->hardware, "%s (%s)", hardware, absence);
  else (void)snprintf(engine->hardware, sizeof engine->hardware, "%s", hardware);
  return DPF_OK;
}

dpf_status dpf_engine_create(const dpf_model *const *models, int model_count,
                             const dpf_engine_options *options, dpf_engine **engine,
                             dpf_error *error) {
  static const dpf_engine_options defaults = {0};
  if (!options) options = &defaults;
  DPF_REQUIRE(engine, error, "dpf_engine_create was given a null pointer");
  *engine = NULL;
  DPF_TRY(check_models(models, model_count, error));
  DPF_TRY(check_options(options, error));
  dpf_engine *fresh = calloc(1, sizeof *fresh);
  if (!fresh) return DPF_OUT_OF_MEMORY(error);
  dpf_status status = fill_setup(models, model_count, options, &fresh->setup, error);
  if (status == DPF_OK) status = start_backend(fresh, options->device, error);
  if (status == DPF_OK) *engine = fresh;
  else dpf_engine_free(fresh);
  return status;
}

dpf_engine_info dpf_engine_describe(const dpf_engine *engine, int model) {
  if (model < 0 || model >= engine->setup.model_count) model = 0;
  return (dpf_engine_info){engine->device, engine->setup.precisions[model], engine->hardware,
                           engine->backend->gpu, engine->backend->gpu_count};
}

static bool all_finite(const double *values, size_t count) {
  for (size_t v = 0; v < count; v++)
    if (!isfinite(values[v])) return false;
  return true;
}

/* An infinite parameter would pass unseen through tanh. */
static dpf_status check_parameters(const dpf_model *model, const dpf_frame *frame,
                                   dpf_error *error) {
  const size_t aparam_size = (size_t)frame->atoms.owned_count * model->aparam_count;
  DPF_REQUIRE(model->fparam_count == 0 || frame->fparam, error,
              "%s needs fparam (%d for the frame), but none was given", model->name,
              model->fparam_count);
  DPF_REQUIRE(aparam_size == 0 || frame->aparam, error,
              "%s needs aparam (%d for each atom), but none was given", model->name,
              model->aparam_count);
  if (!all_finite(frame->fparam, (size_t)model->fparam_count))
    return DPF_FAIL(error, DPF_ERROR_NUMERIC, "fparam holds a number that is not finite");
  if (!frame->atoms.on_device && !all_finite(frame->aparam, aparam_size))
    return DPF_FAIL(error, DPF_ERROR_NUMERIC, "aparam holds a number that is not finite");
  return DPF_OK;
}

static dpf_status check_frame(const dpf_engine *engine, const dpf_frame *frame, dpf_error *error) {
  const dpf_atoms *atoms = &frame->atoms;
  DPF_TRY(dpf_check_atoms(atoms, error));
  if (engine->device != DPF_DEVICE_GPU) DPF_TRY(dpf_check_on_host(atoms, error));
  DPF_REQUIRE(frame->skin >= 0 && frame->skin <= DPF_MAX_COORDINATE, error, "the skin is %g",
              frame->skin);
  if (frame->change == DPF_ATOMS_NEW) return DPF_OK;
  DPF_REQUIRE((unsigned)frame->change <= DPF_ATOMS_SAME, error, "%d is not a change",
              (int)frame->change);
  DPF_REQUIRE(engine->knows_atoms, error,
              "the first call, and the next after a failure, must be DPF_ATOMS_NEW");
  DPF_REQUIRE(atoms->count == engine->count && atoms->owned_count == engine->owned_count, error,
              "the number of atoms has changed, so this call must be DPF_ATOMS_NEW");
  return DPF_OK;
}

static dpf_status evaluate(dpf_engine *engine, int model, const dpf_frame *frame,
                           dpf_result *result, dpf_error *error) {
  DPF_REQUIRE(frame && result, error, "dpf_evaluate was given a null pointer");
  DPF_REQUIRE(model >= 0 && model < engine->setup.model_count, error,
              "there is no model %d in an engine of %d", model, engine->setup.model_count);
  DPF_TRY(check_frame(engine, frame, error));
  dpf_frame completed = *frame;
  if (!frame->fparam) completed.fparam = engine->setup.models[model]->default_fparam;
  frame = &completed;
  DPF_TRY(check_parameters(engine->setup.models[model], frame, error));
  DPF_REQUIRE(result->forces || frame->atoms.count == 0, error, "the result has no forces array");
  DPF_REQUIRE(isfinite(result->force_scale), error, "force_scale is %g", result->force_scale);
  engine->owned_count = frame->atoms.owned_count;
  engine->count = frame->atoms.count;
  result->energy = 0;
  memset(result->virial, 0, sizeof result->virial);
  memset(result->sel_needed, 0, sizeof result->sel_needed);
  result->shared_sel_needed = result->closest_centre = 0;
  result->closest_distance = 0;
  result->moved_past_half_skin = false;
  return engine->backend->evaluate(engine->backend, model, frame, result, error);
}

dpf_status dpf_evaluate(dpf_engine *engine, int model, const dpf_frame *frame, dpf_result *result,
                        dpf_error *error) {
  DPF_REQUIRE(engine, error, "dpf_evaluate was given a null pointer");
  const dpf_status status = evaluate(engine, model, frame, result, error);
  engine->knows_atoms = status == DPF_OK;
  engine->knows_cell = false;
  return status;
}

static dpf_status evaluate_cell(dpf_engine *engine, int model, const dpf_cell *cell,
                                dpf_result *result, dpf_error *error) {
  DPF_REQUIRE(cell && result, error, "dpf_evaluate_cell was given a null pointer");
  dpf_frame frame = {.atoms = {.owned_count = cell->count,
                               .count = cell->count,
                               .positions = cell->positions,
                               .types = cell->types,
                               .on_device = cell->on_device},
                     .skin = cell->skin,
                     .fparam = cell->fparam,
                     .aparam = cell->aparam};
  DPF_TRY(check_frame(engine, &frame, error));
  DPF_REQUIRE(result->forces || cell->count == 0, error, "the result has no forces array");
  DPF_REQUIRE(cell->change == DPF_ATOMS_NEW || engine->knows_cell, error,
              "the first call for a cell, and the next after a failure, must be DPF_ATOMS_NEW");
  frame.change = cell->change;
  dpf_result with_images = *result;
  DPF_TRY(
      dpf_expand_cell(&engine->expansion, &engine->setup, cell, &frame.atoms, &with_images, error));
  DPF_TRY(evaluate(engine, model, &frame, &with_images, error));
  return dpf_fold_cell(&engine->expansion, &with_images, result, error);
}

dpf_status dpf_evaluate_cell(dpf_engine *engine, int model, const dpf_cell *cell,
                             dpf_result *result, dpf_error *error) {
  DPF_REQUIRE(engine, error, "dpf_evaluate_cell was given a null pointer");
  const dpf_status status = evaluate_cell(engine, model, cell, result, error);
  engine->knows_atoms = engine->knows_cell = status == DPF_OK;
  return status;
}

void dpf_engine_unlock_arrays(dpf_engine *engine) {
  if (engine && engine->backend->unlock_arrays) engine->backend->unlock_arrays(engine->backend);
}

void dpf_engine_free(dpf_engine *engine) {
  if (!engine) return;
  if (engine->backend) engine->backend->destroy(engine->backend);
  dpf_expansion_free(&engine->expansion);
  free(engine->setup.models);
  free(engine->setup.precisions);
  free(engine->setup.kinds.kind_of_caller_type);
  free(engine);
}
