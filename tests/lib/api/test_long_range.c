/* DPLR models in a batch, which adds their Ewald sum. */
#include "support/frames.h"

static dpf_batch_result totals_and_forces(const frames *all) {
  dpf_batch_result got = new_batch_result(all);
  got.atom_energies = got.atom_virials = NULL;
  return got;
}

static dpf_batch_result evaluate_all(dpf_engine *engine, const frames *all) {
  dpf_batch_result got = totals_and_forces(all);
  dpf_error error;
  if (dpf_evaluate_batch(engine, &all->batch, &got, &error) != DPF_OK) give_up("%s", error.message);
  return got;
}

/* The second frame has its atoms in other cells, and the third two more that are hidden. */
TEST matches_deepmd_in_a_committee(void) {
  const test_case loaded = load_case("../long_range/dplr"), plain = load_case("water-0");
  const int count = loaded.cell.count;
  int *order = zeros(count + 2, sizeof(int));
  for (int i = 0; i < count; i++) order[i] = i;
  const sample samples[] = {loaded.cell, loaded.cell, pick_atoms(&loaded.cell, order, count + 2)};
  const frames all = frames_of(samples, 3, loaded.model);
  for (int i = 0; i < count; i++)
    for (int c = 0; c < 3; c++) all.x[count + i][c] += (i % 5 - 2) * loaded.cell.cell[i % 3][c];
  all.types[3 * count] = all.types[3 * count + 1] = 2;
  dpf_engine_options options = tested_options();
  options.type_map = (const int[]){0, 1, -1};
  options.type_map_size = 3;
  dpf_engine *engine = engine_with((const dpf_model *[]){plain.model, loaded.model}, 2, options);
  dpf_batch_result got[] = {new_batch_result(&all), totals_and_forces(&all)};
  dpf_error error;
  ASSERT(succeeded(dpf_evaluate_batch(engine, &all.batch, got, &error), &error));
  const outcome short_range = outcome_alone(reference_engine(plain.model), &all, 0);
  for (int f = 0; f < 3; f++) {
    ASSERT(frame_agrees(&all, f, &got[0], &short_range, tolerance_against_reference()));
    ASSERT(frame_agrees(&all, f, &got[1], &loaded.deepmd, tolerance_against_deepmd(loaded.model)));
  }
  PASS();
}

TEST forces_and_virials_are_slopes(void) {
  const test_case loaded = load_case("../long_range/dplr");
  const frames all = copied_frames(&loaded.cell, loaded.model, 5);
  const int count = loaded.cell.count;
  const double step = 1e-6;
  for (int side = 0; side < 2; side++) {
    const double by = side ? -step : step;
    all.x[(1 + side) * count][1] += by;
    for (int i = 0; i < count; i++) all.x[(3 + side) * count + i][2] += by * all.x[i][0];
    for (int v = 0; v < 3; v++) all.cells[3 + side][v][2] += by * all.cells[0][v][0];
  }
  const dpf_batch_result got = evaluate_all(tested_engine(loaded.model), &all);
  ASSERT(is_near((got.energies[2] - got.energies[1]) / (2 * step), got.forces[1], 1e-4));
  ASSERT(is_near((got.energies[4] - got.energies[3]) / (2 * step), got.virials[2], 1e-4));
  PASS();
}

TEST what_has_no_meaning_is_refused(void) {
  const test_case loaded = load_case("../long_range/dplr");
  dpf_engine *engine = tested_engine(loaded.model);
  const frames all = copied_frames(&loaded.cell, loaded.model, 3);
  dpf_batch_result got = new_batch_result(&all);
  dpf_error error;
  ASSERT(failed_with(DPF_ERROR_UNSUPPORTED, "no energies or virials by atom",
                     dpf_evaluate_batch(engine, &all.batch, &got, &error), &error));
  got = totals_and_forces(&all);
  memset(all.cells[2][1], 0, sizeof(vector));
  ASSERT(failed_with(DPF_ERROR_ARGUMENT, "three periods",
                     dpf_evaluate_batch(engine, &all.batch, &got, &error), &error));
  ASSERT_EQ(2, got.frames_done);
  ASSERT(frame_agrees(&all, 1, &got, &loaded.deepmd, tolerance_against_deepmd(loaded.model)));
  all.cells[0][0][0] = 1e8;
  ASSERT(failed_with(DPF_ERROR_ARGUMENT, "frame 0: the cell is too large",
                     dpf_evaluate_batch(engine, &all.batch, &got, &error), &error));
  PASS();
}

SUITE(tests) {
  RUN_TEST(matches_deepmd_in_a_committee);
  if (tested_precision == DPF_PRECISION_DOUBLE) RUN_TEST(forces_and_virials_are_slopes);
  RUN_TEST(what_has_no_meaning_is_refused);
}
