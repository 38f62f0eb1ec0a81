/* What every test program shares. Each is run from the repository's root as
 *
 *     PROGRAM [reference|cpu|gpu double|mixed] [greatest's options]
 *
 * and defines the suite `tests`. The support code ends the program if it cannot set a test up. */
#ifndef HARNESS_H
#define HARNESS_H

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "dpforce.h"
#include "greatest.h"

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

SUITE_EXTERN(tests);

/* Runs a test that takes a name, and shows the name. */
#define RUN_NAMED(test, name) \
  do {                        \
    printf("\n%s ", name);    \
    RUN_TEST1(test, name);    \
  } while (0)

/* From the command line. */
extern dpf_device tested_device;
extern dpf_precision tested_precision;

__attribute__((format(printf, 1, 2))) _Noreturn void give_up(const char *format, ...);

/* Has `release` called on the object when the running test ends, latest first. */
void *own(void *object, void (*release)(void *));
/* These last until the running test ends. */
void *zeros(size_t count, size_t size);
void *copy_of(const void *items, size_t count, size_t size);
__attribute__((format(printf, 1, 2))) char *text(const char *format, ...);

/* Each test gets the same sequence. */
double random_between(double low, double high);
int *random_order(int count);

/* Checks that say what differs. NaN fails. */
bool is_near(double expected, double got, double limit);
bool failed_with(dpf_status expected, const char *words, dpf_status got, const dpf_error *error);
bool succeeded(dpf_status status, const dpf_error *error);

#endif
