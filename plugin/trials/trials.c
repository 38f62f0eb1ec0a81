#include "trials/trials.h"

#include <stdlib.h>
#include <string.h>

enum {
  /* Energies are replaced, but forces are added to, and so gather rounding. After this many patched
   * centers for each owned atom, a whole evaluation clears that. */
  PATCHES_PER_ATOM = 8,
  MOST_CHANGES = 4096, /* atoms that come, and as many that go */
  LONGEST_PAUSE = 512  /* calls */
};

/* A GPU spends most of a patch's time on starting its kernels. */
static int most_centers(const dpp_trials *trials, const dpf_frame *frame) {
  const int owned = frame->atoms.owned_count;
  return trials->options.device == DPF_DEVICE_GPU ? owned / 8 : owned - owned / 4;
}

static bool evaluate_change(dpp_trials *trials, const dpf_frame *frame, double rcut,
                            dpf_result *told) {
  dpp_patch *patch = &trials->patch;
  dpf_error unused; /* the whole evaluation that follows a failure says what matters */
  if (!dpp_patch_cut(patch, &trials->known, &trials->change, rcut, most_centers(trials, frame)))
    return false;
  if (dpp_patch_center_count(patch) > 0) {
    if (!trials->engine &&
        dpf_engine_create(&trials->model, 1, &trials->options, &trials->engine, &unused) != DPF_OK)
      return false;
    if (dpf_engine_use_types(trials->engine, trials->used_types, &unused) != DPF_OK) return false;
  }
  return dpp_patch_evaluate(patch, &trials->known, trials->engine, frame, told);
}

/* Leaves in the change what the frame that was just matched has kept of it. */
static void undo_rejected(dpp_change *change, dpp_known_atoms *known) {
  dpp_change kept = {change->slots, 0, 0};
  for (int c = 0; c < change->count; c++) {
    const int slot = change->slots[c];
    const bool had_gone = c < change->gone_count, is_there = known->places[slot] >= 0;
    if (had_gone != is_there) {
      kept.slots[kept.count++] = slot;
      kept.gone_count += had_gone;
    } else if (had_gone) {
      known->sides[slot] = DPP_THROUGHOUT;
    } else {
      dpp_known_erase(known, slot);
    }
  }
  *change = kept;
}

/* Atoms that have come take the slots of those that have gone, which keeps LAMMPS's order. */
static void accept(dpp_trials *trials) {
  dpp_known_atoms *known = &trials->known;
  const dpp_change *change = &trials->change;
  dpp_patch_apply_to_known(&trials->patch, known);
  trials->patched_centers += trials->patch.starts[DPP_CENTERS_BEFORE];
  for (int c = 0; c < change->count; c++) {
    const int slot = change->slots[c], k = c - change->gone_count;
    known->sides[slot] = DPP_THROUGHOUT;
    if (k < 0) dpp_known_erase(known, slot);
    else if (k < change->gone_count) dpp_known_move(known, change->slots[k], slot);
  }
}

static bool settle_last_change(dpp_trials *trials, const dpf_frame *frame, double rcut) {
  const int tried = trials->change.count;
  undo_rejected(&trials->change, &trials->known);
  if (trials->change.count == 0) return true;
  dpf_result unused;
  if (trials->change.count < tried && !evaluate_change(trials, frame, rcut, &unused)) return false;
  accept(trials);
  return true;
}

static bool list_change(dpp_trials *trials, const dpp_atom_rows *rows, int owned_count,
                        int unknown_count) {
  dpp_known_atoms *known = &trials->known;
  dpp_change *change = &trials->change;
  change->count = 0;
  for (int slot = 0; (slot = dpp_known_next_gone(known, slot)) < known->count; slot++) {
    if (change->count == MOST_CHANGES) return false;
    known->sides[slot] = DPP_BEFORE;
    change->slots[change->count++] = slot;
  }
  change->gone_count = change->count;
  for (const int *atom = trials->unknown; atom < trials->unknown + unknown_count; atom++) {
    const int slot = dpp_known_add(known, rows, *atom, *atom < owned_count);
    if (slot < 0) return false;
    change->slots[change->count++] = slot;
  }
  return true;
}

/* `told` has the diagnostics. */
static void deliver(const dpp_trials *trials, dpf_result told, bool energy_only,
                    dpf_result *result) {
  const dpp_known_atoms *known = &trials->known;
  const double scale = result->force_scale;
  for (int slot = 0; !energy_only && slot < known->count; slot++) {
    const int place = known->places[slot];
    if (place < 0) continue;
    double *restrict force = result->forces + 3 * (size_t)place;
    for (int c = 0; c < 3; c++) force[c] += scale * known->forces[slot][c];
  }
  for (int slot = 0; result->atom_energies && slot < known->count; slot++)
    if (known->kinds[slot] == DPP_OWNED && known->places[slot] >= 0)
      result->atom_energies[known->places[slot]] = known->energies[slot];
  result->energy = known->energy;
  memcpy(result->virial, known->virial, sizeof known->virial);
  dpp_patch_apply_to_result(&trials->patch, known, energy_only, result);

  memcpy(result->sel_needed, told.sel_needed, sizeof told.sel_needed);
  result->shared_sel_needed = told.shared_sel_needed;
  result->moved_past_half_skin = told.moved_past_half_skin;
  result->closest_distance = told.closest_distance;
  result->closest_centre = told.closest_distance > 0 ? known->places[told.closest_centre] : 0;
}

static size_t fparam_bytes(const dpf_frame *frame, const dpf_model_info *model) {
  return frame->fparam ? model->fparam_count * sizeof *frame->fparam : 0;
}

/* Keeping the forces doubles a patch, but getting them back takes a whole evaluation. So they are
 * given up once they have cost about that much. */
static void weigh_forces(dpp_trials *trials, const dpf_frame *frame, bool energy_only) {
  const int *starts = trials->patch.starts;
  trials->wasted_centers += starts[DPP_OTHERS_AFTER] - starts[DPP_CENTERS_BEFORE];
  if (!energy_only) trials->wasted_centers = 0;
  if (trials->wasted_centers > most_centers(trials, frame))
    trials->known.has_forces = trials->known.has_virial = false;
}

/* After a failure the known atoms are of no further use. */
static bool answer(dpp_trials *trials, const dpf_frame *frame, const dpf_model_info *model,
                   bool energy_only, dpf_result *result) {
  const dpp_atom_rows rows = dpp_rows_of_frame(frame, model->aparam_count);
  const size_t compared = fparam_bytes(frame, model);
  if (trials->patched_centers > (int64_t)PATCHES_PER_ATOM * frame->atoms.owned_count ||
      (!energy_only && !trials->known.has_forces) ||
      (result->want_virial && !trials->known.has_virial) ||
      memcmp(rows.widths, trials->known.rows.widths, sizeof rows.widths) != 0 ||
      (compared > 0 && memcmp(frame->fparam, trials->fparam, compared) != 0))
    return false;
  const int unknown_count =
      dpp_known_match(&trials->known, &rows, &frame->atoms, trials->unknown, MOST_CHANGES);
  dpf_result told;
  if (unknown_count < 0 || !settle_last_change(trials, frame, model->rcut) ||
      !list_change(trials, &rows, frame->atoms.owned_count, unknown_count) ||
      !evaluate_change(trials, frame, model->rcut, &told))
    return false;
  deliver(trials, told, energy_only, result);
  weigh_forces(trials, frame, energy_only);
  trials->has_paid |= trials->change.count > 0;
  trials->answered++;
  return true;
}

/* Keeping a frame costs time, so where that does not pay, it is tried ever more seldom. */
static void give_up_known(dpp_trials *trials) {
  trials->has_known = false;
  if (trials->has_paid) trials->pause = 0;
  trials->calls_to_skip = trials->pause;
  if (!trials->has_paid && trials->pause < LONGEST_PAUSE) trials->pause = 2 * trials->pause + 1;
}

static bool start_keeping(dpp_trials *trials, const dpf_frame *frame, const dpf_model_info *model) {
  if (!trials->unknown) trials->unknown = malloc(MOST_CHANGES * sizeof(int));
  if (!trials->change.slots) trials->change.slots = malloc(sizeof(int) * 2 * MOST_CHANGES);
  if (!trials->fparam) trials->fparam = malloc((model->fparam_count + 1) * sizeof(double));
  const dpp_atom_rows rows = dpp_rows_of_frame(frame, model->aparam_count);
  if (!trials->unknown || !trials->change.slots || !trials->fparam ||
      !dpp_known_start(&trials->known, &rows, &frame->atoms) ||
      !dpp_patch_start(&trials->patch, &trials->known))
    return false;
  if (frame->fparam) memcpy(trials->fparam, frame->fparam, fparam_bytes(frame, model));
  trials->change.count = trials->change.gone_count = 0;
  trials->patched_centers = trials->wasted_centers = 0;
  trials->has_paid = false;
  return true;
}

dpf_status dpp_trials_evaluate(dpp_trials *trials, const dpf_frame *frame, bool energy_only,
                               dpf_result *result, dpp_evaluate_whole *whole, void *context,
                               dpf_error *error) {
  const dpf_model_info model = dpf_model_describe(trials->model);
  if (trials->has_known) {
    if (answer(trials, frame, &model, energy_only, result)) return DPF_OK;
    give_up_known(trials);
  }
  const bool skips = trials->calls_to_skip > 0;
  trials->calls_to_skip -= skips;
  if (skips || !start_keeping(trials, frame, &model)) return whole(context, result, error);

  dpp_known_atoms *known = &trials->known;
  dpf_result kept = {.forces = *known->forces,
                     .force_scale = 1,
                     .atom_energies = known->energies,
                     .want_virial = result->want_virial};
  const dpf_status status = whole(context, &kept, error);
  if (status != DPF_OK) return status;
  known->energy = kept.energy;
  memcpy(known->virial, kept.virial, sizeof kept.virial);
  known->has_forces = true;
  known->has_virial = kept.want_virial;
  dpp_known_make_grid(known, model.rcut);
  trials->has_known = true;
  deliver(trials, kept, energy_only, result);
  return DPF_OK;
}

void dpp_trials_forget(dpp_trials *trials) {
  trials->has_known = false;
  trials->pause = trials->calls_to_skip = 0;
}

void dpp_trials_free(dpp_trials *trials) {
  dpf_engine_free(trials->engine);
  dpp_known_free(&trials->known);
  dpp_patch_free(&trials->patch);
  free(trials->fparam);
  free(trials->change.slots);
  free(trials->unknown);
  *trials = (dpp_trials){0};
}
