/* Many frames in one call. They are taken in windows of consecutive frames, and a window is cut
 * into groups that can be evaluated as one system. A window that fails is halved, until the frame
 * at fault stands alone. */
#include <string.h>

#include "api/engine.h"
#include "api/group.h"
#include "api/lattice.h"
#include "api/long_range.h"
#include "base/arguments.h"
#include "base/float_traps.h"

enum {
  MOST_GROUPS = 32, /* in a window */
  /* A frame with more goes alone, since a GPU's search among joined frames is quadratic in them. */
  MOST_JOINED_IMAGES = 16000
};

/* A frame's load is about its number of pairs. A group's limit fills the device, and takes well
 * under a second. */
#define LOAD_OF_AN_ATOM 16        /* besides its pairs and its images */
#define PAIRS_PER_CUBED_RCUT 0.42 /* at 0.1 atoms per A^3 */
#define GPU_LOAD 16e6
#define GPU_MESSAGE_LOAD 1.2e6
#define THREAD_LOAD 1.2e5
#define THREAD_MESSAGE_LOAD 1.5e4

struct dpf_batch_state {
  dpf_buffer members[MOST_GROUPS];
  dpf_group_state groups;
  /* For frames that differ in fparam: an engine whose models take it as the start of aparam. */
  dpf_engine *by_atom;
  dpf_model *by_atom_models; /* shallow copies */
  dpf_group_state by_atom_groups;
  dpf_long_range_state long_range;
};

typedef struct {
  dpf_group groups[MOST_GROUPS];
  double loads[MOST_GROUPS];
  int group_count, frame_count;
  size_t atom_count;
} window;

typedef struct {
  const dpf_setup *setup;
  dpf_batch_state *state;
  dpf_engine *engine; /* the caller's, or `by_atom` */
  dpf_group_state *group_state;
  dpf_group blank;                          /* a group with no members */
  bool takes_charge_spin, takes_parameters; /* of any kind */
  double most_load;
  int frames_done;
  size_t atoms_done;
  fenv_t callers_traps;
} run;

static dpf_status check_batch(const run *self, const dpf_batch_result *results, dpf_error *error) {
  const dpf_setup *setup = self->setup;
  const dpf_frame_batch *batch = self->blank.batch;
  DPF_REQUIRE_KNOWN_FIELDS(dpf_frame_batch, batch, error);
  for (int m = 0; m < self->blank.model_count; m++) {
    DPF_REQUIRE_KNOWN_FIELDS(dpf_batch_result, &results[m], error);
    if (setup->models[m]->long_range.dipole &&
        (results[m].atom_energies || results[m].atom_virials))
      return DPF_FAIL(error, DPF_ERROR_UNSUPPORTED,
                      "%s is a DPLR model, whose Ewald sum has no energies or virials by atom",
                      setup->models[m]->name);
  }
  DPF_REQUIRE(batch->frame_count >= 0, error, "frame_count is %d", batch->frame_count);
  DPF_REQUIRE(batch->counts || batch->frame_count == 0, error, "the batch has no counts");
  DPF_REQUIRE(batch->skin >= 0 && batch->skin <= DPF_MAX_COORDINATE, error, "the skin is %g",
              batch->skin);
  return DPF_OK;
}

/* A model that takes none has no say. */
static dpf_status agree_on_width(const char *name, const double *array, size_t own, size_t *width,
                                 dpf_error *error) {
  if (!array || own == 0) return DPF_OK;
  DPF_REQUIRE(*width == 0 || *width == own, error,
              "one model takes %zu numbers of %s and another %zu, so they cannot share a batch's",
              *width, name, own);
  *width = own;
  return DPF_OK;
}

static dpf_status survey_models(run *self, dpf_device device, dpf_error *error) {
  dpf_group *blank = &self->blank;
  bool passes_messages = false, has_long_range = false;
  for (int m = 0; m < blank->model_count; m++) {
    const dpf_model_info info = dpf_model_describe(self->setup->models[m]);
    DPF_TRY(agree_on_width("fparam", blank->batch->fparam, info.fparam_count, &blank->fparam_count,
                           error));
    DPF_TRY(agree_on_width("aparam", blank->batch->aparam, info.aparam_count, &blank->aparam_count,
                           error));
    self->takes_charge_spin |= info.takes_charge_spin;
    self->takes_parameters |= info.takes_charge_spin || info.fparam_count + info.aparam_count > 0;
    passes_messages |= info.passes_messages;
    has_long_range |= info.long_range != NULL;
  }
  const int threads = device == DPF_DEVICE_CPU ? self->setup->thread_count : 1;
  if (has_long_range) self->most_load = THREAD_LOAD; /* its Ewald sum has one thread */
  else if (device == DPF_DEVICE_GPU)
    self->most_load = passes_messages ? GPU_MESSAGE_LOAD : GPU_LOAD;
  else self->most_load = threads * (passes_messages ? THREAD_MESSAGE_LOAD : THREAD_LOAD);
  return DPF_OK;
}

static bool same_rows(const double *array, size_t width, size_t a, size_t b) {
  for (size_t c = 0; array && c < width; c++)
    if (array[a * width + c] != array[b * width + c]) return false;
  return true;
}

static bool wants_fparam_by_atom(const run *self) {
  const dpf_group *blank = &self->blank;
  for (int m = 0; m < self->setup->model_count; m++) {
    const dpf_model *model = self->setup->models[m];
    if ((size_t)model->fparam_count != blank->fparam_count ||
        (size_t)model->aparam_count != blank->aparam_count || model->members ||
        (model->message_passing && model->message_passing->charge_spin_in_fparam))
      return false;
  }
  for (int f = 1; blank->fparam_count > 0 && f < blank->batch->frame_count; f++)
    if (!same_rows(blank->batch->fparam, blank->fparam_count, 0, f)) return true;
  return false;
}

/* A fitting net's inputs end with fparam and then aparam, so only their counts need change. */
static dpf_status create_by_atom(const dpf_engine *engine, dpf_batch_state *state,
                                 dpf_error *error) {
  const dpf_setup *setup = dpf_engine_setup(engine);
  if (!state->by_atom_models) state->by_atom_models = calloc(setup->model_count, sizeof(dpf_model));
  const dpf_model **models = calloc(setup->model_count, sizeof(dpf_model *));
  for (int m = 0; models && state->by_atom_models && m < setup->model_count; m++) {
    dpf_model *model = &state->by_atom_models[m];
    *model = *setup->models[m];
    model->aparam_count += model->fparam_count;
    model->fparam_count = 0;
    models[m] = model;
  }
  const dpf_status status = models && state->by_atom_models
                                ? dpf_engine_create_like(engine, models, &state->by_atom, error)
                                : DPF_OUT_OF_MEMORY(error);
  free(models);
  return status;
}

static dpf_status choose_engine(run *self, dpf_engine *engine, dpf_error *error) {
  dpf_batch_state **kept = dpf_engine_batch_state(engine);
  if (!*kept) *kept = calloc(1, sizeof **kept);
  dpf_batch_state *state = self->state = *kept;
  if (!state) return DPF_OUT_OF_MEMORY(error);
  const bool by_atom = self->blank.fparam_by_atom = wants_fparam_by_atom(self);
  if (by_atom && !state->by_atom) DPF_TRY(create_by_atom(engine, state, error));
  self->engine = by_atom ? state->by_atom : engine;
  self->group_state = by_atom ? &state->by_atom_groups : &state->groups;
  return DPF_OK;
}

/* All at once, so that tables are built once. */
static void meet_types(const run *self) {
  const dpf_frame_batch *batch = self->blank.batch;
  const int *types = batch->types;
  for (int f = 0; types && f < batch->frame_count && batch->counts[f] >= 0;
       types += batch->counts[f++])
    dpf_engine_meet_types(self->engine, types, batch->counts[f]);
}

/* Positions and types are left to the back end. */
static dpf_status check_member(const run *self, dpf_member *member, dpf_error *error) {
  const dpf_frame_batch *batch = self->blank.batch;
  DPF_REQUIRE(member->count >= 0, error, "it has %d atoms", member->count);
  DPF_REQUIRE(member->count == 0 || (batch->positions && batch->types), error,
              "the atoms have no positions or no types");
  for (int m = 0; self->takes_parameters && m < self->blank.model_count; m++) {
    dpf_frame frame = {
        .atoms.owned_count = member->count,
        .fparam = dpf_row_of(batch->fparam, member->frame, self->blank.fparam_count),
        .aparam = dpf_row_of(batch->aparam, member->first_atom, self->blank.aparam_count),
        .charge_spin = dpf_row_of(batch->charge_spin, member->frame, 2)};
    DPF_TRY(dpf_complete_parameters(self->setup->models[m], &frame, error));
  }
  return dpf_make_lattice(dpf_row_of(batch->vectors, member->frame, 9), self->setup->rcut,
                          &member->lattice, error);
}

static double load_of(const run *self, const dpf_member *member) {
  const double rcut = self->setup->rcut;
  const double images = member->count * dpf_images_of_an_atom(&member->lattice);
  if (images > MOST_JOINED_IMAGES) return self->most_load;
  const double pairs = fmin(images, PAIRS_PER_CUBED_RCUT * rcut * rcut * rcut);
  return images + member->count * pairs + (member->count + 1) * LOAD_OF_AN_ATOM;
}

static bool may_join(const run *self, const dpf_group *group, size_t frame) {
  const size_t first = group->members->frame;
  return same_rows(group->batch->charge_spin, self->takes_charge_spin ? 2 : 0, first, frame) &&
         same_rows(group->batch->fparam, group->fparam_by_atom ? 0 : group->fparam_count, first,
                   frame);
}

/* Leaves the window as it is if it has no room for the frame. */
static dpf_status add_frame(const run *self, window *open, dpf_error *error) {
  const size_t frame = (size_t)self->frames_done + open->frame_count;
  dpf_member member = {.frame = frame,
                       .first_atom = self->atoms_done + open->atom_count,
                       .count = self->blank.batch->counts[frame]};
  DPF_TRY(check_member(self, &member, error));
  const double load = load_of(self, &member);
  int g = 0;
  while (g < open->group_count && !may_join(self, &open->groups[g], frame)) g++;
  const bool is_new = g == open->group_count;
  if (is_new ? g == MOST_GROUPS : open->loads[g] + load > self->most_load) return DPF_OK;
  dpf_group *group = &open->groups[g];
  if (is_new) *group = self->blank;
  dpf_buffer *members = &self->state->members[g];
  DPF_TRY(dpf_reserve(members, (size_t)group->member_count + 1, sizeof member, error));
  ((dpf_member *)members->data)[group->member_count++] = member;
  group->members = members->data;
  open->loads[g] += load;
  open->group_count += is_new;
  open->frame_count++;
  open->atom_count += member.count;
  return DPF_OK;
}

/* A bad frame ends the window, and fails when it is the first of the next. */
static dpf_status fill_window(const run *self, int most_frames, window *open, dpf_error *error) {
  const int left = self->blank.batch->frame_count - self->frames_done;
  for (int f = 0; f == open->frame_count && f < left && f < most_frames; f++) {
    const dpf_status status = add_frame(self, open, error);
    if (f == 0) DPF_TRY(status);
  }
  return DPF_OK;
}

static bool may_go_on(run *self) {
  const dpf_frame_batch *batch = self->blank.batch;
  if (!batch->progress) return true;
  dpf_restore_traps(&self->callers_traps);
  const bool goes_on = batch->progress(batch->context, self->frames_done);
  self->callers_traps = dpf_suspend_traps();
  return goes_on;
}

static dpf_status evaluate_window(run *self, const window *full, dpf_batch_result *results,
                                  dpf_error *error) {
  for (int g = 0; g < full->group_count; g++) {
    if ((self->frames_done > 0 || g > 0) && !may_go_on(self))
      return DPF_FAIL(error, DPF_ERROR_INTERRUPTED, "interrupted after %d of %d frames",
                      self->frames_done, self->blank.batch->frame_count);
    DPF_TRY(dpf_evaluate_group(self->engine, self->group_state, &full->groups[g], results, error));
    DPF_TRY(dpf_add_long_range(self->engine, &self->state->long_range, &full->groups[g], results,
                               error));
  }
  self->frames_done += full->frame_count;
  self->atoms_done += full->atom_count;
  return DPF_OK;
}

static double largest_load(const window *full) {
  double largest = 0;
  for (int g = 0; g < full->group_count; g++) largest = fmax(largest, full->loads[g]);
  return largest;
}

static dpf_status evaluate_windows(run *self, dpf_batch_result *results, dpf_error *error) {
  int most_frames = INT_MAX, suspects_end = 0;
  while (self->frames_done < self->blank.batch->frame_count) {
    window next = {0};
    dpf_error cause;
    dpf_status status = fill_window(self, most_frames, &next, &cause);
    if (status == DPF_OK) status = evaluate_window(self, &next, results, &cause);
    if (status == DPF_OK) {
      if (self->frames_done >= suspects_end) most_frames = dpf_add_counts(most_frames, most_frames);
      continue;
    }
    if (status == DPF_ERROR_INTERRUPTED || status == DPF_ERROR_DEVICE)
      return DPF_FAIL(error, status, "%s", cause.message);
    if (next.frame_count <= 1)
      return DPF_FAIL(error, status, "frame %d: %s", self->frames_done, cause.message);
    if (status == DPF_ERROR_MEMORY) self->most_load = largest_load(&next) / 2;
    suspects_end = self->frames_done + next.frame_count;
    most_frames = next.frame_count / 2;
  }
  return DPF_OK;
}

static dpf_status evaluate_batch(run *self, dpf_engine *engine, dpf_batch_result *results,
                                 dpf_error *error) {
  DPF_TRY(check_batch(self, results, error));
  DPF_TRY(survey_models(self, dpf_engine_describe(engine, 0).device, error));
  DPF_TRY(choose_engine(self, engine, error));
  meet_types(self);
  return evaluate_windows(self, results, error);
}

dpf_status dpf_evaluate_batch(dpf_engine *engine, const dpf_frame_batch *batch,
                              dpf_batch_result *results, dpf_error *error) {
  DPF_REQUIRE(engine && batch && results, error, "dpf_evaluate_batch was given a null pointer");
  run self = {.setup = dpf_engine_setup(engine), .blank.batch = batch};
  DPF_REQUIRE(batch->model_count >= 0 && batch->model_count <= self.setup->model_count, error,
              "model_count is %d, in an engine of %d", batch->model_count, self.setup->model_count);
  self.blank.model_count = batch->model_count > 0 ? batch->model_count : self.setup->model_count;
  for (int m = 0; m < self.blank.model_count; m++) {
    memset(results[m].sel_needed, 0, sizeof results[m].sel_needed);
    results[m].shared_sel_needed = 0;
    results[m].has_close_pair = false;
  }
  self.callers_traps = dpf_suspend_traps();
  const dpf_status status = evaluate_batch(&self, engine, results, error);
  dpf_restore_traps(&self.callers_traps);
  for (int m = 0; m < self.blank.model_count; m++) results[m].frames_done = self.frames_done;
  return status;
}

void dpf_batch_state_free(dpf_batch_state *state) {
  if (!state) return;
  for (int g = 0; g < MOST_GROUPS; g++) free(state->members[g].data);
  dpf_group_state_free(&state->groups);
  dpf_group_state_free(&state->by_atom_groups);
  dpf_long_range_state_free(&state->long_range);
  dpf_engine_free(state->by_atom);
  free(state->by_atom_models);
  free(state);
}
