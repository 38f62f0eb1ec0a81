/* What running any program must get right: recomputing, exchanges, failures and changing atoms. */
#include "support/random_program.h"

static const program_recipe usual = {rounds_of_messages, .width = 32, .edge_width = 16,
                                     .angle_width = 16, .layers = 7};
static const program_recipe dpa4 = {random_dpa4, 16, .layers = 2, .dpa4 = {2, 2, 2, 1, .ranks = 1}};

/* One rank that holds all the owners, and another that can only vote. */
typedef struct {
  const sample *atoms;
  int exchanges, votes, last_vote;
  int other_votes_at, other_vote;
} two_ranks;

static void copy_to_ghosts(void *context, const dpf_features *features) {
  two_ranks *ranks = context;
  const size_t bytes = features->width * (features->float32 ? sizeof(float) : sizeof(double));
  char *rows = features->values;
  for (int i = ranks->atoms->owned_count; i < ranks->atoms->count; i++)
    memcpy(rows + i * bytes, rows + ranks->atoms->owners[i] * bytes, bytes);
  ranks->exchanges++;
}

static void add_to_owners(void *context, const dpf_features *features) {
  two_ranks *ranks = context;
  const int width = features->width;
  for (int at = ranks->atoms->owned_count * width; at < ranks->atoms->count * width; at++) {
    const int to = ranks->atoms->owners[at / width] * width + at % width;
    if (features->float32) ((float *)features->values)[to] += ((float *)features->values)[at];
    else ((double *)features->values)[to] += ((double *)features->values)[at];
  }
  ranks->exchanges++;
}

static int count_vote(void *context, int value) {
  two_ranks *ranks = context;
  ranks->last_vote = value;
  return ++ranks->votes == ranks->other_votes_at && ranks->other_vote > value ? ranks->other_vote
                                                                              : value;
}

static dpf_status run_with(dpf_engine *engine, two_ranks *ranks, outcome *got, dpf_error *error) {
  const dpf_exchange exchange = {ranks, copy_to_ghosts, add_to_owners, count_vote};
  dpf_frame frame = program_frame(ranks->atoms);
  frame.owners = NULL;
  frame.exchange = &exchange;
  *got = new_outcome(ranks->atoms->owned_count, ranks->atoms->count);
  return dpf_evaluate(engine, 0, &frame, &got->result, error);
}

TEST reruns_threads_and_recomputing_give_the_same_bits(void) {
  const dpf_model *model = program_model(usual);
  const sample atoms = program_atoms(model);
  dpf_engine *engine = tested_engine(model);
  dpf_engine_options threaded = tested_options();
  threaded.threads = 3;
  const outcome first = evaluate(engine, &atoms, NULL);
  dpf_engine *others[3] = {engine, recomputing_engine(model), engine_with(&model, 1, threaded)};
  for (int o = 0; o < 3; o++) {
    const outcome again = evaluate(others[o], &atoms, NULL);
    ASSERT(same_bits(&first, &again));
  }
  PASS();
}

TEST an_exchange_equals_owners(program_recipe recipe, int exchanges) {
  const dpf_model *model = program_model(recipe);
  const sample atoms = program_atoms(model), none = new_sample(0);
  const outcome expected = reference_outcome(model, &atoms);
  dpf_engine *engine = tested_engine(model);
  two_ranks storing = {.atoms = &atoms}, recomputing = storing, empty = {.atoms = &none};
  outcome got;
  dpf_error error;
  ASSERT(succeeded(run_with(tested_engine(model), &empty, &got, &error), &error));
  ASSERT(succeeded(run_with(recomputing_engine(model), &recomputing, &got, &error), &error));
  ASSERT(agree(&expected, &got));
  ASSERT(succeeded(run_with(engine, &storing, &got, &error), &error));
  ASSERT(agree(&expected, &got));
  got = evaluate(engine, &atoms, NULL);
  ASSERT(agree(&expected, &got));
  ASSERT_EQ(exchanges, storing.exchanges);
  ASSERT(recomputing.exchanges == storing.exchanges && recomputing.votes == storing.votes);
  ASSERT(empty.exchanges == storing.exchanges && empty.votes == storing.votes);
  PASS();
}

TEST ranks_fail_together(void) {
  const dpf_model *model = program_model(usual);
  const sample atoms = program_atoms(model);
  dpf_engine *engine = tested_engine(model);
  outcome got;
  dpf_error error;
  two_ranks sound = {.atoms = &atoms};
  ASSERT(succeeded(run_with(engine, &sound, &got, &error), &error));
  const int moments[] = {1, sound.votes / 2, sound.votes - 1, sound.votes};
  for (int m = 0; m < COUNT_OF(moments); m++) {
    two_ranks ranks = {.atoms = &atoms, .other_votes_at = moments[m], .other_vote = 2};
    ASSERT(failed_with(DPF_ERROR_OTHER_RANK, "another rank", run_with(engine, &ranks, &got, &error),
                       &error));
    ASSERT_EQ(moments[m], ranks.votes);
  }
  const outcome expected = reference_outcome(model, &atoms);
  two_ranks after = {.atoms = &atoms};
  ASSERT(succeeded(run_with(engine, &after, &got, &error), &error));
  ASSERT(agree(&expected, &got));
  bring_close(&atoms, 1, 0);
  two_ranks failing = {.atoms = &atoms};
  ASSERT(failed_with(DPF_ERROR_NUMERIC, "coincides", run_with(engine, &failing, &got, &error),
                     &error));
  ASSERT(failing.votes == 1 && failing.last_vote == 2 && failing.exchanges == 0);
  PASS();
}

TEST ranks_turn_to_double_together(void) {
  if (tested_precision != DPF_PRECISION_MIXED) PASS();
  const dpf_model *model = program_model(usual);
  const sample atoms = program_atoms(model);
  const int exchanges = 2 * usual.layers - 1;
  two_ranks ranks = {.atoms = &atoms, .other_votes_at = exchanges + 1, .other_vote = 1};
  outcome got;
  dpf_error error;
  ASSERT(succeeded(run_with(tested_engine(model), &ranks, &got, &error), &error));
  ASSERT_EQ(2 * exchanges, ranks.exchanges);
  const outcome expected = reference_outcome(model, &atoms);
  ASSERT(agree_within(&expected, &got, (tolerance){1e-8, 1e-8, 1e-9}, false));
  PASS();
}

/* Its features pass the range of float32, and come back. */
static dpf_array huge_features(dpf_builder *b, const void *recipe) {
  dpf_array x = rounds_of_messages(b, recipe);
  const double factors[] = {1e30, 1e30, 1e-30, 1e-30};
  for (int f = 0; f < COUNT_OF(factors); f++)
    x = dpf_product(b, (dpf_product_terms){.rows = DPF_OWNED,
                                           .x = dpf_as_is(x),
                                           .scale = dpf_filled(b, dpf_width_of(b, x), factors[f])});
  return x;
}

TEST an_overflow_is_redone_in_double(void) {
  program_recipe recipe = usual;
  recipe.forward = huge_features;
  const dpf_model *model = program_model(recipe);
  const sample atoms = program_atoms(model);
  const outcome expected = reference_outcome(model, &atoms),
                got = evaluate(tested_engine(model), &atoms, NULL);
  ASSERT(agree(&expected, &got));
  PASS();
}

TEST one_engine_follows_changing_atoms(void) {
  program_recipe recipe = usual;
  recipe.layers = 3;
  dpf_engine *engine = tested_engine(program_model(recipe));
  const int sides[] = {2, 5, 3};
  for (int s = 0; s < COUNT_OF(sides); s++) {
    recipe.atoms_per_side = sides[s];
    const dpf_model *model = program_model(recipe);
    sample atoms = program_atoms(model);
    dpf_frame frame = frame_of(&atoms, s == 2 ? list_within(&atoms, reach_of(model)) : NULL);
    for (int step = 0; step < 3; step++, frame.change = DPF_ATOMS_MOVED, shake(&atoms, 0.1)) {
      const outcome expected = reference_outcome(model, &atoms),
                    got = evaluate_model(engine, 0, &frame);
      ASSERT(agree(&expected, &got));
    }
  }
  PASS();
}

TEST an_ignored_type_is_as_if_absent(program_recipe recipe) {
  const dpf_model *model = program_model(recipe);
  const sample all = program_atoms(model);
  int *kept = zeros(all.owned_count, sizeof *kept), count = 0;
  for (int i = 0; i < all.owned_count; i++)
    if (i < PROGRAM_TYPES || i % 4) kept[count++] = i;
  const sample cell = pick_atoms(&all, kept, count), rest = with_ghosts(&cell, reach_of(model));
  for (int i = 0; i < all.count; i++)
    if (all.owners[i] >= PROGRAM_TYPES && all.owners[i] % 4 == 0) all.types[i] = PROGRAM_TYPES;
  dpf_engine_options options = tested_options();
  options.type_map = (const int[]){0, 1, 2, -1};
  options.type_map_size = PROGRAM_TYPES + 1;
  const outcome whole = evaluate(engine_with(&model, 1, options), &all, NULL);
  const outcome folded = fold_ghosts(&all, &whole), got = pick_rows(&folded, kept, count);
  const outcome alone = reference_outcome(model, &rest), expected = fold_ghosts(&rest, &alone);
  ASSERT(agree(&expected, &got));
  PASS();
}

TEST bad_frames_are_named(void) {
  program_recipe recipe = usual;
  recipe.takes_parameters = true;
  const dpf_model *model = program_model(recipe);
  const sample atoms = program_atoms(model);
  dpf_engine *engine = tested_engine(model);
  dpf_result result = new_outcome(atoms.owned_count, atoms.count).result;
  dpf_error error;
#define ASSERT_REFUSED(edit, words)                                                \
  do {                                                                             \
    dpf_frame frame = program_frame(&atoms);                                       \
    edit;                                                                          \
    ASSERT(failed_with(DPF_ERROR_ARGUMENT, words,                                  \
                       dpf_evaluate(engine, 0, &frame, &result, &error), &error)); \
  } while (0)
  ASSERT_REFUSED(frame.owners = NULL, "needs owners or an exchange");
  ASSERT_REFUSED(frame.exchange = &(dpf_exchange){0}, "lacks a function");
  ASSERT_REFUSED(frame.charge_spin = NULL, "needs charge_spin");
  ASSERT_REFUSED(frame.charge_spin = ((double[]){0.5, 1}), "charge_spin is 0.5 1");
  ASSERT_REFUSED(frame.charge_spin = ((double[]){0, 100}), "charge_spin is 0 100");
  ASSERT_REFUSED(atoms.owners[atoms.count - 1] = atoms.owned_count, "has an owner that");
#undef ASSERT_REFUSED
  PASS();
}

SUITE(tests) {
  RUN_TEST(reruns_threads_and_recomputing_give_the_same_bits);
  RUN_TESTp(an_exchange_equals_owners, usual, 2 * usual.layers - 1);
  RUN_TESTp(an_exchange_equals_owners, dpa4, 2 * dpa4.dpa4.blocks * dpa4.dpa4.streams);
  RUN_TEST(ranks_fail_together);
  RUN_TEST(ranks_turn_to_double_together);
  RUN_TEST(an_overflow_is_redone_in_double);
  RUN_TEST(one_engine_follows_changing_atoms);
  RUN_TEST1(an_ignored_type_is_as_if_absent, usual);
  RUN_TEST1(an_ignored_type_is_as_if_absent, dpa4);
  RUN_TEST(bad_frames_are_named);
}
