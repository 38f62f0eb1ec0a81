/* The CPU back end: sorts the centres by kind, and shares them among threads in batches. Batches
 * are tallied in order, so every sum is the same for any number of threads. */
#include <omp.h>
#include <stdio.h>

#include "settings.h"
#include "tally.h"

typedef struct {
  const dpf_kernels *kernels;
  dpf_workspace **workspaces; /* by thread */
} prepared_model;

typedef struct {
  dpf_backend base;
  const dpf_setup *setup;
  int thread_count;
  dpf_pool pool;
  prepared_model *models;
  dpf_neighbours *neighbours; /* by thread */
  dpf_scene scene;
  dpf_buffer centres, batches;
} cpu;

static int divide_up(int count, int size) { return (count + size - 1) / size; }

/* The centres of kind k go from starts[k] to starts[k + 1]. */
static dpf_status sort_centres(cpu *self, int *starts, dpf_error *error) {
  const dpf_list *list = &self->scene.list;
  DPF_TRY(dpf_reserve(&self->centres, (size_t)list->centre_count, sizeof(int), error));
  int *sorted = self->centres.data, count = 0;
  starts[0] = 0;
  for (int kind = 0; kind < self->setup->kinds.kind_count; kind++) {
    for (int c = 0; c < list->centre_count; c++)
      if (self->scene.sites[list->centres[c]].type == kind) sorted[count++] = list->centres[c];
    starts[kind + 1] = count;
  }
  return DPF_OK;
}

/* Cuts each kind's centres at whole vectors, into as many like batches for every thread. */
static dpf_status make_batches(cpu *self, const dpf_kernels *kernels, const dpf_frame *frame,
                               int *batch_count, dpf_error *error) {
  int starts[DPF_MAX_TYPES + 1];
  DPF_TRY(sort_centres(self, starts, error));
  *batch_count = 0;
  for (int kind = 0; kind < self->setup->kinds.kind_count; kind++) {
    const int *centres = (const int *)self->centres.data + starts[kind];
    int left = starts[kind + 1] - starts[kind];
    int parts = divide_up(left, kernels->batch_capacity * self->thread_count) * self->thread_count;
    DPF_TRY(dpf_reserve(&self->batches, (size_t)*batch_count + parts, sizeof(dpf_batch), error));
    dpf_batch *batches = self->batches.data;
    for (; left > 0; parts--) {
      const int share = divide_up(left, kernels->lanes * parts) * kernels->lanes;
      const int count = share < left ? share : left;
      batches[(*batch_count)++] = (dpf_batch){&self->scene, frame, kind, count, centres};
      centres += count;
      left -= count;
    }
  }
  return DPF_OK;
}

static dpf_status evaluate(dpf_backend *base, int model, const dpf_frame *frame, dpf_result *result,
                           dpf_error *error) {
  cpu *self = (cpu *)base;
  const dpf_kernels *kernels = self->models[model].kernels;
  int batch_count;
  DPF_TRY(dpf_scene_from_frame(&self->scene, self->setup, frame, result, error));
  DPF_TRY(make_batches(self, kernels, frame, &batch_count, error));
  dpf_tally_begin(result, &frame->atoms);
  const dpf_batch *batches = self->batches.data;
  dpf_status status = DPF_OK; /* of the first batch that fails */
#pragma omp parallel for ordered schedule(static, 1) num_threads(self->thread_count)
  for (int b = 0; b < batch_count; b++) {
    const int thread = omp_get_thread_num();
    dpf_workspace *work = self->models[model].workspaces[thread];
    dpf_error own_error;
    const dpf_status own_status =
        kernels->evaluate(work, &batches[b], &self->neighbours[thread], &own_error);
#pragma omp ordered
    if (status == DPF_OK)
      status = own_status == DPF_OK ? kernels->tally(work, &batches[b], result, error)
                                    : DPF_FAIL(error, own_status, "%s", own_error.message);
  }
  return status;
}

static void destroy(dpf_backend *base) {
  cpu *self = (cpu *)base;
  for (int t = 0; self->neighbours && t < self->thread_count; t++)
    free(self->neighbours[t].buffer.data);
  dpf_pool_free(&self->pool);
  dpf_scene_free(&self->scene);
  free(self->centres.data);
  free(self->batches.data);
  free(self);
}

static dpf_status prepare_model(cpu *self, const dpf_instruction_set *instructions, int index,
                                dpf_error *error) {
  const dpf_model *model = self->setup->models[index];
  const dpf_precision precision = self->setup->precisions[index];
  const dpf_kernels *kernels =
      precision == DPF_PRECISION_MIXED ? instructions->in_mixed : instructions->in_double;
  dpf_tables tables;
  const dpf_status status = dpf_tables_build(model, &self->setup->kinds, precision, &tables, error);
  const dpf_plan *plan =
      status == DPF_OK ? kernels->plan(model, &self->setup->kinds, &tables, &self->pool) : NULL;
  dpf_tables_free(&tables);
  DPF_TRY(status);
  dpf_workspace **workspaces = dpf_pool_take(&self->pool, self->thread_count, sizeof(void *));
  if (!plan || !workspaces) return DPF_OUT_OF_MEMORY(error);
  for (int t = 0; t < self->thread_count; t++) {
    workspaces[t] = kernels->workspace(plan, &self->pool);
    if (!workspaces[t]) return DPF_OUT_OF_MEMORY(error);
  }
  self->models[index] = (prepared_model){kernels, workspaces};
  return DPF_OK;
}

static dpf_status prepare(cpu *self, dpf_error *error) {
  dpf_instruction_set instructions;
  DPF_TRY(dpf_choose_instruction_set(&instructions, error));
  self->thread_count = dpf_choose_thread_count();
  (void)snprintf(self->base.hardware, sizeof self->base.hardware, "CPU, %s, %d thread%s",
                 instructions.name, self->thread_count, self->thread_count > 1 ? "s" : "");
  self->neighbours = dpf_pool_take(&self->pool, self->thread_count, sizeof *self->neighbours);
  self->models = dpf_pool_take(&self->pool, self->setup->model_count, sizeof *self->models);
  if (!self->neighbours || !self->models) return DPF_OUT_OF_MEMORY(error);
  for (int m = 0; m < self->setup->model_count; m++)
    DPF_TRY(prepare_model(self, &instructions, m, error));
  return DPF_OK;
}

dpf_status dpf_cpu_create(const dpf_setup *setup, dpf_backend **backend, dpf_error *error) {
  cpu *self = calloc(1, sizeof *self);
  if (!self) return DPF_OUT_OF_MEMORY(error);
  self->base = (dpf_backend){.evaluate = evaluate, .destroy = destroy};
  self->setup = setup;
  const dpf_status status = prepare(self, error);
  if (status == DPF_OK) *backend = &self->base;
  else destroy(&self->base);
  return status;
}
