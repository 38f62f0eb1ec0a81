/* linear_ener models: against DeePMD-kit, and through each kind of call. */
#include "support/frames.h"

static test_case load_linear(const char *name) { return load_case(text("../linear/%s", name)); }

TEST it_describes_its_members(void) {
  const dpf_model_info info = dpf_model_describe(load_linear("passing").model);
  ASSERT_STR_EQ("linear_ener of pairtab, dpa3, se_atten_v2", info.kind);
  ASSERT(info.rcut == 6 && info.passes_messages && info.fparam_count == 1);
  PASS();
}

TEST it_runs_in_a_batch(const char *name) {
  const test_case given = load_linear(name);
  const frames all = varied_frames(&given, 6);
  ASSERT(batch_agrees(tested_engine(given.model), given.model, &all));
  PASS();
}

TEST it_runs_beside_other_models(void) {
  const test_case cases[] = {load_linear("graph"), load_case("water-0"), load_linear("script")};
  const dpf_model *models[] = {cases[0].model, cases[1].model, cases[2].model};
  dpf_engine *engine = engine_with(models, COUNT_OF(cases), tested_options());
  sample atoms = with_ghosts(&cases->cell, reach_of(cases->model));
  const test_list *list = list_within(&atoms, reach_of(cases->model));
  for (int step = 0; step < 2; step++, shake(&atoms, 0.1))
    for (int m = 0; m < COUNT_OF(cases); m++) {
      dpf_frame frame = frame_of(&atoms, list);
      frame.change = m > 0 ? DPF_ATOMS_SAME : step > 0 ? DPF_ATOMS_MOVED : DPF_ATOMS_NEW;
      const outcome got = evaluate_model(engine, m, &frame);
      const outcome expected = reference_outcome(models[m], &atoms);
      ASSERT(agree(&expected, &got));
    }
  PASS();
}

/* Only one of its members takes fparam. */
TEST its_gradient_by_fparam_is_the_slope(void) {
  const double step = 1e-4;
  const test_case given = load_linear("passing");
  const int count = given.atoms.owned_count;
  const dpf_frame frame = frame_of(&given.atoms, NULL);
  dpf_result result = new_outcome(count, given.atoms.count).result;
  result.fparam_gradients = zeros(count, sizeof(double));
  dpf_error error;
  ASSERT(succeeded(dpf_evaluate(tested_engine(given.model), 0, &frame, &result, &error), &error));
  *given.atoms.fparam += step;
  const double *above = reference_outcome(given.model, &given.atoms).result.atom_energies;
  *given.atoms.fparam -= 2 * step;
  const double *below = reference_outcome(given.model, &given.atoms).result.atom_energies;
  const double limit = fmax(1e-7, tolerance_against_reference().force);
  ASSERT(fabs(*result.fparam_gradients) > 1e-3);
  for (int i = 0; i < count; i++)
    ASSERT(is_near((above[i] - below[i]) / (2 * step), result.fparam_gradients[i], limit));
  PASS();
}

SUITE(tests) {
  run_cases_in(FIXTURES "linear");
  RUN_TEST(it_describes_its_members);
  RUN_NAMED(it_runs_in_a_batch, "graph");
  RUN_NAMED(it_runs_in_a_batch, "passing");
  RUN_TEST(it_runs_beside_other_models);
  RUN_TEST(its_gradient_by_fparam_is_the_slope);
}
