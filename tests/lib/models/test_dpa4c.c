/* What DPA4C adds to the tests of other local models: charge and spin, edges along an axis,
 * neighbors with no limit, and the published sizes. */
#include "model/dpa4c.h"
#include "model/model.h"
#include "support/cases.h"

static bool matches_deepmd(dpf_engine *engine, const test_case *loaded, const double *charge_spin) {
  dpf_frame frame = frame_of(&loaded->atoms, NULL);
  frame.charge_spin = charge_spin;
  const outcome got = evaluate_model(engine, 0, &frame), folded = fold_ghosts(&loaded->atoms, &got);
  return agree_within(&loaded->deepmd, &folded, tolerance_against_deepmd(loaded->model), false);
}

TEST charge_and_spin_may_change_between_calls(void) {
  const test_case usual = load_case("dpa4c-charge"), anion = load_case("../charged/dpa4c-charge");
  dpf_engine *engine = tested_engine(usual.model);
  for (int round = 0; round < 2; round++) {
    ASSERT(matches_deepmd(engine, &anion, (const double[]){-2, 3}));
    ASSERT(matches_deepmd(engine, &usual, NULL));
  }
  PASS();
}

TEST refuses_a_charge_that_has_no_vector(void) {
  const test_case loaded = load_case("dpa4c-charge");
  dpf_frame frame = frame_of(&loaded.atoms, NULL);
  frame.charge_spin = (const double[]){100, 1};
  outcome got = new_outcome(loaded.atoms.owned_count, loaded.atoms.count);
  dpf_error error;
  ASSERT_EQ(DPF_ERROR_ARGUMENT,
            dpf_evaluate(tested_engine(loaded.model), 0, &frame, &got.result, &error));
  ASSERT(strstr(error.message, "charge_spin is 100 1"));
  PASS();
}

/* Atom 0 has a neighbor along each half of each axis. Turning x to y, y to z and z to x must turn
 * the forces alike. */
TEST edges_along_the_axes(const char *name) {
  const test_case loaded = load_case(name);
  enum { COUNT = 7 };
  const sample atoms = pick_atoms(&loaded.cell, zeros(COUNT, sizeof(int)), COUNT);
  tolerance limit = tolerance_against_reference();
  if (tested_precision == DPF_PRECISION_MIXED) limit.energy = limit.force; /* atoms are few */
  outcome first = {0};
  for (int turn = 0; turn < 3; turn++) {
    memset(atoms.x, 0, COUNT * sizeof(vector));
    for (int i = 0; i < COUNT; i++) {
      atoms.ids[i] = FIRST_ID + i;
      atoms.types[i] = i % 2;
      atoms.x[i][(i + turn) % 3] = i == 0 ? 0 : (i % 2 ? 1 : -1) * (1 + 0.15 * i);
    }
    const outcome got = evaluate(tested_engine(loaded.model), &atoms, NULL);
    const outcome expected = reference_outcome(loaded.model, &atoms);
    ASSERT(agree_within(&expected, &got, limit, false));
    if (turn == 0) first = expected;
    for (int i = 0; i < 3 * COUNT; i++)
      ASSERT(is_near(first.result.forces[i], expected.result.forces[i / 3 * 3 + (i + turn) % 3],
                     1e-10));
  }
  PASS();
}

/* Each atom has about 400 neighbors, which is more than a GPU's warp sorts at once. */
TEST keeps_every_neighbor(const char *name) {
  test_case loaded = load_case(name);
  sample cell = pick_atoms(&loaded.cell, (const int[]){0, 1}, 2);
  for (int v = 0; v < 9; v++) cell.cell[v / 3][v % 3] = v % 4 == 0 ? 1.2 + 0.01 * v : 0;
  for (int c = 0; c < 3; c++) {
    cell.x[0][c] = 0;
    cell.x[1][c] = 0.55 + 0.02 * c;
  }
  const sample atoms = with_ghosts(&cell, reach_of(loaded.model));
  const outcome got = evaluate(tested_engine(loaded.model), &atoms, NULL);
  const outcome expected = reference_outcome(loaded.model, &atoms);
  ASSERT_EQ(0, got.result.shared_sel_needed);
  ASSERT(agree(&expected, &got));
  PASS();
}

static double *draw(size_t count, double spread) {
  double *values = zeros(count, sizeof *values);
  for (size_t i = 0; i < count; i++) values[i] = random_between(-spread, spread);
  return values;
}

static dpf_swiglu random_swiglu(int inputs, int outputs) {
  enum { HIDDEN = 6 };
  return (dpf_swiglu){inputs, HIDDEN, outputs, draw((size_t)2 * HIDDEN * inputs, 2 / sqrt(inputs)),
                      draw((size_t)HIDDEN * outputs, 1)};
}

/* Files of these sizes are too large to keep, so a fixture gets new weights and 118 types. */
static void resize(dpf_model *model, int channels, int lmax, int mode_count) {
  enum { TYPES = 118 };
  dpf_dpa4c *own = copy_of(model->dpa4c, 1, sizeof *own);
  own->channels = channels;
  own->lmax = lmax;
  own->mode_count = mode_count;
  for (int l = 0; l <= DPF_MAX_DEGREE; l++) own->widths[l] = dpf_degree_width(channels, l);
  own->excluded = zeros((size_t)TYPES * TYPES, sizeof(bool));
  own->sel = zeros(TYPES, sizeof(int));
  own->radial = random_swiglu(own->radial.inputs, channels);
  own->mode_head = draw((size_t)own->radial.hidden * mode_count, 1);
  own->type_vectors = draw((size_t)TYPES * channels, 0.5);
  own->film = random_swiglu(2 * channels, dpf_film_size(own));
  const dpf_readout_weights weights = {
      {draw(256, 0.1), draw(64, 0.1)},
      {own->widths[1] == own->widths[2] ? NULL : draw(128, 0.3), draw(16, 0.3)}};
  own->readout = (dpf_readout){0};
  if (!dpf_build_readout(own, &weights, &model->memory)) give_up("out of memory");
  dpf_net *nets = zeros(TYPES, sizeof *nets);
  dpf_layer *first = model->fittings->layers;
  first->inputs = model->dpa4c_entry_count = dpf_readout_count(&own->readout);
  first->weights = draw((size_t)first->inputs * first->outputs, 0.5 / sqrt(first->inputs));
  for (int t = 0; t < TYPES; t++) nets[t] = model->fittings[0];
  model->fittings = nets;
  model->type_count = TYPES;
  model->type_names = NULL;
  model->dpa4c = own;
  dpf_model_complete(model);
}

TEST matches_the_reference_at_size(int channels, int lmax, int mode_count, int types) {
  const test_case loaded = load_case("dpa4c");
  resize(loaded.model, channels, lmax, mode_count);
  for (int i = 0; i < loaded.atoms.count; i++)
    loaded.atoms.types[i] = loaded.atoms.owners[i] % types * 6 + 1;
  dpf_engine *engine = tested_engine(loaded.model);
  const outcome expected = reference_outcome(loaded.model, &loaded.atoms);
  outcome got = evaluate(engine, &loaded.atoms, NULL);
  ASSERT(agree(&expected, &got));
  /* A GPU has other kernels for the total virial alone, and for none. */
  const dpf_frame frame = frame_of(&loaded.atoms, NULL);
  for (int want_virial = 0; want_virial < 2; want_virial++) {
    outcome lean = new_outcome(got.owned_count, got.count);
    lean.result.atom_virials = NULL;
    lean.result.want_virial = want_virial;
    ASSERT_EQ(DPF_OK, dpf_evaluate(engine, 0, &frame, &lean.result, &(dpf_error){{0}}));
    lean.result.atom_virials = got.result.atom_virials;
    if (!want_virial) memcpy(lean.result.virial, got.result.virial, sizeof got.result.virial);
    ASSERT(agree(&expected, &lean));
  }
  PASS();
}

static void give_silu_nets(dpf_model *model, int hidden_count, const int *widths) {
  for (dpf_net *net = model->fittings; net < model->fittings + model->type_count; net++) {
    int inputs = net->layers->inputs;
    *net = (dpf_net){hidden_count + 1, zeros(hidden_count + 1, sizeof *net->layers)};
    for (int l = 0; l <= hidden_count; l++) {
      const bool hidden = l < hidden_count;
      const int outputs = hidden ? widths[l] : 1;
      const bool residual = hidden && l > 0 && outputs == inputs;
      net->layers[l] = (dpf_layer){.inputs = inputs,
                                   .outputs = outputs,
                                   .weights = draw((size_t)inputs * outputs, 1.5 / sqrt(inputs)),
                                   .bias = draw(outputs, 1),
                                   .idt = residual ? draw(outputs, 1) : NULL,
                                   .activation = {.kind = hidden ? DPF_SILU : DPF_LINEAR},
                                   .residual = residual};
      inputs = outputs;
    }
  }
}

/* A GPU runs such a net as one kernel, whose shape follows the number of atoms, unless the net is
 * too wide or too deep. */
TEST takes_a_silu_net(int hidden_count, const int *widths) {
  const test_case loaded = load_case("dpa4c");
  give_silu_nets(loaded.model, hidden_count, widths);
  outcome one_cell = reference_outcome(loaded.model, &loaded.atoms);
  one_cell = fold_ghosts(&loaded.atoms, &one_cell);
  dpf_engine *engine = tested_engine(loaded.model);
  const int counts[] = {1, 1000, 9000};
  for (int c = 0; c < (tested_device == DPF_DEVICE_GPU ? COUNT_OF(counts) : 1); c++) {
    const sample big = replicate_to(&loaded.cell, counts[c]);
    const sample atoms = with_ghosts(&big, reach_of(loaded.model));
    const outcome expected = repeat_outcome(&one_cell, big.count),
                  got = evaluate(engine, &atoms, NULL);
    const outcome folded = fold_ghosts(&atoms, &got);
    ASSERT(agree(&expected, &folded));
  }
  PASS();
}

SUITE(tests) {
  /* A GPU takes neighbors' types eight at a time, and spreads fewer over those eight columns. */
  const int sizes[][4] = {{8, 2, 0, 5},  {16, 2, 1, 1},  {64, 4, 2, 2},
                          {32, 2, 0, 3}, {64, 2, 0, 2},  {64, 2, 0, 19},
                          {64, 3, 4, 5}, {128, 3, 4, 4}, {128, 4, 16, 9}};
  for (int s = 0; s < COUNT_OF(sizes); s++)
    RUN_TESTp(matches_the_reference_at_size, sizes[s][0], sizes[s][1], sizes[s][2], sizes[s][3]);
  RUN_TESTp(takes_a_silu_net, 3, (const int[]){256, 256, 256});
  RUN_TESTp(takes_a_silu_net, 4, (const int[]){40, 100, 100, 7});
  RUN_TESTp(takes_a_silu_net, 1, (const int[]){500});
  RUN_TESTp(takes_a_silu_net, 2, (const int[]){20, 530});
  RUN_TESTp(takes_a_silu_net, 9, (const int[]){9, 9, 9, 9, 9, 9, 9, 9, 9});
  RUN_TEST(charge_and_spin_may_change_between_calls);
  RUN_TEST(refuses_a_charge_that_has_no_vector);
  const char *const names[] = {"dpa4c", "dpa4c-float32", "dpa4c-options"};
  for (int n = 0; n < COUNT_OF(names); n++) {
    RUN_NAMED(edges_along_the_axes, names[n]);
    RUN_TEST1(keeps_every_neighbor, names[n]);
  }
}
