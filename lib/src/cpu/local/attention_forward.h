/* Attention layers, as model.h states them, for one center.
 *
 * Lanes are slots here: an array is rows of `vectors`, one row for each feature or other slot. So
 * every norm and softmax runs down the rows, and the spare lanes never reach a slot's. */
#ifndef DPF_CPU_LOCAL_ATTENTION_FORWARD_H
#define DPF_CPU_LOCAL_ATTENTION_FORWARD_H

#include "cpu/local/rotation.h"
#include "cpu/local/seen_neighbors.h"
#include "cpu/simd/gemm.h"
#include "cpu/simd/tanh.h"
#include "cpu/simd/transpose.h"

typedef struct {
  const dpf_attention_layer *source;
  dpf_rotated_layer rotated;
  linear_map roles[ROLES], output;
} attention_layer_plan;

typedef struct {
  dpf_attention options;
  int width, lengths[ROLES];
  attention_layer_plan *layers;
} attention_plan;

/* What one layer keeps for the way back. */
typedef struct {
  simd *roles[ROLES]; /* [its length] */
  simd *unit_factors; /* [role] */
  simd *scores;       /* [key's slot]: the logits before the smoothing weights */
  simd *softmax;      /* [key's slot] */
  simd *standardised; /* [width]: before the layer norm's scale and shift */
  simd *inverse_deviations;
} attention_round;

typedef struct {
  const attention_plan *plan;
  int count, vectors;
  simd *weights, *directions; /* [1] and [3]. Without by_angle, each direction is (1, 0, 0). */
  attention_round *rounds;    /* by layer */
  arena memory;

  /* Scratch. */
  simd *x;      /* [width]: the features, or the gradient by them */
  simd *mixed;  /* [length of a value]: a v, or the gradient by it */
  simd *shares; /* [key's slot]: a */
} attended;

static bool plan_attention(attention_plan *plan, const dpf_descriptor *part, dpf_pool *pool) {
  const dpf_attention *attention = &part->attention;
  *plan =
      (attention_plan){*attention, part->width,
                       .layers = dpf_pool_take(pool, attention->layer_count, sizeof *plan->layers)};
  bool ok = plan->layers;
  for (int l = 0; ok && l < attention->layer_count; l++) {
    attention_layer_plan *layer = &plan->layers[l];
    layer->source = &attention->layers[l];
    ok = dpf_rotate_layer(layer->source, &layer->rotated, pool) &&
         plan_layer(&layer->output, &layer->rotated.output, pool);
    for (int role = 0; ok && role < ROLES; role++) {
      plan->lengths[role] = layer->rotated.roles[role].outputs;
      ok = plan_layer(&layer->roles[role], &layer->rotated.roles[role], pool);
    }
  }
  return ok;
}

/* With the spare rows that a GEMM reads and writes. */
static simd *carve_rows(arena *from, const attended *self, int rows) {
  return carve(from, (size_t)(rows + PANEL_ROWS) * self->vectors, sizeof(simd));
}

static void carve_attention_scratch(attended *self, arena *scratch) {
  self->x = carve_rows(scratch, self, self->plan->width);
  self->mixed = carve_rows(scratch, self, self->plan->lengths[VALUE]);
  self->shares = carve_rows(scratch, self, self->count);
}

static bool fit_attended(attended *self, arena *scratch, dpf_pool *pool) {
  const dpf_attention *options = &self->plan->options;
  arena *memory = &self->memory;
  if (!self->rounds) self->rounds = dpf_pool_take(pool, options->layer_count, sizeof *self->rounds);
  if (!self->rounds) return false;
  do {
    self->weights = carve_rows(memory, self, 1);
    self->directions = carve_rows(memory, self, 3);
    for (attention_round *next = self->rounds; next < self->rounds + options->layer_count; next++) {
      for (int role = 0; role < ROLES; role++)
        next->roles[role] = carve_rows(memory, self, self->plan->lengths[role]);
      next->unit_factors = carve_rows(memory, self, ROLES);
      next->scores = carve_rows(memory, self, self->count);
      next->softmax = carve_rows(memory, self, self->count);
      next->standardised = carve_rows(memory, self, self->plan->width);
      next->inverse_deviations = carve_rows(memory, self, 1);
    }
  } while (outgrows(memory, pool));
  do carve_attention_scratch(self, scratch);
  while (outgrows(scratch, pool));
  return !pool->exhausted;
}

static real *lanes_of(const attended *self, simd *rows, int row) {
  return (real *)(rows + (size_t)row * self->vectors);
}

static void apply_weights(const attended *self, const matrix *weights, const simd *in, simd *out,
                          gemm_mode mode) {
  multiply_rows(packed_operand(weights), in, out, self->vectors, mode);
}

/* out[j] = the sum over h of left[h].lanes[j] in[h] */
static void compare_slots(const attended *self, const simd *left, const simd *in, simd *out) {
  const size_t stride = (size_t)self->vectors * LANES;
  multiply_rows(strided_operand(left, self->count, self->plan->lengths[KEY], 1, stride), in, out,
                self->vectors, OVERWRITE);
}

/* out[h] = the sum over j of left[h].lanes[j] in[j] */
static void mix_slots(const attended *self, const simd *left, const simd *in, simd *out) {
  const size_t stride = (size_t)self->vectors * LANES;
  multiply_rows(strided_operand(left, self->plan->lengths[KEY], self->count, stride, 1), in, out,
                self->vectors, OVERWRITE);
}

static void clear_diagonal(const attended *self, simd *square) {
  for (int j = 0; self->plan->options.skip_self && j < self->count; j++)
    lanes_of(self, square, j)[j] = 0;
}

/* The sum down the rows of a times b, for one vector of slots. */
static simd column_dot(const simd *a, const simd *b, int rows, size_t stride) {
  simd even = {0}, odd = {0};
  size_t at = 0;
  for (; rows > 1; rows -= 2, at += 2 * stride) {
    even += a[at] * b[at];
    odd += a[at + stride] * b[at + stride];
  }
  return even + odd + (rows ? a[at] * b[at] : broadcast(0));
}

static void project(const attended *self, const attention_layer_plan *layer,
                    const attention_round *round) {
  const dpf_attention *options = &self->plan->options;
  const size_t vectors = self->vectors;
  for (int role = 0; role < ROLES; role++) {
    const int length = self->plan->lengths[role];
    const double *bias = layer->rotated.roles[role].bias;
    apply_weights(self, &layer->roles[role].forward, self->x, round->roles[role], OVERWRITE);
    for (size_t v = 0; v < vectors; v++) {
      simd *column = round->roles[role] + v, length2 = {0};
      for (int h = 0; h < length; h++) {
        const simd entry = column[h * vectors] += (real)bias[h];
        length2 += entry * entry;
      }
      if (!options->normalise) continue;
      simd factor = {0};
      for (int l = 0; l < LANES; l++)
        factor[l] = dpf_unit_factor(length2[l], (real)options->length_floor);
      round->unit_factors[role * vectors + v] = factor;
      for (int h = 0; h < length; h++) column[h * vectors] *= factor;
    }
  }
}

/* w[i] w[j], and direction[i] . direction[j], for vector v of slots i. */
ALWAYS_INLINE simd pair_weights(const attended *self, int v, int j) {
  return self->weights[v] * lanes_of(self, self->weights, 0)[j];
}

ALWAYS_INLINE simd pair_angles(const attended *self, int v, int j) {
  simd sum = {0};
  for (int c = 0; c < 3; c++)
    sum += self->directions[c * self->vectors + v] * lanes_of(self, self->directions, c)[j];
  return sum;
}

static void take_softmax(attended self, const attention_round *round, int v) {
  const size_t stride = self.vectors;
  const int fillers = self.plan->options.softmax_slots - self.count;
  const real scale = (real)self.plan->options.scale;
  simd *scores = round->scores + v, *softmax = round->softmax + v;
  simd largest = broadcast(fillers > 0 ? 0 : -INFINITY);
  for (int j = 0; j < self.count; j++) {
    const simd score = scores[j * stride] = scores[j * stride] * scale + DPF_LOGIT_SHIFT;
    largest = simd_max(largest, score * pair_weights(&self, v, j));
  }
  simd sum = fillers > 0 ? (real)fillers * simd_decay(-largest) : broadcast(0);
  for (int j = 0; j < self.count; j++)
    sum += softmax[j * stride] =
        simd_decay(scores[j * stride] * pair_weights(&self, v, j) - largest);
  const simd inverse = 1 / sum;
  for (int j = 0; j < self.count; j++) {
    const simd share = softmax[j * stride] *= inverse;
    self.shares[j * stride + v] = share * pair_weights(&self, v, j) * pair_angles(&self, v, j);
  }
}

/* Also adds the output layer's bias. */
static void normalise_layer(const attended *self, const dpf_attention_layer *layer,
                            const attention_round *round, int v) {
  const int width = self->plan->width;
  const size_t stride = self->vectors;
  simd *x = self->x + v, mean = {0};
  for (int m = 0; m < width; m++) mean += x[m * stride] += (real)layer->output.bias[m];
  mean /= (real)width;
  for (int m = 0; m < width; m++) x[m * stride] -= mean;
  simd factor = column_dot(x, x, width, stride) / (real)width;
  for (int l = 0; l < LANES; l++)
    factor[l] = 1 / sqrt(factor[l] + (real)self->plan->options.variance_floor);
  round->inverse_deviations[v] = factor;
  for (int m = 0; m < width; m++) {
    const simd standard = round->standardised[m * stride + v] = x[m * stride] * factor;
    x[m * stride] = standard * (real)layer->norm_scale[m] + (real)layer->norm_shift[m];
  }
}

static void apply_layer(const attended *self, const attention_layer_plan *layer,
                        const attention_round *round) {
  project(self, layer, round);
  compare_slots(self, round->roles[KEY], round->roles[QUERY], round->scores);
  for (int v = 0; v < self->vectors; v++) take_softmax(*self, round, v);
  clear_diagonal(self, self->shares);
  mix_slots(self, round->roles[VALUE], self->shares, self->mixed);
  apply_weights(self, &layer->output.forward, self->mixed, self->x, ADD);
  for (int v = 0; v < self->vectors; v++) normalise_layer(self, layer->source, round, v);
}

static void take_geometry(const attended *self, const seen_list *seen) {
  const bool by_angle = self->plan->options.by_angle;
  for (int n = 0; n < self->vectors * LANES; n++) {
    const dpf_seen_slot *slot = &seen->slots[smaller(n, self->count - 1)];
    lanes_of(self, self->weights, 0)[n] = (real)slot->geometry.weight;
    for (int c = 0; c < 3; c++)
      lanes_of(self, self->directions, c)[n] = (real)(by_angle ? slot->direction[c] : c == 0);
  }
}

/* `features` is [slot][vectors of width], and is changed in place. False if memory has run out. */
static bool attend(const attention_plan *plan, attended *self, const seen_list *seen,
                   simd *features, arena *scratch, dpf_pool *pool) {
  if (plan->options.layer_count == 0 || seen->count == 0) return true;
  self->plan = plan;
  self->count = seen->count;
  self->vectors = divide_up(seen->count, LANES);
  if (!fit_attended(self, scratch, pool)) return false;
  take_geometry(self, seen);
  transpose(features, self->count, plan->width, self->x);
  for (int l = 0; l < plan->options.layer_count; l++)
    apply_layer(self, &plan->layers[l], &self->rounds[l]);
  transpose(self->x, plan->width, self->count, features);
  return true;
}

#endif
