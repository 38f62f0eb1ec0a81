#include "host/graph_runner.h"

#include <sys/mman.h>

#include "graph/ranks.h"
#include "host/chunks.h"
#include "host/tally.h"

enum { CACHE_LINE = 64, HUGE_PAGE = 2 << 20 };

/* A rank cannot tell how many others share its node's memory. */
static const size_t usual_storing_limit = (size_t)2 << 30;

struct dpf_prepared_program {
  dpf_program program;
  const void **constants; /* NULL until all is prepared */
  dpf_stages storing, recomputing;
  dpf_stage_layout planned; /* without stages, only its layout is set */
  int capacities[DPF_ROW_KINDS], chunk_capacities[DPF_ROW_KINDS]; /* of the layout */
};
typedef struct dpf_prepared_program prepared_program;

/* One pass through a program. */
typedef struct {
  dpf_graph_runner *runner;
  const dpf_op_kernels *kernels;
  const dpf_frame *frame;
  dpf_binding binding;
  char *thread_memory;
  size_t thread_bytes;
} pass;

static void release(prepared_program *old) {
  dpf_program_free(&old->program);
  dpf_layout_free(&old->planned.layout);
  *old = (prepared_program){0};
}

static dpf_status prepare(const pass *self, prepared_program *fresh, dpf_error *error) {
  const dpf_program_options options = {.exchanges = self->frame->exchange != NULL,
                                       .fuses = self->kernels->fuses};
  dpf_program *program = &fresh->program;
  if (fresh->constants && program->options.exchanges == options.exchanges) return DPF_OK;
  release(fresh);
  DPF_TRY(dpf_program_build(self->binding.model, &self->runner->setup->active_types, options,
                            program, error));
  const void **constants = dpf_pool_take(&program->memory, program->constant_count, sizeof(void *));
  for (int c = 1; constants && c < program->constant_count; c++)
    constants[c] = self->kernels->prepare(&program->constants[c], &program->memory);
  if (self->kernels->scatter &&
      dpf_find_stages(&program->storing, &program->memory, &fresh->storing))
    dpf_find_stages(&program->recomputing, &program->memory, &fresh->recomputing);
  if (program->memory.exhausted) return DPF_OUT_OF_MEMORY(error);
  fresh->constants = constants;
  return DPF_OK;
}

static dpf_status lay_out(const pass *self, prepared_program *prepared, dpf_error *error) {
  const size_t real_size = self->kernels->real_size, given = self->runner->setup->storing_limit;
  const size_t limit = given ? given : usual_storing_limit;
  const int *all = prepared->capacities, *chunk = prepared->chunk_capacities;
  dpf_stage_layout *planned = &prepared->planned;
  if (!self->kernels->scatter)
    return dpf_plan_layout(&prepared->program,
                           (dpf_layout_options){all, real_size, .storing_limit = limit},
                           &planned->layout, error);
  DPF_TRY(dpf_plan_stage_layout(&prepared->storing, all, chunk, real_size, planned, error));
  if (planned->layout.bytes <= limit) return DPF_OK;
  return dpf_plan_stage_layout(&prepared->recomputing, all, chunk, real_size, planned, error);
}

static dpf_status ensure_layout(const pass *self, prepared_program *prepared, dpf_error *error) {
  const dpf_host_edges *edges = &self->runner->edges;
  int64_t chunk_counts[DPF_ROW_KINDS];
  dpf_count_chunk_rows(edges, chunk_counts);
  if (!dpf_grow_capacities(chunk_counts, prepared->chunk_capacities) &&
      prepared->planned.layout.sequence &&
      memcmp(prepared->capacities, edges->capacities, sizeof edges->capacities) == 0)
    return DPF_OK;
  memcpy(prepared->capacities, edges->capacities, sizeof edges->capacities);
  return lay_out(self, prepared, error);
}

/* It is only advice. Every call streams through the whole workspace. */
static void ask_for_huge_pages(char *memory, size_t bytes) {
#ifdef MADV_HUGEPAGE
  const size_t skipped = -(uintptr_t)memory % HUGE_PAGE;
  if (bytes > skipped)
    (void)madvise(memory + skipped, (bytes - skipped) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
#endif
}

static dpf_status ensure_workspace(pass *self, const prepared_program *prepared, dpf_error *error) {
  dpf_graph_runner *runner = self->runner;
  const size_t shared_bytes = prepared->planned.layout.bytes;
  const size_t reals =
      self->kernels->scratch_size(prepared->program.widest_array, runner->edges.most_edges);
  self->thread_bytes = prepared->planned.chunk_bytes +
                       (reals * self->kernels->real_size / CACHE_LINE + 2) * CACHE_LINE;
  const size_t for_threads = runner->thread_count * self->thread_bytes;
  if (shared_bytes + for_threads > runner->workspace_bytes) {
    const size_t bytes = shared_bytes + 2 * for_threads;
    dpf_pool_free(&runner->memory);
    runner->workspace = dpf_pool_take(&runner->memory, bytes, 1);
    runner->workspace_bytes = runner->workspace ? bytes : 0;
    if (!runner->workspace)
      return DPF_FAIL(error, DPF_ERROR_MEMORY, "out of host memory: could not get %.0f MB",
                      (double)bytes / 1e6);
    ask_for_huge_pages(runner->workspace, bytes);
  }
  self->binding.workspace = runner->workspace;
  self->thread_memory = runner->workspace + shared_bytes;
  return DPF_OK;
}

static double value_at(const pass *self, const void *values, size_t at) {
  return self->kernels->real_size == sizeof(float) ? ((const float *)values)[at]
                                                   : ((const double *)values)[at];
}

static dpf_features features_at(const pass *self, void *values, int width) {
  return (dpf_features){values, width, self->kernels->real_size == sizeof(float)};
}

static dpf_status exchange_forward(const pass *self, const dpf_bound_op *op, dpf_error *error) {
  const dpf_exchange *exchange = self->frame->exchange;
  const dpf_features features = features_at(self, op->out[0].data, op->out[0].width);
  memcpy(features.values, op->in[DPF_X].data,
         self->kernels->real_size * features.width * self->frame->atoms.owned_count);
  DPF_TRY(dpf_all_go_on(exchange, error));
  exchange->forward(exchange->context, &features);
  return DPF_OK;
}

/* Leaves the op as a plain copy, from the gradients that have been summed. */
static dpf_status exchange_backward(const pass *self, dpf_bound_op *op, dpf_error *error) {
  const dpf_exchange *exchange = self->frame->exchange;
  dpf_buffer *gradients = &self->runner->ghost_gradients;
  const int width = op->out[0].width;
  const size_t bytes = self->kernels->real_size * width * self->frame->atoms.count;
  DPF_TRY(dpf_reserve(gradients, bytes, 1, error));
  const dpf_features features = features_at(self, gradients->data, width);
  memcpy(features.values, op->in[DPF_GRADIENT].data, bytes);
  DPF_TRY(dpf_all_go_on(exchange, error));
  exchange->reverse(exchange->context, &features);
  dpf_bind_as_copy(op, features.values);
  return DPF_OK;
}

static dpf_status run_whole_op(const pass *self, const dpf_op *op, dpf_error *error) {
  dpf_bound_op bound = dpf_bind_op(&self->binding, op);
  if (op->kind == DPF_EXCHANGE) return exchange_forward(self, &bound, error);
  if (op->kind == DPF_EXCHANGE_BACKWARD) DPF_TRY(exchange_backward(self, &bound, error));
  self->kernels->run(&bound, 0, bound.frame.counts[bound.items], self->thread_memory);
  return DPF_OK;
}

static dpf_status run_stages(const pass *self, const dpf_stage_layout *planned, dpf_error *error) {
  const dpf_stages *staged = planned->staged;
  const dpf_chunk_runner chunks = {self->kernels,
                                   &self->binding,
                                   planned,
                                   &self->runner->edges,
                                   self->runner->thread_count,
                                   self->thread_memory,
                                   self->thread_bytes};
  for (const dpf_stage *stage = staged->stages; stage < staged->stages + staged->stage_count;
       stage++)
    if (stage->kind == DPF_AMONG_RANKS)
      DPF_TRY(run_whole_op(self, &staged->sequence.ops[stage->first_op], error));
    else dpf_run_stage(&chunks, stage);
  return DPF_OK;
}

static dpf_status run_pass(pass *self, prepared_program *prepared, const dpf_host_frame *host_frame,
                           dpf_result *result, dpf_error *error) {
  dpf_graph_runner *runner = self->runner;
  DPF_TRY(prepare(self, prepared, error));
  DPF_TRY(dpf_find_edges(&runner->edges, self->binding.model, &prepared->program, host_frame,
                         self->frame, runner->thread_count, result, error));
  DPF_TRY(ensure_layout(self, prepared, error));
  DPF_TRY(ensure_workspace(self, prepared, error));
  self->binding.program = &prepared->program;
  self->binding.layout = &prepared->planned.layout;
  self->binding.constants = prepared->constants;
  if (self->kernels->scatter) return run_stages(self, &prepared->planned, error);
  const dpf_sequence *sequence = self->binding.layout->sequence;
  for (int o = 0; o < sequence->op_count; o++)
    DPF_TRY(run_whole_op(self, &sequence->ops[o], error));
  return DPF_OK;
}

static bool is_finite(const pass *self, dpf_array array) {
  const dpf_shape shape = self->binding.layout->sequence->shapes[array];
  const void *values = dpf_address_of(&self->binding, array);
  double sum = 0;
  for (size_t i = 0; i < (size_t)self->binding.frame.counts[shape.rows] * shape.width; i++)
    sum += value_at(self, values, i);
  return isfinite(sum);
}

static bool tally_center(const pass *self, int center, dpf_result *result) {
  const dpf_binding *binding = &self->binding;
  const dpf_sequence *sequence = binding->layout->sequence;
  const dpf_site *sites = binding->frame.sites;
  const void *features = dpf_address_of(binding, sequence->features);
  const void *gradients = dpf_address_of(binding, sequence->gradient);
  const size_t width = sequence->shapes[sequence->features].width, active_type = sites[center].type;
  double energy = 0;
  for (size_t n = 0; n < width; n++)
    energy += binding->program->output_weights[active_type * width + n] *
              value_at(self, features, center * width + n);
  const void *by_fparam = dpf_address_of(binding, sequence->fparam_gradient);
  for (int p = 0, count = binding->model->fparam_count; by_fparam && p < count; p++)
    dpf_tally_fparam_gradient(result, binding->model, center, p,
                              value_at(self, by_fparam, (size_t)center * count + p));
  const dpf_span edges = binding->edge_sets->maps[DPF_TO_CENTER].spans[center];
  dpf_center_sums sums = {0};
  for (int edge = edges.first; gradients && edge < edges.first + edges.count; edge++) {
    const int neighbor = binding->edge_sets->neighbors[edge];
    double d[3], gradient[3];
    dpf_separation(&sites[center], &sites[neighbor], d);
    for (int c = 0; c < 3; c++) gradient[c] = value_at(self, gradients, 3 * (size_t)edge + c);
    dpf_tally_pair(result, &sums, neighbor, d, gradient);
    if (binding->program->halves_virials) dpf_halve_virial(result, center, neighbor, d, gradient);
  }
  return dpf_tally_center(result, &sums, center,
                          energy + binding->program->output_biases[active_type]);
}

dpf_status dpf_run_graph(dpf_graph_runner *runner, int model, const dpf_host_frame *host_frame,
                         const dpf_frame *frame, dpf_result *result, dpf_error *error) {
  const dpf_setup *setup = runner->setup;
  if (!runner->programs)
    runner->programs = calloc(2 * (size_t)setup->model_count, sizeof *runner->programs);
  if (!runner->programs) return DPF_OUT_OF_MEMORY(error);
  pass self = {.runner = runner,
               .frame = frame,
               .binding = {.model = setup->models[model],
                           .edge_sets = runner->edges.sets,
                           .frame = {runner->edges.counts, host_frame->sites, frame->fparam,
                                     frame->aparam, frame->charge_spin}}};
  dpf_vote vote = DPF_REDO_IN_DOUBLE;
  if (setup->precisions[model] == DPF_PRECISION_MIXED) {
    self.kernels = runner->in_mixed;
    DPF_TRY(run_pass(&self, &runner->programs[2 * model + 1], host_frame, result, error));
    const dpf_sequence *sequence = self.binding.layout->sequence;
    if (is_finite(&self, sequence->features) && is_finite(&self, sequence->gradient))
      vote = DPF_GO_ON;
    DPF_TRY(dpf_cast_vote(frame->exchange, &vote, error));
  }
  if (vote == DPF_REDO_IN_DOUBLE) {
    self.kernels = runner->in_double;
    DPF_TRY(run_pass(&self, &runner->programs[2 * model], host_frame, result, error));
  }
  for (int c = 0; c < host_frame->list.centre_count; c++) {
    const int center = host_frame->list.centres[c];
    if (host_frame->sites[center].type >= 0 && !tally_center(&self, center, result))
      return dpf_host_frame_fault(host_frame, DPF_FAULT_FORCE, center, error);
  }
  return DPF_OK;
}

void dpf_graph_runner_free(dpf_graph_runner *runner) {
  for (int p = 0; runner->programs && p < 2 * runner->setup->model_count; p++)
    release(&runner->programs[p]);
  free(runner->programs);
  dpf_host_edges_free(&runner->edges);
  dpf_pool_free(&runner->memory);
  free(runner->ghost_gradients.data);
}
