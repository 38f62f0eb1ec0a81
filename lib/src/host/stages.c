#include "host/stages.h"

#include <limits.h>
#include <string.h>

typedef struct {
  dpf_stages *staged;
  dpf_op *waiting; /* in their first order */
  int waiting_count;
  /* By array: the first stage that may read a center's own rows, and any rows. */
  int *own_from, *all_from;
} scheduler;

/* A scatter's residual is added by an op of its own, since chunks add to any of the rows. */
static void wait_for_all(scheduler *self, const dpf_sequence *sequence) {
  dpf_sequence *staged = &self->staged->sequence;
  for (const dpf_op *op = sequence->ops; op < sequence->ops + sequence->op_count; op++) {
    dpf_op *copy = &self->waiting[self->waiting_count++];
    *copy = *op;
    if (!dpf_is_scatter(op) || !op->residuals[0]) continue;
    copy->residuals[0] = 0;
    copy->out[0] = staged->array_count++;
    staged->shapes[copy->out[0]] = sequence->shapes[op->out[0]];
    self->waiting[self->waiting_count++] = (dpf_op){.kind = DPF_PRODUCT,
                                                    .rows = sequence->shapes[op->out[0]].rows,
                                                    .in[DPF_X].array = copy->out[0],
                                                    .out = {op->out[0]},
                                                    .residuals = {op->residuals[0]},
                                                    .layer = op->layer};
  }
  for (dpf_array a = 1; a < staged->array_count; a++)
    self->own_from[a] = self->all_from[a] = INT_MAX;
}

static dpf_stage_kind kind_for(const dpf_op *op) {
  if (op->kind == DPF_EXCHANGE || op->kind == DPF_EXCHANGE_BACKWARD) return DPF_AMONG_RANKS;
  return op->rows == DPF_SOURCES ? DPF_BY_SOURCES : DPF_BY_CENTERS;
}

static bool is_ready(const scheduler *self, const dpf_op *op, int stage) {
  for (int i = 0; i < DPF_OP_SLOTS; i++) {
    const int *from = op->in[i].map == DPF_TO_SOURCE ? self->all_from : self->own_from;
    if (from[op->in[i].array] > stage || self->own_from[op->residuals[i]] > stage) return false;
  }
  return true;
}

static void admit(scheduler *self, const dpf_op *op, int stage) {
  dpf_sequence *sequence = &self->staged->sequence;
  sequence->ops[sequence->op_count++] = *op;
  for (int o = 0; o < DPF_OP_SLOTS; o++) {
    if (!op->out[o]) continue;
    self->own_from[op->out[o]] = stage + dpf_is_scatter(op);
    self->all_from[op->out[o]] = stage + 1;
  }
}

/* An op may overtake others of its own layer only, so that arrays live about as long as before. */
static void admit_ready(scheduler *self, dpf_stage_kind kind, bool scatters) {
  const int stage = self->staged->stage_count;
  int left = 0, first_layer = 0;
  bool is_open = true;
  for (const dpf_op *op = self->waiting; op < self->waiting + self->waiting_count; op++) {
    is_open &= left == 0 || op->layer == first_layer;
    if (is_open && kind_for(op) == kind && dpf_is_scatter(op) == scatters &&
        is_ready(self, op, stage)) {
      admit(self, op, stage);
      is_open = kind != DPF_AMONG_RANKS;
    } else {
      if (left == 0) first_layer = op->layer;
      self->waiting[left++] = *op;
    }
  }
  self->waiting_count = left;
}

bool dpf_find_stages(const dpf_sequence *sequence, dpf_pool *pool, dpf_stages *staged) {
  const size_t most_ops = 2 * (size_t)sequence->op_count;
  const size_t most_arrays = (size_t)sequence->array_count + sequence->op_count;
  *staged = (dpf_stages){.sequence = *sequence,
                         .stages = dpf_pool_take(pool, most_ops, sizeof(dpf_stage))};
  dpf_sequence *ordered = &staged->sequence;
  ordered->op_count = 0;
  ordered->ops = dpf_pool_take(pool, most_ops, sizeof(dpf_op));
  ordered->shapes = dpf_pool_take(pool, most_arrays, sizeof(dpf_shape));
  scheduler self = {.staged = staged,
                    .waiting = dpf_pool_take(pool, most_ops, sizeof(dpf_op)),
                    .own_from = dpf_pool_take(pool, most_arrays, sizeof(int)),
                    .all_from = dpf_pool_take(pool, most_arrays, sizeof(int))};
  if (pool->exhausted) return false;
  memcpy(ordered->shapes, sequence->shapes, sequence->array_count * sizeof(dpf_shape));
  wait_for_all(&self, sequence);
  while (self.waiting_count > 0) {
    dpf_stage stage = {.kind = kind_for(self.waiting), .first_op = ordered->op_count};
    admit_ready(&self, stage.kind, false);
    stage.first_scatter = ordered->op_count;
    admit_ready(&self, stage.kind, true);
    stage.end_op = ordered->op_count;
    staged->stages[staged->stage_count++] = stage;
  }
  return true;
}
