/* Plain float64 evaluation of attention layers, as model.h states them. */
#ifndef DPF_REFERENCE_ATTENTION_H
#define DPF_REFERENCE_ATTENTION_H

#include "model/model.h"

typedef struct dpf_attention_round dpf_attention_round;

/* The slots of one center that are not masked. Gradients are added to, but for grad_x. */
typedef struct {
  const dpf_attention *attention;
  int count, width;
  double *x, *grad_x;                             /* [count][width]; both are changed in place */
  double *weights, *grad_weights;                 /* [count] */
  double (*directions)[3], (*grad_directions)[3]; /* [count] */
  dpf_attention_round *rounds;                    /* what the way back needs */
} dpf_attended;

/* False if memory has run out. */
bool dpf_attend(dpf_attended *slots, dpf_pool *pool);
void dpf_attend_backward(const dpf_attended *slots);

/* What the layers make of a masked slot's features, in place. */
void dpf_pass_masked(const dpf_attention *attention, int width, double *x);

#endif
