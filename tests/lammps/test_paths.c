/* Files with awkward names, damaged files, and a disk that fills. */
#include <signal.h>
#include <stdint.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/session.h"

#define FOLDER "données d'été 水"

static bool copy_start(const char *from, const char *name, size_t most) {
  size_t size = 0;
  const char *bytes = read_file(from, &size);
  return session_rank() != 0 || write_file(scratch(name), bytes, size < most ? size : most);
}

static bool prepare_names(void) {
  if (session_rank() != 0) return true;
  (void)mkdir(scratch(FOLDER), 0777);
  (void)remove(scratch("link"));
  return copy_start(WATER, FOLDER "/modèle [1].pb", SIZE_MAX) &&
         copy_start(MODELS "water-1.pb", FOLDER "/modéle [1].pb", SIZE_MAX) &&
         copy_start(WATER, "two words", SIZE_MAX) &&
         symlink(FOLDER "/modèle [1].pb", scratch("link")) == 0;
}

TEST model_is_found(const char *name) {
  session_start();
  ASSERT(prepare_names());
  RUN(CELL "pair_style deepmd \"%s\"\npair_coeff * * O H\ninclude " PARTS "per_atom.in",
      scratch(name));
  ASSERT_AS_DEEPMD("frame", 1);
  PASS();
}

/* LAMMPS puts in a variable's value after it has dropped bytes from the line. */
TEST variables_keep_their_accents(void) {
  session_start();
  ASSERT(prepare_names());
  setenv("TEST_MODEL", text_of("\"%s\"", scratch(FOLDER "/modèle [1].pb")), 1);
  setenv("TEST_ROWS", text_of("\"%s\"", scratch(FOLDER "/écarts")), 1);
  RUN("variable model getenv TEST_MODEL\nvariable rows getenv TEST_ROWS\n" CELL
      "pair_style deepmd ${model} " WATER " out_file ${rows}\npair_coeff * *\ninclude " PARTS
      "per_atom.in");
  ASSERT_AS_DEEPMD("frame", 1);
  ASSERT_EQ(2, count_in(session_text(FOLDER "/écarts"), "\n"));
  PASS();
}

/* The two names differ only in the byte that LAMMPS drops. */
TEST ambiguous_name_is_refused(void) {
  session_start();
  ASSERT(copy_start(WATER, "à.pb", SIZE_MAX) && copy_start(WATER, "Š.pb", SIZE_MAX));
  ASSERT_REFUSED("pass the path with -var", CELL "pair_style deepmd %s", scratch("Š.pb"));
  PASS();
}

/* A rank that did not get the error would wait for ever in the run that follows. */
TEST damaged_file_stops_every_rank(const char *model, size_t size, const char *cause) {
  session_start();
  ASSERT(copy_start(model, "damaged", size));
  ASSERT_REFUSED(cause, CELL "pair_style deepmd " WATER " ${scratch}/damaged");
  ASSERT(strstr(session_error(), "/damaged: "));
  RUN(WATER_PAIR "include " PARTS "per_atom.in");
  ASSERT_AS_DEEPMD("frame", 1);
  PASS();
}

/* A limit on the size of files stands in for the disk. It is reached within the third row. */
TEST full_disk_stops_the_run_and_leaves_whole_rows(void) {
  if (session_rank_count() > 1) SKIPm("this ends all ranks");
  enum { LINE = 127 };
  session_start();
  RUN(CELL "pair_style deepmd " TWO_WATERS
           " out_freq 1 out_file ${out}.devi\npair_coeff * *\nrun 0\nlog none");
  struct rlimit usual;
  ASSERT_EQ(0, getrlimit(RLIMIT_FSIZE, &usual));
  (void)signal(SIGXFSZ, SIG_IGN);
  ASSERT_EQ(0, setrlimit(RLIMIT_FSIZE, &(struct rlimit){4 * LINE - 5, usual.rlim_max}));
  const bool ran = session_run("run 5");
  (void)setrlimit(RLIMIT_FSIZE, &usual);
  ASSERT_FALSE(ran);
  ASSERTm(session_error(), strstr(session_error(), "step 1: cannot write out_file"));
  session_end();
  ASSERT_EQ_FMT(3 * LINE, (int)strlen(read_file(scratch("out.devi"), NULL)), "%d");
  session_start();
  PASS();
}

SUITE(paths) {
  RUN_TEST1(model_is_found, "two words");
  RUN_TEST1(model_is_found, "link");
  RUN_TEST1(model_is_found, FOLDER "/modèle [1].pb");
  RUN_TEST(variables_keep_their_accents);
  RUN_TEST(ambiguous_name_is_refused);
  RUN_TESTp(damaged_file_stops_every_rank, WATER, 0, "empty");
  RUN_TESTp(damaged_file_stops_every_rank, MODELS "compressed.pb", 70000, "cut off");
  RUN_TESTp(damaged_file_stops_every_rank, MODELS "pth.pth", 7000, "cut off");
  RUN_TEST(full_disk_stops_the_run_and_leaves_whole_rows);
}
