/* What needs the lmp program itself: failures that end all ranks, and the choice of a GPU. */
#include <dlfcn.h>

#include "setup/placement.h"
#include "support/launch.h"

SUITE_EXTERN(partitions);

GREATEST_MAIN_DEFS();

/* Atom 26 lands on atom 25 at that step, in a rank that does not write the deviation file. */
TEST failure_on_one_rank_ends_all(int step, int infinite_columns) {
  ASSERT(
      write_deck(text_of("processors 1 1 2\nvariable triclinic index 0\ninclude " PARTS "cell.in\n"
                         "change_box all z final 0 64\ncreate_atoms 2 single 3 3 48\n"
                         "create_atoms 2 single 3 3 $(48+%d/8)\ngroup mover id 26\ntimestep 0.125\n"
                         "fix move mover move linear 0 0 -1\n"
                         "pair_style deepmd " TWO_WATERS
                         " out_freq 2 out_file ${out}\npair_coeff * *\nrun 9\n",
                         step)));
  const int status = run_lmp(2, own_deck());
  ASSERTm(screen(), is_failure(status));
  ASSERTm(screen(), strstr(screen(), text_of("dpforce, step %d: ", step)));
  ASSERTm(screen(), strstr(screen(), "coincides with another atom"));
  const char *rows = read_file(scratch("out"), NULL);
  ASSERT_EQ_FMT(1 + 1 + step / 2, count_in(rows, "\n"), "%d");
  ASSERT_EQ_FMT(infinite_columns, count_in(rows, " inf"), "%d");
  PASS();
}

/* Its position turns NaN in step 4, whose row is due. Other ranks hold it as a ghost. */
TEST runaway_atom_ends_all_ranks(void) {
  ASSERT(write_deck("include " PARTS "cell.in\npair_style deepmd " TWO_WATERS
                    " out_freq 2 out_file ${out}\npair_coeff * *\ngroup runaway id 23\n"
                    "variable push equal ternary(step<3,0,0*(1e300*1e300))\n"
                    "fix push runaway addforce v_push 0 0\nfix move all nve\nrun 9\n"));
  const int status = run_lmp(4, own_deck());
  ASSERTm(screen(), is_failure(status) && strstr(screen(), "step 4: ") &&
                        strstr(screen(), "atom 23 has a position that is not finite"));
  const char *rows = read_file(scratch("out"), NULL);
  ASSERT_EQ_FMT(1 + 3, count_in(rows, "\n"), "%d");
  ASSERT_EQ_FMT(6, count_in(rows, " inf"), "%d");
  PASS();
}

/* Atom 26 falls into an attraction around atom 25 at step 3, and both are thrown out. */
TEST collapse_is_told_before_atoms_are_lost(void) {
  ASSERT(write_deck(
      "processors 1 1 2\nvariable triclinic index 0\nvariable types index 3\ninclude " PARTS
      "cell.in\nchange_box all z final 0 64\ncreate_atoms 3 single 3 3 48\n"
      "create_atoms 3 single 3 3 49.5\npair_style hybrid/overlay deepmd " TWO_WATERS
      " out_freq 2 out_file ${out} buck 0.5\npair_coeff * * deepmd O H H\n"
      "pair_coeff 3 3 buck 0 1 100\nset atom 26 vz -800\ntimestep 0.0005\nthermo 2\nfix move all "
      "nve\nrun 99\n"));
  const int status = run_lmp(2, own_deck());
  ASSERTm(screen(), is_failure(status) && strstr(screen(), "Lost atoms"));
  ASSERTm(screen(), strstr(screen(), "atoms 25 and 26 were 0.") && strstr(screen(), "at step 3;"));
  ASSERT_EQ_FMT(1 + 3, count_in(read_file(scratch("out"), NULL), "\n"), "%d");
  PASS();
}

/* A frame of water, then rock salt in which sel cuts through shells of equal distances. */
TEST any_number_of_ranks_gives_the_same_forces(void) {
  ASSERT(write_deck(
      "include " PARTS "cell.in\nreplicate 2 1 1\npair_style deepmd " MODELS
      "compressed.pb\npair_coeff * *\nrun 0\ninclude " PARTS
      "record.in\nclear\nunits metal\n"
      "lattice fcc 4.2\nregion cell block 0 1 0 1 0 1\ncreate_box 2 cell\nmass 1 16\nmass 2 1\n"
      "create_atoms 1 single 0 0 0\ncreate_atoms 1 single 0.5 0.5 0\n"
      "create_atoms 1 single 0.5 0 0.5\ncreate_atoms 1 single 0 0.5 0.5\n"
      "create_atoms 2 single 0.5 0 0\ncreate_atoms 2 single 0 0.5 0\n"
      "create_atoms 2 single 0 0 0.5\ncreate_atoms 2 single 0.5 0.5 0.5\n"
      "replicate 2 2 2\ninclude " PARTS "recorder.in\npair_style deepmd " MODELS
      "compressed-original-sel.pb\npair_coeff * *\nrun 0\ninclude " PARTS "record.in\n"));
  static const int rank_counts[] = {1, 2, 16};
  const record *alone = NULL;
  for (int r = 0; r < COUNT(rank_counts); r++) {
    ASSERT_EQm(screen(), 0, run_lmp(rank_counts[r], own_deck()));
    ASSERTm(screen(), strstr(screen(), "sel is too small"));
    const record *got = record_parse(read_file(scratch("out"), NULL));
    if (!alone) alone = got;
    ASSERT_NO(records_differ(alone, got, 1));
  }
  PASS();
}

/* Open MPI needs PATH to start. */
TEST workflow_deck_runs_and_resumes_in_a_bare_environment(void) {
  /* Open MPI needs these two: one where there is no ssh, and the other from version 5. */
  const char *bare = "-i PATH=/usr/bin:/bin OMPI_MCA_ess_singleton_isolated=1 HOME=/";
  remove_outputs();
  for (int restart = 0; restart < 2; restart++)
    ASSERT_EQm(screen(), 0,
               run_lmp_in(bare, 1,
                          text_of("-in " PARTS "exploration.in -var out '%s' -var restart %d "
                                  "-var last %d",
                                  scratch("out"), restart, 30 + 10 * restart)));
  const char *text = read_file(scratch("out.devi"), NULL);
  ASSERT_EQ(1, count_in(text, "#"));
  const record *rows = record_parse(text);
  static const double steps[] = {0, 10, 20, 30, 20, 30, 40};
  ASSERT_EQ_FMT(COUNT(steps), record_count(rows, "step"), "%d");
  for (int r = 0; r < COUNT(steps); r++) ASSERT_NEAR(steps[r], record_value(rows, "step", r), 0);
  ASSERT_NEAR(record_value(rows, "max_devi_f", 2), record_value(rows, "max_devi_f", 4), 1e-6);
  PASS();
}

/* `device auto` must not fall back on the CPU, and the remedy in the message must work. */
static enum greatest_test_res check_gpu_is_refused(const char *environment) {
  ASSERT(
      write_deck("include " PARTS "cell.in\npair_style deepmd " WATER "\npair_coeff * *\nrun 0\n"));
  const int status = run_lmp_in(text_of("%s DPFORCE_DEVICE=auto", environment), 1, own_deck());
  if (strstr(screen(), "this build has no CUDA")) SKIPm("this build has no CUDA");
  ASSERTm(screen(), is_failure(status) && strstr(screen(), "cannot use the GPU: ") &&
                        strstr(screen(), "device cpu"));
  ASSERT_EQm(screen(), 0, run_lmp_in(text_of("%s DPFORCE_DEVICE=cpu", environment), 1, own_deck()));
  PASS();
}

TEST old_driver_is_an_error_only_with_a_card(void) {
  CHECK_CALL(check_gpu_is_refused("LD_PRELOAD='" OLD_DRIVER "' CUDA_VISIBLE_DEVICES=0"));
  const char *no_card = "LD_PRELOAD='" OLD_DRIVER "' CUDA_VISIBLE_DEVICES= DPFORCE_DEVICE=auto";
  ASSERT_EQm(screen(), 0, run_lmp_in(no_card, 1, own_deck()));
  ASSERTm(screen(), strstr(screen(), "(no GPU found)"));
  PASS();
}

/* The driver then ignores the plugin's machine code, and may not compile its PTX. */
TEST card_without_code_is_an_error(void) {
  if (!device_is("gpu")) SKIPm("this needs a GPU");
  return check_gpu_is_refused("CUDA_FORCE_PTX_JIT=1 CUDA_DISABLE_PTX_JIT=1");
}

/* A card newer than the build's machine code compiles its PTX. A build may have none that fits. */
TEST ptx_gives_the_same_forces_or_an_error(void) {
  if (!device_is("gpu")) SKIPm("this needs a GPU");
  const char *forced = "CUDA_FORCE_PTX_JIT=1";
  remove_outputs();
  if (run_lmp_in(forced, 1, text_of("-in " DECKS "frame.in -var out '%s'", scratch("out"))) == 0)
    return files_match("frame.txt", "out", 1);
  puts("this build has no PTX for this card");
  return check_gpu_is_refused(forced);
}

SUITE(ranks) {
  RUN_TESTp(failure_on_one_rank_ends_all, 3, 0);
  RUN_TESTp(failure_on_one_rank_ends_all, 4, 6);
  RUN_TEST(runaway_atom_ends_all_ranks);
  RUN_TEST(collapse_is_told_before_atoms_are_lost);
  RUN_TEST(any_number_of_ranks_gives_the_same_forces);
  RUN_TEST(workflow_deck_runs_and_resumes_in_a_bare_environment);
  RUN_TEST(old_driver_is_an_error_only_with_a_card);
  RUN_TEST(card_without_code_is_an_error);
  RUN_TEST(ptx_gives_the_same_forces_or_an_error);
}

TEST node_rank_comes_from_the_launcher(void) {
  /* Each wins over those before it. */
  static const char *const variables[] = {"SLURM_LOCALID",
                                          "FLUX_TASK_LOCAL_ID",
                                          "PMI_LOCAL_RANK",
                                          "PALS_LOCAL_RANKID",
                                          "MPT_LRANK",
                                          "MPI_LOCALRANKID",
                                          "MVP_COMM_WORLD_LOCAL_RANK",
                                          "MV2_COMM_WORLD_LOCAL_RANK",
                                          "OMPI_COMM_WORLD_LOCAL_RANK"};
  for (int k = 0; k < COUNT(variables); k++) unsetenv(variables[k]);
  int ranks[COUNT(variables) + 2] = {dpp_node_rank(11)};
  for (int k = 0; k < COUNT(variables); k++) {
    setenv(variables[k], text_of("%d", k + 1), 1);
    ranks[k + 1] = dpp_node_rank(11);
  }
  setenv(variables[COUNT(variables) - 1], "x", 1);
  ranks[COUNT(variables) + 1] = dpp_node_rank(11);
  for (int k = 0; k < COUNT(variables); k++) unsetenv(variables[k]);
  ASSERT_MEM_EQ(((int[]){11, 1, 2, 3, 4, 5, 6, 7, 8, 9, 8}), ranks, sizeof ranks);
  PASS();
}

TEST banner_maps_ranks_to_gpus(void) {
  double gpus[DPP_SHOWN_RANKS] = {0, 1, -1};
  ASSERT_STR_EQ("GPU of each rank: 0 1 none, of 2",
                text_of("%s", dpp_describe_gpus(gpus, 3, 2).chars));
  ASSERT(strstr(dpp_describe_gpus(gpus, 1, 8).chars, "0, of 8; a rank drives one GPU"));
  ASSERT(strstr(dpp_describe_gpus(gpus, 1000, 8).chars, " 0 ..., of 8"));
  PASS();
}

TEST current_gpu_comes_from_the_driver(void) {
  ASSERT_EQ(-1, dpp_current_gpu());
  void *driver = dlopen(OLD_DRIVER, RTLD_NOW);
  ASSERT(driver);
  const int without_context = dpp_current_gpu();
  *(int *)dlsym(driver, "current_gpu") = 3;
  const int with_context = dpp_current_gpu();
  dlclose(driver);
  ASSERT_EQ(-1, without_context);
  ASSERT_EQ(3, with_context);
  PASS();
}

TEST banner_advises_mixed_where_fp64_is_slow(void) {
  dpf_engine_info engine = {.precision = DPF_PRECISION_DOUBLE, .fp32_to_fp64_ratio = 64};
  ASSERT(
      strstr(dpp_advise_precision(&engine).chars, "1/64 of its FP32 rate, so `precision mixed`"));
  engine.precision = DPF_PRECISION_MIXED;
  ASSERT_FALSE(dpp_advise_precision(&engine).chars[0]);
  engine = (dpf_engine_info){.precision = DPF_PRECISION_DOUBLE, .fp32_to_fp64_ratio = 2};
  ASSERT_FALSE(dpp_advise_precision(&engine).chars[0]);
  PASS();
}

SUITE(placement) {
  RUN_TEST(banner_advises_mixed_where_fp64_is_slow);
  RUN_TEST(current_gpu_comes_from_the_driver);
  RUN_TEST(node_rank_comes_from_the_launcher);
  RUN_TEST(banner_maps_ranks_to_gpus);
}

static bool has_no_gpu(void) {
  return write_deck(GPU_PROBE) && run_lmp(1, text_of("-in '%s'", scratch("deck"))) == 0 &&
         strstr(screen(), NO_GPU_BANNER);
}

int main(int argc, char **argv) {
  static char lmp_path[4096], plugin_path[4096];
  if (argc < 5 || !realpath(argv[1], lmp_path) || !realpath(argv[2], plugin_path) ||
      !scratch_set(argv[4])) {
    (void)fprintf(stderr,
                  "usage, from the repository's root: %s LMP PLUGIN MPIEXEC SCRATCH_FOLDER "
                  "[-s SUITE] [-t TEST]\n",
                  argv[0]);
    return EXIT_USAGE;
  }
  launch_set_programs(lmp_path, plugin_path, argv[3]);
  if (device_is("gpu") && has_no_gpu()) {
    puts(NO_GPU_MESSAGE);
    return EXIT_SKIPPED;
  }
  argc -= 4;
  argv += 4;
  GREATEST_MAIN_BEGIN();
  RUN_SUITE(ranks);
  RUN_SUITE(placement);
  RUN_SUITE(partitions);
  GREATEST_MAIN_END();
}
