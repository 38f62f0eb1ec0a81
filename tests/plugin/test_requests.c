/* Partitions' frames in one batch, against the reference back end on each frame alone. */
#include "partitions/requests.h"
#include "support/frames.h"

enum { FRAME_COUNT = 9, GHOSTS = 2 };

typedef struct {
  const dpf_model *models[2];
  dpp_request_form form;
  frames all;
  void *requests[FRAME_COUNT];
  int *orders[FRAME_COUNT];
} meeting;

/* Each frame asks for something else. */
static int models_for(const meeting *self, int frame) { return 1 + frame % self->form.model_count; }
static bool wants_atom_energies(int frame) { return frame % 3 != 1; }
static bool wants_atom_virials(int frame) { return frame % 4 == 0; }

static void write_request(meeting *self, int f) {
  const dpf_cell cell = cell_of_frame(&self->all, f);
  const dpf_frame frame = {
      .atoms = {.owned_count = cell.count, .positions = cell.positions, .types = cell.types},
      .fparam = cell.fparam,
      .aparam = cell.aparam,
      .charge_spin = cell.charge_spin};
  dpp_job job = {.frame = &frame,
                 .model_count = models_for(self, f),
                 .wants_atom_energies = wants_atom_energies(f),
                 .wants_atom_virials = wants_atom_virials(f)};
  memcpy(job.vectors, cell.vectors, sizeof job.vectors);
  self->requests[f] = zeros(dpp_request_bytes(&self->form, cell.count), 1);
  self->orders[f] = random_order(cell.count);
  dpp_request_write(self->requests[f], &self->form, &job, self->orders[f]);
}

static meeting meeting_of(const char *name, const char *member) {
  const test_case loaded = load_case(name);
  const dpf_model_info info = dpf_model_describe(loaded.model);
  return (meeting){
      .models = {loaded.model, member ? load_case(member).model : NULL},
      .form = {member ? 2 : 1, info.fparam_count, info.aparam_count, 2 * info.takes_charge_spin},
      .all = varied_frames(&loaded, FRAME_COUNT)};
}

static bool serve(meeting *self) {
  for (int f = 0; f < FRAME_COUNT; f++) write_request(self, f);
  dpf_engine *engine = engine_with(self->models, self->form.model_count, tested_options());
  dpp_buffer joined = {0};
  const bool ok = dpp_requests_serve(self->requests, FRAME_COUNT, &self->form, engine, &joined);
  dpp_buffer_free(&joined);
  return ok;
}

static bool is_as_alone(const meeting *self, int f, int model) {
  const int count = self->all.counts[f];
  outcome expected = outcome_alone(reference_engine(self->models[model]), &self->all, f);
  outcome got = new_outcome(count, count + GHOSTS);
  dpf_result *result = &got.result;
  if (model > 0 || !wants_atom_energies(f)) result->atom_energies = NULL;
  if (model > 0 || !wants_atom_virials(f)) result->atom_virials = NULL;
  const dpf_atoms atoms = {.owned_count = count, .count = count + GHOSTS};
  dpp_request_read(self->requests[f], &self->form, model, &atoms, self->orders[f], result);
  for (int v = 9 * count; result->atom_virials && v < 9 * atoms.count; v++)
    if (!is_near(0, result->atom_virials[v], 0)) return false;
  for (int t = 0; model == 0 && t < DPF_MAX_TYPES; t++)
    if (result->sel_needed[t] < expected.result.sel_needed[t]) return false;
  if (!result->atom_energies) result->atom_energies = expected.result.atom_energies;
  if (!result->atom_virials) result->atom_virials = expected.result.atom_virials;
  got.count = count;
  return agree_within(&expected, &got, tolerance_against_reference(), false);
}

TEST each_gets_what_it_would_alone(const char *name, const char *member) {
  meeting self = meeting_of(name, member);
  ASSERT(serve(&self));
  for (int f = 0; f < FRAME_COUNT; f++)
    for (int m = 0; m < models_for(&self, f); m++) ASSERT(is_as_alone(&self, f, m));
  PASS();
}

TEST a_bad_frame_or_a_close_pair_sends_all_alone(double distance) {
  meeting self = meeting_of("water-0", NULL);
  vector *pair = self.all.x + self.all.starts[4];
  memcpy(pair[1], pair[0], sizeof(vector));
  pair[1][0] += distance;
  ASSERT_FALSE(serve(&self));
  PASS();
}

SUITE(tests) {
  RUN_TESTp(each_gets_what_it_would_alone, "water-0", "water-1");
  RUN_TESTp(each_gets_what_it_would_alone, "fparam-aparam", NULL);
  RUN_TESTp(each_gets_what_it_would_alone, "overflow", NULL);
  RUN_TESTp(each_gets_what_it_would_alone, "passing/dpa3-charge", NULL);
  RUN_TESTp(a_bad_frame_or_a_close_pair_sends_all_alone, NAN);
  RUN_TESTp(a_bad_frame_or_a_close_pair_sends_all_alone, 0);
  RUN_TESTp(a_bad_frame_or_a_close_pair_sends_all_alone, 0.4);
}
