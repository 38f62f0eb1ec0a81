/* Reads se_e3. */
#include "readers/tensorflow/pb.h"

#define FIRST "Slice(first, [0, 0, 1], [-1, -1, -1])"
#define SECOND "Slice(second, [0, 0, 1], [-1, -1, -1])"

/* TensorFlow 1 has no op for Einsum. */
static bool match_theta(dpf_match *match) {
  const dpf_node *theta = dpf_bound(match, "theta");
  return dpf_expect(match, theta,
                    dpf_attribute_reads(theta, "equation", "ijm,ikm->ijk")
                        ? "Einsum(" FIRST ", " SECOND ")"
                        : "Transpose(BatchMatMul(Transpose(" FIRST
                          ", [0, 1, 2]),"
                          "                      Transpose(" SECOND ", [0, 2, 1])), [0, 1, 2])",
                    "the products of pairs of directions");
}

static bool match_sum(dpf_match *match) {
  const dpf_node *sum = dpf_bound(match, "sum");
  return dpf_expect(match, sum,
                    dpf_attribute_reads(sum, "equation", "ijk,ijkm->im")
                        ? "Einsum(theta, embedding)"
                        : "embedding=TabulateFusionSeT(_, _, _, theta) |"
                          "Transpose(BatchMatMul(Transpose(theta, [0, 1, 2]),"
                          "                      Transpose(embedding, [0, 1, 2, 3])), [0, 1])",
                    "a sum over pairs of neighbors");
}

static bool read_term(dpf_pb_block *block, const dpf_node *term, int first, int second) {
  const dpf_pb *pb = block->pb;
  dpf_descriptor *part = block->part;
  dpf_match match = {.graph = pb->graph};
  const dpf_node *input;
  if (!dpf_expect(&match, term, "Mul(sum, weight)", "a term of the se_e3 descriptor") ||
      !match_sum(&match) || !match_theta(&match) ||
      !dpf_pb_check_slots(block, dpf_bound(&match, "first"), first) ||
      !dpf_pb_check_slots(block, dpf_bound(&match, "second"), second) ||
      !dpf_pb_read_embedding(block, dpf_bound(&match, "embedding"),
                             &part->embeddings[first * pb->model->type_count + second], &input) ||
      !dpf_expect(&match, input, "theta", "the input of an se_e3 embedding"))
    return false;
  const double wanted = 1.0 / part->sel[first] / part->sel[second];
  const dpf_node *weight = dpf_bound(&match, "weight");
  return dpf_constant_equals(weight, wanted) || dpf_constant_equals(weight, (float)wanted) ||
         DPF_UNEXPECTED(pb->graph, weight, "the division by a product of sel");
}

/* The sum is ((t0 + t1) + t2) + ..., over first <= second, so its last term is met first. */
bool dpf_pb_read_triplets(dpf_pb_block *block, const dpf_node *entries) {
  const dpf_pb *pb = block->pb;
  const int types = pb->model->type_count;
  if (block->center != DPF_ALL_TYPES)
    return DPF_UNEXPECTED(pb->graph, entries, "one se_e3 descriptor for all types");
  block->part->embedding_count = types * types;
  for (int first = types - 1; first >= 0; first--)
    for (int second = types - 1; second >= first && second > 0; second--) {
      dpf_match match = {.graph = pb->graph};
      if (!dpf_expect(&match, entries, "Add(earlier, term)", "a sum over pairs of types") ||
          !read_term(block, dpf_bound(&match, "term"), first, second))
        return false;
      entries = dpf_bound(&match, "earlier");
    }
  return read_term(block, entries, 0, 0);
}
