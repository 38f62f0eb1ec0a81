/* From no atoms to tens of thousands, since back ends choose their methods by size. */
#include "../../shortening.h"
#include "support/cases.h"
#include "support/random_model.h"

/* Each copy of a periodic cell must repeat the reference's result for one. */
static enum greatest_test_res check_size(const test_case *loaded, const outcome *one_cell,
                                         dpf_engine *engine, int target, bool with_list) {
  const sample big = replicate_to(&loaded->cell, target);
  const sample atoms = with_ghosts(&big, reach_of(loaded->model));
  const outcome expected = repeat_outcome(one_cell, big.count);
  dpf_frame frame =
      frame_of(&atoms, with_list ? list_within(&atoms, reach_of(loaded->model)) : NULL);
  const outcome first = evaluate_model(engine, 0, &frame), folded = fold_ghosts(&atoms, &first);
  printf("%d ", big.count);
  ASSERT(agree(&expected, &folded));
  frame.change = DPF_ATOMS_MOVED;
  const outcome second = evaluate_model(engine, 0, &frame);
  ASSERT(same_bits(&first, &second));
  PASS();
}

/* One engine takes all the sizes in turn, so that its buffers grow and are used again. */
static enum greatest_test_res check_sizes(test_case loaded, int largest_on_cpu,
                                          int largest_with_list) {
  outcome one_cell = reference_outcome(loaded.model, &loaded.atoms);
  one_cell = fold_ghosts(&loaded.atoms, &one_cell);
  dpf_engine *engine = tested_engine(loaded.model);
  const struct {
    int atoms;
    bool with_list;
  } sizes[] = {{190, false}, {3000, true},  {1, false},   {43000, false},
               {190, true},  {3000, false}, {43000, true}};
  for (int s = 0; s < COUNT_OF(sizes); s++) {
    if (tested_device != DPF_DEVICE_GPU && sizes[s].atoms > largest_on_cpu) continue;
    if (shortening() > 1 && sizes[s].atoms > 3000) continue;
    if (sizes[s].with_list && sizes[s].atoms > largest_with_list) continue;
    CHECK_CALL(check_size(&loaded, &one_cell, engine, sizes[s].atoms, sizes[s].with_list));
  }
  PASS();
}

TEST copies_of_a_cell(const char *name) { return check_sizes(load_case(name), 3000, 3000); }

/* A list by brute force takes seconds at the largest size, so only this test makes one. */
TEST copies_of_a_cell_with_the_longest_list(const char *name) {
  return check_sizes(load_case(name), 3000, 43000);
}

TEST copies_of_a_cell_with_wide_nets(const char *name) {
  return check_sizes(load_case(name), 190, 3000);
}

static test_case with_random_model(const char *cell_name, model_recipe recipe) {
  test_case loaded = load_case(cell_name);
  recipe.type_count = loaded.model->type_count;
  loaded.model = make_random_case(recipe).model;
  loaded.atoms = with_ghosts(&loaded.cell, reach_of(loaded.model));
  return loaded;
}

/* A GPU skips the empty stretches of such long rows of moments. */
TEST copies_of_a_cell_with_many_knots(void) {
  const model_recipe recipe = {.parts = {{.storage = AS_ROUGH_TABLE}}};
  return check_sizes(with_random_model("five-elements", recipe), 190, 3000);
}

/* In double, layers wider than 128 take other GPU kernels at the largest size. With GELU, none of
 * them is fused. */
TEST copies_of_a_cell_with_a_wide_fitting_net(dpf_activation_kind activation) {
  const model_recipe recipe = {.fitting_width = 150, .activation = activation};
  return check_sizes(with_random_model("water-0", recipe), 190, 3000);
}

/* An H100 takes so many atoms through several fitting layers in one kernel. */
TEST fused_layers(const model_recipe *recipe) {
  const test_case loaded = with_random_model("water-0", *recipe);
  outcome one_cell = reference_outcome(loaded.model, &loaded.atoms);
  one_cell = fold_ghosts(&loaded.atoms, &one_cell);
  return check_size(&loaded, &one_cell, tested_engine(loaded.model),
                    tested_device == DPF_DEVICE_GPU ? 4400 : 190, false);
}

/* In mixed precision a GPU takes only these centers in double: first few, then more than it has
 * room for, then too many to be worth it. */
TEST close_pairs_in_a_large_system(const char *name) {
  const test_case loaded = load_case(name);
  const sample *cell = &loaded.cell;
  const int side = tested_device == DPF_DEVICE_GPU ? (int)ceil(cbrt(4400.0 / cell->count)) : 2;
  const sample big = replicate(cell, (const int[3]){side, side, side});
  dpf_engine *engine = tested_engine(loaded.model), *reference = reference_engine(loaded.model);
  for (int spacing = big.count; spacing >= 4; spacing /= 6) {
    for (int atom = 1; atom < big.count; atom += spacing) bring_close(&big, atom, 0.6);
    const sample atoms = with_ghosts(&big, reach_of(loaded.model));
    const outcome expected = evaluate(reference, &atoms, NULL);
    const outcome got = evaluate(engine, &atoms, NULL), again = evaluate(engine, &atoms, NULL);
    ASSERT(agree(&expected, &got));
    ASSERT(same_bits(&got, &again));
  }
  PASS();
}

TEST no_atoms(bool with_list) {
  const test_case loaded = load_case("water-0");
  dpf_engine *engine = tested_engine(loaded.model);
  const dpf_list empty = {0};
  dpf_frame frames[] = {{.atoms = {0}}, frame_of(&loaded.atoms, NULL)};
  frames[1].atoms.owned_count = 0;
  for (int f = 0; f < COUNT_OF(frames); f++) {
    frames[f].atoms.list = with_list ? &empty : NULL;
    for (int call = 0; call < 2; call++) {
      frames[f].change = call == 0 ? DPF_ATOMS_NEW : DPF_ATOMS_MOVED;
      const outcome got = evaluate_model(engine, 0, &frames[f]);
      ASSERT(got.result.energy == 0 && !got.result.moved_past_half_skin);
      for (int c = 0; c < 9; c++) ASSERT(got.result.virial[c / 3][c % 3] == 0);
      for (int v = 0; v < 3 * got.count; v++) ASSERT(got.result.forces[v] == 0);
      for (int v = 0; v < 9 * got.count; v++) ASSERT(got.result.atom_virials[v] == 0);
    }
    const outcome expected = reference_outcome(loaded.model, &loaded.atoms);
    const outcome refilled = evaluate(engine, &loaded.atoms, NULL);
    ASSERT(agree(&expected, &refilled));
  }
  PASS();
}

TEST lone_atom(int type) {
  const dpf_model *model = load_model(FIXTURES "models/water-0.pb");
  const sample atom = new_sample(1);
  atom.types[0] = type;
  const outcome expected = reference_outcome(model, &atom);
  dpf_engine *engine = tested_engine(model);
  for (int with_list = 0; with_list < 2; with_list++) {
    const outcome got = evaluate(engine, &atom, with_list ? new_list(1) : NULL);
    ASSERT(agree(&expected, &got));
    for (int c = 0; c < 3; c++) ASSERT(got.result.forces[c] == 0);
  }
  PASS();
}

TEST dimer_from_contact_to_past_the_cutoff(const char *name) {
  const dpf_model *model = load_case(name).model;
  const dpf_model_info info = dpf_model_describe(model);
  dpf_engine *reference = reference_engine(model);
  const vector direction = {2. / 7, -3. / 7, 6. / 7};
  const sample dimer = new_sample(2), apart = new_sample(2);
  apart.x[1][0] = 10 * info.rcut;
  for (int pair = 0; pair < (info.type_count > 1 ? 3 : 1); pair++) {
    dimer.types[0] = apart.types[0] = pair / 2;
    dimer.types[1] = apart.types[1] = (pair + 1) / 2;
    dpf_engine *engine = tested_engine(model);
    const outcome unbound = evaluate(reference, &apart, NULL);
    for (int step = 89; step >= 0; step -= shortening()) {
      const double r = 0.1 * pow(1.05, step);
      for (int c = 0; c < 3; c++) dimer.x[1][c] = r * direction[c];
      const outcome expected =
          r > info.rcut ? unbound : evaluate(reference, &dimer, list_within(&dimer, info.rcut));
      const outcome got = evaluate(engine, &dimer, NULL);
      const bool ok = agree(&expected, &got);
      if (!ok) printf("types %d and %d at %g A\n", dimer.types[0], dimer.types[1], r);
      ASSERT(ok);
    }
  }
  PASS();
}

TEST close_pair_among_other_atoms(void) {
  const double distances[] = {0.651, 0.65, 0.649, 0.05, 1e-4};
  const test_case loaded = load_case("overflow");
  dpf_engine *engine = tested_engine(loaded.model);
  for (int d = 0; d < COUNT_OF(distances); d++) {
    bring_close(&loaded.atoms, 17, distances[d]);
    const outcome expected = reference_outcome(loaded.model, &loaded.atoms);
    const outcome got = evaluate(engine, &loaded.atoms, NULL);
    ASSERT(agree(&expected, &got));
    const bool is_close = distances[d] < DPF_CLOSE_DISTANCE;
    ASSERT(is_near(is_close ? distances[d] : 0, got.result.closest_distance, 1e-6 * distances[d]));
    ASSERT(!is_close || got.result.closest_centre == 16 || got.result.closest_centre == 17);
  }
  PASS();
}

/* With forces of tens of eV/A, just outside the distance at which mixed tables end. It closes
 * in, because mixed precision stays in double for a while once it has had to turn to it. */
TEST steep_dimer(void) {
  const dpf_model *model = load_case("trained").model;
  dpf_engine *reference = reference_engine(model), *engine = tested_engine(model);
  const sample dimer = new_sample(2);
  for (int step = 299; step >= 0; step -= shortening()) {
    bring_close(&dimer, 1, 0.65 + 0.002 * step);
    const outcome expected = evaluate(reference, &dimer, NULL);
    const outcome got = evaluate(engine, &dimer, NULL);
    ASSERT(agree(&expected, &got));
  }
  PASS();
}

SUITE(tests) {
  RUN_TEST(close_pair_among_other_atoms);
  RUN_TEST(steep_dimer);
  RUN_NAMED(copies_of_a_cell_with_the_longest_list, "water-0");
  const char *const names[] = {"five-elements", "odd-widths",    "wide-axis",
                               "overflow",      "fparam-aparam", "pth-overflow"};
  for (int n = 0; n < COUNT_OF(names); n++) RUN_NAMED(copies_of_a_cell, names[n]);
  RUN_NAMED(copies_of_a_cell_with_wide_nets, "trained");
  RUN_TEST(copies_of_a_cell_with_many_knots);
  RUN_TEST1(copies_of_a_cell_with_a_wide_fitting_net, DPF_TANH);
  RUN_TEST1(copies_of_a_cell_with_a_wide_fitting_net, DPF_GELU);
  static const struct {
    const char *name;
    model_recipe recipe;
  } nets[] = {{"of_two_panels", {.fitting_width = 150, .parts = {{.width = 42, .axis = 12}}}},
              {"of_one_panel", {.fitting_width = 128, .parts = {{.width = 100, .axis = 16}}}},
              {"of_three_panels", {.fitting_width = 260, .parts = {{.width = 20, .axis = 7}}}},
              {"narrow", {.fitting_width = 9, .parts = {{.width = 5, .axis = 3}}}},
              {"with_dormant_neurons", {.dormant = true}},
              {"with_attention",
               {.parts = {{.shared_slots = 70,
                           .smoothing = DPF_BY_SWITCH,
                           .type_inputs = 2,
                           .attention = {.layer_count = 1, .hidden = 10}}}}},
              {"with_two_parts", {.fitting_width = 70, .part_count = 2}},
              {"with_silu", {.fitting_width = 70, .activation = DPF_SILU}}};
  const int stride = shortening() > 1 ? 3 : 1; /* which still reaches each kernel */
  for (int n = 0; n < COUNT_OF(nets); n += stride) {
    printf("\n%s ", nets[n].name);
    RUN_TEST1(fused_layers, &nets[n].recipe);
  }
  const char *const other_kinds[] = {"hybrid", "hybrid-attention",   "short-range",
                                     "relu",   "compressed-float32", "dpa4c-float32"};
  for (int n = 0; n < COUNT_OF(other_kinds); n++) RUN_NAMED(copies_of_a_cell, other_kinds[n]);
  RUN_NAMED(close_pairs_in_a_large_system, "water-0");
  RUN_NAMED(close_pairs_in_a_large_system, "hybrid-attention");
  RUN_NAMED(close_pairs_in_a_large_system, "short-range");
  RUN_NAMED(close_pairs_in_a_large_system, "dpa4c-float32");
  RUN_TEST1(no_atoms, false);
  RUN_TEST1(no_atoms, true);
  RUN_TEST1(lone_atom, 0);
  RUN_TEST1(lone_atom, 1);
  RUN_NAMED(dimer_from_contact_to_past_the_cutoff, "water-0");
  RUN_NAMED(dimer_from_contact_to_past_the_cutoff, "odd-widths");
  RUN_NAMED(dimer_from_contact_to_past_the_cutoff, "trained");
  RUN_NAMED(dimer_from_contact_to_past_the_cutoff, "compressed");
  RUN_NAMED(dimer_from_contact_to_past_the_cutoff, "compressed-original-sel");
}
