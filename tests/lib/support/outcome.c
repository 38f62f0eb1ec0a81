#include "support/outcome.h"

static void release_model(void *model) { dpf_model_free(model); }
static void release_engine(void *engine) { dpf_engine_free(engine); }

dpf_model *load_model(const char *path) {
  dpf_model *model;
  dpf_error error;
  const dpf_load_options options = {.path = path, .allow_long_range = true};
  if (dpf_model_load_with(&options, &model, &error) != DPF_OK) give_up("%s", error.message);
  return own(model, release_model);
}

double reach_of(const dpf_model *model) { return dpf_model_describe(model).rcut + SKIN; }

dpf_engine_options tested_options(void) {
  return (dpf_engine_options){.device = tested_device, .precision = tested_precision};
}

dpf_engine *engine_with(const dpf_model *const *models, int count, dpf_engine_options options) {
  dpf_engine *engine;
  dpf_error error;
  if (dpf_engine_create(models, count, &options, &engine, &error) != DPF_OK)
    give_up("%s", error.message);
  return own(engine, release_engine);
}

dpf_engine *tested_engine(const dpf_model *model) {
  return engine_with(&model, 1, tested_options());
}

dpf_engine *reference_engine(const dpf_model *model) {
  return engine_with(&model, 1, (dpf_engine_options){.device = DPF_DEVICE_REFERENCE});
}

static outcome zero_outcome(int owned_count, int count) {
  return (outcome){owned_count,
                   count,
                   {.forces = zeros(count, sizeof(double[3])),
                    .force_scale = 1,
                    .atom_energies = zeros(owned_count, sizeof(double)),
                    .atom_virials = zeros(count, sizeof(double[9])),
                    .want_virial = true}};
}

outcome new_outcome(int owned_count, int count) {
  outcome fresh = zero_outcome(owned_count, count);
  const int nan_byte = 0xff;
  memset(fresh.result.atom_energies, nan_byte, owned_count * sizeof(double));
  memset(fresh.result.atom_virials, nan_byte, count * sizeof(double[9]));
  memset(fresh.result.virial, nan_byte, sizeof fresh.result.virial);
  memset(fresh.result.sel_needed, 1, sizeof fresh.result.sel_needed);
  fresh.result.shared_sel_needed = 1;
  fresh.result.energy = NAN;
  fresh.result.moved_past_half_skin = true;
  return fresh;
}

outcome evaluate_model(dpf_engine *engine, int model, const dpf_frame *frame) {
  outcome got = new_outcome(frame->atoms.owned_count, frame->atoms.count);
  dpf_error error;
  if (dpf_evaluate(engine, model, frame, &got.result, &error) != DPF_OK)
    give_up("%s", error.message);
  return got;
}

outcome evaluate(dpf_engine *engine, const sample *atoms, const test_list *list) {
  const dpf_frame frame = frame_of(atoms, list);
  return evaluate_model(engine, 0, &frame);
}

outcome reference_outcome(const dpf_model *model, const sample *atoms) {
  return evaluate(reference_engine(model), atoms, list_within(atoms, reach_of(model)));
}

static outcome with_totals_of(const outcome *from, int count) {
  outcome to = zero_outcome(count, count);
  to.result.energy = from->result.energy;
  memcpy(to.result.virial, from->result.virial, sizeof to.result.virial);
  memcpy(to.result.sel_needed, from->result.sel_needed, sizeof to.result.sel_needed);
  to.result.shared_sel_needed = from->result.shared_sel_needed;
  return to;
}

static void add_row(outcome *to, int place, const outcome *from, int atom) {
  if (atom < from->owned_count) to->result.atom_energies[place] += from->result.atom_energies[atom];
  for (int c = 0; c < 3; c++) to->result.forces[3 * place + c] += from->result.forces[3 * atom + c];
  for (int c = 0; c < 9; c++)
    to->result.atom_virials[9 * place + c] += from->result.atom_virials[9 * atom + c];
}

outcome fold_ghosts(const sample *atoms, const outcome *from) {
  outcome folded = with_totals_of(from, atoms->owned_count);
  for (int i = 0; i < atoms->count; i++) add_row(&folded, atoms->owners[i], from, i);
  return folded;
}

outcome pick_rows(const outcome *from, const int *indices, int count) {
  outcome picked = with_totals_of(from, count);
  for (int i = 0; i < count; i++) add_row(&picked, i, from, indices[i]);
  return picked;
}

static const tolerance mixed = {5e-5, 1e-5, 5e-6};

outcome repeat_outcome(const outcome *one_cell, int count) {
  int *originals = zeros(count, sizeof *originals);
  for (int i = 0; i < count; i++) originals[i] = i % one_cell->count;
  outcome all = pick_rows(one_cell, originals, count);
  const double factor = (double)count / one_cell->count;
  all.result.energy *= factor;
  for (int c = 0; c < 9; c++) all.result.virial[c / 3][c % 3] *= factor;
  return all;
}

tolerance tolerance_against_reference(void) {
  if (tested_device == DPF_DEVICE_REFERENCE) return (tolerance){1e-10, 1e-10, 1e-11};
  return tested_precision == DPF_PRECISION_MIXED ? mixed : (tolerance){1e-8, 1e-8, 1e-9};
}

tolerance tolerance_against_deepmd(const dpf_model *model) {
  if (dpf_model_describe(model).float32)
    return (tolerance){2 * mixed.force, 2 * mixed.rms_force, 2 * mixed.energy};
  if (tested_device != DPF_DEVICE_REFERENCE && tested_precision == DPF_PRECISION_DOUBLE)
    return (tolerance){1e-7, 1e-7, 1e-9};
  return tolerance_against_reference();
}

typedef struct {
  double largest, rms;
} deviation;

/* Over rows of `width` components. With `relative`, in units of a row's norm where that is over 1.
 * A NaN anywhere makes both figures NaN. */
static deviation deviation_of(const double *expected, const double *got, int rows, int width,
                              bool relative) {
  double largest = 0, sum = 0;
  for (int row = 0; row < rows; row++, expected += width, got += width) {
    double norm = 0;
    for (int c = 0; c < width && relative; c++) norm = hypot(norm, expected[c]);
    for (int c = 0; c < width; c++) {
      const double error = fabs(got[c] - expected[c]) / fmax(1, norm);
      largest = fmax(largest, error);
      sum += error * error;
    }
  }
  return (deviation){isnan(sum) ? sum : largest, sqrt(sum / fmax(1, rows * width))};
}

bool agree_within(const outcome *expected, const outcome *got, tolerance limit, bool verbose) {
  const double lever = 5; /* A: turns the limit on a force into that on a virial */
  if (expected->count != got->count || expected->owned_count != got->owned_count) return false;
  const dpf_result *a = &expected->result, *b = &got->result;
  const double atoms = fmax(1, got->owned_count);
  const deviation force = deviation_of(a->forces, b->forces, got->count, 3, true);
  vector virials[2][3];
  for (int c = 0; c < 9; c++) {
    virials[0][c / 3][c % 3] = a->virial[c / 3][c % 3] / atoms;
    virials[1][c / 3][c % 3] = b->virial[c / 3][c % 3] / atoms;
  }
  const struct {
    const char *name;
    double error, limit;
  } checks[] = {
      {"force", force.largest, limit.force},
      /* Over owned atoms, so that ghosts with no force do not thin it out. */
      {"RMS force", force.rms * sqrt(got->count / atoms), limit.rms_force},
      {"energy", fabs(a->energy - b->energy) / atoms, limit.energy},
      {"atom energy",
       deviation_of(a->atom_energies, b->atom_energies, got->owned_count, 1, false).largest,
       limit.force},
      {"virial", deviation_of((double *)virials[0], (double *)virials[1], 1, 9, true).largest,
       limit.rms_force * lever},
      {"atom virial", deviation_of(a->atom_virials, b->atom_virials, got->count, 9, true).largest,
       limit.force * lever},
  };
  bool ok = true;
  for (int c = 0; c < COUNT_OF(checks); c++) {
    const bool within = checks[c].error <= checks[c].limit;
    if (!within)
      printf("\n%s %.1e is over %.1e\n", checks[c].name, checks[c].error, checks[c].limit);
    else if (verbose) printf(" %s %.1e ", checks[c].name, checks[c].error);
    ok &= within;
  }
  return ok;
}

bool agree_on_sel(const outcome *expected, const outcome *got) {
  for (int t = 0; t < DPF_MAX_TYPES; t++)
    if (!is_near(expected->result.sel_needed[t], got->result.sel_needed[t], 0)) return false;
  return is_near(expected->result.shared_sel_needed, got->result.shared_sel_needed, 0);
}

bool agree(const outcome *expected, const outcome *got) {
  return agree_on_sel(expected, got) &&
         agree_within(expected, got, tolerance_against_reference(), false);
}

bool same_bits(const outcome *a, const outcome *b) {
  return agree_within(a, b, (tolerance){0, 0, 0}, false);
}
