#include "model/embedding.h"

#include <string.h>

#include "model/net.h"
#include "model/stored_table.h"

dpf_embedder dpf_pair_embedder(const dpf_model *model, const dpf_descriptor *part, int center,
                               int type) {
  const dpf_type_pair *pair = dpf_pair_of(model, part, center, type);
  return (dpf_embedder){
      part, pair->embedding == DPF_NO_EMBEDDING ? NULL : &part->embeddings[pair->embedding], center,
      type, part->gates ? part->gates + (pair - part->pairs) * part->width : NULL};
}

dpf_embedder dpf_triplet_embedder(const dpf_model *model, const dpf_descriptor *part, int type,
                                  int other_type) {
  const int low = type < other_type ? type : other_type, high = type + other_type - low;
  return (dpf_embedder){part, &part->embeddings[low * model->type_count + high], 0, 0, NULL};
}

/* Scratch starts with a net's inputs. */
static size_t most_inputs(const dpf_descriptor *part) {
  return 1 + 2 * (size_t)part->type_vector_size;
}

size_t dpf_embedding_scratch_size(const dpf_descriptor *part) {
  size_t size = 2 * (size_t)part->width;
  for (int e = 0; e < part->embedding_count; e++) {
    const dpf_net *net = &part->embeddings[e].net;
    if (net->layer_count > 0 && dpf_net_scratch_size(net) > size) size = dpf_net_scratch_size(net);
  }
  return most_inputs(part) + size;
}

const double *dpf_embed(const dpf_embedder *embedder, double input, double *scratch) {
  const dpf_descriptor *part = embedder->part;
  const dpf_embedding *embedding = embedder->embedding;
  if (!embedding) return memset(scratch, 0, part->width * sizeof *scratch);
  if (embedding->table.coefficients) {
    dpf_stored_table_evaluate(&embedding->table, input, scratch, scratch + part->width);
    return scratch;
  }
  scratch[0] = input;
  const int size = part->type_vector_size;
  for (int i = 0; i < size; i++) {
    scratch[1 + i] = part->type_vectors[embedder->type * size + i];
    scratch[1 + size + i] = part->type_vectors[embedder->center * size + i];
  }
  return dpf_net_forward(&embedding->net, scratch, scratch + most_inputs(part));
}

double dpf_embed_backward(const dpf_embedder *embedder, const double *grad_g, double *scratch) {
  const dpf_descriptor *part = embedder->part;
  const dpf_embedding *embedding = embedder->embedding;
  if (!embedding) return 0;
  if (!embedding->table.coefficients)
    return *dpf_net_backward(&embedding->net, grad_g, scratch + most_inputs(part));
  double slope = 0;
  for (int m = 0; m < part->width; m++) slope += grad_g[m] * scratch[part->width + m];
  return slope;
}

bool dpf_embedding_takes_types(const dpf_embedding *embedding) {
  return embedding && !embedding->table.coefficients && embedding->net.layers[0].inputs > 1;
}

bool dpf_embedding_has_kinks(const dpf_embedding *embedding) {
  for (int l = 0; !embedding->table.coefficients && l < embedding->net.layer_count; l++)
    if (!dpf_activation_is_smooth(&embedding->net.layers[l].activation)) return true;
  return false;
}

uint64_t dpf_embedding_stretch(const dpf_embedder *embedder, double input, double *scratch) {
  const dpf_embedding *embedding = embedder->embedding;
  if (embedding && embedding->table.coefficients)
    return (uint64_t)dpf_stored_table_row(&embedding->table, input);
  if (!embedding || !dpf_embedding_has_kinks(embedding)) return 0;
  dpf_embed(embedder, input, scratch);
  return dpf_net_branches(&embedding->net, scratch + most_inputs(embedder->part));
}
