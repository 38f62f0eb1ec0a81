/* Times the GPU's formatter and force kernels alone, with positions and list already on the card.
 *
 * usage: time_kernels MODEL FRAME [WIDTH]
 *
 * FRAME is an orthogonal, periodic LAMMPS dump of `type x y z`. With WIDTH, the model's fitting net
 * gives way to a random one of that width, so that published figures for that size compare. */
#include <cuda_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "host/candidates.h"
#include "model/model.h"

static const double skin = 2;

static void require(bool ok, const char *message) {
  if (ok) return;
  (void)fprintf(stderr, "time_kernels: %s\n", message);
  exit(EXIT_FAILURE);
}

static void *allocate(void *old, size_t bytes) {
  void *memory = realloc(old, bytes + 1);
  require(memory, "out of memory");
  return memory;
}

/* `host` may be NULL. The memory lasts until the program ends. */
static void *on_device(const void *host, size_t bytes) {
  void *memory;
  require(cudaMalloc(&memory, bytes) == cudaSuccess, "could not get GPU memory");
  require((host ? cudaMemcpy(memory, host, bytes, cudaMemcpyHostToDevice)
                : cudaMemset(memory, 0, bytes)) == cudaSuccess,
          "could not fill GPU memory");
  return memory;
}

static void read_numbers(FILE *file, int lines_to_skip, int count, double *numbers) {
  char line[256], *next = line;
  for (int skipped = 0; skipped <= lines_to_skip; skipped++)
    require(fgets(line, sizeof line, file), "the frame is cut short");
  for (int i = 0; i < count; i++) numbers[i] = strtod(next, &next);
}

/* Returns the owned atoms, then their images within `reach` of the box. */
static dpf_site *read_frame(const char *path, double reach, int *owned_count, int *count) {
  FILE *file = fopen(path, "r");
  require(file, "cannot open the frame");
  double size, box[3][2];
  read_numbers(file, 3, 1, &size);
  require(size >= 1, "the frame has no atoms");
  for (int c = 0; c < 3; c++) read_numbers(file, c == 0, 2, box[c]);
  *owned_count = *count = (int)size;
  dpf_site *sites = allocate(NULL, *count * sizeof *sites);
  for (int i = 0; i < *count; i++) {
    double atom[4];
    read_numbers(file, i == 0, 4, atom);
    sites[i] = (dpf_site){.x = {atom[1], atom[2], atom[3]}, .type = (int)atom[0] - 1};
  }
  (void)fclose(file);
  for (int c = 0; c < 3; c++) {
    const double length = box[c][1] - box[c][0];
    const int images = (int)ceil(reach / length), before = *count;
    sites = allocate(sites, (size_t)before * (2 * images + 1) * sizeof *sites);
    for (int image = -images; image <= images; image++)
      for (int i = 0; image != 0 && i < before; i++) {
        dpf_site ghost = sites[i];
        ghost.x[c] += image * length;
        if (ghost.x[c] > box[c][0] - reach && ghost.x[c] < box[c][1] + reach)
          sites[(*count)++] = ghost;
      }
  }
  return sites;
}

static dpf_list list_on_device(const dpf_list *list) {
  const size_t count = list->centre_count;
  const int *first = list->rows[0];
  const size_t entry_count = list->rows[count - 1] + list->row_lengths[count - 1] - first;
  const int *entries = on_device(first, entry_count * sizeof(int));
  const int **rows = allocate(NULL, count * sizeof *rows);
  for (size_t i = 0; i < count; i++) rows[i] = entries + (list->rows[i] - first);
  const dpf_list copy = {list->centre_count, on_device(list->centres, count * sizeof(int)),
                         on_device(list->row_lengths, count * sizeof(int)),
                         on_device(rows, count * sizeof *rows), 0};
  free(rows);
  return copy;
}

static dpf_atoms atoms_on_device(const char *path, double reach, dpf_list *list) {
  dpf_atoms atoms = {.list = list, .on_device = true};
  dpf_site *sites = read_frame(path, reach, &atoms.owned_count, &atoms.count);
  double *positions = allocate(NULL, 3 * sizeof(double) * atoms.count);
  int *types = allocate(NULL, sizeof(int) * atoms.count);
  for (int i = 0; i < atoms.count; i++) {
    for (int c = 0; c < 3; c++) positions[3 * i + c] = sites[i].x[c];
    types[i] = sites[i].type;
  }
  atoms.positions = on_device(positions, 3 * sizeof(double) * atoms.count);
  atoms.types = on_device(types, sizeof(int) * atoms.count);
  dpf_candidates found = {0};
  dpf_error error;
  require(
      dpf_find_candidates(&found, sites, atoms.owned_count, atoms.count, reach, &error) == DPF_OK,
      error.message);
  *list = list_on_device(&found.list);
  dpf_candidates_free(&found);
  free(types);
  free(positions);
  free(sites);
  return atoms;
}

static void randomise(dpf_model *model, double **values, size_t count, double size) {
  *values = dpf_pool_take(&model->memory, count, sizeof **values);
  require(*values, "out of memory");
  for (size_t i = 0; i < count; i++) (*values)[i] = size * (2 * drand48() - 1);
}

static void widen_fitting(dpf_model *model, int width) {
  for (int type = 0; type < model->type_count; type++) {
    const dpf_net *net = &model->fittings[type];
    for (int l = 0; l < net->layer_count; l++) {
      dpf_layer *layer = &net->layers[l];
      if (l > 0) layer->inputs = width;
      if (l + 1 < net->layer_count) layer->outputs = width;
      randomise(model, &layer->weights, (size_t)layer->inputs * layer->outputs,
                2 / sqrt(layer->inputs));
      randomise(model, &layer->bias, layer->outputs, 1);
      if (layer->idt) randomise(model, &layer->idt, layer->outputs, 1);
    }
  }
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static int compare_times(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

enum { CALLS = 21 };

static void print_median(const char *name, double seconds[CALLS], int atom_count) {
  qsort(seconds, CALLS, sizeof *seconds, compare_times);
  printf("%-18s %.4f us per atom\n", name, 1e6 * seconds[CALLS / 2] / atom_count);
}

static void time_formatter(const dpf_model *model, const dpf_atoms *atoms) {
  const dpf_model_info info = dpf_model_describe(model);
  if (info.part_count > 1 || info.parts->shares_sel) return; /* it takes one sel for each type */
  const dpf_formatter_options options = {.device = DPF_DEVICE_GPU,
                                         .type_count = info.type_count,
                                         .sel = info.sel,
                                         .rcut = info.rcut,
                                         .rcut_smth = info.rcut_smth};
  const size_t slots = (size_t)atoms->owned_count * model->parts->slot_count;
  const dpf_formatted out = {.keys = on_device(NULL, slots * sizeof(dpf_key))};
  dpf_formatter *formatter;
  dpf_error error;
  require(dpf_formatter_create(&options, &formatter, &error) == DPF_OK, error.message);
  double seconds[CALLS];
  for (int call = 0; call < CALLS; call++) {
    const double start = now();
    require(dpf_format(formatter, atoms, &out, &error) == DPF_OK, error.message);
    seconds[call] = now() - start;
  }
  print_median("formatter", seconds, atoms->owned_count);
  dpf_formatter_free(formatter);
}

static void time_forces(const dpf_model *model, const dpf_atoms *atoms, dpf_precision precision,
                        const char *name) {
  const dpf_engine_options options = {.device = DPF_DEVICE_GPU, .precision = precision};
  dpf_result result = {.forces = on_device(NULL, 3 * sizeof(double) * atoms->count),
                       .force_scale = 1,
                       .want_virial = true};
  dpf_engine *engine;
  dpf_error error;
  require(dpf_engine_create(&model, 1, &options, &engine, &error) == DPF_OK, error.message);
  double seconds[CALLS];
  for (int call = 0; call < CALLS; call++) {
    const dpf_frame frame = {
        .atoms = *atoms, .change = call ? DPF_ATOMS_MOVED : DPF_ATOMS_NEW, .skin = skin};
    const double start = now();
    require(dpf_evaluate(engine, 0, &frame, &result, &error) == DPF_OK, error.message);
    seconds[call] = now() - start;
  }
  print_median(name, seconds, atoms->owned_count);
  dpf_engine_free(engine);
}

int main(int argc, char **argv) {
  require(argc == 3 || argc == 4, "usage: time_kernels MODEL FRAME [WIDTH]");
  dpf_model *model;
  dpf_error error;
  require(dpf_model_load(argv[1], &model, &error) == DPF_OK, error.message);
  if (argc == 4) {
    const long width = strtol(argv[3], NULL, 10);
    require(width > 0 && width <= 4096, "WIDTH must be 1 to 4096");
    widen_fitting(model, (int)width);
  }
  dpf_list list;
  const dpf_atoms atoms = atoms_on_device(argv[2], model->rcut + skin, &list);
  time_formatter(model, &atoms);
  time_forces(model, &atoms, DPF_PRECISION_DOUBLE, "forces, double");
  time_forces(model, &atoms, DPF_PRECISION_MIXED, "forces, mixed");
  dpf_model_free(model);
  return EXIT_SUCCESS;
}
