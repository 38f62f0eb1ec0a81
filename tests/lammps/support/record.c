#include "support/record.h"

#include <ctype.h>
#include <math.h>

static bool variable_is(const char *variable, const char *value) {
  const char *set = getenv(variable);
  return set && strcmp(set, value) == 0;
}

bool precision_is_mixed(void) { return variable_is("DPFORCE_PRECISION", "mixed"); }
bool device_is(const char *name) { return variable_is("DPFORCE_DEVICE", name); }

double force_tolerance(void) {
  return device_is("reference") ? 1e-10 : precision_is_mixed() ? 5e-5 : 1e-7;
}

double energy_tolerance(void) {
  return device_is("reference") ? 1e-11 : precision_is_mixed() ? 5e-6 : 1e-9;
}

const record *record_parse(const char *text) {
  static record tables[4];
  static int next;
  record *table = &tables[next++ % COUNT(tables)];
  table->count = 0;
  char names[32][sizeof table->entries->name] = {""};
  int name_count = 1, column = 0;
  while (*text) {
    const size_t length = strcspn(text, " #\n");
    if (length == 0) {
      if (*text++ == '\n') column = 0;
      continue;
    }
    char *end = NULL;
    const double value = strtod(text, &end);
    if (end == text + length && table->count < COUNT(table->entries)) {
      memcpy(table->entries[table->count].name,
             names[column < name_count ? column : name_count - 1], sizeof *names);
      table->entries[table->count++].value = value;
    } else if (end != text + length && column < COUNT(names)) {
      (void)snprintf(names[column], sizeof *names, "%.*s", (int)length, text);
      name_count = column + 1;
    } else {
      table->count = 0;
      break;
    }
    column++;
    text += length;
  }
  return table;
}

int record_count(const record *table, const char *name) {
  int count = 0;
  for (int k = 0; k < table->count; k++) count += strcmp(table->entries[k].name, name) == 0;
  return count;
}

double record_value(const record *table, const char *name, int nth) {
  for (int k = 0; k < table->count; k++)
    if (strcmp(table->entries[k].name, name) == 0 && nth-- == 0) return table->entries[k].value;
  return NAN;
}

double record_sum(const record *table, const char *name) {
  double sum = record_value(table, name, 0);
  for (int n = record_count(table, name) - 1; n > 0; n--) sum += record_value(table, name, n);
  return sum;
}

const char *numbers_differ(const char *name, double expected, double actual, double tolerance) {
  if (fabs(actual - expected) <= tolerance) return NULL;
  return text_of("%s is %.15g, not %.15g within %.1e", name, actual, expected, tolerance);
}

static double tolerance_of(const char *name, double expected, double slack) {
  if (strcmp(name, "energy") == 0) return slack * energy_tolerance();
  if (strcmp(name, "atom_energy") == 0) return slack * force_tolerance();
  /* The deviation file holds seven digits. */
  const double last_digit = strstr(name, "_devi_") ? 1e-6 * fabs(expected) : 0;
  return slack * force_tolerance() * fmax(1, fabs(expected)) + last_digit;
}

const char *records_differ(const record *expected, const record *actual, double slack) {
  if (expected->count == 0 || expected->count != actual->count)
    return text_of("%d numbers were written, and %d expected", actual->count, expected->count);
  for (int k = 0; k < expected->count; k++) {
    const char *name = expected->entries[k].name;
    const double value = expected->entries[k].value;
    if (strcmp(name, actual->entries[k].name) != 0)
      return text_of("number %d is in column %s, not %s", k, actual->entries[k].name, name);
    const char *problem =
        numbers_differ(name, value, actual->entries[k].value, tolerance_of(name, value, slack));
    if (problem) return text_of("number %d: %s", k, problem);
  }
  return NULL;
}

const record *reference_record(const char *name) {
  return record_parse(read_file(text_of(REFERENCES "%s", name), NULL));
}

static bool same_layout(const char *a, const char *b) {
  for (; *a && *b; a++, b++)
    if (*a != *b && !(isdigit((unsigned char)*a) && isdigit((unsigned char)*b))) return false;
  return *a == *b;
}

const char *differs_from_reference(const char *name, const char *text, double slack) {
  const char *expected = read_file(text_of(REFERENCES "%s", name), NULL);
  if (strstr(name, ".devi")) {
    if (!same_layout(expected, text)) return text_of("%s: the layout differs", name);
    if (!*expected) return NULL;
  }
  const char *problem = records_differ(record_parse(expected), record_parse(text), slack);
  return problem ? text_of("%s, %s", name, problem) : NULL;
}
