/* Splits a graph's descriptor into its parts, and reads their embeddings. */
#include "readers/tensorflow/pb.h"

#define TABLE_OPS "TabulateFusionSeA TabulateFusionSeAtten TabulateFusionSeR TabulateFusionSeT"

enum { MAX_DEPTH = 1024 };

static bool read_table(const dpf_pb_block *block, const dpf_node *fusion, dpf_stored_table *table) {
  dpf_tf_graph *graph = block->pb->graph;
  const dpf_node *terms = dpf_tf_operand(graph, fusion, 0);
  const int64_t size = dpf_constant_size(terms), columns = dpf_constant_columns(terms);
  if (size < 0) return DPF_UNEXPECTED(graph, terms, "a constant table");
  table->float32 = dpf_node_attribute(fusion, "T")->type == DPF_TF_FLOAT;
  table->coefficients = dpf_tf_read(graph, terms, size);
  double *range = dpf_tf_read(graph, dpf_tf_operand(graph, fusion, 1), DPF_TABLE_RANGE_SIZE);
  return table->coefficients && range &&
         dpf_set_table_range(graph->file, block->part->form, size / columns, columns, range,
                             table) &&
         (dpf_node_attribute(fusion, "last_layer_size")->integer == table->width ||
          DPF_CORRUPT(graph->file, "'%.120s' does not fit its table", fusion->name));
}

bool dpf_pb_read_embedding(const dpf_pb_block *block, const dpf_node *output,
                           dpf_embedding *embedding, const dpf_node **input) {
  const dpf_pb *pb = block->pb;
  *input = dpf_tf_operand(pb->graph, output, 2);
  return (dpf_node_is(output, TABLE_OPS)
              ? read_table(block, output, &embedding->table)
              : dpf_pb_read_net(pb->graph, output, &embedding->net, input)) &&
         dpf_note_embedding(pb->file, embedding, pb->model, block->part);
}

bool dpf_pb_add_embedding(const dpf_pb_block *block, const dpf_node *output, int type,
                          const dpf_node **input) {
  const dpf_model *model = block->pb->model;
  dpf_descriptor *part = block->part;
  const int index = part->embedding_count++;
  for (int center = 0; center < model->type_count; center++) {
    if (block->center != DPF_ALL_TYPES && block->center != center) continue;
    for (int t = 0; t < model->type_count + part->shares_slots; t++)
      if (type == DPF_ALL_TYPES || type == t)
        dpf_pair_of(model, part, center, t)->embedding = index;
  }
  return dpf_pb_read_embedding(block, output, &part->embeddings[index], input);
}

/* Before 2.0, an excluded pair's embedding is a product with zeros. */
static bool is_excluded(const dpf_tf_graph *graph, const dpf_node *embedding) {
  return dpf_tf_is_all(
      graph, dpf_node_is(embedding, "MatMul") ? dpf_tf_operand(graph, embedding, 1) : embedding, 0);
}

bool dpf_pb_read_joined_embeddings(dpf_pb_block *block, const dpf_node *joined) {
  const dpf_tf_graph *graph = block->pb->graph;
  const int types = block->pb->model->type_count;
  const bool radial = block->part->form == DPF_RADIAL;
  const dpf_node *embeddings[DPF_MAX_TYPES], *input;
  if (dpf_tf_parts(graph, joined, embeddings, types) != types)
    return DPF_UNEXPECTED(graph, joined, "an embedding for each type of neighbor");
  for (int t = 0; t < types; t++) {
    if (is_excluded(graph, embeddings[t])) continue;
    if (dpf_node_is(embeddings[t], TABLE_OPS) &&
        !(radial && dpf_node_is(embeddings[t], "TabulateFusionSeR")))
      return DPF_UNEXPECTED(graph, embeddings[t], "an embedding");
    if (!dpf_pb_add_embedding(block, embeddings[t], t, &input)) return false;
    if (!radial && !dpf_pb_slices_columns(graph, input, 0, 1))
      return DPF_UNEXPECTED(graph, input, "the radial column of the environment matrix");
    if (!dpf_pb_check_slots(block, radial ? input : dpf_tf_operand(graph, input, 0), t))
      return false;
  }
  return true;
}

static bool read_radial(dpf_pb_block *block, const dpf_node *entries) {
  dpf_match match = {.graph = block->pb->graph};
  block->part->divisor = 5.0 * block->part->slot_count;
  return dpf_expect(&match, entries, "Mul(Mean(embeddings, 1), 0.2)", "the se_e2_r descriptor") &&
         dpf_pb_read_joined_embeddings(block, dpf_bound(&match, "embeddings"));
}

/* Only a guess, by the first operand that varies. Reading the part checks every step. */
static const dpf_node *environment_of(const dpf_tf_graph *graph, const dpf_node *node) {
  for (int depth = 0; depth < MAX_DEPTH && dpf_node_exists(node); depth++) {
    if (dpf_node_is(node, DPF_ENVIRONMENT_OPS)) return node;
    int input = dpf_node_is(node, "Select");
    while (input < 2 && dpf_node_is(dpf_tf_operand(graph, node, input), "Const")) input++;
    node = dpf_tf_operand(graph, node, input);
  }
  return dpf_absent_node();
}

static dpf_form form_of(const dpf_node *environment, const dpf_node *entries) {
  if (dpf_node_is(environment, "ProdEnvMatR")) return DPF_RADIAL;
  return dpf_node_is(entries, "Add Mul") && dpf_node_is(environment, "ProdEnvMatA") ? DPF_TRIPLETS
                                                                                    : DPF_ANGULAR;
}

/* A tensor model never trains the embeddings of centers outside sel_type. They may hold NaN. */
static bool read_block(dpf_pb_block *block, const dpf_node *entries) {
  if (block->center != DPF_ALL_TYPES && !dpf_selects(block->pb->model, block->center))
    return dpf_pb_read_exclusions(block);
  if (block->part->form == DPF_TRIPLETS) return dpf_pb_read_triplets(block, entries);
  return (block->part->form == DPF_RADIAL ? read_radial(block, entries)
                                          : dpf_pb_read_angular(block, entries)) &&
         dpf_pb_read_exclusions(block);
}

/* The part's entries are in one piece, or in one for each type of center. Returns which, or 0. */
static int read_part(dpf_pb *pb, const dpf_node *const *pieces, int available) {
  const int types = pb->model->type_count;
  const dpf_node *environment = environment_of(pb->graph, pieces[0]);
  if (!dpf_node_exists(environment)) return DPF_UNEXPECTED(pb->graph, pieces[0], "a descriptor");
  const int count =
      types > 1 && available >= types && environment_of(pb->graph, pieces[1]) == environment ? types
                                                                                             : 1;
  dpf_descriptor *part = dpf_pb_add_part(pb, environment, form_of(environment, pieces[0]));
  if (!part) return 0;
  part->embeddings = dpf_keep(pb->file, (size_t)types * types, sizeof *part->embeddings);
  if (!part->embeddings) return 0;
  for (int b = 0; b < count; b++) {
    dpf_pb_block block = {.pb = pb,
                          .part = part,
                          .environment = environment,
                          .center = count > 1 ? b : DPF_ALL_TYPES};
    if (!read_block(&block, pieces[b])) return 0;
    pb->means[part - pb->model->parts].of[b] = block.mean;
  }
  pb->means[part - pb->model->parts].count = count;
  return part->width > 0 || DPF_UNSUPPORTED(pb->file, "a descriptor that excludes every pair")
             ? count
             : 0;
}

bool dpf_pb_read_descriptor(dpf_pb *pb, const dpf_node *const *pieces, int count,
                            dpf_pb_layout *layout) {
  int constant_size = 0;
  layout->constant_count = 0;
  for (int next = 0; next < count;) {
    const dpf_node *table = dpf_pb_center_table(pb, pieces[next]);
    if (!dpf_node_exists(table) || layout->constant_count == DPF_MAX_CONSTANTS) {
      const int used = read_part(pb, pieces + next, count - next);
      if (used == 0) return false;
      next += used;
      continue;
    }
    dpf_matrix vectors;
    if (!dpf_pb_evaluate_table(pb, table, pb->model->type_count, &vectors)) return false;
    layout->constants[layout->constant_count++] = (dpf_constant_inputs){
        .first = dpf_first_entry(pb->model, pb->model->part_count) + constant_size,
        .count = vectors.columns,
        .values = vectors.values,
        .stride = vectors.columns};
    constant_size += vectors.columns;
    next++;
  }
  layout->width = dpf_first_entry(pb->model, pb->model->part_count) + constant_size;
  return true;
}
