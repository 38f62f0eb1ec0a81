#include "base/error.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

void dpf_set_message(dpf_error *error, const char *format, ...) {
  if (!error) return;
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(error->message, sizeof error->message, format, arguments);
  va_end(arguments);
}

dpf_status dpf_report_fault(dpf_fault fault, int64_t atom_id, dpf_error *error) {
  static const struct {
    dpf_status status;
    const char *text;
  } faults[] = {
      [DPF_FAULT_POSITION] =
          {DPF_ERROR_NUMERIC,
           "has a position that is not finite, or is over 1e9 A from the origin"},
      [DPF_FAULT_TYPE] = {DPF_ERROR_ARGUMENT, "has a type that is outside the type map"},
      [DPF_FAULT_OWNER] = {DPF_ERROR_ARGUMENT, "has an owner that is no owned atom of its type"},
      [DPF_FAULT_LIST] = {DPF_ERROR_ARGUMENT, "has a neighbor index that is no atom's"},
      [DPF_FAULT_COINCIDENT] = {DPF_ERROR_NUMERIC, "coincides with another atom"},
      [DPF_FAULT_BELOW_TABLE] = {DPF_ERROR_NUMERIC,
                                 "is closer to another than the model's short-range table starts"},
      [DPF_FAULT_FORCE] = {DPF_ERROR_NUMERIC,
                           "has an energy or a force that is not finite, or is too large to sum"},
  };
  return DPF_FAIL(error, faults[fault].status, "atom %" PRId64 " %s", atom_id, faults[fault].text);
}
