/* The models that one pair_style names. The first drives the dynamics. */
#ifndef DPP_SETUP_COMMITTEE_H
#define DPP_SETUP_COMMITTEE_H

#include "setup/keywords.h"
#include "support/host.h"

typedef struct {
  dpf_model **models;
  int count;
  dpf_model_info info;  /* the first model's, but with the rcut and the inputs that all need */
  bool passes_messages; /* some model does */
  bool has_long_range;  /* likewise */
  uint64_t sources; /* on rank 0: a hash that tells these files and heads from others on its node */
} dpp_committee;

/* All ranks succeed or fail together. `committee` must be all
 * zeros, and needs dpp_committee_clear even after a failure. */
bool dpp_committee_load(dpp_committee *committee, const dpp_keywords *keywords,
                        const dpp_host *host, dpf_error *error);
void dpp_committee_clear(dpp_committee *committee);

#endif
