/* The chain rule back through attention_forward.h. */
#ifndef DPF_CPU_LOCAL_ATTENTION_BACKWARD_H
#define DPF_CPU_LOCAL_ATTENTION_BACKWARD_H

#include "cpu/local/attention_forward.h"

/* Scratch. All but by_roles are [key's slot]. */
typedef struct {
  simd *by_roles[ROLES];
  simd *by_shares;              /* and then by q . k */
  simd *by_weights, *by_angles; /* by pair_weights and pair_angles, summed over the layers */
  simd *turned;                 /* one of those, transposed */
} attention_gradients;

static void normalise_layer_back(const attended *self, const dpf_attention_layer *layer,
                                 const attention_round *round, int v) {
  const int width = self->plan->width;
  const size_t stride = self->vectors;
  const simd *standardised = round->standardised + v, factor = round->inverse_deviations[v];
  simd *by_x = self->x + v, mean = {0}, along = {0};
  for (int m = 0; m < width; m++) {
    const simd by_standard = by_x[m * stride] *= (real)layer->norm_scale[m];
    mean += by_standard;
    along += by_standard * standardised[m * stride];
  }
  mean /= (real)width;
  along /= (real)width;
  for (int m = 0; m < width; m++)
    by_x[m * stride] = (by_x[m * stride] - mean - along * standardised[m * stride]) * factor;
}

/* Also finds the shares again. */
static void take_softmax_back(attended self, const attention_round *round, attention_gradients by,
                              int v) {
  const size_t stride = self.vectors, end = self.count * stride;
  const real scale = (real)self.plan->options.scale;
  const simd *softmax = round->softmax, *scores = round->scores;
  simd mean = {0};
  for (size_t at = v, j = 0; at < end; at += stride, j++) {
    self.shares[at] = softmax[at] * pair_weights(&self, v, (int)j) * pair_angles(&self, v, (int)j);
    mean += by.by_shares[at] * self.shares[at];
  }
  for (size_t at = v, j = 0; at < end; at += stride, j++) {
    const simd weight = pair_weights(&self, v, (int)j), by_share = by.by_shares[at];
    const simd by_logit = by_share * self.shares[at] - softmax[at] * mean;
    by.by_weights[at] +=
        by_share * softmax[at] * pair_angles(&self, v, (int)j) + by_logit * scores[at];
    by.by_angles[at] += by_share * softmax[at] * weight;
    by.by_shares[at] = by_logit * weight * scale;
  }
}

static void normalise_roles_back(const attended *self, const attention_round *round,
                                 simd *const by_roles[ROLES]) {
  const dpf_attention *options = &self->plan->options;
  const size_t stride = self->vectors;
  for (int role = 0; role < ROLES; role++)
    for (size_t v = 0; v < stride; v++) {
      const simd *unit = round->roles[role] + v;
      const simd factor = round->unit_factors[role * stride + v];
      simd *by_unit = by_roles[role] + v;
      simd along = column_dot(by_unit, unit, self->plan->lengths[role], stride);
      for (int l = 0; l < LANES; l++)
        along[l] = dpf_unit_correction(along[l], factor[l], (real)options->length_floor);
      for (int h = 0; h < self->plan->lengths[role]; h++)
        by_unit[h * stride] = (by_unit[h * stride] - unit[h * stride] * along) * factor;
    }
}

static void apply_layer_back(const attended *self, const attention_layer_plan *layer,
                             const attention_round *round, const attention_gradients *by) {
  for (int v = 0; v < self->vectors; v++) normalise_layer_back(self, layer->source, round, v);
  apply_weights(self, &layer->output.backward, self->x, self->mixed, OVERWRITE);
  compare_slots(self, round->roles[VALUE], self->mixed, by->by_shares);
  clear_diagonal(self, by->by_shares);
  for (int v = 0; v < self->vectors; v++) take_softmax_back(*self, round, *by, v);
  clear_diagonal(self, self->shares);
  mix_slots(self, round->roles[KEY], by->by_shares, by->by_roles[QUERY]);
  const int *lengths = self->plan->lengths;
  memset(lanes_of(self, by->by_roles[QUERY], lengths[KEY]), 0,
         (size_t)(lengths[QUERY] - lengths[KEY]) * self->vectors * sizeof(simd));
  transpose(by->by_shares, self->count, self->count, by->turned);
  mix_slots(self, round->roles[QUERY], by->turned, by->by_roles[KEY]);
  transpose(self->shares, self->count, self->count, by->turned);
  mix_slots(self, self->mixed, by->turned, by->by_roles[VALUE]);
  if (self->plan->options.normalise) normalise_roles_back(self, round, by->by_roles);
  for (int role = 0; role < ROLES; role++)
    apply_weights(self, &layer->roles[role].backward, by->by_roles[role], self->x, ADD);
}

/* From the gradient by the products of two slots' factors, leaves that by the factors in `turned`.
 */
static void split_products(const attended *self, simd *by_products, const simd *factors, int rows,
                           simd *turned) {
  transpose(by_products, self->count, self->count, turned);
  for (size_t at = 0; at < (size_t)self->count * self->vectors; at++) by_products[at] += turned[at];
  multiply_rows(strided_operand(factors, rows, self->count, (size_t)self->vectors * LANES, 1),
                by_products, turned, self->vectors, OVERWRITE);
}

static void give_geometry_gradients(const attended *self, const attention_gradients *by,
                                    const seen_list *seen) {
  split_products(self, by->by_weights, self->weights, 1, by->turned);
  for (int n = 0; n < self->count; n++) seen->slots[n].by.weight = lanes_of(self, by->turned, 0)[n];
  if (!self->plan->options.by_angle) return;
  split_products(self, by->by_angles, self->directions, 3, by->turned);
  for (int n = 0; n < self->count; n++)
    for (int c = 0; c < 3; c++) seen->slots[n].by_direction[c] = lanes_of(self, by->turned, c)[n];
}

/* Changes `by_features` in place, and fills the slots' gradients by w and by the direction. */
static bool attend_back(const attention_plan *plan, attended *self, const seen_list *seen,
                        simd *by_features, room *scratch, dpf_pool *pool) {
  if (plan->options.layer_count == 0 || seen->count == 0) return true;
  attention_gradients by;
  do {
    carve_attention_scratch(self, scratch);
    for (int role = 0; role < ROLES; role++)
      by.by_roles[role] = carve_rows(scratch, self, plan->lengths[role]);
    by.by_shares = carve_rows(scratch, self, self->count);
    by.by_weights = carve_rows(scratch, self, self->count);
    by.by_angles = carve_rows(scratch, self, self->count);
    by.turned = carve_rows(scratch, self, self->count);
  } while (outgrows(scratch, pool));
  if (pool->exhausted) return false;
  memset(by.by_weights, 0, (size_t)self->count * self->vectors * sizeof(simd));
  memset(by.by_angles, 0, (size_t)self->count * self->vectors * sizeof(simd));
  transpose(by_features, self->count, plan->width, self->x);
  for (int l = plan->options.layer_count - 1; l >= 0; l--)
    apply_layer_back(self, &plan->layers[l], &self->rounds[l], &by);
  transpose(self->x, plan->width, self->count, by_features);
  give_geometry_gradients(self, &by, seen);
  return true;
}

#endif
