/* The models that one pair_style names. The first drives the dynamics. */
#ifndef DPP_SETUP_COMMITTEE_H
#define DPP_SETUP_COMMITTEE_H

#include "support/host.h"

typedef struct {
  dpf_model **models;
  int count;
  dpf_model_info info; /* the first model's, but with the largest rcut of all */
} dpp_committee;

/* Rank 0 reads the files for all, and all ranks succeed or fail together. `committee` must be all
 * zeros, and needs dpp_committee_clear even after a failure. */
bool dpp_committee_load(dpp_committee *committee, const char *const *paths, int count,
                        const dpp_host *host, dpf_error *error);
void dpp_committee_clear(dpp_committee *committee);

#endif
