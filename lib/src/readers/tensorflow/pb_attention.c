/* Reads the attention layers of se_atten, and its smoothing weight. */
#include <string.h>

#include "readers/tensorflow/pb.h"

#define UNIT(vector) "Mul(" vector ", Rsqrt(Maximum(Sum(Square(" vector "), -1), 0.000000000001)))"
#define LENGTH_FLOOR 1e-6

#define SCORES "BatchMatMul(RealDiv(" UNIT("query") ", Sqrt(1)), ~" UNIT("key") ")"
#define ABRUPT(mask) \
  "Mul(Softmax(Add(Mul(" SCORES ", " mask "), Mul(-8589934592, Sub(1, " mask ")))), " mask ")"
#define SMOOTH "Mul(Mul(Softmax(Sub(Mul(Mul(Add(" SCORES ", 20), w), w), 20)), w), w)"
#define SEEN "Slice(exclusions, [0, 0], [-1, 1])"

enum { QUERY, KEY, VALUE, ROLES };

static dpf_match begin_match(const dpf_pb_block *block) {
  dpf_match match = {.graph = block->pb->graph};
  dpf_bind(&match, "environment", block->environment);
  if (block->exclusions) dpf_bind(&match, "exclusions", block->exclusions);
  return match;
}

bool dpf_pb_read_smoothing(const dpf_pb_block *block, const dpf_node *weight) {
  const dpf_pb *pb = block->pb;
  dpf_match match = begin_match(block);
  if (block->excludes_by_mean) {
    if (!dpf_expect(&match, weight, "Mul(weight, " SEEN ")", "the mask of exclude_types"))
      return false;
    weight = dpf_bound(&match, "weight");
  }
  if (!dpf_expect(&match, weight, "Maximum(Minimum(Add(Mul(Mul(Neg(rest), rest), rest), 1), 1), 0)",
                  "the smoothing weight") ||
      !dpf_expect(&match, dpf_bound(&match, "rest"),
                  "Sub(1, Mul(start, Add(Mul(Slice(environment, [0, 0], [-1, 1]), std), avg)))",
                  "the smoothing weight"))
    return false;
  dpf_smoothing *smoothing = &block->part->smoothing;
  double start;
  if (!block->part->shares_slots ||
      !dpf_pb_looks_up_statistics(block, dpf_bound(&match, "avg"), DPF_AVG_INPUT) ||
      !dpf_pb_looks_up_statistics(block, dpf_bound(&match, "std"), DPF_STD_INPUT) ||
      !dpf_constant_values(dpf_bound(&match, "start"), &start, 1) ||
      !(start >= 0 && start <= DPF_MAX_RCUT) ||
      (smoothing->kind != DPF_ABRUPT && start != smoothing->start))
    return DPF_UNEXPECTED(pb->graph, weight, "the smoothing weight");
  const bool is_known = smoothing->kind != DPF_ABRUPT;
  *smoothing = (dpf_smoothing){DPF_RECOVERED_W, start};
  return is_known || dpf_tf_gradient_uses(pb->graph, dpf_bound(&match, "rest")) ||
         DPF_UNSUPPORTED(pb->file,
                         "smooth_type_embedding with forces that leave out the smoothing, as "
                         "DeePMD-kit 2.2.4 and 2.2.5 made them");
}

/* DeePMD-kit's own; then Keras's, in float32 and in float64. */
#define LAYER_NORM                                                                          \
  "Add(Mul(RealDiv(Sub(sum, mean=Mean(sum, -1)),"                                           \
  "                Sqrt(Add(Mean(Square(Sub(sum, mean)), -1), epsilon))), scale), shift) |" \
  "Add(Mul(fused=FusedBatchNorm(sum, Fill(_, 1), Fill(_, 0), _, _), scale), shift) |"       \
  "Add(Mul(sum, factor=Mul(Rsqrt(Add(Mean(SquaredDifference(sum, StopGradient(mean)), 1),"  \
  "                                  epsilon)), scale)),"                                   \
  "    Sub(shift, Mul(mean=Mean(sum, 1), factor)))"

static bool read_layer_norm(const dpf_pb *pb, const dpf_match *match, dpf_attention *settings,
                            dpf_attention_layer *layer) {
  const dpf_node *fused = dpf_bound(match, "fused"), *epsilon = dpf_bound(match, "epsilon");
  if (dpf_node_exists(fused)) {
    if (!dpf_node_attribute(fused, "is_training")->flag ||
        !dpf_attribute_reads(fused, "data_format", "NCHW"))
      return DPF_UNEXPECTED(pb->graph, fused, "a layer norm");
    settings->variance_floor = dpf_node_attribute(fused, "epsilon")->number;
  } else if (!dpf_constant_values(epsilon, &settings->variance_floor, 1)) {
    return DPF_UNEXPECTED(pb->graph, epsilon, "the epsilon of a layer norm");
  }
  layer->norm_scale = dpf_tf_read(pb->graph, dpf_bound(match, "scale"), layer->output.outputs);
  layer->norm_shift = dpf_tf_read(pb->graph, dpf_bound(match, "shift"), layer->output.outputs);
  return layer->norm_scale && layer->norm_shift;
}

static bool read_softmax(const dpf_pb_block *block, dpf_match *match, const dpf_node *node,
                         dpf_attention *settings) {
  const dpf_pb *pb = block->pb;
  const bool smooth = dpf_matches(match, node, SMOOTH);
  if (block->exclusions &&
      (smooth ? !block->excludes_by_mean : dpf_fits(pb->graph, node, ABRUPT("environment:5"))))
    return DPF_UNSUPPORTED(pb->file,
                           "exclude_types with attention to the excluded neighbors, as DeePMD-kit "
                           "2.2 made it");
  if (smooth) {
    settings->softmax_slots = block->part->slot_count;
    return dpf_pb_read_smoothing(block, dpf_bound(match, "w"));
  }
  return dpf_expect(
      match, node,
      block->exclusions ? ABRUPT("Mul(environment:5, " SEEN ")") : ABRUPT("environment:5"),
      "the weights of an attention layer");
}

static bool read_weights(const dpf_pb_block *block, dpf_match *match, dpf_attention *settings) {
  const dpf_tf_graph *graph = block->pb->graph;
  const dpf_node *node = dpf_bound(match, "weights");
  settings->skip_self =
      dpf_matches(match, node, "Mul(unmasked, Sub(ones, MatrixDiag(diagonal, 0, -1, -1, 0)))");
  if (settings->skip_self) {
    if (!dpf_tf_is_all(graph, dpf_bound(match, "ones"), 1) ||
        !dpf_tf_is_all(graph, dpf_bound(match, "diagonal"), 1))
      return DPF_UNEXPECTED(graph, node, "the mask of attn_mask");
    node = dpf_bound(match, "unmasked");
  }
  settings->by_angle = dpf_matches(match, node, "Mul(plain, BatchMatMul(direction, ~direction))");
  if (settings->by_angle) {
    if (!dpf_expect(match, dpf_bound(match, "direction"),
                    UNIT("vector=Slice(slots, [0, 0, 1], [-1, -1, 3])"),
                    "the directions of attn_dotr"))
      return false;
    node = dpf_bound(match, "plain");
  }
  return read_softmax(block, match, node, settings);
}

/* Puts the three projections side by side. */
static bool read_projections(const dpf_pb *pb, dpf_match *match, int hidden, dpf_layer *joined) {
  static const char *const names[ROLES] = {"query", "key", "value"};
  for (int role = 0; role < ROLES; role++) {
    dpf_layer layer;
    const dpf_node *output = dpf_bound(match, names[role]), *input;
    if (!dpf_expect(match, output, "BiasAdd(MatMul(features, _), _)",
                    "a projection of the features") ||
        !dpf_pb_read_layer(pb->graph, output, &layer, &input))
      return false;
    if (role == QUERY)
      *joined = (dpf_layer){
          .inputs = layer.inputs,
          .outputs = ROLES * hidden,
          .weights = dpf_keep(pb->file, (size_t)layer.inputs * ROLES * hidden, sizeof(double)),
          .bias = dpf_keep(pb->file, (size_t)ROLES * hidden, sizeof(double))};
    if (!joined->weights || !joined->bias) return false;
    if (layer.inputs != joined->inputs || layer.outputs != hidden)
      return DPF_CORRUPT(pb->file, "'%.120s' does not fit its attention layer", output->name);
    memcpy(joined->bias + (size_t)role * hidden, layer.bias, hidden * sizeof(double));
    for (size_t i = 0; i < (size_t)layer.inputs; i++)
      memcpy(joined->weights + (i * ROLES + role) * hidden, layer.weights + i * hidden,
             hidden * sizeof(double));
  }
  return true;
}

static bool read_layer(const dpf_pb_block *block, dpf_match *match, dpf_attention *settings,
                       dpf_attention_layer *layer) {
  const dpf_pb *pb = block->pb;
  const dpf_node *input;
  if (!dpf_expect(
          match, dpf_bound(match, "sum"),
          "Add(features, output=BiasAdd(MatMul(BatchMatMul(weights, " UNIT("value") "), _), _))",
          "an attention layer") ||
      !dpf_pb_read_layer(pb->graph, dpf_bound(match, "output"), &layer->output, &input))
    return false;
  settings->hidden = layer->output.inputs;
  if (settings->hidden > DPF_MAX_LAYER_WIDTH)
    return DPF_UNSUPPORTED(pb->file, "a layer wider than 16384");
  return read_layer_norm(pb, match, settings, layer) && read_weights(block, match, settings) &&
         read_projections(pb, match, settings->hidden, &layer->project);
}

static bool are_alike(const dpf_attention *a, const dpf_attention *b) {
  return a->hidden == b->hidden && a->by_angle == b->by_angle && a->skip_self == b->skip_self &&
         a->variance_floor == b->variance_floor && a->softmax_slots == b->softmax_slots;
}

bool dpf_pb_read_attention(const dpf_pb_block *block, const dpf_node *slots,
                           const dpf_node **features) {
  const dpf_pb *pb = block->pb;
  dpf_attention *attention = &block->part->attention;
  dpf_attention_layer backwards[DPF_MAX_LAYERS];
  int count = 0;
  for (;; count++) {
    dpf_match match = begin_match(block);
    dpf_bind(&match, "slots", slots);
    if (!dpf_matches(&match, *features, LAYER_NORM)) break;
    if (count == DPF_MAX_LAYERS) return DPF_UNSUPPORTED(pb->file, "over 32 attention layers");
    dpf_attention settings = {.normalise = true, .scale = 1, .length_floor = LENGTH_FLOOR};
    if (!read_layer(block, &match, &settings, &backwards[count])) return false;
    if (count > 0 && !are_alike(attention, &settings))
      return DPF_UNSUPPORTED(pb->file, "attention layers whose settings differ");
    *attention = settings;
    *features = dpf_bound(&match, "features");
  }
  if (count == 0) return true;
  attention->layers = dpf_keep(pb->file, count, sizeof *attention->layers);
  if (!attention->layers) return false;
  attention->layer_count = count;
  for (int l = 0; l < count; l++) attention->layers[l] = backwards[count - 1 - l];
  return true;
}
