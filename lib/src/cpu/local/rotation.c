#include "cpu/local/rotation.h"

#include <string.h>

/* Rows of `hidden` entries. */
typedef struct {
  int count;
  double *entries;
} vectors;

static void turn(vectors all, int hidden, int a, int b, double cosine, double sine) {
  for (double *v = all.entries; v < all.entries + (size_t)all.count * hidden; v += hidden) {
    const double along = cosine * v[a] + sine * v[b];
    v[b] = cosine * v[b] - sine * v[a];
    v[a] = along;
  }
}

/* By Givens rotations, leaves leader i with no entries past i. */
static void make_triangular(vectors leaders, vectors followers, int hidden) {
  for (int i = 0; leaders.count > 0; i++, leaders.count--, leaders.entries += hidden)
    for (int h = i + 1; h < hidden; h++) {
      double *leader = leaders.entries;
      if (leader[h] == 0) continue;
      const double length = hypot(leader[i], leader[h]);
      const double cosine = leader[i] / length, sine = leader[h] / length;
      turn(leaders, hidden, i, h, cosine, sine);
      turn(followers, hidden, i, h, cosine, sine);
      leader[h] = 0;
    }
}

/* The weights, and then the bias. */
static vectors vectors_of_role(const dpf_layer *project, int role, dpf_pool *pool) {
  const size_t width = project->inputs, hidden = project->outputs / ROLES;
  const vectors all = {(int)width + 1, dpf_pool_take(pool, (width + 1) * hidden, sizeof(double))};
  for (size_t m = 0; all.entries && m <= width; m++) {
    const double *row = m < width ? project->weights + m * project->outputs : project->bias;
    memcpy(all.entries + m * hidden, row + role * hidden, hidden * sizeof *row);
  }
  return all;
}

/* Keeps the first `length` entries of each, in place. */
static dpf_layer layer_of_role(vectors all, int hidden, int length) {
  for (size_t m = 0; m < (size_t)all.count; m++)
    memmove(all.entries + m * length, all.entries + m * hidden, length * sizeof(double));
  const int width = all.count - 1;
  return (dpf_layer){width, length, all.entries, .bias = all.entries + (size_t)width * length};
}

bool dpf_rotate_layer(const dpf_attention_layer *layer, dpf_rotated_layer *rotated,
                      dpf_pool *pool) {
  const int width = layer->output.outputs, hidden = layer->output.inputs;
  const int length = hidden > width ? width + 1 : hidden;
  vectors roles[ROLES];
  for (int role = 0; role < ROLES; role++)
    roles[role] = vectors_of_role(&layer->project, role, pool);
  const vectors outputs = {width, dpf_pool_take(pool, (size_t)width * hidden, sizeof(double))};
  double *weights = dpf_pool_take(pool, (size_t)length * width, sizeof(double));
  if (pool->exhausted) return false;
  for (size_t i = 0; i < (size_t)width * hidden; i++)
    outputs.entries[i] = layer->output.weights[i % hidden * width + i / hidden];
  make_triangular(roles[KEY], roles[QUERY], hidden);
  make_triangular(roles[VALUE], outputs, hidden);
  for (size_t i = 0; i < (size_t)length * width; i++)
    weights[i] = outputs.entries[i % width * hidden + i / width];
  rotated->output = (dpf_layer){length, width, weights, .bias = layer->output.bias};
  for (int role = 0; role < ROLES; role++)
    rotated->roles[role] = layer_of_role(roles[role], hidden, role == QUERY ? hidden : length);
  return true;
}
