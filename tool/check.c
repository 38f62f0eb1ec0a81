/* dpforce check: each back end's error against the reference, and its speed. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "commands.h"
#include "crystal.h"

enum { DEFAULT_TYPES = 5, SMALL_SIDE = 4, GPU_SIDE = 24, GPU_SIDE_FOR_MESSAGES = 11 };
enum { SMALL_COUNT = CRYSTAL_COUNT(SMALL_SIDE) };
#define TIMED_SECONDS 0.25

typedef struct {
  const dpf_model *model;
  type_list types;
  int precision_count;
  dpf_cell small, large; /* a GPU is timed on the large one, and all else uses the small */
  double reference_energy, reference_forces[SMALL_COUNT][3];
  double *forces; /* for either */
  bool passed;
} check;

/* The tolerances are those of docs/accuracy.md. */
static const struct {
  dpf_precision precision;
  const char *name;
  double force_tolerance, energy_tolerance;
} precisions[] = {{DPF_PRECISION_DOUBLE, "double", 1e-8, 1e-9},
                  {DPF_PRECISION_MIXED, "mixed", 5e-5, 5e-6}};

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static bool start_engine(const check *self, dpf_device device, dpf_precision precision,
                         dpf_engine **engine, dpf_error *error) {
  const dpf_engine_options options = {.device = device,
                                      .precision = precision,
                                      .type_map = self->types.model_types,
                                      .type_map_size = self->types.count};
  return dpf_engine_create(&self->model, 1, &options, engine, error) == DPF_OK;
}

static bool evaluate(dpf_engine *engine, const dpf_cell *cell, double *forces, double *energy,
                     dpf_error *error) {
  dpf_result result = {.forces = memset(forces, 0, cell->count * sizeof(double[3])),
                       .force_scale = 1};
  const bool ok = dpf_evaluate_cell(engine, 0, cell, &result, error) == DPF_OK;
  *energy = result.energy;
  return ok;
}

/* Of calls that keep their neighbor candidates, as most steps of a run do. */
static bool time_calls(dpf_engine *engine, dpf_cell cell, double *forces, double *us_per_atom,
                       dpf_error *error) {
  double energy, atoms_done = 0;
  if (!evaluate(engine, &cell, forces, &energy, error)) return false;
  cell.change = DPF_ATOMS_MOVED;
  const double start = now();
  do {
    if (!evaluate(engine, &cell, forces, &energy, error)) return false;
    atoms_done += cell.count;
  } while (now() - start < TIMED_SECONDS);
  *us_per_atom = 1e6 * (now() - start) / atoms_done;
  return true;
}

static double force_error(const check *self) {
  double largest = 0;
  for (int v = 0; v < 3 * SMALL_COUNT; v++) {
    const double *expected = self->reference_forces[v / 3];
    const double size = hypot(hypot(expected[0], expected[1]), expected[2]);
    const double error = fabs(self->forces[v] - expected[v % 3]) / fmax(1, size);
    if (error > largest || isnan(error)) largest = error;
  }
  return largest;
}

static bool print_row(check *self, dpf_engine *engine, int p, dpf_error *error) {
  const dpf_engine_info info = dpf_engine_describe(engine, 0);
  const dpf_cell *timed = info.device == DPF_DEVICE_GPU ? &self->large : &self->small;
  double energy, us_per_atom;
  if (!evaluate(engine, &self->small, self->forces, &energy, error)) return false;
  const double force = force_error(self);
  const double energy_error = fabs(energy - self->reference_energy) / SMALL_COUNT;
  if (!time_calls(engine, *timed, self->forces, &us_per_atom, error)) return false;
  const bool within =
      force <= precisions[p].force_tolerance && energy_error <= precisions[p].energy_tolerance;
  self->passed &= within;
  printf("%-9s  %11.1e  %15.1e  %-6s  %9.3f  %6d  %s\n", precisions[p].name, force, energy_error,
         within ? "ok" : "FAILED", us_per_atom, timed->count, info.hardware);
  return true;
}

/* `auto` stands for the GPU: it takes the CPU only where there is none, and then says why. */
static void check_device(check *self, dpf_device device) {
  bool absent = false;
  for (int p = 0; p < self->precision_count && !absent; p++) {
    dpf_engine *engine;
    dpf_error error;
    bool ok = start_engine(self, device, precisions[p].precision, &engine, &error);
    absent =
        ok && device == DPF_DEVICE_AUTO && dpf_engine_describe(engine, 0).device != DPF_DEVICE_GPU;
    if (absent)
      printf("No GPU was checked. A run takes: %s\n", dpf_engine_describe(engine, 0).hardware);
    else ok = ok && print_row(self, engine, p, &error);
    if (!ok)
      complain(EXIT_FAILURE, "device %s, precision %s: %s",
               device == DPF_DEVICE_CPU ? "cpu" : "auto", precisions[p].name, error.message);
    self->passed &= ok;
    dpf_engine_free(engine);
  }
}

static int check_back_ends(check *self, dpf_engine *reference) {
  dpf_error error;
  const double start = now();
  if (!evaluate(reference, &self->small, (double *)self->reference_forces, &self->reference_energy,
                &error))
    return complain(EXIT_FAILURE, "the reference: %s", error.message);
  const double us_per_atom = 1e6 * (now() - start) / SMALL_COUNT;

  printf("precision  force, eV/A  energy, eV/atom  result    us/atom   atoms  hardware\n");
  printf("%-9s  %11s  %15s  %-6s  %9.3f  %6d\n", "reference", "", "", "", us_per_atom, SMALL_COUNT);
  self->passed = true;
  check_device(self, DPF_DEVICE_CPU);
  check_device(self, DPF_DEVICE_AUTO);
  return self->passed ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int find_type(const dpf_model_info *model, const char *name, size_t length) {
  for (int t = 0; model->type_names && t < model->type_count; t++)
    if (strncmp(model->type_names[t], name, length) == 0 && !model->type_names[t][length]) return t;
  return -1;
}

static int choose_types(const dpf_model_info *model, const char *elements, type_list *types) {
  for (int t = 0; !elements && t < model->type_count && t < DEFAULT_TYPES; t++)
    types->model_types[types->count++] = t;
  bool taken[DPF_MAX_TYPES] = {false};
  for (const char *name = elements; name;) {
    const size_t length = strcspn(name, ",");
    const int type = find_type(model, name, length);
    if (type < 0)
      return complain(EXIT_USAGE, "the model has no element '%.*s'; see dpforce info", (int)length,
                      name);
    if (!taken[type]) types->model_types[types->count++] = type;
    taken[type] = true;
    name = name[length] ? name + length + 1 : NULL;
  }
  return EXIT_SUCCESS;
}

static int check_on_crystals(check *self, const dpf_model_info *info, double spacing,
                             dpf_engine *reference) {
  if (info->tensor_size)
    printf("A sum of the tensors, with random weights, stands for the energy.\n");
  printf("Errors against the reference, on a shaken crystal of %d atoms", SMALL_COUNT);
  for (int t = 0; info->type_names && t < self->types.count; t++)
    printf("%s%s", t ? ", " : " of ", info->type_names[self->types.model_types[t]]);
  printf(", %.1f A apart:\n", spacing);

  const int side = info->passes_messages ? GPU_SIDE_FOR_MESSAGES : GPU_SIDE;
  if (make_crystal(info, &self->types, spacing, SMALL_SIDE, &self->small) &&
      make_crystal(info, &self->types, spacing, side, &self->large))
    self->forces = calloc((size_t)CRYSTAL_COUNT(side), sizeof(double[3]));
  const int status = self->forces ? check_back_ends(self, reference)
                                  : complain(EXIT_FAILURE, "out of host memory");
  free(self->forces);
  free_crystal(&self->small);
  free_crystal(&self->large);
  return status;
}

static int check_model(const dpf_model *model, const char *elements) {
  const dpf_model_info info = dpf_model_describe(model);
  check self = {.model = model, .precision_count = info.tensor_size ? 1 : 2};
  int status = choose_types(&info, elements, &self.types);
  if (status != EXIT_SUCCESS) return status;
  dpf_engine *reference;
  dpf_error error;
  double spacing;
  status = start_engine(&self, DPF_DEVICE_REFERENCE, DPF_PRECISION_DOUBLE, &reference, &error) &&
                   choose_spacing(&info, &self.types, reference, &spacing, &error)
               ? check_on_crystals(&self, &info, spacing, reference)
               : complain(EXIT_FAILURE, "the reference: %s", error.message);
  dpf_engine_free(reference);
  return status;
}

int check_command(const dpf_load_options *source, const char *elements) {
  dpf_model *model;
  dpf_error error;
  const dpf_status loaded = dpf_model_load_with(source, &model, &error);
  if (loaded != DPF_OK) return complain_of_loading(loaded, &error);
  const dpf_long_range *long_range = dpf_model_describe(model).long_range;
  if (long_range) printf("The short-range model:\n");
  int status = check_model(model, elements);
  if (long_range && status != EXIT_USAGE) {
    printf("\nThe dipole model:\n");
    const int of_dipole = check_model(long_range->dipole, elements);
    if (of_dipole != EXIT_SUCCESS) status = of_dipole;
  }
  dpf_model_free(model);
  return status;
}
