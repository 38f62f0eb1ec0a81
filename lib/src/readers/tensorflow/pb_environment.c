/* Reads an environment op, and the ways in which a graph cuts up and masks its matrix. */
#include <stdlib.h>

#include "readers/tensorflow/pb.h"

bool dpf_pb_check_inputs(const dpf_pb *pb, const dpf_node *environment) {
  dpf_match match = {.graph = pb->graph};
  return dpf_expect(&match, dpf_tf_operand(pb->graph, environment, DPF_COORDINATE_INPUT),
                    "#t_coord", "the coordinates") &&
         dpf_expect(&match, dpf_tf_operand(pb->graph, environment, DPF_TYPE_INPUT), "#t_type",
                    "the types");
}

static bool read_sel(const dpf_pb *pb, const dpf_node *environment, dpf_descriptor *part) {
  const Dpf__Pb__List *sel =
      dpf_node_attribute(environment, part->form == DPF_RADIAL ? "sel" : "sel_a")->list;
  const Dpf__Pb__List *radial_sel = dpf_node_attribute(environment, "sel_r")->list;
  if (!sel) return DPF_CORRUPT(pb->file, "it has no sel");
  for (size_t t = 0; radial_sel && t < radial_sel->n_integers; t++)
    if (radial_sel->integers[t] != 0) return DPF_UNSUPPORTED(pb->file, "sel_r");
  if (!dpf_node_is(environment, "ProdEnvMatAMix"))
    return dpf_set_sel(pb->file, sel->integers, sel->n_integers, pb->model, part);
  return dpf_set_shared_sel(pb->file, sel->n_integers == 1 ? sel->integers[0] : 0, pb->model, part);
}

static bool read_statistics(const dpf_pb *pb, const dpf_node *environment, dpf_descriptor *part) {
  dpf_tf_graph *graph = pb->graph;
  const int64_t count = dpf_statistics_size(pb->model, part);
  const double *avg = dpf_tf_read(graph, dpf_tf_operand(graph, environment, DPF_AVG_INPUT), count);
  const double *std = dpf_tf_read(graph, dpf_tf_operand(graph, environment, DPF_STD_INPUT), count);
  return dpf_set_statistics(pb->file, avg, std, pb->model, part);
}

dpf_descriptor *dpf_pb_add_part(dpf_pb *pb, const dpf_node *environment, dpf_form form) {
  static const char *const kinds[] = {
      [DPF_ANGULAR] = "se_e2_a", [DPF_RADIAL] = "se_e2_r", [DPF_TRIPLETS] = "se_e3"};
  const bool radial = form == DPF_RADIAL, mixed = dpf_node_is(environment, "ProdEnvMatAMix");
  const float radius = dpf_node_attribute(environment, radial ? "rcut" : "rcut_r")->number;
  const float start = dpf_node_attribute(environment, radial ? "rcut_smth" : "rcut_r_smth")->number;
  dpf_descriptor *part = dpf_add_part(pb->file, mixed ? "se_atten" : kinds[form], form,
                                      (dpf_cutoff){radius, start, radius - start, 0}, pb->model);
  if (!part) return NULL;
  pb->environments[pb->model->part_count - 1] = environment;
  return dpf_pb_check_inputs(pb, environment) && read_sel(pb, environment, part) &&
                 read_statistics(pb, environment, part)
             ? part
             : NULL;
}

bool dpf_pb_is_slot_types(const dpf_pb_block *block, const dpf_node *node, int repeats) {
  const dpf_descriptor *part = block->part;
  const int64_t count = (int64_t)part->slot_count * repeats;
  if (part->shares_slots || dpf_constant_size(node) != count) return false;
  double *types = dpf_allocate(block->pb->file, count, sizeof *types);
  bool ok = types && dpf_constant_values(node, types, count);
  for (int t = 0, next = 0; ok && t < block->pb->model->type_count; t++)
    for (int n = 0; ok && n < part->sel[t] * repeats; n++) ok = types[next++] == t;
  free(types);
  return ok;
}

bool dpf_pb_looks_up_statistics(const dpf_pb_block *block, const dpf_node *node, int input) {
  dpf_match match = {.graph = block->pb->graph};
  dpf_bind(&match, "statistics", dpf_tf_operand(match.graph, block->environment, input));
  return dpf_matches(&match, dpf_pb_center_table(block->pb, node),
                     "Slice(statistics, [0, 0, 0], [-1, 1, 1])");
}

/* The mask is looked up at center * stride + neighbor. Shared slots have a type for empty ones. */
static int mask_stride(const dpf_pb_block *block) {
  return block->pb->model->type_count + block->part->shares_slots;
}

static bool check_mask(const dpf_pb_block *block) {
  const dpf_pb *pb = block->pb;
  dpf_match match = {.graph = pb->graph};
  dpf_bind(&match, "environment", block->environment);
  if (!dpf_expect(&match, block->exclusions,
                  "GatherV2(Const, Add(Tile(Mul(types, stride), _),"
                  "                    Tile(environment:4 | slot_types, _)), 0)",
                  "the mask of exclude_types"))
    return false;
  const bool by_slot = dpf_is_bound(&match, "slot_types");
  return (dpf_pb_is_types(pb, dpf_bound(&match, "types")) &&
          dpf_constant_equals(dpf_bound(&match, "stride"), mask_stride(block)) &&
          (by_slot ? dpf_pb_is_slot_types(block, dpf_bound(&match, "slot_types"),
                                          dpf_column_count(block->part))
                   : block->part->shares_slots)) ||
         DPF_UNEXPECTED(pb->graph, block->exclusions, "a mask by pair of types");
}

/* Moves `rows` back past a mask. */
static bool read_mask(dpf_pb_block *block, const dpf_node **rows) {
  const dpf_pb *pb = block->pb;
  dpf_match match = {.graph = pb->graph};
  if (block->center != DPF_ALL_TYPES || block->part->form == DPF_TRIPLETS ||
      !dpf_matches(&match, *rows, "Mul(rows, mask) | Select(Cast(mask), rows, mean)"))
    return true;
  *rows = dpf_bound(&match, "rows");
  block->exclusions = dpf_bound(&match, "mask");
  block->excludes_by_mean = dpf_is_bound(&match, "mean");
  const dpf_node *mean = dpf_bound(&match, "mean");
  if (block->excludes_by_mean &&
      !(block->part->shares_slots && dpf_pb_looks_up_statistics(block, mean, DPF_AVG_INPUT)))
    return DPF_UNEXPECTED(pb->graph, mean, "the row of an excluded neighbor");
  return check_mask(block);
}

bool dpf_pb_check_rows(dpf_pb_block *block, const dpf_node *rows) {
  const dpf_pb *pb = block->pb;
  if (block->rows)
    return rows == block->rows || DPF_UNEXPECTED(pb->graph, rows, "the same environment matrix");
  block->rows = rows;
  if (!read_mask(block, &rows)) return false;
  const int width = dpf_column_count(block->part) * block->part->slot_count;
  const int type = pb->model->type_count == 1 ? 0 : block->center;
  const bool sliced = type != DPF_ALL_TYPES && dpf_pb_slices_type(pb->graph, rows, type, width);
  if (sliced) rows = dpf_tf_operand(pb->graph, rows, 0);
  return (rows == block->environment && (sliced || block->center == DPF_ALL_TYPES)) ||
         DPF_UNEXPECTED(pb->graph, rows, "the environment matrix of one type of center");
}

bool dpf_pb_slices_slots(const dpf_pb_block *block, const dpf_node *node, int type) {
  const dpf_descriptor *part = block->part;
  if (part->shares_slots && type != DPF_ALL_TYPES) return false;
  int first = 0;
  for (int t = 0; t < type; t++) first += part->sel[t];
  const int count = type == DPF_ALL_TYPES ? part->slot_count : part->sel[type];
  return dpf_pb_slices_columns(block->pb->graph, node, dpf_column_count(part) * first,
                               dpf_column_count(part) * count);
}

bool dpf_pb_check_slots(dpf_pb_block *block, const dpf_node *node, int type) {
  if (!dpf_pb_slices_slots(block, node, type))
    return DPF_UNEXPECTED(block->pb->graph, node, "the slots of one type of neighbor");
  return dpf_pb_check_rows(block, dpf_tf_operand(block->pb->graph, node, 0));
}

/* Where each type has its own slots, the mask takes in the empty ones too. */
static void mask_pair(const dpf_pb_block *block, dpf_type_pair *pair) {
  if (block->part->shares_slots) {
    pair->exclusion = DPF_AS_FIXED;
    for (int c = 0; c < 4; c++) pair->fixed[c] = block->excludes_by_mean ? pair->avg[0] : 0;
  } else if (block->part->form == DPF_RADIAL) {
    pair->exclusion = DPF_AS_EMPTY;
    pair->avg[0] = 0;
  } else {
    pair->embedding = DPF_NO_EMBEDDING;
  }
}

bool dpf_pb_read_exclusions(const dpf_pb_block *block) {
  const dpf_pb *pb = block->pb;
  const int types = pb->model->type_count, stride = mask_stride(block);
  const double *mask = NULL;
  if (block->exclusions) {
    mask = dpf_tf_read(pb->graph, dpf_tf_operand(pb->graph, block->exclusions, 0),
                       (int64_t)types * stride);
    if (!mask) return false;
  }
  for (int p = 0; p < types * stride; p++) {
    if (block->center != DPF_ALL_TYPES && block->center != p / stride) continue;
    dpf_type_pair *pair = dpf_pair_of(pb->model, block->part, p / stride, p % stride);
    if (mask && mask[p] != 1) {
      if (mask[p] != 0 || p % stride == types)
        return DPF_UNEXPECTED(pb->graph, block->exclusions, "a mask of pairs of types");
      mask_pair(block, pair);
    }
    if (pair->embedding == DPF_NO_EMBEDDING) pair->exclusion = DPF_AS_EMPTY;
  }
  return true;
}
