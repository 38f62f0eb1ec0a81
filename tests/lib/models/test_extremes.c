/* Hard configurations, with every model among the fixtures. */
#include "../../shortening.h"
#include "readers/common/readers.h"
#include "support/cases.h"

enum { MOST_CENTERS = 12 }; /* the rest of a cell serves as ghosts, to spare the reference */

typedef struct {
  test_case loaded;
  dpf_model_info info;
  dpf_engine *engine, *reference;
  tolerance limit;
} subject;

static subject subject_of(const char *name) {
  const test_case loaded = load_case(name);
  return (subject){loaded, dpf_model_describe(loaded.model), tested_engine(loaded.model),
                   reference_engine(loaded.model), tolerance_against_reference()};
}

/* Where atoms are few or all alike, float32's errors do not average out, so the mean energy has the
 * limit of one atom's. */
static subject without_averaging(subject self) {
  if (tested_precision == DPF_PRECISION_MIXED) self.limit.energy = self.limit.force;
  return self;
}

/* Atoms at the origin, all with the parameters of the case's first. */
static sample atoms_for(const subject *self, int count) {
  sample atoms = pick_atoms(&self->loaded.cell, zeros(count, sizeof(int)), count);
  memset(atoms.x, 0, count * sizeof(vector));
  for (int i = 0; i < count; i++) atoms.ids[i] = FIRST_ID + i;
  return atoms;
}

static sample some_centers_of(const subject *self, const sample *cell) {
  sample atoms = with_ghosts(cell, reach_of(self->loaded.model));
  if (atoms.owned_count > MOST_CENTERS) atoms.owned_count = MOST_CENTERS;
  return atoms;
}

static bool overflows(const outcome *got) {
  int needed = got->result.shared_sel_needed;
  for (int t = 0; t < DPF_MAX_TYPES; t++) needed |= got->result.sel_needed[t];
  return needed != 0;
}

/* With both sources of candidates. Rows of the list are in random order. */
static bool matches_reference(const subject *self, const sample *atoms, outcome *got) {
  const test_list *list = list_within(atoms, reach_of(self->loaded.model));
  const outcome expected = evaluate(self->reference, atoms, list);
  for (int with_list = 0; with_list < 2; with_list++) {
    *got = evaluate(self->engine, atoms, with_list ? list : NULL);
    if (!agree_on_sel(&expected, got) || !agree_within(&expected, got, self->limit, false))
      return false;
  }
  return true;
}

static enum greatest_test_res check_few_atoms(const subject *self) {
  sample atom = atoms_for(self, 1);
  outcome got;
  for (int type = 0; type < self->info.type_count; type++) {
    atom.types[0] = type;
    ASSERT(matches_reference(self, &atom, &got));
    for (int c = 0; c < 3; c++) ASSERT(got.result.forces[c] == 0);
  }
  atom.owned_count = atom.count = 0;
  ASSERT(matches_reference(self, &atom, &got));
  ASSERT(got.result.energy == 0);
  PASS();
}

static enum greatest_test_res check_far_from_the_origin(const subject *self) {
  const sample atoms = some_centers_of(self, &self->loaded.cell);
  double *x = *atoms.x;
  /* On this grid the shift is exact. */
  for (int v = 0; v < 3 * atoms.count; v++) x[v] = ldexp(round(ldexp(x[v], 30)), -30);
  const outcome expected = evaluate(self->reference, &atoms, NULL);
  for (int v = 0; v < 3 * atoms.count; v++) x[v] += v % 3 == 1 ? -1e5 : 1e5;
  const outcome got = evaluate(self->engine, &atoms, NULL);
  ASSERT(agree(&expected, &got));
  PASS();
}

/* A model without a limit on its neighbors is squeezed to seven times the density. */
static enum greatest_test_res check_squeezed(const subject *self, sample cell) {
  cell.x = copy_of(cell.x, cell.count, sizeof(vector));
  for (int round = 0; round < 8; round++) {
    scale_cell(&cell, 0.8);
    const sample atoms = some_centers_of(self, &cell);
    outcome got;
    ASSERT(matches_reference(self, &atoms, &got));
    if (overflows(&got) || (self->info.sel[0] == DPF_MAX_SLOTS && round == 2)) PASS();
  }
  FAILm("sel never overflowed");
}

/* TensorFlow's DPA-1 can give an excluded neighbor a fixed direction in space. */
static bool is_isotropic(const dpf_model *model) {
  for (const dpf_descriptor *part = model->parts; part < model->parts + model->part_count; part++)
    for (int p = 0; p < model->type_count * (model->type_count + 1); p++)
      if (part->pairs[p].fixed[1] != 0) return false;
  return true;
}

/* In rock salt no atom feels a force, until sel cuts through a shell of equal distances. */
static enum greatest_test_res check_crystal(const subject *self) {
  const double spacing = self->info.rcut / 1.6;
  sample cell = atoms_for(self, 8);
  for (int i = 0; i < cell.count; i++) {
    for (int c = 0; c < 3; c++) cell.x[i][c] = spacing * (i >> c & 1);
    cell.types[i] = ((i ^ i >> 1 ^ i >> 2) & 1) % self->info.type_count;
  }
  for (int v = 0; v < 9; v++) cell.cell[v / 3][v % 3] = v % 4 == 0 ? 2 * spacing : 0;
  const sample atoms = some_centers_of(self, &cell);
  outcome got;
  ASSERT(matches_reference(self, &atoms, &got));
  const outcome folded = fold_ghosts(&atoms, &got);
  const bool symmetric = !overflows(&got) && is_isotropic(self->loaded.model);
  for (int v = 0; symmetric && v < 3 * cell.count; v++)
    ASSERT(is_near(0, folded.result.forces[v], tolerance_against_reference().force));
  return check_squeezed(self, cell);
}

/* The subject's engine must be fresh. */
static enum greatest_test_res check_rerun(const subject *self) {
  sample atoms = with_ghosts(&self->loaded.cell, reach_of(self->loaded.model));
  dpf_engine *again = tested_engine(self->loaded.model);
  dpf_frame frame = frame_of(&atoms, NULL);
  if (tested_device == DPF_DEVICE_REFERENCE) frame.atoms.owned_count = MOST_CENTERS;
  for (int step = 0; step < 2; step++) {
    const outcome first = evaluate_model(self->engine, 0, &frame);
    const outcome second = evaluate_model(again, 0, &frame);
    ASSERT(same_bits(&first, &second));
    shake(&atoms, 0.1 * SKIN);
    frame.change = DPF_ATOMS_MOVED;
  }
  PASS();
}

/* The closest atoms come last, because mixed precision then stays in double a while. */
TEST hard_cells(const char *name) {
  subject self = subject_of(name);
  const subject alike = without_averaging(self);
  CHECK_CALL(check_rerun(&self));
  CHECK_CALL(check_few_atoms(&alike));
  CHECK_CALL(check_far_from_the_origin(&self));
  CHECK_CALL(check_crystal(&alike));
  if (tested_precision == DPF_PRECISION_MIXED) self.engine = tested_engine(self.loaded.model);
  return check_squeezed(&self, self.loaded.cell);
}

/* ---- Dimers ---- */

static const vector bond = {2. / 7, -3. / 7, 6. / 7};

typedef struct {
  double r, energy, slope;
} point;

static void stretch_to(const sample *dimer, double r) {
  for (int c = 0; c < 3; c++) dimer->x[1][c] = r * bond[c];
}

static point point_at(dpf_engine *engine, const sample *dimer, double r) {
  stretch_to(dimer, r);
  const outcome got = evaluate(engine, dimer, NULL);
  point at = {r, got.result.energy, 0};
  for (int c = 0; c < 3; c++) at.slope -= got.result.forces[3 + c] * bond[c];
  return at;
}

/* The work done between two points, by Simpson's rule on ever smaller halves, must be the change in
 * energy. No halving rids it of a jump. */
static bool is_continuous(dpf_engine *engine, const sample *dimer, point far, point near,
                          double limit) {
  const point middle = point_at(engine, dimer, (far.r + near.r) / 2);
  const double work = (far.r - near.r) * (far.slope + 4 * middle.slope + near.slope) / 6;
  if (fabs(far.energy - near.energy - work) <= limit) return true;
  if (far.r - near.r > 1e-9)
    return is_continuous(engine, dimer, far, middle, limit) &&
           is_continuous(engine, dimer, middle, near, limit);
  printf("\nthe energy jumps by %g eV at %.9f A\n", far.energy - near.energy, near.r);
  return false;
}

static bool force_is_the_slope(dpf_engine *engine, const sample *dimer, point at) {
  const double step = 2e-6 * at.r;
  const double rise =
      point_at(engine, dimer, at.r + step).energy - point_at(engine, dimer, at.r - step).energy;
  return is_near(rise / (2 * step), at.slope, 1e-5 * fmax(1, fabs(at.slope)));
}

/* `dp compress` leaves jumps in the tables of se_e3, which DeePMD-kit's energy shows too. */
static bool has_tables_of_triplets(const dpf_model *model) {
  for (const dpf_descriptor *part = model->parts; part < model->parts + model->part_count; part++)
    if (part->form == DPF_TRIPLETS && part->embeddings->table.coefficients) return true;
  return false;
}

static bool is_a_cutoff_between(const dpf_model_info *info, double near, double far) {
  for (int p = 0; p < info->part_count; p++)
    if (near <= info->parts[p].rcut && info->parts[p].rcut < far) return true;
  return false;
}

/* A dimer has one force, so the limit on the RMS is for the whole scan. */
static enum greatest_test_res check_dimer(const subject *self, const sample *dimer) {
  const double closest = fmax(0.1, self->loaded.model->short_range.start + 1e-3);
  const double largest_jump = fmax(1e-7, tolerance_against_deepmd(self->loaded.model).force);
  const tolerance at_a_point = {self->limit.force, self->limit.force, self->limit.energy};
  enum { STEPS = 48 };
  double squares = 0;
  int points = 0;
  point far = point_at(self->engine, dimer, 1.1 * self->info.rcut);
  ASSERT(far.slope == 0);
  for (int step = STEPS - 1; step >= 0; step -= shortening(), points++) {
    const double r = closest * pow(1.1 * self->info.rcut / closest, (double)step / STEPS);
    const point near = point_at(self->engine, dimer, r);
    const outcome expected = evaluate(self->reference, dimer, NULL);
    const outcome got = evaluate(self->engine, dimer, NULL);
    for (int c = 0; c < 3; c++)
      squares +=
          pow((got.result.forces[c] - expected.result.forces[c]) / fmax(1, fabs(near.slope)), 2);
    const bool ok = agree_within(&expected, &got, at_a_point, false) &&
                    (tested_precision == DPF_PRECISION_MIXED ||
                     force_is_the_slope(self->engine, dimer, near)) &&
                    (shortening() > 1 || is_a_cutoff_between(&self->info, near.r, far.r) ||
                     has_tables_of_triplets(self->loaded.model) ||
                     is_continuous(self->engine, dimer, far, near, largest_jump));
    if (!ok) printf("types %d and %d at %g A\n", dimer->types[0], dimer->types[1], r);
    ASSERT(ok);
    far = near;
  }
  ASSERT(is_near(0, sqrt(squares / (3 * points)), self->limit.rms_force));
  PASS();
}

TEST dimers_from_past_the_cutoff_to_contact(const char *name) {
  subject self = without_averaging(subject_of(name));
  const sample dimer = atoms_for(&self, 2);
  for (int pair = 0; pair < (self.info.type_count > 1 ? 3 : 1); pair++) {
    dimer.types[0] = pair / 2;
    dimer.types[1] = (pair + 1) / 2;
    if (pair > 0 && tested_precision == DPF_PRECISION_MIXED)
      self.engine = tested_engine(self.loaded.model);
    CHECK_CALL(check_dimer(&self, &dimer));
  }
  PASS();
}

/* ---- The cutoff ---- */

/* An atom crosses each cutoff of a center that has other neighbors. The rest are ghosts. */
static double largest_jump_at_a_cutoff(const subject *self) {
  const vector others[] = {{-1.1, 0.2, 0.1}, {0.3, -1.3, 0.4}, {0.1, 0.5, -1.6}};
  sample atoms = atoms_for(self, 2 + COUNT_OF(others));
  atoms.owned_count = 1;
  memcpy(atoms.x + 2, others, sizeof others);
  const int type_count = self->info.type_count;
  for (int i = 2; i < atoms.count; i++) atoms.types[i] = i % type_count;
  double largest = 0;
  for (int p = 0; p < self->info.part_count; p++)
    for (int pair = 0; pair < type_count * type_count; pair++) {
      atoms.types[0] = pair / type_count;
      atoms.types[1] = pair % type_count;
      const double rcut = self->info.parts[p].rcut;
      const double jump = fabs(point_at(self->engine, &atoms, rcut + 1e-9).energy -
                               point_at(self->engine, &atoms, rcut - 1e-9).energy);
      if (!(jump <= largest)) largest = jump;
    }
  return largest;
}

TEST energy_jumps_at_the_cutoff_only_if_the_model_says_so(const char *name) {
  const subject self = subject_of(name);
  const double jump = largest_jump_at_a_cutoff(&self);
  const double noise = fmax(1e-7, tolerance_against_deepmd(self.loaded.model).force);
  if (self.info.jumps_at_cutoff) ASSERT(jump > 1e-7);
  else ASSERT(is_near(0, jump, noise));
  PASS();
}

/* Free energies add up the same error over many frames, so it must have no sign of its own. */
TEST energy_has_no_bias(void) {
  enum { FRAMES = 4 };
  subject self = subject_of("trained");
  double bias = 0;
  for (int frame = 0; frame < FRAMES; frame++) {
    shake(&self.loaded.atoms, 0.04);
    bias += evaluate(self.engine, &self.loaded.atoms, NULL).result.energy -
            evaluate(self.reference, &self.loaded.atoms, NULL).result.energy;
  }
  ASSERT(is_near(0, bias / FRAMES / self.loaded.cell.count, 1e-6));
  PASS();
}

static void run_with(const char *name) {
  RUN_NAMED(hard_cells, name);
  RUN_TEST1(dimers_from_past_the_cutoff_to_contact, name);
  RUN_TEST1(energy_jumps_at_the_cutoff_only_if_the_model_says_so, name);
}

SUITE(tests) {
  for_each_case(run_with);
  if (tested_device != DPF_DEVICE_REFERENCE) RUN_TEST(energy_has_no_bias);
}
