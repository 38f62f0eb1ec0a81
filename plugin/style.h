/* One instance of the pair style, from pair_style and pair_coeff to a running engine. Every rank
 * must call these functions, and all succeed or fail together. */
#ifndef DPP_STYLE_H
#define DPP_STYLE_H

#include "output/close_pair.h"
#include "output/deviation_file.h"
#include "output/warnings.h"
#include "partitions/batching.h"
#include "setup/census.h"
#include "setup/committee.h"
#include "setup/keywords.h"
#include "setup/type_map.h"
#include "support/units.h"
#include "trials/trials.h"

/* Start from {0} with `host` set. */
typedef struct {
  dpp_host host;
  dpf_exchange exchange; /* through the host */
  dpp_units units;
  dpp_keywords keywords;
  dpp_committee committee;
  dpp_words element_names; /* from pair_coeff; they outlast a new pair_style */
  dpp_type_map type_map;
  dpp_census census;
  dpf_engine *engine;          /* NULL until dpp_style_start */
  dpf_stage_times stage_times; /* of this run, if DPFORCE_STAGES is set */
  dpp_deviation_file deviation_file;
  dpp_warnings warnings;
  dpp_close_pair close_pair;
  bool masses_doubted;

  /* Kept from one force call to the next. */
  bool has_candidates;
  double candidate_skin;
  dpf_allocation offered[DPF_MAX_LOCKABLE]; /* to the engine, in its last call */
  dpp_trials trials;
  dpp_batching batching;
  int64_t call_count, trial_count; /* in this run */
  dpp_buffer positions, forces, virials, atom_virials, fparam_gradients;
  dpp_deviation_memory deviation_memory;
} dpp_style;

/* pair_style: drops the earlier models and options, and loads the new. */
bool dpp_style_configure(dpp_style *style, const char *const *arguments, int count,
                         dpp_file_mode file_mode, dpf_error *error);
/* pair_coeff. */
bool dpp_style_name_elements(dpp_style *style, const char *const *names, int count,
                             dpf_error *error);
/* Creates the engine and prints the banner, unless the engine is running. With 0 threads, the
 * environment decides. */
bool dpp_style_start(dpp_style *style, int type_count, int gpu_slot, int threads, dpf_error *error);
/* Before each run. `masses` is by LAMMPS type, or NULL. */
void dpp_style_prepare_run(dpp_style *style, const double *masses);
/* Before a force call whose atoms may be of new types. It does nothing once none can matter. */
bool dpp_style_meet_types(dpp_style *style, const int *types, int owned_count, dpf_error *error);
/* Joins the partitions that run the same models on the same types, unless it has, and tells whether
 * to go in a batch with them. `frame` shows which inputs the deck gives. */
bool dpp_style_joins_batch(dpp_style *style, const dpf_frame *frame);
/* After each run. */
void dpp_style_finish_run(dpp_style *style, int64_t step);
void dpp_style_free(dpp_style *style);

/* Known from pair_style on. A batch would add DPLR's long-range part. */
static inline bool dpp_style_may_batch(const dpp_style *style) {
  const dpp_batches batches = style->keywords.batches;
  const bool wanted =
      batches == DPP_BATCHES_AUTO ? style->host.partition_count > 1 : batches == DPP_BATCHES_ALWAYS;
  return wanted && style->host.rank_count == 1 && !style->committee.has_long_range;
}

static inline bool dpp_style_writes_deviation(const dpp_style *style) {
  return style->committee.count > 1 && style->keywords.out_freq > 0;
}

#endif
