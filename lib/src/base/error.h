/* Filling in a dpf_error. */
#ifndef DPF_BASE_ERROR_H
#define DPF_BASE_ERROR_H

#include "base/portable.h"
#include "dpforce.h"

DPF_BEGIN_C

/* Writes the message, if `error` is not NULL. */
__attribute__((format(printf, 2, 3))) void dpf_set_message(dpf_error *error, const char *format,
                                                           ...);

#define DPF_FAIL(error, status, ...) (dpf_set_message(error, __VA_ARGS__), status)
#define DPF_OUT_OF_MEMORY(error) DPF_FAIL(error, DPF_ERROR_MEMORY, "out of host memory")

/* Returns from the caller if `call` fails. */
#define DPF_TRY(call)                          \
  do {                                         \
    const dpf_status dpf_tried = (call);       \
    if (dpf_tried != DPF_OK) return dpf_tried; \
  } while (0)

#define DPF_MAX_COORDINATE 1e9 /* A; a double still resolves 1e-7 A there */
#define DPF_MIN_DISTANCE 1e-6  /* A; closer atoms count as coincident */

/* What a back end can find wrong with one atom. An earlier entry is the likelier cause of a later.
 */
typedef enum {
  DPF_FAULT_POSITION, /* not finite, or past DPF_MAX_COORDINATE */
  DPF_FAULT_TYPE,     /* outside the type map */
  DPF_FAULT_OWNER,    /* it is no owned atom, or is of another type */
  DPF_FAULT_LIST,     /* its row holds an index that is no atom's */
  DPF_FAULT_COINCIDENT,
  DPF_FAULT_BELOW_TABLE, /* a neighbor is closer than the short-range table starts */
  DPF_FAULT_FORCE        /* its energy or a force from it is not finite, or too large to sum */
} dpf_fault;

dpf_status dpf_report_fault(dpf_fault fault, int64_t atom_id, dpf_error *error);

DPF_END_C

#endif
