/* The tool's commands. Each prints its answer and returns the exit status. */
#ifndef TOOL_COMMANDS_H
#define TOOL_COMMANDS_H

#include "dpforce.h"

enum { EXIT_USAGE = 2 };

int info_command(const dpf_load_options *source, bool as_json);
/* `elements` has commas between, or is NULL. */
int check_command(const dpf_load_options *source, const char *elements);

bool is_python_command(const char *word);
/* Returns only if Python cannot be started. */
int run_python_command(int argc, char **argv);

/* Prints a line on stderr, and returns `status`. */
__attribute__((format(printf, 2, 3))) int complain(int status, const char *format, ...);
int complain_of_loading(dpf_status status, const dpf_error *error);

#endif
