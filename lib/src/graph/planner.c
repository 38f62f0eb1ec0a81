#include "graph/planner.h"

#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 256 };

/* The memory of an array, and of those that are written over it in turn. */
typedef struct {
  int first_op, last_op;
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
  last_reader[sequence->features] = last_reader[sequence->gradient] = sequence->op_count;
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
        const dpf_shape shape = sequence->shapes[array];
        const size_t bytes =
            (size_t)options.capacities[shape.rows] * shape.width * options.real_size;
        blocks[array] = (block){.first_op = o, .bytes = (bytes / ALIGNMENT + 1) * ALIGNMENT};
        block_of[array] = all[block_count++] = &blocks[array];
      }
      block_of[array]->last_op =
          (last_reader[array] > o ? last_reader[array] : o) + options.overlap;
    }
  layout->bytes = place(all, block_count);
  for (dpf_array a = 1; a < array_count; a++)
    if (block_of[a])
      layout->extents[a] =
          (dpf_extent){block_of[a]->offset, block_of[a]->offset + block_of[a]->bytes};
  layout->sequence = sequence;
  return DPF_OK;
}

dpf_status dpf_plan_layout(const dpf_program *program, dpf_layout_options options,
                           dpf_layout *layout, dpf_error *error) {
  DPF_TRY(lay_out(&program->storing, options, layout, error));
  if (layout->bytes <= options.storing_limit) return DPF_OK;
  return lay_out(&program->recomputing, options, layout, error);
}

void dpf_layout_free(dpf_layout *layout) {
  dpf_pool_free(&layout->memory);
  *layout = (dpf_layout){0};
}
