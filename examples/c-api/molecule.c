/* Prints the energy and forces of one water molecule in a periodic box. */
#include <dpforce.h>
#include <stdio.h>

int main(int argc, char **argv) {
  if (argc != 2) {
    (void)fprintf(stderr, "usage: %s MODEL, whose types are O and H\n", argv[0]);
    return 2;
  }
  const double positions[] = {0, 0, 0, 0.76, 0.59, 0, -0.76, 0.59, 0};
  const int types[] = {0, 1, 1};
  const dpf_cell cell = {.count = 3,
                         .positions = positions,
                         .types = types,
                         .vectors = {{4, 0, 0}, {0, 4, 0}, {0, 0, 4}}};
  double forces[9] = {0};
  dpf_result result = {.forces = forces, .force_scale = 1};

  dpf_model *model = NULL;
  dpf_engine *engine = NULL;
  dpf_error error;
  dpf_status status = dpf_model_load(argv[1], &model, &error);
  const dpf_model *models[] = {model};
  if (status == DPF_OK) status = dpf_engine_create(models, 1, NULL, &engine, &error);
  if (status == DPF_OK) status = dpf_evaluate_cell(engine, 0, &cell, &result, &error);

  if (status == DPF_OK) {
    printf("on %s\n", dpf_engine_describe(engine, 0).hardware);
    printf("energy %.6f eV\n", result.energy);
    for (const double *f = forces; f < forces + 9; f += 3)
      printf("force %9.5f %9.5f %9.5f eV/A\n", f[0], f[1], f[2]);
  } else {
    (void)fprintf(stderr, "%s\n", error.message);
  }
  dpf_engine_free(engine);
  dpf_model_free(model);
  return status == DPF_OK ? 0 : 1;
}
