#include "force_call.h"

#include <string.h>

/* Where LAMMPS's xx, yy, zz, xy, xz, yz, yx, zx and zy lie in the library's [3][3]. */
static const int component_at[9] = {0, 4, 8, 1, 2, 5, 3, 6, 7};

static void add_scaled(double *restrict to, const double *restrict from, double factor,
                       size_t count) {
  for (size_t k = 0; k < count; k++) to[k] += factor * from[k];
}

static void set_zero(double *values, size_t first, size_t end) {
  if (first < end) memset(values + first, 0, (end - first) * sizeof *values);
}

static bool make_frame(dpp_style *style, const dpp_force_call *call, dpf_frame *frame,
                       dpf_error *error) {
  *frame = (dpf_frame){.atoms = call->atoms,
                       .fparam = call->fparam,
                       .aparam = call->aparam,
                       .charge_spin = style->keywords.charge_spin.given.values,
                       .owners = call->owners,
                       .exclusions = call->exclusions,
                       .exchange = style->host.rank_count > 1 ? &style->exchange : NULL};
  return dpp_positions_in_angstrom(&frame->atoms, style->units.length, &style->positions, error);
}

static dpf_allocation allocation_of(const dpp_buffer *buffer) {
  return (dpf_allocation){buffer->values, buffer->capacity * sizeof *buffer->values};
}

/* Every array in its own place, used in this call or not, so that it stays locked. */
static void offer_arrays(const dpp_style *style, const dpp_force_call *call, dpf_frame *frame) {
  memcpy(frame->lockable, call->allocations, sizeof call->allocations);
  frame->lockable[DPP_LAMMPS_ALLOCATIONS] = allocation_of(&style->forces);
  frame->lockable[DPP_LAMMPS_ALLOCATIONS + 1] = allocation_of(&style->atom_virials);
}

/* For a call that the engine may never see. A lock on a freed array would misdirect others' copies.
 */
static void release_stale_locks(const dpp_style *style, const dpp_force_call *call,
                                dpf_frame *frame) {
  offer_arrays(style, call, frame);
  if (memcmp(style->offered, frame->lockable, sizeof style->offered) != 0)
    dpf_engine_unlock_arrays(style->engine);
}

/* Batches and trials number the atoms anew. So they cannot follow a list, and only IDs let them
 * break ties at sel alike. */
static bool may_renumber(const dpf_atoms *atoms) { return !atoms->list && atoms->ids; }

/* With other partitions. A batch makes the images itself, and knows no exclusions. */
static bool run_batch(dpp_style *style, const dpp_force_call *call, dpf_frame *frame,
                      const dpf_result *first, int model_count) {
  if (!dpp_style_may_batch(style) || call->may_be_trial || call->needs_ghosts ||
      !may_renumber(&frame->atoms) || frame->exclusions ||
      frame->atoms.owned_count > DPP_MOST_BATCHED_ATOMS || !dpp_style_joins_batch(style, frame))
    return false;
  dpp_job job = {.frame = frame,
                 .model_count = model_count,
                 .wants_atom_energies = first->atom_energies,
                 .wants_atom_virials = first->atom_virials};
  for (int c = 0; c < 9; c++)
    job.vectors[c / 3][c % 3] = call->vectors[c / 3][c % 3] / style->units.length;
  release_stale_locks(style, call, frame);
  style->has_candidates = false;
  const int frame_count = dpp_batching_evaluate(&style->batching, &job);
  if (frame_count > 1) style->warnings.found.shared_a_batch = 1;
  return frame_count > 0;
}

/* Ranks that exchange features fail together, but only some know why. This gives all the same
 * message, and a status that is DPF_ERROR_NUMERIC unless some rank had a graver cause. */
static dpf_status share_failure(const dpp_host *host, dpf_status status, dpf_error *error) {
  const bool blameless = status == DPF_ERROR_OTHER_RANK;
  if (dpp_any_failed(host, blameless || status == DPF_ERROR_NUMERIC, error))
    return DPF_ERROR_OTHER_RANK;
  (void)dpp_any_failed(host, blameless, error);
  return DPF_ERROR_NUMERIC;
}

static dpf_status evaluate(dpp_style *style, int model, dpp_force_call *call, dpf_frame *frame,
                           dpf_result *result, dpf_error *error) {
  if (call->in_batch) {
    dpp_batching_read(&style->batching, model, &frame->atoms, result);
    return DPF_OK;
  }
  const bool renew = !style->has_candidates || (call->reneighbored && model == 0);
  /* Candidates found between LAMMPS's builds must last while atoms swing from half a skin on one
   * side of where they were to half a skin on the other. */
  if (renew) style->candidate_skin = (call->just_built ? 1 : 2) * call->skin / style->units.length;
  frame->change = renew ? DPF_ATOMS_NEW : model == 0 ? DPF_ATOMS_MOVED : DPF_ATOMS_SAME;
  frame->skin = style->candidate_skin;
  offer_arrays(style, call, frame);
  memcpy(style->offered, frame->lockable, sizeof style->offered);
  const dpf_status status = dpf_evaluate(style->engine, model, frame, result, error);
  style->has_candidates = status == DPF_OK;
  if (status == DPF_OK || !frame->exchange ||
      !dpf_model_describe(style->committee.models[model]).passes_messages)
    return status;
  call->failed_everywhere = true;
  return share_failure(&style->host, status, error);
}

typedef struct {
  dpp_style *style;
  dpp_force_call *call;
  dpf_frame *frame;
} whole_call;

static dpf_status evaluate_whole(void *context, dpf_result *result, dpf_error *error) {
  const whole_call *whole = context;
  return evaluate(whole->style, 0, whole->call, whole->frame, result, error);
}

/* The first model, where no other runs. */
static dpf_status evaluate_alone(dpp_style *style, dpp_force_call *call, dpf_frame *frame,
                                 dpf_result *result, dpf_error *error) {
  if (!call->may_be_trial || style->committee.info.passes_messages ||
      !may_renumber(&frame->atoms) || result->atom_virials)
    return evaluate(style, 0, call, frame, result, error);
  style->trial_count++;
  if (call->reneighbored) style->has_candidates = false;
  release_stale_locks(style, call, frame);
  return dpp_trials_evaluate(&style->trials, frame, call->energy_only, result, evaluate_whole,
                             &(whole_call){style, call, frame}, error);
}

static void store_atom_virials(const dpp_style *style, const dpp_force_call *call, double *virials,
                               double factor) {
  const size_t count = call->atoms.count;
  if (!call->newton) {
    style->host.fold_ghosts(style->host.context, &(dpp_atom_blocks){virials, 1, (int)count, 9});
    set_zero(virials, 9 * (size_t)call->atoms.owned_count, 9 * count);
  }
  for (size_t i = 0; i < count; i++) {
    double w[9]; /* a copy, because `virials` may be the centroid array itself */
    for (int c = 0; c < 9; c++) w[c] = factor * virials[9 * i + component_at[c]];
    if (call->centroid_virials) memcpy(call->centroid_virials + 9 * i, w, sizeof w);
    for (int c = 0; call->atom_virials && c < 6; c++)
      call->atom_virials[6 * i + c] = c < 3 ? w[c] : (w[c] + w[c + 3]) / 2;
  }
}

/* Everything of the first model's but its forces. */
static void store_result(dpp_style *style, dpp_force_call *call, const dpf_result *result) {
  const double factor = call->scale * style->units.energy;
  call->energy = factor * result->energy;
  for (int c = 0; call->want_virial && c < 6; c++)
    call->virial[c] = factor * result->virial[component_at[c] / 3][component_at[c] % 3];
  if (call->atom_energies) {
    for (int i = 0; factor != 1 && i < call->atoms.owned_count; i++)
      call->atom_energies[i] *= factor;
    set_zero(call->atom_energies, call->atoms.owned_count, call->atoms.count);
  }
  if (result->atom_virials) store_atom_virials(style, call, result->atom_virials, factor);

  dpp_warnings_note_sel(&style->warnings, result, style->committee.info.type_count);
  dpp_close_pair_note(&style->close_pair, result, &call->atoms, &style->type_map, call->step);
  if (result->moved_past_half_skin && call->skin_unchecked)
    style->warnings.found.raised[DPP_WARN_SKIN] = 1;
}

/* Gives each of `model_count` models an empty force array of its own. */
static bool make_force_blocks(dpp_style *style, const dpp_force_call *call, int model_count,
                              dpp_atom_blocks *blocks, dpf_error *error) {
  const size_t length = 3 * (size_t)call->atoms.count * model_count;
  if (!dpp_buffer_reserve(&style->forces, length, error)) return false;
  set_zero(style->forces.values, 0, length);
  *blocks = (dpp_atom_blocks){style->forces.values, model_count, call->atoms.count, 3};
  return true;
}

/* Folds every block, and adds the first to LAMMPS's forces. Under newton on, ghosts keep their
 * share there, since a hybrid style takes its virial from it. */
static void fold_and_add_forces(const dpp_style *style, const dpp_force_call *call,
                                const dpp_atom_blocks *blocks) {
  const double factor = call->scale * style->units.force;
  if (call->newton) add_scaled(call->forces, blocks->values, factor, 3 * (size_t)call->atoms.count);
  style->host.fold_ghosts(style->host.context, blocks);
  if (!call->newton)
    add_scaled(call->forces, blocks->values, factor, 3 * (size_t)call->atoms.owned_count);
}

/* The usual case: the engine works on LAMMPS's own arrays. */
static bool run_in_place(dpp_style *style, dpp_force_call *call, dpf_frame *frame,
                         dpf_result *result, dpf_error *error) {
  result->forces = call->forces;
  result->force_scale = call->scale * style->units.force;
  if (evaluate_alone(style, call, frame, result, error) != DPF_OK) return false;
  store_result(style, call, result);
  return true;
}

static bool run_without_newton(dpp_style *style, dpp_force_call *call, dpf_frame *frame,
                               dpf_result *result, dpf_error *error) {
  dpp_atom_blocks blocks;
  if (!make_force_blocks(style, call, 1, &blocks, error)) return false;
  result->forces = blocks.values;
  if (evaluate_alone(style, call, frame, result, error) != DPF_OK) return false;
  fold_and_add_forces(style, call, &blocks);
  store_result(style, call, result);
  return true;
}

static bool write_deviation(dpp_style *style, int64_t step, const dpp_predictions *predictions,
                            dpf_error *error) {
  dpp_deviation deviation;
  return dpp_deviation_measure(predictions, &style->keywords, &style->units, &style->host,
                               &style->deviation_memory, &deviation, error) &&
         (style->host.rank != 0 ||
          dpp_deviation_file_write(&style->deviation_file, step, &deviation, error));
}

/* A model without finite forces makes the row infinite. Only the first one's failure ends the run,
 * and only once that row is on disk. */
static bool run_committee(dpp_style *style, dpp_force_call *call, dpf_frame *frame,
                          dpf_result *first, dpf_error *error) {
  const int model_count = style->committee.count;
  dpp_predictions predictions = {.owned_count = call->atoms.owned_count,
                                 .ids = call->atoms.ids,
                                 .id_size = call->atoms.id_size};
  if (!make_force_blocks(style, call, model_count, &predictions.forces, error) ||
      !dpp_buffer_reserve(&style->virials, 9 * (size_t)model_count, error))
    return false;
  predictions.virials = style->virials.values;

  bool first_ok = true;
  dpf_error first_failure = {0};
  for (int m = 0; m < model_count; m++) {
    dpf_result other = {.force_scale = 1}, *result = m == 0 ? first : &other;
    result->forces = predictions.forces.values + 3 * (size_t)call->atoms.count * m;
    result->want_virial = true;
    const dpf_status status = evaluate(style, m, call, frame, result, error);
    memcpy(style->virials.values + 9 * m, result->virial, sizeof result->virial);
    if (status == DPF_OK) continue;
    if (status != DPF_ERROR_NUMERIC) return false;
    call->failed_everywhere = false;
    predictions.failed = true;
    if (m == 0) first_ok = false;
    dpp_set_error(m == 0 ? &first_failure : &style->warnings.member_failure, "%s: %s",
                  style->keywords.arguments.words[m], error->message);
  }

  fold_and_add_forces(style, call, &predictions.forces);
  if (!write_deviation(style, call->step, &predictions, error)) return false;
  if (!dpp_all_ok(&style->host, first_ok, &first_failure)) {
    *error = first_failure;
    call->failed_everywhere = true;
    return false;
  }
  if (predictions.failed) style->warnings.found.raised[DPP_WARN_MEMBER] = 1;
  store_result(style, call, first);
  return true;
}

bool dpp_compute(dpp_style *style, dpp_force_call *call, dpf_error *error) {
  dpf_frame frame;
  if (!make_frame(style, call, &frame, error)) return false;
  /* A trial may change with no reneighboring which pairs are excluded. */
  if (call->may_be_trial && call->exclusions) style->has_candidates = false;
  dpf_result result = {.force_scale = 1,
                       .allow_zero_scale = true, /* as from fix adapt */
                       .atom_energies = call->atom_energies,
                       .atom_virials = call->centroid_virials,
                       .want_virial = call->want_virial};
  if (call->atom_virials && !call->centroid_virials) {
    if (!dpp_buffer_reserve(&style->atom_virials, 9 * (size_t)call->atoms.count, error))
      return false;
    result.atom_virials = style->atom_virials.values;
  }

  const bool row_due =
      dpp_style_writes_deviation(style) && call->step % style->keywords.out_freq == 0;
  style->call_count++;
  call->in_batch = run_batch(style, call, &frame, &result, row_due ? style->committee.count : 1);
  const bool ok = row_due        ? run_committee(style, call, &frame, &result, error)
                  : call->newton ? run_in_place(style, call, &frame, &result, error)
                                 : run_without_newton(style, call, &frame, &result, error);
  if (ok)
    dpp_warnings_tell(&style->warnings, &style->committee.info, call->step, call->first_of_run,
                      &style->host);
  return ok;
}

bool dpp_slope_by_fparam(dpp_style *style, dpp_force_call *call, double *slope, dpf_error *error) {
  dpf_frame frame;
  dpp_atom_blocks unused;
  call->in_batch = false;
  if (!make_frame(style, call, &frame, error) ||
      !make_force_blocks(style, call, 1, &unused, error) ||
      !dpp_buffer_reserve(&style->fparam_gradients, call->atoms.owned_count, error))
    return false;
  dpf_result result = {.forces = unused.values,
                       .force_scale = 1,
                       .fparam_gradients = style->fparam_gradients.values};
  if (evaluate(style, 0, call, &frame, &result, error) != DPF_OK) return false;
  *slope = 0;
  for (int i = 0; i < call->atoms.owned_count; i++) *slope += result.fparam_gradients[i];
  style->host.sum(style->host.context, slope, 1);
  *slope *= call->scale * style->units.energy;
  return true;
}
