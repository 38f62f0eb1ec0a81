#include "reference/attention.h"

#include <string.h>

#include "formulas/neighbor_geometry.h"
#include "model/net.h"

enum { QUERY, KEY, VALUE, ROLES };

struct dpf_attention_round {
  double *vectors, *grad_vectors; /* [slot][role][hidden] */
  double *unit_factors;           /* [slot][role] */
  double *softmax;                /* [slot][slot] */
  double *standardised;           /* [slot][width]: before the layer norm's scale and shift */
  double *inverse_deviations;     /* [slot] */
  double *mixed, *output;         /* scratch: [hidden] and [width] */
  double *grad_softmax;           /* scratch: [slot] */
};

static double dot(const double *a, const double *b, int count) {
  double sum = 0;
  for (int i = 0; i < count; i++) sum += a[i] * b[i];
  return sum;
}

static void add_scaled(double *to, double factor, const double *values, int count) {
  for (int i = 0; i < count; i++) to[i] += factor * values[i];
}

static double *vector_of(const dpf_attended *slots, double *vectors, int slot, int role) {
  return vectors + ((size_t)slot * ROLES + role) * slots->attention->hidden;
}

/* Gives x mean 0 and variance 1, and returns what it was multiplied by. */
static double standardise(const dpf_attention *attention, int width, double *x) {
  double mean = 0;
  for (int m = 0; m < width; m++) mean += x[m] / width;
  for (int m = 0; m < width; m++) x[m] -= mean;
  const double factor = 1 / sqrt(dot(x, x, width) / width + attention->variance_floor);
  for (int m = 0; m < width; m++) x[m] *= factor;
  return factor;
}

static void scale_and_shift(const dpf_attention_layer *layer, int width, double *x) {
  for (int m = 0; m < width; m++) x[m] = x[m] * layer->norm_scale[m] + layer->norm_shift[m];
}

void dpf_pass_masked(const dpf_attention *attention, int width, double *x) {
  for (int l = 0; l < attention->layer_count; l++) {
    add_scaled(x, 1, attention->layers[l].output.bias, width);
    standardise(attention, width, x);
    scale_and_shift(&attention->layers[l], width, x);
  }
}

static void project(const dpf_attended *slots, int l, int i) {
  const dpf_attention *attention = slots->attention;
  const dpf_attention_round *round = &slots->rounds[l];
  dpf_apply_weights(&attention->layers[l].project, slots->x + (size_t)i * slots->width,
                    vector_of(slots, round->vectors, i, QUERY));
  for (int role = 0; attention->normalise && role < ROLES; role++) {
    double *vector = vector_of(slots, round->vectors, i, role);
    const double factor =
        dpf_unit_factor(dot(vector, vector, attention->hidden), attention->length_floor);
    round->unit_factors[i * ROLES + role] = factor;
    for (int h = 0; h < attention->hidden; h++) vector[h] *= factor;
  }
}

/* The logit before the smoothing weights. */
static double shifted_score(const dpf_attended *slots, int l, int i, int j) {
  double *vectors = slots->rounds[l].vectors;
  return slots->attention->scale * dot(vector_of(slots, vectors, i, QUERY),
                                       vector_of(slots, vectors, j, KEY),
                                       slots->attention->hidden) +
         DPF_LOGIT_SHIFT;
}

static void take_softmax(const dpf_attended *slots, int l, int i, double *row) {
  const int fillers = slots->attention->softmax_slots - slots->count;
  double largest = fillers > 0 ? 0 : -INFINITY;
  for (int j = 0; j < slots->count; j++) {
    row[j] = shifted_score(slots, l, i, j) * slots->weights[i] * slots->weights[j];
    largest = fmax(largest, row[j]);
  }
  double sum = fillers > 0 ? fillers * exp(-largest) : 0;
  for (int j = 0; j < slots->count; j++) sum += row[j] = exp(row[j] - largest);
  for (int j = 0; j < slots->count; j++) row[j] /= sum;
}

static double angle_factor(const dpf_attended *slots, int i, int j) {
  if (i == j && slots->attention->skip_self) return 0;
  return slots->attention->by_angle ? dot(slots->directions[i], slots->directions[j], 3) : 1;
}

static void update(const dpf_attended *slots, int l, int i) {
  const dpf_attention *attention = slots->attention;
  const dpf_attention_round *round = &slots->rounds[l];
  const int width = slots->width;
  double *softmax = round->softmax + (size_t)i * slots->count, *x = slots->x + (size_t)i * width;
  take_softmax(slots, l, i, softmax);
  memset(round->mixed, 0, attention->hidden * sizeof(double));
  for (int j = 0; j < slots->count; j++)
    add_scaled(round->mixed,
               softmax[j] * slots->weights[i] * slots->weights[j] * angle_factor(slots, i, j),
               vector_of(slots, round->vectors, j, VALUE), attention->hidden);
  dpf_apply_weights(&attention->layers[l].output, round->mixed, round->output);
  add_scaled(x, 1, round->output, width);
  round->inverse_deviations[i] = standardise(attention, width, x);
  memcpy(round->standardised + (size_t)i * width, x, width * sizeof *x);
  scale_and_shift(&attention->layers[l], width, x);
}

bool dpf_attend(dpf_attended *slots, dpf_pool *pool) {
  const size_t count = slots->count, width = slots->width, hidden = slots->attention->hidden;
  slots->rounds = dpf_pool_take(pool, slots->attention->layer_count, sizeof *slots->rounds);
  if (!slots->rounds) return false;
  for (int l = 0; l < slots->attention->layer_count; l++) {
    slots->rounds[l] = (dpf_attention_round){
        .vectors = dpf_pool_take(pool, count * ROLES * hidden, sizeof(double)),
        .grad_vectors = dpf_pool_take(pool, count * ROLES * hidden, sizeof(double)),
        .unit_factors = dpf_pool_take(pool, count * ROLES, sizeof(double)),
        .softmax = dpf_pool_take(pool, count * count, sizeof(double)),
        .standardised = dpf_pool_take(pool, count * width, sizeof(double)),
        .inverse_deviations = dpf_pool_take(pool, count, sizeof(double)),
        .mixed = dpf_pool_take(pool, hidden, sizeof(double)),
        .output = dpf_pool_take(pool, width, sizeof(double)),
        .grad_softmax = dpf_pool_take(pool, count, sizeof(double))};
    if (pool->exhausted) return false;
    for (int i = 0; i < slots->count; i++) project(slots, l, i);
    for (int i = 0; i < slots->count; i++) update(slots, l, i);
  }
  return true;
}

static void layer_norm_backward(const dpf_attended *slots, int l, int i) {
  const int width = slots->width;
  const double *standardised = slots->rounds[l].standardised + (size_t)i * width;
  double *grad_x = slots->grad_x + (size_t)i * width, mean = 0;
  for (int m = 0; m < width; m++) {
    grad_x[m] *= slots->attention->layers[l].norm_scale[m];
    mean += grad_x[m] / width;
  }
  const double along = dot(grad_x, standardised, width) / width;
  for (int m = 0; m < width; m++)
    grad_x[m] =
        (grad_x[m] - mean - along * standardised[m]) * slots->rounds[l].inverse_deviations[i];
}

static void add_grad_weights(const dpf_attended *slots, int i, int j, double grad_product) {
  slots->grad_weights[i] += grad_product * slots->weights[j];
  slots->grad_weights[j] += grad_product * slots->weights[i];
}

static void update_backward(const dpf_attended *slots, int l, int i) {
  const dpf_attention *attention = slots->attention;
  const dpf_attention_round *round = &slots->rounds[l];
  const int hidden = attention->hidden;
  const double *softmax = round->softmax + (size_t)i * slots->count;
  double *grad_mixed = round->mixed;
  layer_norm_backward(slots, l, i);
  dpf_apply_weights_backward(&attention->layers[l].output, slots->grad_x + (size_t)i * slots->width,
                             grad_mixed);
  for (int j = 0; j < slots->count; j++) {
    const double weight = slots->weights[i] * slots->weights[j], angle = angle_factor(slots, i, j);
    const double grad_a = dot(grad_mixed, vector_of(slots, round->vectors, j, VALUE), hidden);
    add_scaled(vector_of(slots, round->grad_vectors, j, VALUE), softmax[j] * weight * angle,
               grad_mixed, hidden);
    round->grad_softmax[j] = grad_a * weight * angle;
    add_grad_weights(slots, i, j, grad_a * softmax[j] * angle);
    if (!attention->by_angle || (i == j && attention->skip_self)) continue;
    add_scaled(slots->grad_directions[i], grad_a * softmax[j] * weight, slots->directions[j], 3);
    add_scaled(slots->grad_directions[j], grad_a * softmax[j] * weight, slots->directions[i], 3);
  }
  const double mean = dot(round->grad_softmax, softmax, slots->count);
  for (int j = 0; j < slots->count; j++) {
    const double grad_logit = softmax[j] * (round->grad_softmax[j] - mean);
    const double grad_dot = grad_logit * slots->weights[i] * slots->weights[j] * attention->scale;
    add_grad_weights(slots, i, j, grad_logit * shifted_score(slots, l, i, j));
    add_scaled(vector_of(slots, round->grad_vectors, i, QUERY), grad_dot,
               vector_of(slots, round->vectors, j, KEY), hidden);
    add_scaled(vector_of(slots, round->grad_vectors, j, KEY), grad_dot,
               vector_of(slots, round->vectors, i, QUERY), hidden);
  }
}

static void project_backward(const dpf_attended *slots, int l, int i) {
  const dpf_attention *attention = slots->attention;
  const dpf_attention_round *round = &slots->rounds[l];
  for (int role = 0; attention->normalise && role < ROLES; role++) {
    const double *unit = vector_of(slots, round->vectors, i, role);
    const double factor = round->unit_factors[i * ROLES + role];
    double *grad_unit = vector_of(slots, round->grad_vectors, i, role);
    const double along = dpf_unit_correction(dot(grad_unit, unit, attention->hidden), factor,
                                             attention->length_floor);
    for (int h = 0; h < attention->hidden; h++)
      grad_unit[h] = (grad_unit[h] - unit[h] * along) * factor;
  }
  dpf_apply_weights_backward(&attention->layers[l].project,
                             vector_of(slots, round->grad_vectors, i, QUERY), round->output);
  add_scaled(slots->grad_x + (size_t)i * slots->width, 1, round->output, slots->width);
}

void dpf_attend_backward(const dpf_attended *slots) {
  for (int l = slots->attention->layer_count - 1; l >= 0; l--) {
    for (int i = 0; i < slots->count; i++) update_backward(slots, l, i);
    for (int i = 0; i < slots->count; i++) project_backward(slots, l, i);
  }
}
