/* The CPU back end: sorts the centers by active type, and shares them among threads in batches.
 * Batches are tallied in order, so every sum is the same for any number of threads. */
#include <omp.h>
#include <stdio.h>

#include "base/float_traps.h"
#include "cpu/settings.h"
#include "formulas/fp64_fallback.h"
#include "host/tally.h"

typedef struct {
  dpf_workspace *work;
  dpf_pool pool;
} thread_state;

/* One model in one precision. */
typedef struct {
  const dpf_kernels *kernels; /* NULL until it has been prepared */
  int batch_capacity;
  thread_state *threads;
  dpf_pool pool;
} evaluator;

typedef struct {
  evaluator in_double, in_mixed;
  dpf_fp64_streak streak;
} evaluators;

typedef struct {
  dpf_neighbors neighbors;
  char gap[128]; /* so that two threads never write to one cache line */
} thread_scratch;

typedef struct {
  dpf_backend base;
  const dpf_setup *setup;
  dpf_instruction_set instructions;
  int thread_count;
  evaluators *models;
  thread_scratch *scratch;
  dpf_host_frame host_frame;
  dpf_buffer sorted_centers, batches, fallbacks, saved_forces;
  dpf_graph_runner graphs;
} cpu;

static evaluator *evaluator_of(const cpu *self, int model, dpf_precision precision) {
  evaluators *both = &self->models[model];
  return precision == DPF_PRECISION_MIXED ? &both->in_mixed : &both->in_double;
}

static void release(const cpu *self, evaluator *old) {
  for (int t = 0; old->threads && t < self->thread_count; t++) dpf_pool_free(&old->threads[t].pool);
  dpf_pool_free(&old->pool);
  *old = (evaluator){0};
}

static dpf_status prepare(const cpu *self, int model, dpf_precision precision, dpf_error *error) {
  evaluator *fresh = evaluator_of(self, model, precision);
  if (fresh->kernels) return DPF_OK;
  release(self, fresh); /* what a failed attempt has left */
  const dpf_setup *setup = self->setup;
  const dpf_kernels *kernels =
      precision == DPF_PRECISION_MIXED ? self->instructions.in_mixed : self->instructions.in_double;
  dpf_tables tables;
  const dpf_status status =
      dpf_tables_build(setup->models[model], &setup->active_types, precision, &tables, error);
  const dpf_plan *plan =
      status == DPF_OK
          ? kernels->plan(setup->models[model], &setup->active_types, &tables, &fresh->pool)
          : NULL;
  dpf_tables_free(&tables);
  DPF_TRY(status);
  fresh->threads = dpf_pool_take(&fresh->pool, self->thread_count, sizeof *fresh->threads);
  if (!plan || !fresh->threads) return DPF_OUT_OF_MEMORY(error);
  for (thread_state *thread = fresh->threads; thread < fresh->threads + self->thread_count;
       thread++) {
    thread->work = kernels->workspace(plan, &thread->pool);
    if (!thread->work) return DPF_OUT_OF_MEMORY(error);
  }
  fresh->batch_capacity = kernels->batch_capacity(plan);
  fresh->kernels = kernels;
  return DPF_OK;
}

static int divide_up(int count, int size) { return (count + size - 1) / size; }

/* Cuts centers of one active type at whole vectors, into as many like batches for every thread. */
static dpf_status add_batches(cpu *self, const evaluator *with, dpf_batch rest, int *batch_count,
                              dpf_error *error) {
  const int threads = self->thread_count, lanes = with->kernels->lanes;
  int parts = divide_up(rest.count, with->batch_capacity * threads) * threads;
  DPF_TRY(dpf_reserve(&self->batches, (size_t)*batch_count + parts, sizeof(dpf_batch), error));
  for (; rest.count > 0; parts--) {
    const int share = divide_up(rest.count, lanes * parts) * lanes;
    dpf_batch *batch = (dpf_batch *)self->batches.data + (*batch_count)++;
    *batch = rest;
    if (share < rest.count) batch->count = share;
    rest.centers += batch->count;
    rest.count -= batch->count;
  }
  return DPF_OK;
}

static dpf_status make_batches(cpu *self, const dpf_model *model, const evaluator *with,
                               const dpf_frame *frame, const int *centers, int count,
                               bool want_virial, int *batch_count, dpf_error *error) {
  DPF_TRY(dpf_reserve(&self->sorted_centers, (size_t)count, sizeof(int), error));
  int *sorted = self->sorted_centers.data;
  *batch_count = 0;
  for (int active_type = 0; active_type < self->setup->active_types.active_count; active_type++) {
    if (!dpf_selects(model, self->setup->active_types.model_type_of[active_type])) continue;
    dpf_batch all = {&self->host_frame, frame, active_type, 0, sorted, want_virial};
    for (int c = 0; c < count; c++)
      if (self->host_frame.sites[centers[c]].type == active_type) sorted[all.count++] = centers[c];
    sorted += all.count;
    DPF_TRY(add_batches(self, with, all, batch_count, error));
  }
  return DPF_OK;
}

static dpf_status run_batches(cpu *self, const evaluator *with, int batch_count, dpf_result *result,
                              dpf_centers *fallbacks, dpf_error *error) {
  const dpf_batch *batches = self->batches.data;
  dpf_status status = DPF_OK; /* of the first batch that fails */
#pragma omp parallel for ordered schedule(static, 1) num_threads(self->thread_count)
  for (int b = 0; b < batch_count; b++) {
    const fenv_t traps = dpf_suspend_traps();
    const int thread = omp_get_thread_num();
    dpf_workspace *work = with->threads[thread].work;
    dpf_error own_error;
    const dpf_status own_status =
        with->kernels->evaluate(work, &batches[b], &self->scratch[thread].neighbors, &own_error);
#pragma omp ordered
    if (status == DPF_OK)
      status = own_status == DPF_OK
                   ? with->kernels->tally(work, &batches[b], result, fallbacks, error)
                   : DPF_FAIL(error, own_status, "%s", own_error.message);
    dpf_restore_traps(&traps);
  }
  return status;
}

static dpf_status run_pass(cpu *self, int model, dpf_precision precision, const dpf_frame *frame,
                           dpf_centers *centers, dpf_result *result, dpf_error *error) {
  const evaluator *with = evaluator_of(self, model, precision);
  int batch_count;
  DPF_TRY(prepare(self, model, precision, error));
  DPF_TRY(make_batches(self, self->setup->models[model], with, frame, centers->centers,
                       centers->count, result->want_virial, &batch_count, error));
  *centers = (dpf_centers){.centers = self->fallbacks.data};
  return run_batches(self, with, batch_count, result, centers, error);
}

/* Leaves in `centers` those that need double: a few, or all with the result as it was. */
static dpf_status run_mixed_pass(cpu *self, int model, const dpf_frame *frame, dpf_centers *centers,
                                 dpf_result *result, dpf_error *error) {
  const dpf_centers all = *centers;
  const dpf_result before = *result;
  const size_t saved = 3 * sizeof(double) * frame->atoms.count;
  DPF_TRY(dpf_reserve(&self->saved_forces, saved, 1, error));
  if (saved) memcpy(self->saved_forces.data, result->forces, saved);
  DPF_TRY(run_pass(self, model, DPF_PRECISION_MIXED, frame, centers, result, error));
  const bool too_many = dpf_too_many_fallbacks(centers->count, all.count);
  dpf_note_mixed_pass(&self->models[model].streak, too_many);
  if (!too_many) return DPF_OK;
  *centers = all;
  *result = before;
  memcpy(result->forces, self->saved_forces.data, saved);
  dpf_tally_begin(result, &frame->atoms);
  return DPF_OK;
}

static dpf_status evaluate(dpf_backend *base, int model, const dpf_frame *frame, dpf_result *result,
                           dpf_error *error) {
  cpu *self = (cpu *)base;
  DPF_TRY(dpf_host_frame_update(&self->host_frame, self->setup, frame, result, error));
  dpf_tally_begin(result, &frame->atoms);
  dpf_clear_model_arrays(result, self->setup->models[model], frame->atoms.owned_count);
  if (self->setup->models[model]->message_passing)
    return dpf_run_graph(&self->graphs, model, &self->host_frame, frame, result, error);
  dpf_centers left = {self->host_frame.list.centre_count, (int *)self->host_frame.list.centres};
  DPF_TRY(dpf_reserve(&self->fallbacks, (size_t)left.count, sizeof(int), error));
  if (self->setup->precisions[model] == DPF_PRECISION_MIXED &&
      !dpf_skips_mixed_pass(&self->models[model].streak))
    DPF_TRY(run_mixed_pass(self, model, frame, &left, result, error));
  if (left.count > 0)
    DPF_TRY(run_pass(self, model, DPF_PRECISION_DOUBLE, frame, &left, result, error));
  if (left.count == 0) return DPF_OK;
  return dpf_host_frame_fault(&self->host_frame, DPF_FAULT_FORCE, left.centers[0], error);
}

static void destroy(dpf_backend *base) {
  cpu *self = (cpu *)base;
  for (int t = 0; self->scratch && t < self->thread_count; t++)
    free(self->scratch[t].neighbors.buffer.data);
  for (int m = 0; self->models && m < self->setup->model_count; m++) {
    release(self, &self->models[m].in_double);
    release(self, &self->models[m].in_mixed);
  }
  dpf_host_frame_free(&self->host_frame);
  dpf_graph_runner_free(&self->graphs);
  free(self->scratch);
  free(self->models);
  free(self->sorted_centers.data);
  free(self->batches.data);
  free(self->fallbacks.data);
  free(self->saved_forces.data);
  free(self);
}

static dpf_status start(cpu *self, dpf_error *error) {
  self->instructions = dpf_instruction_set_of(self->setup);
  self->thread_count = self->host_frame.candidates.thread_count = self->setup->thread_count;
  (void)snprintf(self->base.hardware, sizeof self->base.hardware, "CPU, %s, %d thread%s",
                 self->instructions.name, self->thread_count, self->thread_count > 1 ? "s" : "");
  self->graphs = (dpf_graph_runner){.setup = self->setup,
                                    .thread_count = self->thread_count,
                                    .in_double = self->instructions.ops_in_double,
                                    .in_mixed = self->instructions.ops_in_mixed};
  self->scratch = calloc(self->thread_count, sizeof *self->scratch);
  self->models = calloc(self->setup->model_count, sizeof *self->models);
  if (!self->scratch || (!self->models && self->setup->model_count > 0))
    return DPF_OUT_OF_MEMORY(error);
  for (int m = 0; m < self->setup->model_count; m++)
    if (!self->setup->models[m]->message_passing)
      DPF_TRY(prepare(self, m, self->setup->precisions[m], error));
  return DPF_OK;
}

dpf_status dpf_cpu_create(const dpf_setup *setup, dpf_backend **backend, dpf_error *error) {
  cpu *self = calloc(1, sizeof *self);
  if (!self) return DPF_OUT_OF_MEMORY(error);
  self->base = (dpf_backend){.evaluate = evaluate, .destroy = destroy};
  self->setup = setup;
  const dpf_status status = start(self, error);
  if (status == DPF_OK) *backend = &self->base;
  else destroy(&self->base);
  return status;
}
