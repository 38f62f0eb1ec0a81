#include "descriptor.h"

#include <string.h>

void dpf_describe(const dpf_descriptor *descriptor, const double *t, double *entries) {
  for (int m = 0; m < descriptor->width; m++)
    for (int a = 0; a < descriptor->axis; a++) {
      double sum = 0;
      for (int c = 0; c < 4; c++) sum += t[4 * m + c] * t[4 * a + c];
      entries[m * descriptor->axis + a] = sum;
    }
}

void dpf_describe_gradient(const dpf_descriptor *descriptor, const double *t,
                           const double *by_entries, double *by_t) {
  memset(by_t, 0, 4 * descriptor->width * sizeof *by_t);
  for (int m = 0; m < descriptor->width; m++)
    for (int a = 0; a < descriptor->axis; a++)
      for (int c = 0; c < 4; c++) {
        by_t[4 * m + c] += by_entries[m * descriptor->axis + a] * t[4 * a + c];
        by_t[4 * a + c] += by_entries[m * descriptor->axis + a] * t[4 * m + c];
      }
}
