/* Plain float64 evaluation of an embedding, be it a net or a stored table. */
#ifndef DPF_EMBEDDING_H
#define DPF_EMBEDDING_H

#include "model.h"

/* Doubles of scratch that are enough for any one of the model's embeddings or fitting nets. */
size_t dpf_model_scratch_size(const dpf_model *model);

/* Returns G. It lies in `scratch`, beside what dpf_embedding_backward reads. */
const double *dpf_embedding_forward(const dpf_embedding *embedding, double input, double *scratch);

/* After dpf_embedding_forward: turns a gradient by G into the slope by the input. */
double dpf_embedding_backward(const dpf_embedding *embedding, const double *by_g, double *scratch);

#endif
