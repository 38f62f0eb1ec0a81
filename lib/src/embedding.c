#include "embedding.h"

#include "net.h"
#include "stored_table.h"

size_t dpf_model_scratch_size(const dpf_model *model) {
  size_t size = dpf_net_scratch_size(&model->fittings[0]);
  for (int e = 0; e < model->descriptor.embedding_count; e++) {
    const dpf_embedding *embedding = &model->descriptor.embeddings[e];
    const size_t needed = embedding->table.coefficients ? 2 * (size_t)embedding->table.width
                                                        : dpf_net_scratch_size(&embedding->net);
    if (needed > size) size = needed;
  }
  return size;
}

const double *dpf_embedding_forward(const dpf_embedding *embedding, double input, double *scratch) {
  const dpf_stored_table *table = &embedding->table;
  if (!table->coefficients) return dpf_net_forward(&embedding->net, &input, scratch);
  dpf_stored_table_evaluate(table, input, scratch, scratch + table->width);
  return scratch;
}

double dpf_embedding_backward(const dpf_embedding *embedding, const double *by_g, double *scratch) {
  const dpf_stored_table *table = &embedding->table;
  if (!table->coefficients) return *dpf_net_backward(&embedding->net, by_g, scratch);
  double slope = 0;
  for (int m = 0; m < table->width; m++) slope += by_g[m] * scratch[table->width + m];
  return slope;
}
