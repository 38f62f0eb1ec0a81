#include "api/group.h"

#include <string.h>

#include "api/engine.h"
#include "api/lattice.h"
#include "base/raise_to.h"

/* For one frame with fewer, the host makes them sooner than a GPU can be asked to. */
#define FEWEST_IMAGES_ON_GPU 4000

/* The group's atoms, side by side. The inputs are one run of memory, from `positions` on. */
typedef struct {
  double *totals, *energies, *forces, *virials;
  double *positions, *aparam;
  int *types;
} atom_arrays;

typedef struct {
  dpf_engine *engine;
  dpf_group_state *state;
  const dpf_group *group;
  size_t count, aparam_width;
  bool on_device;
  atom_arrays in_space, on_host;
} job;

static void copy_doubles(double *to, const double *from, size_t count) {
  if (count > 0) memcpy(to, from, count * sizeof *to);
}

static dpf_status lay_out(const job *self, dpf_cell_block block, atom_arrays *arrays,
                          dpf_error *error) {
  dpf_cell_space *space = self->state->expansion.space;
  const size_t count = self->count, totals = (size_t)self->group->member_count * DPF_FRAME_TOTALS;
  const size_t doubles = totals + (1 + 3 + 9 + 3 + self->aparam_width) * count;
  void *start;
  DPF_TRY(
      space->reserve(space, block, doubles * sizeof(double) + count * sizeof(int), &start, error));
  arrays->totals = start;
  arrays->energies = arrays->totals + totals;
  arrays->forces = arrays->energies + count;
  arrays->virials = arrays->forces + 3 * count;
  arrays->positions = arrays->virials + 9 * count;
  arrays->aparam = arrays->positions + 3 * count;
  arrays->types = (int *)(arrays->totals + doubles);
  return DPF_OK;
}

static void gather_parameters(const dpf_group *group, const dpf_member *member, double *to) {
  const size_t shared = group->fparam_by_atom ? group->fparam_count : 0, own = group->aparam_count;
  const double *fparam = dpf_row_of(group->batch->fparam, member->frame, shared);
  for (size_t i = 0; i < (size_t)member->count; i++, to += shared + own) {
    copy_doubles(to, fparam, shared);
    copy_doubles(to + shared, dpf_row_of(group->batch->aparam, member->first_atom + i, own), own);
  }
}

/* Members whose atoms follow each other in the batch, and so move in one copy. */
typedef struct {
  int next_member;
  size_t in_batch, in_group, count; /* atoms */
} stretch;

/* It starts as zeros. False after the last. */
static bool next_stretch(const dpf_group *group, stretch *atoms) {
  if (atoms->next_member == group->member_count) return false;
  const dpf_member *members = group->members;
  atoms->in_batch = members[atoms->next_member].first_atom;
  atoms->in_group += atoms->count;
  atoms->count = 0;
  while (atoms->next_member < group->member_count &&
         members[atoms->next_member].first_atom == atoms->in_batch + atoms->count)
    atoms->count += members[atoms->next_member++].count;
  return true;
}

/* Does nothing if either array is NULL. */
static void copy_rows(void *to, size_t to_row, const void *from, size_t from_row, size_t count,
                      size_t row_bytes) {
  if (to && from)
    memcpy((char *)to + to_row * row_bytes, (const char *)from + from_row * row_bytes,
           count * row_bytes);
}

static dpf_status gather(const job *self, dpf_error *error) {
  const dpf_group *group = self->group;
  const atom_arrays *to = &self->on_host;
  for (stretch at = {0}; next_stretch(group, &at);) {
    copy_rows(to->positions, at.in_group, group->batch->positions, at.in_batch, at.count,
              sizeof(double[3]));
    copy_rows(to->types, at.in_group, group->batch->types, at.in_batch, at.count, sizeof(int));
  }
  double *aparam = to->aparam;
  for (int f = 0; self->aparam_width > 0 && f < group->member_count; f++) {
    gather_parameters(group, &group->members[f], aparam);
    aparam += group->members[f].count * self->aparam_width;
  }
  dpf_cell_space *space = self->state->expansion.space;
  return space->copy(space, self->in_space.positions, to->positions,
                     (char *)(to->types + self->count) - (char *)to->positions, error);
}

static bool has_last_shapes(const job *self) {
  const dpf_group_state *last = self->state;
  const int *starts = last->starts.data;
  const dpf_lattice *lattices = last->lattices.data;
  if (last->frame_count != self->group->member_count) return false;
  for (int f = 0; f < last->frame_count; f++) {
    const dpf_member *member = &self->group->members[f];
    if (starts[f + 1] - starts[f] != member->count ||
        !dpf_same_vectors(&lattices[f], member->lattice.vectors))
      return false;
  }
  return true;
}

static bool stays_within(const job *self, double distance) {
  const double *now = self->on_host.positions, *then = self->state->origins.data;
  for (size_t i = 0; i < self->count; i++, now += 3, then += 3) {
    const double d[3] = {now[0] - then[0], now[1] - then[1], now[2] - then[2]};
    if (!(d[0] * d[0] + d[1] * d[1] + d[2] * d[2] <= distance * distance)) return false;
  }
  return true;
}

static dpf_status find_images(const job *self, double skin, dpf_error *error) {
  dpf_group_state *state = self->state;
  const int frame_count = self->group->member_count;
  const size_t origin_count = skin > 0 ? 3 * self->count : 0;
  state->frame_count = 0;
  DPF_TRY(dpf_reserve(&state->starts, (size_t)frame_count + 1, sizeof(int), error));
  DPF_TRY(dpf_reserve(&state->lattices, frame_count, sizeof(dpf_lattice), error));
  DPF_TRY(dpf_reserve(&state->origins, origin_count, sizeof(double), error));
  copy_doubles(state->origins.data, self->on_host.positions, origin_count);
  int *starts = state->starts.data;
  dpf_lattice *lattices = state->lattices.data;
  starts[0] = 0;
  for (int f = 0; f < frame_count; f++) {
    const dpf_member *member = &self->group->members[f];
    starts[f + 1] = starts[f] + member->count;
    lattices[f] = member->lattice;
    if (skin > 0)
      DPF_TRY(dpf_make_lattice((const double *)member->lattice.vectors,
                               dpf_engine_setup(self->engine)->rcut + skin, &lattices[f], error));
  }
  DPF_TRY(dpf_find_images(&state->expansion, &(dpf_cell_shapes){frame_count, starts, lattices},
                          self->in_space.positions, error));
  state->frame_count = frame_count;
  state->skin = skin;
  return DPF_OK;
}

/* A skin pays only for a whole batch whose cells are those of the last. */
static dpf_status keep_or_find_images(const job *self, dpf_change *change, dpf_error *error) {
  const dpf_frame_batch *batch = self->group->batch;
  const bool steps =
      batch->skin > 0 && self->group->member_count == batch->frame_count && has_last_shapes(self);
  const bool keeps = steps && self->state->skin == batch->skin &&
                     dpf_engine_knows_joined(self->engine) && stays_within(self, batch->skin / 2);
  *change = keeps ? DPF_ATOMS_MOVED : DPF_ATOMS_NEW;
  return keeps ? DPF_OK : find_images(self, steps ? batch->skin : 0, error);
}

static dpf_frame frame_of(const job *self, dpf_change change) {
  const dpf_group *group = self->group;
  const size_t first = group->members->frame;
  return (dpf_frame){.atoms = {.owned_count = (int)self->count,
                               .positions = self->in_space.positions,
                               .types = self->in_space.types,
                               .on_device = self->on_device},
                     .change = change,
                     .skin = self->state->skin,
                     .fparam = dpf_row_of(group->batch->fparam, first, group->fparam_count),
                     .aparam = self->in_space.aparam,
                     .charge_spin = dpf_row_of(group->batch->charge_spin, first, 2)};
}

/* Brings to the host what `out` has arrays for. One frame's totals are the back end's. */
static dpf_status collect(const job *self, const dpf_result *result, const dpf_batch_result *out,
                          dpf_error *error) {
  dpf_expansion *expansion = &self->state->expansion;
  dpf_cell_space *space = expansion->space;
  const atom_arrays *from = &self->in_space, *to = &self->on_host;
  const size_t bytes = self->count * sizeof(double), frame_count = self->group->member_count;
  DPF_TRY(dpf_fold(expansion, false, error));
  if (frame_count > 1) {
    expansion->arrays.atom_energies = from->energies;
    expansion->arrays.frame_totals = from->totals;
    DPF_TRY(space->run(space, DPF_SUM_FRAMES, &expansion->arrays, error));
    DPF_TRY(space->copy(space, to->totals, from->totals,
                        frame_count * sizeof(double[DPF_FRAME_TOTALS]), error));
  } else {
    to->totals[0] = result->energy;
    memcpy(to->totals + 1, result->virial, sizeof result->virial);
  }
  if (out->atom_energies) DPF_TRY(space->copy(space, to->energies, from->energies, bytes, error));
  if (out->forces) DPF_TRY(space->copy(space, to->forces, from->forces, 3 * bytes, error));
  if (out->atom_virials) DPF_TRY(space->copy(space, to->virials, from->virials, 9 * bytes, error));
  return space->wait(space, error);
}

static void scatter(const job *self, const dpf_batch_result *out) {
  const atom_arrays *from = &self->on_host;
  const double *totals = from->totals;
  for (int f = 0; f < self->group->member_count; f++, totals += DPF_FRAME_TOTALS) {
    const size_t frame = self->group->members[f].frame;
    copy_rows(out->energies, frame, totals, 0, 1, sizeof(double));
    copy_rows(out->virials, frame, totals + 1, 0, 1, sizeof(double[9]));
  }
  for (stretch at = {0}; next_stretch(self->group, &at);) {
    copy_rows(out->atom_energies, at.in_batch, from->energies, at.in_group, at.count,
              sizeof(double));
    copy_rows(out->forces, at.in_batch, from->forces, at.in_group, at.count, sizeof(double[3]));
    copy_rows(out->atom_virials, at.in_batch, from->virials, at.in_group, at.count,
              sizeof(double[9]));
  }
}

static dpf_status run_model(const job *self, int model, dpf_change change, dpf_batch_result *out,
                            dpf_error *error) {
  dpf_expansion *expansion = &self->state->expansion;
  const bool alone = self->group->member_count == 1;
  dpf_frame frame = frame_of(self, change);
  dpf_result result = {
      .forces = self->in_space.forces,
      .force_scale = 1,
      .atom_energies = out->atom_energies || !alone ? self->in_space.energies : NULL,
      .atom_virials = out->atom_virials ? self->in_space.virials : NULL,
      .want_virial = out->virials && alone};
  DPF_TRY(dpf_expand(expansion, &frame, &result, error));
  DPF_TRY(dpf_evaluate_joined(self->engine, model, &frame, dpf_joined_of(&expansion->arrays),
                              &result, error));
  DPF_TRY(collect(self, &result, out, error));
  scatter(self, out);
  for (int type = 0; type < DPF_MAX_TYPES; type++)
    dpf_raise_to(&out->sel_needed[type], result.sel_needed[type]);
  dpf_raise_to(&out->shared_sel_needed, result.shared_sel_needed);
  out->has_close_pair |= result.closest_distance > 0;
  return DPF_OK;
}

static job job_for(dpf_engine *engine, dpf_group_state *state, const dpf_group *group) {
  job self = {.engine = engine, .state = state, .group = group};
  for (int f = 0; f < group->member_count; f++) self.count += group->members[f].count;
  self.aparam_width = group->aparam_count + (group->fparam_by_atom ? group->fparam_count : 0);
  const double images = (double)self.count * dpf_images_of_an_atom(&group->members->lattice);
  self.on_device = dpf_engine_describe(engine, 0).device == DPF_DEVICE_GPU &&
                   (group->member_count > 1 || images >= FEWEST_IMAGES_ON_GPU);
  return self;
}

dpf_status dpf_evaluate_group(dpf_engine *engine, dpf_group_state *state, const dpf_group *group,
                              dpf_batch_result *results, dpf_error *error) {
  const dpf_setup *setup = dpf_engine_setup(engine);
  job self = job_for(engine, state, group);
  DPF_TRY(dpf_choose_space(&state->expansion, setup, self.on_device, error));
  DPF_TRY(lay_out(&self, DPF_ATOMS_BLOCK, &self.in_space, error));
  DPF_TRY(lay_out(&self, DPF_HOST_ATOMS_BLOCK, &self.on_host, error));
  DPF_TRY(gather(&self, error));
  dpf_change change;
  DPF_TRY(keep_or_find_images(&self, &change, error));
  for (int model = 0; model < group->model_count; model++)
    DPF_TRY(run_model(&self, model, model == 0 ? change : DPF_ATOMS_SAME, &results[model], error));
  return DPF_OK;
}

void dpf_group_state_free(dpf_group_state *state) {
  dpf_expansion_free(&state->expansion);
  free(state->starts.data);
  free(state->lattices.data);
  free(state->origins.data);
}
