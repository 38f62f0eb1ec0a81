/* The check of a frame's exclusions. */
#ifndef DPF_API_EXCLUSIONS_H
#define DPF_API_EXCLUSIONS_H

#include "base/error.h"

/* `type_count` is of the caller's types. A frame with no exclusions passes. */
dpf_status dpf_check_exclusions(const dpf_frame *frame, int type_count, dpf_error *error);

#endif
