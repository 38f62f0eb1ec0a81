/* A caller that traps floating-point exceptions, as Fortran's debugging builds do, and rounds up. A
 * trap ends this program with SIGFPE. */
#include <fenv.h>
#include <omp.h>

#include "model/model.h"
#include "support/cases.h"

enum { THREADS = 3, TRAPS = FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW | FE_UNDERFLOW };

/* The threads that start after this inherit it, whether the library or end_trapping starts them. */
static void begin_trapping(void) {
  if (omp_pause_resource_all(omp_pause_hard) != 0) give_up("cannot end the threads");
  (void)fesetenv(FE_DFL_ENV);
  (void)fesetround(FE_UPWARD);
  (void)feenableexcept(TRAPS);
}

/* True if every thread's traps, rounding and flags were as begin_trapping left them. */
static bool end_trapping(void) {
  bool untouched = true;
#pragma omp parallel num_threads(THREADS) reduction(& : untouched)
  {
    untouched = fegetexcept() == TRAPS && fegetround() == FE_UPWARD && !fetestexcept(FE_ALL_EXCEPT);
    (void)fesetenv(FE_DFL_ENV);
  }
  return untouched;
}

static dpf_status load_and_evaluate(const char *path, const dpf_cell *cell, dpf_result *result,
                                    dpf_error *error) {
  dpf_engine_options options = tested_options();
  options.threads = THREADS;
  const dpf_model *model = load_model(path);
  dpf_engine *engine = engine_with(&model, 1, options);
  const dpf_status status = dpf_engine_use_types(engine, (const bool[DPF_MAX_TYPES]){true}, error);
  return status == DPF_OK ? dpf_evaluate_cell(engine, 0, cell, result, error) : status;
}

static enum greatest_test_res gives_the_same_bits(const char *path, const dpf_cell *cell) {
  outcome plain = new_outcome(cell->count, cell->count),
          got = new_outcome(cell->count, cell->count);
  dpf_error error;
  ASSERT(succeeded(load_and_evaluate(path, cell, &plain.result, &error), &error));
  begin_trapping();
  const dpf_status status = load_and_evaluate(path, cell, &got.result, &error);
  ASSERT(end_trapping());
  ASSERT(succeeded(status, &error));
  ASSERT(same_bits(&plain, &got));
  PASS();
}

TEST model_loads_and_runs(const char *name) {
  const test_case loaded = load_case(name);
  const dpf_cell cell = cell_of(&loaded.cell);
  return gives_the_same_bits(loaded.model->name, &cell);
}

TEST bad_atoms_are_still_errors(void) {
  const test_case loaded = load_case("water-0");
  const sample *atoms = &loaded.atoms;
  const dpf_model_info info = dpf_model_describe(loaded.model);
  const dpf_frame frame = frame_of(atoms, list_within(atoms, reach_of(loaded.model)));
  const dpf_formatter_options options = {
      .device = tested_device == DPF_DEVICE_GPU ? DPF_DEVICE_GPU : DPF_DEVICE_CPU,
      .type_count = info.type_count,
      .sel = info.sel,
      .rcut = info.rcut};
  const dpf_formatted out = {
      .keys = zeros((size_t)atoms->owned_count * (info.sel[0] + info.sel[1]), sizeof(dpf_key))};
  outcome got = new_outcome(atoms->owned_count, atoms->count);
  atoms->x[5][1] = NAN;
  dpf_formatter *formatter;
  dpf_error errors[2];
  begin_trapping();
  const dpf_status evaluated =
      dpf_evaluate(tested_engine(loaded.model), 0, &frame, &got.result, &errors[0]);
  dpf_status formatted = dpf_formatter_create(&options, &formatter, &errors[1]);
  if (formatted == DPF_OK) formatted = dpf_format(formatter, &frame.atoms, &out, &errors[1]);
  dpf_formatter_free(formatter);
  ASSERT(end_trapping());
  ASSERT(failed_with(DPF_ERROR_NUMERIC, "not finite", evaluated, &errors[0]));
  ASSERT(failed_with(DPF_ERROR_NUMERIC, "not finite", formatted, &errors[1]));
  PASS();
}

SUITE(tests) {
  const char *const names[] = {"water-0", "compressed-float32", "hybrid-attention", "pth-zbl",
                               "pt2-dpa1"};
  for (int n = 0; n < COUNT_OF(names); n++) RUN_NAMED(model_loads_and_runs, names[n]);
  RUN_TEST(bad_atoms_are_still_errors);
}
