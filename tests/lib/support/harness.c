#include "support/harness.h"

#include <stdarg.h>
#include <stdlib.h>

#include "backend/backend.h"

enum { EXIT_SKIPPED = 77 };

GREATEST_MAIN_DEFS();

dpf_device tested_device = DPF_DEVICE_REFERENCE;
dpf_precision tested_precision = DPF_PRECISION_DOUBLE;

typedef struct owned {
  void *object;
  void (*release)(void *);
  struct owned *earlier;
} owned;

static owned *latest;
static uint64_t random_state;

void give_up(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  printf("\nFAIL: ");
  vprintf(format, arguments);
  printf("\n");
  va_end(arguments);
  exit(EXIT_FAILURE);
}

void *own(void *object, void (*release)(void *)) {
  owned *entry = malloc(sizeof *entry);
  if (!object || !entry) give_up("out of memory");
  *entry = (owned){object, release, latest};
  latest = entry;
  return object;
}

static void end_test(void *unused) {
  (void)unused;
  while (latest) {
    owned *entry = latest;
    latest = entry->earlier;
    entry->release(entry->object);
    free(entry);
  }
  random_state = 0;
}

void *zeros(size_t count, size_t size) { return own(calloc(count ? count : 1, size), free); }

void *copy_of(const void *items, size_t count, size_t size) {
  void *copy = zeros(count, size);
  return count ? memcpy(copy, items, count * size) : copy;
}

char *text(const char *format, ...) {
  enum { CAPACITY = 4096 };
  char *result = zeros(CAPACITY, 1);
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(result, CAPACITY, format, arguments);
  va_end(arguments);
  return result;
}

/* Knuth's MMIX generator, so that every C library gives the same tests. */
double random_between(double low, double high) {
  random_state = random_state * 6364136223846793005U + 1442695040888963407U;
  return low + (high - low) * ldexp((double)(random_state >> 11), -53);
}

int *random_order(int count) {
  int *order = zeros(count, sizeof *order);
  for (int i = 0; i < count; i++) {
    const int other = (int)random_between(0, i + 1);
    order[i] = order[other];
    order[other] = i;
  }
  return order;
}

bool is_near(double expected, double got, double limit) {
  if (fabs(got - expected) <= limit) return true;
  printf("\nexpected %.17g within %.1e, got %.17g\n", expected, limit, got);
  return false;
}

bool failed_with(dpf_status expected, const char *words, dpf_status got, const dpf_error *error) {
  if (got == expected && strstr(error->message, words)) return true;
  printf("\nexpected status %d with \"%s\", got %d: %s\n", expected, words, got,
         got == DPF_OK ? "success" : error->message);
  return false;
}

bool succeeded(dpf_status status, const dpf_error *error) {
  if (status != DPF_OK) printf("\n%s\n", error->message);
  return status == DPF_OK;
}

static void choose_backend(const char *device, const char *precision) {
  if (strcmp(device, "cpu") == 0) tested_device = DPF_DEVICE_CPU;
  else if (strcmp(device, "gpu") == 0) tested_device = DPF_DEVICE_GPU;
  else if (strcmp(device, "reference") != 0) give_up("'%s' is not reference, cpu or gpu", device);
  if (strcmp(precision, "mixed") == 0) tested_precision = DPF_PRECISION_MIXED;
  else if (strcmp(precision, "double") != 0) give_up("'%s' is not double or mixed", precision);
}

int main(int argc, char **argv) {
  if (argc > 1 && argv[1][0] != '-') {
    choose_backend(argv[1], argc > 2 ? argv[2] : "");
    argv[2] = argv[0];
    argv += 2;
    argc -= 2;
  }
  if (tested_device == DPF_DEVICE_GPU && dpf_gpu_absence()) {
    printf("SKIP: %s\n", dpf_gpu_absence());
    return EXIT_SKIPPED;
  }
  GREATEST_MAIN_BEGIN();
  SET_TEARDOWN(end_test, NULL);
  tests();
  end_test(NULL);
  GREATEST_PRINT_REPORT();
  if (!greatest_all_passed()) return EXIT_FAILURE;
  return greatest_info.passed > 0 ? EXIT_SUCCESS : EXIT_SKIPPED;
}
