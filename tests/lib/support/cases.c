#include "support/cases.h"

#include <glob.h>
#include <libgen.h>
#include <stdlib.h>

static void close_file(void *file) { (void)fclose(file); }

static void read_numbers(FILE *file, double *values, int count) {
  for (int v = 0; v < count; v++) {
    char word[64], *end = word;
    if (fscanf(file, "%63s", word) == 1) values[v] = strtod(word, &end);
    if (end == word) give_up("a case file is cut off or corrupt");
  }
}

static int read_integer(FILE *file) {
  double value = 0;
  read_numbers(file, &value, 1);
  return (int)value;
}

static test_case read_case(const char *path) {
  FILE *file = fopen(path, "r");
  char model[1024];
  if (!file || fscanf(own(file, close_file), "%1023[^\n]", model) != 1)
    give_up("cannot read %s; run the tests from the repository's root", path);
  const int count = read_integer(file), fparams = read_integer(file), aparams = read_integer(file);
  test_case loaded = {.model = load_model(text("%s/%s", dirname(text("%s", path)), model)),
                      .cell = new_sample(count),
                      .deepmd = new_outcome(count, count)};
  sample *cell = &loaded.cell;
  dpf_result *result = &loaded.deepmd.result;
  cell->fparam = zeros(fparams, sizeof(double));
  cell->aparam = zeros((size_t)count * aparams, sizeof(double));
  cell->aparam_count = aparams;
  const size_t size = dpf_model_describe(loaded.model).tensor_size;
  if (size) {
    loaded.tensor_weights = zeros(count * size, sizeof(double));
    result->atom_tensors = zeros(count * size, sizeof(double));
  }
  for (int v = 0; v < 3; v++) read_numbers(file, cell->cell[v], 3);
  read_numbers(file, cell->fparam, fparams);
  read_numbers(file, &result->energy, 1);
  for (int a = 0; a < 3; a++) read_numbers(file, result->virial[a], 3);
  for (int i = 0; i < count; i++) {
    cell->types[i] = read_integer(file);
    read_numbers(file, cell->x[i], 3);
    read_numbers(file, &cell->aparam[i * aparams], aparams);
    read_numbers(file, &result->atom_energies[i], 1);
    read_numbers(file, &result->forces[3 * i], 3);
    read_numbers(file, &result->atom_virials[9 * i], 9);
    if (!size) continue;
    read_numbers(file, &loaded.tensor_weights[size * i], (int)size);
    read_numbers(file, &result->atom_tensors[size * i], (int)size);
  }
  loaded.atoms = with_ghosts(cell, reach_of(loaded.model));
  return loaded;
}

test_case load_case(const char *name) { return read_case(text(FIXTURES "cases/%s.txt", name)); }

const char *const dpa4_cases[] = {"passing/dpa4",
                                  "passing/dpa4-streams",
                                  "passing/dpa4-scalar",
                                  "passing/dpa4-charge",
                                  "passing/dpa4-degree-6",
                                  "passing/dpa4-parameters",
                                  "passing/dpa4-one-envelope",
                                  "passing/dpa4-expt-standard",
                                  "passing/dpa4-expt-zbl",
                                  "dpa4c-options",
                                  NULL};

test_case load_on_axes(const char *name) {
  enum { SIDE = 3 };
  const vector spacings = {2.2, 2.3, 2.4};
  const test_case loaded = load_case(name);
  const int count = SIDE * SIDE * SIDE;
  sample cell = pick_atoms(&loaded.cell, random_order(count), count);
  memset(cell.cell, 0, sizeof cell.cell);
  for (int c = 0, stride = 1; c < 3; c++, stride *= SIDE) {
    cell.cell[c][c] = SIDE * spacings[c] + 0.3;
    for (int i = 0; i < count; i++) cell.x[i][c] = spacings[c] * (int)(i / stride % SIDE);
  }
  return (test_case){loaded.model, cell, .atoms = with_ghosts(&cell, reach_of(loaded.model))};
}

void for_each_case(void (*run)(const char *name)) {
  glob_t found;
  if (glob(FIXTURES "cases/*.txt", 0, NULL, &found) != 0) give_up("no cases in " FIXTURES);
  for (size_t c = 0; c < found.gl_pathc; c++) {
    *strrchr(found.gl_pathv[c], '.') = '\0';
    run(strrchr(found.gl_pathv[c], '/') + 1);
  }
  globfree(&found);
}

/* A tensor has the limit of a force. */
static bool tensors_agree(const test_case *given, const double *got, double limit) {
  const double *expected = given->deepmd.result.atom_tensors;
  double largest = 0, worst = 0;
  for (int i = 0; i < given->cell.count * dpf_model_describe(given->model).tensor_size; i++) {
    const double error = fabs(got[i] - expected[i]) / fmax(1, fabs(expected[i]));
    if (!(error <= worst) && !isnan(worst)) worst = error;
    largest = fmax(largest, fabs(expected[i]));
  }
  printf(" tensor %.1e", worst);
  return worst <= limit && largest > 1e-3;
}

greatest_test_res tensors_match_deepmd(const test_case *given) {
  const int count = given->cell.count;
  const size_t size = (size_t)count * dpf_model_describe(given->model).tensor_size;
  const tolerance limit = tolerance_against_deepmd(given->model);
  dpf_frame frame = frame_of(&given->atoms, NULL);
  frame.tensor_weights = given->tensor_weights;
  outcome got = new_outcome(count, given->atoms.count);
  got.result.atom_tensors = zeros(size, sizeof(double));
  dpf_error error;
  ASSERT(
      succeeded(dpf_evaluate(tested_engine(given->model), 0, &frame, &got.result, &error), &error));
  const outcome folded = fold_ghosts(&given->atoms, &got);
  printf("\n  against DeePMD-kit:   ");
  ASSERT(tensors_agree(given, got.result.atom_tensors, limit.force));
  ASSERT(agree_within(&given->deepmd, &folded, limit, true));
  PASS();
}

TEST matches_deepmd_and_the_reference(const char *path) {
  const test_case loaded = read_case(path);
  if (loaded.tensor_weights) return tensors_match_deepmd(&loaded);
  const outcome got = evaluate(tested_engine(loaded.model), &loaded.atoms, NULL);
  const outcome folded = fold_ghosts(&loaded.atoms, &got);
  printf("\n  against DeePMD-kit:   ");
  ASSERT(agree_within(&loaded.deepmd, &folded, tolerance_against_deepmd(loaded.model), true));
  if (tested_device == DPF_DEVICE_REFERENCE) PASS();
  outcome reference = reference_outcome(loaded.model, &loaded.atoms);
  ASSERT(agree(&reference, &got));
  reference = fold_ghosts(&loaded.atoms, &reference);
  printf("\n  against the reference:");
  ASSERT(agree_within(&reference, &folded, tolerance_against_reference(), true));
  PASS();
}

void run_cases_in(const char *folder) {
  glob_t found;
  if (glob(text("%s/*.txt", folder), 0, NULL, &found) != 0) give_up("no cases in %s", folder);
  for (size_t c = 0; c < found.gl_pathc; c++)
    RUN_NAMED(matches_deepmd_and_the_reference, found.gl_pathv[c]);
  globfree(&found);
}
