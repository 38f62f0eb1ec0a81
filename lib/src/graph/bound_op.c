#include "graph/bound_op.h"

void *dpf_address_of(const dpf_binding *binding, dpf_array array) {
  return array ? binding->workspace + binding->layout->extents[array].begin : NULL;
}

static int items_of(const dpf_op *op, const dpf_shape *shapes) {
  switch (op->kind) {
    case DPF_PRODUCT:
    case DPF_BILINEAR:
      return shapes[op->out[0]].rows;
    case DPF_SYMMETRIZE:
    case DPF_SYMMETRIZE_BACKWARD:
    case DPF_MESSAGE:
    case DPF_MESSAGE_BACKWARD:
    case DPF_SOFTMAX:
    case DPF_SOFTMAX_BACKWARD:
    case DPF_ATTENTION:
    case DPF_ATTENTION_BACKWARD:
    case DPF_RADIAL_SUM:
      return DPF_OWNED;
    default:
      return op->rows;
  }
}

dpf_bound_op dpf_bind_op(const dpf_binding *binding, const dpf_op *op) {
  const dpf_shape *shapes = binding->layout->sequence->shapes;
  const int set = dpf_edge_set_of(op->rows), pieces = dpf_piece_count(op);
  dpf_bound_op bound = {.op = *op,
                        .items = items_of(op, shapes),
                        .frame = binding->frame,
                        .active_count = binding->program->active_count,
                        .set = binding->model->message_passing->edge_sets[set],
                        .edges = binding->edge_sets[set]};
  for (int i = 0; i < DPF_OP_SLOTS; i++) {
    const dpf_operand in = op->in[i];
    bound.in[i] = (dpf_input){dpf_address_of(binding, in.array), bound.edges.maps[in.map].targets,
                              shapes[in.array].width / pieces};
    bound.out[i] =
        (dpf_output){dpf_address_of(binding, op->out[i]), dpf_address_of(binding, op->residuals[i]),
                     shapes[op->out[i]].width / pieces};
  }
  for (int c = 0; c < DPF_CONSTANT_SLOTS; c++)
    bound.constants[c] = binding->constants[op->constants[c]];
  return bound;
}

static ptrdiff_t offset_of_chunk(const dpf_layout *layout, dpf_array array, int first_atom) {
  if (!array || layout->in_chunk[array]) return 0;
  return (ptrdiff_t)(layout->real_size * layout->sequence->shapes[array].width) * first_atom;
}

void dpf_narrow_to_chunk(dpf_bound_op *op, const dpf_layout *layout, int first_atom,
                         const int *count) {
  for (int i = 0; i < DPF_OP_SLOTS; i++) {
    dpf_input *in = &op->in[i];
    dpf_output *out = &op->out[i];
    if (in->data)
      in->data = (const char *)in->data + offset_of_chunk(layout, op->op.in[i].array, first_atom);
    if (out->data)
      out->data = (char *)out->data + offset_of_chunk(layout, op->op.out[i], first_atom);
    if (out->residual)
      out->residual =
          (const char *)out->residual + offset_of_chunk(layout, op->op.residuals[i], first_atom);
  }
  op->frame.counts = count;
  op->frame.sites += first_atom;
  if (op->op.kind == DPF_LOOKUP && op->op.key == DPF_APARAM)
    op->frame.aparam += (size_t)first_atom * op->out[0].width;
}

void dpf_bind_as_copy(dpf_bound_op *op, const void *summed) {
  op->op.kind = DPF_PRODUCT;
  op->op.rows = op->items = DPF_OWNED;
  op->in[DPF_X] = (dpf_input){summed, NULL, op->out[0].width};
}
