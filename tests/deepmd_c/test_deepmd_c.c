/* libdeepmd_c.so, against what DeePMD-kit gave for the fixtures. */
#include <stdlib.h>

#include "deepmd_c.h"
#include "model/model.h"
#include "support/files.h"
#include "support/frames.h"

static void release_handle(void *dp) { DP_DeleteDeepPot(dp); }
static void release_text(void *words) { DP_DeleteChar(words); }
static const char *kept(const char *words) { return own((void *)words, release_text); }

static bool says(DP_DeepPot *dp, const char *words) {
  const char *message = kept(DP_DeepPotCheckOK(dp));
  if (*words ? strstr(message, words) != NULL : !*message) return true;
  printf("\nexpected \"%s\", got \"%s\"\n", words, message);
  return false;
}

static DP_DeepPot *handle_for(const test_case *loaded) {
  return own(DP_NewDeepPot(loaded->model->name), release_handle);
}

/* The fixtures and the reference have dpforce.h's order. */
static void transpose(double *matrices, int count) {
  for (double *matrix = matrices; matrix < matrices + 9 * count; matrix += 9) {
    const double *before = copy_of(matrix, 9, sizeof *matrix);
    for (int c = 0; c < 9; c++) matrix[c] = before[c % 3 * 3 + c / 3];
  }
}

static bool all_agree(const frames *all, const dpf_batch_result *got, const outcome *expected,
                      tolerance limit) {
  transpose(got->virials, all->batch.frame_count);
  transpose(got->atom_virials, all->starts[all->batch.frame_count]);
  for (int f = 0; f < all->batch.frame_count; f++)
    if (!frame_agrees(all, f, got, expected, limit)) return false;
  return true;
}

/* Through the oldest function that takes what the batch has. */
static dpf_batch_result compute(DP_DeepPot *dp, const frames *all) {
  const dpf_frame_batch *in = &all->batch;
  const dpf_batch_result out = new_batch_result(all);
  const int count = all->counts[0];
  memset(out.energies, 0, in->frame_count * sizeof(double));
  memset(out.forces, 0, (size_t)in->frame_count * count * sizeof(vector));
  if (in->charge_spin)
    DP_DeepPotCompute3(dp, in->frame_count, count, in->positions, in->types, in->vectors,
                       in->fparam, in->aparam, in->charge_spin, out.energies, out.forces,
                       out.virials, out.atom_energies, out.atom_virials);
  else if (in->frame_count > 1 || all->fparam_count + all->aparam_count > 0)
    DP_DeepPotCompute2(dp, in->frame_count, count, in->positions, in->types, in->vectors,
                       in->fparam, in->aparam, out.energies, out.forces, out.virials,
                       out.atom_energies, out.atom_virials);
  else
    DP_DeepPotCompute(dp, count, in->positions, in->types, in->vectors, out.energies, out.forces,
                      out.virials, out.atom_energies, out.atom_virials);
  return out;
}

static float *narrowed(const double *values, int count) {
  float *narrow = values ? zeros(count, sizeof *narrow) : NULL;
  for (int v = 0; values && v < count; v++) narrow[v] = (float)values[v];
  return narrow;
}

static dpf_batch_result compute_in_float(DP_DeepPot *dp, const frames *all) {
  const dpf_frame_batch *in = &all->batch;
  const dpf_batch_result out = new_batch_result(all);
  const int frame_count = in->frame_count, count = all->counts[0], atoms = frame_count * count;
  const float *x = narrowed(in->positions, 3 * atoms),
              *cell = narrowed(in->vectors, 9 * frame_count),
              *fparam = narrowed(in->fparam, frame_count * all->fparam_count),
              *aparam = narrowed(in->aparam, atoms * all->aparam_count);
  double *const wide[] = {out.forces, out.virials, out.atom_energies, out.atom_virials};
  const int sizes[] = {3 * atoms, 9 * frame_count, atoms, 9 * atoms};
  float *got[4];
  for (int a = 0; a < 4; a++) got[a] = zeros(sizes[a], sizeof(float));
  if (in->charge_spin)
    DP_DeepPotComputef3(dp, frame_count, count, x, in->types, cell, fparam, aparam,
                        narrowed(in->charge_spin, 2 * frame_count), out.energies, got[0], got[1],
                        got[2], got[3]);
  else if (frame_count > 1 || all->fparam_count + all->aparam_count > 0)
    DP_DeepPotComputef2(dp, frame_count, count, x, in->types, cell, fparam, aparam, out.energies,
                        got[0], got[1], got[2], got[3]);
  else
    DP_DeepPotComputef(dp, count, x, in->types, cell, out.energies, got[0], got[1], got[2], got[3]);
  for (int a = 0; a < 4; a++)
    for (int v = 0; v < sizes[a]; v++) wide[a][v] = got[a][v];
  return out;
}

TEST matches_deepmd(const char *name) {
  const test_case loaded = load_case(name);
  const tolerance in_float = {2e-4, 4e-5, 2e-5};
  DP_DeepPot *dp = handle_for(&loaded);
  for (int frame_count = 1; frame_count <= 3; frame_count += 2) {
    frames all = copied_frames(&loaded.cell, loaded.model, frame_count);
    if (strstr(name, "charged"))
      all.batch.charge_spin = copy_of((double[]){-2, 3, -2, 3, -2, 3}, 6, sizeof(double));
    dpf_batch_result got = compute(dp, &all);
    ASSERT(all_agree(&all, &got, &loaded.deepmd, tolerance_against_deepmd(loaded.model)));
    got = compute_in_float(dp, &all);
    ASSERT(all_agree(&all, &got, &loaded.deepmd, in_float));
  }
  ASSERT(says(dp, ""));
  PASS();
}

TEST follows_a_cluster_with_virtual_atoms(void) {
  const test_case loaded = load_case("water-0");
  DP_DeepPot *dp = handle_for(&loaded);
  frames all = copied_frames(&loaded.cell, loaded.model, 1), real_ones = all;
  const int real_count = loaded.cell.count - 2;
  all.batch.vectors = real_ones.batch.vectors = NULL;
  all.types[real_count] = -1;
  all.types[real_count + 1] = -7;
  real_ones.counts = copy_of(&real_count, 1, sizeof(int));
  for (int step = 0; step < 4; step++) {
    all.x[0][0] += 0.2;
    const dpf_batch_result got = compute(dp, &all);
    const outcome expected = outcome_alone(reference_engine(loaded.model), &real_ones, 0);
    ASSERT(all_agree(&all, &got, &expected, tolerance_against_reference()));
    for (int v = 0; v < 6; v++) ASSERT(got.forces[3 * real_count + v] == 0);
  }
  PASS();
}

TEST outputs_may_be_null(void) {
  const test_case loaded = load_case("water-0");
  const dpf_cell cell = cell_of(&loaded.cell);
  DP_DeepPot *dp = handle_for(&loaded);
  double energy = NAN;
  for (int asks = 0; asks < 2; asks++)
    DP_DeepPotCompute(dp, cell.count, cell.positions, cell.types, (const double *)cell.vectors,
                      asks ? &energy : NULL, NULL, NULL, NULL, NULL);
  ASSERT(says(dp, ""));
  ASSERT(is_near(loaded.deepmd.result.energy, energy,
                 cell.count * tolerance_against_deepmd(loaded.model).energy));
  PASS();
}

static bool is_spoiled(const frames *all, dpf_batch_result got) {
  for (int v = 0; v < 3 * all->starts[all->batch.frame_count]; v++)
    if (!isnan(got.forces[v]) || !isnan(got.energies[v / 3 / all->counts[0]])) return false;
  return true;
}

TEST a_failure_leaves_no_forces(void) {
  const test_case loaded = load_case("water-0");
  DP_DeepPot *dp = handle_for(&loaded);
  const frames all = copied_frames(&loaded.cell, loaded.model, 2),
               good = copied_frames(&loaded.cell, loaded.model, 1);
  all.x[all.starts[1] + 3][0] = NAN;
  ASSERT(is_spoiled(&all, compute(dp, &all)) && is_spoiled(&all, compute_in_float(dp, &all)));
  dpf_batch_result got = compute(dp, &good);
  ASSERT(all_agree(&good, &got, &loaded.deepmd, tolerance_against_deepmd(loaded.model)));
  for (int time = 0; time < 2; time++) ASSERT(says(dp, "frame 1: atom 3 has a position"));
  compute(dp, &good);
  ASSERT(says(dp, ""));
  good.types[5] = DP_DeepPotGetNumbTypes(dp);
  ASSERT(is_spoiled(&good, compute(dp, &good)) && says(dp, "atom 5 has a type"));
  double energy = 0;
  DP_DeepPotCompute(dp, -1, NULL, NULL, NULL, &energy, NULL, NULL, NULL, NULL);
  ASSERT(isnan(energy) && says(dp, "-1 atoms"));
  PASS();
}

TEST a_bad_handle_keeps_its_reason(void) {
  const test_case loaded = load_case("water-0");
  const frames all = copied_frames(&loaded.cell, loaded.model, 1);
  const char *precision = text("%s", getenv("DPFORCE_PRECISION"));
  setenv("DPFORCE_PRECISION", "single", 1);
  DP_DeepPot *badly_set = handle_for(&loaded);
  setenv("DPFORCE_PRECISION", precision, 1);
  const struct {
    DP_DeepPot *dp;
    const char *words;
  } cases[] = {
      {badly_set, "DPFORCE_PRECISION is \"single\""},
      {own(DP_NewDeepPot("absent.pb"), release_handle), "absent.pb"},
      {own(DP_NewDeepPot(FIXTURES "refused/spin.pb"), release_handle), "spin"},
      {own(DP_NewDeepPotWithParam("a.pb", 0, "bytes"), release_handle), "DP_NewDeepPotWithParam2"},
      {NULL, "null pointer"}};
  for (int c = 0; c < COUNT_OF(cases); c++) {
    ASSERT(says(cases[c].dp, cases[c].words));
    ASSERT(is_spoiled(&all, compute(cases[c].dp, &all)) && says(cases[c].dp, cases[c].words));
    ASSERT(DP_DeepPotGetNumbTypes(cases[c].dp) == 0 && !*kept(DP_DeepPotGetTypeMap(cases[c].dp)));
  }
  PASS();
}

TEST describes_a_model(void) {
  const file bytes = read_model_file("water-0.pb");
  DP_DeepPot *dp =
      own(DP_NewDeepPotWithParam2("absent.pb", 3, bytes.bytes, (int)bytes.size), release_handle);
  ASSERT(says(dp, ""));
  const double rcut = dpf_model_describe(load_case("water-0").model).rcut;
  ASSERT(DP_DeepPotGetCutoff(dp) == rcut && DP_DeepBaseModelGetCutoff(dp) == rcut);
  ASSERT(DP_DeepPotGetNumbTypes(dp) == 2 && DP_DeepBaseModelGetNumbTypes(dp) == 2);
  ASSERT(DP_DeepPotGetNumbTypesSpin(dp) == 0 && DP_DeepBaseModelGetNumbTypesSpin(dp) == 0);
  ASSERT_STR_EQ("O H", kept(DP_DeepPotGetTypeMap(dp)));
  ASSERT_STR_EQ("O H", kept(DP_DeepBaseModelGetTypeMap(dp)));
  ASSERT(DP_DeepPotGetDimChgSpin(dp) == 0 && !DP_DeepPotHasDefaultFParam(dp));
  DP_PrintSummary("  ");
  dp = own(DP_NewDeepPotWithParam(FIXTURES "models/fparam-aparam.pb", 0, ""), release_handle);
  const dpf_model_info info = dpf_model_describe(load_case("fparam-aparam").model);
  ASSERT(DP_DeepPotGetDimFParam(dp) == info.fparam_count && info.fparam_count > 0);
  ASSERT(DP_DeepPotGetDimAParam(dp) == info.aparam_count && !DP_DeepPotIsAParamNAll(dp));
  ASSERT_EQ(2, DP_DeepPotGetDimChgSpin(
                   own(DP_NewDeepPot(FIXTURES "models/dpa3-charge.pt2"), release_handle)));
  PASS();
}

TEST takes_the_head_from_the_environment(const char *head) {
  setenv("DPFORCE_HEAD", head, 1);
  const enum greatest_test_res outcome_of_test = matches_deepmd(text("../heads/%s", head));
  unsetenv("DPFORCE_HEAD");
  return outcome_of_test;
}

SUITE(tests) {
  setenv("DPFORCE_DEVICE", tested_device == DPF_DEVICE_GPU ? "gpu" : "cpu", 1);
  setenv("DPFORCE_PRECISION", tested_precision == DPF_PRECISION_MIXED ? "mixed" : "double", 1);
  unsetenv("DPFORCE_HEAD");
  const char *const names[] = {"water-0", "fparam-aparam", "passing/dpa3-charge",
                               "../charged/dpa3-charge"};
  for (int n = 0; n < COUNT_OF(names); n++) RUN_NAMED(matches_deepmd, names[n]);
  RUN_TEST(follows_a_cluster_with_virtual_atoms);
  RUN_TEST(outputs_may_be_null);
  RUN_TEST(a_failure_leaves_no_forces);
  RUN_TEST(a_bad_handle_keeps_its_reason);
  RUN_TEST(describes_a_model);
  RUN_TEST1(takes_the_head_from_the_environment, "Liquid");
  RUN_TEST1(takes_the_head_from_the_environment, "Solid");
}
