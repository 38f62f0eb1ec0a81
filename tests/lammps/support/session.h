/* One LAMMPS instance at a time, driven through its C interface. Every rank makes the same calls
 * and reads the same files, so all reach the same verdict. */
#ifndef TESTS_LAMMPS_SESSION_H
#define TESTS_LAMMPS_SESSION_H

#include "support/record.h"

void session_set_plugin(const char *path);
const char *session_plugin(void);
/* Ends the last instance and starts one with the plugin loaded. Its variable `scratch` names the
 * scratch folder, and `out` the file "out" there. That and "out.devi" are removed. */
void session_start(void);
void session_end(void);
void *session_lammps(void);
int session_rank(void);
int session_rank_count(void);
/* A teardown for tests that set DPFORCE_NEIGHBORS. */
void session_forget_neighbor_source(void *unused);

/* Runs lines of a deck. On failure, session_error() holds LAMMPS's message. */
PRINTF_LIKE(1) bool session_run(const char *format, ...);
const char *session_error(void);
/* The value of an equal-style formula, or NaN. */
double session_value(const char *formula);
/* A file in the scratch folder, such as "log", with all that has been written so far. */
const char *session_text(const char *name);
const record *session_record(const char *name);

/* Runs lines of a deck, with every rank's stderr going to the scratch file "stderr". */
bool session_run_capturing_stderr(const char *lines);

#define CELL "include " PARTS "cell.in\n"
#define RECORD "include " PARTS "record.in\n"
#define WATER_PAIR "pair_style deepmd " WATER "\npair_coeff * * O H\n"
#define DPA3_PAIR "pair_style deepmd " DPA3 "\npair_coeff * * O H\n"
#define MANY_BODY_FILE PARTS "many_body.sw"

#define RUN(...) ASSERTm(session_error(), session_run(__VA_ARGS__))
#define ASSERT_REFUSED(cause, ...)                            \
  do {                                                        \
    ASSERT_FALSEm(cause, session_run(__VA_ARGS__));           \
    ASSERTm(session_error(), strstr(session_error(), cause)); \
  } while (0)
#define ASSERT_LOGGED(text) ASSERTm(text, strstr(session_text("log"), text))
/* These compare the files "out" and "out.devi" with what DeePMD-kit wrote for a deck. */
#define ASSERT_AS_DEEPMD(deck, slack) \
  ASSERT_NO(differs_from_reference(text_of("%s.txt", deck), session_text("out"), slack))
#define ASSERT_ROWS_AS_DEEPMD(deck, slack) \
  ASSERT_NO(differs_from_reference(text_of("%s.txt.devi", deck), session_text("out.devi"), slack))

#endif
