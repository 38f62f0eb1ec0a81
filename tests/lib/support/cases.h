/* Cases that DeePMD-kit evaluated, as tests/fixtures/README.md describes them. */
#ifndef CASES_H
#define CASES_H

#include "support/outcome.h"

#define FIXTURES "tests/fixtures/"

typedef struct {
  dpf_model *model;
  sample cell;            /* with no ghosts */
  sample atoms;           /* with ghosts out to the cutoff and the skin */
  outcome deepmd;         /* for `cell` */
  double *tensor_weights; /* NULL for an energy model */
} test_case;

/* One of the fixtures. */
test_case load_case(const char *name);
/* Its model and types on a lattice, so that edges lie along every axis. It has no `deepmd`. */
test_case load_on_axes(const char *name);
typedef test_case case_loader(const char *name);
/* The cases of DPA-4 and DPA4C that differ in what is computed. NULL is last. */
extern const char *const dpa4_cases[];
/* Calls `run` with the name of each of the fixtures. */
void for_each_case(void (*run)(const char *name));

/* Tests the back end on a case of a dipole or polarizability model. */
greatest_test_res tensors_match_deepmd(const test_case *given);
/* Tests the back end against DeePMD-kit on each case in a folder, and prints the errors. */
void run_cases_in(const char *folder);

#endif
