#include "api/long_range.h"

#include <string.h>

#include "api/engine.h"
#include "base/arguments.h"
#include "host/ewald.h"

/* One frame under one model. The charges are its atoms', and then its sites' in the same order. */
typedef struct {
  const dpf_setup *setup;
  const dpf_long_range *model;
  dpf_cell cell;
  dpf_result of_dipoles;
  double *weights; /* [count][3] the slope of the Ewald energy by each dipole */
  dpf_ewald_sum ewald;
} job;

/* Where a model has no dipoles, `stand_in` keeps its place. */
static dpf_status create_dipoles(const dpf_engine *engine, const dpf_model *stand_in,
                                 dpf_engine **dipoles, dpf_error *error) {
  const dpf_setup *setup = dpf_engine_setup(engine);
  const dpf_model **models = calloc(setup->model_count, sizeof(dpf_model *));
  if (!models) return DPF_OUT_OF_MEMORY(error);
  for (int m = 0; m < setup->model_count; m++) {
    const dpf_model *own = setup->models[m]->long_range.dipole;
    models[m] = own ? own : stand_in;
  }
  const dpf_status status = dpf_engine_create_like(engine, models, dipoles, error);
  free(models);
  return status;
}

/* -1 if the atom is hidden. */
static int model_type_of(const job *self, size_t atom) {
  const dpf_active_types *types = &self->setup->active_types;
  const int active_type = types->active_of_caller_type[self->cell.types[atom]];
  return active_type < 0 ? -1 : types->model_type_of[active_type];
}

static bool has_site(const job *self, size_t atom) {
  const int type = model_type_of(self, atom);
  return type >= 0 && dpf_selects(self->model->dipole, type);
}

static void place_charges(job *self) {
  const size_t count = self->ewald.count = self->cell.count;
  for (size_t i = 0; i < count; i++) {
    const int type = model_type_of(self, i);
    dpf_point_charge *atom = &self->ewald.charges[i];
    memcpy(atom->x, self->cell.positions + 3 * i, sizeof atom->x);
    atom->charge = type < 0 ? 0 : self->model->atom_charges[type];
    if (!has_site(self, i)) continue;
    dpf_point_charge *site = &self->ewald.charges[self->ewald.count++];
    for (int c = 0; c < 3; c++) site->x[c] = atom->x[c] + self->of_dipoles.atom_tensors[3 * i + c];
    site->charge = self->model->site_charges[type];
  }
}

/* A site's force goes to its atom, and is the weight of that atom's dipole. The Ewald virial has
 * strained the dipole with the cell, which the dipole model's own virial replaces. */
static void take_forces(job *self) {
  const dpf_point_charge *site = self->ewald.charges + self->cell.count;
  for (size_t i = 0; i < (size_t)self->cell.count; i++) {
    double *force = self->of_dipoles.forces + 3 * i, *weight = self->weights + 3 * i;
    memcpy(force, self->ewald.charges[i].force, sizeof(double[3]));
    if (!has_site(self, i)) continue;
    for (int b = 0; b < 3; b++) {
      force[b] += site->force[b];
      weight[b] = -site->force[b];
      for (int a = 0; a < 3; a++)
        self->ewald.virial[a][b] += self->of_dipoles.atom_tensors[3 * i + a] * weight[b];
    }
    site++;
  }
}

static dpf_status evaluate_frame(job *self, dpf_long_range_state *state, int model,
                                 dpf_error *error) {
  const size_t count = self->cell.count;
  DPF_TRY(dpf_reserve(&state->by_atom, count, sizeof(double[9]), error));
  DPF_TRY(dpf_reserve(&state->charges, 2 * count, sizeof(dpf_point_charge), error));
  double *forces = memset(state->by_atom.data, 0, count * sizeof(double[9]));
  self->of_dipoles =
      (dpf_result){.forces = forces, .force_scale = 1, .atom_tensors = forces + 3 * count};
  self->weights = forces + 6 * count;
  self->ewald.charges = state->charges.data;
  DPF_TRY(dpf_evaluate_cell(state->dipoles, model, &self->cell, &self->of_dipoles, error));
  place_charges(self);
  DPF_TRY(dpf_sum_ewald(&self->ewald, &state->waves, error));
  take_forces(self);
  self->cell.change = DPF_ATOMS_SAME;
  self->cell.tensor_weights = self->weights;
  self->of_dipoles.want_virial = true;
  return dpf_evaluate_cell(state->dipoles, model, &self->cell, &self->of_dipoles, error);
}

static dpf_status add_frame(const dpf_setup *setup, dpf_long_range_state *state, int model,
                            const dpf_frame_batch *batch, const dpf_member *member,
                            const dpf_batch_result *out, dpf_error *error) {
  if (member->count == 0) return DPF_OK;
  const dpf_long_range *long_range = &setup->models[model]->long_range;
  for (int v = 0; v < 3; v++)
    DPF_REQUIRE(member->lattice.margins[v] > 0, error,
                "%s is a DPLR model, whose Ewald sum needs a cell with three periods",
                setup->models[model]->name);
  /* DeePMD-kit's op takes these as floats. Without volatile, GCC 12 drops the rounding. */
  const volatile float beta = (float)long_range->ewald_beta, h = (float)long_range->ewald_h;
  job self = {.setup = setup,
              .model = long_range,
              .cell = {.count = member->count,
                       .positions = batch->positions + 3 * member->first_atom,
                       .types = batch->types + member->first_atom},
              .ewald = {.lattice = &member->lattice, .beta = beta, .h = h}};
  memcpy(self.cell.vectors, member->lattice.vectors, sizeof self.cell.vectors);
  DPF_TRY(evaluate_frame(&self, state, model, error));
  if (out->energies) out->energies[member->frame] += self.ewald.energy;
  for (size_t v = 0; out->forces && v < 3 * (size_t)member->count; v++)
    out->forces[3 * member->first_atom + v] += self.of_dipoles.forces[v];
  for (int c = 0; out->virials && c < 9; c++)
    out->virials[9 * member->frame + c] +=
        self.ewald.virial[c / 3][c % 3] + self.of_dipoles.virial[c / 3][c % 3];
  return DPF_OK;
}

dpf_status dpf_add_long_range(const dpf_engine *engine, dpf_long_range_state *state,
                              const dpf_group *group, const dpf_batch_result *results,
                              dpf_error *error) {
  const dpf_setup *setup = dpf_engine_setup(engine);
  for (int m = 0; m < group->model_count; m++) {
    const dpf_model *dipole = setup->models[m]->long_range.dipole;
    if (!dipole) continue;
    if (!state->dipoles) DPF_TRY(create_dipoles(engine, dipole, &state->dipoles, error));
    for (int f = 0; f < group->member_count; f++)
      DPF_TRY(add_frame(setup, state, m, group->batch, &group->members[f], &results[m], error));
  }
  return DPF_OK;
}

void dpf_long_range_state_free(dpf_long_range_state *state) {
  dpf_engine_free(state->dipoles);
  free(state->by_atom.data);
  free(state->charges.data);
  free(state->waves.data);
}
