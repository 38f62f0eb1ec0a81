/* The gradient of each atom's energy by fparam, against finite differences on the reference. */
#include "support/cases.h"
#include "support/random_model.h"
#include "support/random_parts.h"

TEST gradients_are_slopes(const dpf_model *model, sample atoms) {
  static const double offsets[] = {-2, -1, 1, 2}, factors[] = {1, -8, 8, -1}, step = 1e-4;
  const int count = model->fparam_count, size = atoms.owned_count * count;
  const double *given = atoms.fparam ? atoms.fparam : model->default_fparam;
  double *expected = zeros(size, sizeof *expected), largest = 0;
  dpf_engine *reference = reference_engine(model), *engine = tested_engine(model);
  for (int n = 0; n < count * COUNT_OF(offsets); n++) {
    const int p = n % count, s = n / count;
    sample changed = atoms;
    changed.fparam = copy_of(given, count, sizeof *given);
    changed.fparam[p] += offsets[s] * step;
    const double *energies = evaluate(reference, &changed, NULL).result.atom_energies;
    for (int i = 0; i < atoms.owned_count; i++)
      expected[i * count + p] += factors[s] / (12 * step) * energies[i];
  }
  const dpf_frame frame = frame_of(&atoms, NULL);
  (void)evaluate_model(engine, 0, &frame); /* so that they are asked for of a running engine */
  dpf_result result = new_outcome(atoms.owned_count, atoms.count).result;
  result.fparam_gradients = random_values(size, 5, 6);
  dpf_error error;
  ASSERT(succeeded(dpf_evaluate(engine, 0, &frame, &result, &error), &error));
  const double limit = tested_precision == DPF_PRECISION_MIXED ? 5e-5 : 1e-7; /* as a force's */
  for (int i = 0; i < size; i++) {
    ASSERT(is_near(expected[i], result.fparam_gradients[i], limit * fmax(fabs(expected[i]), 1)));
    largest = fmax(largest, fabs(expected[i]));
  }
  ASSERT(largest > 1e-3);
  PASS();
}

TEST of_a_fixture(const char *name) {
  const test_case loaded = load_case(name);
  return gradients_are_slopes(loaded.model, loaded.atoms);
}

/* Its close pair makes the table take a share and, in mixed, hands a center over to double. */
TEST with_a_short_range_table(void) {
  const random_case made =
      make_random_case((model_recipe){.fparam_count = 2, .aparam_count = 1, .short_range = true});
  bring_close(&made.atoms, FIRST_CROWDED_ATOM + 1, 0.6);
  return gradients_are_slopes(made.model, made.atoms);
}

SUITE(tests) {
  static const char *const names[] = {"fparam-aparam", "pth-dpa1", "dpa4c-options",
                                      "passing/dpa3-overflow", "passing/dpa4-parameters"};
  for (int n = 0; n < COUNT_OF(names); n++) RUN_NAMED(of_a_fixture, names[n]);
  RUN_TEST(with_a_short_range_table);
}
