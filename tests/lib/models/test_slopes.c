/* Forces and virials against finite differences of the same back end's energies. */
#include "support/cases.h"

/* A central difference of fourth order. */
static const struct {
  double offset, weight;
} stencil[] = {{-2, 1. / 12}, {-1, -8. / 12}, {1, 8. / 12}, {2, -1. / 12}};

/* DPA-3's energy bends too sharply for the longest step. */
static double step_for(const dpf_model *model) {
  if (tested_precision != DPF_PRECISION_MIXED) return 2e-4;
  return dpf_model_describe(model).passes_messages ? 3e-3 : 1e-2;
}

/* The rounding noise of the energies, over the step, sets the limit. */
static double limit(void) { return tested_precision == DPF_PRECISION_MIXED ? 5e-3 : 1e-6; }

/* The slope of each atom's energy as each atom i moves by rates[i] along `axis`. */
static double *energy_slopes(dpf_engine *engine, const test_case *loaded, const double *rates,
                             int axis) {
  const sample *atoms = &loaded->atoms;
  const double step = step_for(loaded->model);
  double *slopes = zeros(atoms->owned_count, sizeof *slopes);
  for (int s = 0; s < COUNT_OF(stencil); s++) {
    sample moved = *atoms;
    moved.x = copy_of(atoms->x, atoms->count, sizeof(vector));
    for (int i = 0; i < atoms->count; i++) moved.x[i][axis] += stencil[s].offset * step * rates[i];
    const outcome got = evaluate(engine, &moved, NULL);
    for (int i = 0; i < atoms->owned_count; i++)
      slopes[i] += stencil[s].weight / step * got.result.atom_energies[i];
  }
  return slopes;
}

static double sum_of(const double *values, int count) {
  double sum = 0;
  for (int v = 0; v < count; v++) sum += values[v];
  return sum;
}

TEST force_and_atom_virial_are_slopes(const char *name) {
  const test_case loaded = load_case(name);
  const sample *atoms = &loaded.atoms;
  dpf_engine *engine = tested_engine(loaded.model);
  const outcome got = evaluate(engine, atoms, NULL);
  ASSERT(is_near(sum_of(got.result.atom_energies, atoms->owned_count), got.result.energy, 1e-9));
  int ghost = atoms->owned_count;
  for (int j = ghost; j < atoms->count; j++)
    if (fabs(got.result.forces[3 * j]) > fabs(got.result.forces[3 * ghost])) ghost = j;
  const int moving[] = {0, 1, atoms->owned_count - 1, ghost};
  for (int m = 0; m < COUNT_OF(moving); m++) {
    const int j = moving[m];
    double *rates = zeros(atoms->count, sizeof *rates);
    rates[j] = 1;
    for (int b = 0; b < 3; b++) {
      const double *slopes = energy_slopes(engine, &loaded, rates, b);
      ASSERT(is_near(-sum_of(slopes, atoms->owned_count), got.result.forces[3 * j + b], limit()));
      for (int a = 0; a < 3; a++) {
        double virial = 0;
        for (int i = 0; i < atoms->owned_count; i++)
          virial -= (atoms->x[j][a] - atoms->x[i][a]) * slopes[i];
        ASSERT(is_near(virial, got.result.atom_virials[9 * j + 3 * a + b], 5 * limit()));
      }
    }
  }
  PASS();
}

/* Under message passing a ghost has its owner's features, so only the two together have a slope. */
TEST force_is_the_slope_as_images_move_together(const char *name, case_loader *load) {
  const test_case loaded = load(name);
  const sample *atoms = &loaded.atoms;
  dpf_engine *engine = tested_engine(loaded.model);
  const outcome unfolded = evaluate(engine, atoms, NULL), got = fold_ghosts(atoms, &unfolded);
  ASSERT(is_near(sum_of(got.result.atom_energies, atoms->owned_count), got.result.energy, 1e-9));
  const int moving[] = {0, 1, atoms->owned_count - 1}; /* along x, y and z */
  double *rates = zeros(atoms->count, sizeof *rates);
  for (int b = 0; b < 3; b++) {
    for (int i = 0; i < atoms->count; i++) rates[i] = atoms->owners[i] == moving[b];
    const double slope = sum_of(energy_slopes(engine, &loaded, rates, b), atoms->owned_count);
    ASSERT(is_near(-slope, got.result.forces[3 * moving[b] + b], limit()));
  }
  PASS();
}

TEST virial_is_the_slope_under_strain(const char *name) {
  const test_case loaded = load_case(name);
  const sample *atoms = &loaded.atoms;
  dpf_engine *engine = tested_engine(loaded.model);
  const outcome got = evaluate(engine, atoms, NULL);
  const double length = 5; /* A: pairs this far apart move by one step */
  double *rates = zeros(atoms->count, sizeof *rates);
  for (int a = 0; a < 3; a++) {
    for (int i = 0; i < atoms->count; i++) rates[i] = atoms->x[i][a] / length;
    for (int b = 0; b < 3; b++) {
      const double slope = sum_of(energy_slopes(engine, &loaded, rates, b), atoms->owned_count);
      ASSERT(is_near(-slope, got.result.virial[a][b] / length, limit()));
    }
  }
  PASS();
}

SUITE(tests) {
  const char *const names[] = {"water-0",    "resnet-dt",     "five-elements",
                               "odd-widths", "fparam-aparam", "compressed",
                               "dpa4c",      "dpa4c-options", "dpa4c-charge"};
  for (int n = 0; n < COUNT_OF(names); n++) {
    RUN_NAMED(force_and_atom_virial_are_slopes, names[n]);
    RUN_TEST1(virial_is_the_slope_under_strain, names[n]);
  }
  const char *const passing[] = {"passing/dpa2",       "passing/dpa3",
                                 "passing/dpa2-graph", "passing/dpa3-charge",
                                 "passing/dpa4-axes",  "passing/dpa4-streams"};
  for (int n = 0; n < COUNT_OF(passing); n++) {
    RUN_NAMED(virial_is_the_slope_under_strain, passing[n]);
    RUN_TESTp(force_is_the_slope_as_images_move_together, passing[n], load_case);
  }
  for (const char *const *name = dpa4_cases; *name; name++) {
    printf("\n%s ", *name);
    RUN_TESTp(force_is_the_slope_as_images_move_together, *name, load_on_axes);
  }
  /* The bridge to ZBL is too steep for the steps that mixed needs. */
  if (tested_precision != DPF_PRECISION_MIXED)
    RUN_TESTp(force_is_the_slope_as_images_move_together, "passing/dpa4-expt-zbl", load_case);
}
