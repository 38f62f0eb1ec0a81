/* Reads the se_e2_a descriptor from a graph. */
#include <stdlib.h>
#include <string.h>

#include "pb.h"

enum { COORDINATE_INPUT = 0, TYPE_INPUT = 1, AVG_INPUT = 5, STD_INPUT = 6 };

#define TABLE_OPS "TabulateFusion TabulateFusionSeA"
enum { TERMS_INPUT, RANGE_INPUT, RADIAL_INPUT, ROWS_INPUT };

static bool read_cutoff(dpf_graph *graph, const dpf_node *environment, dpf_model *model) {
  const float radius = dpf_node_attribute(environment, "rcut_r")->number;
  const float start = dpf_node_attribute(environment, "rcut_r_smth")->number;
  return dpf_add_part(graph->file, "se_e2_a", DPF_ANGULAR,
                      (dpf_cutoff){radius, start, radius - start, 0}, model) != NULL;
}

static bool read_sel(dpf_graph *graph, const dpf_node *environment, dpf_model *model) {
  const Dpf__Pb__List *sel = dpf_node_attribute(environment, "sel_a")->list;
  const Dpf__Pb__List *radial_sel = dpf_node_attribute(environment, "sel_r")->list;
  if (!sel) return DPF_CORRUPT(graph->file, "it has no sel");
  for (size_t t = 0; radial_sel && t < radial_sel->n_integers; t++)
    if (radial_sel->integers[t] != 0) return DPF_UNSUPPORTED(graph->file, "sel_r");
  return dpf_set_sel(graph->file, sel->integers, sel->n_integers, model, model->parts);
}

static bool read_statistics(dpf_graph *graph, const dpf_node *environment, dpf_model *model) {
  const int64_t types = model->type_count, count = types * model->parts->slot_count * 4;
  double *avg = dpf_graph_read(graph, dpf_graph_operand(graph, environment, AVG_INPUT), count);
  double *std = dpf_graph_read(graph, dpf_graph_operand(graph, environment, STD_INPUT), count);
  const bool ok = dpf_set_statistics(graph->file, avg, std, model, model->parts);
  return ok;
}

bool dpf_pb_read_environment(dpf_graph *graph, const dpf_node *environment, dpf_model *model) {
  const dpf_node *coordinates = dpf_graph_operand(graph, environment, COORDINATE_INPUT);
  const dpf_node *types = dpf_graph_operand(graph, environment, TYPE_INPUT);
  if (strcmp(coordinates->name, "t_coord") != 0)
    return DPF_UNEXPECTED(graph, coordinates, "the coordinates");
  if (strcmp(types->name, "t_type") != 0) return DPF_UNEXPECTED(graph, types, "the types");
  return read_cutoff(graph, environment, model) && read_sel(graph, environment, model) &&
         read_statistics(graph, environment, model);
}

/* The part of the graph for one centre type, or for all under type_one_side. */
typedef struct {
  dpf_graph *graph;
  dpf_model *model;
  const dpf_node *environment;
  int centre_type; /* -1 for all */
} block;

/* The factors of left' right. */
static bool match_product(dpf_graph *graph, const dpf_node *node, const dpf_node **left,
                          const dpf_node **right) {
  *left = dpf_graph_operand(graph, node, 0);
  *right = dpf_graph_operand(graph, node, 1);
  if (dpf_node_is(node, "Fill")) return DPF_UNSUPPORTED(graph->file, "exclude_types");
  return (dpf_node_is(node, DPF_BATCH_PRODUCTS) && dpf_node_attribute(node, "adj_x")->flag &&
          !dpf_node_attribute(node, "adj_y")->flag) ||
         DPF_UNEXPECTED(graph, node, "a product of the se_e2_a descriptor");
}

/* Checks that `rows` is the whole environment matrix of the block's centres. */
static bool check_rows(const block *self, const dpf_node *rows) {
  const int width = 4 * self->model->parts->slot_count;
  const int type = self->model->type_count == 1 ? 0 : self->centre_type;
  const bool sliced = type >= 0 && dpf_pb_slices_type(self->graph, rows, type, width);
  if (sliced) rows = dpf_graph_operand(self->graph, rows, 0);
  if (dpf_node_is(rows, "Mul")) return DPF_UNSUPPORTED(self->graph->file, "exclude_types");
  return (rows == self->environment && (sliced || self->centre_type < 0)) ||
         DPF_UNEXPECTED(self->graph, rows, "the environment matrix of one type of centre");
}

static dpf_embedding *next_embedding(const block *self) {
  dpf_descriptor *descriptor = self->model->parts;
  return &descriptor->embeddings[descriptor->embedding_count++];
}

/* Gives the latest embedding to the neighbours of `type`, and finds the slots whose first column is
 * its input. */
static bool assign_embedding(const block *self, const dpf_node *input, int type,
                             const dpf_node **slots) {
  dpf_graph *graph = self->graph;
  dpf_descriptor *descriptor = self->model->parts;
  const int type_count = self->model->type_count, index = descriptor->embedding_count - 1;
  if (!dpf_pb_slices_columns(graph, input, 0, 1))
    return DPF_UNEXPECTED(graph, input, "the radial column of the environment matrix");

  int first_slot = 0;
  for (int t = 0; t < type; t++) first_slot += descriptor->sel[t];
  *slots = dpf_graph_operand(graph, input, 0);
  if (!dpf_pb_slices_columns(graph, *slots, 4 * first_slot, 4 * descriptor->sel[type]))
    return DPF_UNEXPECTED(graph, *slots, "the slots of one type of neighbour");

  for (int centre = 0; centre < type_count; centre++)
    if (self->centre_type < 0 || self->centre_type == centre)
      dpf_pair_of(self->model, descriptor, centre, type)->embedding = index;
  return dpf_note_embedding(graph->file, &descriptor->embeddings[index], self->model, descriptor) &&
         check_rows(self, dpf_graph_operand(graph, *slots, 0));
}

static bool read_embedding_net(const block *self, const dpf_node *output, int type,
                               const dpf_node **slots) {
  dpf_graph *graph = self->graph;
  dpf_net *net = &next_embedding(self)->net;
  const dpf_node *input;
  /* Before 2.0, an excluded pair's net is a product with zeros. */
  if (dpf_node_is(output, "MatMul")) return DPF_UNSUPPORTED(graph->file, "exclude_types");
  if (!dpf_pb_read_net(graph, output, DPF_TANH, net, &input)) return false;
  return assign_embedding(self, input, type, slots);
}

static bool read_table(dpf_graph *graph, const dpf_node *fusion, dpf_stored_table *table) {
  const dpf_node *terms = dpf_graph_operand(graph, fusion, TERMS_INPUT);
  const int64_t size = dpf_constant_size(terms), columns = dpf_constant_columns(terms);
  if (size < 0) return DPF_UNEXPECTED(graph, terms, "a constant table");
  table->float32 = dpf_node_attribute(fusion, "T")->type == DPF_TF_FLOAT;
  table->coefficients = dpf_graph_read(graph, terms, size);
  double *range =
      dpf_graph_read(graph, dpf_graph_operand(graph, fusion, RANGE_INPUT), DPF_TABLE_RANGE_SIZE);
  const bool ok =
      table->coefficients && range &&
      dpf_set_table_range(graph->file, DPF_ANGULAR, size / columns, columns, range, table);
  return ok && (dpf_node_attribute(fusion, "last_layer_size")->integer == table->width ||
                DPF_CORRUPT(graph->file, "'%.120s' does not fit its table", fusion->name));
}

/* R' G for the neighbours of one type: a product, or in a compressed graph one op. That op counts
 * the first empty slot once for each, which gives the same sum. */
static bool read_term(const block *self, const dpf_node *term, int type) {
  dpf_graph *graph = self->graph;
  const dpf_node *rows, *embedding, *slots;
  if (dpf_node_is(term, TABLE_OPS)) {
    rows = dpf_graph_operand(graph, term, ROWS_INPUT);
    if (!read_table(graph, term, &next_embedding(self)->table) ||
        !assign_embedding(self, dpf_graph_operand(graph, term, RADIAL_INPUT), type, &slots))
      return false;
  } else if (!match_product(graph, term, &rows, &embedding) ||
             !read_embedding_net(self, embedding, type, &slots)) {
    return false;
  }
  return rows == slots || DPF_UNEXPECTED(graph, rows, "the slots that its embedding reads");
}

/* The sum over slots of R (x) G is a product for each neighbour type, or before 2.0 one product
 * with all types' G joined. */
static bool read_slot_sum(const block *self, const dpf_node *sum) {
  dpf_graph *graph = self->graph;
  const int type_count = self->model->type_count;
  const dpf_node *terms[DPF_MAX_TYPES], *embeddings[DPF_MAX_TYPES], *rows, *embedding, *slots;
  const int term_count = dpf_graph_terms(graph, sum, terms, type_count);
  if (term_count == 0) return DPF_UNEXPECTED(graph, sum, "a sum over neighbour types");
  if (term_count == 1 && !dpf_node_is(terms[0], TABLE_OPS)) {
    if (!match_product(graph, terms[0], &rows, &embedding)) return false;
    if (dpf_graph_parts(graph, embedding, embeddings, type_count) == type_count &&
        !dpf_pb_slices_columns(graph, rows, 0, 4 * self->model->parts->slot_count)) {
      for (int t = 0; t < type_count; t++)
        if (!read_embedding_net(self, embeddings[t], t, &slots)) return false;
      return check_rows(self, rows);
    }
  }
  if (term_count < type_count) return DPF_UNSUPPORTED(graph->file, "exclude_types");
  for (int t = 0; t < type_count; t++)
    if (!read_term(self, terms[t], t)) return false;
  return true;
}

/* Where sel was changed after training, the divisor is still the sum of original_sel. */
static bool read_divisor(const block *self, const dpf_node *mean) {
  dpf_descriptor *descriptor = self->model->parts;
  double factor;
  if (!dpf_node_is(mean, "RealDiv Mul") ||
      !dpf_constant_values(dpf_graph_operand(self->graph, mean, 1), &factor, 1))
    return DPF_UNEXPECTED(self->graph, mean, "the division by sum(sel)");
  const bool divides = dpf_node_is(mean, "RealDiv");
  const double slots = round(divides ? factor : 1 / factor);
  const bool whole =
      divides ? factor == slots : factor == 1 / slots || factor == (float)(1 / slots);
  if (!whole || slots < 1 || slots > DPF_MAX_SLOTS ||
      (descriptor->divisor && slots != descriptor->divisor))
    return DPF_UNSUPPORTED(self->graph->file, "a divisor other than sum(sel) or sum(original_sel)");
  descriptor->divisor = (int)slots;
  return true;
}

/* T' T[:, :axis] */
static bool read_block(const block *self, const dpf_node *output) {
  dpf_graph *graph = self->graph;
  dpf_descriptor *descriptor = self->model->parts;
  const dpf_node *mean, *leading;
  if (!match_product(graph, output, &mean, &leading)) return false;
  const int axis = dpf_pb_leading_columns(graph, leading);
  if (axis == 0 || dpf_graph_operand(graph, leading, 0) != mean)
    return DPF_UNEXPECTED(graph, leading, "the first axis_neuron columns");
  if (!read_divisor(self, mean) || !read_slot_sum(self, dpf_graph_operand(graph, mean, 0)))
    return false;
  if (axis > descriptor->width || (descriptor->axis && axis != descriptor->axis))
    return DPF_CORRUPT(graph->file, "axis_neuron is %d", axis);
  descriptor->axis = axis;
  return true;
}

static bool read_blocks(dpf_graph *graph, const dpf_node *const *outputs, int count,
                        const dpf_node *environment, dpf_model *model) {
  model->parts->embeddings =
      dpf_keep(graph->file, (size_t)count * model->type_count, sizeof(dpf_embedding));
  if (!model->parts->embeddings) return false;
  for (int b = 0; b < count; b++)
    if (!read_block(&(block){graph, model, environment, count == 1 ? -1 : b}, outputs[b]))
      return false;
  return true;
}

bool dpf_pb_read_descriptor(dpf_graph *graph, const dpf_node *const *inputs,
                            const dpf_node *environment, dpf_model *model) {
  /* In a graph converted from 0.x, each type's block feeds its net directly. Later ones join the
   * blocks, and each net slices its type out again. */
  if (dpf_node_is(inputs[0], DPF_BATCH_PRODUCTS))
    return read_blocks(graph, inputs, model->type_count, environment, model);
  const dpf_node *joined = dpf_graph_operand(graph, inputs[0], 0), *outputs[DPF_MAX_TYPES];
  const int count = dpf_graph_parts(graph, joined, outputs, model->type_count);
  if (count != 1 && count != model->type_count)
    return DPF_UNEXPECTED(graph, joined, "the descriptors of all types");
  if (!read_blocks(graph, outputs, count, environment, model)) return false;
  for (int t = 0; t < model->type_count; t++)
    if (!dpf_pb_slices_type(graph, inputs[t], t, model->parts->width * model->parts->axis) ||
        dpf_graph_operand(graph, inputs[t], 0) != joined)
      return DPF_UNEXPECTED(graph, inputs[t], "the descriptors of one type");
  return true;
}
