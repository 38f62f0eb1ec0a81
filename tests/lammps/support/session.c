#include "support/session.h"

#include <fcntl.h>
#include <math.h>
#include <stdarg.h>
#include <unistd.h>

#include "library.h"

static const char *plugin;
static void *lammps;
static char last_error[2048];

void session_set_plugin(const char *path) { plugin = path; }
const char *session_plugin(void) { return plugin; }
void *session_lammps(void) { return lammps; }
int session_rank(void) { return lammps_extract_setting(lammps, "world_rank"); }
int session_rank_count(void) { return lammps_extract_setting(lammps, "world_size"); }
const char *session_error(void) { return last_error; }

static void wait_for_all_ranks(void) {
#ifdef LAMMPS_LIB_MPI
  MPI_Barrier(MPI_COMM_WORLD);
#endif
}

static void remove_together(const char *name) {
  if (session_rank() == 0) (void)remove(scratch(name));
  wait_for_all_ranks();
}

void session_end(void) {
  if (lammps) lammps_close(lammps);
  lammps = NULL;
}

void session_start(void) {
  session_end();
  const char *arguments[] = {"lmp",        "-nocite", "-screen",      "none",        "-echo",
                             "none",       "-log",    scratch("log"), "-var",        "scratch",
                             scratch("."), "-var",    "out",          scratch("out")};
  lammps = lammps_open_no_mpi(COUNT(arguments), (char **)arguments, NULL);
  remove_together("out");
  remove_together("out.devi");
  /* If this fails, so does the test's first pair_style. */
  (void)session_run("plugin load \"%s\"", plugin);
}

void session_forget_neighbor_source(void *unused) {
  (void)unused;
  unsetenv("DPFORCE_NEIGHBORS");
}

static bool succeeded(void) {
  return lammps_get_last_error_message(lammps, last_error, sizeof last_error) == 0;
}

bool session_run(const char *format, ...) {
  char lines[4096];
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(lines, sizeof lines, format, arguments);
  va_end(arguments);
  lammps_commands_string(lammps, lines);
  return succeeded();
}

double session_value(const char *formula) {
  if (!session_run("variable session_value equal \"%s\"", formula)) return NAN;
  double *result = lammps_extract_variable(lammps, "session_value", NULL);
  const double value = succeeded() && result ? *result : NAN;
  lammps_free(result);
  return value;
}

const char *session_text(const char *name) {
  lammps_flush_buffers(lammps);
  wait_for_all_ranks();
  const char *text = read_file(scratch(name), NULL);
  wait_for_all_ranks();
  return text;
}

const record *session_record(const char *name) { return record_parse(session_text(name)); }

bool session_run_capturing_stderr(const char *lines) {
  remove_together("stderr");
  const int terminal = dup(STDERR_FILENO);
  const int file = open(scratch("stderr"), O_WRONLY | O_CREAT | O_APPEND, 0666);
  if (terminal < 0 || file < 0) abort();
  dup2(file, STDERR_FILENO);
  const bool ok = session_run("%s", lines);
  dup2(terminal, STDERR_FILENO);
  close(file);
  close(terminal);
  return ok;
}
