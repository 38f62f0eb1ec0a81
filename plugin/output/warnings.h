/* Warnings that arise during a run. Workflows parse the log's thermo table, so each goes to stderr,
 * once, and reaches the log only in a summary after the run. */
#ifndef DPP_OUTPUT_WARNINGS_H
#define DPP_OUTPUT_WARNINGS_H

#include "support/host.h"

enum { DPP_WARN_SEL, DPP_WARN_SKIN, DPP_WARN_MEMBER, DPP_WARNING_COUNT };

/* All doubles, so that one maximum over the ranks merges them. */
typedef struct {
  double raised[DPP_WARNING_COUNT];
  double shared_a_batch;                /* so the next may be of another partition */
  double sel_needed[DPF_MAX_TYPES + 1]; /* by type; the last is for a sel that all types share */
} dpp_findings;

/* Start from {0}. */
typedef struct {
  dpp_findings found; /* since the last summary */
  bool told[DPP_WARNING_COUNT];
  dpf_error member_failure; /* this rank's latest, if any */
} dpp_warnings;

void dpp_warnings_note_sel(dpp_warnings *warnings, const dpf_result *result, int type_count);
/* Every rank must make these calls: the first after each force call, the second after each run. */
void dpp_warnings_tell(dpp_warnings *warnings, const dpf_model_info *model, int64_t step,
                       bool first_of_run, const dpp_host *host);
void dpp_warnings_summarise(dpp_warnings *warnings, const dpf_model_info *model, int64_t step,
                            const dpp_host *host);

#endif
