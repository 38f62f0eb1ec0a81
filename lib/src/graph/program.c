#include <string.h>

#include "graph/passes.h"

static const dpf_net *fitting_of(const dpf_builder *b, int active_type) {
  return &b->model->fittings[b->active_types->model_type_of[active_type]];
}

/* A frame's or an atom's parameters, through their rows of the first layer. */
static dpf_operand parameter_term(dpf_builder *b, dpf_lookup_key key, int first_input, int count) {
  const dpf_layer *first = fitting_of(b, 0)->layers;
  if (count == 0) return dpf_as_is(0);
  return dpf_as_is(dpf_linear(
      b, (dpf_linear_terms){.x = dpf_lookup(b, DPF_OWNED, key, count, NULL),
                            .weights = first->weights + (size_t)first_input * first->outputs,
                            .outputs = first->outputs}));
}

static bool first_biases_differ(const dpf_builder *b) {
  const dpf_layer *first = fitting_of(b, 0)->layers;
  for (int k = 1; k < b->active_types->active_count; k++)
    for (int n = 0; n < first->outputs; n++)
      if (fitting_of(b, k)->layers->bias[n] != first->bias[n]) return true;
  return false;
}

static dpf_array add_first_layer(dpf_builder *b, dpf_array entries) {
  const dpf_model *model = b->model;
  const int width = dpf_width_of(b, entries);
  dpf_layer first = *fitting_of(b, 0)->layers;
  dpf_operand constant = parameter_term(b, DPF_FPARAM, width, model->fparam_count);
  if (first_biases_differ(b)) {
    double *biases =
        dpf_take(b, (size_t)b->active_types->active_count * first.outputs, sizeof *biases);
    for (size_t k = 0; k < (size_t)b->active_types->active_count; k++)
      memcpy(biases + k * first.outputs, fitting_of(b, (int)k)->layers->bias,
             first.outputs * sizeof *biases);
    first.bias = NULL;
    const dpf_array by_active_type =
        dpf_lookup(b, DPF_OWNED, DPF_BY_ACTIVE_TYPE, first.outputs, biases);
    constant.array =
        !constant.array
            ? by_active_type
            : dpf_product(b, (dpf_product_terms){
                                 .rows = DPF_OWNED, .x = constant, .residual = by_active_type});
  }
  const dpf_operand own =
      parameter_term(b, DPF_APARAM, width + model->fparam_count, model->aparam_count);
  return dpf_net_layer(b, entries, &first, constant, own);
}

/* All but the last layer, which back ends apply in double as they tally. */
static dpf_array add_fitting(dpf_builder *b, dpf_array entries) {
  const dpf_net *net = fitting_of(b, 0);
  dpf_array hidden = add_first_layer(b, entries);
  for (int l = 1; l < net->layer_count - 1; l++)
    hidden = dpf_net_layer(b, hidden, &net->layers[l], dpf_as_is(0), dpf_as_is(0));
  return hidden;
}

static void take_output_layers(dpf_builder *b) {
  const size_t active_count = b->active_types->active_count,
               width = dpf_width_of(b, b->sequence->features);
  double *weights = dpf_take(b, active_count * width, sizeof *weights);
  double *biases = dpf_take(b, active_count, sizeof *biases);
  for (size_t k = 0; k < active_count; k++) {
    const dpf_net *net = fitting_of(b, (int)k);
    const dpf_layer *last = &net->layers[net->layer_count - 1];
    memcpy(weights + k * width, last->weights, width * sizeof *weights);
    biases[k] = last->bias[0];
  }
  b->program->output_weights = weights;
  b->program->output_biases = biases;
}

static void take_exclusions(dpf_builder *b) {
  const bool *by_type = b->model->message_passing->excluded;
  const int active_count = b->active_types->active_count, *types = b->active_types->model_type_of;
  bool *by_active_type = dpf_take(b, (size_t)active_count * active_count, sizeof *by_active_type);
  for (int p = 0; by_type && p < active_count * active_count; p++) {
    by_active_type[p] =
        by_type[types[p / active_count] * b->model->type_count + types[p % active_count]];
    if (by_active_type[p]) b->program->excluded = by_active_type;
  }
}

static bool reads_own_output(const dpf_op *op, int slot) {
  return op->kind == DPF_SYMMETRIZE || (op->sizes.tile_edges && slot == DPF_TILE_SUMS);
}

/* Drops the outputs that nothing reads, and the ops that then have none. */
static void prune(dpf_builder *b, dpf_sequence *sequence) {
  bool *read = dpf_take(b, sequence->array_count, sizeof *read);
  read[sequence->features] = read[sequence->gradient] = read[sequence->fparam_gradient] = true;
  dpf_op *kept = sequence->ops + sequence->op_count;
  for (int o = sequence->op_count - 1; o >= 0; o--) {
    dpf_op op = sequence->ops[o];
    bool needed = false;
    for (int i = 0; i < DPF_OP_SLOTS; i++) {
      if (op.out[i] && read[op.out[i]]) needed = true;
      else if (!reads_own_output(&op, i)) op.out[i] = op.residuals[i] = 0;
    }
    if (!needed) continue;
    for (int i = 0; i < DPF_OP_SLOTS; i++) read[op.in[i].array] = read[op.residuals[i]] = true;
    *--kept = op;
  }
  sequence->op_count -= (int)(kept - sequence->ops);
  sequence->ops = kept;
}

static void note_needs(dpf_program *program) {
  const dpf_sequence *sequence = &program->storing;
  for (const dpf_op *op = sequence->ops; op < sequence->ops + sequence->op_count; op++) {
    unsigned *maps = &program->maps_in_use[dpf_edge_set_of(op->rows)];
    *maps |= 1u << op->map;
    for (int i = 0; i < DPF_OP_SLOTS; i++) {
      if (op->in[i].array) *maps |= 1u << op->in[i].map;
      if (sequence->shapes[op->out[i]].width > program->widest_array)
        program->widest_array = sequence->shapes[op->out[i]].width;
    }
    if (op->rows >= DPF_ANGLES) *maps |= 1u << DPF_TO_FIRST | 1u << DPF_TO_SECOND;
  }
}

static void build(dpf_builder *b) {
  const dpf_message_passing *descriptor = b->model->message_passing;
  dpf_program *program = b->program;
  dpf_add_constant(b, (dpf_constant){0});
  dpf_add_array(b, DPF_OWNED, 0);
  b->displacements = dpf_add_array(b, DPF_EDGES, 3);
  program->storing.features = add_fitting(b, descriptor->forward(b, descriptor->weights));
  take_output_layers(b);
  take_exclusions(b);
  const int first_backward = program->storing.op_count;
  dpf_add_adjoint(b, program->output_weights);
  b->sequence = &program->recomputing;
  dpf_add_with_recomputing(b, &program->storing, first_backward);
  prune(b, &program->storing);
  prune(b, &program->recomputing);
  note_needs(program);
}

dpf_status dpf_program_build(const dpf_model *model, const dpf_active_types *active_types,
                             dpf_program_options options, dpf_program *program, dpf_error *error) {
  *program = (dpf_program){.options = options, .active_count = active_types->active_count};
  dpf_builder builder = {.model = model,
                         .active_types = active_types,
                         .program = program,
                         .sequence = &program->storing};
  if (setjmp(builder.out_of_memory)) return DPF_OUT_OF_MEMORY(error);
  build(&builder);
  return DPF_OK;
}

void dpf_program_free(dpf_program *program) {
  dpf_pool_free(&program->memory);
  *program = (dpf_program){0};
}
