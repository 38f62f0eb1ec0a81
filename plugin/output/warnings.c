#include "output/warnings.h"

#include <inttypes.h>
#include <stdio.h>

#include "support/text.h"

/* Ranks compare findings only this often, so that other steps wait for no collective. */
#define STEPS_BETWEEN_MERGES 100

enum { ALL_TYPES = DPF_MAX_TYPES };

static void note_need(dpp_findings *found, int entry, int needed) {
  if (needed <= found->sel_needed[entry]) return;
  found->sel_needed[entry] = needed;
  found->raised[DPP_WARN_SEL] = 1;
}

void dpp_warnings_note_sel(dpp_warnings *warnings, const dpf_result *result, int type_count) {
  for (int t = 0; t < type_count; t++) note_need(&warnings->found, t, result->sel_needed[t]);
  note_need(&warnings->found, ALL_TYPES, result->shared_sel_needed);
}

/* Of the parts whose sel is under the count, the one that reaches farthest has seen that many. */
static const dpf_part_info *part_that_overflows(const dpf_model_info *model, int entry,
                                                double needed) {
  const int type = entry == ALL_TYPES ? 0 : entry;
  const dpf_part_info *found = NULL;
  for (const dpf_part_info *part = model->parts; part < model->parts + model->part_count; part++) {
    if (part->shares_sel != (entry == ALL_TYPES) || part->sel[type] >= needed) continue;
    if (!found || part->rcut > found->rcut) found = part;
  }
  return found ? found : model->parts;
}

static void describe_sel(dpp_text *text, const dpp_findings *found, const dpf_model_info *model) {
  dpp_append(text, "the model's sel is too small%s:",
             found->shared_a_batch != 0 ? " in this partition or one that shared its batches" : "");
  for (int entry = 0; entry <= ALL_TYPES; entry++) {
    const double needed = found->sel_needed[entry];
    if (needed == 0) continue;
    const dpf_part_info *part = part_that_overflows(model, entry, needed);
    if (model->passes_messages) dpp_append(text, " %s, within %g A,", part->kind, part->rcut);
    else if (entry == ALL_TYPES) dpp_append(text, " it");
    else if (model->type_names) dpp_append(text, " %s", model->type_names[entry]);
    else dpp_append(text, " model type %d", entry);
    dpp_append(text, " needs %.0f and has %d;", needed, part->sel[entry == ALL_TYPES ? 0 : entry]);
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
