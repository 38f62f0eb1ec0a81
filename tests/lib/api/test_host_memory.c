/* Host memory runs out, at each place that asks for some. The linker sends the library's calls of
 * malloc, calloc and realloc here. Under AddressSanitizer this also finds leaks on those paths. */
#include <errno.h>
#include <execinfo.h>
#include <limits.h>
#include <stdlib.h>

#include "model/model.h"
#include "support/frames.h"
#include "support/random_model.h"

enum { PLACE_DEPTH = 6, MOST_PLACES = 1 << 16 };

/* A first run notes the requests that come from new places, and a later run refuses each. */
static struct {
  enum { PASSING, NOTING, REFUSING } mode;
  long count, first_refused, last_refused;
  size_t bytes;
  uint64_t known_places[MOST_PLACES];
  long new_requests[MOST_PLACES];
  int new_count;
} requests;

static bool is_new_place(void) {
  void *callers[PLACE_DEPTH];
  uint64_t place = 1;
  for (int f = backtrace(callers, PLACE_DEPTH) - 1; f >= 0; f--)
    place = place * 1000003 + (uintptr_t)callers[f];
  size_t slot = place % MOST_PLACES;
  while (requests.known_places[slot] && requests.known_places[slot] != place)
    slot = (slot + 1) % MOST_PLACES;
  if (requests.known_places[slot]) return false;
  requests.known_places[slot] = place;
  return true;
}

static bool grants(size_t bytes) {
  requests.bytes += bytes;
  const long request = requests.count++;
  if (requests.mode == NOTING && is_new_place())
    requests.new_requests[requests.new_count++] = request;
  if (requests.mode != REFUSING || request < requests.first_refused ||
      request > requests.last_refused)
    return true;
  errno = ENOMEM;
  return false;
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names */
void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *old, size_t size);
void *__wrap_malloc(size_t size) { return grants(size) ? __real_malloc(size) : NULL; }
void *__wrap_calloc(size_t count, size_t size) {
  return grants(count * size) ? __real_calloc(count, size) : NULL;
}
void *__wrap_realloc(void *old, size_t size) {
  return grants(size) ? __real_realloc(old, size) : NULL;
}
/* NOLINTEND(bugprone-reserved-identifier) */

typedef struct {
  const dpf_model *model;
  dpf_frame frame;
  outcome got;
  frames all;
  dpf_batch_result of_batch;
  dpf_error error;
} job;

static dpf_status load(job *self) {
  dpf_model *model;
  const dpf_status status = dpf_model_load(self->model->name, &model, &self->error);
  dpf_model_free(model);
  return status;
}

/* After a failure, the same engine must work as soon as there is memory again. */
static dpf_status create_and_evaluate(job *self) {
  const dpf_engine_options options = tested_options();
  const size_t force_bytes = self->got.count * sizeof(vector);
  dpf_engine *engine;
  dpf_status status = dpf_engine_create(&self->model, 1, &options, &engine, &self->error);
  if (status != DPF_OK) return status;
  memset(self->got.result.forces, 0, force_bytes);
  status = dpf_evaluate(engine, 0, &self->frame, &self->got.result, &self->error);
  if (status == DPF_ERROR_MEMORY) {
    memset(self->got.result.forces, 0, force_bytes);
    status = dpf_evaluate(engine, 0, &self->frame, &self->got.result, &self->error);
    if (status != DPF_OK) give_up("the engine did not recover: %s", self->error.message);
  }
  dpf_engine_free(engine);
  return status;
}

static dpf_status run_as(int mode, dpf_status (*work)(job *), job *self) {
  requests.mode = mode;
  requests.count = 0;
  const dpf_status status = work(self);
  requests.mode = PASSING;
  return status;
}

/* `expected` is NULL if the work gives no outcome. */
static enum greatest_test_res check_refusals(dpf_status (*work)(job *), job *self,
                                             const outcome *expected) {
  requests.new_count = 0;
  ASSERT(succeeded(run_as(NOTING, work, self), &self->error));
  ASSERT(requests.count > 0);
  printf("%d ", requests.new_count);
  for (int r = 0; r < requests.new_count; r++) {
    requests.first_refused = requests.new_requests[r];
    /* Jansson skips a character that it has no room for, and fails only at its next request. */
    requests.last_refused = work == load ? LONG_MAX : requests.first_refused;
    const dpf_status status = run_as(REFUSING, work, self);
    if (status == DPF_OK) ASSERT(!expected || same_bits(expected, &self->got));
    else ASSERT(failed_with(DPF_ERROR_MEMORY, "out of host memory", status, &self->error));
  }
  PASS();
}

TEST loading_fails_cleanly(const char *name) {
  return check_refusals(load, &(job){.model = load_case(name).model}, NULL);
}

TEST engine_fails_cleanly(const char *name) {
  test_case loaded = load_case(name);
  loaded.atoms.owned_count = 4;
  bring_close(&loaded.atoms, 1, 0.6); /* mixed precision makes its tables in double for this */
  const outcome expected = evaluate(tested_engine(loaded.model), &loaded.atoms, NULL);
  job self = {.model = loaded.model,
              .frame = frame_of(&loaded.atoms, NULL),
              .got = new_outcome(expected.owned_count, expected.count)};
  return check_refusals(create_and_evaluate, &self, &expected);
}

static dpf_status create_and_evaluate_batch(job *self) {
  const dpf_engine_options options = tested_options();
  dpf_engine *engine;
  dpf_status status = dpf_engine_create(&self->model, 1, &options, &engine, &self->error);
  if (status == DPF_OK)
    status = dpf_evaluate_batch(engine, &self->all.batch, &self->of_batch, &self->error);
  dpf_engine_free(engine);
  return status;
}

/* It may also succeed, in smaller groups. */
static dpf_status evaluate_and_check_batch(job *self) {
  memset(self->of_batch.energies, 0, self->all.batch.frame_count * sizeof(double));
  const dpf_status status = create_and_evaluate_batch(self);
  requests.mode = PASSING;
  if (status == DPF_OK && !frames_agree(self->model, &self->all, &self->of_batch))
    give_up("the batch has gone wrong");
  return status;
}

TEST batch_fails_cleanly(void) {
  const test_case loaded = load_case("fparam-aparam");
  job self = {.model = loaded.model, .all = varied_frames(&loaded, 4)};
  self.of_batch = new_batch_result(&self.all);
  return check_refusals(evaluate_and_check_batch, &self, NULL);
}

TEST more_frames_take_no_more_memory(void) {
  const test_case loaded = load_case("water-0");
  job self = {.model = loaded.model, .all = copied_frames(&loaded.cell, loaded.model, 300)};
  size_t bytes[2];
  for (int run = 0; run < 2; run++) {
    self.all.batch.frame_count = run ? 300 : 100;
    requests.bytes = 0;
    ASSERT(succeeded(create_and_evaluate_batch(&self), &self.error));
    bytes[run] = requests.bytes;
  }
  ASSERT(bytes[1] < bytes[0] + 4096);
  PASS();
}

/* A DPA-1 for the whole periodic table, on two elements, against one that is told of just those. */
TEST absent_types_cost_nothing(part_recipe part) {
  const random_case made = make_random_case((model_recipe){.type_count = 118, .parts = {part}});
  const dpf_model *model = made.model;
  const sample *atoms = &made.atoms;
  const int present[] = {7, 117};
  dpf_engine_options options = tested_options();
  options.type_map = present;
  options.type_map_size = COUNT_OF(present);
  for (int i = 0; i < atoms->count; i++) atoms->types[i] = i % 2;
  requests.bytes = 0;
  const outcome expected = evaluate(engine_with(&model, 1, options), atoms, NULL);
  const size_t needed = requests.bytes;
  for (int i = 0; i < atoms->count; i++) atoms->types[i] = present[i % 2];
  requests.bytes = 0;
  const outcome got = evaluate(tested_engine(model), atoms, NULL);
  ASSERT(requests.bytes < needed + 4096);
  ASSERT(same_bits(&expected, &got));
  PASS();
}

static void run_with(const char *name) {
  RUN_NAMED(engine_fails_cleanly, name);
  if (tested_device == DPF_DEVICE_REFERENCE) RUN_TEST1(loading_fails_cleanly, name);
}

SUITE(tests) {
  for_each_case(run_with);
  RUN_TEST(batch_fails_cleanly);
  if (tested_device == DPF_DEVICE_CPU) RUN_TEST(more_frames_take_no_more_memory);
  const part_recipe concatenated = {
      .shared_slots = 60, .type_inputs = 2, .attention = {.layer_count = 1, .hidden = 5}};
  const part_recipe gated = {.shared_slots = 60, .gated = true, .smoothing = DPF_BY_SWITCH};
  RUN_TEST1(absent_types_cost_nothing, concatenated);
  RUN_TEST1(absent_types_cost_nothing, gated);
}
