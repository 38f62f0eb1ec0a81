/* One round of messages along edges or angles: a layer on each row and on what it joins. It updates
 * the rows, or is summed over them, or both. */
#ifndef DPF_GRAPH_MESSAGE_H
#define DPF_GRAPH_MESSAGE_H

#include "graph/builder.h"

/* scale f(x on_x + near on_near + far on_far + center on_center + bias). With no outputs, this
 * half is left out. */
typedef struct {
  int outputs;
  const double *on_x, *on_near, *on_far, *on_center;
  const double *bias, *scale; /* neither may be NULL */
} dpf_message_half;

typedef struct {
  dpf_array x;
  /* For edges, on owned atoms and on sources. For angles, on their first and second edges. */
  dpf_array near, far;
  dpf_array center; /* for angles alone, on owned atoms */
  dpf_activation activation;
  dpf_message_half update; /* is added to x, and so is `shift` if there is one */
  const double *shift;
  dpf_message_half sum; /* times `weight`, is summed into the rows of `near`, and into `residual` */
  dpf_array weight, residual;
} dpf_message_terms;

typedef struct {
  dpf_array updated, sum;
} dpf_messages;

dpf_messages dpf_pass_messages(dpf_builder *b, const dpf_message_terms *terms);

#endif
