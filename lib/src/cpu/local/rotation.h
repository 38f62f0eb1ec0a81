/* An attention layer with its hidden space turned, so that it takes less arithmetic.
 *
 * A key is a linear function of `width` features and a constant, so keys span at most width + 1
 * dimensions. A rotation of keys and queries that puts those first changes no length and no
 * product. It also makes the keys' weights triangular. The same holds for values, if the output's
 * weights turn with them. */
#ifndef DPF_CPU_LOCAL_ROTATION_H
#define DPF_CPU_LOCAL_ROTATION_H

#include "model/model.h"

enum { QUERY, KEY, VALUE, ROLES };

/* All are linear. Keys and values may be shorter than queries; their other entries are 0. */
typedef struct {
  dpf_layer roles[ROLES], output;
} dpf_rotated_layer;

/* False if memory has run out. */
bool dpf_rotate_layer(const dpf_attention_layer *layer, dpf_rotated_layer *rotated, dpf_pool *pool);

#endif
