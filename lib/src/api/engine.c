/* The public engine calls: they check arguments, choose a back end, and hand over to it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api/cell.h"
#include "api/engine.h"
#include "api/exclusions.h"
#include "api/linear.h"
#include "api/type_tracker.h"
#include "api/watch.h"
#include "base/arguments.h"
#include "base/float_traps.h"
#include "cpu/settings.h"
#include "graph/ops.h"
#include "graph/ranks.h"

/* A call with DPF_ATOMS_NEW. */
typedef struct {
  int owned_count, count;
  double skin;
  bool had_list;
  bool backend_missed_it; /* the back end was made later */
} renewal;

struct dpf_engine {
  dpf_engine_options options; /* with the tracker's copy of the type map */
  dpf_setup setup;
  dpf_device device;
  char hardware[256];
  int gpu, gpu_count, fp32_to_fp64_ratio;
  uint64_t gpu_uuid[2];
  dpf_type_tracker types;
  dpf_backend *backend; /* for the active types; NULL until it is needed */
  dpf_watch watch;

  bool knows_atoms; /* the last call succeeded */
  renewal last_new;
  dpf_single_cell cell;
  bool knows_cell; /* the last call was one of dpf_evaluate_cell, and succeeded */
  dpf_batch_state *batch_state;
  bool knows_joined; /* likewise of dpf_evaluate_joined; then knows_atoms is false between calls */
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
  DPF_REQUIRE_KNOWN_FIELDS(dpf_engine_options, options, error);
  DPF_REQUIRE((unsigned)options->device <= DPF_DEVICE_REFERENCE, error, "%d is not a device",
              (int)options->device);
  DPF_REQUIRE((unsigned)options->precision <= DPF_PRECISION_MIXED, error, "%d is not a precision",
              (int)options->precision);
  DPF_REQUIRE(options->gpu_slot >= 0, error, "gpu_slot is %d", options->gpu_slot);
  DPF_REQUIRE(options->threads >= 0, error, "threads is %d", options->threads);
  return DPF_OK;
}

static dpf_precision choose_precision(const dpf_model *model, const dpf_engine_options *options) {
  if (options->device == DPF_DEVICE_REFERENCE || model->tensor.form) return DPF_PRECISION_DOUBLE;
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
  setup->storing_limit = options->storing_limit;
  setup->models = malloc((size_t)count * sizeof(dpf_model *));
  setup->precisions = malloc((size_t)count * sizeof *setup->precisions);
  if (!setup->models || !setup->precisions) return DPF_OUT_OF_MEMORY(error);
  for (int m = 0; m < count; m++) {
    setup->models[m] = models[m];
    setup->precisions[m] = choose_precision(models[m], options);
    setup->rcut = fmax(setup->rcut, models[m]->rcut);
  }
  return DPF_OK;
}

static dpf_status create_backend(dpf_device device, const dpf_setup *setup, dpf_backend **backend,
                                 dpf_error *error) {
  dpf_backend_creator *create = device == DPF_DEVICE_GPU   ? dpf_gpu_create
                                : device == DPF_DEVICE_CPU ? dpf_cpu_create
                                                           : dpf_reference_create;
  return dpf_create_with_members(create, setup, backend, error);
}

/* A back end with no models builds no tables, but shows that the device works, and what it is. */
static dpf_status choose_device(dpf_engine *engine, const dpf_engine_options *options,
                                dpf_error *error) {
  const char *absence = options->device == DPF_DEVICE_AUTO ? dpf_gpu_absence() : NULL;
  engine->device = options->device;
  if (engine->device == DPF_DEVICE_AUTO) engine->device = absence ? DPF_DEVICE_CPU : DPF_DEVICE_GPU;
  if (engine->device == DPF_DEVICE_CPU)
    DPF_TRY(dpf_choose_cpu_settings(options->threads, &engine->setup, error));
  dpf_setup bare = engine->setup;
  bare.model_count = 0;
  dpf_backend *trial;
  DPF_TRY(create_backend(engine->device, &bare, &trial, error));
  if (absence)
    (void)snprintf(engine->hardware, sizeof engine->hardware, "%s (%s)", trial->hardware, absence);
  else (void)snprintf(engine->hardware, sizeof engine->hardware, "%s", trial->hardware);
  engine->gpu = trial->gpu;
  engine->gpu_count = trial->gpu_count;
  engine->fp32_to_fp64_ratio = trial->fp32_to_fp64_ratio;
  memcpy(engine->gpu_uuid, trial->gpu_uuid, sizeof engine->gpu_uuid);
  trial->destroy(trial);
  return DPF_OK;
}

static dpf_status start(dpf_engine *engine, const dpf_model *const *models, int model_count,
                        const dpf_engine_options *options, dpf_error *error) {
  dpf_active_types *active_types = &engine->setup.active_types;
  engine->watch.setup = &engine->setup;
  DPF_TRY(fill_setup(models, model_count, options, &engine->setup, error));
  DPF_TRY(dpf_type_tracker_start(&engine->types, options, models[0]->type_count, error));
  engine->options = *options;
  engine->options.type_map = engine->types.map;
  engine->options.type_map_size = engine->types.map_size;
  active_types->active_of_caller_type = calloc(engine->types.map_size, sizeof(int));
  if (!active_types->active_of_caller_type) return DPF_OUT_OF_MEMORY(error);
  dpf_number_active_types(&engine->types, active_types);
  return choose_device(engine, options, error);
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
  const fenv_t traps = dpf_suspend_traps();
  const dpf_status status = start(fresh, models, model_count, options, error);
  dpf_restore_traps(&traps);
  if (status == DPF_OK && fresh->device == DPF_DEVICE_CPU) dpf_start_threads(&fresh->setup);
  if (status == DPF_OK) *engine = fresh;
  else dpf_engine_free(fresh);
  return status;
}

dpf_engine_info dpf_engine_describe(const dpf_engine *engine, int model) {
  if (model < 0 || model >= engine->setup.model_count) model = 0;
  return (dpf_engine_info){.device = engine->device,
                           .precision = engine->setup.precisions[model],
                           .hardware = engine->hardware,
                           .gpu = engine->gpu,
                           .gpu_count = engine->gpu_count,
                           .fp32_to_fp64_ratio = engine->fp32_to_fp64_ratio,
                           .gpu_uuid = {engine->gpu_uuid[0], engine->gpu_uuid[1]}};
}

dpf_status dpf_engine_create_like(const dpf_engine *engine, const dpf_model *const *models,
                                  dpf_engine **other, dpf_error *error) {
  dpf_engine_options options = engine->options;
  options.threads = engine->setup.thread_count;
  return dpf_engine_create(models, engine->setup.model_count, &options, other, error);
}

dpf_batch_state **dpf_engine_batch_state(dpf_engine *engine) { return &engine->batch_state; }

const dpf_setup *dpf_engine_setup(const dpf_engine *engine) { return &engine->setup; }

static dpf_status build_backend(dpf_engine *engine, dpf_error *error) {
  dpf_backend *fresh;
  DPF_TRY(create_backend(engine->device, &engine->setup, &fresh, error));
  engine->backend = fresh;
  return DPF_OK;
}

static void drop_backend(dpf_engine *engine) {
  if (engine->backend) engine->backend->destroy(engine->backend);
  engine->backend = NULL;
  engine->knows_joined = false;
}

/* The caller's types. A new one outdates the back end. */
static void meet_types(dpf_engine *engine, const int *types, int count) {
  if (!dpf_meet_types(&engine->types, types, count)) return;
  drop_backend(engine);
  dpf_number_active_types(&engine->types, &engine->setup.active_types);
}

void dpf_engine_meet_types(dpf_engine *engine, const int *types, int count) {
  engine->knows_atoms = engine->knows_cell = false;
  if (engine->types.unmet_count > 0) meet_types(engine, types, count);
}

dpf_status dpf_engine_use_types(dpf_engine *engine, const bool *used, dpf_error *error) {
  DPF_REQUIRE(engine && used, error, "dpf_engine_use_types was given a null pointer");
  for (int type = 0; type < engine->types.map_size; type++)
    if (used[type]) meet_types(engine, &type, 1);
  if (engine->backend || engine->types.active_count == 0) return DPF_OK;
  engine->knows_atoms = engine->knows_cell = false;
  const fenv_t traps = dpf_suspend_traps();
  const dpf_status status = build_backend(engine, error);
  dpf_restore_traps(&traps);
  return status;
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

/* A program that knows only energies must not take zeros for them. */
static dpf_status check_tensors(const dpf_model *model, const dpf_frame *frame,
                                const dpf_result *result, dpf_error *error) {
  const size_t size = dpf_tensor_size(model->tensor.form), count = frame->atoms.owned_count;
  const bool asks = frame->tensor_weights || result->atom_tensors;
  DPF_REQUIRE(size || !asks, error, "%s is an energy model, and has no tensors", model->name);
  DPF_REQUIRE(!size || asks || count == 0, error, "%s gives %s, not energies", model->name,
              size == 3 ? "dipoles" : "polarizabilities");
  if (frame->tensor_weights && !frame->atoms.on_device &&
      !all_finite(frame->tensor_weights, count * size))
    return DPF_FAIL(error, DPF_ERROR_NUMERIC, "tensor_weights holds a number that is not finite");
  return DPF_OK;
}

static bool is_whole_within(double value, int least, int count) {
  return value >= least && value < least + count && value == floor(value);
}

static dpf_status check_message_passing(const dpf_model *model, const dpf_frame *frame,
                                        dpf_error *error) {
  const dpf_exchange *exchange = frame->exchange;
  DPF_REQUIRE(exchange || frame->owners || frame->atoms.count == frame->atoms.owned_count, error,
              "%s passes messages, so a frame with ghosts needs owners or an exchange",
              model->name);
  return DPF_OK;
}

static bool has_charge_in_fparam(const dpf_model *model) {
  const dpf_message_passing *passing = model->message_passing;
  return passing && passing->takes_charge_spin && passing->charge_spin_in_fparam;
}

static dpf_status check_charge_spin(const dpf_model *model, dpf_frame *frame, dpf_error *error) {
  const dpf_model_info info = dpf_model_describe(model);
  const bool in_fparam = has_charge_in_fparam(model);
  if (!info.takes_charge_spin && !in_fparam) return DPF_OK;
  const char *input = in_fparam ? "fparam" : "charge_spin";
  if (in_fparam) frame->charge_spin = frame->fparam;
  else if (!frame->charge_spin) frame->charge_spin = info.default_charge_spin;
  const double *given = frame->charge_spin;
  DPF_REQUIRE(given, error, "%s needs %s, but none was given", model->name, input);
  DPF_REQUIRE(is_whole_within(given[0], DPF_LEAST_CHARGE, DPF_CHARGE_COUNT) &&
                  is_whole_within(given[1], 0, DPF_SPIN_COUNT),
              error,
              "%s is %g %g, not a whole charge from %d to %d and a whole spin "
              "multiplicity from 0 to %d",
              input, given[0], given[1], DPF_LEAST_CHARGE, DPF_LEAST_CHARGE + DPF_CHARGE_COUNT - 1,
              DPF_SPIN_COUNT - 1);
  return DPF_OK;
}

dpf_status dpf_complete_parameters(const dpf_model *model, dpf_frame *frame, dpf_error *error) {
  if (!frame->fparam) frame->fparam = model->default_fparam;
  DPF_TRY(check_charge_spin(model, frame, error));
  return check_parameters(model, frame, error);
}

static dpf_status check_frame(const dpf_engine *engine, const dpf_frame *frame, dpf_error *error) {
  const dpf_atoms *atoms = &frame->atoms;
  DPF_REQUIRE_KNOWN_FIELDS(dpf_frame, frame, error);
  DPF_TRY(dpf_check_atoms(atoms, error));
  DPF_TRY(dpf_check_exclusions(frame, engine->types.map_size, error));
  if (engine->device != DPF_DEVICE_GPU) DPF_TRY(dpf_check_on_host(atoms, error));
  DPF_REQUIRE(frame->skin >= 0 && frame->skin <= DPF_MAX_COORDINATE, error, "the skin is %g",
              frame->skin);
  if (frame->change == DPF_ATOMS_NEW) return DPF_OK;
  DPF_REQUIRE((unsigned)frame->change <= DPF_ATOMS_SAME, error, "%d is not a change",
              (int)frame->change);
  DPF_REQUIRE(engine->knows_atoms, error,
              "the first call, and the next after a failure or after dpf_engine_use_types has "
              "added a type, must be DPF_ATOMS_NEW");
  DPF_REQUIRE(
      atoms->count == engine->last_new.count && atoms->owned_count == engine->last_new.owned_count,
      error, "the number of atoms has changed, so this call must be DPF_ATOMS_NEW");
  DPF_REQUIRE(frame->skin <= engine->last_new.skin, error,
              "the skin has grown from %g to %g, so this call must be DPF_ATOMS_NEW",
              engine->last_new.skin, frame->skin);
  return DPF_OK;
}

static dpf_status check_result(const dpf_result *result, int atom_count, dpf_error *error) {
  DPF_REQUIRE_KNOWN_FIELDS(dpf_result, result, error);
  DPF_REQUIRE(result->forces || atom_count == 0, error, "the result has no forces array");
  DPF_REQUIRE(isfinite(result->force_scale), error, "force_scale is %g", result->force_scale);
  DPF_REQUIRE(result->force_scale != 0 || result->allow_zero_scale || atom_count == 0, error,
              "force_scale is 0, so no force would be added; set it to 1, or set allow_zero_scale");
  return DPF_OK;
}

static dpf_status watch_for_types(dpf_engine *engine, const dpf_frame *frame, dpf_error *error) {
  const bool has_met_them = engine->types.unmet_count == 0 || engine->setup.joined.frame_count > 0;
  if (has_met_them || frame->change == DPF_ATOMS_SAME) return DPF_OK;
  const int *types;
  DPF_TRY(dpf_types_on_host(&engine->watch, &frame->atoms, &types, error));
  meet_types(engine, types, frame->atoms.count);
  if (engine->types.unmet_count == 0 || frame->change != DPF_ATOMS_NEW) return DPF_OK;
  return dpf_note_origins(&engine->watch, &frame->atoms, error);
}

/* Moved atoms are new to a back end that was made for a type among them. Its candidates must last
 * while they swing from half a skin on one side of their origins to half a skin on the other. */
static dpf_status present_as_new(dpf_engine *engine, dpf_frame *frame, dpf_error *error) {
  DPF_REQUIRE(frame->atoms.list || !engine->last_new.had_list, error,
              "DPF_ATOMS_MOVED needs the list that DPF_ATOMS_NEW had");
  if (!engine->last_new.had_list) frame->atoms.list = NULL;
  frame->change = DPF_ATOMS_NEW;
  frame->skin = 2 * engine->last_new.skin;
  engine->last_new.backend_missed_it = true;
  return DPF_OK;
}

static dpf_status run_backend(dpf_engine *engine, int model, dpf_frame *frame, dpf_result *result,
                              dpf_error *error) {
  const double half_skin = frame->skin / 2;
  if (frame->change == DPF_ATOMS_NEW)
    engine->last_new = (renewal){frame->atoms.owned_count, frame->atoms.count, frame->skin,
                                 frame->atoms.list != NULL, false};
  DPF_TRY(watch_for_types(engine, frame, error));
  if (!engine->backend) {
    if (frame->change != DPF_ATOMS_NEW) DPF_TRY(present_as_new(engine, frame, error));
    DPF_TRY(build_backend(engine, error));
  }
  DPF_TRY(engine->backend->evaluate(engine->backend, model, frame, result, error));
  if (!engine->last_new.backend_missed_it) return DPF_OK;
  return dpf_check_moves(&engine->watch, &frame->atoms, half_skin, &result->moved_past_half_skin,
                         error);
}

static dpf_status evaluate(dpf_engine *engine, int model, const dpf_frame *frame,
                           dpf_result *result, dpf_error *error) {
  DPF_REQUIRE(frame && result, error, "dpf_evaluate was given a null pointer");
  DPF_REQUIRE(model >= 0 && model < engine->setup.model_count, error,
              "there is no model %d in an engine of %d", model, engine->setup.model_count);
  DPF_TRY(check_frame(engine, frame, error));
  dpf_frame completed = *frame;
  if (engine->setup.models[model]->passes_messages)
    DPF_TRY(check_message_passing(engine->setup.models[model], &completed, error));
  DPF_TRY(dpf_complete_parameters(engine->setup.models[model], &completed, error));
  DPF_REQUIRE(!result->fparam_gradients || !has_charge_in_fparam(engine->setup.models[model]),
              error, "%s takes whole numbers as fparam, so it has no gradient by them",
              engine->setup.models[model]->name);
  DPF_TRY(check_tensors(engine->setup.models[model], frame, result, error));
  DPF_TRY(check_result(result, frame->atoms.count, error));
  result->energy = 0;
  memset(result->virial, 0, sizeof result->virial);
  memset(result->sel_needed, 0, sizeof result->sel_needed);
  result->shared_sel_needed = result->closest_centre = 0;
  result->closest_distance = 0;
  result->moved_past_half_skin = false;
  return run_backend(engine, model, &completed, result, error);
}

/* NULL if the call concerns no other rank. */
static const dpf_exchange *exchange_of(const dpf_engine *engine, int model,
                                       const dpf_frame *frame) {
  const bool known = frame && model >= 0 && model < engine->setup.model_count;
  return known && engine->setup.models[model]->passes_messages ? frame->exchange : NULL;
}

dpf_status dpf_evaluate(dpf_engine *engine, int model, const dpf_frame *frame, dpf_result *result,
                        dpf_error *error) {
  DPF_REQUIRE(engine, error, "dpf_evaluate was given a null pointer");
  const dpf_exchange *exchange = exchange_of(engine, model, frame);
  DPF_REQUIRE(!exchange || (exchange->forward && exchange->reverse && exchange->maximum), error,
              "the exchange lacks a function");
  const fenv_t traps = dpf_suspend_traps();
  const dpf_status status =
      dpf_end_together(exchange, evaluate(engine, model, frame, result, error), error);
  dpf_restore_traps(&traps);
  engine->knows_atoms = status == DPF_OK;
  engine->knows_cell = engine->knows_joined = false;
  return status;
}

dpf_status dpf_evaluate_joined(dpf_engine *engine, int model, const dpf_frame *frame,
                               dpf_joined joined, dpf_result *result, dpf_error *error) {
  engine->setup.joined = joined;
  engine->knows_atoms = engine->knows_joined;
  const dpf_status status = evaluate(engine, model, frame, result, error);
  engine->setup.joined = (dpf_joined){0};
  engine->knows_atoms = engine->knows_cell = false;
  engine->knows_joined = status == DPF_OK;
  if (status == DPF_ERROR_MEMORY) drop_backend(engine); /* it would ask for as much again */
  return status;
}

bool dpf_engine_knows_joined(const dpf_engine *engine) { return engine->knows_joined; }

static dpf_status evaluate_cell(dpf_engine *engine, int model, const dpf_cell *cell,
                                dpf_result *result, dpf_error *error) {
  DPF_REQUIRE(cell && result, error, "dpf_evaluate_cell was given a null pointer");
  DPF_REQUIRE_KNOWN_FIELDS(dpf_cell, cell, error);
  dpf_frame frame = {.atoms = {.owned_count = cell->count,
                               .count = cell->count,
                               .positions = cell->positions,
                               .types = cell->types,
                               .on_device = cell->on_device},
                     .skin = cell->skin,
                     .fparam = cell->fparam,
                     .aparam = cell->aparam,
                     .charge_spin = cell->charge_spin,
                     .tensor_weights = cell->tensor_weights};
  DPF_TRY(check_frame(engine, &frame, error));
  DPF_TRY(check_result(result, cell->count, error));
  DPF_REQUIRE(cell->change == DPF_ATOMS_NEW || engine->knows_cell, error,
              "the first call for a cell, and the next after a failure or after "
              "dpf_engine_use_types has added a type, must be DPF_ATOMS_NEW");
  frame.change = cell->change;
  dpf_result with_images = *result;
  DPF_TRY(dpf_expand_cell(&engine->cell, &engine->setup, cell, &frame, &with_images, error));
  DPF_TRY(evaluate(engine, model, &frame, &with_images, error));
  return dpf_fold_cell(&engine->cell, &with_images, result, error);
}

dpf_status dpf_evaluate_cell(dpf_engine *engine, int model, const dpf_cell *cell,
                             dpf_result *result, dpf_error *error) {
  DPF_REQUIRE(engine, error, "dpf_evaluate_cell was given a null pointer");
  const fenv_t traps = dpf_suspend_traps();
  const dpf_status status = evaluate_cell(engine, model, cell, result, error);
  dpf_restore_traps(&traps);
  engine->knows_atoms = engine->knows_cell = status == DPF_OK;
  engine->knows_joined = false;
  return status;
}

void dpf_engine_unlock_arrays(dpf_engine *engine) {
  if (engine && engine->backend && engine->backend->unlock_arrays)
    engine->backend->unlock_arrays(engine->backend);
}

void dpf_engine_free(dpf_engine *engine) {
  if (!engine) return;
  drop_backend(engine);
  dpf_type_tracker_free(&engine->types);
  dpf_watch_free(&engine->watch);
  dpf_expansion_free(&engine->cell.expansion);
  dpf_batch_state_free(engine->batch_state);
  free(engine->setup.models);
  free(engine->setup.precisions);
  free(engine->setup.active_types.active_of_caller_type);
  free(engine);
}
