/* The pair style's tests inside LAMMPS, on any number of ranks. */
#include "library.h"
#include "support/session.h"

SUITE_EXTERN(trajectories);
SUITE_EXTERN(drop_in);
SUITE_EXTERN(neighbors);
SUITE_EXTERN(exclusions);
SUITE_EXTERN(list_users);
SUITE_EXTERN(bonds);
SUITE_EXTERN(types);
SUITE_EXTERN(identities);
SUITE_EXTERN(monte_carlo);
SUITE_EXTERN(message_passing);
SUITE_EXTERN(message_passing_fixtures);
SUITE_EXTERN(checkpoints);
SUITE_EXTERN(parameters);
SUITE_EXTERN(tensors);
SUITE_EXTERN(dplr);
SUITE_EXTERN(mesh);
SUITE_EXTERN(deviation);
SUITE_EXTERN(lifecycle);
SUITE_EXTERN(messages);
SUITE_EXTERN(paths);
SUITE_EXTERN(extremes);
SUITE_EXTERN(endurance);

GREATEST_MAIN_DEFS();

static bool has_no_gpu(void) {
  return session_run(GPU_PROBE) && strstr(session_text("log"), NO_GPU_BANNER);
}

static int run_suites(int argc, char **argv) {
  GREATEST_MAIN_BEGIN();
  RUN_SUITE(trajectories);
  RUN_SUITE(drop_in);
  RUN_SUITE(neighbors);
  RUN_SUITE(exclusions);
  RUN_SUITE(list_users);
  RUN_SUITE(bonds);
  RUN_SUITE(types);
  RUN_SUITE(identities);
  RUN_SUITE(monte_carlo);
  RUN_SUITE(message_passing);
  RUN_SUITE(message_passing_fixtures);
  RUN_SUITE(checkpoints);
  RUN_SUITE(parameters);
  RUN_SUITE(tensors);
  RUN_SUITE(dplr);
  RUN_SUITE(mesh);
  RUN_SUITE(deviation);
  RUN_SUITE(lifecycle);
  RUN_SUITE(messages);
  RUN_SUITE(paths);
  RUN_SUITE(extremes);
  if (greatest_info.suite_filter) RUN_SUITE(endurance); /* only if it is named */
  GREATEST_MAIN_END();
}

int main(int argc, char **argv) {
  if (argc < 3 || !scratch_set(argv[2])) {
    (void)fprintf(
        stderr,
        "usage, from the repository's root: %s PLUGIN SCRATCH_FOLDER [-s SUITE] [-t TEST]\n"
        "DPFORCE_DEVICE and DPFORCE_PRECISION choose the back end.\n",
        argv[0]);
    return EXIT_USAGE;
  }
  session_set_plugin(argv[1]);
  session_start();
  if (session_rank() != 0 && !freopen("/dev/null", "w", stdout)) return EXIT_FAILURE;
  const bool skip = device_is("gpu") && has_no_gpu();
  if (skip) puts(NO_GPU_MESSAGE);
  const int status = skip ? EXIT_SKIPPED : run_suites(argc - 2, argv + 2);
  (void)fflush(stdout);
  session_end();
  lammps_mpi_finalize();
  return status;
}
