#include "graph/planner.h"

#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 256 };

/* The memory of an array, and of those that are written over it in turn. */
typedef struct {
  int first_op, last_op;
  dpf_shape shape;
  bool in_chunk;
  size_t bytes, offset;
} block;

/* Each of these reads a row of its residual to the end before it writes that row. */
static bool may_overwrite_input(const dpf_op *op, int output) {
  return output == 0 && (op->kind == DPF_MESSAGE || op->kind == DPF_MESSAGE_BACKWARD);
}

static bool may_overwrite_residual(const dpf_op *op, int output) {
  const dpf_array residual = op->residuals[output];
  for (int i = 0; i < DPF_OP_SLOTS; i++)
    if ((op->in[i].array == residual && !may_overwrite_input(op, output)) ||
        (op->residuals[i] == residual && i != output))
      return false;
  return residual != 0;
}

static void find_last_readers(const dpf_sequence *sequence, int *last_reader) {
  for (int o = 0; o < sequence->op_count; o++)
    for (int i = 0; i < DPF_OP_SLOTS; i++)
      last_reader[sequence->ops[o].in[i].array] = last_reader[sequence->ops[o].residuals[i]] = o;
  last_reader[sequence->features] = last_reader[sequence->gradient] =
      last_reader[sequence->fparam_gradient] = sequence->op_count;
}

static int largest_first(const void *a, const void *b) {
  const block *x = *(block *const *)a, *y = *(block *const *)b;
  return x->bytes != y->bytes ? (x->bytes < y->bytes) - (x->bytes > y->bytes) : (x > y) - (x < y);
}

/* Gives each block the lowest offset that is free while it lives. Returns the bytes in all. */
static size_t place(block **blocks, int count) {
  size_t total = 0;
  qsort(blocks, count, sizeof(block *), largest_first);
  for (int placed = 0; placed < count; placed++) { /* those before are in order of offset */
    block *next = blocks[placed];
    for (int p = 0; p < placed && blocks[p]->offset < next->offset + next->bytes; p++) {
      const block *other = blocks[p];
      const bool coexist = other->first_op <= next->last_op && next->first_op <= other->last_op;
      if (coexist && other->offset + other->bytes > next->offset)
        next->offset = other->offset + other->bytes;
    }
    int at = placed;
    for (; at > 0 && blocks[at - 1]->offset > next->offset; at--) blocks[at] = blocks[at - 1];
    blocks[at] = next;
    if (next->offset + next->bytes > total) total = next->offset + next->bytes;
  }
  return total;
}

int dpf_end_of_run(const dpf_sequence *sequence, int op) {
  int end = op + 1;
  while (sequence->ops[op].rows == DPF_OWNED && end < sequence->op_count &&
         sequence->ops[end].rows == DPF_OWNED)
    end++;
  return end;
}

/* What outlives a run must last for all of it, since the next chunk starts it again. */
static void fit_to_runs(const dpf_sequence *sequence, block **blocks, int count) {
  for (int first = 0, end; first < sequence->op_count; first = end) {
    end = dpf_end_of_run(sequence, first);
    for (int i = 0; sequence->ops[first].rows == DPF_OWNED && i < count; i++) {
      block *own = blocks[i];
      if (own->first_op >= end || own->last_op < first) continue;
      own->in_chunk = own->first_op >= first && own->last_op < end;
      if (own->in_chunk) continue;
      if (own->first_op > first) own->first_op = first;
      if (own->last_op < end - 1) own->last_op = end - 1;
    }
  }
}

static dpf_status lay_out(const dpf_sequence *sequence, dpf_layout_options options,
                          dpf_layout *layout, dpf_error *error) {
  dpf_layout_free(layout);
  dpf_pool *pool = &layout->memory;
  const int array_count = sequence->array_count;
  int *last_reader = dpf_pool_take(pool, array_count, sizeof *last_reader);
  block *blocks = dpf_pool_take(pool, array_count, sizeof *blocks);
  block **block_of = dpf_pool_take(pool, array_count, sizeof(block *));
  block **all = dpf_pool_take(pool, array_count, sizeof(block *));
  layout->extents = dpf_pool_take(pool, array_count, sizeof *layout->extents);
  layout->in_chunk = dpf_pool_take(pool, array_count, sizeof *layout->in_chunk);
  if (pool->exhausted) return DPF_OUT_OF_MEMORY(error);
  find_last_readers(sequence, last_reader);
  int block_count = 0;
  for (int o = 0; o < sequence->op_count; o++)
    for (int i = 0; i < DPF_OP_SLOTS; i++) {
      const dpf_op *op = &sequence->ops[o];
      const dpf_array array = op->out[i];
      if (!array) continue;
      if (may_overwrite_residual(op, i) && last_reader[op->residuals[i]] == o) {
        block_of[array] = block_of[op->residuals[i]];
      } else {
        blocks[array] = (block){.first_op = o, .shape = sequence->shapes[array]};
        block_of[array] = all[block_count++] = &blocks[array];
      }
      block_of[array]->last_op = last_reader[array] > o ? last_reader[array] : o;
    }
  if (options.chunk_atoms) fit_to_runs(sequence, all, block_count);
  for (int i = 0; i < block_count; i++) {
    block *own = all[i];
    const size_t rows = own->in_chunk ? options.chunk_atoms : options.capacities[own->shape.rows];
    own->bytes = (rows * own->shape.width * options.real_size / ALIGNMENT + 1) * ALIGNMENT;
    own->last_op += options.overlap;
  }
  layout->bytes = place(all, block_count);
  for (dpf_array a = 1; a < array_count; a++) {
    if (!block_of[a]) continue;
    layout->extents[a] =
        (dpf_extent){block_of[a]->offset, block_of[a]->offset + block_of[a]->bytes};
    layout->in_chunk[a] = block_of[a]->in_chunk;
  }
  layout->real_size = options.real_size;
  layout->chunk_atoms = options.chunk_atoms;
  layout->sequence = sequence;
  return DPF_OK;
}

dpf_status dpf_plan_layout(const dpf_program *program, dpf_layout_options options,
                           dpf_layout *layout, dpf_error *error) {
  const int chunk_atoms = options.chunk_atoms;
  options.chunk_atoms = 0;
  DPF_TRY(lay_out(&program->storing, options, layout, error));
  if (layout->bytes <= options.storing_limit) return DPF_OK;
  if (program->recomputes_atoms) options.chunk_atoms = chunk_atoms;
  return lay_out(&program->recomputing, options, layout, error);
}

void dpf_layout_free(dpf_layout *layout) {
  dpf_pool_free(&layout->memory);
  *layout = (dpf_layout){0};
}
