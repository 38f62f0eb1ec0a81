/* What DPA-2, DPA-3 and DPA-4 add to the tests of other models: inputs, cutoffs and hard cells. */
#include "support/cases.h"

static test_case passing_case(const char *name) { return load_case(text("passing/%s", name)); }

static bool matches_deepmd(const test_case *loaded, const dpf_frame *frame) {
  const outcome got = evaluate_model(tested_engine(loaded->model), 0, frame);
  const outcome folded = fold_ghosts(&loaded->atoms, &got);
  return agree_within(&loaded->deepmd, &folded, tolerance_against_deepmd(loaded->model), false);
}

TEST takes_a_charge_and_a_spin(const char *name) {
  const test_case loaded = load_case(text("../charged/%s", name));
  dpf_frame frame = frame_of(&loaded.atoms, NULL);
  frame.charge_spin = (const double[]){-2, 3};
  ASSERT(matches_deepmd(&loaded, &frame));
  PASS();
}

TEST older_file_takes_them_as_fparam(void) {
  test_case loaded = load_case("../charged/dpa3-charge-in-fparam");
  ASSERT_FALSE(dpf_model_describe(loaded.model).takes_charge_spin);
  const dpf_frame frame = frame_of(&loaded.atoms, NULL);
  ASSERT(matches_deepmd(&loaded, &frame));
  loaded.atoms.fparam[0] = 0.5;
  dpf_error error;
  const dpf_status status =
      dpf_evaluate(tested_engine(loaded.model), 0, &frame, &(dpf_result){0}, &error);
  ASSERT(failed_with(DPF_ERROR_ARGUMENT, "fparam is 0.5 3, not a whole charge", status, &error));
  PASS();
}

static bool matches_reference(const dpf_model *model, const sample *atoms, outcome *got) {
  tolerance limit = tolerance_against_reference();
  if (tested_precision == DPF_PRECISION_MIXED) limit.energy = limit.force; /* atoms are few */
  const outcome expected = reference_outcome(model, atoms);
  *got = evaluate(tested_engine(model), atoms, NULL);
  return agree_on_sel(&expected, got) && agree_within(&expected, got, limit, false);
}

/* Owned atoms at the origin, all with the parameters of the case's first. */
static sample cluster_of(const test_case *loaded, int count) {
  sample atoms = pick_atoms(&loaded->cell, zeros(count, sizeof(int)), count);
  memset(atoms.x, 0, count * sizeof(vector));
  for (int i = 0; i < count; i++) {
    atoms.ids[i] = FIRST_ID + i;
    atoms.types[i] = i % 2;
  }
  return atoms;
}

TEST lone_atom_and_none(const char *name) {
  const test_case loaded = passing_case(name);
  sample atom = cluster_of(&loaded, 1);
  outcome got;
  ASSERT(matches_reference(loaded.model, &atom, &got));
  for (int c = 0; c < 3; c++) ASSERT(got.result.forces[c] == 0);
  atom.owned_count = atom.count = 0;
  ASSERT(matches_reference(loaded.model, &atom, &got));
  ASSERT(got.result.energy == 0);
  PASS();
}

/* From where atom 1 is at x + offset, along the slope. */
static double energy_carried_to(dpf_engine *engine, const sample *atoms, double x, double offset) {
  atoms->x[1][0] = x + offset;
  const outcome got = evaluate(engine, atoms, NULL);
  return got.result.energy + offset * got.result.forces[3];
}

/* Atom 1 crosses each cutoff of atom 0, which has other neighbors. */
TEST energy_jumps_at_a_cutoff_only_if_the_model_says_so(const char *name) {
  const vector others[] = {{-1.1, 0.2, 0.1}, {-0.3, -1.3, 0.4}, {-0.1, 0.5, -1.6}};
  const test_case loaded = passing_case(name);
  const dpf_model_info info = dpf_model_describe(loaded.model);
  const sample atoms = cluster_of(&loaded, 2 + COUNT_OF(others));
  memcpy(atoms.x + 2, others, sizeof others);
  dpf_engine *engine = tested_engine(loaded.model);
  double largest = 0;
  for (int p = 0; p < info.part_count; p++) {
    const double jump = fabs(energy_carried_to(engine, &atoms, info.parts[p].rcut, -1e-6) -
                             energy_carried_to(engine, &atoms, info.parts[p].rcut, 1e-6));
    if (!(jump <= largest)) largest = jump;
  }
  const double noise = tested_precision == DPF_PRECISION_MIXED ? 1e-4 : 1e-7;
  if (info.jumps_at_cutoff) ASSERT(largest > 1e-4);
  else ASSERT(is_near(0, largest, noise));
  PASS();
}

TEST reports_an_overflow_of_sel(const char *name, bool overflows) {
  const test_case loaded = passing_case(name);
  outcome got;
  ASSERT(matches_reference(loaded.model, &loaded.atoms, &got));
  ASSERT_EQ(overflows, got.result.shared_sel_needed > 0);
  PASS();
}

/* Each set's sel cuts through a shell of rock salt. The IDs break the ties, in any order. */
TEST ties_at_sel_fall_by_id(const char *name) {
  const test_case loaded = passing_case(name);
  sample cell = cluster_of(&loaded, 8);
  const double spacing = 2;
  for (int i = 0; i < cell.count; i++) {
    for (int c = 0; c < 3; c++) cell.x[i][c] = spacing * (i >> c & 1);
    cell.types[i] = (i ^ i >> 1 ^ i >> 2) & 1;
  }
  for (int v = 0; v < 9; v++) cell.cell[v / 3][v % 3] = v % 4 == 0 ? 2 * spacing : 0;
  const int *order = random_order(cell.count);
  const sample shuffled = pick_atoms(&cell, order, cell.count);
  const sample before = with_ghosts(&cell, reach_of(loaded.model));
  const sample after = with_ghosts(&shuffled, reach_of(loaded.model));
  outcome expected = reference_outcome(loaded.model, &before), got;
  expected = fold_ghosts(&before, &expected);
  expected = pick_rows(&expected, order, cell.count);
  ASSERT(matches_reference(loaded.model, &after, &got));
  got = fold_ghosts(&after, &got);
  ASSERT(got.result.shared_sel_needed > 0 && agree(&expected, &got));
  PASS();
}

TEST rerun_gives_the_same_bits(const char *name) {
  const test_case loaded = passing_case(name);
  const outcome first = evaluate(tested_engine(loaded.model), &loaded.atoms, NULL);
  const outcome second = evaluate(tested_engine(loaded.model), &loaded.atoms, NULL);
  ASSERT(same_bits(&first, &second));
  PASS();
}

SUITE(tests) {
  RUN_NAMED(takes_a_charge_and_a_spin, "dpa3-charge");
  RUN_NAMED(takes_a_charge_and_a_spin, "dpa4-charge");
  RUN_TEST(older_file_takes_them_as_fparam);
  const char *const names[] = {"dpa2",          "dpa2-overflow", "dpa2-graph",          "dpa3",
                               "dpa3-overflow", "dpa3-charge",   "dpa3-expt-no-angles", "dpa4",
                               "dpa4-zbl",      "dpa4-expt-zbl", "dpa4-one-envelope"};
  for (int n = 0; n < COUNT_OF(names); n++) {
    const bool overflows = strstr(names[n], "overflow") != NULL;
    RUN_NAMED(lone_atom_and_none, names[n]);
    RUN_TEST1(energy_jumps_at_a_cutoff_only_if_the_model_says_so, names[n]);
    RUN_TESTp(reports_an_overflow_of_sel, names[n], overflows);
    RUN_TEST1(rerun_gives_the_same_bits, names[n]);
    if (overflows) RUN_TEST1(ties_at_sel_fall_by_id, names[n]);
  }
}
