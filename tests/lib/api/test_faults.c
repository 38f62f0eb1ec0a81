/* Impossible atoms give an error that names one of them, and leave the engine fit for use. */
#include <limits.h>

#include "model/model.h"
#include "support/cases.h"

enum { CULPRIT = 17 };

typedef struct {
  test_case loaded;
  dpf_engine *engine;
  test_list *list;
  dpf_frame frame;
  dpf_error error;
} trial;

typedef struct {
  bool with_list;
  dpf_change change;
} call_style;

static trial start_trial(call_style by) {
  trial self = {.loaded = load_case("water-0")};
  self.engine = tested_engine(self.loaded.model);
  if (by.with_list) self.list = list_within(&self.loaded.atoms, reach_of(self.loaded.model));
  self.frame = frame_of(&self.loaded.atoms, self.list);
  if (by.change == DPF_ATOMS_MOVED) evaluate_model(self.engine, 0, &self.frame);
  self.frame.change = by.change;
  return self;
}

static dpf_status attempt(trial *self) {
  outcome got = new_outcome(self->frame.atoms.owned_count, self->frame.atoms.count);
  return dpf_evaluate(self->engine, 0, &self->frame, &got.result, &self->error);
}

static bool names_atom(const trial *self, int atom) {
  return strstr(self->error.message, text("atom %d ", self->loaded.atoms.ids[atom]));
}

static enum greatest_test_res check_recovery(trial *self) {
  const test_case sound = load_case("water-0");
  self->frame = frame_of(&sound.atoms, NULL);
  self->frame.change = DPF_ATOMS_MOVED;
  ASSERT(failed_with(DPF_ERROR_ARGUMENT, "DPF_ATOMS_NEW", attempt(self), &self->error));
  const outcome expected = reference_outcome(sound.model, &sound.atoms);
  const outcome got = evaluate(self->engine, &sound.atoms, NULL);
  ASSERT(agree(&expected, &got));
  PASS();
}

TEST bad_position(call_style by) {
  const double values[] = {NAN, INFINITY, -2e9};
  for (int v = 0; v < COUNT_OF(values); v++) {
    trial self = start_trial(by);
    const int atom = v == 1 ? self.loaded.atoms.count - 1 : CULPRIT;
    self.loaded.atoms.x[atom][v] = values[v];
    ASSERT(failed_with(DPF_ERROR_NUMERIC, "position", attempt(&self), &self.error));
    ASSERT(names_atom(&self, atom));
    CHECK_CALL(check_recovery(&self));
  }
  PASS();
}

TEST bad_type(call_style by) {
  const int types[] = {2, -1, INT_MAX};
  for (int t = 0; t < COUNT_OF(types); t++) {
    trial self = start_trial(by);
    self.loaded.atoms.types[CULPRIT] = types[t];
    ASSERT(failed_with(DPF_ERROR_ARGUMENT, "type", attempt(&self), &self.error));
    ASSERT(names_atom(&self, CULPRIT));
    CHECK_CALL(check_recovery(&self));
  }
  PASS();
}

TEST bad_list_entry(void) {
  for (int negative = 0; negative < 2; negative++) {
    trial self = start_trial((call_style){true, DPF_ATOMS_NEW});
    self.list->rows[CULPRIT][3] = negative ? -1 : self.loaded.atoms.count;
    ASSERT(failed_with(DPF_ERROR_ARGUMENT, "neighbor index", attempt(&self), &self.error));
    ASSERT(names_atom(&self, CULPRIT));
    CHECK_CALL(check_recovery(&self));
  }
  PASS();
}

TEST coincident_atoms(call_style by) {
  const double gaps[] = {0, 1e-7};
  for (int g = 0; g < COUNT_OF(gaps); g++) {
    trial self = start_trial(by);
    vector *x = self.loaded.atoms.x;
    for (int c = 0; c < 3; c++) x[CULPRIT][c] = x[CULPRIT - 1][c] + gaps[g];
    ASSERT(failed_with(DPF_ERROR_NUMERIC, "coincides", attempt(&self), &self.error));
    ASSERT(names_atom(&self, CULPRIT) || names_atom(&self, CULPRIT - 1));
    CHECK_CALL(check_recovery(&self));
  }
  PASS();
}

/* No reader lets such weights in, so these tests edit a model in memory. */
static dpf_layer *last_layer(const dpf_model *model, int type) {
  return &model->fittings[type].layers[model->fittings[type].layer_count - 1];
}

TEST infinite_energy(void) {
  trial self = {.loaded = load_case("water-0")};
  last_layer(self.loaded.model, 0)->bias[0] = INFINITY;
  for (int i = 0; i < self.loaded.atoms.count; i++) self.loaded.atoms.types[i] = i != CULPRIT;
  self.engine = tested_engine(self.loaded.model);
  self.frame = frame_of(&self.loaded.atoms, NULL);
  ASSERT(failed_with(DPF_ERROR_NUMERIC, "not finite", attempt(&self), &self.error));
  ASSERT(names_atom(&self, CULPRIT));
  PASS();
}

/* Past the range of a fixed-point sum, a half or a float, a result must be right or an error. The
 * model's energies are `gain` times those that were `expected`. */
static enum greatest_test_res check_right_or_refused(const test_case *loaded,
                                                     const outcome *expected, double gain) {
  const dpf_engine_options options = tested_options();
  const dpf_frame frame = frame_of(&loaded->atoms, NULL);
  outcome got = new_outcome(expected->owned_count, expected->count);
  dpf_engine *engine;
  dpf_error error;
  dpf_status status =
      dpf_engine_create(&(const dpf_model *){loaded->model}, 1, &options, &engine, &error);
  ASSERT(succeeded(status, &error));
  status = dpf_evaluate(engine, 0, &frame, &got.result, &error);
  dpf_engine_free(engine);
  if (status == DPF_ERROR_UNSUPPORTED) PASS();
  if (status != DPF_OK) {
    ASSERT(failed_with(DPF_ERROR_NUMERIC, "atom 10", status, &error));
    PASS();
  }
  const tolerance limit = tolerance_against_reference();
  for (int v = 0; v < 3 * got.count; v++)
    ASSERT(is_near(expected->result.forces[v], got.result.forces[v] / gain,
                   limit.force * fmax(1, fabs(expected->result.forces[v]))));
  const double energy = expected->result.energy;
  ASSERT(is_near(energy, got.result.energy / gain,
                 limit.energy * got.owned_count + 1e-14 * fabs(energy)));
  PASS();
}

TEST huge_forces(double gain) {
  const test_case loaded = load_case("water-0");
  const outcome expected = reference_outcome(loaded.model, &loaded.atoms);
  for (int type = 0; type < 2; type++) {
    dpf_layer *last = last_layer(loaded.model, type);
    for (int i = 0; i < last->inputs; i++) last->weights[i] *= gain;
    last->bias[0] *= gain;
  }
  return check_right_or_refused(&loaded, &expected, gain);
}

TEST huge_energies(double shift) {
  const test_case loaded = load_case("water-0");
  for (int type = 0; type < 2; type++) last_layer(loaded.model, type)->bias[0] += shift;
  const outcome expected = reference_outcome(loaded.model, &loaded.atoms);
  return check_right_or_refused(&loaded, &expected, 1);
}

/* The first layer undoes the factor, so only the numbers on the way are huge or tiny. */
TEST rescaled_descriptor(double factor) {
  const test_case loaded = load_case("water-0");
  const outcome expected = reference_outcome(loaded.model, &loaded.atoms);
  loaded.model->parts->divisor /= sqrt(factor);
  for (int type = 0; type < 2; type++) {
    dpf_layer *first = loaded.model->fittings[type].layers;
    for (int w = 0; w < first->inputs * first->outputs; w++) first->weights[w] /= factor;
  }
  return check_right_or_refused(&loaded, &expected, 1);
}

TEST huge_parameters(double value) {
  const test_case loaded = load_case("fparam-aparam");
  loaded.atoms.aparam[CULPRIT * loaded.atoms.aparam_count] = value;
  outcome expected = reference_outcome(loaded.model, &loaded.atoms);
  CHECK_CALL(check_right_or_refused(&loaded, &expected, 1));
  loaded.atoms.fparam[0] = -value;
  expected = reference_outcome(loaded.model, &loaded.atoms);
  return check_right_or_refused(&loaded, &expected, 1);
}

SUITE(tests) {
  for (int r = 0; r < 4; r++) {
    const call_style by = {r & 1, r & 2 ? DPF_ATOMS_MOVED : DPF_ATOMS_NEW};
    RUN_TEST1(bad_position, by);
    RUN_TEST1(bad_type, by);
    RUN_TEST1(coincident_atoms, by);
  }
  RUN_TEST(bad_list_entry);
  RUN_TEST(infinite_energy);
  const double huge[] = {1e4, 3e5, 1e6, 1e9, 1e12, 1e15, 1e18, 1e45};
  for (int h = 0; h < COUNT_OF(huge); h++) {
    RUN_TEST1(huge_forces, huge[h]);
    RUN_TEST1(huge_energies, -huge[h]);
    RUN_TEST1(huge_parameters, huge[h]);
    RUN_TEST1(rescaled_descriptor, huge[h]);
    RUN_TEST1(rescaled_descriptor, 1 / huge[h]);
  }
}
