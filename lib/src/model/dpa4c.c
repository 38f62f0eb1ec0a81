/* DPA4C's small nets, in plain float64. */
#include "model/dpa4c.h"

#include <string.h>

/* y += x weights */
static void add_product(const double *restrict x, const double *weights, int inputs, int outputs,
                        double *restrict y) {
  for (int i = 0; i < inputs; i++)
    for (int n = 0; n < outputs; n++) y[n] += x[i] * weights[(size_t)i * outputs + n];
}

static void multiply(const double *x, const double *weights, int inputs, int outputs, double *y) {
  memset(y, 0, outputs * sizeof *y);
  add_product(x, weights, inputs, outputs, y);
}

/* Turns the first layer's sums into the hidden values, in place; and their slopes, unless NULL. */
static void gate(const dpf_swiglu *net, double *sums, double *slopes) {
  for (int n = 0; n < net->hidden; n++) {
    const double a = sums[n], b = sums[net->hidden + n], sigmoid = 1 / (1 + exp(-a));
    sums[n] = a * sigmoid * b;
    if (slopes)
      slopes[n] = sigmoid * ((1 + a * (1 - sigmoid)) * slopes[n] * b + a * slopes[net->hidden + n]);
  }
}

size_t dpf_dpa4c_scratch_size(const dpf_dpa4c *self) {
  return 2 * (size_t)self->radial.inputs + 4 * (size_t)self->radial.hidden +
         2 * (size_t)self->charge_net.hidden + 6 * (size_t)self->film.hidden + self->channels;
}

static double basis_function(const dpf_dpa4c *self, int n, double r, double *slope) {
  const double frequency = self->frequencies[n];
  if (!self->gaussian) {
    const double value = sin(frequency * r) / r;
    *slope = (frequency * cos(frequency * r) - value) / r;
    return value;
  }
  const double per_width = fmax(self->radial.inputs - 1, 1) / self->rcut;
  const double offset = (r - frequency) * per_width, value = exp(-offset * offset / 2);
  *slope = -offset * per_width * value;
  return value;
}

void dpf_dpa4c_radial(const dpf_dpa4c *self, double r, double *values, double *slopes,
                      double *scratch) {
  const dpf_swiglu *net = &self->radial;
  const size_t inputs = net->inputs, sum_count = 2 * (size_t)net->hidden;
  double *basis[] = {scratch, scratch + inputs}, *results[] = {values, slopes};
  double *sums[] = {scratch + 2 * inputs, scratch + 2 * inputs + sum_count};
  for (int n = 0; n < net->inputs; n++) basis[0][n] = basis_function(self, n, r, &basis[1][n]);
  for (int k = 0; k < 2; k++) multiply(basis[k], net->first, net->inputs, (int)sum_count, sums[k]);
  gate(net, sums[0], sums[1]);
  for (int k = 0; k < 2; k++) {
    multiply(sums[k], net->last, net->hidden, net->outputs, results[k]);
    multiply(sums[k], self->mode_head, net->hidden, self->mode_count, results[k] + net->outputs);
  }
}

static void embed_charge(const dpf_dpa4c *self, const double *charge_spin, double *out,
                         double *sums) {
  const dpf_swiglu *net = &self->charge_net;
  const int channels = self->channels, width = 2 * net->hidden;
  const size_t charge = (size_t)(charge_spin[0] - DPF_DPA4C_LEAST_CHARGE),
               spin = (size_t)charge_spin[1];
  multiply(self->charge_vectors + charge * channels, net->first, channels, width, sums);
  add_product(self->spin_vectors + spin * channels, net->first + (size_t)channels * width, channels,
              width, sums);
  gate(net, sums, NULL);
  multiply(sums, net->last, net->hidden, net->outputs, out);
}

/* `sums` come with the center's terms. */
static void find_film(const dpf_dpa4c *self, const double *center, const double *neighbor,
                      double *sums, double *film) {
  const double output_scale = 0.1;
  const dpf_swiglu *net = &self->film;
  const int channels = self->channels, width = 2 * net->hidden;
  add_product(neighbor, net->first + (size_t)channels * width, channels, width, sums);
  gate(net, sums, NULL);
  multiply(sums, net->last, net->hidden, net->outputs, film);
  for (int n = 0; n < net->outputs; n++) film[n] = tanh(output_scale * film[n]);
  for (int c = 0; c < channels; c++) {
    film[c] += 1;
    film[channels + c] += center[c] + neighbor[c];
  }
}

bool dpf_make_dpa4c_state(const dpf_dpa4c *self, const dpf_active_types *active_types,
                          dpf_dpa4c_state *state, dpf_pool *pool) {
  const size_t count = active_types->active_count;
  *state = (dpf_dpa4c_state){
      .type_count = active_types->active_count,
      .types = active_types->model_type_of,
      .films = dpf_pool_take(pool, count * count * dpf_film_size(self), sizeof(double)),
      .tails = dpf_pool_take(pool, count * self->tail_count, sizeof(double)),
      .scratch = dpf_pool_take(pool, dpf_dpa4c_scratch_size(self), sizeof(double))};
  return state->films && state->tails && state->scratch;
}

bool dpf_dpa4c_condition(const dpf_dpa4c *self, const double *charge_spin, dpf_dpa4c_state *state) {
  bool changes = !state->filled;
  for (int i = 0; self->charge_vectors && i < 2; i++) {
    changes |= state->charge_spin[i] != charge_spin[i];
    state->charge_spin[i] = charge_spin[i];
  }
  if (!changes) return false;
  state->filled = true;
  const size_t channels = self->channels, width = 2 * (size_t)self->film.hidden;
  double *shift = state->scratch, *bias = shift + channels, *by_center = bias + width;
  double *sums = by_center + width, *film = state->films;
  memset(shift, 0, (channels + width) * sizeof *shift);
  if (self->charge_vectors) embed_charge(self, charge_spin, shift, sums);
  for (int i = 0; i < state->type_count; i++) {
    const double *center = self->type_vectors + state->types[i] * channels;
    for (int c = 0; c < self->tail_count; c++)
      state->tails[i * channels + c] =
          (center[c] + shift[c] - self->tail_mean[c]) / self->tail_stddev[c];
    memcpy(by_center, bias, width * sizeof *bias);
    add_product(center, self->film.first, self->channels, (int)width, by_center);
    for (int j = 0; j < state->type_count; j++, film += dpf_film_size(self)) {
      memcpy(sums, by_center, width * sizeof *sums);
      find_film(self, center, self->type_vectors + state->types[j] * channels, sums, film);
    }
  }
  return true;
}
