#include "support/frames.h"

static void fill_frame(const frames *all, int frame, const sample *from) {
  const int *order = random_order(from->count);
  const double stretch = random_between(0.97, 1.1);
  for (int i = 0, atom = all->starts[frame]; i < all->counts[frame]; i++, atom++) {
    all->types[atom] = from->types[order[i]];
    for (int c = 0; c < 3; c++)
      all->x[atom][c] = stretch * from->x[order[i]][c] + random_between(-0.03, 0.03);
    for (int p = 0; p < all->aparam_count; p++)
      all->aparam[atom * all->aparam_count + p] =
          from->aparam[order[i] * all->aparam_count + p] * stretch;
  }
  const int open = frame % 2 ? frame / 2 % 7 + 1 : 0; /* a bit for each axis with no period */
  for (int c = 0; c < 9; c++)
    all->cells[frame][c / 3][c % 3] = open >> c / 3 & 1 ? 0 : stretch * from->cell[c / 3][c % 3];
  const int state = frame / 2 % 3; /* whole numbers, as fparam may hold the charge and the spin */
  for (int p = 0; p < all->fparam_count; p++)
    all->fparam[frame * all->fparam_count + p] = from->fparam[p] + state;
  all->charge_spin[2 * frame] = state - 1;
  all->charge_spin[2 * frame + 1] = 1 + state % 2;
}

/* With zeros in all other arrays. */
static frames frames_with(int *counts, int frame_count, const dpf_model *model) {
  const dpf_model_info info = dpf_model_describe(model);
  frames all = {.starts = zeros(frame_count + 1, sizeof(int)),
                .fparam_count = info.fparam_count,
                .aparam_count = info.aparam_count};
  all.counts = counts;
  for (int f = 0; f < frame_count; f++) all.starts[f + 1] = all.starts[f] + counts[f];
  const size_t count = all.starts[frame_count];
  all.batch = (dpf_frame_batch){
      .frame_count = frame_count,
      .counts = all.counts,
      .positions = (double *)(all.x = zeros(count, sizeof(vector))),
      .types = all.types = zeros(count, sizeof(int)),
      .vectors = (double *)(all.cells = zeros(frame_count, sizeof(vector[3]))),
      .fparam = all.fparam = zeros((size_t)frame_count * info.fparam_count, sizeof(double)),
      .aparam = all.aparam = zeros(count * info.aparam_count, sizeof(double)),
      .charge_spin = all.charge_spin = zeros(frame_count, sizeof(double[2]))};
  return all;
}

frames varied_frames(const test_case *from, int frame_count) {
  int *counts = zeros(frame_count, sizeof(int));
  for (int f = 0, most = from->cell.count; f < frame_count; f++)
    counts[f] = f % 4 == 0 ? most : f % 16 == 2 ? 0 : (int)random_between(1, most);
  const frames all = frames_with(counts, frame_count, from->model);
  for (int f = 0; f < frame_count; f++) fill_frame(&all, f, &from->cell);
  return all;
}

frames frames_of(const sample *samples, int frame_count, const dpf_model *model) {
  int *counts = zeros(frame_count, sizeof(int));
  for (int f = 0; f < frame_count; f++) counts[f] = samples[f].owned_count;
  frames all = frames_with(counts, frame_count, model);
  all.batch.charge_spin = NULL;
  for (int f = 0; f < frame_count; f++) {
    const sample *from = &samples[f];
    const int first = all.starts[f];
    memcpy(all.x + first, from->x, counts[f] * sizeof(vector));
    memcpy(all.types + first, from->types, counts[f] * sizeof(int));
    memcpy(all.cells[f], from->cell, sizeof from->cell);
    for (int p = 0; p < all.fparam_count; p++)
      all.fparam[f * all.fparam_count + p] = from->fparam[p];
    for (int p = 0; p < counts[f] * all.aparam_count; p++)
      all.aparam[first * all.aparam_count + p] = from->aparam[p];
  }
  return all;
}

frames copied_frames(const sample *cell, const dpf_model *model, int frame_count) {
  sample *copies = zeros(frame_count, sizeof *copies);
  for (int f = 0; f < frame_count; f++) copies[f] = *cell;
  return frames_of(copies, frame_count, model);
}

dpf_cell cell_of_frame(const frames *all, int frame) {
  const dpf_frame_batch *batch = &all->batch;
  const int first = all->starts[frame];
  dpf_cell cell = {.count = all->counts[frame],
                   .positions = all->x[first],
                   .types = all->types + first,
                   .fparam = batch->fparam ? all->fparam + frame * all->fparam_count : NULL,
                   .aparam = all->aparam + first * all->aparam_count,
                   .charge_spin = batch->charge_spin ? all->charge_spin + 2 * frame : NULL};
  if (batch->vectors) memcpy(cell.vectors, all->cells[frame], sizeof cell.vectors);
  return cell;
}

static double *nans(size_t count) {
  return memset(zeros(count, sizeof(double)), 0xff, count * sizeof(double));
}

dpf_batch_result new_batch_result(const frames *all) {
  const size_t frame_count = all->batch.frame_count, count = all->starts[frame_count];
  return (dpf_batch_result){.energies = nans(frame_count),
                            .forces = nans(3 * count),
                            .virials = nans(9 * frame_count),
                            .atom_energies = nans(count),
                            .atom_virials = nans(9 * count),
                            .frames_done = -1,
                            .sel_needed = {1},
                            .shared_sel_needed = 1};
}

outcome outcome_alone(dpf_engine *engine, const frames *all, int frame) {
  const dpf_cell cell = cell_of_frame(all, frame);
  outcome alone = new_outcome(cell.count, cell.count);
  dpf_error error;
  if (dpf_evaluate_cell(engine, 0, &cell, &alone.result, &error) != DPF_OK)
    give_up("%s", error.message);
  return alone;
}

bool frame_agrees(const frames *all, int frame, const dpf_batch_result *got,
                  const outcome *expected, tolerance limit) {
  const int first = all->starts[frame];
  outcome own = *expected;
  dpf_result *result = &own.result;
  if (got->energies) result->energy = got->energies[frame];
  if (got->virials) memcpy(result->virial, got->virials + 9 * frame, sizeof result->virial);
  if (got->forces) result->forces = got->forces + 3 * first;
  if (got->atom_energies) result->atom_energies = got->atom_energies + first;
  if (got->atom_virials) result->atom_virials = got->atom_virials + 9 * first;
  if (agree_within(expected, &own, limit, false)) return true;
  printf("in frame %d, of %d atoms\n", frame, own.count);
  return false;
}

static void raise_to(int *most, int value) { *most = value > *most ? value : *most; }

bool frames_agree(const dpf_model *model, const frames *all, const dpf_batch_result *got) {
  dpf_engine *reference = reference_engine(model);
  outcome most = {0}, told = {.result.shared_sel_needed = got->shared_sel_needed};
  for (int f = 0; f < got->frames_done; f++) {
    const outcome expected = outcome_alone(reference, all, f);
    if (!frame_agrees(all, f, got, &expected, tolerance_against_reference())) return false;
    for (int t = 0; t < DPF_MAX_TYPES; t++)
      raise_to(&most.result.sel_needed[t], expected.result.sel_needed[t]);
    raise_to(&most.result.shared_sel_needed, expected.result.shared_sel_needed);
  }
  memcpy(told.result.sel_needed, got->sel_needed, sizeof got->sel_needed);
  return agree_on_sel(&most, &told);
}

bool batch_agrees(dpf_engine *engine, const dpf_model *model, const frames *all) {
  dpf_batch_result got = new_batch_result(all);
  dpf_error error;
  return succeeded(dpf_evaluate_batch(engine, &all->batch, &got, &error), &error) &&
         is_near(all->batch.frame_count, got.frames_done, 0) && frames_agree(model, all, &got);
}
