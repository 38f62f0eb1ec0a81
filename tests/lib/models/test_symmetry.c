/* The back end on transformed atoms, against the reference on the atoms as they were. */
#include "support/cases.h"

/* Orthogonal, with no zero in it and no symmetry. */
static const vector turn[3] = {
    {-10. / 15, 2. / 15, 11. / 15}, {10. / 15, -5. / 15, 10. / 15}, {5. / 15, 14. / 15, 2. / 15}};

static void rotate(double *v, int stride) {
  const vector old = {v[0], v[stride], v[2 * stride]};
  for (int a = 0; a < 3; a++)
    v[a * stride] = turn[a][0] * old[0] + turn[a][1] * old[1] + turn[a][2] * old[2];
}

static void rotate_tensor(double *w) {
  for (int row = 0; row < 3; row++) rotate(&w[3 * row], 1);
  for (int column = 0; column < 3; column++) rotate(&w[column], 3);
}

TEST rotation(const char *name, case_loader *load) {
  const test_case loaded = load(name);
  outcome expected = reference_outcome(loaded.model, &loaded.atoms);
  rotate_tensor((double *)expected.result.virial);
  for (int i = 0; i < loaded.atoms.count; i++) {
    rotate(loaded.atoms.x[i], 1);
    rotate(&expected.result.forces[3 * i], 1);
    rotate_tensor(&expected.result.atom_virials[9 * i]);
  }
  const outcome got = evaluate(tested_engine(loaded.model), &loaded.atoms, NULL);
  ASSERT(agree(&expected, &got));
  PASS();
}

TEST translation(const char *name) {
  const test_case loaded = load_case(name);
  const sample *atoms = &loaded.atoms;
  /* On this grid, each shift below is exact. */
  for (int i = 0; i < atoms->count; i++)
    for (int c = 0; c < 3; c++) atoms->x[i][c] = ldexp(round(ldexp(atoms->x[i][c], 30)), -30);
  const outcome expected = reference_outcome(loaded.model, atoms);
  dpf_engine *engine = tested_engine(loaded.model);
  const vector shifts[] = {{-3.25, 0.5, -17.125}, {1e5, -1e5, 1e5}, {-2e5, 2e5, -2e5}};
  for (int s = 0; s < COUNT_OF(shifts); s++) {
    for (int i = 0; i < atoms->count; i++)
      for (int c = 0; c < 3; c++) atoms->x[i][c] += shifts[s][c];
    const outcome found = evaluate(engine, atoms, NULL);
    ASSERT(agree(&expected, &found));
    const outcome listed = evaluate(engine, atoms, list_within(atoms, reach_of(loaded.model)));
    ASSERT(agree(&expected, &listed));
  }
  PASS();
}

/* The IDs go with the atoms, so ties at `sel` must fall the same way. */
static enum greatest_test_res check_permutation(const dpf_model *model, const sample *cell) {
  const int *order = random_order(cell->owned_count);
  const sample shuffled = pick_atoms(cell, order, cell->owned_count);
  const sample before = with_ghosts(cell, reach_of(model));
  const sample after = with_ghosts(&shuffled, reach_of(model));
  outcome expected = reference_outcome(model, &before);
  expected = fold_ghosts(&before, &expected);
  expected = pick_rows(&expected, order, cell->owned_count);

  int64_t *wide_ids = zeros(after.count, sizeof *wide_ids);
  for (int i = 0; i < after.count; i++) wide_ids[i] = (int64_t)after.ids[i] << 32;
  dpf_frame frames[] = {frame_of(&after, NULL),
                        frame_of(&after, list_within(&after, reach_of(model)))};
  frames[1].atoms.ids = wide_ids;
  frames[1].atoms.id_size = sizeof *wide_ids;
  dpf_engine *engine = tested_engine(model);
  for (int f = 0; f < COUNT_OF(frames); f++) {
    outcome got = evaluate_model(engine, 0, &frames[f]);
    got = fold_ghosts(&after, &got);
    ASSERT(agree(&expected, &got));
  }
  PASS();
}

TEST permutation(const char *name) {
  const test_case loaded = load_case(name);
  return check_permutation(loaded.model, &loaded.cell);
}

/* Rock salt. sel cuts through a shell of each type: 9 and 15, of 12 + 6 and 6 + 8 + 24. In
 * the .pth, so does the cut at the 25 nearest of all. */
TEST permutation_of_a_perfect_crystal_that_overflows(const char *file, int copies) {
  const double spacing = 2.1;
  sample cell = new_sample(8);
  for (int i = 0; i < cell.count; i++) {
    for (int c = 0; c < 3; c++) cell.x[i][c] = spacing * (i >> c & 1);
    cell.types[i] = (i ^ i >> 1 ^ i >> 2) & 1;
  }
  for (int c = 0; c < 3; c++) cell.cell[c][c] = 2 * spacing;
  const sample crystal = replicate(&cell, (int[]){copies, copies, copies});
  const dpf_model *model = load_model(text(FIXTURES "models/%s", file));
  const sample atoms = with_ghosts(&crystal, reach_of(model));
  const outcome got = evaluate(tested_engine(model), &atoms, NULL);
  for (int type = 0; type < 2; type++) ASSERT_EQ_FMT(6 + 8 + 24, got.result.sel_needed[type], "%d");
  return check_permutation(model, &crystal);
}

SUITE(tests) {
  const char *const names[] = {"water-0",       "five-elements",         "overflow",
                               "fparam-aparam", "pth-overflow",          "passing/dpa2",
                               "passing/dpa3",  "passing/dpa2-overflow", "passing/dpa3-overflow",
                               "dpa4c-float32", "dpa4c-options"};
  for (int n = 0; n < COUNT_OF(names); n++) {
    RUN_NAMED(translation, names[n]);
    RUN_TESTp(rotation, names[n], load_case);
    RUN_TEST1(permutation, names[n]);
  }
  RUN_TESTp(rotation, "trained", load_case);
  for (const char *const *name = dpa4_cases; *name; name++) {
    printf("\n%s ", *name);
    RUN_TESTp(rotation, *name, load_case);
    RUN_TESTp(rotation, *name, load_on_axes);
  }
  for (int copies = 1; copies <= 3; copies += 2) {
    RUN_TESTp(permutation_of_a_perfect_crystal_that_overflows, "overflow.pb", copies);
    RUN_TESTp(permutation_of_a_perfect_crystal_that_overflows, "pth-overflow.pth", copies);
  }
}
