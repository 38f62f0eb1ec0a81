#include "host/stage_layout.h"

#include <stdint.h>

/* Of an array, and of those that are written over it in turn. */
typedef struct {
  int first_op, last_op;
  int first_stage, last_stage;
  int shared_until; /* 1 + the last stage in which centers read or write each other's rows */
} lifetime;

typedef struct {
  const dpf_stages *staged;
  size_t real_size;
  dpf_array *firsts;   /* by array: the first of those that share its memory */
  lifetime *lifetimes; /* by such a first */
  dpf_op *events;
  dpf_layout placed;
} planner;

static dpf_status place(planner *self, const dpf_sequence *sequence, const int *capacities,
                        dpf_error *error) {
  const dpf_program program = {.storing = *sequence};
  return dpf_plan_layout(
      &program, (dpf_layout_options){capacities, self->real_size, .storing_limit = SIZE_MAX},
      &self->placed, error);
}

static void note_use(planner *self, dpf_array array, int op, int stage, bool is_shared) {
  lifetime *life = &self->lifetimes[self->firsts[array]];
  life->last_op = op;
  life->last_stage = stage;
  if (is_shared) life->shared_until = stage + 1;
}

/* `placed` holds a layout for one op at a time, which shows where a residual may be overwritten. */
static void note_op(planner *self, int o, int stage) {
  const dpf_op *op = &self->staged->sequence.ops[o];
  for (int i = 0; i < DPF_OP_SLOTS; i++) {
    note_use(self, op->in[i].array, o, stage, op->in[i].map == DPF_TO_SOURCE);
    note_use(self, op->residuals[i], o, stage, false);
  }
  for (int i = 0; i < DPF_OP_SLOTS; i++) {
    const dpf_array array = op->out[i], residual = op->residuals[i];
    if (!array) continue;
    const bool overwrites =
        residual && self->placed.extents[array].begin == self->placed.extents[residual].begin &&
        self->lifetimes[self->firsts[residual]].shared_until <= stage;
    self->firsts[array] = overwrites ? self->firsts[residual] : array;
    if (!overwrites) self->lifetimes[array] = (lifetime){.first_op = o, .first_stage = stage};
    note_use(self, array, o, stage, dpf_is_scatter(op));
  }
}

static void find_lifetimes(planner *self, bool *in_chunk) {
  const dpf_stages *staged = self->staged;
  const dpf_sequence *sequence = &staged->sequence;
  for (int s = 0; s < staged->stage_count; s++)
    for (int o = staged->stages[s].first_op; o < staged->stages[s].end_op; o++) note_op(self, o, s);
  const dpf_array results[] = {sequence->features, sequence->gradient, sequence->fparam_gradient};
  for (size_t r = 0; r < sizeof results / sizeof *results; r++)
    note_use(self, results[r], sequence->op_count - 1, staged->stage_count - 1, true);
  for (dpf_array a = 1; a < sequence->array_count; a++) {
    const lifetime *life = &self->lifetimes[self->firsts[a]];
    in_chunk[a] = self->firsts[a] && life->first_stage == life->last_stage && !life->shared_until &&
                  staged->stages[life->first_stage].kind != DPF_AMONG_RANKS;
  }
}

/* The planner is given ops that only begin and end the arrays of one memory. In the workspace those
 * last for whole stages, since chunks are at different ops. */
static dpf_status place_arrays(planner *self, bool in_chunk, const int *capacities,
                               dpf_stage_layout *planned, dpf_error *error) {
  const dpf_sequence *sequence = &self->staged->sequence;
  dpf_sequence events = {
      .array_count = sequence->array_count, .ops = self->events, .shapes = sequence->shapes};
  const int times = in_chunk ? sequence->op_count : self->staged->stage_count;
  for (int moment = 0; moment < 2 * times; moment++)
    for (dpf_array a = 1; a < sequence->array_count; a++) {
      const lifetime *life = &self->lifetimes[a];
      if (self->firsts[a] != a || planned->in_chunk[a] != in_chunk) continue;
      if (moment == 2 * (in_chunk ? life->first_op : life->first_stage))
        events.ops[events.op_count++] = (dpf_op){.out = {a}};
      if (moment == 2 * (in_chunk ? life->last_op : life->last_stage) + 1)
        events.ops[events.op_count++] = (dpf_op){.in[0].array = a};
    }
  DPF_TRY(place(self, &events, capacities, error));
  for (dpf_array a = 1; a < sequence->array_count; a++)
    if (planned->in_chunk[a] == in_chunk)
      planned->layout.extents[a] = self->placed.extents[self->firsts[a]];
  *(in_chunk ? &planned->chunk_bytes : &planned->layout.bytes) = self->placed.bytes;
  return DPF_OK;
}

dpf_status dpf_plan_stage_layout(const dpf_stages *staged, const int capacities[DPF_ROW_KINDS],
                                 const int chunk_capacities[DPF_ROW_KINDS], size_t real_size,
                                 dpf_stage_layout *planned, dpf_error *error) {
  dpf_layout_free(&planned->layout);
  dpf_pool *pool = &planned->layout.memory;
  const size_t count = staged->sequence.array_count;
  planner self = {.staged = staged,
                  .real_size = real_size,
                  .firsts = dpf_pool_take(pool, count, sizeof *self.firsts),
                  .lifetimes = dpf_pool_take(pool, count, sizeof *self.lifetimes),
                  .events = dpf_pool_take(pool, 2 * count, sizeof *self.events)};
  planned->staged = staged;
  planned->layout.extents = dpf_pool_take(pool, count, sizeof(dpf_extent));
  planned->in_chunk = dpf_pool_take(pool, count, sizeof(bool));
  if (pool->exhausted) return DPF_OUT_OF_MEMORY(error);
  dpf_status status = place(&self, &staged->sequence, capacities, error);
  if (status == DPF_OK) {
    find_lifetimes(&self, planned->in_chunk);
    status = place_arrays(&self, false, capacities, planned, error);
  }
  if (status == DPF_OK) status = place_arrays(&self, true, chunk_capacities, planned, error);
  if (status == DPF_OK) planned->layout.sequence = &staged->sequence;
  dpf_layout_free(&self.placed);
  return status;
}
