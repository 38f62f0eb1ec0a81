#include "tensors/tensor_model.h"

#include <string.h>

bool dpp_tensor_model_load(dpp_tensor_model *model, const char *path, dpf_error *error) {
  const dpp_host *host = &model->host;
  if (!dpp_all_ok(host, dpp_keywords_parse(&model->keywords, &path, 1, error), error) ||
      !dpp_committee_load(&model->file, &model->keywords, host, error))
    return false;
  const dpf_model_info *file = &model->file.info;
  model->model = file->long_range ? file->long_range->dipole : model->file.models[0];
  model->info = dpf_model_describe(model->model);
  if (!model->info.type_names) model->info.type_names = file->type_names;
  return true;
}

static void stop_engine(dpp_tensor_model *model) {
  dpf_engine_free(model->engine);
  model->engine = NULL;
  dpp_words_clear(&model->names);
  dpp_type_map_clear(&model->type_map);
  dpp_census_clear(&model->census);
}

static bool create_engine(dpp_tensor_model *model, const dpp_words *names, int type_count,
                          dpf_engine_options options, dpf_error *error) {
  if (!dpp_words_add(&model->names, dpp_words_view(names), names->count, error) ||
      !dpp_type_map_build(&model->type_map, type_count, names, &model->info, &model->host, error) ||
      !dpp_census_create(&model->census, &model->type_map, error))
    return false;
  options.type_map = model->type_map.model_types;
  options.type_map_size = type_count + 1;
  return dpf_engine_create(&model->model, 1, &options, &model->engine, error) == DPF_OK;
}

static void print_banner(const dpp_tensor_model *model) {
  dpp_text line = {0};
  dpp_append(&line, "%s: %s (%s, rcut %g A); %s; on %s", model->style, dpp_tensor_model_path(model),
             model->info.kind, model->info.rcut,
             dpp_type_map_describe(&model->type_map, &model->info).chars,
             dpf_engine_describe(model->engine, 0).hardware);
  model->host.log(model->host.context, line.chars);
}

static bool serves(const dpp_tensor_model *model, const dpp_words *names, dpf_device device) {
  return model->engine && dpp_same_words(&model->names, dpp_words_view(names), names->count) &&
         (device == DPF_DEVICE_AUTO || device == dpf_engine_describe(model->engine, 0).device);
}

bool dpp_tensor_model_start(dpp_tensor_model *model, const dpp_words *names, int type_count,
                            const double *masses, dpf_engine_options options, dpf_error *error) {
  model->has_candidates = false;
  dpf_error unused = {0};
  if (dpp_all_ok(&model->host, serves(model, names, options.device), &unused)) return true;
  stop_engine(model);
  if (!dpp_all_ok(&model->host, create_engine(model, names, type_count, options, error), error)) {
    stop_engine(model);
    return false;
  }
  print_banner(model);
  if (masses)
    (void)dpp_type_map_doubts_masses(&model->type_map, &model->info, masses, model->units.mass,
                                     &model->host);
  return true;
}

bool dpp_tensor_model_meet_types(dpp_tensor_model *model, const dpf_atoms *atoms,
                                 dpf_error *error) {
  dpp_census *census = &model->census;
  bool grew = false;
  if (!dpp_census_take(census, &model->type_map, atoms->types, atoms->owned_count, &model->host,
                       &grew, error))
    return false;
  return !grew ||
         dpp_all_ok(&model->host,
                    dpf_engine_use_types(model->engine, census->in_use, error) == DPF_OK, error);
}

void dpp_tensor_model_offer(dpp_tensor_model *model, dpf_allocation tensors) {
  dpf_engine_unlock_arrays(model->engine);
  model->frame.lockable[0] = tensors;
}

/* An engine adds its zeros to some array. A GPU does that faster to one that it may lock. */
static bool reserve_zero_forces(dpp_tensor_model *model, size_t atom_count, dpf_error *error) {
  dpp_buffer *forces = &model->zero_forces;
  if (forces->values && forces->capacity >= 3 * atom_count) return true;
  dpf_engine_unlock_arrays(model->engine);
  model->frame.lockable[1] = (dpf_allocation){0};
  if (!dpp_buffer_reserve(forces, 3 * atom_count, error)) return false;
  model->frame.lockable[1] = (dpf_allocation){forces->values, forces->capacity * sizeof(double)};
  memset(forces->values, 0, forces->capacity * sizeof(double));
  return true;
}

/* Candidates are kept only if they are as old as LAMMPS's own. A compute that is seldom used then
 * searches no farther than the cutoff. */
static bool make_frame(dpp_tensor_model *model, const dpp_tensor_call *call, dpf_error *error) {
  dpf_frame *frame = &model->frame;
  const double length = model->units.length;
  const bool renew = call->reneighbored || !model->has_candidates;
  if (renew) {
    model->has_candidates = call->just_built;
    frame->skin = call->just_built ? call->skin / length : 0;
  }
  frame->change = renew ? DPF_ATOMS_NEW : DPF_ATOMS_MOVED;
  frame->atoms = call->atoms;
  return reserve_zero_forces(model, call->atoms.count, error) &&
         dpp_positions_in_angstrom(&frame->atoms, length, &model->positions, error);
}

bool dpp_tensor_model_evaluate(dpp_tensor_model *model, const dpp_tensor_call *call,
                               double *tensors, dpf_error *error) {
  const bool has_frame = make_frame(model, call, error);
  dpf_result result = {
      .forces = model->zero_forces.values, .force_scale = 1, .atom_tensors = tensors};
  if (!has_frame || dpf_evaluate(model->engine, 0, &model->frame, &result, error) != DPF_OK) {
    model->has_candidates = false;
    return false;
  }
  const size_t count = (size_t)call->atoms.owned_count * model->info.tensor_size;
  for (size_t k = 0; model->units.length != 1 && k < count; k++) tensors[k] *= model->units.length;
  dpp_warnings_note_sel(&model->warnings, &result, model->info.type_count);
  dpp_warnings_tell(&model->warnings, &model->info, call->step, call->reneighbored, &model->host);
  return true;
}

bool dpp_tensor_model_pull_back(dpp_tensor_model *model, const double *weights, double *forces,
                                double virial[3][3], dpf_error *error) {
  dpf_frame frame = model->frame;
  frame.change = DPF_ATOMS_SAME;
  frame.tensor_weights = weights;
  dpf_result result = {
      .forces = forces, .force_scale = model->units.force, .want_virial = virial != NULL};
  if (dpf_evaluate(model->engine, 0, &frame, &result, error) != DPF_OK) {
    model->has_candidates = false;
    return false;
  }
  for (int c = 0; virial && c < 9; c++)
    virial[c / 3][c % 3] = model->units.energy * result.virial[c / 3][c % 3];
  return true;
}

void dpp_tensor_model_free(dpp_tensor_model *model) {
  stop_engine(model);
  dpp_committee_clear(&model->file);
  dpp_keywords_clear(&model->keywords);
  dpp_buffer_free(&model->positions);
  dpp_buffer_free(&model->zero_forces);
}
