/* Defaults, and mistakes in calls. */
#include "backend/backend.h"
#include "support/cases.h"

/* header_in_cxx.cpp */
int type_count_from_cxx(const dpf_model *model);

TEST header_serves_cxx(void) {
  ASSERT_EQ(5, type_count_from_cxx(load_model(FIXTURES "models/five-elements.pb")));
  PASS();
}

TEST precision_follows_the_model(void) {
  const dpf_model *models[] = {load_case("water-0").model, load_case("float32").model};
  const dpf_engine *cpu = engine_with(models, 2, (dpf_engine_options){.device = DPF_DEVICE_CPU});
  ASSERT_EQ(DPF_PRECISION_DOUBLE, dpf_engine_describe(cpu, 0).precision);
  ASSERT_EQ(DPF_PRECISION_MIXED, dpf_engine_describe(cpu, 1).precision);
  const dpf_engine_options reference = {.device = DPF_DEVICE_REFERENCE,
                                        .precision = DPF_PRECISION_MIXED};
  ASSERT_EQ(DPF_PRECISION_DOUBLE,
            dpf_engine_describe(engine_with(models, 2, reference), 1).precision);
  PASS();
}

static bool creation_fails(const dpf_model *const *models, int count, dpf_engine_options options,
                           dpf_status status, const char *words) {
  dpf_engine *engine;
  dpf_error error;
  return failed_with(status, words, dpf_engine_create(models, count, &options, &engine, &error),
                     &error) &&
         !engine;
}

TEST auto_takes_the_cpu_only_without_a_gpu(void) {
  const dpf_model *model = load_case("water-0").model;
  const dpf_engine_info info =
      dpf_engine_describe(engine_with(&model, 1, (dpf_engine_options){0}), 0);
  const char *absence = dpf_gpu_absence();
  ASSERT_EQ(absence ? DPF_DEVICE_CPU : DPF_DEVICE_GPU, info.device);
  if (!absence) PASS();
  ASSERT(strstr(info.hardware, absence));
  ASSERT(creation_fails(&model, 1, (dpf_engine_options){.device = DPF_DEVICE_GPU}, DPF_ERROR_DEVICE,
                        "device cpu"));
  PASS();
}

TEST refuses_bad_engines(void) {
  dpf_model *renamed = load_case("water-1").model;
  renamed->type_names[1][0] = 'D';
  const dpf_model *models[] = {load_case("odd-widths").model, load_case("water-0").model, renamed};
  const struct {
    int first, count;
    dpf_engine_options options;
    const char *words;
  } calls[] = {{0, 0, {0}, "needs a model"},
               {0, 2, {0}, "has 2 types"},
               {1, 2, {0}, "has D where"},
               {1, 1, {.device = (dpf_device)9}, "not a device"},
               {1, 1, {.precision = (dpf_precision)9}, "not a precision"},
               {1, 1, {.threads = -1}, "threads is -1"},
               {1, 1, {.gpu_slot = -1}, "gpu_slot"},
               {1, 1, {.type_map = (int[]){0, 2}, .type_map_size = 2}, "holds 2"},
               {1, 1, {.type_map = (int[]){-1}, .type_map_size = 1}, "reaches none"},
               {1, 1, {.type_map = (int[]){0}}, "empty"}};
  for (int c = 0; c < COUNT_OF(calls); c++)
    ASSERT(creation_fails(models + calls[c].first, calls[c].count, calls[c].options,
                          DPF_ERROR_ARGUMENT, calls[c].words));
  PASS();
}

/* Checks a call that follows a sound one, and has this one mistake. */
#define ASSERT_CALL_FAILS(mistake, status, words)                                                  \
  do {                                                                                             \
    dpf_frame frame = frame_of(&loaded.atoms, NULL);                                               \
    dpf_result result = evaluate_model(engine, 0, &frame).result;                                  \
    int model = 0;                                                                                 \
    (mistake);                                                                                     \
    ASSERT(                                                                                        \
        failed_with(status, words, dpf_evaluate(engine, model, &frame, &result, &error), &error)); \
  } while (0)

TEST refuses_bad_calls(void) {
  const test_case loaded = load_case("fparam-aparam");
  dpf_engine *engine = reference_engine(loaded.model);
  const test_list *stray = list_within(&loaded.atoms, reach_of(loaded.model));
  stray->centers[0] = loaded.atoms.owned_count;
  double *infinite = zeros(loaded.atoms.owned_count, sizeof(double[3]));
  infinite[1] = INFINITY;
  dpf_error error;
  ASSERT_CALL_FAILS(model = 1, DPF_ERROR_ARGUMENT, "no model 1");
  ASSERT_CALL_FAILS(frame.fparam = NULL, DPF_ERROR_ARGUMENT, "needs fparam");
  ASSERT_CALL_FAILS(frame.aparam = NULL, DPF_ERROR_ARGUMENT, "needs aparam");
  ASSERT_CALL_FAILS(frame.fparam = infinite, DPF_ERROR_NUMERIC, "fparam");
  ASSERT_CALL_FAILS(frame.aparam = infinite, DPF_ERROR_NUMERIC, "aparam");
  ASSERT_CALL_FAILS(frame.skin = NAN, DPF_ERROR_ARGUMENT, "skin");
  ASSERT_CALL_FAILS(frame.atoms.count = 1, DPF_ERROR_ARGUMENT, "cannot be owned");
  ASSERT_CALL_FAILS(frame.atoms.types = NULL, DPF_ERROR_ARGUMENT, "no types");
  ASSERT_CALL_FAILS(frame.atoms.id_size = 2, DPF_ERROR_ARGUMENT, "id_size");
  ASSERT_CALL_FAILS(frame.atoms.on_device = true, DPF_ERROR_ARGUMENT, "GPU memory");
  ASSERT_CALL_FAILS(frame.atoms.list = &stray->view, DPF_ERROR_ARGUMENT, "center 48");
  ASSERT_CALL_FAILS((frame.change = DPF_ATOMS_MOVED, frame.atoms.count--), DPF_ERROR_ARGUMENT,
                    "number of atoms has changed");
  ASSERT_CALL_FAILS((frame.change = DPF_ATOMS_MOVED, frame.skin *= 2), DPF_ERROR_ARGUMENT,
                    "skin has grown");
  ASSERT_CALL_FAILS(result.forces = NULL, DPF_ERROR_ARGUMENT, "no forces");
  ASSERT_CALL_FAILS(result = (dpf_result){0}, DPF_ERROR_ARGUMENT, "no forces");
  ASSERT_CALL_FAILS(result = (dpf_result){.forces = result.forces}, DPF_ERROR_ARGUMENT,
                    "force_scale is 0");
  ASSERT_CALL_FAILS(result.force_scale = NAN, DPF_ERROR_ARGUMENT, "force_scale");
  ASSERT_EQ(DPF_ERROR_ARGUMENT, dpf_evaluate(engine, 0, NULL, NULL, NULL));
  PASS();
}

TEST refuses_bad_formatters(void) {
  const char *const words[] = {"CPU or the GPU", "type_count", "sel holds -1", "all zeros", "rcut"};
  for (int mistake = 0; mistake < COUNT_OF(words); mistake++) {
    const dpf_formatter_options options = {
        .device = mistake == 0 ? DPF_DEVICE_AUTO : DPF_DEVICE_CPU,
        .type_count = mistake == 1 ? DPF_MAX_TYPES + 1 : 1,
        .sel = (int[]){mistake == 2 ? -1 : mistake != 3},
        .rcut = 6,
        .rcut_smth = mistake == 4 ? 6 : 1};
    dpf_formatter *formatter;
    dpf_error error;
    ASSERT(failed_with(DPF_ERROR_ARGUMENT, words[mistake],
                       dpf_formatter_create(&options, &formatter, &error), &error));
  }
  PASS();
}

SUITE(tests) {
  RUN_TEST(header_serves_cxx);
  RUN_TEST(precision_follows_the_model);
  RUN_TEST(auto_takes_the_cpu_only_without_a_gpu);
  RUN_TEST(refuses_bad_engines);
  RUN_TEST(refuses_bad_calls);
  RUN_TEST(refuses_bad_formatters);
}
