#include "warnings.h"

#include <inttypes.h>
#include <stdio.h>

#include "text.h"

/* Ranks compare findings only this often, so that other steps wait for no collective. */
#define STEPS_BETWEEN_MERGES 100

void dpp_warnings_note_sel(dpp_warnings *warnings, const dpf_result *result, int type_count) {
  for (int t = 0; t < type_count; t++) {
    if (result->sel_needed[t] <= warnings->found.sel_needed[t]) continue;
    warnings->found.sel_needed[t] = result->sel_needed[t];
    warnings->found.raised[DPP_WARN_SEL] = 1;
  }
}

static void describe_sel(dpp_text *text, const dpp_findings *found, const dpf_model_info *model) {
  dpp_append(text, "the model's sel is too small:");
  for (int t = 0; t < model->type_count; t++) {
    if (found->sel_needed[t] == 0) continue;
    if (model->type_names) dpp_append(text, " %s", model->type_names[t]);
    else dpp_append(text, " model type %d", t);
    dpp_append(text, " needs %.0f and has %d;", found->sel_needed[t], model->sel[t]);
  }
  dpp_append(text, " the farthest neighbors are dropped, so energy is not conserved");
}

static dpp_text describe(const dpp_warnings *warnings, int warning, const dpf_model_info *model) {
  dpp_text text = {0};
  if (warning == DPP_WARN_SEL) describe_sel(&text, &warnings->found, model);
  if (warning == DPP_WARN_SKIN)
    dpp_append(&text,
               "an atom moved more than half the skin between neighbor builds, so neighbors may "
               "have been missed; use neigh_modify check yes, or a larger skin");
  if (warning == DPP_WARN_MEMBER) {
    const char *cause = warnings->member_failure.message;
    dpp_append(&text, "a model gave no finite forces, so the deviation was written as inf");
    if (*cause) dpp_append(&text, " (%s)", cause);
  }
  return text;
}

static void merge_and_tell(dpp_warnings *warnings, const dpf_model_info *model, int64_t step,
                           const dpp_host *host) {
  if (host->rank_count > 1)
    host->max(host->context, (double *)&warnings->found, sizeof warnings->found / sizeof(double));
  for (int w = 0; host->rank == 0 && w < DPP_WARNING_COUNT; w++) {
    if (warnings->found.raised[w] == 0 || warnings->told[w]) continue;
    warnings->told[w] = true;
    (void)fprintf(stderr, "WARNING: dpforce, by step %" PRId64 ": %s\n", step,
                  describe(warnings, w, model).chars);
  }
}

void dpp_warnings_tell(dpp_warnings *warnings, const dpf_model_info *model, int64_t step,
                       bool first_of_run, const dpp_host *host) {
  if (host->rank_count == 1 || first_of_run || step % STEPS_BETWEEN_MERGES == 0)
    merge_and_tell(warnings, model, step, host);
}

void dpp_warnings_summarise(dpp_warnings *warnings, const dpf_model_info *model, int64_t step,
                            const dpp_host *host) {
  merge_and_tell(warnings, model, step, host);
  for (int w = 0; w < DPP_WARNING_COUNT; w++) {
    if (warnings->found.raised[w] == 0) continue;
    dpp_text text = {0};
    dpp_append(&text, "in this run, %s", describe(warnings, w, model).chars);
    host->warn(host->context, text.chars);
  }
  warnings->found = (dpp_findings){0};
}
