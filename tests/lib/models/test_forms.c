/* Every form that model.h can hold, with random weights. The reference back end is tested by finite
 * differences, and the others against it. One case runs with `-t NAME`. */
#include "support/random_model.h"
#include "tables/tables.h"

typedef struct {
  const char *name;
  dpf_embedding_method method; /* of the first part */
  bool overflows;
  model_recipe recipe;
  double close_pair; /* A: if not 0, some pairs are brought this close */
} form_case;

#define HUGE_SLOTS (1 << 20)
#define FULL_ATTENTION \
  { .layer_count = 2, .hidden = 128, .normalise = true, .by_angle = true }
/* The options of DPA-1 as DeePMD-kit makes it by default, and those that follow. */
#define DPA1(...)                                                                     \
  {                                                                                   \
    { .shared_slots = 70, .smoothing = DPF_BY_SWITCH, .type_inputs = 2, __VA_ARGS__ } \
  }
#define LAYERS(...) .attention = {.layer_count = 2, .hidden = 10, __VA_ARGS__}
#define USUAL_LAYERS LAYERS(.normalise = true, .by_angle = true, .softmax_slots = 70)
#define EMBEDDING_WITH(function, by)                                                        \
  {                                                                                         \
    "embedding_with_" #function, by, .recipe = {.parts = {{.activation = DPF_##function}} } \
  }
#define FITTING_WITH(function)                                           \
  {                                                                      \
    "fitting_with_" #function, .recipe = {.activation = DPF_##function } \
  }

static const form_case cases[] = {
    {"angular", .recipe = {.type_count = 2}},
    {"angular_with_odd_sizes", .recipe = {.type_count = 3, .parts = {{.width = 7, .axis = 7}}}},
    {"angular_with_overflow", .recipe = {.parts = {{.sel = 15}}}, .overflows = true},
    {"angular_with_an_overall_sel", .recipe = {.parts = {{.sel = 20, .overall_sel = 36}}},
     .overflows = true},
    {"angular_with_protection", .recipe = {.parts = {{.protection = 0.1}}}},
    {"angular_with_type_vectors", .recipe = {.type_count = 3, .parts = {{.type_inputs = 1}}}},
    {"angular_excluding_as_empty", .recipe = {.parts = {{.exclusion = DPF_AS_EMPTY}}}},
    {"angular_excluding_as_fixed", .recipe = {.parts = {{.exclusion = DPF_AS_FIXED}}}},
    {"angular_lacking_an_embedding", .recipe = {.parts = {{.lacks_an_embedding = true}}}},
    {"angular_with_unused_types", .recipe = {.type_count = 4, .unused_types = 5}},

    {"radial", .recipe = {.parts = {{.form = DPF_RADIAL}}}},
    {"radial_excluding_as_empty",
     .recipe = {.parts = {{.form = DPF_RADIAL, .width = 9, .exclusion = DPF_AS_EMPTY}}}},
    {"radial_excluding_as_fixed_with_unused_types",
     .recipe = {.type_count = 3,
                .unused_types = 4,
                .parts = {{.form = DPF_RADIAL, .exclusion = DPF_AS_FIXED, .protection = 0.05}}}},
    {"radial_by_slots", DPF_PER_NEIGHBOR,
     .recipe = {.parts = {{.form = DPF_RADIAL, .activation = DPF_RELU}}}},

    {"triplets", DPF_PER_TRIPLET, .recipe = {.centers = 9, .parts = {{.form = DPF_TRIPLETS}}}},
    {"triplets_with_overflow_and_protection", DPF_PER_TRIPLET,
     .recipe = {.parts = {{.form = DPF_TRIPLETS, .width = 7, .sel = 6, .protection = 0.1}}},
     .overflows = true},
    {"triplets_excluding_with_unused_types", DPF_PER_TRIPLET,
     .recipe = {.type_count = 4,
                .unused_types = 4,
                .parts = {{.form = DPF_TRIPLETS, .rcut = 4, .exclusion = DPF_AS_EMPTY}}}},
    {"triplets_with_kinks", DPF_PER_TRIPLET,
     .recipe = {.parts = {{.form = DPF_TRIPLETS, .rcut = 3.5, .activation = DPF_RELU}}}},
    {"triplets_wide_with_many_neighbors", DPF_PER_TRIPLET,
     .recipe = {.type_count = 1,
                .centers = 4,
                .neighbors = 75,
                .parts = {{.form = DPF_TRIPLETS, .width = 40}}}},

    {"hybrid_of_two_angular_parts",
     .recipe = {.part_count = 2, .parts = {{.rcut = 3.5, .width = 20, .axis = 5}}}},
    {"hybrid_of_each_form_with_parameters",
     .recipe = {.part_count = 3,
                .parts = {{.rcut = 4.5}, {.form = DPF_RADIAL}, {.form = DPF_TRIPLETS, .rcut = 3}},
                .fparam_count = 2,
                .aparam_count = 3}},
    {"hybrid_of_each_method_with_overflow", DPF_PER_TRIPLET,
     .recipe = {.part_count = 4,
                .parts = {{.form = DPF_TRIPLETS, .rcut = 4, .sel = 7},
                          {.rcut = 4.5, .shared_slots = 25, .type_inputs = 1, USUAL_LAYERS},
                          {.sel = 18},
                          {.form = DPF_RADIAL, .rcut = 3, .activation = DPF_RELU}}},
     .overflows = true},

    {"shared_slots", .recipe = {.type_count = 3, .parts = DPA1()}},
    {"shared_slots_with_overflow", .recipe = {.neighbors = 75, .parts = DPA1()}, .overflows = true},
    {"shared_slots_huge_and_centered",
     .recipe = {.parts = {{.shared_slots = HUGE_SLOTS, .type_inputs = 1, .zero_avg = true}}}},
    {"shared_slots_huge_and_not_counted", .recipe = {.parts = {{.shared_slots = HUGE_SLOTS,
                                                                .type_inputs = 2,
                                                                .empty_slots_add_nothing = true}}}},
    {"shared_slots_excluding_as_empty", .recipe = {.parts = DPA1(.exclusion = DPF_AS_EMPTY)}},
    {"shared_slots_excluding_as_fixed", .recipe = {.parts = DPA1(.exclusion = DPF_AS_FIXED)}},
    {"shared_slots_with_unused_types",
     .recipe = {.type_count = 5, .unused_types = 21, .parts = DPA1()}},

    {"gates_abrupt", .recipe = {.parts = {{.shared_slots = 70, .gated = true}}}},
    {"gates_by_switch",
     .recipe = {.parts = {{.shared_slots = 70, .gated = true, .smoothing = DPF_BY_SWITCH}}}},
    {"gates_by_switch_with_protection",
     .recipe = {.parts = {{.gated = true, .smoothing = DPF_BY_SWITCH, .protection = 0.1}}}},
    {"gates_by_recovered_weight",
     .recipe = {.parts = {{.shared_slots = 70, .gated = true, .smoothing = DPF_RECOVERED_W}}}},
    {"gates_on_a_stored_table", .recipe = {.parts = {{.shared_slots = 70,
                                                      .gated = true,
                                                      .smoothing = DPF_BY_SWITCH,
                                                      .storage = AS_SMOOTH_TABLE}}}},
    {"gates_with_many_types", DPF_PER_NEIGHBOR,
     .recipe = {.type_count = 10,
                .parts = {{.shared_slots = 70,
                           .gated = true,
                           .smoothing = DPF_BY_SWITCH,
                           .exclusion = DPF_AS_FIXED}}}},

    {"attention", DPF_PER_NEIGHBOR, .recipe = {.parts = DPA1(USUAL_LAYERS)}},
    {"attention_with_no_options", DPF_PER_NEIGHBOR, .recipe = {.parts = DPA1(LAYERS())}},
    {"attention_by_angle_skipping_self", DPF_PER_NEIGHBOR,
     .recipe = {.parts = DPA1(LAYERS(.by_angle = true, .skip_self = true))}},
    {"attention_normalised_skipping_self", DPF_PER_NEIGHBOR,
     .recipe = {.parts = DPA1(LAYERS(.normalise = true, .skip_self = true, .softmax_slots = 40))}},
    {"attention_below_the_length_floor", DPF_PER_NEIGHBOR,
     .recipe = {.parts = DPA1(LAYERS(.normalise = true, .by_angle = true, .length_floor = 3))}},
    {"attention_abrupt", DPF_PER_NEIGHBOR,
     .recipe = {.parts = {{.shared_slots = 70,
                           .type_inputs = 2,
                           LAYERS(.normalise = true, .by_angle = true)}}}},
    {"attention_gated_by_recovered_weight", DPF_PER_NEIGHBOR,
     .recipe = {.parts = {{.shared_slots = 70,
                           .gated = true,
                           .smoothing = DPF_RECOVERED_W,
                           USUAL_LAYERS}}}},
    {"attention_gated_and_centered_with_huge_slots", DPF_PER_NEIGHBOR,
     .recipe = {.parts = {{.shared_slots = HUGE_SLOTS,
                           .gated = true,
                           .smoothing = DPF_BY_SWITCH,
                           .zero_avg = true,
                           USUAL_LAYERS}}}},
    {"attention_excluding_as_empty", DPF_PER_NEIGHBOR,
     .recipe = {.parts = DPA1(USUAL_LAYERS, .exclusion = DPF_AS_EMPTY, .protection = 0.1)}},
    {"attention_excluding_as_fixed_with_unused_types", DPF_PER_NEIGHBOR,
     .recipe = {.type_count = 4,
                .unused_types = 4,
                .parts = DPA1(USUAL_LAYERS, .exclusion = DPF_AS_FIXED)}},
    {"attention_with_odd_sizes_and_overflow", DPF_PER_NEIGHBOR,
     .recipe = {.centers = 9,
                .neighbors = 75,
                .parts = DPA1(.width = 13, .axis = 5,
                              .attention = {3, 37, .normalise = true, .by_angle = true})},
     .overflows = true},
    {"attention_of_full_size_with_40_neighbors", DPF_PER_NEIGHBOR,
     .recipe = {.centers = 6,
                .parts = DPA1(.width = 100, .axis = 16, .attention = FULL_ATTENTION)}},
    {"attention_of_full_size_with_90_neighbors", DPF_PER_NEIGHBOR,
     .recipe = {.centers = 4,
                .neighbors = 90,
                .parts = {{.shared_slots = 120,
                           .smoothing = DPF_BY_SWITCH,
                           .gated = true,
                           .width = 100,
                           .attention = FULL_ATTENTION}}}},
    {"attention_of_full_size_with_150_neighbors", DPF_PER_NEIGHBOR,
     .recipe = {.centers = 4,
                .neighbors = 150,
                .parts = {{.shared_slots = 200,
                           .smoothing = DPF_BY_SWITCH,
                           .type_inputs = 1,
                           .width = 100,
                           .attention = FULL_ATTENTION}}}},
    {"attention_with_300_neighbors", DPF_PER_NEIGHBOR,
     .recipe = {.centers = 4,
                .neighbors = 300,
                .parts = {{.shared_slots = 400, .smoothing = DPF_BY_SWITCH, USUAL_LAYERS}}}},

    {"embedding_with_LINEAR", .recipe = {.parts = {{.linear = true}}}},
    EMBEDDING_WITH(RELU, DPF_PER_NEIGHBOR),
    EMBEDDING_WITH(RELU6, DPF_PER_NEIGHBOR),
    EMBEDDING_WITH(SOFTPLUS, DPF_SPLINE_MOMENTS),
    EMBEDDING_WITH(SIGMOID, DPF_SPLINE_MOMENTS),
    EMBEDDING_WITH(GELU, DPF_SPLINE_MOMENTS),
    EMBEDDING_WITH(SILU, DPF_SPLINE_MOMENTS),
    EMBEDDING_WITH(SILUT, DPF_PER_NEIGHBOR),
    {"fitting_with_LINEAR", .recipe = {.linear = true}},
    FITTING_WITH(RELU),
    FITTING_WITH(RELU6),
    FITTING_WITH(SOFTPLUS),
    FITTING_WITH(SIGMOID),
    FITTING_WITH(GELU),
    FITTING_WITH(SILU),
    FITTING_WITH(SILUT),
    {"fitting_with_dormant_SILU", .recipe = {.activation = DPF_SILU, .dormant = true}},

    {"stored_table", .recipe = {.parts = {{.storage = AS_SMOOTH_TABLE}}}},
    {"stored_table_that_needs_many_knots",
     .recipe = {.type_count = 6, .parts = {{.storage = AS_ROUGH_TABLE}}}},
    {"stored_table_in_float32", .recipe = {.parts = {{.storage = AS_FLOAT32_TABLE}}}},
    {"stored_table_in_float32_with_gates", .recipe = {.parts = {{.shared_slots = 70,
                                                                 .gated = true,
                                                                 .smoothing = DPF_BY_SWITCH,
                                                                 .storage = AS_FLOAT32_TABLE}}}},
    {"stored_table_in_float32_wide",
     .recipe = {.parts = {{.width = 132, .exclusion = DPF_AS_EMPTY, .storage = AS_FLOAT32_TABLE}}}},
    {"stored_table_in_float32_radial",
     .recipe = {.parts = {{.form = DPF_RADIAL, .storage = AS_FLOAT32_TABLE}}}},
    {"stored_table_with_a_jump", DPF_PER_NEIGHBOR,
     .recipe = {.parts = {{.storage = AS_TABLE_WITH_JUMP}}}},
    {"stored_table_of_triplets_with_a_jump", DPF_PER_TRIPLET,
     .recipe = {.parts = {{.form = DPF_TRIPLETS, .rcut = 4, .storage = AS_TABLE_WITH_JUMP}}}},

    {"short_range", .recipe = {.short_range = true}},
    {"short_range_with_halved_virial_and_least_weight",
     .recipe = {.short_range = true, .table = {.halves_virial = true, .least_weight = 1e-4}}},
    {"short_range_on_the_second_part_with_overflow",
     .recipe = {.part_count = 2,
                .parts = {{.form = DPF_RADIAL}, {.rcut = 3, .sel = 2, .exclusion = DPF_AS_EMPTY}},
                .short_range = true,
                .table = {.part = 1}},
     .overflows = true},
    {"short_range_with_attention", DPF_PER_NEIGHBOR,
     .recipe = {.parts = DPA1(USUAL_LAYERS), .short_range = true}},

    {"close_pairs_by_moments", .recipe = {.parts = {{.gated = true, .smoothing = DPF_BY_SWITCH}}},
     .close_pair = 0.3},
    {"close_pairs_by_slots", DPF_PER_NEIGHBOR, .recipe = {.parts = DPA1(USUAL_LAYERS)},
     .close_pair = 0.4},
    {"close_pairs_by_triplets", DPF_PER_TRIPLET,
     .recipe = {.parts = {{.form = DPF_TRIPLETS, .rcut = 3.5}}}, .close_pair = 0.5},
    {"close_pairs_in_a_hybrid_with_short_range",
     .recipe = {.part_count = 2,
                .parts = {{.rcut = 4}, {.form = DPF_RADIAL}},
                .short_range = true,
                .table = {.halves_virial = true}},
     .close_pair = 0.3},
};

/* The slope of each atom's energy as the atoms move at these rates. The step is short, so that it
 * crosses no kink. */
static double *energy_slopes(const random_case *made, vector *rates) {
  const double step = 2e-7;
  const sample *atoms = &made->atoms;
  double *slopes = zeros(atoms->owned_count, sizeof *slopes);
  for (int sign = -1; sign <= 1; sign += 2) {
    sample moved = *atoms;
    moved.x = copy_of(atoms->x, atoms->count, sizeof(vector));
    for (int v = 0; v < 3 * atoms->count; v++)
      moved.x[v / 3][v % 3] += sign * step * rates[v / 3][v % 3];
    const outcome got = evaluate(reference_engine(made->model), &moved, NULL);
    for (int i = 0; i < atoms->owned_count; i++)
      slopes[i] += sign / (2 * step) * got.result.atom_energies[i];
  }
  return slopes;
}

static const double slope_limit = 2e-6;

static bool forces_are_slopes(const random_case *made, const dpf_result *result) {
  vector *rates = zeros(made->atoms.count, sizeof(vector));
  double work = 0;
  for (int v = 0; v < 3 * made->atoms.count; v++)
    work += result->forces[v] * (rates[v / 3][v % 3] = random_between(-1, 1));
  const double *slopes = energy_slopes(made, rates);
  double expected = 0;
  for (int i = 0; i < made->atoms.owned_count; i++) expected -= slopes[i];
  return is_near(expected, work, slope_limit);
}

/* Atom j moves along y. */
static bool atom_virial_is_a_slope(const random_case *made, const dpf_result *result, int j) {
  const sample *atoms = &made->atoms;
  vector *rates = zeros(atoms->count, sizeof(vector));
  rates[j][1] = 1;
  const double *slopes = energy_slopes(made, rates);
  bool ok = true;
  for (int a = 0; a < 3; a++) {
    double virial = 0;
    for (int i = 0; i < atoms->owned_count; i++)
      virial -= (atoms->x[j][a] - atoms->x[i][a]) * slopes[i];
    ok &= is_near(virial, result->atom_virials[9 * j + 3 * a + 1], slope_limit);
  }
  return ok;
}

static bool virials_add_up(const sample *atoms, const dpf_result *result) {
  bool ok = true;
  for (int c = 0; c < 9; c++) {
    double of_atoms = 0, of_forces = 0;
    for (int i = 0; i < atoms->count; i++) {
      of_atoms += result->atom_virials[9 * i + c];
      of_forces += atoms->x[i][c / 3] * result->forces[3 * i + c % 3];
    }
    ok &= is_near(of_forces, of_atoms, 1e-10) &&
          is_near(of_forces, result->virial[c / 3][c % 3], 1e-10);
  }
  return ok;
}

static bool takes_method(const dpf_model *model, dpf_embedding_method method) {
  dpf_active_types active_types = {.active_count = model->type_count};
  for (int type = 0; type < model->type_count; type++) active_types.model_type_of[type] = type;
  dpf_tables tables;
  dpf_error error;
  const bool ok =
      succeeded(dpf_tables_build(model, &active_types, DPF_PRECISION_MIXED, &tables, &error),
                &error) &&
      tables.parts[0].method == method;
  dpf_tables_free(&tables);
  return ok;
}

static dpf_engine *engine_for_used_types(const dpf_model *model, unsigned unused_types) {
  int map[DPF_MAX_TYPES];
  for (int type = 0; type < model->type_count; type++)
    map[type] = unused_types >> type & 1 ? -1 : type;
  dpf_engine_options options = tested_options();
  options.type_map = map;
  options.type_map_size = model->type_count;
  return engine_with(&model, 1, options);
}

TEST form_is_right(const form_case *form) {
  const random_case made = make_random_case(form->recipe);
  const sample *atoms = &made.atoms;
  for (int i = DIMER_ATOM + 1; form->close_pair > 0 && i < atoms->owned_count; i += 9)
    bring_close(atoms, i, form->close_pair);
  const outcome expected = reference_outcome(made.model, atoms);
  const outcome got =
      evaluate(engine_for_used_types(made.model, form->recipe.unused_types), atoms, NULL);
  ASSERT(agree(&expected, &got));
  ASSERT_EQ(form->overflows, got.result.sel_needed[0] + got.result.shared_sel_needed > 0);
  if (tested_device != DPF_DEVICE_REFERENCE) {
    ASSERT(agree_within(&expected, &got, tolerance_against_reference(), GREATEST_IS_VERBOSE()));
    PASS();
  }
  ASSERT(forces_are_slopes(&made, &got.result));
  ASSERT(virials_add_up(atoms, &got.result));
  if (!form->recipe.table.halves_virial)
    ASSERT(atom_virial_is_a_slope(&made, &got.result, FIRST_CROWDED_ATOM));
  ASSERT(takes_method(made.model, form->method));
  PASS();
}

/* One center of type 0, and a ghost at this distance. */
static sample center_and_ghost(double distance) {
  sample atoms = new_sample(2);
  atoms.owned_count = 1;
  bring_close(&atoms, 1, distance);
  return atoms;
}

TEST short_range_halves_the_virial(void) {
  const random_case made =
      make_random_case((model_recipe){.short_range = true, .table = {.halves_virial = true}});
  const sample atoms = center_and_ghost(0.9 * made.model->short_range.sw_rmin);
  const dpf_result got = evaluate(tested_engine(made.model), &atoms, NULL).result;
  for (int c = 0; c < 2 * 9; c++) {
    const double whole = atoms.x[1][c % 9 / 3] * got.forces[3 + c % 3];
    ASSERT(whole > 0.01);
    ASSERT(is_near(whole / 2, got.atom_virials[c], tolerance_against_reference().force));
  }
  PASS();
}

TEST short_range_refuses_a_pair_below_its_start(void) {
  const random_case made = make_random_case((model_recipe){.short_range = true});
  dpf_engine *engine = tested_engine(made.model);
  const sample atoms = center_and_ghost(0.9 * made.model->short_range.start);
  const dpf_frame frame = frame_of(&atoms, NULL);
  outcome got = new_outcome(atoms.owned_count, atoms.count);
  dpf_error error;
  const dpf_status status = dpf_evaluate(engine, 0, &frame, &got.result, &error);
  ASSERT(failed_with(DPF_ERROR_NUMERIC, "short-range table", status, &error));
  ASSERT(strstr(error.message, text("%d", FIRST_ID)));
  const outcome expected = reference_outcome(made.model, &made.atoms);
  got = evaluate(engine, &made.atoms, NULL);
  ASSERT(agree(&expected, &got));
  PASS();
}

SUITE(tests) {
  for (const form_case *form = cases; form < cases + COUNT_OF(cases); form++) {
    if (!greatest_test_pre(form->name)) continue;
    greatest_test_post(form->name, form_is_right(form));
  }
  RUN_TEST(short_range_halves_the_virial);
  RUN_TEST(short_range_refuses_a_pair_below_its_start);
}
