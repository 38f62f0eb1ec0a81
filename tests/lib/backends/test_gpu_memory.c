/* The GPU's memory runs out, or is scarce. These tests fill the card, so they run alone. */
#include <cuda_runtime_api.h>

#include "support/cases.h"

#define MIB ((size_t)1 << 20)

/* Blocks that fill the card. The last are the smallest. */
typedef struct {
  void *blocks[4096];
  size_t sizes[4096];
  int count;
} ballast;

static void release_bytes(ballast *self, size_t bytes) {
  for (size_t released = 0; released < bytes && self->count > 0;) {
    released += self->sizes[--self->count];
    (void)cudaFree(self->blocks[self->count]);
  }
}

static void release_all(void *self) { release_bytes(self, SIZE_MAX); }

static void take_blocks(ballast *self, size_t size, size_t spared) {
  for (size_t free_bytes = 0, total; self->count < COUNT_OF(self->blocks); self->count++) {
    if (cudaMemGetInfo(&free_bytes, &total) != cudaSuccess) give_up("cannot reach the GPU");
    if (free_bytes < spared + size || cudaMalloc(&self->blocks[self->count], size) != cudaSuccess)
      break;
    self->sizes[self->count] = size;
  }
  (void)cudaGetLastError();
}

static ballast *fill_the_card_but(size_t spared) {
  ballast *self = own(zeros(1, sizeof *self), release_all);
  take_blocks(self, 1024 * MIB, spared + 256 * MIB);
  take_blocks(self, 2 * MIB, spared);
  return self;
}

static sample copies_of(const test_case *loaded, int side) {
  const sample cell = replicate(&loaded->cell, (int[]){side, side, side});
  return with_ghosts(&cell, reach_of(loaded->model));
}

static bool ran_out(dpf_status status, const dpf_error *error) {
  return failed_with(DPF_ERROR_MEMORY, "memory", status, error) && strstr(error->message, "GPU");
}

TEST engine_is_refused_on_a_full_card(void) {
  const test_case loaded = load_case("trained");
  const dpf_model *model = loaded.model;
  const dpf_engine_options options = {.precision = tested_precision};
  ballast *full = fill_the_card_but(0);
  dpf_engine *engine;
  dpf_error error;
  dpf_status status = dpf_engine_create(&model, 1, &options, &engine, &error);
  if (status == DPF_OK) status = dpf_engine_use_types(engine, (const bool[]){true, true}, &error);
  dpf_engine_free(engine);
  ASSERT(status != DPF_OK && strstr(error.message, "GPU") && strstr(error.message, "memory"));
  release_all(full);
  const outcome expected = reference_outcome(model, &loaded.atoms);
  const outcome got = evaluate(tested_engine(model), &loaded.atoms, NULL);
  ASSERT(agree(&expected, &got));
  PASS();
}

/* As memory comes back bit by bit, the call fails at one buffer after another. */
TEST engine_recovers_when_memory_returns(void) {
  const test_case loaded = load_case("trained");
  const sample atoms = copies_of(&loaded, 6);
  const dpf_frame frame = frame_of(&atoms, NULL);
  const outcome expected = evaluate(tested_engine(loaded.model), &atoms, NULL);
  dpf_engine *engine = tested_engine(loaded.model);
  evaluate(engine, &loaded.atoms, NULL);
  ballast *full = fill_the_card_but(0);
  outcome got = new_outcome(atoms.owned_count, atoms.count);
  dpf_error error;
  int failures = 0;
  for (dpf_status status; (status = dpf_evaluate(engine, 0, &frame, &got.result, &error));) {
    ASSERT(ran_out(status, &error));
    ASSERT(full->count > 0);
    release_bytes(full, ++failures * MIB);
    memset(got.result.forces, 0, atoms.count * sizeof(vector));
  }
  ASSERT(failures > 0);
  ASSERT(agree(&expected, &got));
  PASS();
}

TEST million_atoms_fit_in_6_gib(void) {
  const test_case loaded = load_case("trained");
  const double expected = reference_outcome(loaded.model, &loaded.atoms).result.energy;
  const sample atoms = copies_of(&loaded, 18);
  ASSERT(atoms.owned_count > 1000000);
  fill_the_card_but(6144 * MIB);
  const outcome got = evaluate(tested_engine(loaded.model), &atoms, NULL);
  ASSERT(is_near(expected / loaded.cell.count, got.result.energy / atoms.owned_count,
                 tolerance_against_reference().energy));
  PASS();
}

SUITE(tests) {
  if (tested_device != DPF_DEVICE_GPU) return;
  RUN_TEST(engine_is_refused_on_a_full_card);
  RUN_TEST(engine_recovers_when_memory_returns);
  RUN_TEST(million_atoms_fit_in_6_gib);
}
