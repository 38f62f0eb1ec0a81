/* libFuzzer's entry points. An input is a model file; one that loads is also evaluated. */
#include <math.h>
#include <stdio.h>

#include "dpforce.h"
#include "mutate.h"

enum { ATOMS = 3 };

static void require(bool ok, const char *promise, const dpf_error *error) {
  if (ok) return;
  (void)fprintf(stderr, "broken: %s (%s)\n", promise, error->message);
  abort();
}

static void evaluate(dpf_engine *engine, const dpf_model_info *info) {
  static const double positions[ATOMS][3] = {{0, 0, 0}, {0.9, 0.3, 0.1}, {-0.4, 1.9, 0.7}};
  const size_t parameter_count = (size_t)info->fparam_count + (size_t)ATOMS * info->aparam_count;
  static const double weights[9 * ATOMS] = {1, -2, 3, 4};
  double tensors[9 * ATOMS];
  double forces[ATOMS][3] = {0}, *parameters = calloc(parameter_count + 1, sizeof *parameters);
  const dpf_frame frame = {.atoms = {.owned_count = ATOMS,
                                     .count = ATOMS,
                                     .positions = positions,
                                     .types = (const int[ATOMS]){0, 1, 1}},
                           .fparam = parameters,
                           .aparam = parameters,
                           .charge_spin = (const double[]){-1, 2},
                           .tensor_weights = info->tensor_size ? weights : NULL};
  dpf_result result = {.forces = *forces,
                       .force_scale = 1,
                       .want_virial = true,
                       .atom_tensors = info->tensor_size ? tensors : NULL};
  dpf_error error = {0};
  const dpf_status status = dpf_evaluate(engine, 0, &frame, &result, &error);
  free(parameters);
  require(status == DPF_OK || status == DPF_ERROR_NUMERIC || status == DPF_ERROR_UNSUPPORTED,
          "a model that loads can be evaluated", &error);
  for (int v = 0; status == DPF_OK && v < 3 * ATOMS; v++)
    require(isfinite(forces[v / 3][v % 3]) && isfinite(result.energy), "results are finite",
            &error);
  for (int v = 0; status == DPF_OK && v < info->tensor_size * ATOMS; v++)
    require(isfinite(tensors[v]), "tensors are finite", &error);
}

/* DPFORCE_DEVICE=cpu also builds the model's tables, which is far slower. */
static void run_model(const dpf_model *model) {
  const dpf_model_info info = dpf_model_describe(model);
  const char *device = getenv("DPFORCE_DEVICE");
  const dpf_engine_options options = {
      .device = device && strcmp(device, "cpu") == 0 ? DPF_DEVICE_CPU : DPF_DEVICE_REFERENCE,
      .type_map = (const int[]){0, info.type_count - 1},
      .type_map_size = 2};
  dpf_engine *engine;
  dpf_error error;
  const dpf_status status = dpf_engine_create(&model, 1, &options, &engine, &error);
  require(status == DPF_OK || status == DPF_ERROR_UNSUPPORTED || status == DPF_ERROR_NUMERIC,
          "a model that loads gets an engine, or is refused", &error);
  if (status == DPF_OK) evaluate(engine, &info);
  dpf_engine_free(engine);
  if (info.long_range) run_model(info.long_range->dipole);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  dpf_model *model;
  dpf_error error = {0};
  const dpf_load_options options = {.path = "given",
                                    .bytes = bytes,
                                    .size = size,
                                    .head = size % 2 ? "melt" : NULL,
                                    .allow_long_range = true};
  const dpf_status status = dpf_model_load_with(&options, &model, &error);
  if (status == DPF_OK) run_model(model);
  else
    require((status == DPF_ERROR_FILE || status == DPF_ERROR_UNSUPPORTED ||
             (status == DPF_ERROR_ARGUMENT && strstr(error.message, "heads"))) &&
                !model && strncmp(error.message, "given: ", 7) == 0 && error.message[7],
            "a refusal names the file and a cause", &error);
  dpf_model_free(model);
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed) {
  srandom(seed);
  blob file = {bytes, size, capacity};
  if (random_below(16) == 0 || !(mutate_zip(&file) || mutate_protobuf(&file))) mutate_bytes(&file);
  return file.size;
}
