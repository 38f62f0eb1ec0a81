/* When mixed precision hands over to double. An atom that was has the energy of `precision double`
 * to the last digits. */
#include "formulas/fp64_fallback.h"
#include "support/cases.h"
#include "support/random_model.h"

static dpf_engine *double_engine(const dpf_model *model) {
  dpf_engine_options options = tested_options();
  options.precision = DPF_PRECISION_DOUBLE;
  return engine_with(&model, 1, options);
}

static int count_in_double(const outcome *in_double, const outcome *got) {
  int count = 0;
  for (int i = 0; i < got->owned_count; i++)
    count += fabs(got->result.atom_energies[i] - in_double->result.atom_energies[i]) < 1e-12;
  return count;
}

static sample scaled_atoms(const test_case *loaded, double factor) {
  sample cell = loaded->cell;
  cell.x = copy_of(cell.x, cell.count, sizeof(vector));
  scale_cell(&cell, factor);
  return with_ghosts(&cell, reach_of(loaded->model));
}

/* Otherwise mixed would be slow, and the tests of its kernels would test those of double. */
TEST ordinary_frame_stays_mixed(const char *name) {
  const test_case loaded = load_case(name);
  const outcome in_double = evaluate(double_engine(loaded.model), &loaded.atoms, NULL);
  const outcome got = evaluate(tested_engine(loaded.model), &loaded.atoms, NULL);
  ASSERT_EQ_FMT(0, count_in_double(&in_double, &got), "%d");
  PASS();
}

TEST compressed_cell_keeps_the_tolerances(const char *name) {
  const test_case loaded = load_case(name);
  dpf_engine *engine = tested_engine(loaded.model), *in_double = double_engine(loaded.model);
  for (int percent = 95; percent >= 60; percent -= 5) {
    const sample atoms = scaled_atoms(&loaded, percent / 100.0);
    const outcome expected = evaluate(in_double, &atoms, NULL),
                  got = evaluate(engine, &atoms, NULL);
    printf("%d%% ", percent);
    ASSERT(agree(&expected, &got));
  }
  PASS();
}

static void scale_weights(const dpf_layer *layer, double factor) {
  for (int i = 0; i < layer->inputs * layer->outputs; i++) layer->weights[i] *= factor;
}

/* As compression does to a trained metal, this makes the first layer's sums ever larger, while no
 * pair comes close and the energy is not steep. */
static void double_first_sums(const dpf_model *model) {
  for (int type = 0; type < model->type_count; type++) {
    const dpf_net *net = &model->fittings[type];
    scale_weights(&net->layers[0], 2);
    scale_weights(&net->layers[net->layer_count - 1], 0.7);
  }
}

TEST large_first_sums_keep_the_tolerances(dpf_form form) {
  const random_case made =
      make_random_case((model_recipe){.centers = 200, .parts = {{.form = form}}});
  for (int round = 0; round < 10; round++) {
    double_first_sums(made.model);
    const outcome expected = reference_outcome(made.model, &made.atoms);
    const outcome got = evaluate(tested_engine(made.model), &made.atoms, NULL);
    ASSERT(agree(&expected, &got));
  }
  PASS();
}

/* On an H100, another kernel then measures the sums. */
TEST large_first_sums_among_many_atoms(void) {
  const sample cell = load_case("water-0").cell;
  const sample big = replicate_to(&cell, tested_device == DPF_DEVICE_GPU ? 4400 : 200);
  const dpf_model *model = make_random_case((model_recipe){.type_count = 2}).model;
  const sample one_cell = with_ghosts(&cell, reach_of(model)),
               atoms = with_ghosts(&big, reach_of(model));
  for (int round = 0; round <= 10; round++, double_first_sums(model)) {
    outcome expected = reference_outcome(model, &one_cell);
    expected = fold_ghosts(&one_cell, &expected);
    expected = repeat_outcome(&expected, big.count);
    const outcome got = evaluate(tested_engine(model), &atoms, NULL);
    const outcome folded = fold_ghosts(&atoms, &got);
    const outcome in_double = evaluate(double_engine(model), &atoms, NULL);
    const int handed_over = count_in_double(&in_double, &got);
    printf("%d ", handed_over);
    ASSERT(agree(&expected, &folded));
    if (round == 0) ASSERT_EQ_FMT(0, handed_over, "%d");
    if (round == 10) ASSERT(handed_over > 0);
  }
  PASS();
}

/* Far from its training data, such a net grows steep everywhere. */
TEST steep_net_that_does_not_saturate_keeps_the_tolerances(void) {
  const random_case made = make_random_case((model_recipe){.activation = DPF_SILU, .centers = 200});
  for (int round = 0; round < 16; round++) {
    for (int type = 0; type < made.model->type_count; type++) {
      const dpf_net *net = &made.model->fittings[type];
      scale_weights(&net->layers[net->layer_count - 1], 1.5);
    }
    const outcome expected = reference_outcome(made.model, &made.atoms);
    const outcome got = evaluate(tested_engine(made.model), &made.atoms, NULL);
    ASSERT(agree(&expected, &got));
  }
  PASS();
}

/* Normalised queries, keys and values leave their weights free to grow or shrink in training, and
 * products of them then leave the range of FP16. */
TEST attention_stays_mixed_with_weights_of_any_size(double factor) {
  const dpf_attention attention = {.layer_count = 2, .hidden = 8, .normalise = true};
  const random_case made = make_random_case((model_recipe){
      .centers = 200, .parts = {{.shared_slots = 60, .type_inputs = 2, .attention = attention}}});
  for (int l = 0; l < attention.layer_count; l++) {
    const dpf_layer *project = &made.model->parts[0].attention.layers[l].project;
    scale_weights(project, factor);
    for (int n = 0; n < project->outputs; n++) project->bias[n] *= factor;
  }
  const outcome in_double = evaluate(double_engine(made.model), &made.atoms, NULL);
  const outcome got = evaluate(tested_engine(made.model), &made.atoms, NULL);
  ASSERT(agree(&in_double, &got));
  ASSERT_EQ_FMT(0, count_in_double(&in_double, &got), "%d");
  PASS();
}

/* Evaluates until mixed precision is back. */
static int calls_in_double(dpf_engine *engine, const sample *atoms, const outcome *in_double) {
  for (int calls = 0; calls <= DPF_MOST_FP64_CALLS; calls++) {
    const outcome got = evaluate(engine, atoms, NULL);
    if (count_in_double(in_double, &got) < got.owned_count) return calls;
  }
  return -1;
}

TEST mixed_pass_is_tried_ever_more_seldom(void) {
  const test_case loaded = load_case("water-0");
  const sample *ordinary = &loaded.atoms, crushed = scaled_atoms(&loaded, 0.4);
  const outcome in_double = evaluate(double_engine(loaded.model), ordinary, NULL);
  dpf_engine *engine = tested_engine(loaded.model);
  for (int call = 0; call < 1 + DPF_FIRST_FP64_CALLS + 1; call++) evaluate(engine, &crushed, NULL);
  ASSERT_EQ_FMT(2 * DPF_FIRST_FP64_CALLS, calls_in_double(engine, ordinary, &in_double), "%d");
  evaluate(engine, &crushed, NULL);
  ASSERT_EQ_FMT(DPF_FIRST_FP64_CALLS, calls_in_double(engine, ordinary, &in_double), "%d");
  PASS();
}

/* Each close pair hands two centers over. A GPU takes them apart only in a large system. */
TEST few_centers_go_alone_and_many_take_all(void) {
  const test_case loaded = load_case("water-0");
  const int side =
      tested_device == DPF_DEVICE_GPU ? (int)ceil(cbrt(4400.0 / loaded.cell.count)) : 2;
  const sample big = replicate(&loaded.cell, (const int[3]){side, side, side});
  dpf_engine *engine = tested_engine(loaded.model), *in_double = double_engine(loaded.model);
  const int spacings[] = {96, 12};
  for (int s = 0; s < COUNT_OF(spacings); s++) {
    for (int atom = 1; atom < big.count; atom += spacings[s]) bring_close(&big, atom, 0.6);
    const sample atoms = with_ghosts(&big, reach_of(loaded.model));
    const outcome expected = evaluate(in_double, &atoms, NULL),
                  got = evaluate(engine, &atoms, NULL);
    const int count = count_in_double(&expected, &got);
    ASSERT(agree(&expected, &got));
    if (s == 0) ASSERT(count >= 2 * big.count / spacings[s] && count <= big.count / 8);
    else ASSERT_EQ_FMT(big.count, count, "%d");
  }
  PASS();
}

static void compress(const char *name) { RUN_NAMED(compressed_cell_keeps_the_tolerances, name); }

SUITE(tests) {
  const char *const names[] = {"trained", "water-0",   "five-elements", "activations",
                               "hybrid",  "attention", "short-range",   "compressed-float32"};
  for (int n = 0; n < COUNT_OF(names); n++) RUN_NAMED(ordinary_frame_stays_mixed, names[n]);
  for_each_case(compress);
  RUN_TEST1(large_first_sums_keep_the_tolerances, DPF_ANGULAR);
  RUN_TEST1(large_first_sums_keep_the_tolerances, DPF_RADIAL);
  RUN_TEST(large_first_sums_among_many_atoms);
  RUN_TEST(steep_net_that_does_not_saturate_keeps_the_tolerances);
  RUN_TEST1(attention_stays_mixed_with_weights_of_any_size, 1e3);
  RUN_TEST1(attention_stays_mixed_with_weights_of_any_size, 1e-3);
  RUN_TEST(mixed_pass_is_tried_ever_more_seldom);
  RUN_TEST(few_centers_go_alone_and_many_take_all);
}
