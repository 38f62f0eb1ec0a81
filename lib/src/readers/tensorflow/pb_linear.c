/* Reads a linear_ener graph. Each output is one weighted sum of its members' outputs. */
#include "readers/common/linear.h"
#include "readers/tensorflow/pb.h"

#define WEIGHTED_SUM "Sum(Mul(members=Pack, slice=StridedSlice(weights=Const, ...)), 0)"

bool dpf_pb_is_linear(const dpf_pb *pb, const dpf_pb_outputs *outputs) {
  return dpf_fits(pb->graph, dpf_pb_value_of(pb, outputs->of[DPF_TOTAL]), WEIGHTED_SUM);
}

/* `match` may have the weights already. Returns the Pack of the members' outputs, or NULL. */
static const dpf_node *read_sum(const dpf_pb *pb, const dpf_node *output, dpf_match match) {
  if (!dpf_expect(&match, dpf_pb_value_of(pb, output), WEIGHTED_SUM, "a weighted sum of models"))
    return NULL;
  const dpf_node *members = dpf_bound(&match, "members"), *slice = dpf_bound(&match, "slice");
  const bool is_whole =
      dpf_node_attribute(members, "axis")->integer == 0 &&
      dpf_node_input_count(members) == dpf_constant_size(dpf_bound(&match, "weights")) &&
      dpf_node_attribute(slice, "begin_mask")->integer == 1 &&
      dpf_node_attribute(slice, "end_mask")->integer == 1 &&
      dpf_tf_is_all(pb->graph, dpf_tf_operand(pb->graph, slice, 3), 1);
  return is_whole || DPF_UNEXPECTED(pb->graph, slice, "a weight for each model") ? members : NULL;
}

static bool read_member(const dpf_pb *whole, const dpf_pb_outputs *outputs, dpf_model *member) {
  dpf_pb pb = {.graph = whole->graph, .file = whole->file, .model = member, .scope = ""};
  member->float32 = whole->model->float32;
  if (dpf_pb_is_linear(&pb, outputs))
    return DPF_UNSUPPORTED(pb.file, "a linear_ener within a linear_ener");
  if (dpf_node_is(dpf_pb_value_of(&pb, outputs->of[DPF_BY_ATOM]), "PairTab"))
    return dpf_pb_read_pair_table(&pb, outputs);
  return dpf_pb_read_energy(&pb, outputs) && dpf_pb_check_derivatives(&pb, outputs);
}

bool dpf_pb_read_linear(const dpf_pb *pb, const dpf_pb_outputs *outputs) {
  /* The graph says that it takes none, so DeePMD-kit cannot run it. */
  if (dpf_node_exists(dpf_pb_find(pb, "t_fparam")) || dpf_node_exists(dpf_pb_find(pb, "t_aparam")))
    return DPF_UNSUPPORTED(pb->file, "fparam or aparam within a linear_ener in a .pb file");
  dpf_match first = {.graph = pb->graph}, shared = first;
  (void)dpf_matches(&first, dpf_pb_value_of(pb, outputs->of[DPF_TOTAL]), WEIGHTED_SUM);
  const dpf_node *weights = dpf_bound(&first, "weights"), *packs[DPF_OUTPUT_COUNT];
  dpf_bind(&shared, "weights", weights);
  for (int o = 0; o < DPF_OUTPUT_COUNT; o++) {
    packs[o] = read_sum(pb, outputs->of[o], shared);
    if (!packs[o]) return false;
  }
  const int64_t count = dpf_constant_size(weights);
  if (!dpf_begin_members(pb->file, count, pb->model)) return false;
  for (int m = 0; m < count; m++) {
    dpf_pb_outputs own;
    for (int o = 0; o < DPF_OUTPUT_COUNT; o++)
      own.of[o] = dpf_tf_find(pb->graph, packs[o]->inputs[m]);
    if (!read_member(pb, &own, &pb->model->members[m])) return false;
  }
  const double *values = dpf_tf_read(pb->graph, weights, count);
  return values && dpf_end_members(pb->file, values, pb->model);
}
