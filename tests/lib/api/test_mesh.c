/* The mesh sum, against a plain sum over waves. tests/lammps compares it with LAMMPS's PPPM. */
#include <complex.h>

#include "support/harness.h"

enum { COUNT = 37, WAVES = 9 };
#define PI 3.14159265358979323846

static const dpf_mesh_options fine = {.size = {60, 64, 54}, .order = 7};

/* A left-handed cell that lies along no axis, and its reciprocal vectors. */
static const double vectors[3][3] = {{6, 8, 0}, {8, -6, 0}, {3, 4, 10}};
static const double reciprocal[3][3] = {{0.06, 0.08, -0.05}, {0.08, -0.06, 0}, {0, 0, 0.1}};

static dpf_charges random_charges(int count) {
  double *positions = zeros(3 * (size_t)count, sizeof(double));
  double *values = zeros(count, sizeof(double));
  for (int k = 0; k < 3 * count; k++) positions[k] = random_between(-30, 30);
  for (int i = 0; i < count; i++) values[i] = random_between(-2, 2);
  dpf_charges charges = {.count = count,
                         .positions = positions,
                         .charges = values,
                         .origin = {1, -2, 3},
                         .beta = 0.4,
                         .coulomb_constant = 14.399645};
  memcpy(charges.vectors, vectors, sizeof vectors);
  return charges;
}

static dpf_mesh_result empty_result(void) {
  return (dpf_mesh_result){.forces = zeros(3 * (size_t)COUNT, sizeof(double))};
}

static double complex phase(const double k[3], const double x[3]) {
  return cexp(I * (k[0] * x[0] + k[1] * x[1] + k[2] * x[2]));
}

static void add_wave(const dpf_charges *given, const double k[3], dpf_mesh_result *sum) {
  const double k2 = k[0] * k[0] + k[1] * k[1] + k[2] * k[2], volume = 1000;
  const double width = 0.25 / (given->beta * given->beta);
  const double weight = given->coulomb_constant * 2 * PI / volume * exp(-width * k2) / k2;
  double complex structure = 0;
  for (size_t i = 0; i < (size_t)given->count; i++)
    structure += given->charges[i] * phase(k, given->positions + 3 * i);
  const double energy = weight * creal(structure * conj(structure));
  sum->energy += energy;
  for (int c = 0; c < 9; c++)
    sum->virial[c / 3][c % 3] +=
        energy * ((c % 4 == 0) - 2 * (1 / k2 + width) * k[c / 3] * k[c % 3]);
  for (size_t i = 0; i < (size_t)given->count; i++)
    for (int c = 0; c < 3; c++)
      sum->forces[3 * i + c] += 2 * weight * given->charges[i] * k[c] *
                                cimag(phase(k, given->positions + 3 * i) * conj(structure));
}

static dpf_mesh_result sum_over_waves(const dpf_charges *charges) {
  dpf_mesh_result sum = empty_result();
  for (int a = -WAVES; a <= WAVES; a++)
    for (int b = -WAVES; b <= WAVES; b++)
      for (int c = -WAVES; c <= WAVES; c++) {
        double k[3];
        for (int x = 0; x < 3; x++)
          k[x] = 2 * PI * (a * reciprocal[0][x] + b * reciprocal[1][x] + c * reciprocal[2][x]);
        if (a || b || c) add_wave(charges, k, &sum);
      }
  return sum;
}

static void free_mesh(void *mesh) { dpf_mesh_free(mesh); }

static dpf_mesh *fine_mesh(void) {
  dpf_mesh *mesh = NULL;
  dpf_error error;
  if (dpf_mesh_create(&fine, &mesh, &error) != DPF_OK) give_up("%s", error.message);
  return own(mesh, free_mesh);
}

TEST it_equals_a_sum_over_waves_and_repeats_itself(void) {
  dpf_mesh *mesh = fine_mesh();
  dpf_error error;
  for (const int *count = (int[]){5, COUNT, 0, 8, -1}; *count >= 0; count++) {
    const dpf_charges charges = random_charges(*count);
    const dpf_mesh_result expected = sum_over_waves(&charges);
    dpf_mesh_result got = empty_result(), again = empty_result();
    ASSERT(succeeded(dpf_mesh_sum(mesh, &charges, &got, &error), &error));
    ASSERT(succeeded(dpf_mesh_sum(mesh, &charges, &again, &error), &error));
    ASSERT(is_near(expected.energy, got.energy, 1e-6) && again.energy == got.energy);
    for (int c = 0; c < 9; c++)
      ASSERT(is_near(expected.virial[c / 3][c % 3], got.virial[c / 3][c % 3], 1e-6));
    for (int k = 0; k < 3 * COUNT; k++)
      ASSERT(is_near(expected.forces[k], got.forces[k], 1e-6) && again.forces[k] == got.forces[k]);
  }
  PASS();
}

TEST bad_charges_are_refused(void) {
  dpf_mesh *mesh = fine_mesh();
  dpf_mesh_result result = empty_result();
  dpf_error error;
  dpf_charges bad[4] = {random_charges(1), random_charges(1), random_charges(1), random_charges(1)};
  bad[0].beta = 0;
  memset(bad[1].vectors[2], 0, sizeof *vectors);
  bad[2].positions = (double[]){0, NAN, 0};
  bad[3].charges = (double[]){INFINITY};
  static const char *const causes[] = {"beta", "volume", "position", "charge"};
  for (int k = 0; k < 4; k++)
    ASSERT(failed_with(k < 2 ? DPF_ERROR_ARGUMENT : DPF_ERROR_NUMERIC, causes[k],
                       dpf_mesh_sum(mesh, &bad[k], &result, &error), &error));
  PASS();
}

TEST bad_options_are_refused(void) {
  static const struct {
    const char *cause;
    dpf_mesh_options options;
  } cases[] = {{"order is 8", {.size = {8, 8, 8}, .order = 8}},
               {"0 points along vector 2", {.size = {8, 8}, .order = 5}},
               {"has over", {.size = {2000, 2000, 2000}, .order = 5}}};
  dpf_mesh *mesh = NULL;
  dpf_error error;
  for (int k = 0; k < COUNT_OF(cases); k++)
    ASSERT(failed_with(DPF_ERROR_ARGUMENT, cases[k].cause,
                       dpf_mesh_create(&cases[k].options, &mesh, &error), &error));
  PASS();
}

SUITE(tests) {
  RUN_TEST(bad_options_are_refused);
  if (tested_device != DPF_DEVICE_GPU) return;
  RUN_TEST(it_equals_a_sum_over_waves_and_repeats_itself);
  RUN_TEST(bad_charges_are_refused);
}
