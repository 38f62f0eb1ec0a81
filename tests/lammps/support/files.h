/* The scratch folder, and text files. The tests run from the repository's root. */
#ifndef TESTS_LAMMPS_FILES_H
#define TESTS_LAMMPS_FILES_H

#include <stdbool.h>
#include <stddef.h>

#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

#define EXIT_USAGE 2
#define EXIT_SKIPPED 77

#define MODELS "tests/fixtures/models/"
#define WATER MODELS "water-0.pb"
#define TWO_WATERS WATER " " MODELS "water-1.pb"
#define DPA3 MODELS "dpa3.pt"
#define DPA2 MODELS "dpa2.pt"
#define OWN_MODELS "tests/lammps/models/"
#define DECKS "tests/lammps/decks/"
#define PARTS "tests/lammps/parts/"
#define REFERENCES "tests/lammps/references/"

/* `auto` takes the CPU only where there is no GPU. One that cannot be used fails the tests. */
#define GPU_PROBE \
  "include " PARTS "cell.in\npair_style deepmd " WATER " device auto\npair_coeff * *\n"
#define NO_GPU_BANNER "dpforce device: CPU"
#define NO_GPU_MESSAGE "Skipped: there is no GPU, or this build has no CUDA."

/* The result lasts until many more calls have been made. */
PRINTF_LIKE(1) const char *text_of(const char *format, ...);
int count_in(const char *text, const char *part);
const char *folder_of(const char *path);

/* Creates the folder if need be. */
bool scratch_set(const char *folder);
const char *scratch(const char *name);

/* The file's bytes and a zero, or "" if it cannot be read. They last through three more calls. */
char *read_file(const char *path, size_t *size);
/* Like strstr, but past zeros. `from` may be NULL. */
char *find_bytes(char *from, const char *end, const char *part);
bool write_file(const char *path, const char *bytes, size_t size);
/* Copies a model with its last layer made so large that no force is finite. */
bool write_overflowing_model(const char *from, const char *to);

#endif
