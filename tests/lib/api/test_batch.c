/* Many frames in one call, against the reference back end on each frame alone. */
#include "model/model.h"
#include "support/frames.h"

static dpf_status run_batch(dpf_engine *engine, const frames *all, dpf_batch_result *got,
                            dpf_error *error) {
  *got = new_batch_result(all);
  return dpf_evaluate_batch(engine, &all->batch, got, error);
}

TEST frames_are_as_alone(const char *name) {
  const test_case loaded = load_case(name);
  dpf_engine *engine = tested_engine(loaded.model);
  frames all = varied_frames(&loaded, 15);
  ASSERT(batch_agrees(engine, loaded.model, &all));
  all.batch.frame_count = 4;
  all.batch.vectors = NULL;
  ASSERT(batch_agrees(engine, loaded.model, &all));
  all.batch.frame_count = 1;
  ASSERT(batch_agrees(engine, loaded.model, &all));
  PASS();
}

TEST copies_match_deepmd(const char *name) {
  const test_case loaded = load_case(name);
  const frames all = copied_frames(&loaded.cell, loaded.model, 3);
  dpf_batch_result got;
  dpf_error error;
  ASSERT(succeeded(run_batch(tested_engine(loaded.model), &all, &got, &error), &error));
  for (int f = 0; f < 3; f++)
    ASSERT(frame_agrees(&all, f, &got, &loaded.deepmd, tolerance_against_deepmd(loaded.model)));
  PASS();
}

TEST any_array_may_be_left_out(int frame_count) {
  const test_case loaded = load_case("water-0");
  dpf_engine *engine = tested_engine(loaded.model);
  const frames all = varied_frames(&loaded, frame_count);
  for (int kept = 0; kept < 5; kept++) {
    dpf_batch_result got = new_batch_result(&all);
    double **arrays[] = {&got.energies, &got.forces, &got.virials, &got.atom_energies,
                         &got.atom_virials};
    for (int a = 0; a < COUNT_OF(arrays); a++)
      if (a != kept) *arrays[a] = NULL;
    dpf_error error;
    ASSERT(succeeded(dpf_evaluate_batch(engine, &all.batch, &got, &error), &error));
    ASSERT(got.frames_done == frame_count && frames_agree(loaded.model, &all, &got));
  }
  PASS();
}

TEST each_member_of_a_committee_has_a_result(int frame_count) {
  enum { MEMBERS = 3 };
  const test_case loaded = load_case("water-0");
  const dpf_model *models[MEMBERS] = {loaded.model, load_case("fparam-aparam").model,
                                      load_case("water-1").model};
  const test_case with_parameters = load_case("fparam-aparam");
  const frames all = varied_frames(&with_parameters, frame_count);
  dpf_batch_result got[MEMBERS];
  for (int m = 0; m < MEMBERS; m++) got[m] = new_batch_result(&all);
  dpf_engine *engine = engine_with(models, MEMBERS, tested_options());
  dpf_error error;
  ASSERT(succeeded(dpf_evaluate_batch(engine, &all.batch, got, &error), &error));
  for (int m = 0; m < MEMBERS; m++)
    ASSERT(got[m].frames_done == frame_count && frames_agree(models[m], &all, &got[m]));
  PASS();
}

/* The last model would need parameters. */
TEST the_first_models_may_run_alone(void) {
  const test_case loaded = load_case("water-0");
  const dpf_model *models[] = {loaded.model, load_case("water-1").model,
                               load_case("fparam-aparam").model};
  dpf_engine *engine = engine_with(models, 3, tested_options());
  frames all = varied_frames(&loaded, 4);
  all.batch.skin = SKIN;
  for (int call = 0; call < 4; call++) {
    const int running = all.batch.model_count = 1 + call / 3;
    dpf_batch_result got[] = {new_batch_result(&all), new_batch_result(&all)};
    dpf_error error;
    ASSERT(succeeded(dpf_evaluate_batch(engine, &all.batch, got, &error), &error));
    for (int m = 0; m < running; m++) ASSERT(frames_agree(models[m], &all, &got[m]));
    ASSERT(got[0].frames_done == 4 && (got[1].frames_done == 4) == (running == 2));
  }
  PASS();
}

TEST a_close_pair_is_told(void) {
  const test_case loaded = load_case("water-0");
  dpf_engine *engine = tested_engine(loaded.model);
  const frames all = copied_frames(&loaded.cell, loaded.model, 3);
  dpf_batch_result got = new_batch_result(&all);
  vector *pair = all.x + all.starts[1];
  for (int side = -1; side <= 1; side += 2) {
    memcpy(pair[1], pair[0], sizeof(vector));
    pair[1][0] += DPF_CLOSE_DISTANCE + 0.01 * side;
    dpf_error error;
    ASSERT(succeeded(dpf_evaluate_batch(engine, &all.batch, &got, &error), &error));
    ASSERT_EQ(side < 0, got.has_close_pair);
  }
  PASS();
}

/* One is too large to be joined, and one is a cell far thinner than the cutoff. */
TEST sizes_may_differ_widely(void) {
  const test_case loaded = load_case("water-0");
  const sample large = replicate(&loaded.cell, (int[]){5, 5, 5});
  sample thin = pick_atoms(&loaded.cell, (int[]){0}, 1);
  memcpy(thin.cell, (vector[]){{0.2, 2.1, 0.1}, {2.3, 5.9, -0.2}, {-6.8, 0.4, 2.4}},
         sizeof thin.cell);
  const sample samples[] = {loaded.cell, thin, large, thin, loaded.cell};
  frames all = frames_of(samples, COUNT_OF(samples), loaded.model);
  dpf_batch_result got;
  dpf_error error;
  ASSERT(succeeded(run_batch(tested_engine(loaded.model), &all, &got, &error), &error));
  const outcome expected = outcome_alone(tested_engine(loaded.model), &all, 2);
  ASSERT(frame_agrees(&all, 2, &got, &expected, tolerance_against_reference()));
  for (int f = 0; f < COUNT_OF(samples); f += f == 1 ? 2 : 1) {
    const outcome alone = outcome_alone(reference_engine(loaded.model), &all, f);
    ASSERT(frame_agrees(&all, f, &got, &alone, tolerance_against_reference()));
  }
  PASS();
}

TEST virials_do_not_depend_on_the_origin(const char *name) {
  const test_case loaded = load_case(name);
  frames all = varied_frames(&loaded, 6);
  all.batch.vectors = NULL;
  for (int i = 0; i < all.starts[6]; i++) all.x[i][i < all.starts[3] ? 0 : i % 2] += 1e5;
  ASSERT(batch_agrees(tested_engine(loaded.model), loaded.model, &all));
  PASS();
}

/* A GPU sums such forces in coarser steps. They are in frame 4. */
static enum greatest_test_res huge_forces_cost_others_nothing(const dpf_model *model,
                                                              const frames *all) {
  dpf_batch_result got;
  dpf_error error;
  ASSERT(succeeded(run_batch(tested_engine(model), all, &got, &error), &error));
  ASSERT(fabs(got.forces[3 * all->starts[4]]) > 1e5);
  for (int f = 0; f < all->batch.frame_count; f++) {
    if (f == 4) continue;
    const outcome alone = outcome_alone(reference_engine(model), all, f);
    ASSERT(frame_agrees(all, f, &got, &alone, tolerance_against_reference()));
  }
  PASS();
}

TEST one_frame_has_a_collision(void) {
  const test_case loaded = load_case("passing/dpa4-zbl");
  const frames all = varied_frames(&loaded, 6);
  vector *pair = all.x + all.starts[4];
  memcpy(pair[1], pair[0], sizeof(vector));
  pair[1][0] += 2e-4;
  return huge_forces_cost_others_nothing(loaded.model, &all);
}

TEST one_frame_has_a_steep_element(void) {
  const test_case loaded = load_case("water-0");
  const dpf_net *net = &loaded.model->fittings[1];
  const dpf_layer *last = &net->layers[net->layer_count - 1];
  for (int n = 0; n < last->inputs; n++) last->weights[n] *= 1e7;
  const frames all = varied_frames(&loaded, 6);
  for (int i = 0; i < all.starts[6]; i++) all.types[i] *= i >= all.starts[4] && i < all.starts[5];
  return huge_forces_cost_others_nothing(loaded.model, &all);
}

/* In mixed, the energy of so few atoms needs double, however many frames there are. */
TEST steep_dimers_keep_their_tolerance(void) {
  enum { FRAME_COUNT = 400 };
  const test_case loaded = load_case("trained");
  const sample dimer = pick_atoms(&loaded.cell, (int[]){0, 0}, 2);
  frames all = copied_frames(&dimer, loaded.model, FRAME_COUNT);
  all.batch.vectors = NULL;
  for (int f = 0; f < FRAME_COUNT; f++) all.x[2 * f][0] += random_between(0.7, 1.5);
  ASSERT(batch_agrees(tested_engine(loaded.model), loaded.model, &all));
  PASS();
}

TEST hidden_atoms_get_zeros(void) {
  const test_case loaded = load_case("water-0");
  const frames all = varied_frames(&loaded, 5);
  dpf_engine_options options = tested_options();
  options.type_map = (const int[]){0, 1, -1};
  options.type_map_size = 3;
  frames padded = copied_frames(&loaded.cell, loaded.model, 5);
  const int size = loaded.cell.count;
  memcpy(padded.cells, all.cells, 5 * sizeof *all.cells);
  for (int atom = 0; atom < 5 * size; atom++) {
    const int f = atom / size, i = atom % size, is_real = i < all.counts[f];
    padded.types[atom] = is_real ? all.types[all.starts[f] + i] : 2;
    for (int c = 0; c < 3; c++) padded.x[atom][c] = is_real ? all.x[all.starts[f] + i][c] : 0;
  }
  dpf_batch_result got;
  dpf_error error;
  const dpf_model *model = loaded.model;
  ASSERT(succeeded(run_batch(engine_with(&model, 1, options), &padded, &got, &error), &error));
  for (int f = 0; f < 5; f++) {
    const outcome alone = outcome_alone(reference_engine(model), &all, f);
    ASSERT(frame_agrees(&padded, f, &got, &alone, tolerance_against_reference()));
    for (int v = 3 * all.counts[f]; v < 3 * size; v++) ASSERT(got.forces[3 * f * size + v] == 0);
  }
  PASS();
}

/* Small steps keep the candidates. Each of the other changes must outdate them. */
TEST a_skin_never_changes_a_result(const char *name, int frame_count) {
  const test_case loaded = load_case(name);
  dpf_engine *engine = tested_engine(loaded.model);
  frames all = varied_frames(&loaded, frame_count);
  const int count = all.starts[frame_count], first_count = all.counts[0];
  all.batch.skin = SKIN;
  for (int i = 0; i < count; i++) all.types[i] = 0;
  for (int step = 0; step < 17; step++) {
    for (int v = 0; v < 3 * count; v++) all.x[v / 3][v % 3] += random_between(-0.05, 0.05);
    if (step == 3) all.types[1] = 1;
    if (step == 5) all.x[2][1] += 3 * SKIN;
    if (step == 7) all.cells[0][0][0] *= 0.97;
    if (step == 10) outcome_alone(engine, &all, frame_count - 1);
    if (step == 12) all.batch.skin = 3 * SKIN;
    if (step == 13) all.x[3][1] += SKIN;
    if (step == 15 && frame_count == 1) all.counts[0] = all.starts[1] = first_count - 1;
    ASSERT(batch_agrees(engine, loaded.model, &all));
  }
  dpf_cell moved = cell_of_frame(&all, 0);
  moved.change = DPF_ATOMS_MOVED;
  outcome got = new_outcome(moved.count, moved.count);
  dpf_error error;
  ASSERT(failed_with(DPF_ERROR_ARGUMENT, "must be DPF_ATOMS_NEW",
                     dpf_evaluate_cell(engine, 0, &moved, &got.result, &error), &error));
  PASS();
}

/* A GPU plans anew for the small ones, after some calls. */
TEST small_batches_follow_a_large_one(const char *name) {
  const test_case loaded = load_case(name);
  dpf_engine *engine = tested_engine(loaded.model);
  frames all = copied_frames(&loaded.cell, loaded.model, 30);
  for (int call = 0; call < 40; call++) {
    all.batch.frame_count = call % 39 == 0 ? 30 : 1 + call % 2;
    dpf_batch_result got;
    dpf_error error;
    ASSERT(succeeded(run_batch(engine, &all, &got, &error), &error));
    ASSERT(frame_agrees(&all, all.batch.frame_count - 1, &got, &loaded.deepmd,
                        tolerance_against_deepmd(loaded.model)));
  }
  PASS();
}

/* The frames before it must be complete. */
static bool fails_at(dpf_engine *engine, const dpf_model *model, const frames *all, int frame,
                     dpf_status status, const char *words) {
  dpf_batch_result got;
  dpf_error error;
  return failed_with(status, text("frame %d: %s", frame, words),
                     run_batch(engine, all, &got, &error), &error) &&
         is_near(frame, got.frames_done, 0) && frames_agree(model, all, &got);
}

TEST the_first_bad_frame_is_named(const char *name) {
  const test_case loaded = load_case(name);
  const dpf_model *model = loaded.model;
  dpf_engine *engine = tested_engine(model);
  frames all = varied_frames(&loaded, 14);
  all.x[all.starts[12] + 7][1] = NAN;
  ASSERT(fails_at(engine, model, &all, 12, DPF_ERROR_NUMERIC, "atom 7 has a position that is not"));
  all.cells[10][1][2] = INFINITY;
  ASSERT(fails_at(engine, model, &all, 10, DPF_ERROR_ARGUMENT, "lattice vector 1 holds inf"));
  all.types[all.starts[8] + 5] = -3;
  ASSERT(fails_at(engine, model, &all, 8, DPF_ERROR_ARGUMENT, "atom 5 has a type that is outside"));
  memcpy(all.cells[6][1], all.cells[6][0], sizeof(vector));
  ASSERT(fails_at(engine, model, &all, 6, DPF_ERROR_ARGUMENT, "the cell is flat"));
  memcpy(all.x[all.starts[4] + 3], all.x[all.starts[4] + 2], sizeof(vector));
  ASSERT(fails_at(engine, model, &all, 4, DPF_ERROR_NUMERIC, "atom "));
  all.counts[3] = -1;
  ASSERT(fails_at(engine, model, &all, 3, DPF_ERROR_ARGUMENT, "it has -1 atoms"));
  all.batch.types = NULL;
  ASSERT(fails_at(engine, model, &all, 0, DPF_ERROR_ARGUMENT, "the atoms have no positions or no"));
  all = varied_frames(&loaded, 3);
  ASSERT(batch_agrees(engine, model, &all));
  PASS();
}

TEST bad_parameters_are_named(void) {
  test_case loaded = load_case("fparam-aparam");
  dpf_engine *engine = tested_engine(loaded.model);
  frames all = varied_frames(&loaded, 6);
  all.aparam[all.starts[4] * all.aparam_count] = INFINITY;
  ASSERT(fails_at(engine, loaded.model, &all, 4, DPF_ERROR_NUMERIC, "aparam holds a number"));
  all.fparam[3 * all.fparam_count] = NAN;
  ASSERT(fails_at(engine, loaded.model, &all, 3, DPF_ERROR_NUMERIC, "fparam holds a number"));
  all.batch.aparam = NULL;
  ASSERT(fails_at(engine, loaded.model, &all, 0, DPF_ERROR_ARGUMENT,
                  text("%s needs aparam", FIXTURES "cases/../models/fparam-aparam.pb")));
  loaded = load_case("dpa4c-charge");
  all = varied_frames(&loaded, 6);
  all.charge_spin[2 * 5] = 0.5;
  ASSERT(fails_at(tested_engine(loaded.model), loaded.model, &all, 5, DPF_ERROR_ARGUMENT,
                  "charge_spin is 0.5"));
  PASS();
}

TEST bad_batches_are_refused(void) {
  dpf_engine *engine = tested_engine(load_case("water-0").model);
  const struct {
    dpf_frame_batch batch;
    const char *words;
  } cases[] = {{{.frame_count = -1}, "frame_count is -1"},
               {{.frame_count = 1}, "no counts"},
               {{.model_count = -1}, "model_count is -1"},
               {{.model_count = 2}, "model_count is 2, in an engine of 1"},
               {{.skin = NAN}, "the skin is nan"}};
  dpf_batch_result got = {0};
  dpf_error error;
  for (int c = 0; c < COUNT_OF(cases); c++)
    ASSERT(failed_with(DPF_ERROR_ARGUMENT, cases[c].words,
                       dpf_evaluate_batch(engine, &cases[c].batch, &got, &error), &error));
  ASSERT(failed_with(DPF_ERROR_ARGUMENT, "null", dpf_evaluate_batch(engine, NULL, &got, &error),
                     &error));
  ASSERT(succeeded(dpf_evaluate_batch(engine, &(dpf_frame_batch){0}, &got, &error), &error));
  double energies[] = {NAN, NAN};
  got.energies = energies;
  const dpf_frame_batch empty = {.frame_count = 2, .counts = (const int[]){0, 0}};
  ASSERT(succeeded(dpf_evaluate_batch(engine, &empty, &got, &error), &error));
  ASSERT(got.frames_done == 2 && energies[0] == 0 && energies[1] == 0);
  PASS();
}

static bool stops_at_second_call(void *context, int frames_done) {
  int *told = context;
  told[told[0] > 0] = frames_done;
  return told[1] == 0;
}

TEST a_long_batch_can_be_interrupted(void) {
  const test_case loaded = load_case("passing/dpa3");
  dpf_engine *engine = tested_engine(loaded.model);
  frames all = copied_frames(&loaded.cell, loaded.model, 2000);
  int told[2] = {0};
  all.batch.progress = stops_at_second_call;
  all.batch.context = told;
  dpf_batch_result got;
  dpf_error error;
  ASSERT(failed_with(DPF_ERROR_INTERRUPTED, "of 2000 frames", run_batch(engine, &all, &got, &error),
                     &error));
  ASSERT(0 < told[0] && told[0] < told[1] && told[1] == got.frames_done);
  for (int f = 0; f < got.frames_done; f++)
    ASSERT(frame_agrees(&all, f, &got, &loaded.deepmd, tolerance_against_deepmd(loaded.model)));
  ASSERT(isnan(got.energies[got.frames_done]));
  PASS();
}

TEST threads_give_the_same_bits(void) {
  const test_case loaded = load_case("water-0");
  const dpf_model *model = loaded.model;
  const frames all = varied_frames(&loaded, 12);
  dpf_batch_result got[2];
  for (int run = 0; run < 2; run++) {
    dpf_engine_options options = tested_options();
    options.threads = 1 + 2 * run;
    dpf_error error;
    ASSERT(succeeded(run_batch(engine_with(&model, 1, options), &all, &got[run], &error), &error));
  }
  ASSERT_MEM_EQ(got[0].forces, got[1].forces, all.starts[12] * sizeof(vector));
  ASSERT_MEM_EQ(got[0].virials, got[1].virials, 12 * sizeof(double[9]));
  PASS();
}

SUITE(tests) {
  const char *const names[] = {"water-0",
                               "overflow",
                               "fparam-aparam",
                               "fparam",
                               "five-elements",
                               "hybrid",
                               "short-range",
                               "attention",
                               "dpa4c-charge",
                               "dpa4c-options",
                               "passing/dpa2",
                               "passing/dpa3",
                               "passing/dpa3-charge",
                               "../charged/dpa3-charge-in-fparam",
                               "passing/dpa4-charge",
                               "passing/dpa4-zbl"};
  for (int n = 0; n < COUNT_OF(names); n++) {
    RUN_NAMED(frames_are_as_alone, names[n]);
    RUN_TEST1(copies_match_deepmd, names[n]);
  }
  const char *const kinds[] = {"water-0", "dpa4c", "passing/dpa3"};
  for (int k = 0; k < COUNT_OF(kinds); k++) {
    RUN_NAMED(the_first_bad_frame_is_named, kinds[k]);
    RUN_TEST1(virials_do_not_depend_on_the_origin, kinds[k]);
    RUN_TEST1(small_batches_follow_a_large_one, kinds[k]);
    for (int count = 1; count <= 2; count++)
      RUN_TESTp(a_skin_never_changes_a_result, kinds[k], count);
  }
  for (int count = 1; count <= 6; count += 5) {
    RUN_TEST1(any_array_may_be_left_out, count);
    RUN_TEST1(each_member_of_a_committee_has_a_result, count);
  }
  RUN_TEST(the_first_models_may_run_alone);
  RUN_TEST(a_close_pair_is_told);
  RUN_TEST(one_frame_has_a_collision);
  RUN_TEST(one_frame_has_a_steep_element);
  if (tested_device != DPF_DEVICE_REFERENCE) RUN_TEST(sizes_may_differ_widely); /* for speed */
  RUN_TEST(steep_dimers_keep_their_tolerance);
  RUN_TEST(hidden_atoms_get_zeros);
  RUN_TEST(bad_parameters_are_named);
  RUN_TEST(bad_batches_are_refused);
  RUN_TEST(a_long_batch_can_be_interrupted);
  RUN_TEST(threads_give_the_same_bits);
}
