/* Tables of numbers that decks write, and how closely they must agree. */
#ifndef TESTS_LAMMPS_RECORD_H
#define TESTS_LAMMPS_RECORD_H

#include <stdbool.h>

#include "greatest.h"
#include "support/files.h"

/* Errors grow along a trajectory of some tens of steps; this is the factor allowed for that. */
#define TRAJECTORY_SLACK 10

/* The documented accuracy of DPFORCE_DEVICE and DPFORCE_PRECISION against DeePMD-kit. */
double force_tolerance(void);  /* eV/A */
double energy_tolerance(void); /* eV per atom */
bool precision_is_mixed(void);
bool device_is(const char *name);

/* A line of words names the columns of the lines of numbers below it. The last name also stands for
 * any further columns. */
typedef struct {
  int count;
  struct {
    char name[24];
    double value;
  } entries[4096];
} record;

/* Empty if the text does not fit. It lasts through three more calls. */
const record *record_parse(const char *text);
/* A file that DeePMD-kit wrote, by its name in references/. */
const record *reference_record(const char *name);
int record_count(const record *table, const char *name);
/* The value in that column's nth row, from 0; NaN if there is none. */
double record_value(const record *table, const char *name, int nth);
double record_sum(const record *table, const char *name);

/* These return NULL if all is well, and otherwise what is wrong. NaN is never well. */
const char *numbers_differ(const char *name, double expected, double actual, double tolerance);
/* "energy" has the energy tolerance; all else has the force tolerance, relative above 1. */
const char *records_differ(const record *expected, const record *actual, double slack);
/* A deviation file must also have the same layout, and be empty if there is no reference. */
const char *differs_from_reference(const char *name, const char *text, double slack);

#define ASSERT_NO(problem)              \
  do {                                  \
    const char *found_here = (problem); \
    if (found_here) FAILm(found_here);  \
  } while (0)
#define ASSERT_NEAR(expected, actual, tolerance) \
  ASSERT_NO(numbers_differ(#actual, expected, actual, tolerance))

#endif
