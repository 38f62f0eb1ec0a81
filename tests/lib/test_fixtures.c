/* Each kind of supported model, against DeePMD-kit and against the reference back end. */
#include "model.h"
#include "support/cases.h"

static bool engine_refuses(const dpf_model *model, const char *words) {
  const dpf_engine_options options = tested_options();
  dpf_engine *engine;
  dpf_error error;
  const dpf_status status = dpf_engine_create(&model, 1, &options, &engine, &error);
  dpf_engine_free(engine);
  return failed_with(DPF_ERROR_UNSUPPORTED, words, status, &error);
}

TEST refuses_a_float32_table(void) {
  ASSERT(engine_refuses(load_model(FIXTURES "models/compressed-float32.pb"), "table in float32"));
  PASS();
}

TEST refuses_a_table_with_a_jump(void) {
  const dpf_model *model = load_model(FIXTURES "models/compressed.pb");
  const dpf_stored_table *table = &model->descriptor.embeddings[0].table;
  table->coefficients[table->fine_count / 2 * table->width * DPF_QUINTIC_TERMS] += 0.01;
  ASSERT(engine_refuses(model, "the compressed table of types 0 and 0 is too rough"));
  PASS();
}

SUITE(tests) {
  run_cases_in(FIXTURES "cases");
  if (tested_device == DPF_DEVICE_REFERENCE) {
    run_cases_in(FIXTURES "cases/reference-only");
  } else {
    RUN_TEST(refuses_a_float32_table);
    RUN_TEST(refuses_a_table_with_a_jump);
  }
}
