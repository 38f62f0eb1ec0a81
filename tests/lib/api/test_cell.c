/* Evaluating from positions and a cell. */
#include "support/cases.h"

static outcome evaluate_cell(dpf_engine *engine, const dpf_cell *cell) {
  outcome got = new_outcome(cell->count, cell->count);
  dpf_error error;
  if (dpf_evaluate_cell(engine, 0, cell, &got.result, &error) != DPF_OK)
    give_up("%s", error.message);
  return got;
}

static bool agrees_with_ghosts(const dpf_model *model, const sample *cell, const outcome *got) {
  const sample atoms = with_ghosts(cell, reach_of(model));
  const outcome with_images = reference_outcome(model, &atoms);
  const outcome expected = fold_ghosts(&atoms, &with_images);
  return agree(&expected, got);
}

TEST matches_deepmd_wherever_the_atoms_lie(const char *name) {
  const test_case loaded = load_case(name);
  dpf_engine *engine = tested_engine(loaded.model);
  const dpf_cell cell = cell_of(&loaded.cell);
  for (int pass = 0; pass < 2; pass++) {
    const outcome got = evaluate_cell(engine, &cell);
    ASSERT(agree_within(&loaded.deepmd, &got, tolerance_against_deepmd(loaded.model), false));
    for (int v = 0; v < 3 * cell.count; v++) {
      const double cells = round(random_between(-5, 5));
      for (int c = 0; c < 3; c++) loaded.cell.x[v / 3][c] += cells * cell.vectors[v % 3][c];
    }
  }
  PASS();
}

TEST thin_tilted_left_handed_cell(void) {
  const test_case loaded = load_case("water-0");
  sample pair = pick_atoms(&loaded.cell, (int[]){0, loaded.cell.count - 1}, 2);
  bring_close(&pair, 1, 1.1);
  memcpy(pair.cell, (vector[]){{0.2, 3.1, 0.1}, {3.3, 5.9, -0.2}, {-6.8, 0.4, 3.4}},
         sizeof pair.cell);
  const dpf_cell cell = cell_of(&pair);
  const outcome got = evaluate_cell(tested_engine(loaded.model), &cell);
  ASSERT(agrees_with_ghosts(loaded.model, &pair, &got));
  PASS();
}

/* Each bit of `open` marks a direction without a period. */
TEST zero_vectors_are_as_long_ones(void) {
  const test_case loaded = load_case("water-0");
  dpf_engine *engine = tested_engine(loaded.model);
  for (int open = 1; open < 8; open++) {
    sample stretched = loaded.cell;
    dpf_cell cell = cell_of(&loaded.cell);
    for (int c = 0; c < 9; c++) {
      if (!(open >> c / 3 & 1)) continue;
      stretched.cell[c / 3][c % 3] *= 20;
      cell.vectors[c / 3][c % 3] = 0;
    }
    const outcome got = evaluate_cell(engine, &cell);
    ASSERT(agrees_with_ghosts(loaded.model, &stretched, &got));
  }
  PASS();
}

TEST images_follow_moved_atoms(void) {
  test_case loaded = load_case("water-0");
  dpf_engine *engine = tested_engine(loaded.model);
  dpf_cell cell = cell_of(&loaded.cell);
  evaluate_cell(engine, &cell);
  cell.change = DPF_ATOMS_MOVED;
  shake(&loaded.cell, 0.28 * SKIN);
  const outcome got = evaluate_cell(engine, &cell);
  ASSERT_FALSE(got.result.moved_past_half_skin);
  ASSERT(agrees_with_ghosts(loaded.model, &loaded.cell, &got));
  loaded.cell.x[0][0] += SKIN;
  ASSERT(evaluate_cell(engine, &cell).result.moved_past_half_skin);
  PASS();
}

TEST scaled_forces_are_added(void) {
  const test_case loaded = load_case("water-0");
  const dpf_cell cell = cell_of(&loaded.cell);
  double *forces = copy_of(loaded.deepmd.result.forces, cell.count, sizeof(vector));
  dpf_result result = {.forces = forces, .force_scale = -1};
  dpf_error error;
  ASSERT(
      succeeded(dpf_evaluate_cell(tested_engine(loaded.model), 0, &cell, &result, &error), &error));
  ASSERT(result.forces == forces && !result.atom_virials);
  for (int v = 0; v < 3 * cell.count; v++)
    ASSERT(is_near(0, forces[v], tolerance_against_deepmd(loaded.model).force));
  PASS();
}

TEST a_scale_of_zero_must_be_meant(void) {
  const test_case loaded = load_case("water-0");
  const dpf_cell cell = cell_of(&loaded.cell);
  dpf_engine *engine = tested_engine(loaded.model);
  dpf_result result = {.forces = zeros(cell.count, sizeof(vector))};
  dpf_error error;
  ASSERT(failed_with(DPF_ERROR_ARGUMENT, "force_scale is 0",
                     dpf_evaluate_cell(engine, 0, &cell, &result, &error), &error));
  result.allow_zero_scale = true;
  ASSERT(succeeded(dpf_evaluate_cell(engine, 0, &cell, &result, &error), &error));
  ASSERT(is_near(loaded.deepmd.result.energy, result.energy,
                 cell.count * tolerance_against_deepmd(loaded.model).energy));
  for (int v = 0; v < 3 * cell.count; v++) ASSERT(result.forces[v] == 0);
  PASS();
}

TEST no_atoms_have_no_energy(void) {
  const dpf_cell cell = {.vectors = {{9}, {0, 9}, {0, 0, 9}}};
  ASSERT(evaluate_cell(tested_engine(load_case("water-0").model), &cell).result.energy == 0);
  PASS();
}

static bool refused(dpf_engine *engine, dpf_cell cell, dpf_status status, const char *words) {
  outcome got = new_outcome(cell.count, cell.count);
  dpf_error error;
  return failed_with(status, words, dpf_evaluate_cell(engine, 0, &cell, &got.result, &error),
                     &error);
}

TEST bad_cells_are_named(void) {
  const test_case loaded = load_case("water-0");
  dpf_engine *engine = tested_engine(loaded.model);
  const dpf_cell good = cell_of(&loaded.cell);
  dpf_cell bad = good;
  bad.vectors[1][2] = NAN;
  ASSERT(refused(engine, bad, DPF_ERROR_ARGUMENT, "lattice vector 1 holds nan"));
  memcpy(bad.vectors[1], good.vectors[0], sizeof(vector));
  ASSERT(refused(engine, bad, DPF_ERROR_ARGUMENT, "the cell is flat"));
  bad = good;
  bad.positions = NULL;
  ASSERT(refused(engine, bad, DPF_ERROR_ARGUMENT, "no positions"));
  memcpy(loaded.cell.x[8], loaded.cell.x[7], sizeof(vector));
  ASSERT(refused(engine, good, DPF_ERROR_NUMERIC, "coincides"));
  loaded.cell.x[7][1] = INFINITY;
  ASSERT(refused(engine, good, DPF_ERROR_NUMERIC, "atom 7 has a position that is not finite"));
  PASS();
}

TEST stale_images_are_refused(void) {
  const test_case loaded = load_case("water-0");
  dpf_engine *engine = tested_engine(loaded.model);
  const dpf_cell fresh = cell_of(&loaded.cell);
  dpf_cell moved = fresh;
  moved.change = DPF_ATOMS_MOVED;
  ASSERT(refused(engine, moved, DPF_ERROR_ARGUMENT, "the first call for a cell"));
  evaluate_cell(engine, &fresh);
  evaluate(engine, &loaded.atoms, NULL);
  ASSERT(refused(engine, moved, DPF_ERROR_ARGUMENT, "the first call for a cell"));
  evaluate_cell(engine, &fresh);
  moved.vectors[0][0] *= 1.01;
  ASSERT(refused(engine, moved, DPF_ERROR_ARGUMENT, "has changed"));
  PASS();
}

SUITE(tests) {
  const char *const names[] = {"water-0", "overflow", "fparam-aparam", "five-elements"};
  for (int n = 0; n < COUNT_OF(names); n++)
    RUN_NAMED(matches_deepmd_wherever_the_atoms_lie, names[n]);
  RUN_TEST(thin_tilted_left_handed_cell);
  RUN_TEST(zero_vectors_are_as_long_ones);
  RUN_TEST(images_follow_moved_atoms);
  RUN_TEST(scaled_forces_are_added);
  RUN_TEST(a_scale_of_zero_must_be_meant);
  RUN_TEST(no_atoms_have_no_energy);
  RUN_TEST(bad_cells_are_named);
  RUN_TEST(stale_images_are_refused);
}
