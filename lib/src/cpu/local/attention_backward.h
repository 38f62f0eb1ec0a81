/* The chain rule back through attention_forward.h. */
#ifndef DPF_CPU_LOCAL_ATTENTION_BACKWARD_H
#define DPF_CPU_LOCAL_ATTENTION_BACKWARD_H

#include "cpu/local/attention_forward.h"

/* Scratch. All but `roles` are [key's slot]. */
typedef struct {
  simd *roles[ROLES];
  simd *shares;           /* and then by q . k */
  simd *weights, *angles; /* by pair_weights and pair_angles, summed over the layers */
  simd *turned;           /* one of those, transposed */
} attention_gradients;

static void normalise_layer_backward(const attended *self, const dpf_attention_layer *layer,
                                     const attention_round *round, int v) {
  const int width = self->plan->width;
  const size_t stride = self->vectors;
  const simd *standardised = round->standardised + v, factor = round->inverse_deviations[v];
  simd *grad_x = self->x + v, mean = {0}, along = {0};
  for (int m = 0; m < width; m++) {
    const simd grad_standard = grad_x[m * stride] *= (real)layer->norm_scale[m];
    mean += grad_standard;
    along += grad_standard * standardised[m * stride];
  }
  mean /= (real)width;
  along /= (real)width;
  for (int m = 0; m < width; m++)
    grad_x[m * stride] = (grad_x[m * stride] - mean - along * standardised[m * stride]) * factor;
}

/* Also finds the shares again. */
static void take_softmax_backward(attended self, const attention_round *round,
                                  attention_gradients grad, int v) {
  const size_t stride = self.vectors, end = self.count * stride;
  const real scale = (real)self.plan->options.scale;
  const simd *softmax = round->softmax, *scores = round->scores;
  simd mean = {0};
  for (size_t at = v, j = 0; at < end; at += stride, j++) {
    self.shares[at] = softmax[at] * pair_weights(&self, v, (int)j) * pair_angles(&self, v, (int)j);
    mean += grad.shares[at] * self.shares[at];
  }
  for (size_t at = v, j = 0; at < end; at += stride, j++) {
    const simd weight = pair_weights(&self, v, (int)j), grad_share = grad.shares[at];
    const simd grad_logit = grad_share * self.shares[at] - softmax[at] * mean;
    grad.weights[at] +=
        grad_share * softmax[at] * pair_angles(&self, v, (int)j) + grad_logit * scores[at];
    grad.angles[at] += grad_share * softmax[at] * weight;
    grad.shares[at] = grad_logit * weight * scale;
  }
}

static void normalise_roles_backward(const attended *self, const attention_round *round,
                                     simd *const grad_roles[ROLES]) {
  const dpf_attention *options = &self->plan->options;
  const size_t stride = self->vectors;
  for (int role = 0; role < ROLES; role++)
    for (size_t v = 0; v < stride; v++) {
      const simd *unit = round->roles[role] + v;
      const simd factor = round->unit_factors[role * stride + v];
      simd *grad_unit = grad_roles[role] + v;
      simd along = column_dot(grad_unit, unit, self->plan->lengths[role], stride);
      for (int l = 0; l < LANES; l++)
        along[l] = dpf_unit_correction(along[l], factor[l], (real)options->length_floor);
      for (int h = 0; h < self->plan->lengths[role]; h++)
        grad_unit[h * stride] = (grad_unit[h * stride] - unit[h * stride] * along) * factor;
    }
}

static void apply_layer_backward(const attended *self, const attention_layer_plan *layer,
                                 const attention_round *round, const attention_gradients *grad) {
  for (int v = 0; v < self->vectors; v++) normalise_layer_backward(self, layer->source, round, v);
  apply_weights(self, &layer->output.backward, self->x, self->mixed, OVERWRITE);
  compare_slots(self, round->roles[VALUE], self->mixed, grad->shares);
  clear_diagonal(self, grad->shares);
  for (int v = 0; v < self->vectors; v++) take_softmax_backward(*self, round, *grad, v);
  clear_diagonal(self, self->shares);
  mix_slots(self, round->roles[KEY], grad->shares, grad->roles[QUERY]);
  const int *lengths = self->plan->lengths;
  memset(lanes_of(self, grad->roles[QUERY], lengths[KEY]), 0,
         (size_t)(lengths[QUERY] - lengths[KEY]) * self->vectors * sizeof(simd));
  transpose(grad->shares, self->count, self->count, grad->turned);
  mix_slots(self, round->roles[QUERY], grad->turned, grad->roles[KEY]);
  transpose(self->shares, self->count, self->count, grad->turned);
  mix_slots(self, self->mixed, grad->turned, grad->roles[VALUE]);
  if (self->plan->options.normalise) normalise_roles_backward(self, round, grad->roles);
  for (int role = 0; role < ROLES; role++)
    apply_weights(self, &layer->roles[role].backward, grad->roles[role], self->x, ADD);
}

/* From the gradient by the products of two slots' factors, leaves that by the factors in `turned`.
 */
static void split_products(const attended *self, simd *grad_products, const simd *factors, int rows,
                           simd *turned) {
  transpose(grad_products, self->count, self->count, turned);
  for (size_t at = 0; at < (size_t)self->count * self->vectors; at++)
    grad_products[at] += turned[at];
  multiply_rows(strided_operand(factors, rows, self->count, (size_t)self->vectors * LANES, 1),
                grad_products, turned, self->vectors, OVERWRITE);
}

static void give_geometry_gradients(const attended *self, const attention_gradients *grad,
                                    const seen_list *seen) {
  split_products(self, grad->weights, self->weights, 1, grad->turned);
  for (int n = 0; n < self->count; n++)
    seen->slots[n].grad.weight = lanes_of(self, grad->turned, 0)[n];
  if (!self->plan->options.by_angle) return;
  split_products(self, grad->angles, self->directions, 3, grad->turned);
  for (int n = 0; n < self->count; n++)
    for (int c = 0; c < 3; c++)
      seen->slots[n].grad_direction[c] = lanes_of(self, grad->turned, c)[n];
}

/* Changes `grad_features` in place, and fills the slots' gradients by w and by the direction. */
static bool attend_backward(const attention_plan *plan, attended *self, const seen_list *seen,
                            simd *grad_features, arena *scratch, dpf_pool *pool) {
  if (plan->options.layer_count == 0 || seen->count == 0) return true;
  attention_gradients grad;
  do {
    carve_attention_scratch(self, scratch);
    for (int role = 0; role < ROLES; role++)
      grad.roles[role] = carve_rows(scratch, self, plan->lengths[role]);
    grad.shares = carve_rows(scratch, self, self->count);
    grad.weights = carve_rows(scratch, self, self->count);
    grad.angles = carve_rows(scratch, self, self->count);
    grad.turned = carve_rows(scratch, self, self->count);
  } while (outgrows(scratch, pool));
  if (pool->exhausted) return false;
  memset(grad.weights, 0, (size_t)self->count * self->vectors * sizeof(simd));
  memset(grad.angles, 0, (size_t)self->count * self->vectors * sizeof(simd));
  transpose(grad_features, self->count, plan->width, self->x);
  for (int l = plan->options.layer_count - 1; l >= 0; l--)
    apply_layer_backward(self, &plan->layers[l], &self->rounds[l], &grad);
  transpose(self->x, plan->width, self->count, grad_features);
  give_geometry_gradients(self, &grad, seen);
  return true;
}

#endif
