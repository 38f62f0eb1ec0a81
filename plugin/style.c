#include "style.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "setup/placement.h"
#include "support/exchange.h"
#include "support/hash.h"

static void stop_engine(dpp_style *style) {
  dpp_batching_stop(&style->batching);
  dpf_engine_free(style->engine);
  style->engine = NULL;
  dpp_trials_free(&style->trials);
  style->has_candidates = style->masses_doubted = false;
  dpp_type_map_clear(&style->type_map);
  dpp_census_clear(&style->census);
}

static void unload(dpp_style *style) {
  stop_engine(style);
  dpp_deviation_file_close(&style->deviation_file);
  dpp_committee_clear(&style->committee);
  dpp_keywords_clear(&style->keywords);
  style->warnings = (dpp_warnings){0};
  style->close_pair = (dpp_close_pair){0};
}

static bool open_deviation_file(dpp_style *style, dpp_file_mode mode, dpf_error *error) {
  return style->host.rank != 0 || !dpp_style_writes_deviation(style) ||
         dpp_deviation_file_open(&style->deviation_file, style->keywords.out_file, mode,
                                 style->keywords.atomic, error);
}

static bool check_energy_models(const dpp_style *style, dpf_error *error) {
  for (int m = 0; m < style->committee.count; m++) {
    const int size = dpf_model_describe(style->committee.models[m]).tensor_size;
    if (size > 0)
      return DPP_FAIL(error, "%s is a %s model, which has no energy; use compute deeptensor/atom",
                      style->keywords.arguments.words[m], size == 3 ? "dipole" : "polarizability");
  }
  return true;
}

bool dpp_style_configure(dpp_style *style, const char *const *arguments, int count,
                         dpp_file_mode file_mode, dpf_error *error) {
  const dpp_host *host = &style->host;
  dpp_keywords *keywords = &style->keywords;
  unload(style);
  style->exchange = dpp_exchange_through(&style->host);
  const bool ok = dpp_all_ok(host, dpp_keywords_parse(keywords, arguments, count, error), error) &&
                  dpp_committee_load(&style->committee, keywords, host, error) &&
                  check_energy_models(style, error) &&
                  dpp_keywords_fit_model(keywords, &style->committee.info, error) &&
                  dpp_all_ok(host, open_deviation_file(style, file_mode, error), error);
  if (!ok) unload(style);
  return ok;
}

bool dpp_style_name_elements(dpp_style *style, const char *const *names, int count,
                             dpf_error *error) {
  if (dpp_same_words(&style->element_names, names, count)) return true;
  stop_engine(style);
  dpp_words_clear(&style->element_names);
  return dpp_all_ok(&style->host, dpp_words_add(&style->element_names, names, count, error), error);
}

/* Without a deviation file the other members never run. */
static int running_model_count(const dpp_style *style) {
  return dpp_style_writes_deviation(style) ? style->committee.count : 1;
}

/* The GPUs of the first ranks, which are enough to show the pattern. */
static void print_gpus(const dpp_host *host, const dpf_engine_info *engine) {
  double gpus[DPP_SHOWN_RANKS] = {0};
  if (host->rank < DPP_SHOWN_RANKS) gpus[host->rank] = engine->gpu_count > 0 ? engine->gpu : -1;
  host->sum(host->context, gpus, DPP_SHOWN_RANKS);
  if (engine->gpu_count > 1)
    host->log(host->context, dpp_describe_gpus(gpus, host->rank_count, engine->gpu_count).chars);
}

static void print_device(const dpp_style *style) {
  const dpp_host *host = &style->host;
  const dpf_engine_info engine = dpf_engine_describe(style->engine, 0);
  double ranks_on_gpus = engine.device == DPF_DEVICE_GPU;
  host->sum(host->context, &ranks_on_gpus, 1);
  dpp_text line = {0};
  dpp_append(&line, "device: %s", engine.hardware);
  if (host->rank_count > 1 && ranks_on_gpus > 0)
    dpp_append(&line, " on rank 0; %.0f of %d ranks use a GPU", ranks_on_gpus, host->rank_count);
  host->log(host->context, line.chars);
  print_gpus(host, &engine);
  const dpp_text advice = dpp_advise_precision(&engine);
  if (advice.chars[0]) host->log(host->context, advice.chars);
}

static void print_model(const dpp_style *style, int m) {
  const dpf_model_info model = dpf_model_describe(style->committee.models[m]);
  const double *given = style->keywords.charge_spin.given.values;
  const double *charge_spin = given ? given : model.default_charge_spin;
  dpp_text line = {0};
  dpp_append(&line, "model: %s (%s, rcut %g A)", style->keywords.arguments.words[m], model.kind,
             model.rcut);
  if (model.head)
    dpp_append(&line, ", head %.*s", (int)strcspn(model.head, "\n\r\x1b"), model.head);
  if (model.takes_charge_spin)
    dpp_append(&line, ", charge_spin %g %g", charge_spin[0], charge_spin[1]);
  dpp_append(&line, ", precision %s",
             dpp_precision_name(dpf_engine_describe(style->engine, m).precision));
  style->host.log(style->host.context, line.chars);
}

/* Log parsers look for "Step ", so the banner must not hold that word. */
static void print_banner(const dpp_style *style) {
  const dpp_host *host = &style->host;
  for (int m = 0; m < running_model_count(style); m++) print_model(style, m);
  dpp_text types = {0}, deviation = {0};
  dpp_append(&types, "types: %s",
             dpp_type_map_describe(&style->type_map, &style->committee.info).chars);
  host->log(host->context, types.chars);
  if (style->committee.info.jumps_at_cutoff)
    host->warn(host->context,
               "this model's energy jumps as an atom crosses the cutoff, as it does in DeePMD-kit, "
               "so dynamics will not conserve it");
  print_device(style);
  if (!dpp_style_writes_deviation(style)) return;
  dpp_append(&deviation, "deviation: to %s, out_freq %d", style->keywords.out_file,
             style->keywords.out_freq);
  host->log(host->context, deviation.chars);
}

static bool create_engine(dpp_style *style, int type_count, int gpu_slot, int threads,
                          dpf_error *error) {
  if (!dpp_type_map_build(&style->type_map, type_count, &style->element_names,
                          &style->committee.info, &style->host, error) ||
      !dpp_census_create(&style->census, &style->type_map, error))
    return false;
  const dpf_engine_options options = {
      .device = style->keywords.device,
      .precision = style->keywords.precision,
      .gpu_slot = gpu_slot,
      .threads = threads,
      .type_map = style->type_map.model_types,
      .type_map_size = type_count + 1,
      .stage_times = getenv("DPFORCE_STAGES") ? &style->stage_times : NULL};
  if (dpf_engine_create((const dpf_model *const *)style->committee.models,
                        running_model_count(style), &options, &style->engine, error) != DPF_OK)
    return false;
  style->trials = (dpp_trials){
      .model = style->committee.models[0], .options = options, .used_types = style->census.in_use};
  style->trials.options.device = dpf_engine_describe(style->engine, 0).device;
  return true;
}

/* Ranks would exchange features of different sizes. A launcher may give them different variables.
 */
static bool check_one_precision(const dpp_style *style, dpf_error *error) {
  for (int m = 0; m < running_model_count(style); m++) {
    if (!dpf_model_describe(style->committee.models[m]).passes_messages) continue;
    const bool mixed = dpf_engine_describe(style->engine, m).precision == DPF_PRECISION_MIXED;
    double in_use[2] = {mixed, !mixed};
    style->host.max(style->host.context, in_use, 2);
    if (in_use[0] != 0 && in_use[1] != 0)
      return DPP_FAIL(error,
                      "%s passes messages, so all ranks need one precision, but DPFORCE_PRECISION "
                      "or DPFORCE_DEVICE differs among them",
                      style->keywords.arguments.words[m]);
  }
  return true;
}

bool dpp_style_start(dpp_style *style, int type_count, int gpu_slot, int threads,
                     dpf_error *error) {
  if (style->engine) return true;
  if (style->committee.count == 0)
    return DPP_FAIL(error,
                    "no model is loaded; a restart file holds none, so repeat pair_style and "
                    "pair_coeff after read_restart");
  if (!dpp_all_ok(&style->host, create_engine(style, type_count, gpu_slot, threads, error),
                  error) ||
      !check_one_precision(style, error)) {
    stop_engine(style);
    return false;
  }
  print_banner(style);
  return true;
}

void dpp_style_prepare_run(dpp_style *style, const double *masses) {
  /* Between runs LAMMPS may free its arrays and get new ones at the same addresses. */
  dpf_engine_unlock_arrays(style->engine);
  style->has_candidates = false;
  dpp_trials_forget(&style->trials);
  if (masses && !style->masses_doubted)
    style->masses_doubted = dpp_type_map_doubts_masses(&style->type_map, &style->committee.info,
                                                       masses, style->units.mass, &style->host);
}

bool dpp_style_meet_types(dpp_style *style, const int *types, int owned_count, dpf_error *error) {
  dpp_census *census = &style->census;
  if (!dpp_census_is_open(census, &style->type_map)) return true;
  bool grew = false;
  if (!dpp_census_take(census, &style->type_map, types, owned_count, &style->host, &grew, error))
    return false;
  if (!grew) return true;
  style->has_candidates = false;
  dpp_trials_forget(&style->trials); /* its results are from other tables */
  dpp_batching_stop(&style->batching);
  const bool built = dpf_engine_use_types(style->engine, census->in_use, error) == DPF_OK;
  if (dpp_all_ok(&style->host, built, error)) return true;
  stop_engine(style); /* the ranks' tables may now differ */
  return false;
}

static void start_batching(dpp_style *style, const dpf_frame *frame) {
  const dpf_model_info *info = &style->committee.info;
  const dpp_request_form form = {.model_count = running_model_count(style),
                                 .fparam_count = frame->fparam ? info->fparam_count : 0,
                                 .aparam_count = info->aparam_count,
                                 .charge_spin_count = frame->charge_spin ? 2 : 0};
  uint64_t models = style->committee.sources;
  for (int t = 1; t <= style->type_map.type_count; t++)
    models = DPP_HASH_ALL(models, style->type_map.model_types[t], style->census.in_use[t]);
  dpp_batching_start(&style->batching, style->engine, form, models);
}

bool dpp_style_joins_batch(dpp_style *style, const dpf_frame *frame) {
  const bool always = style->keywords.batches == DPP_BATCHES_ALWAYS;
  const dpp_batching *batching = &style->batching;
  if (!batching->engine) {
    if (!always && dpf_engine_describe(style->engine, 0).device != DPF_DEVICE_GPU) return false;
    start_batching(style, frame);
  }
  return !*batching->obstacle.message && (always || dpp_rounds_count(&batching->rounds) > 1);
}

static void log_stages(const dpp_style *style) {
  for (int s = 0; s < style->stage_times.count; s++) {
    dpp_text line = {0};
    dpp_append(&line, "stage: %.6g s in %s", style->stage_times.seconds[s],
               style->stage_times.names[s]);
    style->host.log(style->host.context, line.chars);
  }
}

static void log_trials(dpp_style *style) {
  if (style->trials.answered > 0) {
    dpp_text line = {0};
    dpp_append(&line, "trials: %" PRId64 " of %" PRId64 " evaluated only what had changed%s",
               style->trials.answered, style->trial_count,
               style->host.rank_count > 1 ? ", on rank 0" : "");
    style->host.log(style->host.context, line.chars);
  }
  style->trials.answered = style->trial_count = 0;
}

static void log_batches(dpp_style *style) {
  const dpp_batch_counts counts = style->batching.counts;
  const char *obstacle = style->batching.obstacle.message;
  dpp_text line = {0};
  dpp_append(&line, "partitions: %" PRId64 " of %" PRId64 " force calls went in batches",
             counts.calls, style->call_count);
  if (counts.calls > 0)
    dpp_append(&line, ", with %.1f of %d partitions on average",
               (double)counts.frames / (double)counts.calls, counts.partitions);
  if (*obstacle) dpp_append(&line, "; %s", obstacle);
  if (style->keywords.batches == DPP_BATCHES_ALWAYS || counts.calls > 0 || *obstacle)
    style->host.log(style->host.context, line.chars);
  style->call_count = 0;
  style->batching.counts = (dpp_batch_counts){0};
}

void dpp_style_finish_run(dpp_style *style, int64_t step) {
  log_stages(style);
  log_trials(style);
  log_batches(style);
  dpp_warnings_summarise(&style->warnings, &style->committee.info, step, &style->host);
  dpp_close_pair_summarise(&style->close_pair, &style->host);
}

void dpp_style_free(dpp_style *style) {
  unload(style);
  dpp_words_clear(&style->element_names);
  dpp_deviation_file_free(&style->deviation_file);
  dpp_deviation_memory_free(&style->deviation_memory);
  dpp_buffer_free(&style->positions);
  dpp_buffer_free(&style->forces);
  dpp_buffer_free(&style->virials);
  dpp_buffer_free(&style->atom_virials);
  dpp_buffer_free(&style->fparam_gradients);
}
