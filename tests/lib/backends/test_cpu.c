/* What only the CPU back end has: instruction sets, threads, and a second pass for close atoms. */
#include <float.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cpu/simd/tanh.h"
#include "support/cases.h"
#include "support/random_model.h"

static const char *const instruction_sets[] = {"avx512", "avx2", "portable"};

static bool processor_has(const char *instructions) {
#ifdef __x86_64__
  if (strcmp(instructions, "avx512") == 0) return __builtin_cpu_supports("avx512vl");
  if (strcmp(instructions, "avx2") == 0) return __builtin_cpu_supports("avx2");
#endif
  return strcmp(instructions, "portable") == 0;
}

static void set_variable(const char *name, const char *value) {
  if (value ? setenv(name, value, 1) : unsetenv(name)) give_up("cannot set %s", name);
}

/* NULL leaves a variable unset. */
static dpf_engine *engine_under(const dpf_model *model, const char *instructions,
                                const char *threads) {
  set_variable("DPFORCE_INSTRUCTIONS", instructions);
  set_variable("OMP_NUM_THREADS", threads);
  return tested_engine(model);
}

static const char *hardware_of(const dpf_engine *engine) {
  return dpf_engine_describe(engine, 0).hardware;
}

TEST instruction_set_matches_the_reference(const char *instructions) {
  if (!processor_has(instructions)) SKIPm("this processor lacks it");
  const char *const names[] = {"water-0",  "five-elements", "odd-widths",   "wide-axis",
                               "overflow", "resnet-dt",     "fparam-aparam"};
  for (int n = 0; n < COUNT_OF(names); n++) {
    const test_case loaded = load_case(names[n]);
    dpf_engine *engine = engine_under(loaded.model, instructions, NULL);
    ASSERT_STR_EQ(text("CPU, %s, 1 thread", instructions), hardware_of(engine));
    const outcome expected = reference_outcome(loaded.model, &loaded.atoms);
    const outcome got = evaluate(engine, &loaded.atoms, NULL);
    ASSERT(agree(&expected, &got));
  }
  PASS();
}

/* It takes every method, and has sizes that fill no vector. */
static random_case random_hybrid(dpf_activation_kind activation) {
  const dpf_attention attention = {2, 11, .normalise = true, .by_angle = true};
  return make_random_case((model_recipe){
      .part_count = 4,
      .parts = {{.shared_slots = 40,
                 .gated = true,
                 .smoothing = DPF_BY_SWITCH,
                 .width = 19,
                 .attention = attention},
                {.form = DPF_TRIPLETS, .rcut = 3.5, .width = 9},
                {.gated = true, .smoothing = DPF_BY_SWITCH},
                {.form = DPF_RADIAL, .activation = DPF_RELU, .exclusion = DPF_AS_EMPTY}},
      .activation = activation,
      .short_range = true,
      .centers = 70});
}

TEST every_method_is_right_with_any_thread_count(const char *instructions) {
  if (!processor_has(instructions)) SKIPm("this processor lacks it");
  const random_case made = random_hybrid(DPF_SOFTPLUS);
  bring_close(&made.atoms, 7, 0.5);
  const outcome expected = reference_outcome(made.model, &made.atoms);
  const outcome one = evaluate(engine_under(made.model, instructions, "1"), &made.atoms, NULL);
  ASSERT(agree(&expected, &one));
  const outcome three = evaluate(engine_under(made.model, instructions, "3"), &made.atoms, NULL);
  ASSERT(same_bits(&one, &three));
  PASS();
}

TEST earlier_calls_leave_no_trace(void) {
  const random_case made = random_hybrid(DPF_GELU);
  sample sparse = made.atoms;
  sparse.count = sparse.owned_count;
  dpf_engine *engine = engine_under(made.model, NULL, NULL);
  const outcome sparse_first = evaluate(engine, &sparse, NULL);
  const outcome dense_second = evaluate(engine, &made.atoms, NULL);
  const outcome sparse_third = evaluate(engine, &sparse, NULL);
  const outcome dense_first = evaluate(tested_engine(made.model), &made.atoms, NULL);
  ASSERT(same_bits(&dense_first, &dense_second));
  ASSERT(same_bits(&sparse_first, &sparse_third));
  PASS();
}

TEST takes_the_widest_instruction_set(void) {
  int widest = 0;
  while (!processor_has(instruction_sets[widest])) widest++;
  const dpf_engine *engine = engine_under(load_case("water-0").model, NULL, NULL);
  ASSERT(strstr(hardware_of(engine), instruction_sets[widest]));
  PASS();
}

TEST refuses_an_unknown_instruction_set(void) {
  const dpf_model *model = load_case("water-0").model;
  const dpf_engine_options options = tested_options();
  dpf_engine *engine;
  dpf_error error;
  set_variable("DPFORCE_INSTRUCTIONS", "avx3");
  const dpf_status status = dpf_engine_create(&model, 1, &options, &engine, &error);
  ASSERT(failed_with(DPF_ERROR_ARGUMENT, "'avx3'", status, &error));
  ASSERT(strstr(error.message, "portable"));
  PASS();
}

TEST reads_the_thread_count(void) {
  const struct {
    int option;
    const char *openmp, *deepmd, *shown;
  } cases[] = {{0, NULL, NULL, ", 1 thread"}, {0, "", NULL, ", 1 thread"},
               {0, "0", "0", ", 1 thread"},   {0, "many", NULL, ", 1 thread"},
               {0, "3", "5", ", 3 threads"},  {0, NULL, "5", ", 5 threads"},
               {0, "", "5", ", 5 threads"},   {1, "3", "5", ", 1 thread"},
               {4, "3", "5", ", 4 threads"},  {0, "2,4", NULL, ", 2 threads"}};
  const dpf_model *model = load_case("water-0").model;
  dpf_engine_options options = tested_options();
  set_variable("DPFORCE_INSTRUCTIONS", NULL);
  for (int c = 0; c < COUNT_OF(cases); c++) {
    options.threads = cases[c].option;
    set_variable("OMP_NUM_THREADS", cases[c].openmp);
    set_variable("DP_INTRA_OP_PARALLELISM_THREADS", cases[c].deepmd);
    ASSERT_STR_EQ(cases[c].shown, strrchr(hardware_of(engine_with(&model, 1, options)), ','));
  }
  PASS();
}

TEST a_forked_child_has_threads_of_its_own(void) {
  const test_case loaded = load_case("water-0");
  dpf_engine *engine = engine_under(loaded.model, NULL, "3");
  const outcome before = evaluate(engine, &loaded.atoms, NULL);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60); /* ends it if it hangs */
    const outcome inherited = evaluate(engine, &loaded.atoms, NULL);
    const outcome fresh = evaluate(tested_engine(loaded.model), &loaded.atoms, NULL);
    _exit(!same_bits(&before, &inherited) || !same_bits(&before, &fresh));
  }
  int status;
  ASSERT(child > 0 && waitpid(child, &status, 0) == child);
  ASSERT_EQ(0, status);
  const outcome after = evaluate(engine, &loaded.atoms, NULL);
  ASSERT(same_bits(&before, &after));
  PASS();
}

/* Each count cuts the atoms into other batches, of every number of vectors. */
TEST any_thread_count_gives_the_same_bits(const char *instructions) {
  if (!processor_has(instructions)) SKIPm("this processor lacks it");
  const char *const names[] = {"five-elements", "overflow", "fparam-aparam"};
  const char *const thread_counts[] = {"2", "3", "5", "16"};
  for (int n = 0; n < COUNT_OF(names); n++) {
    const test_case loaded = load_case(names[n]);
    sample big = replicate(&loaded.cell, (const int[]){3, 3, 1});
    shake(&big, 0.1);
    bring_close(&big, 7, 0.3);
    const sample atoms = with_ghosts(&big, reach_of(loaded.model));
    const outcome one = evaluate(engine_under(loaded.model, instructions, "1"), &atoms, NULL);
    for (int t = 0; t < COUNT_OF(thread_counts); t++) {
      dpf_engine *engine = engine_under(loaded.model, instructions, thread_counts[t]);
      const outcome many = evaluate(engine, &atoms, NULL);
      ASSERT(same_bits(&one, &many));
      ASSERT_MEM_EQ(one.result.sel_needed, many.result.sel_needed, sizeof one.result.sel_needed);
    }
  }
  PASS();
}

TEST threads_name_the_first_fault_and_recover(void) {
  const test_case loaded = load_case("water-0");
  const sample sound = replicate(&loaded.cell, (const int[]){3, 3, 1});
  const sample faulty = replicate(&loaded.cell, (const int[]){3, 3, 1});
  for (int atom = 101; atom < faulty.count; atom += 50) bring_close(&faulty, atom, 0);
  const dpf_frame frame = frame_of(&faulty, NULL);
  const outcome expected = evaluate(engine_under(loaded.model, NULL, "1"), &sound, NULL);
  dpf_error errors[2];
  for (int run = 0; run < 2; run++) {
    dpf_engine *engine = engine_under(loaded.model, NULL, run == 0 ? "1" : "4");
    outcome got = new_outcome(faulty.owned_count, faulty.count);
    const dpf_status status = dpf_evaluate(engine, 0, &frame, &got.result, &errors[run]);
    ASSERT(failed_with(DPF_ERROR_NUMERIC, "coincides", status, &errors[run]));
    got = evaluate(engine, &sound, NULL);
    ASSERT(same_bits(&expected, &got));
  }
  ASSERT_STR_EQ(errors[0].message, errors[1].message);
  PASS();
}

TEST tanh_is_accurate_and_keeps_nan(void) {
  simd rest;
  for (int step = -4000; step < 700; step++) {
    const double x = exp(step / 100.), expected = tanh(x);
    ASSERT(is_near(expected, simd_tanh(broadcast(x), &rest)[0], 4 * DBL_EPSILON * expected));
    ASSERT(is_near(-expected, simd_tanh(broadcast(-x), &rest)[0], 4 * DBL_EPSILON * expected));
    const double tail = x > 20 ? 0 : 2 / (exp(2 * x) + 1);
    ASSERT(is_near(tail, rest[0], 40 * DBL_EPSILON * tail));
  }
  ASSERT(simd_tanh(broadcast(0), &rest)[0] == 0 && simd_tanh(broadcast(-INFINITY), &rest)[0] == -1);
  ASSERT(isnan(simd_tanh(broadcast(NAN), &rest)[0]));
  PASS();
}

TEST decay_is_accurate_and_keeps_nan(void) {
  for (int step = 0; step > -4000; step--) {
    const double x = step / 100.;
    ASSERT(is_near(exp(x), simd_decay(broadcast(x))[0], (2 - x) * DBL_EPSILON * exp(x)));
  }
  ASSERT(is_near(0, simd_decay(broadcast(-INFINITY))[0], 1e-17));
  ASSERT(isnan(simd_decay(broadcast(NAN))[0]));
  PASS();
}

TEST softplus_is_accurate(void) {
  const dpf_activation softplus = {.kind = DPF_SOFTPLUS};
  for (int step = -400; step <= 400; step++) {
    double x = step / 10., slope;
    const double got = dpf_activate(&softplus, x, &slope);
    ASSERT(is_near(log1p(exp(x)), got, 2 * DBL_EPSILON * fmax(1, x)));
  }
  PASS();
}

SUITE(tests) {
  for (int i = 0; i < COUNT_OF(instruction_sets); i++) {
    RUN_NAMED(instruction_set_matches_the_reference, instruction_sets[i]);
    RUN_NAMED(any_thread_count_gives_the_same_bits, instruction_sets[i]);
    RUN_NAMED(every_method_is_right_with_any_thread_count, instruction_sets[i]);
  }
  RUN_TEST(earlier_calls_leave_no_trace);
  RUN_TEST(takes_the_widest_instruction_set);
  RUN_TEST(refuses_an_unknown_instruction_set);
  RUN_TEST(reads_the_thread_count);
  RUN_TEST(a_forked_child_has_threads_of_its_own);
  RUN_TEST(threads_name_the_first_fault_and_recover);
  RUN_TEST(tanh_is_accurate_and_keeps_nan);
  RUN_TEST(decay_is_accurate_and_keeps_nan);
  RUN_TEST(softplus_is_accurate);
}
