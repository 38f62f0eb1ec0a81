/* An engine builds tables for the types that it meets, whenever it meets them. */
#include "support/cases.h"

enum { TYPE_COUNT = 5 };

/* The atoms get the model's last `count` types, so that each new one renumbers the rest. */
static void deal_types(const sample *atoms, int count) {
  for (int i = 0; i < atoms->count; i++)
    atoms->types[i] = TYPE_COUNT - 1 - atoms->owners[i] % count;
}

static bool use_types(dpf_engine *engine, const bool *used) {
  dpf_error error;
  return succeeded(dpf_engine_use_types(engine, used, &error), &error);
}

/* From an engine that has had every type from the start. */
static outcome expected_for(const dpf_model *model, const sample *atoms) {
  dpf_engine *engine = reference_engine(model);
  if (!use_types(engine, (const bool[TYPE_COUNT]){true, true, true, true, true}))
    give_up("no reference");
  return evaluate(engine, atoms, list_within(atoms, reach_of(model)));
}

TEST types_appear_one_by_one(dpf_change change, bool with_list) {
  test_case loaded = load_case("five-elements");
  sample *atoms = &loaded.atoms;
  dpf_engine *engine = tested_engine(loaded.model);
  dpf_frame frame = frame_of(atoms, with_list ? list_within(atoms, reach_of(loaded.model)) : NULL);
  for (int count = 1; count <= TYPE_COUNT; count++) {
    deal_types(atoms, count);
    const outcome expected = expected_for(loaded.model, atoms);
    const outcome got = evaluate_model(engine, 0, &frame);
    ASSERT(agree(&expected, &got));
    ASSERT_FALSE(got.result.moved_past_half_skin);
    frame.change = change;
    shake(atoms, 0.07 * SKIN);
  }
  PASS();
}

TEST a_type_appears_only_among_ghosts(void) {
  const test_case loaded = load_case("five-elements");
  const sample *atoms = &loaded.atoms;
  for (int i = 0; i < atoms->count; i++) atoms->types[i] = i < atoms->owned_count ? 3 : 1;
  const outcome expected = expected_for(loaded.model, atoms);
  const outcome got = evaluate(tested_engine(loaded.model), atoms, NULL);
  ASSERT(agree(&expected, &got));
  PASS();
}

/* Two atoms part, one changes type, and they swing back to within the cutoff and then too far. */
TEST the_skin_still_counts_from_new_atoms(bool as_cell) {
  const dpf_model *model = load_case("five-elements").model;
  const double rcut = dpf_model_describe(model).rcut, skin = 4;
  const double moves[] = {0, -0.49, 0.49, 0.51}; /* of each towards the other, in skins */
  const sample pair = new_sample(2);
  dpf_engine *engine = tested_engine(model);
  dpf_frame frame = frame_of(&pair, NULL);
  dpf_cell cell = cell_of(&pair);
  frame.skin = cell.skin = skin;
  for (int m = 0; m < COUNT_OF(moves); m++) {
    pair.x[0][0] = moves[m] * skin;
    pair.x[1][0] = rcut + (0.5 - moves[m]) * skin;
    pair.types[1] = m > 0;
    outcome got = new_outcome(2, 2);
    dpf_error error;
    ASSERT(succeeded(as_cell ? dpf_evaluate_cell(engine, 0, &cell, &got.result, &error)
                             : dpf_evaluate(engine, 0, &frame, &got.result, &error),
                     &error));
    const outcome expected = expected_for(model, &pair);
    ASSERT(agree(&expected, &got));
    ASSERT_EQ(moves[m] > 0, expected.result.forces[0] != 0);
    ASSERT_EQ(moves[m] > 0.5, got.result.moved_past_half_skin);
    frame.change = cell.change = DPF_ATOMS_MOVED;
  }
  PASS();
}

TEST the_first_call_may_see_no_atom(void) {
  const test_case loaded = load_case("five-elements");
  const sample *atoms = &loaded.atoms;
  const dpf_model *model = loaded.model;
  dpf_engine_options options = tested_options();
  options.type_map = (const int[]){-1, 1, 2, 3, 4};
  options.type_map_size = TYPE_COUNT;
  dpf_engine *engine = engine_with(&model, 1, options);
  ASSERT(use_types(engine, (const bool[TYPE_COUNT]){true}));
  dpf_engine_unlock_arrays(engine);
  dpf_frame frame = frame_of(atoms, NULL);
  memset(atoms->types, 0, atoms->count * sizeof(int));
  ASSERT(evaluate_model(engine, 0, &frame).result.energy == 0);
  deal_types(atoms, 4);
  frame.change = DPF_ATOMS_MOVED;
  const outcome expected = expected_for(model, atoms), got = evaluate_model(engine, 0, &frame);
  ASSERT(agree(&expected, &got));
  PASS();
}

/* As two ranks do, which have met other atoms but name the same types. */
TEST named_types_give_the_same_bits(void) {
  const test_case loaded = load_case("five-elements");
  const sample *atoms = &loaded.atoms;
  dpf_engine *first = tested_engine(loaded.model), *second = tested_engine(loaded.model);
  deal_types(atoms, 3);
  evaluate(first, atoms, NULL);
  ASSERT(use_types(first, (const bool[TYPE_COUNT]){true}));
  ASSERT(use_types(second, (const bool[TYPE_COUNT]){true, false, true, true, true}));
  deal_types(atoms, 2);
  const outcome one = evaluate(first, atoms, NULL), other = evaluate(second, atoms, NULL);
  ASSERT(same_bits(&one, &other));
  PASS();
}

TEST only_a_new_named_type_needs_new_atoms(void) {
  const test_case loaded = load_case("five-elements");
  deal_types(&loaded.atoms, 2);
  dpf_engine *engine = tested_engine(loaded.model);
  dpf_frame frame = frame_of(&loaded.atoms, NULL);
  const outcome first = evaluate_model(engine, 0, &frame);
  frame.change = DPF_ATOMS_MOVED;
  ASSERT(use_types(engine, (const bool[TYPE_COUNT]){[4] = true}));
  outcome again = evaluate_model(engine, 0, &frame);
  ASSERT(same_bits(&first, &again));
  ASSERT(use_types(engine, (const bool[TYPE_COUNT]){true}));
  dpf_error error;
  ASSERT(failed_with(DPF_ERROR_ARGUMENT, "dpf_engine_use_types has added",
                     dpf_evaluate(engine, 0, &frame, &again.result, &error), &error));
  ASSERT(
      failed_with(DPF_ERROR_ARGUMENT, "null", dpf_engine_use_types(engine, NULL, &error), &error));
  PASS();
}

SUITE(tests) {
  for (int flag = 0; flag < 2; flag++) {
    RUN_TESTp(types_appear_one_by_one, DPF_ATOMS_NEW, flag);
    RUN_TESTp(types_appear_one_by_one, DPF_ATOMS_MOVED, flag);
    RUN_TEST1(the_skin_still_counts_from_new_atoms, flag);
  }
  RUN_TEST(a_type_appears_only_among_ghosts);
  RUN_TEST(the_first_call_may_see_no_atom);
  RUN_TEST(named_types_give_the_same_bits);
  RUN_TEST(only_a_new_named_type_needs_new_atoms);
}
