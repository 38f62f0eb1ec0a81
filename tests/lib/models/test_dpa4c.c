/* What DPA4C adds to the tests of other local models: charge and spin, edges along an axis, and
 * neighbors with no limit. */
#include "support/cases.h"

static bool matches_deepmd(dpf_engine *engine, const test_case *loaded, const double *charge_spin) {
  dpf_frame frame = frame_of(&loaded->atoms, NULL);
  frame.charge_spin = charge_spin;
  const outcome got = evaluate_model(engine, 0, &frame), folded = fold_ghosts(&loaded->atoms, &got);
  return agree_within(&loaded->deepmd, &folded, tolerance_against_deepmd(loaded->model), false);
}

TEST charge_and_spin_may_change_between_calls(void) {
  const test_case usual = load_case("dpa4c-charge"), anion = load_case("../charged/dpa4c-charge");
  dpf_engine *engine = tested_engine(usual.model);
  for (int round = 0; round < 2; round++) {
    ASSERT(matches_deepmd(engine, &anion, (const double[]){-2, 3}));
    ASSERT(matches_deepmd(engine, &usual, NULL));
  }
  PASS();
}

TEST refuses_a_charge_that_has_no_vector(void) {
  const test_case loaded = load_case("dpa4c-charge");
  dpf_frame frame = frame_of(&loaded.atoms, NULL);
  frame.charge_spin = (const double[]){100, 1};
  outcome got = new_outcome(loaded.atoms.owned_count, loaded.atoms.count);
  dpf_error error;
  ASSERT_EQ(DPF_ERROR_ARGUMENT,
            dpf_evaluate(tested_engine(loaded.model), 0, &frame, &got.result, &error));
  ASSERT(strstr(error.message, "charge_spin is 100 1"));
  PASS();
}

/* Atom 0 has a neighbor along each half of each axis. Turning x to y, y to z and z to x must turn
 * the forces alike. */
TEST edges_along_the_axes(const char *name) {
  const test_case loaded = load_case(name);
  enum { COUNT = 7 };
  const sample atoms = pick_atoms(&loaded.cell, zeros(COUNT, sizeof(int)), COUNT);
  tolerance limit = tolerance_against_reference();
  if (tested_precision == DPF_PRECISION_MIXED) limit.energy = limit.force; /* atoms are few */
  outcome first = {0};
  for (int turn = 0; turn < 3; turn++) {
    memset(atoms.x, 0, COUNT * sizeof(vector));
    for (int i = 0; i < COUNT; i++) {
      atoms.ids[i] = FIRST_ID + i;
      atoms.types[i] = i % 2;
      atoms.x[i][(i + turn) % 3] = i == 0 ? 0 : (i % 2 ? 1 : -1) * (1 + 0.15 * i);
    }
    const outcome got = evaluate(tested_engine(loaded.model), &atoms, NULL);
    const outcome expected = reference_outcome(loaded.model, &atoms);
    ASSERT(agree_within(&expected, &got, limit, false));
    if (turn == 0) first = expected;
    for (int i = 0; i < 3 * COUNT; i++)
      ASSERT(is_near(first.result.forces[i], expected.result.forces[i / 3 * 3 + (i + turn) % 3],
                     1e-10));
  }
  PASS();
}

/* Each atom has about 400 neighbors, which is more than a GPU's warp sorts at once. */
TEST keeps_every_neighbor(const char *name) {
  test_case loaded = load_case(name);
  sample cell = pick_atoms(&loaded.cell, (const int[]){0, 1}, 2);
  for (int v = 0; v < 9; v++) cell.cell[v / 3][v % 3] = v % 4 == 0 ? 1.2 + 0.01 * v : 0;
  for (int c = 0; c < 3; c++) {
    cell.x[0][c] = 0;
    cell.x[1][c] = 0.55 + 0.02 * c;
  }
  const sample atoms = with_ghosts(&cell, reach_of(loaded.model));
  const outcome got = evaluate(tested_engine(loaded.model), &atoms, NULL);
  const outcome expected = reference_outcome(loaded.model, &atoms);
  ASSERT_EQ(0, got.result.shared_sel_needed);
  ASSERT(agree(&expected, &got));
  PASS();
}

SUITE(tests) {
  RUN_TEST(charge_and_spin_may_change_between_calls);
  RUN_TEST(refuses_a_charge_that_has_no_vector);
  const char *const names[] = {"dpa4c", "dpa4c-float32", "dpa4c-options"};
  for (int n = 0; n < COUNT_OF(names); n++) {
    RUN_NAMED(edges_along_the_axes, names[n]);
    RUN_TEST1(keeps_every_neighbor, names[n]);
  }
}
