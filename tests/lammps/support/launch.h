/* Runs the lmp program as workflows do: no deck loads the plugin. */
#ifndef TESTS_LAMMPS_LAUNCH_H
#define TESTS_LAMMPS_LAUNCH_H

#include "support/record.h"

/* The paths must outlast the runs. */
void launch_set_programs(const char *lmp, const char *plugin, const char *mpiexec);

/* These return the exit status. The second first removes the last run's outputs. */
int run_lmp_in(const char *environment, int ranks, const char *arguments);
int run_lmp(int ranks, const char *arguments);
void remove_outputs(void);
/* Not a hang. */
bool is_failure(int status);
/* All that the last run printed. */
const char *screen(void);

bool write_deck(const char *lines);
/* The arguments that run it, with the variable `out`. */
const char *own_deck(void);

/* Compares a scratch file and its deviation file with what DeePMD-kit wrote. */
greatest_test_res files_match(const char *reference, const char *name, double slack);

#endif
