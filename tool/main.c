/* The dpforce program's command line. */
#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "commands.h"

#define SEE_HELP "; see dpforce --help"

static const char help[] =
    "usage: dpforce info [--head NAME] [--json] MODEL\n"
    "       dpforce check [--head NAME] [--elements A,B,...] MODEL\n"
    "       dpforce test -m MODEL -s DATA [--plot FILE] ...\n"
    "       dpforce model-devi -m MODEL... -s DATA [-o FILE] ...\n"
    "       dpforce label -m MODEL -s DATA -o OUTPUT ...\n"
    "\n"
    "info        Describes a model, and says whether dpforce supports it.\n"
    "check       Runs it on a made-up frame, and prints each back end's error against the\n"
    "            reference, and its speed.\n"
    "test        Prints its errors against labeled data, and can draw parity plots.\n"
    "model-devi  Writes a committee's deviation on each frame.\n"
    "label       Writes frames with a model's energies, forces and virials.\n"
    "\n"
    "The last three have their own --help. For info and check:\n"
    "  --head NAME      the head of a multi-task checkpoint (default: $DPFORCE_HEAD)\n"
    "  --json           print one JSON object\n"
    "  --elements LIST  the frame's elements (default: the model's, up to the first 5)\n"
    "  -h, --help       print this help\n"
    "  --version        print the version\n"
    "\n"
    "The exit status is 0 on success, 1 if the model or the data is refused or the check\n"
    "fails, and 2 if the command line is wrong.\n";

int complain(int status, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  (void)fflush(stdout);
  (void)fputs("dpforce: ", stderr);
  (void)vfprintf(stderr, format, arguments);
  (void)fputc('\n', stderr);
  va_end(arguments);
  return status;
}

/* The only argument that can be wrong is the head. */
int complain_of_loading(dpf_status status, const dpf_error *error) {
  if (status != DPF_ERROR_ARGUMENT) return complain(EXIT_FAILURE, "%s", error->message);
  return complain(EXIT_USAGE, "%s; give --head NAME", error->message);
}

static int run_command(char **words, int count, const char *head, bool as_json,
                       const char *elements) {
  if (count == 0) return complain(EXIT_USAGE, "no command was given" SEE_HELP);
  if (is_python_command(words[0]))
    return complain(EXIT_USAGE, "%s must come before its options", words[0]);
  const bool info = strcmp(words[0], "info") == 0;
  if (!info && strcmp(words[0], "check") != 0)
    return complain(EXIT_USAGE, "'%s' is not a command" SEE_HELP, words[0]);
  if (count != 2) return complain(EXIT_USAGE, "%s takes one model" SEE_HELP, words[0]);
  if (info ? elements != NULL : as_json)
    return complain(EXIT_USAGE, "%s does not take %s" SEE_HELP, words[0],
                    info ? "--elements" : "--json");
  const dpf_load_options source = {
      .path = words[1], .head = head && head[0] ? head : NULL, .allow_long_range = true};
  return info ? info_command(&source, as_json) : check_command(&source, elements);
}

static int run(int argc, char **argv) {
  static const struct option options[] = {
      {"json", no_argument, NULL, 'j'},       {"elements", required_argument, NULL, 'e'},
      {"head", required_argument, NULL, 'H'}, {"help", no_argument, NULL, 'h'},
      {"version", no_argument, NULL, 'v'},    {0}};
  bool as_json = false;
  const char *elements = NULL, *head = getenv("DPFORCE_HEAD");
  for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
    if (option == '?') return EXIT_USAGE; /* getopt_long has said why */
    if (option == 'j') as_json = true;
    if (option == 'e') elements = optarg;
    if (option == 'H') head = optarg;
    if (option == 'h' || option == 'v') {
      (void)fputs(option == 'h' ? help : "dpforce " DPFORCE_VERSION "\n", stdout);
      return EXIT_SUCCESS;
    }
  }
  return run_command(argv + optind, argc - optind, head, as_json, elements);
}

int main(int argc, char **argv) {
  if (argc > 1 && is_python_command(argv[1])) return run_python_command(argc, argv);
  const int status = run(argc, argv);
  if (fflush(stdout) != 0 || ferror(stdout))
    return complain(EXIT_FAILURE, "the output could not be written");
  return status;
}
