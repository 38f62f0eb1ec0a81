/* Heads, charge_spin, and how a large checkpoint reaches the ranks. */
#include <sys/resource.h>
#include <unistd.h>

#include "support/session.h"

#define HEADS MODELS "pt-heads.pt"
#define CHARGED OWN_MODELS "charged.pt"
#define HEAD_DECK(model) "variable liquid_head index \"" model "\"\ninclude " DECKS "head.in"

static void forget_head(void *unused) {
  (void)unused;
  unsetenv("DPFORCE_HEAD");
}

/* A launcher may give the variable to rank 0 alone. Melt is another name for Liquid. */
TEST head_matches_deepmd(const char *variable, const char *deck) {
  session_start();
  if (session_rank() == 0) setenv("DPFORCE_HEAD", variable, 1);
  RUN("%s", deck);
  ASSERT_AS_DEEPMD("head", 1);
  ASSERT_LOGGED(", head Liquid, precision");
  PASS();
}

TEST head_serves_a_whole_committee(void) {
  session_start();
  RUN(HEAD_DECK(HEADS " " HEADS " " MODELS "krypton.pt head Liquid out_file %s"),
      scratch("out.devi"));
  ASSERT_AS_DEEPMD("head", 1);
  ASSERT_EQ(2, count_in(session_text("log"), ", head Liquid, "));
  PASS();
}

TEST variable_leaves_other_models_alone(void) {
  setenv("DPFORCE_HEAD", "Liquid", 1);
  session_start();
  RUN(CELL WATER_PAIR);
  ASSERT_FALSE(strstr(session_text("log"), ", head "));
  PASS();
}

TEST charge_spin_matches_deepmd(const char *deck, const char *banner) {
  session_start();
  RUN("include " DECKS "%s.in", deck);
  ASSERT_AS_DEEPMD(deck, 1);
  ASSERT_LOGGED(banner);
  PASS();
}

TEST charge_spin_reaches_the_members_that_take_it(void) {
  const char *deviations[2];
  for (int k = 0; k < 2; k++) {
    session_start();
    RUN(CELL "pair_style deepmd " WATER " " CHARGED
             " charge_spin %s out_file ${out}.devi\n"
             "pair_coeff * *\nrun 0",
        k ? "-2 3" : "");
    deviations[k] = text_of("%s", session_text("out.devi"));
  }
  ASSERT(strcmp(deviations[0], deviations[1]) != 0);
  PASS();
}

TEST bad_choices_are_named(void) {
  static const struct {
    const char *arguments, *cause;
  } cases[] = {
      {HEADS " head", "head needs a value"},
      {HEADS " head Gas", "it has no head 'Gas'; its heads are Solid Liquid (use head NAME)"},
      {WATER " head Liquid", "head is given, but no model is a multi-task checkpoint"},
      {DPA3 " charge_spin 0 1", "charge_spin is given, but the model takes no charge_spin"},
      {CHARGED " charge_spin 1", "takes 2 charge_spin value(s), but charge_spin gives 1"},
      {CHARGED " charge_spin 1 two", "'two' after charge_spin"},
      {CHARGED " charge_spin 0.5 1\npair_coeff * *\nrun 0", "charge_spin is 0.5 1, not a whole"},
  };
  session_start();
  RUN(CELL);
  for (int k = 0; k < COUNT(cases); k++)
    ASSERT_REFUSED(cases[k].cause, "pair_style deepmd %s", cases[k].arguments);
  PASS();
}

/* A hole stands for the optimizer's state. The zip's last records follow it once more. */
static bool write_large_checkpoint(long hole_bytes) {
  enum { END_RECORDS = 56 + 20 + 22 };
  size_t size = 0;
  const char *bytes = read_file(HEADS, &size);
  FILE *file = fopen(scratch("large.pt"), "wb");
  if (!file) return false;
  const bool ok = fwrite(bytes, size, 1, file) == 1 && fseek(file, hole_bytes, SEEK_CUR) == 0 &&
                  fwrite(bytes + size - END_RECORDS, END_RECORDS, 1, file) == 1;
  return fclose(file) == 0 && ok;
}

static long peak_kilobytes(void) {
  struct rusage usage;
  return getrusage(RUSAGE_SELF, &usage) == 0 ? usage.ru_maxrss : -1;
}

TEST large_checkpoint_takes_no_memory(void) {
  session_start();
  ASSERT(session_rank() != 0 || write_large_checkpoint(1000L << 20));
  const long before = peak_kilobytes();
  RUN(HEAD_DECK("'%s' head Liquid") "\nshell rm ${scratch}/large.pt", scratch("large.pt"));
  ASSERT_AS_DEEPMD("head", 1);
  ASSERT(before > 0 && peak_kilobytes() - before < 200L << 10);
  PASS();
}

/* As on a disk that only one node has. */
TEST large_checkpoint_reaches_ranks_that_lack_it(void) {
  char root[4096];
  session_start();
  RUN(HEAD_DECK(HEADS " head Solid") "\nshell rm ${out}");
  ASSERT(getcwd(root, sizeof root));
  ASSERT(session_rank() != 0 || (write_large_checkpoint(20L << 20) && chdir(scratch(".")) == 0));
  const bool loaded = session_run("pair_style deepmd large.pt head Liquid\nshell rm large.pt");
  ASSERTm(session_error(), chdir(root) == 0 && loaded);
  RUN("pair_coeff * * Kr Kr\nrun 0\n" RECORD);
  ASSERT_AS_DEEPMD("head", 1);
  PASS();
}

SUITE(checkpoints) {
  SET_TEARDOWN(forget_head, NULL);
  RUN_TESTp(head_matches_deepmd, "", HEAD_DECK(HEADS " head Melt"));
  RUN_TESTp(head_matches_deepmd, "Liquid", HEAD_DECK(HEADS));
  RUN_TESTp(head_matches_deepmd, "Solid", HEAD_DECK(HEADS " head Liquid"));
  RUN_TEST(head_serves_a_whole_committee);
  RUN_TEST(variable_leaves_other_models_alone);
  RUN_TESTp(charge_spin_matches_deepmd, "charge_spin", ", charge_spin 0 1, ");
  RUN_TESTp(charge_spin_matches_deepmd, "charge_spin_given", ", charge_spin -2 3, ");
  RUN_TEST(charge_spin_reaches_the_members_that_take_it);
  RUN_TEST(bad_choices_are_named);
  RUN_TEST(large_checkpoint_takes_no_memory);
  RUN_TEST(large_checkpoint_reaches_ranks_that_lack_it);
}
