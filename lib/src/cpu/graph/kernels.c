/* The ops of a program. The build names each copy through DPF_OP_KERNELS. */
#include "cpu/graph/attention_backward.h"
#include "cpu/graph/bilinear.h"
#include "cpu/graph/layer_norm.h"
#include "cpu/graph/linear.h"
#include "cpu/graph/message.h"
#include "cpu/graph/product.h"
#include "cpu/graph/symmetrize.h"
#include "host/graph_runner.h"

static const void *prepare_constant(const dpf_constant *constant, dpf_pool *pool) {
  if (constant->form == DPF_TABLE) return constant->values;
  if (constant->form == DPF_MATRIX) return prepare_weights(constant, pool);
  real *values = dpf_pool_take(pool, vectors_for(constant->columns), sizeof(simd));
  for (int c = 0; values && c < constant->columns; c++) values[c] = (real)constant->values[c];
  return values;
}

/* A layer takes four blocks and a few rows. Attention takes three panels of queries, three arrays
 * of its keys, and five [query][key]. */
static size_t scratch_size(int widest_array, int most_edges) {
  const size_t width = (size_t)widest_array + LANES * MOST_HEADS,
               keys = (size_t)most_edges + LINE_LANES;
  return 5 * BLOCK_ROWS * width + (3 * width + 5 * PANEL_ROWS * MOST_HEADS) * keys;
}

static void scatter(const dpf_bound_op *op, int begin, int end, void *memory) {
  scatter_product(op, (range){begin, end}, &(scratch_space){memory});
}

static void run(const dpf_bound_op *op, int begin, int end, void *memory) {
  const range items = {begin * dpf_piece_count(&op->op), end * dpf_piece_count(&op->op)};
  scratch_space scratch = {memory};
  const dpf_op_kind kind = op->op.kind;
  if (kind == DPF_LINEAR_LAYER) run_linear(op, items, &scratch);
  else if (kind == DPF_PRODUCT) run_product(op, items, &scratch);
  else if (kind == DPF_BILINEAR) run_bilinear(op, items);
  else if (kind == DPF_DOT) run_dot(op, items, &scratch);
  else if (kind == DPF_MESSAGE) run_message(op, items, &scratch);
  else if (kind == DPF_MESSAGE_BACKWARD) run_message_backward(op, items, &scratch);
  else if (kind == DPF_ATTENTION && has_few_heads(op)) run_attention(op, items, &scratch);
  else if (kind == DPF_ATTENTION_BACKWARD && has_few_heads(op))
    run_attention_backward(op, items, &scratch);
  else if (kind == DPF_LAYER_NORM) run_layer_norm(op, items, &scratch);
  else if (kind == DPF_LAYER_NORM_BACKWARD) run_layer_norm_backward(op, items, &scratch);
  else if (kind == DPF_SYMMETRIZE && has_usual_components(op)) run_symmetrize(op, items);
  else if (kind == DPF_SYMMETRIZE_BACKWARD && has_usual_components(op))
    run_symmetrize_backward(op, items, &scratch);
  else run_plainly(op, begin, end, memory);
}

const dpf_op_kernels DPF_OP_KERNELS = {sizeof(real), true, prepare_constant,
                                       scratch_size, run,  scatter};
