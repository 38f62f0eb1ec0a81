/* Jobs with several partitions, each alone on the device or all in batches. */
#include <math.h>

#include "support/launch.h"

#define BY_DEFAULT "DPFORCE_BATCH_PARTITIONS="
#define ALONE "DPFORCE_BATCH_PARTITIONS=0"
#define IN_BATCHES "DPFORCE_BATCH_PARTITIONS=1"

/* Each partition's screen goes to the scratch file out.screen.N, from 0. */
static int run_partitions(const char *way, int ranks, const char *sizes, const char *deck) {
  remove_outputs();
  return run_lmp_in(way, ranks,
                    text_of("-partition %s -pscreen '%s' -in '%s' -var prefix '%s'", sizes,
                            scratch("out.screen"), deck, scratch("out")));
}

static const char *screen_of(int partition) {
  return read_file(scratch(text_of("out.screen.%d", partition)), NULL);
}

#define ASSERT_SHOWN(partition, words) \
  ASSERTm(screen_of(partition), strstr(screen_of(partition), words))

TEST replicas_match_deepmd(const char *way, const char *deck) {
  ASSERT_EQm(screen(), 0, run_partitions(way, 3, "3x1", text_of(DECKS "partitions/%s.in", deck)));
  for (int replica = 1; replica <= 3; replica++) {
    CHECK_CALL(files_match(text_of("%s-%d.txt", deck, replica), text_of("out-%d.txt", replica),
                           TRAJECTORY_SLACK));
    if (strcmp(way, IN_BATCHES) == 0) ASSERT_SHOWN(replica - 1, " of 3 partitions on average");
  }
  PASS();
}

/* They load different models, and different numbers of them. One has two ranks. */
TEST partitions_keep_their_own_models(const char *way) {
  ASSERT(
      write_deck("variable deck world scaled parameters\nvariable out index ${prefix}-${deck}\n"
                 "include " DECKS "${deck}.in\n"));
  ASSERT_EQm(screen(), 0, run_partitions(way, 3, "1 2", scratch("deck")));
  CHECK_CALL(files_match("scaled.txt", "out-scaled", 1));
  CHECK_CALL(files_match("parameters.txt", "out-parameters", 1));
  PASS();
}

/* As many as an NEB run has. On a machine with one GPU, they all share it. */
TEST eleven_replicas_run_side_by_side(const char *way) {
  ASSERT(write_deck(
      "variable replica world 1 2 3 4 5 6 7 8 9 10 11\nvariable out index ${prefix}-${replica}\n"
      "include " DECKS "frame.in\n"));
  ASSERT_EQm(screen(), 0, run_partitions(way, 11, "11x1", scratch("deck")));
  for (int replica = 1; replica <= 11; replica++)
    CHECK_CALL(files_match("frame.txt", text_of("out-%d", replica), 1));
  PASS();
}

#define BEADS                                                                         \
  "variable triclinic index 0\ninclude " PARTS                                        \
  "cell.in\nvelocity all create 300 1\ntimestep 0.0005\npair_style deepmd ${model} "  \
  "${options}\npair_coeff * * ${elements}\nfix beads all pimd/langevin ensemble nve " \
  "temp 300\n"

/* The beads keep in step, so all are there at once. */
TEST only_like_partitions_share_batches(void) {
  ASSERT(write_deck("variable model world " WATER " " WATER " " WATER " " WATER " " MODELS
                    "water-1.pb\nvariable elements world 'O H' '' 'H O' '' ''\n"
                    "variable options world '' '' '' 'precision mixed' ''\n" BEADS "run 3\n"));
  ASSERT_EQm(screen(), 0, run_partitions(IN_BATCHES, 5, "5x1", scratch("deck")));
  for (int partition = 0; partition < 5; partition++) {
    ASSERT_SHOWN(partition, "4 of 4 force calls went in batches");
    ASSERT_SHOWN(partition, partition < 2 ? " of 2 partitions" : " of 1 partitions");
  }
  PASS();
}

/* All have joined by the second run. The last bead has no like. */
TEST by_default_only_a_shared_gpu_takes_batches(void) {
  ASSERT(write_deck("variable elements world 'O H' 'O H' 'H O'\nvariable options index ''\n" BEADS
                    "run 1\nrun 3\n"));
  ASSERT_EQm(screen(), 0, run_partitions(BY_DEFAULT, 3, "3x1", scratch("deck")));
  for (int bead = 0; bead < 3; bead++)
    if (device_is("gpu") && bead < 2) ASSERT_SHOWN(bead, "4 of 4 force calls went in batches");
    else ASSERT_EQ(0, count_in(screen_of(bead), "in batches"));
  PASS();
}

/* The decks take different numbers of steps and runs, and one partition never loads a model. */
TEST partitions_out_of_step_match_deepmd(void) {
  static const char *const decks[] = {"frame", "nve", "npt", "minimize", "nve"};
  ASSERT(write_deck(
      "variable n world 0 1 2 3 4 5\nvariable deck world frame nve npt minimize nve none\n"
      "variable out index ${prefix}-${n}\n"
      "if '${deck} != none' then 'include " DECKS "${deck}.in'\n"));
  ASSERT_EQm(screen(), 0, run_partitions(IN_BATCHES, 6, "6x1", scratch("deck")));
  for (int d = 0; d < COUNT(decks); d++)
    CHECK_CALL(files_match(text_of("%s.txt", decks[d]), text_of("out-%d", d), TRAJECTORY_SLACK));
  PASS();
}

/* In the middle bead, atom 2 is put at this distance from atom 1. */
static int run_with_pair_at(double distance) {
  if (!write_deck(text_of("variable bead world 0 1 2\nvariable options index ''\n"
                          "variable elements index ''\n" BEADS
                          "run 2\nif '${bead} == 1' then 'set atom 2 x $(x[1]+%g) y $(y[1]) z "
                          "$(z[1])'\nrun 0\n",
                          distance)))
    return -1;
  return run_partitions(IN_BATCHES, 3, "3x1", scratch("deck"));
}

TEST a_close_pair_is_told_only_in_its_partition(void) {
  ASSERT_EQm(screen(), 0, run_with_pair_at(0.4));
  for (int bead = 0; bead < 3; bead++)
    ASSERT_EQ(bead == 1, count_in(screen_of(bead), "atoms 1 and 2 were 0.4 A apart"));
  PASS();
}

TEST a_failure_is_told_only_in_its_partition(void) {
  const int status = run_with_pair_at(0);
  ASSERTm(screen(), is_failure(status));
  for (int bead = 0; bead < 3; bead++)
    ASSERT_EQ(bead == 1, count_in(screen_of(bead), "coincides with another atom"));
  PASS();
}

/* The deck's last run sets the variable `result`, which is a pressure. */
TEST batches_change_no_pressure(const char *commands) {
  ASSERT(write_deck(text_of("%s\nprint ${result} file ${prefix}.txt\n", commands)));
  double pressures[2];
  for (int batched = 0; batched < 2; batched++) {
    ASSERT_EQm(screen(), 0,
               run_partitions(batched ? IN_BATCHES : ALONE, 1, "1x1", scratch("deck")));
    pressures[batched] = strtod(read_file(scratch("out.txt"), NULL), NULL);
  }
  ASSERT(fabs(pressures[0]) > 1);
  ASSERT_NEAR(pressures[0], pressures[1], 1e-6 * fabs(pressures[0]));
  PASS();
}

SUITE(partitions) {
  static const char *const unbatched[] = {
      ("include " PARTS "cell.in\npair_style deepmd " WATER
       "\npair_coeff * *\nfix strain all numdiff/virial 1 1e-3\n"
       "variable result equal f_strain[1]\nminimize 0 0 1 10"),
      ("include " PARTS
       "cell.in\nvariable weight atom id/24\npair_style hybrid/scaled v_weight deepmd " WATER
       " 1 soft 2\npair_coeff * * deepmd\npair_coeff * * soft 0.1\n"
       "variable result equal c_virial[1]\nrun 0"),
      ("include " PARTS "cell.in\npair_style deepmd " WATER
       "\npair_coeff * *\ngroup some id 1:9\natom_modify first some\ncomm_modify group some\n"
       "variable result equal c_virial[1]\nrun 0"),
      ("variable cells index 3\ninclude " PARTS "ties.in\nvariable result equal pxx\nrun 0")};
  for (const char *const *way = (const char *[]){ALONE, IN_BATCHES, NULL}; *way; way++) {
    RUN_TESTp(replicas_match_deepmd, *way, "pimd");
    RUN_TESTp(replicas_match_deepmd, *way, "neb");
    RUN_TESTp(partitions_keep_their_own_models, *way);
    RUN_TESTp(eleven_replicas_run_side_by_side, *way);
  }
  RUN_TEST(only_like_partitions_share_batches);
  RUN_TEST(by_default_only_a_shared_gpu_takes_batches);
  RUN_TEST(partitions_out_of_step_match_deepmd);
  for (int k = 0; k < COUNT(unbatched); k++) RUN_TEST1(batches_change_no_pressure, unbatched[k]);
  RUN_TEST(a_close_pair_is_told_only_in_its_partition);
  RUN_TEST(a_failure_is_told_only_in_its_partition);
}
