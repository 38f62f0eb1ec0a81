/* Takes excluded pairs out of the candidates that the host has found. */
#ifndef DPF_HOST_EXCLUSIONS_H
#define DPF_HOST_EXCLUSIONS_H

#include "host/candidates.h"

/* `type_count` is of the caller's types, and `labels` is working memory. */
dpf_status dpf_drop_excluded(dpf_candidates *candidates, const dpf_frame *frame, int type_count,
                             dpf_buffer *labels, dpf_error *error);

#endif
