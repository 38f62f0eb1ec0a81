/* What needs the lmp program itself: partitions, and failures that end all ranks. */
#include <sys/wait.h>

#include "placement.h"
#include "record.h"

#define TIMED_OUT 124 /* the status of timeout(1) */

static const char *lmp, *plugin, *mpiexec;

GREATEST_MAIN_DEFS();

static const char *screen(void) { return read_file(scratch("screen"), NULL); }

/* Returns the exit status. */
static int shell(const char *command) {
  const int status = system(text_of("(%s) >'%s' 2>&1", command, scratch("screen")));
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

/* As workflows run it: no deck loads the plugin. */
static int run_lmp(int ranks, const char *arguments) {
  const char *launcher = ranks > 1 ? text_of("'%s' -n %d", mpiexec, ranks) : "";
  return shell(text_of("rm -f '%s'*; LAMMPS_PLUGIN_PATH='%s' timeout 120 %s '%s' -log none %s",
                       scratch("out"), folder_of(plugin), launcher, lmp, arguments));
}

static bool write_deck(const char *lines) {
  return write_file(scratch("deck"), lines, strlen(lines));
}

TEST files_match(const char *reference, const char *name, double slack) {
  for (const char *const *suffix = (const char *[]){"", ".devi", NULL}; *suffix; suffix++)
    ASSERT_NO(differs_from_reference(text_of("%s%s", reference, *suffix),
                                     read_file(scratch(text_of("%s%s", name, *suffix)), NULL),
                                     slack));
  PASS();
}

TEST replicas_match_deepmd(const char *deck) {
  ASSERT_EQm(screen(), 0,
             run_lmp(3, text_of("-partition 3x1 -pscreen none -in " DECKS "partitions/%s.in "
                                "-var prefix '%s'",
                                deck, scratch("out"))));
  for (int replica = 1; replica <= 3; replica++)
    CHECK_CALL(files_match(text_of("%s-%d.txt", deck, replica), text_of("out-%d.txt", replica),
                           TRAJECTORY_SLACK));
  PASS();
}

/* They load different models, and different numbers of them. */
TEST partitions_keep_their_own_models(void) {
  ASSERT(
      write_deck("variable deck world scaled parameters\nvariable out index ${prefix}-${deck}\n"
                 "include " DECKS "${deck}.in\n"));
  ASSERT_EQm(screen(), 0,
             run_lmp(3, text_of("-partition 1 2 -pscreen none -in '%s' -var prefix '%s'",
                                scratch("deck"), scratch("out"))));
  CHECK_CALL(files_match("scaled.txt", "out-scaled", 1));
  CHECK_CALL(files_match("parameters.txt", "out-parameters", 1));
  PASS();
}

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
  const int status = run_lmp(2, text_of("-in '%s' -var out '%s'", scratch("deck"), scratch("out")));
  ASSERTm(screen(), status != 0 && status != TIMED_OUT);
  ASSERTm(screen(), strstr(screen(), text_of("dpforce, step %d: ", step)));
  ASSERTm(screen(), strstr(screen(), "coincides with another atom"));
  const char *rows = read_file(scratch("out"), NULL);
  ASSERT_EQ_FMT(1 + 1 + step / 2, count_in(rows, "\n"), "%d");
  ASSERT_EQ_FMT(infinite_columns, count_in(rows, " inf"), "%d");
  PASS();
}

SUITE(ranks) {
  RUN_TEST1(replicas_match_deepmd, "pimd");
  RUN_TEST1(replicas_match_deepmd, "neb");
  RUN_TEST(partitions_keep_their_own_models);
  RUN_TESTp(failure_on_one_rank_ends_all, 3, 0);
  RUN_TESTp(failure_on_one_rank_ends_all, 4, 6);
}

TEST node_rank_comes_from_the_launcher(void) {
  static const char *const variables[] = {"SLURM_LOCALID", "MPI_LOCALRANKID",
                                          "OMPI_COMM_WORLD_LOCAL_RANK"};
  for (int k = 0; k < COUNT(variables); k++) unsetenv(variables[k]);
  int ranks[COUNT(variables) + 2] = {dpp_node_rank(11)};
  for (int k = 0; k < COUNT(variables); k++) {
    setenv(variables[k], text_of("%d", k + 1), 1);
    ranks[k + 1] = dpp_node_rank(11);
  }
  setenv(variables[2], "x", 1);
  ranks[4] = dpp_node_rank(11);
  for (int k = 0; k < COUNT(variables); k++) unsetenv(variables[k]);
  ASSERT_MEM_EQ(((int[]){11, 1, 2, 3, 2}), ranks, sizeof ranks);
  PASS();
}

SUITE(placement) { RUN_TEST(node_rank_comes_from_the_launcher); }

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
  lmp = lmp_path;
  plugin = plugin_path;
  mpiexec = argv[3];
  if (device_is("gpu") && has_no_gpu()) {
    puts(NO_GPU_MESSAGE);
    return EXIT_SKIPPED;
  }
  argc -= 4;
  argv += 4;
  GREATEST_MAIN_BEGIN();
  RUN_SUITE(ranks);
  RUN_SUITE(placement);
  GREATEST_MAIN_END();
}
