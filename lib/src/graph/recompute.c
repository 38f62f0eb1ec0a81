/* Trades time for memory. What exchanges and convolutions make is kept, so nothing here crosses
 * between centers or ranks. */
#include "graph/passes.h"
#include "graph/planner.h"

typedef struct {
  dpf_builder *b;
  const dpf_sequence *storing;
  int forward_count;
  /* By array of `storing`. */
  int *born, *last_read; /* layers, on the way forward; `born` is -1 on the way back */
  dpf_array *versions;   /* what stands for it now, or none if it has been dropped */
  bool *wanted;
  /* Arrays on atoms that only their own run of ops, or their own layer, reads. */
  bool *within_run, *within_layer;
} recomputing;

/* While layer n + 1 is reversed, the outputs of the layers whose numbers are n with its lowest bits
 * cleared are kept. That is log2 of the layers at most, for about one more forward pass. */
static bool is_checkpoint(int born, int reversed_layer) {
  const int distance = reversed_layer - 1 - born;
  return distance >= 0 && distance < (born & -born);
}

static bool is_kept(const recomputing *self, dpf_array array, int reversed_layer) {
  const int born = self->born[array], reach = self->last_read[array] - born;
  if (self->within_run[array]) return false;
  if (self->within_layer[array]) return born == reversed_layer;
  return born < 0 || self->storing->shapes[array].rows < DPF_EDGES || reach > 1 ||
         born == reversed_layer || (reach == 1 && is_checkpoint(born, reversed_layer));
}

static void find_lifetimes(recomputing *self) {
  for (dpf_array a = 0; a < self->storing->array_count; a++) {
    self->born[a] = -1;
    self->versions[a] = a;
  }
  for (const dpf_op *op = self->storing->ops; op < self->storing->ops + self->forward_count; op++)
    for (int i = 0; i < DPF_OP_SLOTS; i++) {
      self->last_read[op->in[i].array] = self->last_read[op->residuals[i]] = op->layer;
      if (op->out[i]) self->born[op->out[i]] = op->layer;
    }
}

/* The last run goes straight on into the way back, so it keeps its arrays. */
static void find_arrays_within_runs(recomputing *self) {
  const dpf_op *ops = self->storing->ops;
  int *run_ends = dpf_take(self->b, self->storing->array_count, sizeof *run_ends);
  for (int o = 0, end = 0; o < self->forward_count; o++) {
    if (o == end) end = dpf_end_of_run(self->storing, o);
    for (int i = 0; i < DPF_OP_SLOTS; i++) {
      const dpf_array in = ops[o].in[i].array, residual = ops[o].residuals[i], out = ops[o].out[i];
      self->within_run[in] &= run_ends[in] == end;
      self->within_run[residual] &= run_ends[residual] == end;
      self->within_run[out] = out && ops[o].rows == DPF_OWNED && end < self->forward_count;
      run_ends[out] = end;
    }
  }
}

static void find_arrays_within_layers(recomputing *self) {
  for (const dpf_op *op = self->storing->ops; op < self->storing->ops + self->forward_count; op++)
    for (int i = 0; (op->rows == DPF_OWNED || op->kind == DPF_RADIAL_SUM) && i < DPF_OP_SLOTS; i++)
      self->within_layer[op->out[i]] = op->out[i] && self->last_read[op->out[i]] == op->layer;
}

static void want_inputs(recomputing *self, const dpf_op *op) {
  for (int i = 0; i < DPF_OP_SLOTS; i++) {
    const dpf_array read[] = {op->in[i].array, op->residuals[i]};
    for (int r = 0; r < 2; r++) self->wanted[read[r]] |= read[r] && !self->versions[read[r]];
  }
}

static bool has_wanted_output(const recomputing *self, const dpf_op *op) {
  for (int o = 0; o < DPF_OP_SLOTS; o++)
    if (self->wanted[op->out[o]]) return true;
  return false;
}

static dpf_op on_versions(const recomputing *self, dpf_op op) {
  for (int i = 0; i < DPF_OP_SLOTS; i++) {
    op.in[i].array = self->versions[op.in[i].array];
    op.residuals[i] = self->versions[op.residuals[i]];
  }
  return op;
}

static void repeat(recomputing *self, const dpf_op *original) {
  dpf_op op = on_versions(self, *original);
  for (int o = 0; o < DPF_OP_SLOTS; o++) {
    const dpf_array array = original->out[o];
    const dpf_shape shape = self->storing->shapes[array];
    op.out[o] =
        array && !self->versions[array] ? dpf_add_array(self->b, shape.rows, shape.width) : 0;
    if (op.out[o]) self->versions[array] = op.out[o];
    self->wanted[array] = false;
  }
  dpf_add_op(self->b, op);
}

static void restore_inputs(recomputing *self, const dpf_op *op) {
  const dpf_op *forward = self->storing->ops;
  want_inputs(self, op);
  for (int o = self->forward_count - 1; o >= 0; o--)
    if (has_wanted_output(self, &forward[o])) want_inputs(self, &forward[o]);
  for (int o = 0; o < self->forward_count; o++)
    if (has_wanted_output(self, &forward[o])) repeat(self, &forward[o]);
}

void dpf_add_with_recomputing(dpf_builder *b, const dpf_sequence *storing, int first_backward) {
  const int array_count = storing->array_count;
  recomputing self = {.b = b,
                      .storing = storing,
                      .forward_count = first_backward,
                      .born = dpf_take(b, array_count, sizeof(int)),
                      .last_read = dpf_take(b, array_count, sizeof(int)),
                      .versions = dpf_take(b, array_count, sizeof(dpf_array)),
                      .wanted = dpf_take(b, array_count, sizeof(bool)),
                      .within_run = dpf_take(b, array_count, sizeof(bool)),
                      .within_layer = dpf_take(b, array_count, sizeof(bool))};
  find_lifetimes(&self);
  if (b->program->recomputes_atoms) {
    find_arrays_within_runs(&self);
    find_arrays_within_layers(&self);
  }
  for (dpf_array a = 0; a < array_count; a++)
    dpf_add_array(b, storing->shapes[a].rows, storing->shapes[a].width);
  b->sequence->features = storing->features;
  b->sequence->gradient = storing->gradient;
  b->sequence->fparam_gradient = storing->fparam_gradient;
  for (int o = 0; o < storing->op_count; o++) {
    const dpf_op *op = &storing->ops[o];
    if (o == first_backward || (o > first_backward && op->layer != b->layer))
      for (dpf_array a = 1; a < array_count; a++)
        if (!is_kept(&self, a, op->layer)) self.versions[a] = 0;
    b->layer = op->layer;
    if (o >= first_backward) restore_inputs(&self, op);
    dpf_add_op(b, on_versions(&self, *op));
  }
}
