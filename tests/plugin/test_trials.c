/* A trial must give what a whole evaluation gives. These tests need no LAMMPS: they edit a frame as
 * its Monte Carlo fixes do. DPFORCE_TEST_TRIALS sets the length of the longest. */
#include <stdlib.h>

#include "support/cases.h"
#include "trials/trials.h"

enum { MOST_APARAM = 4, SPARE = 64 };

typedef struct {
  vector x;
  int type, groups;
  int32_t id;
  double aparam[MOST_APARAM];
} atom;

typedef struct {
  int owned_count, count, capacity;
  atom *atoms;
} state;

typedef struct {
  test_case loaded;
  dpf_engine *engine;
  dpp_trials trials;
  state now, accepted;
  sample arrays;
  dpf_exclusions exclusions;
  dpf_frame frame;
  bool want_virial, energy_only;
  outcome got, expected;
} walk;

static void release_trials(void *trials) { dpp_trials_free(trials); }

static int random_below(int count) { return (int)random_between(0, count) % count; }

static void copy_state(state *to, const state *from) {
  to->owned_count = from->owned_count;
  to->count = from->count;
  memcpy(to->atoms, from->atoms, from->count * sizeof *to->atoms);
}

/* Enough atoms for the device to take patches. */
static sample large_frame(const test_case *loaded) {
  const double wanted = tested_device == DPF_DEVICE_GPU ? 8000 : 1000;
  const int side = (int)ceil(cbrt(wanted / loaded->cell.count));
  const sample cell = replicate(&loaded->cell, (const int[3]){side, side, side});
  return with_ghosts(&cell, reach_of(loaded->model));
}

static walk *start_walk(const char *name, bool excludes) {
  static const dpf_group_rule rule = {1, 2, DPF_ANY_MOLECULES};
  walk *self = zeros(1, sizeof *self);
  self->loaded = load_case(name);
  const sample start = large_frame(&self->loaded);
  const int capacity = start.count + SPARE;
  self->now = (state){start.owned_count, start.count, capacity, zeros(capacity, sizeof(atom))};
  self->accepted.atoms = zeros(capacity, sizeof(atom));
  for (int i = 0; i < start.count; i++) {
    atom *next = &self->now.atoms[i];
    *next = (atom){.type = start.types[i], .groups = random_below(4), .id = start.ids[i]};
    memcpy(next->x, start.x[i], sizeof next->x);
    for (int p = 0; p < start.aparam_count; p++)
      next->aparam[p] = start.aparam[start.owners[i] * start.aparam_count + p];
  }
  copy_state(&self->accepted, &self->now);
  self->arrays = new_sample(capacity);
  self->arrays.fparam = start.fparam;
  self->arrays.aparam_count = start.aparam_count;
  self->arrays.aparam = zeros(capacity, sizeof(double[MOST_APARAM]));
  self->exclusions = (dpf_exclusions){
      .rule_count = excludes, .rules = &rule, .groups = zeros(capacity, sizeof(int))};
  self->got = new_outcome(capacity, capacity);
  self->expected = new_outcome(capacity, capacity);

  bool *used = zeros(DPF_MAX_TYPES, sizeof *used);
  for (int i = 0; i < start.count; i++) used[start.types[i]] = true;
  self->engine = tested_engine(self->loaded.model);
  self->trials =
      (dpp_trials){.model = self->loaded.model, .options = tested_options(), .used_types = used};
  own(&self->trials, release_trials);
  return self;
}

static void make_frame(walk *self) {
  sample *arrays = &self->arrays;
  arrays->owned_count = self->now.owned_count;
  arrays->count = self->now.count;
  for (int i = 0; i < arrays->count; i++) {
    const atom *from = &self->now.atoms[i];
    memcpy(arrays->x[i], from->x, sizeof from->x);
    arrays->types[i] = from->type;
    arrays->ids[i] = from->id;
    ((int *)self->exclusions.groups)[i] = from->groups;
    for (int p = 0; p < arrays->aparam_count; p++)
      arrays->aparam[i * arrays->aparam_count + p] = from->aparam[p];
  }
  self->frame = frame_of(arrays, NULL);
  self->frame.exclusions = self->exclusions.rule_count ? &self->exclusions : NULL;
}

static dpf_status evaluate_whole(void *context, dpf_result *result, dpf_error *error) {
  const walk *self = context;
  return dpf_evaluate(self->engine, 0, &self->frame, result, error);
}

/* Forces are added, with a scale. */
static dpf_result *prepared(outcome *to, const walk *self) {
  const state *now = &self->now;
  to->owned_count = now->owned_count;
  to->count = now->count;
  for (int v = 0; v < 3 * now->count; v++) to->result.forces[v] = 0.25;
  for (int i = 0; i < now->owned_count; i++) to->result.atom_energies[i] = NAN;
  to->result = (dpf_result){.forces = to->result.forces,
                            .force_scale = -1,
                            .atom_energies = to->result.atom_energies,
                            .want_virial = self->want_virial};
  return &to->result;
}

static dpf_status try_frame(walk *self, dpf_error *error) {
  make_frame(self);
  return dpp_trials_evaluate(&self->trials, &self->frame, self->energy_only,
                             prepared(&self->got, self), evaluate_whole, self, error);
}

static bool tries(walk *self) {
  dpf_error error;
  return succeeded(try_frame(self, &error), &error);
}

static bool equals_whole(walk *self) {
  dpf_error error;
  if (!succeeded(evaluate_whole(self, prepared(&self->expected, self), &error), &error))
    return false;
  const double limit = tested_precision == DPF_PRECISION_MIXED ? 5e-5 : 1e-10;
  const dpf_result *expected = &self->expected.result, *got = &self->got.result;
  bool equal = is_near(expected->energy, got->energy, limit * self->now.owned_count / 100);
  for (int i = 0; equal && self->want_virial && i < 9; i++)
    equal = is_near(expected->virial[i / 3][i % 3], got->virial[i / 3][i % 3],
                    limit * self->now.owned_count / 10);
  for (int i = 0; equal && i < self->now.owned_count; i++)
    equal = is_near(expected->atom_energies[i], got->atom_energies[i], limit);
  for (int v = 0; equal && !self->energy_only && v < 3 * self->now.count; v++)
    equal = is_near(expected->forces[v], got->forces[v], limit * fmax(1, fabs(got->forces[v])));
  return equal;
}

static void swap_types(state *now) {
  atom *a = &now->atoms[random_below(now->owned_count)], *b = &now->atoms[random_below(now->count)];
  const int type = a->type;
  a->type = b->type;
  b->type = type;
}

static void displace(state *now) {
  atom *moved = &now->atoms[random_below(now->count)];
  for (int c = 0; c < 3; c++) moved->x[c] += random_between(-0.02, 0.02);
}

/* The last owned atom takes its place, and every ghost gets a new index. */
static void delete_one(state *now) {
  now->atoms[random_below(now->owned_count)] = now->atoms[now->owned_count - 1];
  atom *ghosts = now->atoms + now->owned_count;
  memmove(ghosts - 1, ghosts, (now->count - now->owned_count) * sizeof *ghosts);
  now->owned_count--;
  now->count--;
}

static void insert_one(state *now) {
  if (now->count == now->capacity) delete_one(now);
  atom fresh = now->atoms[random_below(now->owned_count)], *ghosts = now->atoms + now->owned_count;
  for (int c = 0; c < 3; c++) fresh.x[c] += random_between(0.6, 0.9);
  fresh.id = FIRST_ID + now->capacity + random_below(1000);
  memmove(ghosts + 1, ghosts, (now->count - now->owned_count) * sizeof *ghosts);
  *ghosts = fresh;
  now->owned_count++;
  now->count++;
}

/* As when one rank hands an atom to another. */
static void trade_with_a_ghost(state *now) {
  atom *owned = &now->atoms[random_below(now->owned_count)], kept = *owned;
  atom *ghost = &now->atoms[now->owned_count + random_below(now->count - now->owned_count)];
  *owned = *ghost;
  *ghost = kept;
}

static void relabel(state *now) {
  atom *changed = &now->atoms[random_below(now->owned_count)];
  changed->groups ^= 1 + random_below(3);
  changed->aparam[0] += 0.1;
}

static void sort_anew(state *now) {
  for (int i = now->owned_count - 1; i > 0; i--) {
    atom *other = &now->atoms[random_below(i)], kept = *other;
    *other = now->atoms[i];
    now->atoms[i] = kept;
  }
}

static void round_off(state *now) {
  for (int v = 0; v < 3 * now->count; v++)
    now->atoms[v / 3].x[v % 3] += random_between(-1e-14, 1e-14);
}

static void conclude(walk *self) {
  if (random_below(2)) copy_state(&self->accepted, &self->now);
  else copy_state(&self->now, &self->accepted);
}

static void (*const moves[])(state *) = {swap_types,         displace, delete_one, insert_one,
                                         trade_with_a_ghost, relabel,  sort_anew,  round_off};

TEST every_kind_of_trial_equals_a_whole_evaluation(const char *name, bool excludes) {
  const int count = strcmp(name, "water-0") == 0 ? 120 : 16;
  walk *self = start_walk(name, excludes);
  for (int trial = 0; trial < count; trial++) {
    moves[trial < COUNT_OF(moves) ? trial : random_below(COUNT_OF(moves))](&self->now);
    self->want_virial = trial % 4 == 3;
    if (trial % 7 == 0) displace(&self->now);
    ASSERT(tries(self) && equals_whole(self));
    conclude(self);
    if (trial % 5 == 0) displace(&self->accepted), copy_state(&self->now, &self->accepted);
  }
  ASSERT(self->trials.answered >= count * 3 / 4);
  PASS();
}

/* Forces are given up in a long series of trials that need none, but not in a short one. */
TEST trials_for_the_energy_alone_equal_a_whole_evaluation(void) {
  walk *self = start_walk("water-0", true);
  for (int series = 0; series < 4; series++) {
    const bool is_long = series % 2;
    self->energy_only = true;
    for (int trial = 0; trial < (is_long ? 80 : 1); trial++) {
      moves[random_below(COUNT_OF(moves))](&self->now);
      ASSERT(tries(self) && equals_whole(self));
      conclude(self);
    }
    ASSERT_EQ(!is_long, self->trials.known.has_forces);
    self->energy_only = false;
    ASSERT(tries(self) && equals_whole(self));
  }
  ASSERT(self->trials.answered >= 150);
  PASS();
}

/* Its patch has no center. */
TEST a_lone_atom_takes_its_energy_with_it(void) {
  walk *self = start_walk("water-0", false);
  self->now.atoms[0].x[0] += 1000;
  self->energy_only = true;
  ASSERT(tries(self));
  self->trials.known.has_forces = false;
  self->now.atoms[0] = self->now.atoms[self->now.owned_count - 1];
  self->now.atoms[--self->now.owned_count].x[1] += 1000; /* a ghost now, and far from all */
  ASSERT(tries(self) && equals_whole(self) && self->trials.answered == 1);
  ASSERT_EQ(0, dpp_patch_center_count(&self->trials.patch));
  PASS();
}

TEST rejected_trials_leave_no_trace(void) {
  walk *self = start_walk("water-0", false);
  ASSERT(tries(self));
  const double energy = self->got.result.energy;
  const double *forces = copy_of(self->got.result.forces, self->now.count, sizeof(vector));
  for (int trial = 0; trial < 20; trial++) {
    (trial % 2 ? insert_one : swap_types)(&self->now);
    ASSERT(tries(self));
    copy_state(&self->now, &self->accepted);
  }
  ASSERT(tries(self));
  ASSERT_EQ_FMT(21, (int)self->trials.answered, "%d");
  ASSERT_EQ_FMT(energy, self->got.result.energy, "%.17g");
  ASSERT_MEM_EQ(forces, self->got.result.forces, self->now.count * sizeof(vector));
  PASS();
}

/* Each atom stays near its first place, so that the frame remains a liquid. */
TEST long_walk_does_not_drift(void) {
  const char *asked = getenv("DPFORCE_TEST_TRIALS");
  const long count = asked ? strtol(asked, NULL, 10) : 1500;
  walk *self = start_walk("water-0", false);
  self->want_virial = true;
  const atom *origins = copy_of(self->now.atoms, self->now.count, sizeof(atom));
  for (long trial = 1; trial <= count; trial++) {
    const int i = random_below(self->now.owned_count);
    const atom before = self->now.atoms[i];
    for (int c = 0; c < 3; c++)
      self->now.atoms[i].x[c] = origins[i].x[c] + random_between(-0.1, 0.1);
    ASSERT(tries(self));
    if (trial % 97 == 0) ASSERT(equals_whole(self));
    if (random_below(4) == 0) self->now.atoms[i] = before;
  }
  ASSERT(self->trials.answered > count - count / 50);
  PASS();
}

TEST new_frame_parameters_change_every_atom(void) {
  walk *self = start_walk("fparam", false);
  ASSERT(tries(self));
  self->arrays.fparam[0] += 0.5;
  ASSERT(tries(self) && equals_whole(self));
  PASS();
}

TEST faults_and_close_pairs_name_the_frames_atoms(void) {
  walk *self = start_walk("water-0", false);
  dpf_error error;
  atom *atoms = self->now.atoms;
  ASSERT(tries(self));
  memcpy(atoms[500].x, atoms[700].x, sizeof(vector));
  atoms[500].x[0] += 0.25;
  ASSERT(tries(self) && self->trials.answered == 1);
  ASSERT(is_near(0.25, self->got.result.closest_distance, 1e-6));
  ASSERT(self->got.result.closest_centre == 500 || self->got.result.closest_centre == 700);
  atoms[500].x[0] = atoms[700].x[0];
  ASSERT_EQ(DPF_ERROR_NUMERIC, try_frame(self, &error));
  copy_state(&self->now, &self->accepted);
  ASSERT(tries(self) && equals_whole(self));
  atoms[500].x[1] = NAN;
  ASSERT(failed_with(DPF_ERROR_NUMERIC, text("atom %d ", atoms[500].id), try_frame(self, &error),
                     &error));
  PASS();
}

TEST frames_that_keep_moving_are_seldom_kept(void) {
  walk *self = start_walk("water-0", false);
  int kept = 0;
  for (int call = 0; call < 40; call++) {
    for (int i = 0; i < self->now.count; i++) self->now.atoms[i].x[0] += 1e-6;
    ASSERT(tries(self));
    kept += self->trials.has_known;
  }
  ASSERT(equals_whole(self) && self->trials.answered == 0 && kept <= 6);
  PASS();
}

SUITE(tests) {
  const char *const names[] = {"water-0",     "fparam-aparam", "overflow",
                               "short-range", "hybrid",        "dpa4c"};
  for (int n = 0; n < COUNT_OF(names); n++) {
    printf("\n%s ", names[n]);
    RUN_TESTp(every_kind_of_trial_equals_a_whole_evaluation, names[n], false);
  }
  RUN_TESTp(every_kind_of_trial_equals_a_whole_evaluation, "water-0", true);
  RUN_TEST(trials_for_the_energy_alone_equal_a_whole_evaluation);
  RUN_TEST(a_lone_atom_takes_its_energy_with_it);
  RUN_TEST(rejected_trials_leave_no_trace);
  RUN_TEST(long_walk_does_not_drift);
  RUN_TEST(new_frame_parameters_change_every_atom);
  RUN_TEST(faults_and_close_pairs_name_the_frames_atoms);
  RUN_TEST(frames_that_keep_moving_are_seldom_kept);
}
