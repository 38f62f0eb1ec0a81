/* Plain float64 evaluation of an embedding, be it a net or a stored table. */
#ifndef DPF_MODEL_EMBEDDING_H
#define DPF_MODEL_EMBEDDING_H

#include "model/model.h"

/* An embedding as one pair of types uses it. */
typedef struct {
  const dpf_descriptor *part;
  const dpf_embedding *embedding; /* NULL if G is 0 */
  int center, type;
  const double *gate; /* [width] or NULL; the calls below do not apply it */
} dpf_embedder;

dpf_embedder dpf_pair_embedder(const dpf_model *model, const dpf_descriptor *part, int center,
                               int type);
/* For neighbors of two types, in either order. */
dpf_embedder dpf_triplet_embedder(const dpf_model *model, const dpf_descriptor *part, int type,
                                  int other_type);

/* Doubles of scratch that are enough for any of a part's embeddings. */
size_t dpf_embedding_scratch_size(const dpf_descriptor *part);

/* Returns G. It lies in `scratch`, beside what the next two calls read. */
const double *dpf_embed(const dpf_embedder *embedder, double input, double *scratch);

/* Once after dpf_embed: turns a gradient by G into the slope by the input. */
double dpf_embed_backward(const dpf_embedder *embedder, const double *grad_g, double *scratch);

/* Whether type vectors follow the first input. False for NULL. */
bool dpf_embedding_takes_types(const dpf_embedding *embedding);

/* Whether G is a net with kinks. */
bool dpf_embedding_has_kinks(const dpf_embedding *embedding);

/* A number that changes wherever G has a kink or a seam. */
uint64_t dpf_embedding_stretch(const dpf_embedder *embedder, double input, double *scratch);

#endif
