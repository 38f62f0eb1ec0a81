/* Exclusions must give what a list without those pairs gives. */
#include "support/cases.h"

enum { EVEN = 1, EVERY_THIRD = 2, ALL = 1 << 30, ATOMS_IN_MOLECULE = 5 };

typedef bool hides(const sample *atoms, int a, int b);

static bool is_even(const sample *atoms, int atom) { return atoms->owners[atom] % 2 == 0; }
static bool is_third(const sample *atoms, int atom) { return atoms->owners[atom] % 3 == 0; }
static int32_t molecule_of(const sample *atoms, int atom) {
  return atoms->owners[atom] / ATOMS_IN_MOLECULE;
}

static bool no_pair(const sample *atoms, int a, int b) {
  (void)atoms, (void)a, (void)b;
  return false;
}
static bool unlike_types(const sample *atoms, int a, int b) {
  return atoms->types[a] + atoms->types[b] == 1;
}
static bool across_groups(const sample *atoms, int a, int b) {
  return (is_even(atoms, a) && is_third(atoms, b)) || (is_third(atoms, a) && is_even(atoms, b));
}
static bool in_molecule(const sample *atoms, int a, int b) {
  return molecule_of(atoms, a) == molecule_of(atoms, b);
}
static bool even_and_apart(const sample *atoms, int a, int b) {
  return is_even(atoms, a) && is_even(atoms, b) && !in_molecule(atoms, a, b);
}
static bool either_of_two(const sample *atoms, int a, int b) {
  return across_groups(atoms, a, b) || in_molecule(atoms, a, b);
}

static const dpf_group_rule rules[] = {{EVEN, EVERY_THIRD, DPF_ANY_MOLECULES},
                                       {ALL, ALL, DPF_IN_MOLECULE},
                                       {EVEN, EVEN, DPF_BETWEEN_MOLECULES}};

static dpf_exclusions with_rules(const sample *atoms, int first, int count) {
  int *groups = zeros(atoms->count, sizeof *groups);
  int32_t *molecules = zeros(atoms->count, sizeof *molecules);
  for (int i = 0; i < atoms->count; i++) {
    groups[i] = ALL | (is_even(atoms, i) ? EVEN : 0) | (is_third(atoms, i) ? EVERY_THIRD : 0);
    molecules[i] = molecule_of(atoms, i);
  }
  return (dpf_exclusions){
      .rule_count = count, .rules = rules + first, .groups = groups, .molecules = molecules};
}

static dpf_exclusions with_unlike_types(const dpf_model *model) {
  const int type_count = dpf_model_describe(model).type_count;
  bool *pairs = zeros((size_t)type_count * type_count, sizeof *pairs);
  pairs[1] = pairs[type_count] = true;
  return (dpf_exclusions){.type_pairs = pairs};
}

static outcome reference_without(const dpf_model *model, const sample *atoms, hides *hidden) {
  const test_list *list = list_within(atoms, reach_of(model));
  for (int i = 0; i < atoms->owned_count; i++) {
    int kept = 0;
    for (int e = 0; e < list->row_lengths[i]; e++)
      if (!hidden(atoms, i, list->rows[i][e])) list->rows[i][kept++] = list->rows[i][e];
    list->row_lengths[i] = kept;
  }
  return evaluate(reference_engine(model), atoms, list);
}

/* One engine takes each kind in turn, and keeps it while the atoms move. */
TEST each_kind_hides_its_pairs(const char *name) {
  test_case loaded = load_case(name);
  sample *atoms = &loaded.atoms;
  const struct {
    dpf_exclusions given;
    hides *hidden;
  } kinds[] = {
      {with_rules(atoms, 0, 1), across_groups},        {with_rules(atoms, 1, 1), in_molecule},
      {with_rules(atoms, 2, 1), even_and_apart},       {with_rules(atoms, 0, 2), either_of_two},
      {with_unlike_types(loaded.model), unlike_types}, {{0}, no_pair}};
  dpf_engine *engine = tested_engine(loaded.model);
  for (int k = 0; k < 2 * COUNT_OF(kinds); k++) {
    dpf_frame frame = frame_of(atoms, NULL);
    frame.exclusions = kinds[k / 2].hidden == no_pair ? NULL : &kinds[k / 2].given;
    frame.change = k % 2 ? DPF_ATOMS_MOVED : DPF_ATOMS_NEW;
    shake(atoms, 0.02);
    const outcome expected = reference_without(loaded.model, atoms, kinds[k / 2].hidden);
    const outcome got = evaluate_model(engine, 0, &frame);
    ASSERT(agree(&expected, &got));
  }
  PASS();
}

static bool is_refused(dpf_engine *engine, dpf_frame frame, dpf_exclusions given,
                       const char *words) {
  outcome got = new_outcome(frame.atoms.owned_count, frame.atoms.count);
  dpf_error error;
  frame.exclusions = &given;
  return failed_with(DPF_ERROR_ARGUMENT, words,
                     dpf_evaluate(engine, 0, &frame, &got.result, &error), &error);
}

TEST bad_exclusions_are_refused(void) {
  const test_case loaded = load_case("water-0");
  dpf_engine *engine = tested_engine(loaded.model);
  const dpf_frame frame = frame_of(&loaded.atoms, NULL);
  const dpf_exclusions good = with_rules(&loaded.atoms, 0, 3);
  ASSERT(is_refused(engine, frame_of(&loaded.atoms, list_within(&loaded.atoms, 1)), good,
                    "a frame with a list"));
  ASSERT(is_refused(engine, frame, (dpf_exclusions){.type_pairs = (bool[]){0, 1, 0, 0}},
                    "types 0 and 1 in one order only"));
  ASSERT(is_refused(engine, frame, (dpf_exclusions){.rule_count = -1}, "rule_count is -1"));
  ASSERT(is_refused(engine, frame, (dpf_exclusions){.rule_count = 1, .rules = rules}, "no groups"));
  ASSERT(is_refused(engine, frame, (dpf_exclusions){.reserved = {1}}, "later dpforce"));
  dpf_exclusions bad = good;
  bad.molecules = NULL;
  ASSERT(is_refused(engine, frame, bad, "rule 1 of the exclusions needs molecules"));
  dpf_frame without_ids = frame;
  without_ids.atoms.ids = NULL;
  without_ids.atoms.id_size = 0;
  ASSERT(is_refused(engine, without_ids, good, "that of molecules too, is 0"));
  loaded.atoms.types[1] = 1 << 20;
  ASSERT(is_refused(engine, frame, with_unlike_types(loaded.model), "outside the type map"));
  PASS();
}

SUITE(tests) {
  const char *const names[] = {"water-0", "attention", "dpa4c", "passing/dpa3"};
  for (int n = 0; n < COUNT_OF(names); n++) RUN_NAMED(each_kind_hides_its_pairs, names[n]);
  RUN_TEST(bad_exclusions_are_refused);
}
