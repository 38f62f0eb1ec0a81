/* Reads se_e2_a and se_atten, with their type embeddings. */
#include <string.h>

#include "readers/tensorflow/pb.h"

#define RADIAL_COLUMN "Slice(slots, [0, 0], [-1, 1])"

/* Whether input 1 of `holder` is the type in each slot, with type_count for an empty one. */
static bool takes_neighbor_types(const dpf_pb_block *block, const dpf_node *holder) {
  const dpf_pb *pb = block->pb;
  if (block->part->shares_slots)
    return dpf_tf_source(pb->graph, holder, 1, 4) == block->environment;
  dpf_match match = {.graph = pb->graph};
  dpf_bind(&match, "environment", block->environment);
  return dpf_matches(&match, dpf_tf_operand(pb->graph, holder, 1),
                     "GatherV2(ConcatV2(empty, #t_type, 0), Add(environment:3, 1), 0)") &&
         dpf_constant_equals(dpf_bound(&match, "empty"), pb->model->type_count);
}

/* A table's rows are by the neighbor's type, or by the center's and then the neighbor's. */
static bool read_gates(const dpf_pb_block *block, const dpf_node *gate) {
  const dpf_pb *pb = block->pb;
  dpf_descriptor *part = block->part;
  const int types = pb->model->type_count;
  dpf_match match = {.graph = pb->graph};
  if (dpf_matches(&match, gate, "Mul(gate, weight)")) {
    if (part->attention.layer_count > 0 && part->smoothing.kind == DPF_ABRUPT)
      return DPF_UNSUPPORTED(pb->file,
                             "a smooth type embedding with attention that is not smooth, as "
                             "DeePMD-kit 2.2.4 and 2.2.5 made it");
    if (!dpf_pb_read_smoothing(block, dpf_bound(&match, "weight"))) return false;
    gate = dpf_bound(&match, "gate");
  } else if (part->smoothing.kind != DPF_ABRUPT || block->excludes_by_mean) {
    return DPF_UNEXPECTED(pb->graph, gate, "a smooth type embedding");
  }
  if (!dpf_expect(&match, gate, "GatherV2(table, pair=Add(Tile(Mul(types, stride), _), _) | _, 0)",
                  "a stripped type embedding"))
    return false;
  const bool by_pair = dpf_is_bound(&match, "pair");
  if (!takes_neighbor_types(block, by_pair ? dpf_bound(&match, "pair") : gate) ||
      (by_pair && !(dpf_pb_is_types(pb, dpf_bound(&match, "types")) &&
                    dpf_constant_equals(dpf_bound(&match, "stride"), types + 1))))
    return DPF_UNEXPECTED(pb->graph, gate, "a look-up by the types of a pair");

  dpf_matrix table;
  if (!dpf_pb_evaluate_table(pb, dpf_bound(&match, "table"), (by_pair ? types : 1) * (types + 1),
                             &table))
    return false;
  if (table.columns != part->width)
    return DPF_CORRUPT(pb->file, "a stripped type embedding does not fit its embedding");
  const size_t size = (size_t)(types + 1) * part->width;
  part->gates = by_pair ? table.values : dpf_keep(pb->file, types * size, sizeof(double));
  for (int t = 0; part->gates && !by_pair && t < types; t++)
    memcpy(part->gates + t * size, table.values, size * sizeof(double));
  if (!part->shares_slots) part->kind = "se_a_ebd_v2";
  else if (part->smoothing.kind != DPF_ABRUPT) part->kind = "se_atten_v2";
  return part->gates != NULL;
}

/* `inputs` follow the radial one: the neighbor's vector, and perhaps the center's. */
static bool read_type_vectors(const dpf_pb_block *block, const dpf_node *const *inputs, int count) {
  const dpf_pb *pb = block->pb;
  dpf_descriptor *part = block->part;
  const int types = pb->model->type_count;
  dpf_match match = {.graph = pb->graph};
  const bool by_neighbor =
      part->shares_slots
          ? dpf_matches(&match, inputs[0], "GatherV2(table, _, 0)") &&
                takes_neighbor_types(block, inputs[0])
          : dpf_matches(&match, inputs[0], "Tile(GatherV2(table, slot_types, 0), _)") &&
                dpf_pb_is_slot_types(block, dpf_bound(&match, "slot_types"), 1);
  if (!by_neighbor) return DPF_UNEXPECTED(pb->graph, inputs[0], "the neighbor's type embedding");
  if (count == 2 && dpf_pb_center_table(pb, inputs[1]) != dpf_bound(&match, "table"))
    return DPF_UNEXPECTED(pb->graph, inputs[1], "the center's type embedding");

  dpf_matrix table;
  const int rows = types + part->shares_slots;
  if (!dpf_pb_evaluate_table(pb, dpf_bound(&match, "table"), rows, &table)) return false;
  part->type_vector_size = table.columns;
  part->type_vectors = dpf_keep(pb->file, (size_t)(types + 1) * table.columns, sizeof(double));
  if (!part->type_vectors) return false;
  memcpy(part->type_vectors, table.values, (size_t)rows * table.columns * sizeof(double));
  return part->embeddings->net.layers->inputs == 1 + count * table.columns ||
         DPF_CORRUPT(pb->file, "an embedding net does not fit its type embedding");
}

/* R' G, as a product or as one op. That op counts the first empty slot once for each, which gives
 * the same sum. */
static bool match_term(dpf_match *match, const dpf_node *term) {
  return dpf_expect(match, term,
                    "BatchMatMul(~slots, features) | TabulateFusionSeA(_, _, _, slots) |"
                    "TabulateFusionSeAtten(_, _, _, slots, gate)",
                    "a product of the environment matrix and its embedding");
}

static bool check_radial_input(dpf_match *match, const dpf_node *input) {
  return dpf_expect(match, input, RADIAL_COLUMN, "the radial column of the environment matrix");
}

/* Unless told otherwise, the op takes all slots after the first that looks empty to be empty. */
static bool stops_early(const dpf_pb_block *block, const dpf_node *fusion) {
  const bool has_gaps =
      block->part->shares_slots ? block->exclusions != NULL : block->pb->model->type_count > 1;
  return has_gaps && (!dpf_node_has_attribute(fusion, "is_sorted") ||
                      dpf_node_attribute(fusion, "is_sorted")->flag);
}

/* One embedding serves all pairs of types. */
static bool read_term_for_all(dpf_pb_block *block, const dpf_node *term, dpf_match *match) {
  const dpf_pb *pb = block->pb;
  const dpf_node *slots = dpf_bound(match, "slots"), *output = term, *input, *inputs[3];
  if (!dpf_pb_check_slots(block, slots, DPF_ALL_TYPES)) return false;
  if (dpf_is_bound(match, "features")) {
    output = dpf_bound(match, "features");
    if (!dpf_pb_read_attention(block, slots, &output)) return false;
    if (dpf_matches(match, output, "Add(Mul(plain, gate), plain)"))
      output = dpf_bound(match, "plain");
  } else if (stops_early(block, term)) {
    return DPF_UNSUPPORTED(pb->file, "a compressed embedding that skips neighbors (is_sorted)");
  }
  if (!dpf_pb_add_embedding(block, output, DPF_ALL_TYPES, &input)) return false;
  const int count =
      block->part->embeddings->table.coefficients ? 0 : dpf_tf_parts(pb->graph, input, inputs, 3);
  return check_radial_input(match, count > 0 ? inputs[0] : input) &&
         (count < 2 || read_type_vectors(block, inputs + 1, count - 1)) &&
         (!dpf_is_bound(match, "gate") || read_gates(block, dpf_bound(match, "gate")));
}

/* The terms are in order of type, and an excluded type has none, or one of zeros. */
static bool read_terms_by_type(dpf_pb_block *block, const dpf_node *const *terms, int count) {
  const dpf_pb *pb = block->pb;
  for (int n = 0, type = 0; n < count; n++) {
    if (dpf_tf_is_all(pb->graph, terms[n], 0)) continue;
    dpf_match match = {.graph = pb->graph};
    if (!match_term(&match, terms[n])) return false;
    const dpf_node *slots = dpf_bound(&match, "slots"), *input;
    while (type < pb->model->type_count && !dpf_pb_slices_slots(block, slots, type)) type++;
    if (type == pb->model->type_count || dpf_is_bound(&match, "gate"))
      return DPF_UNEXPECTED(pb->graph, slots, "the slots of one type of neighbor");
    const dpf_node *output =
        dpf_is_bound(&match, "features") ? dpf_bound(&match, "features") : terms[n];
    if (!dpf_pb_check_slots(block, slots, type) ||
        !dpf_pb_add_embedding(block, output, type, &input) || !check_radial_input(&match, input))
      return false;
    type++;
  }
  return true;
}

static bool read_slot_sum(dpf_pb_block *block, const dpf_node *sum) {
  const dpf_tf_graph *graph = block->pb->graph;
  const dpf_node *terms[DPF_MAX_TYPES];
  const int count = dpf_tf_terms(graph, sum, terms, block->pb->model->type_count);
  if (count == 0) return DPF_UNEXPECTED(graph, sum, "a sum over neighbor types");
  if (count > 1) return read_terms_by_type(block, terms, count);
  dpf_match match = {.graph = graph};
  if (!match_term(&match, terms[0])) return false;
  const dpf_node *slots = dpf_bound(&match, "slots");
  if (block->center == DPF_ALL_TYPES && dpf_pb_slices_slots(block, slots, DPF_ALL_TYPES))
    return read_term_for_all(block, terms[0], &match);
  for (int t = 0; t < block->pb->model->type_count; t++)
    if (dpf_pb_slices_slots(block, slots, t)) return read_terms_by_type(block, terms, count);
  /* Before 2.0 there is one product, with all types' G joined. */
  return dpf_pb_check_rows(block, slots) &&
         dpf_pb_read_joined_embeddings(block, dpf_bound(&match, "features"));
}

/* Where sel was changed after training, the divisor is still the sum of original_sel. */
static bool read_divisor(const dpf_pb_block *block, const dpf_node *mean) {
  const dpf_tf_graph *graph = block->pb->graph;
  double factor;
  if (!dpf_node_is(mean, "RealDiv Mul") ||
      !dpf_constant_values(dpf_tf_operand(graph, mean, 1), &factor, 1))
    return DPF_UNEXPECTED(graph, mean, "the division by sum(sel)");
  const bool divides = dpf_node_is(mean, "RealDiv");
  const double slots = round(divides ? factor : 1 / factor);
  const bool whole =
      divides ? factor == slots : factor == 1 / slots || factor == (float)(1 / slots);
  if (!whole || slots < 1 || slots > DPF_MAX_SLOTS ||
      (block->part->divisor != 0 && slots != block->part->divisor))
    return DPF_UNSUPPORTED(graph->file, "a divisor other than sum(sel) or sum(original_sel)");
  block->part->divisor = slots;
  return true;
}

/* T' T[:, :axis], or zeros for centers that exclude every type. */
bool dpf_pb_read_angular(dpf_pb_block *block, const dpf_node *entries) {
  const dpf_tf_graph *graph = block->pb->graph;
  dpf_match match = {.graph = graph};
  if (dpf_tf_is_all(graph, entries, 0)) return true;
  if (!dpf_expect(&match, entries, "BatchMatMul(~mean, leading=Slice(mean, ...))",
                  "a product of the se_e2_a descriptor"))
    return false;
  const dpf_node *mean = dpf_bound(&match, "mean"), *leading = dpf_bound(&match, "leading");
  block->mean = mean;
  const int axis = dpf_pb_leading_columns(graph, leading);
  if (axis == 0) return DPF_UNEXPECTED(graph, leading, "the first axis_neuron columns");
  return read_divisor(block, mean) && read_slot_sum(block, dpf_tf_operand(graph, mean, 0)) &&
         (block->part->width == 0 || dpf_set_axis(graph->file, axis, block->part));
}
