#include "support/launch.h"

#include <sys/wait.h>

#define TIMED_OUT 124 /* the status of timeout(1) */

static const char *lmp, *plugin, *mpiexec;

void launch_set_programs(const char *lmp_path, const char *plugin_path, const char *mpiexec_path) {
  lmp = lmp_path;
  plugin = plugin_path;
  mpiexec = mpiexec_path;
}

const char *screen(void) { return read_file(scratch("screen"), NULL); }

/* Returns the exit status. */
static int shell(const char *command) {
  const int status = system(text_of("(%s) >'%s' 2>&1", command, scratch("screen")));
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

int run_lmp_in(const char *environment, int ranks, const char *arguments) {
  const char *launcher = ranks > 1 ? text_of("'%s' -n %d", mpiexec, ranks) : "";
  return shell(text_of("timeout 120 env %s LAMMPS_PLUGIN_PATH='%s' %s '%s' -log none %s",
                       environment, folder_of(plugin), launcher, lmp, arguments));
}

void remove_outputs(void) { (void)shell(text_of("rm -f '%s'*", scratch("out"))); }

int run_lmp(int ranks, const char *arguments) {
  remove_outputs();
  return run_lmp_in("", ranks, arguments);
}

const char *own_deck(void) {
  return text_of("-in '%s' -var out '%s'", scratch("deck"), scratch("out"));
}

bool is_failure(int status) { return status != 0 && status != TIMED_OUT; }

bool write_deck(const char *lines) { return write_file(scratch("deck"), lines, strlen(lines)); }

greatest_test_res files_match(const char *reference, const char *name, double slack) {
  for (const char *const *suffix = (const char *[]){"", ".devi", NULL}; *suffix; suffix++)
    ASSERT_NO(differs_from_reference(text_of("%s%s", reference, *suffix),
                                     read_file(scratch(text_of("%s%s", name, *suffix)), NULL),
                                     slack));
  PASS();
}
