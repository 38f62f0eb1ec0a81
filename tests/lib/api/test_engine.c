/* What dpforce.h promises about lists, types, outputs and runs of calls. */
#include <limits.h>

#include "support/cases.h"

TEST describes_itself(void) {
  const dpf_engine_info info = dpf_engine_describe(tested_engine(load_case("float32").model), 0);
  ASSERT_EQ(tested_device, info.device);
  ASSERT_EQ(tested_precision, info.precision);
  ASSERT(strstr(info.hardware, tested_device == DPF_DEVICE_GPU ? "GPU" : "CPU"));
  PASS();
}

/* Each round moves the atoms by under half the skin, and changes some types. */
TEST follows_moves_and_type_changes(bool with_list) {
  test_case loaded = load_case("five-elements");
  sample *atoms = &loaded.atoms;
  const int map[] = {0, 1, 2, 3, 4, -1};
  dpf_engine_options options = tested_options();
  options.type_map = map;
  options.type_map_size = COUNT_OF(map);
  const dpf_model *model = loaded.model;
  dpf_engine *engine = engine_with(&model, 1, options);
  options.device = DPF_DEVICE_REFERENCE;
  dpf_engine *reference = engine_with(&model, 1, options);
  dpf_frame frame = frame_of(atoms, with_list ? list_within(atoms, reach_of(model)) : NULL);
  for (int round = 0; round < 5; round++) {
    for (int i = 0; i < atoms->count; i++)
      atoms->types[i] = (atoms->owners[i] + round) % (round == 3 ? 2 : COUNT_OF(map));
    const outcome expected = evaluate(reference, atoms, list_within(atoms, reach_of(model)));
    const outcome got = evaluate_model(engine, 0, &frame);
    ASSERT(agree(&expected, &got));
    ASSERT_FALSE(got.result.moved_past_half_skin);
    frame.change = DPF_ATOMS_MOVED;
    shake(atoms, 0.07 * SKIN);
  }
  PASS();
}

TEST notices_a_move_past_half_the_skin(bool with_list) {
  const test_case loaded = load_case("water-0");
  const sample *atoms = &loaded.atoms;
  dpf_engine *engine = tested_engine(loaded.model);
  dpf_frame frame = frame_of(atoms, with_list ? list_within(atoms, reach_of(loaded.model)) : NULL);
  const struct {
    double move;
    dpf_change change;
    bool past;
  } calls[] = {{0, DPF_ATOMS_NEW, false},
               {0.49, DPF_ATOMS_MOVED, false},
               {0.02, DPF_ATOMS_MOVED, true},
               {0, DPF_ATOMS_NEW, false},
               {-0.49, DPF_ATOMS_MOVED, false}};
  for (int c = 0; c < COUNT_OF(calls); c++) {
    atoms->x[atoms->owned_count - 1][1] += calls[c].move * SKIN;
    frame.change = calls[c].change;
    ASSERT_EQ(calls[c].past, evaluate_model(engine, 0, &frame).result.moved_past_half_skin);
  }
  PASS();
}

TEST candidates_with_any_skin(double skin) {
  const test_case loaded = load_case("water-0");
  dpf_frame frame = frame_of(&loaded.atoms, NULL);
  frame.skin = skin;
  frame.atoms.ids = NULL;
  const outcome expected = reference_outcome(loaded.model, &loaded.atoms);
  const outcome got = evaluate_model(tested_engine(loaded.model), 0, &frame);
  ASSERT(agree(&expected, &got));
  PASS();
}

TEST ignores_flag_bits(void) {
  const test_case loaded = load_case("water-0");
  test_list *list = list_within(&loaded.atoms, reach_of(loaded.model));
  const int flags[] = {0, 1 << 29, 1 << 30, INT_MIN};
  list->view.flag_bits = flags[1] | flags[2] | flags[3];
  for (int i = 0; i < loaded.atoms.owned_count; i++)
    for (int e = 0; e < list->row_lengths[i]; e++) list->rows[i][e] |= flags[e % 4];
  const outcome expected = reference_outcome(loaded.model, &loaded.atoms);
  const outcome got = evaluate(tested_engine(loaded.model), &loaded.atoms, list);
  ASSERT(agree(&expected, &got));
  PASS();
}

/* Two skip lists that share out the centers add up to the whole. */
TEST takes_lists_with_fewer_centers(void) {
  const test_case loaded = load_case("fparam-aparam");
  const sample *atoms = &loaded.atoms;
  dpf_engine *engine = tested_engine(loaded.model);
  outcome parts[2];
  for (int part = 0; part < 2; part++) {
    test_list *list = list_within(atoms, reach_of(loaded.model));
    list->view.centre_count = 0;
    for (int i = atoms->owned_count - 1; i >= 0; i--) {
      if ((i % 5 == 0) == part) {
        list->centers[list->view.centre_count++] = i;
      } else {
        list->row_lengths[i] = INT_MAX; /* LAMMPS leaves these unset */
        list->rows[i] = NULL;
      }
    }
    parts[part] = evaluate(engine, atoms, list);
  }
  dpf_result *sum = &parts[0].result;
  const dpf_result *other = &parts[1].result;
  sum->energy += other->energy;
  for (int c = 0; c < 9; c++) sum->virial[c / 3][c % 3] += other->virial[c / 3][c % 3];
  for (int i = 0; i < atoms->owned_count; i++) sum->atom_energies[i] += other->atom_energies[i];
  for (int v = 0; v < 3 * atoms->count; v++) sum->forces[v] += other->forces[v];
  for (int v = 0; v < 9 * atoms->count; v++) sum->atom_virials[v] += other->atom_virials[v];
  const outcome expected = reference_outcome(loaded.model, atoms);
  ASSERT(agree(&expected, &parts[0]));
  PASS();
}

/* Leaving out all pairs between two groups is the same as moving the groups apart. */
TEST honours_exclusions(void) {
  const test_case loaded = load_case("water-0");
  const sample *atoms = &loaded.atoms;
  test_list *list = list_within(atoms, reach_of(loaded.model));
  for (int i = 0; i < atoms->owned_count; i++) {
    int kept = 0;
    for (int e = 0; e < list->row_lengths[i]; e++)
      if (atoms->owners[list->rows[i][e]] % 2 == i % 2) list->rows[i][kept++] = list->rows[i][e];
    list->row_lengths[i] = kept;
  }
  const outcome got = evaluate(tested_engine(loaded.model), atoms, list);
  for (int i = 0; i < atoms->count; i++) atoms->x[i][0] += 50 * (atoms->owners[i] % 2);
  const outcome expected = reference_outcome(loaded.model, atoms);
  ASSERT(agree(&expected, &got));
  PASS();
}

/* The map reorders and repeats types and leaves some out. Atoms mapped to -1 might as well be far
 * away, and add no energy. */
TEST maps_types(bool with_list) {
  const test_case loaded = load_case("five-elements");
  const sample *atoms = &loaded.atoms;
  const dpf_model *model = loaded.model;
  const int map[] = {4, -1, 1, 4, 3};
  dpf_engine_options options = tested_options();
  options.type_map = map;
  options.type_map_size = COUNT_OF(map);
  const outcome got = evaluate(engine_with(&model, 1, options), atoms,
                               with_list ? list_within(atoms, reach_of(model)) : NULL);
  bool *unseen = zeros(atoms->count, sizeof *unseen);
  for (int i = 0; i < atoms->count; i++) {
    unseen[i] = map[atoms->types[i]] < 0;
    atoms->types[i] = unseen[i] ? 0 : map[atoms->types[i]];
    if (unseen[i]) atoms->x[i][0] = 100.0 * (i + 1);
  }
  outcome expected = reference_outcome(model, atoms);
  for (int i = 0; i < atoms->owned_count; i++) {
    if (!unseen[i]) continue;
    expected.result.energy -= expected.result.atom_energies[i];
    expected.result.atom_energies[i] = 0;
  }
  ASSERT(agree(&expected, &got));
  PASS();
}

/* With two of five types in use, and those not the first, each overflows. */
TEST reports_the_sel_needed_by_model_type(void) {
  const test_case loaded = load_case("five-elements");
  const sample *atoms = &loaded.atoms;
  const dpf_model *model = loaded.model;
  const int map[] = {3, 1, 3, 1, 3};
  const test_list *near = list_within(atoms, dpf_model_describe(model).rcut);
  int needed[DPF_MAX_TYPES] = {0};
  for (int i = 0; i < atoms->owned_count; i++) {
    int found[COUNT_OF(map)] = {0};
    for (int e = 0; e < near->row_lengths[i]; e++) {
      const int type = map[atoms->types[near->rows[i][e]]];
      if (++found[type] > needed[type]) needed[type] = found[type];
    }
  }
  dpf_engine_options options = tested_options();
  options.type_map = map;
  options.type_map_size = COUNT_OF(map);
  const outcome got = evaluate(engine_with(&model, 1, options), atoms, NULL);
  for (int t = 0; t < DPF_MAX_TYPES; t++) ASSERT_EQ_FMT(needed[t], got.result.sel_needed[t], "%d");
  PASS();
}

static enum greatest_test_res check_committee(const char *const *names, int count) {
  const sample cell = load_case(names[0]).cell;
  const dpf_model **models = zeros(count, sizeof(dpf_model *));
  double reach = 0;
  for (int m = 0; m < count; m++) {
    models[m] = load_model(text(FIXTURES "models/%s.pb", names[m]));
    reach = fmax(reach, reach_of(models[m]));
  }
  sample atoms = with_ghosts(&cell, reach);
  dpf_engine *engine = engine_with(models, count, tested_options());
  for (int with_list = 0; with_list < 2; with_list++) {
    dpf_frame frame = frame_of(&atoms, with_list ? list_within(&atoms, reach) : NULL);
    for (int call = 0; call < 2 * count; call++) {
      if (call == count) shake(&atoms, 0.1 * SKIN);
      const outcome expected = reference_outcome(models[call % count], &atoms);
      const outcome got = evaluate_model(engine, call % count, &frame);
      ASSERT(agree(&expected, &got));
      frame.change = call + 1 == count ? DPF_ATOMS_MOVED : DPF_ATOMS_SAME;
    }
  }
  PASS();
}

TEST runs_a_committee(void) {
  const char *const names[] = {"water-0", "water-1", "water-2", "water-3"};
  return check_committee(names, COUNT_OF(names));
}

TEST runs_models_of_different_shapes(void) {
  const char *const names[] = {"fparam-aparam", "overflow", "water-0", "float32", "resnet-dt"};
  return check_committee(names, COUNT_OF(names));
}

TEST runs_models_with_different_cutoffs(void) {
  const char *const names[] = {"odd-widths", "wide-axis"};
  return check_committee(names, COUNT_OF(names));
}

TEST follows_changing_parameters(void) {
  const test_case loaded = load_case("fparam-aparam");
  const sample *atoms = &loaded.atoms;
  dpf_engine *engine = tested_engine(loaded.model);
  dpf_frame frame = frame_of(atoms, NULL);
  for (int round = 0; round < 3; round++) {
    const outcome expected = reference_outcome(loaded.model, atoms);
    const outcome got = evaluate_model(engine, 0, &frame);
    ASSERT(agree(&expected, &got));
    frame.change = DPF_ATOMS_MOVED;
    if (round == 0) atoms->fparam[1] += 0.5;
    else atoms->aparam[7] -= 0.5;
  }
  PASS();
}

/* Each round asks for other outputs with another scale, in the same arrays. */
TEST adds_scaled_forces(void) {
  const test_case loaded = load_case("water-0");
  sample atoms = loaded.atoms;
  const int capacity = atoms.count + 100;
  double *forces = zeros(capacity, sizeof(vector));
  dpf_engine *engine = tested_engine(loaded.model);
  dpf_frame frame = frame_of(&atoms, NULL);
  for (int round = 0; round < 8; round++) {
    const double scale = 0.75 * round - 2;
    const outcome expected = reference_outcome(loaded.model, &atoms);
    outcome got = new_outcome(atoms.owned_count, atoms.count);
    dpf_result result = {.forces = forces,
                         .force_scale = scale,
                         .want_virial = round & 1,
                         .atom_energies = round & 2 ? got.result.atom_energies : NULL,
                         .atom_virials = round & 4 ? got.result.atom_virials : NULL};
    for (int v = 0; v < 3 * capacity; v++) forces[v] = v % 7;
    dpf_error error;
    ASSERT(succeeded(dpf_evaluate(engine, 0, &frame, &result, &error), &error));
    for (int v = 3 * atoms.count; v < 3 * capacity; v++) ASSERT(forces[v] == v % 7);
    for (int v = 0; v < 3 * atoms.count; v++) got.result.forces[v] = (forces[v] - v % 7) / scale;
    got.result.energy = result.energy;
    memcpy(got.result.virial,
           result.want_virial ? (const void *)result.virial : expected.result.virial,
           sizeof result.virial);
    if (!result.atom_energies) got.result.atom_energies = expected.result.atom_energies;
    if (!result.atom_virials) got.result.atom_virials = expected.result.atom_virials;
    ASSERT(agree_within(&expected, &got, tolerance_against_reference(), false));
    frame.change = DPF_ATOMS_MOVED;
    shake(&atoms, 0.03 * SKIN);
  }
  PASS();
}

TEST gives_the_same_bits_on_a_rerun(bool with_list) {
  const test_case loaded = load_case("water-0");
  const sample big = replicate(&loaded.cell, (int[]){2, 2, 2});
  const sample atoms = with_ghosts(&big, reach_of(loaded.model));
  const test_list *list = with_list ? list_within(&atoms, reach_of(loaded.model)) : NULL;
  const outcome first = evaluate(tested_engine(loaded.model), &atoms, list);
  dpf_engine *engine = tested_engine(loaded.model);
  for (int run = 0; run < 3; run++) {
    const outcome again = evaluate(engine, &atoms, list);
    ASSERT(same_bits(&first, &again));
  }
  PASS();
}

/* Large enough for a GPU to work in place. Each round has new arrays, or none that it may lock. */
TEST lockable_arrays_give_the_same_bits(void) {
  if (tested_device != DPF_DEVICE_GPU) SKIPm("only a GPU locks arrays");
  const test_case loaded = load_case("water-0");
  const int copies[3] = {9, 8, 8};
  const sample cell = replicate(&loaded.cell, copies);
  const sample atoms = with_ghosts(&cell, reach_of(loaded.model));
  dpf_engine *engine = tested_engine(loaded.model);
  dpf_frame frame = frame_of(&atoms, NULL);
  const outcome expected = evaluate_model(engine, 0, &frame);
  for (int round = 0; round < 4; round++) {
    outcome got = new_outcome(atoms.owned_count, atoms.count);
    const size_t bytes = round == 2 ? 0 : atoms.count * sizeof(double);
    frame.lockable[0] = (dpf_allocation){atoms.x, 3 * bytes};
    frame.lockable[1] = (dpf_allocation){got.result.forces, 3 * bytes};
    frame.lockable[2] = (dpf_allocation){got.result.atom_virials, 9 * bytes};
    frame.lockable[3] =
        (dpf_allocation){got.result.atom_energies, atoms.owned_count * sizeof(double)};
    dpf_error error;
    ASSERT(succeeded(dpf_evaluate(engine, 0, &frame, &got.result, &error), &error));
    ASSERT(same_bits(&expected, &got));
    if (round % 2) dpf_engine_unlock_arrays(engine);
  }
  PASS();
}

SUITE(tests) {
  RUN_TEST(describes_itself);
  for (int with_list = 0; with_list < 2; with_list++) {
    RUN_TEST1(follows_moves_and_type_changes, with_list);
    RUN_TEST1(notices_a_move_past_half_the_skin, with_list);
    RUN_TEST1(maps_types, with_list);
    RUN_TEST1(gives_the_same_bits_on_a_rerun, with_list);
  }
  RUN_TEST1(candidates_with_any_skin, 0);
  RUN_TEST1(candidates_with_any_skin, 9);
  RUN_TEST(ignores_flag_bits);
  RUN_TEST(takes_lists_with_fewer_centers);
  RUN_TEST(honours_exclusions);
  RUN_TEST(reports_the_sel_needed_by_model_type);
  RUN_TEST(runs_a_committee);
  RUN_TEST(runs_models_of_different_shapes);
  RUN_TEST(runs_models_with_different_cutoffs);
  RUN_TEST(follows_changing_parameters);
  RUN_TEST(adds_scaled_forces);
  RUN_TEST(lockable_arrays_give_the_same_bits);
}
