/* How every rank gets the model that rank 0 finds in a file. */
#ifndef DPP_SETUP_MODEL_SHARING_H
#define DPP_SETUP_MODEL_SHARING_H

#include "support/host.h"

/* Only rank 0's `path` and `head` count; `head` may be NULL. All ranks succeed or fail together,
 * and `model` needs dpf_model_free even after a failure. */
bool dpp_load_everywhere(const char *path, const char *head, dpf_model **model,
                         const dpp_host *host, dpf_error *error);

#endif
